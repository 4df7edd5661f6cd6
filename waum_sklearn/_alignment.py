"""Decide which row of `X` each answer belongs to, or refuse to guess."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from . import _table
from ._answers import Answers, check_task_ids, to_index, type_hint
from ._crowd_labels import CrowdLabels, to_answers
from ._features import Features, Fingerprint, require_finite
from ._messages import some, warn
from ._signal import features_look_unrelated

_CURE = (
    "Say which task each row is: y = CrowdLabels(answers, tasks), where tasks holds "
    "the id of each row of X in order (X.index, before any transformer drops it)."
)


@dataclass(frozen=True, eq=False)
class Aligned:
    """Answers whose tasks are in the order of `X`, and the task of each row."""

    answers: Answers
    task_of_row: np.ndarray

    def one_row_per_task(self, X: Features) -> Features:
        """Give the features of the tasks."""
        if X.shape[0] == self.answers.votes.n_tasks:
            return X
        return X[_first_rows(self.task_of_row)]


def align(X: Features, index: pd.Index | None, y: Any) -> Aligned:
    """Match `y`, in any of its forms, with the rows of `X`, which had `index`."""
    index = None if index is None or _is_default(index) else to_index(index)
    require_finite(X, _row_names(X, index, y))
    if isinstance(y, CrowdLabels):
        answers = to_answers(y)
        _check_length(X, len(y))
        if index is not None:
            _check_order(index, answers.tasks)
    elif _table.is_long_table(y):
        table = _table.to_frame(y)
        if _has_one_row_per_answer(X, index, table):
            return _by_answer(table)
        if index is None:
            # A dict may name a task that has no answer, and so no row in the table.
            ids = pd.Series(list(y)) if isinstance(y, Mapping) else table["task"]
            answers = _by_position(X, ids, table)
        else:
            answers = _by_index(index, table)
    else:
        answers = _plain_labels(X, index, y)
    return Aligned(answers, np.arange(X.shape[0]))


def _by_index(index: pd.Index, table: pd.DataFrame) -> Answers:
    check_task_ids(index, "the index of X")
    return Answers.encode(table, index)


def _by_position(X: Features, task_ids: pd.Series, table: pd.DataFrame) -> Answers:
    positions = pd.RangeIndex(X.shape[0])
    ids = to_index(task_ids.dropna().unique())
    if len(ids) != len(positions) or not ids.isin(positions).all():
        _table.labelled_rows(table)  # a missing id is the likelier cause
        raise ValueError(
            f"No rule matches the answers with the rows of X. X has {len(positions):,} "
            f"rows and no index of task ids, while the {len(table):,} answers are about"
            f" {len(ids):,} tasks ({some(ids)}), which are not exactly the positions 0 "
            f"to {len(positions) - 1}. {_CURE}{type_hint(ids, positions)}"
        )
    answers = Answers.encode(table, positions)
    if features_look_unrelated(X, answers.votes):
        warn(
            "The answers were matched with the rows of X by position, and the features "
            "seem to say nothing about the votes. The rows may be out of order: a "
            f"Pipeline drops the index of a shuffled frame. {_CURE}"
        )
    return answers


def _has_one_row_per_answer(
    X: Features, index: pd.Index | None, table: pd.DataFrame
) -> bool:
    """Tell whether rule 3 applies, and raise if it is the only hope but fails."""
    if len(table) != X.shape[0] or _table.is_missing(table["task"]).any():
        return False
    task_of_row, tasks = pd.factorize(table["task"])
    if len(tasks) == len(table):
        return False
    tasks = to_index(tasks)
    holds_the_tasks = index is not None and tasks.isin(index).all()
    fits_by_index = index is not None and holds_the_tasks and index.is_unique
    # An index shared with the table numbers the answers. It holds the task ids by
    # coincidence, as after a split of both.
    if fits_by_index and not table.index.equals(index):
        return False

    first_of_row = _first_rows(task_of_row)[task_of_row]
    differ = Fingerprint.of(X).rows_differ(first_of_row)
    if fits_by_index:
        return not differ.any()
    if holds_the_tasks:
        differ |= tasks.get_indexer(index) != task_of_row
    if differ.any():
        raise ValueError(
            "No rule matches the answers with the rows of X. X has as many rows as "
            "there are answers, but its rows differ within the tasks "
            f"{some(tasks[np.unique(task_of_row[differ])])}, so it is not one row per "
            "answer in the answers' order. Put both in the same order, or give X one "
            f"row per task and no duplicate ids. {_CURE}"
        )
    return True


def _by_answer(table: pd.DataFrame) -> Aligned:
    task_of_row, tasks = pd.factorize(table["task"])
    return Aligned(Answers.encode(table, to_index(tasks)), task_of_row)


def _plain_labels(X: Features, index: pd.Index | None, y: Any) -> Answers:
    table = _table.plain_labels_to_frame(y)
    _check_length(X, len(table))
    answers = Answers.encode(table, pd.RangeIndex(len(table)))
    if index is None:
        return answers
    if isinstance(y, pd.Series | pd.DataFrame) and not _is_default(y.index):
        _check_order(index, y.index)
    return replace(answers, tasks=index)


def _check_length(X: Features, n_entries: int) -> None:
    if n_entries != X.shape[0]:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {X.shape[0]:,} rows and "
            f"{n_entries:,} entries. y needs one entry per row of X: select the same "
            "rows of both, or build it with CrowdLabels(answers, X.index)."
        )


def _check_order(index: pd.Index, tasks: pd.Index) -> None:
    index, tasks = index.to_flat_index(), tasks.to_flat_index()
    if index.equals(tasks):
        return
    shared = index.isin(tasks)
    # Unnamed integers may be mere row numbers, some of which are ids by chance.
    may_be_row_numbers = index.name is None and index.dtype.kind in "iu"
    if may_be_row_numbers and not shared.all():
        return
    moved = shared & (index.to_numpy(dtype=object) != tasks.to_numpy(dtype=object))
    if moved.any():
        raise ValueError(
            f"X and y hold the same tasks in another order: {some(index[moved])}. Put "
            "them in one order, for example with CrowdLabels(answers, X.index). If the "
            "index of X does not hold task ids, use X.reset_index(drop=True)."
        )


def _is_default(index: pd.Index) -> bool:
    is_unnamed_range = isinstance(index, pd.RangeIndex) and index.name is None
    return is_unnamed_range and index.equals(pd.RangeIndex(len(index)))


def _row_names(X: Features, index: pd.Index | None, y: Any) -> pd.Index:
    if isinstance(y, CrowdLabels) and len(y) == X.shape[0]:
        return y.tasks
    return pd.RangeIndex(X.shape[0]) if index is None else index


def _first_rows(task_of_row: np.ndarray) -> np.ndarray:
    return np.unique(task_of_row, return_index=True)[1]
