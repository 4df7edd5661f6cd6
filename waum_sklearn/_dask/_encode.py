"""Check a Dask DataFrame as a table in memory is checked, and encode it in shards."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from .._data._answers import Answers, factorize
from .._data._table import (
    COLUMNS,
    SEVERAL_QUESTIONS,
    Gaps,
    has_several_questions,
    is_missing,
    to_frame,
)
from .._data._votes import Votes
from .._utils._messages import some, warn
from ._answers import DaskAnswers
from ._shards import DaskShards, shard_of, shuffle

_SHARD_ANSWERS = 2**21
_SHARD_VALUES = 2**24  # answers x classes
_FEW_SHARDS = 16  # up to this many, each partition is worth a shard, however small
_PROBES = 50  # answers per shard that are read to place the bounds
_OF_A_PARTITION = "Any count of tasks or answers is of one partition of the frame."


def encode(frame: Any, classes: np.ndarray | None = None) -> DaskAnswers:
    """Read `frame` once, and encode it against `classes`; by default its own."""
    to_frame(pd.DataFrame(columns=frame.columns))  # checks the names of the columns
    if has_several_questions(frame):
        raise ValueError(SEVERAL_QUESTIONS)
    partitions = DaskShards(frame[COLUMNS].to_delayed()).map(_Partition)
    survey = partitions.total(_Partition.survey)
    meta = survey.checked_meta()
    if classes is not None:
        meta = meta.with_classes(classes)

    partitions = DaskShards(
        [p for p, n in zip(partitions.values, survey.n_tasks, strict=True) if n]
    )
    n_answers = survey.gaps.n_rows - len(survey.gaps.label)
    bounds = _bounds(partitions, n_answers, len(meta.classes))
    if any(task == np.dtype(object) for task, _ in survey.id_types):
        bounds = bounds.astype(object)  # the probes may have missed a type of id
    empty = _rows(bounds[:0], *np.empty((3, 0), np.int32))
    tables = partitions.lazy(_Partition.rows, meta, bounds)
    shards = shuffle(tables, empty, len(bounds)).map(_to_answers, meta)
    return DaskAnswers(meta, shards, bounds)


@dataclass(frozen=True)
class _Union:
    """Distinct ids, which add up as sets do."""

    ids: pd.Index

    def __add__(self, other: "_Union") -> "_Union":
        if len(self.ids) == 0 or len(other.ids) == 0:  # which has no type to impose
            return self if len(self.ids) else other
        return _Union(self.ids.append(other.ids).unique())


class _Survey(NamedTuple):
    """What the partitions hold. Surveys add up, field by field."""

    gaps: Gaps
    errors: list[ValueError]
    n_tasks: list[int]
    workers: _Union
    classes: list[pd.Series]
    orders: list[tuple[Any, ...] | None]
    id_types: list[tuple[Any, Any]]

    def checked_meta(self) -> Answers:
        """Run the checks, and give placeholder answers with every worker and class."""
        self.gaps.report()
        if self.errors:
            raise self.errors[0]
        if len(orders := list(dict.fromkeys(self.orders))) > 1:
            raise ValueError(
                f"The partitions order the labels differently: {some(orders)}. Give "
                "them one type, with astype({'label': pd.CategoricalDtype(classes, "
                "ordered=True)})."
            )
        by_column = zip(*self.id_types, strict=True)
        for column, dtypes in zip(("task", "worker"), by_column, strict=True):
            if len(set(map(is_numeric_dtype, dtypes))) > 1:
                warn(
                    f"The {column} ids are numbers in only some partitions, and 7 is "
                    "another id than '7'. If they are the same, convert them with "
                    f"astype({{{column!r}: 'string'}})."
                )
        classes = self.classes
        if len({part.dtype.kind for part in classes}) > 1:  # or True could become 1
            classes = [part.astype(object) for part in classes]
        workers, labels = self.workers.ids, pd.concat(classes).array
        each = np.arange(max(len(workers), len(labels)))
        table = {
            "worker": workers[each % len(workers)],
            "label": labels[each % len(labels)],
        }
        tasks = pd.RangeIndex(max(self.n_tasks))
        try:
            meta = Answers.encode(pd.DataFrame(table).assign(task=0), tasks)
        except ValueError as error:
            error.add_note(_OF_A_PARTITION)
            raise
        return replace(meta, order=orders[0])


class _Partition:
    """Some of the user's rows, encoded against their own ids."""

    answers: Answers | None = None

    def __init__(self, table: pd.DataFrame) -> None:
        self.gaps, self.errors = Gaps.find(table), []
        if len(self.gaps.label):
            table = table[~is_missing(table["label"])]
        if len(table):
            try:
                self.answers = Answers.encode(table.reset_index(drop=True))
            except ValueError as error:  # raised later, in the order of the checks
                error.add_note(_OF_A_PARTITION)
                self.errors.append(error.with_traceback(None))

    def survey(self) -> _Survey:
        if (answers := self.answers) is None:
            nobody = _Union(pd.Index([]))
            return _Survey(self.gaps, self.errors, [0], nobody, [], [], [])
        return _Survey(
            self.gaps,
            self.errors,
            [len(answers.tasks)],
            _Union(answers.workers.to_flat_index()),
            [pd.Series(answers.classes)],
            [answers.order],
            [(answers.tasks.dtype, answers.workers.dtype)],
        )

    def probe(self, step: int) -> pd.Index:
        """Give the task of every `step`-th answer, from the lowest id up."""
        assert self.answers is not None
        ends = self.answers.votes.n_answers.cumsum()
        tasks = ends.searchsorted(np.arange(0, ends[-1], step), "right")
        return self.answers.tasks.to_flat_index()[tasks]

    def rows(self, meta: Answers, bounds: pd.Index) -> pd.DataFrame:
        """Give the answers numbered as in `meta`, and the shard of each."""
        assert self.answers is not None
        answers = self.answers.with_classes(meta.classes)
        votes, tasks = answers.votes, answers.tasks.to_flat_index().astype(bounds.dtype)
        worker = meta.workers.get_indexer(answers.workers).astype(np.int32)
        shard = shard_of(tasks, bounds)[votes.task]
        return _rows(tasks[votes.task], worker[votes.worker], votes.label, shard)


