"""Read the tables with a row per task or worker: features, texts, ids, known labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from .._utils._messages import some, warn
from ._cells import (
    SUMMARY_ROW,
    as_any_text,
    as_integer,
    as_text,
    check_ids,
    column_key,
    look_alikes,
    respelled,
    tidy_label,
    to_text,
)
from ._columns import INPUT, NoColumnError, bare, find, require
from ._tables import read_table, reading, without_empty_rows
from ._tools import TASK_NAMES, WORKER

# As features, these would give the answer away, or the order of the rows.
_NOT_FEATURES = re.compile(
    r"(true|gold)?label|target|gold|(ground)?truth|split|unnamed:\d+|"
)
_LOCAL_NUMBER = re.compile(r"[-+]?\d[\d.,'\s]*([eE][-+]?\d+)?")
# What R, pandas, databases and spreadsheets write for a missing number.
_EMPTY = ["", "na", "nan", "n/a", "#n/a", "null"]


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Features by column name, each part indexed by task."""

    numbers: pd.DataFrame  # NaN where a cell is empty
    categories: pd.DataFrame  # text


def read_texts(path: Path, task_column: str) -> pd.Series:
    """Read the `text` column, keyed by task."""
    names = _task_names(task_column)
    with reading(path):
        table = _filled_table(path, [*names, "text"])
        task = as_text(table[require(table, *names)])
        text = require(table, "text", *(f"{prefix}text" for prefix in INPUT))
        check_ids(task, "task")
        rows = pd.DataFrame({"task": task, "text": as_text(table[text])})
    return one_per_task(rows.astype(object), "text", str(path))


def read_gold(path: Path, task_column: str, by_question: bool = False) -> pd.Series:
    """Read the `label` column. A blank is a task not yet reviewed.

    The labels are keyed by task or, with `by_question`, by task and question.
    """
    names = _task_names(task_column)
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
        table = _filled_table(path, [*names, "group"])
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
    ids = _read_ids(ids_path, "task", _task_names(task_column))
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
    return _unique_tasks(ids_path, ids), np.array(features, dtype=np.float32)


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


def _task_names(task_column: str) -> list[str]:
    """Give the names that a column of task ids may have, the likeliest first."""
    return ["task", task_column, bare(task_column), *TASK_NAMES]


def _filled_table(
    path: Path, known: list[str], as_numbers: bool = False
) -> pd.DataFrame:
    """Read the rows that are not empty, of which there must be some."""
    table = without_empty_rows(read_table(path, known, as_numbers=as_numbers))
    if table.empty:
        raise ValueError("It has no rows of data under a header. Fill it in.")
    return table


def _read_ids(path: Path, role: str, names: list[str]) -> pd.Series:
    with reading(path):
        table = _filled_table(path, names)
        ids = as_text(table["" if list(table) == [""] else require(table, *names)])
        check_ids(ids, role)
    return ids.astype(object)


def _unique_tasks(path: Path, ids: pd.Series) -> pd.Index:
    """Make an index of the `ids`, if none is repeated."""
    if (repeated := ids.duplicated()).any():
        raise ValueError(
            f"The tasks {some(ids[repeated].unique())} are in {path} more than once. "
            "Keep one row for each."
        )
    return pd.Index(ids, name="task")


