"""Answers on a cluster, and the results of a fit on them, which stay there too."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from dask.delayed import delayed
from distributed import futures_of

from .._data._answers import Answers, check_task_ids, factorize
from .._data._shards import ShardedAnswers, Shards
from .._data._table import is_dask_frame
from .._data._votes import Votes
from .._reports._findings import Checks, Findings
from .._reports._tasks import task_report
from .._reports._workers import count_right, crowd_accuracy, sum_workers, worker_report
from ._shards import DaskShards, shard_of, shuffle


@dataclass(frozen=True, eq=False)
class DaskAnswers(ShardedAnswers):
    """Answers that came as a Dask DataFrame."""

    in_memory = False

    shards: DaskShards
    bounds: pd.Index  # the first task of each shard

    def distribute(self, table: Any) -> Shards:
        """Send each shard the rows in its range, of a pandas or a Dask `table`."""
        whole = table.to_delayed() if is_dask_frame(table) else [delayed(table)]
        tables = DaskShards(whole).lazy(_with_shard, self.bounds)
        empty = pd.DataFrame(index=self.bounds[:0], columns=table.columns)
        tables = shuffle(tables, _with_shard(empty, self.bounds), len(self.bounds))
        return tables.lazy(_without_shard, table.columns)

    def soft_labels(self, probas: Shards) -> Any:
        """Give a Dask DataFrame, with a column for each class."""
        return self.by_task(_soft_labels, probas)

    def hard_labels(self, probas: Shards) -> Any:
        """Give a Dask Series."""
        return self.by_task(_hard_labels, probas)

    def by_task(self, function: Callable[..., Any], *args: Any) -> Any:
        """Join the tables of ``function(answers, *args)``, each indexed by task."""
        tables = self.shards.lazy(function, *args)
        meta = DaskShards(tables.values[:1]).gather(lambda table: table.iloc[:0].copy())
        last = DaskShards(self.shards.values[-1:]).gather(lambda one: one.tasks[-1])
        # Dask cannot search among ids of which some are numbers and some text.
        is_sorted = self.bounds.dtype != object
        return tables.to_frame(meta[0], (*self.bounds, *last) if is_sorted else None)

    def collect(self) -> Answers:
        """Bring all the answers here, sorted by task."""
        votes = Votes.join(self.shards.gather(attrgetter("votes")))
        first, *others = self.shards.gather(attrgetter("tasks"))
        rows = pd.RangeIndex(len(votes))
        return replace(self.meta, votes=votes, tasks=first.append(others), rows=rows)


def _with_shard(table: pd.DataFrame, bounds: pd.Index) -> pd.DataFrame:
    check_task_ids(table.index, "the index of proba")
    task, tasks = factorize(table.index.to_flat_index().to_series())
    values = table.to_numpy(dtype=np.float32, na_value=np.nan)
    return (
        pd.DataFrame(values)
        .rename(columns=str)
        .assign(task=tasks.to_flat_index()[task], shard=shard_of(tasks, bounds)[task])
    )


def _without_shard(table: pd.DataFrame, columns: pd.Index) -> pd.DataFrame:
    return table.set_index("task").set_axis(columns, axis=1)


def _soft_labels(answers: Answers, probas: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(probas, answers.tasks.rename("task"), answers.classes)


def _hard_labels(answers: Answers, probas: np.ndarray) -> pd.Series:
    labels = answers.classes[probas.argmax(axis=1)]
    return pd.Series(labels, answers.tasks.rename("task"), name="label")


class DaskFit:
    """The fitted answers with their posteriors, both in shards."""

    def __init__(
        self,
        answers: DaskAnswers,
        probas: Shards,
        posteriors: Shards | None,
        findings: Findings | None,
        checks: Checks | None,
    ) -> None:
        self.answers, self.probas = answers, probas
        self._posteriors = posteriors = posteriors or probas
        self._ratings = findings.ratings if findings else None
        self._tasks: pd.DataFrame | None = None
        # This table is small, so it is made while the cluster is there.
        totals = answers.votes().total(sum_workers, posteriors, findings, checks)
        self._workers = worker_report(answers.meta, totals, findings, checks)

    def _is_gone(self) -> bool:
        return any(future.cancelled() for future in futures_of(self.probas.values[0]))

    def _require_cluster(self) -> None:
        if self._is_gone():
            raise RuntimeError(
                "The results of this fit were on a Dask cluster, whose Client has been "
                "closed or restarted. Fit again, and before you close the Client, "
                "write task_report() to files, read labels_, or pickle the model. The "
                "fitted workers are still here for predict_proba."
            )

    def tasks(self) -> Any:
        """Give one row per task: on the cluster, or else as it was collected."""
        if self._tasks is not None and self._is_gone():
            return self._tasks.copy()
        self._require_cluster()
        answers, posteriors = self.answers, self._posteriors
        accuracy = crowd_accuracy(*answers.votes().total(count_right, posteriors))
        arguments = self.probas, posteriors, accuracy, self._ratings
        return answers.by_task(task_report, *arguments)

    def workers(self) -> pd.DataFrame:
        """Give one row per worker."""
        return self._workers.copy()

    def collect(self, attribute: str) -> Any:
        """Bring here what an estimator's `attribute` holds, and the task report."""
        if self._tasks is None:
            self._tasks = self.tasks().compute()
        if attribute == "labels_":
            classes = self.answers.meta.classes
            return self._tasks["label"].to_numpy(dtype=classes.dtype, copy=True)
        if attribute == "tasks_":
            return self._tasks.index.to_numpy(copy=True)
        self._require_cluster()
        if attribute == "probas_":
            return np.concatenate(self.probas.collect())
        if attribute == "_beliefs":
            is_own = self._posteriors is not self.probas
            return np.concatenate(self._posteriors.collect()) if is_own else None
        return self.answers.collect()