def _bounds(partitions: DaskShards, n_answers: int, n_classes: int) -> pd.Index:
    """Give the first task of each shard, so that all have about as many answers."""
    n_shards = max(
        math.ceil(n_answers / min(_SHARD_ANSWERS, _SHARD_VALUES / n_classes)),
        min(len(partitions.values), _FEW_SHARDS),
    )
    step = max(1, n_answers // (n_shards * max(_PROBES, len(partitions.values))))
    first, *others = partitions.gather(_Partition.probe, step)
    rank, tasks = first.append(others).factorize(sort=True)
    chosen = np.sort(rank)[np.arange(n_shards) * len(rank) // n_shards]
    return tasks.to_flat_index()[np.unique(chosen)]


def _rows(
    task: pd.Index, worker: np.ndarray, label: np.ndarray, shard: np.ndarray
) -> pd.DataFrame:
    return pd.DataFrame(
        {"task": task, "worker": worker, "label": label, "shard": shard}
    )


def _to_answers(table: pd.DataFrame, meta: Answers) -> Answers:
    task, tasks = factorize(table["task"])
    shape = len(tasks), len(meta.workers), len(meta.classes)
    # Rows arrive in any order. Sorted, they give the same sums after every shuffle.
    cell = np.sort(np.ravel_multi_index((task, table["worker"], table["label"]), shape))
    task, worker, label = (a.astype(np.int32) for a in np.unravel_index(cell, shape))
    votes = Votes(task, worker, label, *shape)
    return replace(meta, votes=votes, tasks=tasks, rows=pd.RangeIndex(len(votes)))
