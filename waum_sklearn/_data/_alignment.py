"""Decide which row of `X` each answer belongs to, or refuse to guess."""

from collections.abc import Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.extmath import safe_sparse_dot

from .._storage._format import stored_as
from .._utils._messages import some, warn
from . import _table
from ._answers import Answers, check_task_ids, to_index, type_hint
from ._crowd_labels import CrowdLabels, to_answers, to_questions
from ._features import (
    Features,
    Fingerprint,
    LazyRows,
    Scaling,
    flat_rows,
    has_several_inputs,
    require_finite,
    rows_within,
)
from ._questions import Questions
from ._votes import Votes

_ADVICE = (
    "Say which task each row is: y = CrowdLabels(answers, tasks), where tasks holds "
    "the id of each row of X in order (X.index, before any transformer drops it)."
)


# For the test of whether the features say anything about the votes:
_MIN_TASKS = 30
_MAX_TASKS = 1_500
_MAX_VALUES = 2**24
# In the worst case, one feature and two classes, chance passes this once in 100.
_SIGNIFICANT = 4.0


@stored_as("aligned")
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
    ids = None if index is None or _is_default(index) else to_index(index)
    row_names = pd.RangeIndex(X.shape[0]) if ids is None else ids
    names_the_rows = isinstance(y, CrowdLabels) and len(y) == X.shape[0]
    require_finite(X, y.tasks if names_the_rows else row_names)
    if isinstance(y, CrowdLabels):
        answers = to_answers(y)
        _check_length(X, y)
        if index is not None:
            _check_order(X, to_index(index), answers)
    elif _table.is_long_table(y):
        y = _table.with_integer_keys(y, row_names)
        table = _table.to_frame(y)
        if (aligned := _by_answer(X, ids, table)) is not None:
            return aligned
        if ids is None:
            # A dict may name a task that has no answer, and so no row in the table.
            named = pd.Series(list(y)) if isinstance(y, Mapping) else table["task"]
            _check_positions(X.shape[0], named, table)
        else:
            check_task_ids(ids, "the index of X")
        answers = Answers.encode(table, row_names)
        if row_names.name is None and row_names.equals(pd.RangeIndex(len(row_names))):
            _warn_if_unrelated(X, answers)
    else:
        answers = _plain_labels(X, ids, y)
    return Aligned(answers, np.arange(X.shape[0]))


def align_questions(X: Any, y: Any) -> Questions:
    """Match answers to several questions with the rows of `X`, one per task."""
    if X is None or y is None:
        raise ValueError("This estimator needs both the features X and the answers.")
    if not isinstance(y, pd.DataFrame):
        return to_questions(y)  # each question's estimator compares it with X
    ids = row_ids(X)
    check_task_ids(ids, "the index of X")
    if not _is_default(ids):
        return Questions.encode(y, ids)
    table = _table.select_columns(y)
    _check_positions(len(ids), table["task"], table)
    questions = Questions.encode(y, ids)
    # Raw texts, which a Pipeline has yet to encode, cannot be judged.
    with suppress(ValueError, TypeError):
        X = check_array(X, accept_sparse="csr", allow_nd=True)
        X = sparse.csr_array(X) if sparse.issparse(X) else X
        _warn_if_unrelated(X, *(a for a in questions.answers if _is_testable(a.votes)))
    return questions


