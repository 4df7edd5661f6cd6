"""Read the tables that have one row per task or worker: texts, ids and known labels."""

from pathlib import Path

import numpy as np
import pandas as pd

from .._utils._messages import some
from ._cells import as_text, check_ids, respelled, tidy_label
from ._columns import INPUT, bare, find, require
from ._tables import read_table, reading, without_empty_rows
from ._tools import TASK_NAMES, WORKER


def read_texts(path: Path, task_column: str) -> pd.Series:
    """Read the `text` column, keyed by task."""
    names = task_names(task_column)
    with reading(path):
        table = filled_table(path, [*names, "text"])
        task = as_text(table[require(table, *names)])
        text = require(table, "text", *(f"{prefix}text" for prefix in INPUT))
        check_ids(task, "task")
        rows = pd.DataFrame({"task": task, "text": as_text(table[text])})
    return one_per_task(rows.astype(object), "text", str(path))


def read_gold(path: Path, task_column: str, by_question: bool = False) -> pd.Series:
    """Read the `label` column. A blank is a task not yet reviewed.

    The labels are keyed by task or, with `by_question`, by task and question.
    """
    names = task_names(task_column)
    with reading(path):
        table = without_empty_rows(read_table(path, [*names, "gold", "label"]))
        task, label = require(table, *names), require(table, "label", "gold")
        if find(table, "gold") not in (None, label):
            raise ValueError(
                "It has both a label and a gold column. Keep the reviewed one."
            )
        keys = {"task": task}
        if by_question:
            keys["question"] = require(table, "question")
        rows = pd.DataFrame({role: as_text(table[name]) for role, name in keys.items()})
        rows["label"] = respelled(as_text(table[label]), tidy_label)
        if len(rows) and (rows["label"] == "").all():
            raise ValueError("It has no label yet. Fill in the reviewed ones.")
        rows = rows[rows["label"] != ""]
        for role in keys:
            check_ids(rows[role], role)
    return one_per_task(rows.astype(object), "label", str(path), by_question)


def read_workers(path: Path, worker_column: str) -> pd.Series:
    """Read worker ids: a table's worker column, or a plain list."""
    return _read_ids(path, "worker", ["worker", worker_column, *WORKER])


def read_groups(path: Path, worker_column: str) -> pd.Series:
    """Read the `group` column, keyed by worker. A blank is a worker in no group."""
    names = ["worker", worker_column, *WORKER]
    with reading(path):
        table = filled_table(path, [*names, "group"])
        columns = {"worker": require(table, *names), "group": require(table, "group")}
        rows = pd.DataFrame({role: as_text(table[n]) for role, n in columns.items()})
        rows = rows[rows["group"] != ""].drop_duplicates()
        check_ids(rows["worker"], "worker")
    rows = rows.astype(object)
    if (repeated := rows["worker"].duplicated()).any():
        raise ValueError(
            f"The workers {some(rows['worker'][repeated].unique())} have more than one "
            f"group in {path}. Keep one for each."
        )
    return rows.set_index("worker")["group"]


def read_array(
    path: Path, ids_path: Path, task_column: str
) -> tuple[pd.Index, np.ndarray]:
    """Read a ``.npy`` file of features, and the ids of its rows."""
    ids = _read_ids(ids_path, "task", task_names(task_column))
    try:
        features = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(
            f"{path} is not an array of numbers ({error}). Write it with numpy.save."
        ) from error
    if features.ndim < 2 or features.dtype.kind not in "biuf":
        raise ValueError(
            f"{path} holds {features.dtype} values in the shape {features.shape}. "
            "Save a matrix of numbers, with one row per task."
        )
    if len(features) != len(ids):
        raise ValueError(
            f"{path} has {len(features):,} rows, but {ids_path} has {len(ids):,} ids. "
            "Give one id per row, in the same order, under the header 'task'."
        )
    return unique_tasks(ids_path, ids), np.array(features, dtype=np.float32)


def one_per_task(
    rows: pd.DataFrame, column: str, source: str, by_question: bool = False
) -> pd.Series:
    """Key a column by task, and perhaps by question, if the rows of each agree."""
    key = ["task", "question"] if by_question else ["task"]
    rows = rows[[*key, column]].drop_duplicates()
    if (repeated := rows.duplicated(key)).any():
        raise ValueError(
            f"The tasks {some(rows['task'][repeated].unique())} have more than one "
            f"{column} in {source}. Keep one for each{' question' * by_question}."
        )
    return rows.set_index(key)[column]


def task_names(task_column: str) -> list[str]:
    """Give the names that a column of task ids may have, the likeliest first."""
    return ["task", task_column, bare(task_column), *TASK_NAMES]


def filled_table(
    path: Path, known: list[str], as_numbers: bool = False
) -> pd.DataFrame:
    """Read the rows that are not empty, of which there must be some."""
    table = without_empty_rows(read_table(path, known, as_numbers=as_numbers))
    if table.empty:
        raise ValueError("It has no rows of data under a header. Fill it in.")
    return table


def _read_ids(path: Path, role: str, names: list[str]) -> pd.Series:
    with reading(path):
        table = filled_table(path, names)
        ids = as_text(table["" if list(table) == [""] else require(table, *names)])
        check_ids(ids, role)
    return ids.astype(object)


def unique_tasks(path: Path, ids: pd.Series) -> pd.Index:
    """Make an index of the `ids`, if none is repeated."""
    if (repeated := ids.duplicated()).any():
        raise ValueError(
            f"The tasks {some(ids[repeated].unique())} are in {path} more than once. "
            "Keep one row for each."
        )
    return pd.Index(ids, name="task")
