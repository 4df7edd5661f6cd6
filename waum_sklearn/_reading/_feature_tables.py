"""Read a table of features: its columns of numbers, and those named as categories."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from .._utils._messages import some, warn
from ._cells import (
    SUMMARY_ROW,
    as_integer,
    as_text,
    check_ids,
    column_key,
    each,
    look_alikes,
    printed,
    to_text,
)
from ._columns import NoColumnError, find, require
from ._tables import reading
from ._task_tables import filled_table, task_names, unique_tasks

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


def read_features(
    path: Path,
    task_column: str,
    categorical: Sequence[str] = (),
    numeric: Sequence[str] | None = None,
) -> FeatureTable:
    """Read the named columns. By default, the `numeric` are all that hold numbers."""
    known = task_names(task_column)
    with reading(path):
        table = filled_table(path, [*known, *categorical], as_numbers=True)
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
        tasks = unique_tasks(path, ids.astype(object))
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
    texts = as_text(each(cells, printed)).astype(object)
    values = pd.to_numeric(texts, errors="coerce").to_numpy(dtype=float, copy=True)
    words = texts[is_word := np.isnan(values)].str.lower()
    meanings = [words == "true", words == "false", words.isin(_EMPTY)]
    values[is_word] = np.select(meanings, [1, 0, np.nan], np.inf)
    return values
