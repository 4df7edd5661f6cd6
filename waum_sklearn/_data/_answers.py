"""The one place where ids and labels become integers, and turn back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .._storage._format import stored_as
from .._utils._messages import some, warn
from ._table import checked_labels, is_missing, labelled_rows
from ._votes import AnswersByTask, Votes

MAX_CLASSES = 5_000
MAX_BYTES = 64 * 10**9


@stored_as("answers")
@dataclass(frozen=True, eq=False)
class Answers:
    """Votes, with the user's names for their numbers."""

    votes: Votes
    tasks: pd.Index
    workers: pd.Index  # sorted
    classes: np.ndarray  # sorted
    rows: pd.Index  # each answer's index in the user's table
    order: tuple[Any, ...] | None = None  # of an ordered Categorical, low to high

    def __post_init__(self) -> None:
        n_classes = len(self.classes)
        # A fit holds about eight float64 arrays of each of these three shapes.
        size = 64 * n_classes * (len(self.tasks) + len(self.workers) + n_classes)
        if n_classes > MAX_CLASSES or size > MAX_BYTES:
            raise ValueError(
                f"The labels take {n_classes:,} values ({some(self.classes)}). With "
                f"{len(self.tasks):,} tasks and {len(self.workers):,} workers, a fit "
                f"would need about {size / 1e9:,.1f} GB, and the limits are "
                f"{MAX_CLASSES:,} classes and {MAX_BYTES // 10**9} GB. Check that the "
                "label column does not hold ids or free text. If it does not, fit on "
                "a sample, and label the rest in batches with predict_proba(X, "
                "answers=...) in Python."
            )

    @classmethod
    def encode(cls, table: pd.DataFrame, tasks: pd.Index | None = None) -> "Answers":
        """Encode a long table against unique `tasks`; by default its own, sorted."""
        table = labelled_rows(table)
        label, classes = factorize(checked_labels(table))
        worker, workers = factorize(table["worker"])
        if tasks is None:
            task, tasks = factorize(table["task"])
        else:
            task = _locate(table["task"], tasks)
        for role, ids in {"task": tasks, "worker": workers}.items():
            _warn_of_twins(ids, role)
        votes = Votes(task, worker, label, len(tasks), len(workers), len(classes))
        dtype, order = table["label"].dtype, None
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            order = tuple(dtype.categories.tolist())
        return cls(votes, tasks, workers, _to_numpy(classes), table.index, order)

    def take(self, tasks: np.ndarray) -> "Answers":
        """Select tasks by position. All workers and classes stay."""
        answers, place = AnswersByTask(self.votes).find(tasks)
        as_given = np.argsort(answers, kind="stable")
        answers = answers[as_given]
        votes = self.votes.take(answers, place[as_given], tasks)
        rows = self.rows[answers]
        return replace(self, votes=votes, tasks=self.tasks[tasks], rows=rows)

    def where(self, mask: np.ndarray) -> "Answers":
        """Select tasks by a mask. To save memory, the rows' own index is dropped."""
        if mask.all():
            return self
        votes = self.votes.of_tasks(np.flatnonzero(mask))
        rows = pd.RangeIndex(len(votes))
        return replace(self, votes=votes, tasks=self.tasks[mask], rows=rows)

    def without_truth(self, tasks: np.ndarray) -> "Answers":
        """Forget the true labels of some tasks, given by position."""
        if self.votes.gold is None:
            return self
        gold = self.votes.gold.copy()
        gold[tasks] = -1
        return replace(self, votes=replace(self.votes, gold=gold, audited=None))

    def without_idle_workers(self) -> "Answers":
        """Forget the workers who have no answer here."""
        active = np.bincount(self.votes.worker, minlength=len(self.workers)) > 0
        worker = (active.cumsum(dtype=np.int32) - 1)[self.votes.worker]
        votes = replace(self.votes, worker=worker, n_workers=int(active.sum()))
        return replace(self, votes=votes, workers=self.workers[active])

    def with_classes(self, classes: np.ndarray) -> "Answers":
        """Renumber the labels after `classes`, which must hold all that were given."""
        position = find_classes(self.classes, classes)
        label, gold, given = self.votes.label, self.votes.gold, self._used_classes()
        if (unknown := position[given] < 0).any():
            raise ValueError(
                f"The labels {some(self.classes[given[unknown]])} are not among the "
                f"classes {some(classes)}. Correct or drop these answers, or fit "
                "again with them included. A WAUMAggregator also takes classes that "
                "have no answer yet: WAUMAggregator(classes=...) in Python."
            )
        votes = replace(
            self.votes,
            label=position[label],
            n_classes=len(classes),
            gold=None if gold is None else np.where(gold < 0, gold, position[gold]),
        )
        return replace(self, votes=votes, classes=classes)

    def find_tasks(self, ids: pd.Index) -> np.ndarray:
        """Give the position of the task that has each of the `ids`, or -1."""
        if not self.tasks.is_unique:  # as after sampling with replacement
            check_task_ids(self.tasks, "the tasks that true labels are matched with")
        return self.tasks.to_flat_index().get_indexer(ids)

    def find_workers(self, fitted: pd.Index) -> np.ndarray:
        """Give each worker's position in `fitted`; -1, with a warning, if absent."""
        position = fitted.get_indexer(self.workers)
        if (unknown := position < 0).any():
            warn(
                f"The workers {some(self.workers[unknown])} were not seen in fit. "
                "Each unknown worker counts as an average one; fit again with their "
                "answers to learn their skill."
            )
        return position

    def require_fittable(self) -> None:
        """Refuse answers that leave nothing to decide."""
        self.require_an_answer()
        if len(self.classes) < 2:
            raise ValueError(
                f"The answers hold only 1 class, {some(self.classes)}, and at least 2 "
                "are needed. Check the label column. If only the positive votes were "
                "recorded, add a negative answer for each task that a worker saw and "
                "left unmarked."
            )

    def without_unused_classes(self) -> "Answers":
        """Forget the classes that are no answer and no known label here."""
        return self.with_classes(self.classes[self._used_classes()])

    def _used_classes(self) -> np.ndarray:
        votes = self.votes
        return np.union1d(votes.label, votes.truth[votes.is_gold])

    def require_an_answer(self) -> None:
        """Refuse a selection of tasks that are all unanswered."""
        if len(self.votes) == 0:
            raise ValueError(
                f"There is no answer for any of the tasks {some(self.tasks)}. Select "
                "tasks that have some: answered = y.n_answers > 0."
            )

    def to_frame(self) -> pd.DataFrame:
        """Give the long table, under the index that its rows came with."""
        columns = {
            "task": self.tasks.to_flat_index()[self.votes.task],
            "worker": self.workers[self.votes.worker],
            "label": self.classes[self.votes.label],
        }
        return pd.DataFrame(columns, index=self.rows)