def read_features(
    path: Path,
    task_column: str,
    categorical: Sequence[str] = (),
    numeric: Sequence[str] | None = None,
) -> FeatureTable:
    """Read the named columns. By default, the `numeric` are all that hold numbers."""
    known = _task_names(task_column)
    with reading(path):
        table = _filled_table(path, [*known, *categorical], as_numbers=True)
        task = require(table, *known)
        named = _find_all(table, [*categorical, *(numeric or [])], task)
        categories, used = named[: len(categorical)], named[len(categorical) :]
        # Sorted by name, so that the order of the columns does not change the fit.
        others = sorted(
            set(table) - {task, *categories}, key=lambda n: (column_key(n), n)
        )
        if numeric is None:
            used = [n for n in others if not _NOT_FEATURES.fullmatch(column_key(n))]
        check_ids(ids := as_text(table[task]), "task")
        tasks = _unique_tasks(path, ids.astype(object))
        values = _numbers(table[used], are_required=numeric is not None)
        texts = {name: as_text(table[name]).astype(object) for name in categories}
    if values.shape[1] == 0 and not categories:
        raise ValueError(
            f"{path} has no column of numbers. Give each feature a named column; for "
            "texts, use --texts, and for categories, --categorical."
        )
    unused = [name or "(no name)" for name in others if name not in values]
    if unused and numeric is None:
        warn(
            f"The columns {some(unused)} of {path} were not used as features: they "
            "hold no plain number, or their name says that they are none. Name a "
            "column of categories with --categorical, unless it gives the label away."
        )
    # pandas writes 1.0 for 1 in the columns that have gaps.
    spelled = pd.DataFrame(texts, table.index).map(as_integer)
    _note_oddities(path, tasks, spelled)
    return FeatureTable(values.set_axis(tasks), spelled.set_axis(tasks))


def _note_oddities(path: Path, tasks: pd.Index, categories: pd.DataFrame) -> None:
    if SUMMARY_ROW.fullmatch(tasks[-1]):
        warn(
            f"The last row of {path}, {tasks[-1]!r}, counts as a task. If it sums up "
            "the others, delete it."
        )
    for name, cells in categories.items():
        if alike := look_alikes(cells.unique().tolist()):
            warn(
                f"{some(alike[0])} count as different categories under {name!r} in "
                f"{path}. If they are one, spell them alike."
            )


def _find_all(table: pd.DataFrame, names: list[str], task: str) -> list[str]:
    """Give the file's spelling of each of the `names`."""
    found = {name: find(table, name) for name in names}
    if missing := [name for name in found if found[name] is None]:
        raise NoColumnError(table, missing)
    columns = pd.Index([task, *(found[name] for name in names)])
    if columns.has_duplicates:
        raise ValueError(
            f"The column {columns[columns.duplicated()][0]!r} would be used twice. "
            "Give the task ids and each feature a column of their own."
        )
    return columns[1:].tolist()


def _numbers(table: pd.DataFrame, are_required: bool) -> pd.DataFrame:
    """Convert the columns. Unless required, those with no number are left out."""
    values = np.empty(table.shape, np.float32, order="F")
    for column, (name, cells) in enumerate(table.items()):
        numbers = _as_floats(cells)
        is_fault = np.abs(numbers) > np.finfo(np.float32).max
        values[:, column] = np.where(is_fault, np.nan, numbers)
        if not is_fault.any():
            continue
        cell = to_text(cells.iloc[row := is_fault.argmax()])
        has_numbers = not np.isnan(values[:, column]).all()
        if are_required or has_numbers or _LOCAL_NUMBER.fullmatch(cell):
            cure = "" if are_required else ", delete the column, or use --categorical"
            raise ValueError(
                f"Row {table.index[row]} has {cell[:60]!r} under {name!r}. Features "
                "must be finite numbers, written like 1234.5: correct or empty the "
                f"cell{cure}."
            )
    is_used = ~np.isnan(values).all(axis=0) | are_required
    values = np.ascontiguousarray(values if is_used.all() else values[:, is_used])
    return pd.DataFrame(values, columns=table.columns[is_used], copy=False)


def _as_floats(cells: pd.Series) -> np.ndarray:
    """Give NaN for an empty cell, and infinity for text."""
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(dtype=float, na_value=np.nan)
    texts = as_any_text(cells).astype(object)
    values = pd.to_numeric(texts, errors="coerce").to_numpy(dtype=float, copy=True)
    words = texts[is_word := np.isnan(values)].str.lower()
    meanings = [words == "true", words == "false", words.isin(_EMPTY)]
    values[is_word] = np.select(meanings, [1, 0, np.nan], np.inf)
    return values