def row_ids(X: Any) -> pd.Index:
    """Give the index of features in any form, or else their positions."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return to_index(X.index)
    X = next(iter(X.values())) if isinstance(X, Mapping) else X
    return pd.RangeIndex(X.shape[0] if hasattr(X, "shape") else len(X))


def _check_positions(n_rows: int, task_ids: pd.Series, table: pd.DataFrame) -> None:
    positions = pd.RangeIndex(n_rows)
    ids = to_index(task_ids.dropna().unique())
    if len(ids) != len(positions) or not ids.isin(positions).all():
        _table.labelled_rows(table)  # a missing id is the likelier cause
        raise ValueError(
            f"No rule matches the answers with the rows of X. X has {len(positions):,} "
            f"rows and no index of task ids, while the {len(table):,} answers are about"
            f" {len(ids):,} tasks ({some(ids)}), which are not exactly the positions 0 "
            f"to {len(positions) - 1}. {_ADVICE}{type_hint(ids, positions)}"
        )


def _by_answer(
    X: Features, index: pd.Index | None, table: pd.DataFrame
) -> Aligned | None:
    """Match one row per answer, or give None where another rule may apply."""
    if isinstance(X, LazyRows):
        return None  # its rows cannot be compared: they may be augmented at random
    if len(table) != X.shape[0] or _table.is_missing(table["task"]).any():
        return None
    task_of_row, tasks = pd.factorize(table["task"])
    if len(tasks) == len(table):
        return None
    tasks = to_index(tasks)
    holds_the_tasks = index is not None and _table.is_in(tasks, index).all()
    fits_by_index = index is not None and holds_the_tasks and index.is_unique
    # The row numbers left by a shuffle or a split hold small ids by coincidence.
    if fits_by_index and not _may_be_row_numbers(index):
        return None

    fingerprint = Fingerprint.take(X, Scaling.measure(X))
    differ = fingerprint.rows_differ(_first_rows(task_of_row)[task_of_row])
    if holds_the_tasks and not fits_by_index:
        differ |= tasks.get_indexer(index) != task_of_row
    if not differ.any():
        return Aligned(Answers.encode(table, tasks), task_of_row)

    cause = (
        "X has as many rows as there are answers, but its rows differ within the tasks "
        f"{some(tasks[np.unique(task_of_row[differ])])}, so it is not one row per "
        "answer in the answers' order."
    )
    if not fits_by_index:
        raise ValueError(
            f"No rule matches the answers with the rows of X. {cause} Put both in the "
            f"same order, or give X one row per task and no duplicate ids. {_ADVICE}"
        )
    warn(
        f"{cause} Its unnamed index was taken for task ids. If it is that, say so with "
        "X.rename_axis('task'); if not, put X and the answers in the same order."
    )
    return None


def _plain_labels(X: Features, index: pd.Index | None, y: Any) -> Answers:
    table = _table.plain_labels_to_frame(y)
    _check_length(X, table)
    answers = Answers.encode(table, pd.RangeIndex(len(table)))
    if index is None:
        return answers
    if isinstance(y, pd.Series | pd.DataFrame) and not _is_default(y.index):
        _check_order(X, index, replace(answers, tasks=to_index(y.index)))
    return replace(answers, tasks=index)


def _check_length(X: Features, y: Sized) -> None:
    if len(y) != X.shape[0]:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {X.shape[0]:,} rows and "
            f"{len(y):,} entries. y needs one entry per row of X: select the same rows "
            "of both, or build it with CrowdLabels(answers, X.index). For answers that "
            "have task and worker in their index, pass answers.reset_index()."
        )


def _check_order(X: Features, index: pd.Index, answers: Answers) -> None:
    """Compare the index of `X` with the tasks that `y` gives for the same rows."""
    ids, tasks = index.to_flat_index(), answers.tasks.to_flat_index()
    if ids.equals(tasks):
        return
    shared = _table.is_in(ids, tasks)
    if _is_default(index) or (_may_be_row_numbers(index) and not shared.all()):
        # Such numbers may or may not be ids, and only the features can tell.
        if shared.mean() > 0.5:
            _warn_if_unrelated(X, answers)
        return

    differ = ids.to_numpy(dtype=object) != tasks.to_numpy(dtype=object)
    advice = (
        "Build y for these rows, for example with CrowdLabels(answers, X.index). If "
        "the index of X does not hold task ids, use X.reset_index(drop=True)."
    )
    if (moved := shared & differ).any():
        raise ValueError(
            f"X and y hold the same tasks in another order: {some(ids[moved])}. "
            + advice
        )
    warn(
        f"X and y name different tasks: the rows {some(ids[differ])} get the answers "
        f"of {some(tasks[differ])}. {advice}"
    )


def _warn_if_unrelated(X: Features, *questions: Answers) -> None:
    if has_several_inputs(X) or not questions:
        return
    if all(_look_unrelated(X, answers.votes) for answers in questions):
        warn(
            "The answers were matched with the rows of X by position, and the features "
            "seem to say nothing about the votes. The rows may be out of order, as "
            f"when a Pipeline drops the index of a shuffled frame. {_ADVICE}"
        )


def _may_be_row_numbers(index: pd.Index) -> bool:
    return index.name is None and index.dtype.kind in "iu"


def _is_default(index: pd.Index) -> bool:
    is_unnamed_range = isinstance(index, pd.RangeIndex) and index.name is None
    return is_unnamed_range and index.equals(pd.RangeIndex(len(index)))


def _first_rows(task_of_row: np.ndarray) -> np.ndarray:
    return np.unique(task_of_row, return_index=True)[1]


def _is_testable(votes: Votes) -> bool:
    return bool(np.count_nonzero(votes.n_answers) >= _MIN_TASKS and np.ptp(votes.label))


def _look_unrelated(X: Features, votes: Votes) -> bool:
    """Tell whether the other tasks' votes predict a held-out task's only by chance.

    This is a Mantel test of the votes' similarity against two similarities of the
    features, inner products and nearest neighbours, so that neither many dimensions
    nor a curved boundary raises a false alarm. With too few tasks, the answer is no.
    """
    if not _is_testable(votes):
        return False
    tasks = np.flatnonzero(votes.n_answers)
    size = min(len(tasks), _MAX_TASKS, max(200, rows_within(X, _MAX_VALUES)))
    tasks = np.sort(np.random.default_rng(0).choice(tasks, size, replace=False))
    shares = votes.shares()[tasks]
    if not np.ptp(shares, axis=0).any():
        return False

    products = _inner_products(X, tasks)
    vote_similarity = _centred(shares @ shares.T)
    return all(
        _z_score(_centred(similarity), vote_similarity) < _SIGNIFICANT
        for similarity in (products, _neighbours(products))
    )


def _inner_products(X: Features, tasks: np.ndarray) -> np.ndarray:
    rows = flat_rows(X, tasks)
    scaling = Scaling.measure(rows)
    if not sparse.issparse(rows):
        rows -= scaling.mean
    rows = rows @ sparse.diags_array(scaling.factor)
    return safe_sparse_dot(rows, rows.T, dense_output=True)


def _neighbours(products: np.ndarray) -> np.ndarray:
    # Squared distances, but for a term that is constant along each row.
    distance = products.diagonal() - 2 * products
    np.fill_diagonal(distance, np.inf)
    n_neighbours = int(np.sqrt(len(distance)))
    radius = np.partition(distance, n_neighbours - 1, axis=1)[:, [n_neighbours - 1]]
    is_near = (distance <= radius).astype(float)
    return is_near + is_near.T


def _centred(similarity: np.ndarray) -> np.ndarray:
    """U-centre: zero the diagonal, and make every row and column sum to zero."""
    n = len(similarity)
    sums = similarity.sum(axis=1) - similarity.diagonal()
    centred = similarity - (sums[:, None] + sums - sums.sum() / (n - 1)) / (n - 2)
    np.fill_diagonal(centred, 0)
    return centred


def _z_score(a: np.ndarray, b: np.ndarray) -> float:
    """Standardise the inner product of two centred similarities under permutation."""
    n = len(a)
    variance = 2 * np.vdot(a, a) * np.vdot(b, b) / (n * (n - 3))
    return float(np.vdot(a, b) / np.sqrt(variance)) if variance > 0 else 0.0