def find_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Give the position of each of the distinct `labels` in `classes`, or -1."""
    # A dict, unlike a pandas index, takes True, 1 and 1.0 for the same class.
    position = {name: k for k, name in enumerate(classes.tolist())}
    return np.array([position.get(name, -1) for name in labels.tolist()], np.int32)


def sorted_classes(classes: Any) -> np.ndarray:
    """Give the classes that a user listed, as they would come out of answers."""
    return _to_numpy(factorize(pd.Series(list(classes)))[1])


def to_index(ids: Any) -> pd.Index:
    """Copy ids into an index of their plain values."""
    index = ids.copy() if isinstance(ids, pd.Index) else pd.Index(ids, copy=True)
    if isinstance(index, pd.CategoricalIndex):
        return pd.Index(np.asarray(index), name=index.name)
    return index


def check_task_ids(tasks: pd.Index, source: str) -> None:
    """Refuse ids that do not name each row once."""
    if (missing := is_missing(tasks.to_flat_index().to_series())).any():
        raise ValueError(
            f"Task ids are missing from {source}, at positions "
            f"{some(np.flatnonzero(missing))}. Fill them in, or drop these rows."
        )
    if not tasks.is_unique:
        raise ValueError(
            f"There are duplicate ids in {source}: "
            f"{some(tasks[tasks.duplicated()].unique())}. Keep one row of X per task, "
            "for example with X[~X.index.duplicated()]."
        )


def type_hint(ids: pd.Index, expected: pd.Index) -> str:
    """Point out ids that fail to match because only one side is text."""
    kinds = infer_dtype(ids), infer_dtype(expected)
    if (kinds[0] == "string") == (kinds[1] == "string"):
        return ""
    return (
        f" The ids are of type {kinds[0]} and the rows' of type {kinds[1]}: "
        "if they are the same ids, convert one side with astype."
    )


def factorize(values: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Give the distinct values, sorted, and each value's position among them."""
    codes, distinct = pd.factorize(values)
    # Sorting the plain values ignores the order of a categorical's categories.
    rank, distinct = to_index(distinct).factorize(sort=True)
    return rank.astype(np.int32)[codes], distinct


def _warn_of_twins(ids: pd.Index, role: str) -> None:
    """Notice 1 beside "1", as when tables from different readers were joined."""
    if ids.inferred_type != "mixed-integer":
        return
    if len(twins := ids[ids.astype(str).duplicated()]):
        warn(
            f"The {role} ids {some(twins)} are there both as numbers and as text, and "
            f"count as different {role}s. If they are the same, convert the column: "
            f"answers.astype({{{role!r}: str}})."
        )


def _locate(ids: pd.Series, tasks: pd.Index) -> np.ndarray:
    codes, distinct = pd.factorize(ids)
    distinct = to_index(distinct)
    position = tasks.to_flat_index().get_indexer(distinct)
    if (absent := position < 0).any():
        raise ValueError(
            f"There are answers for tasks that X lacks: {some(distinct[absent])}. The "
            f"rows' ids are {some(tasks)}. Add the tasks to X, or drop their answers "
            "with answers[answers['task'].isin(X.index)]."
            + type_hint(distinct[absent], tasks)
        )
    return position.astype(np.int32)[codes]


def _to_numpy(classes: pd.Index) -> np.ndarray:
    # Nullable dtypes hold no NA by now, so they can take their NumPy type.
    return classes.to_numpy(dtype=getattr(classes.dtype, "numpy_dtype", None))
