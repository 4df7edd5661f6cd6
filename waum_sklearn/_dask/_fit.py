"""The results of a fit on a cluster, and its reports."""

from typing import Any

import numpy as np
import pandas as pd
from distributed import futures_of

from .._data._shards import Shards
from .._reports._diagnostics import Checks, count_right, crowd_accuracy
from .._reports._summary import Findings, record_workers
from .._reports._tables import task_report, worker_report
from ._answers import DaskAnswers


class DaskFit:
    """The fitted answers with their posteriors, both in shards."""

    def __init__(
        self,
        answers: DaskAnswers,
        probas: Shards,
        beliefs: Shards | None,
        findings: Findings | None,
        checks: Checks | None,
    ) -> None:
        self.answers, self.probas, self._beliefs = answers, probas, beliefs or probas
        self._ratings = findings.ratings if findings else None
        self._tasks: pd.DataFrame | None = None
        # This table is small, so it is made while the cluster is there.
        groups = findings.groups if findings else None
        record = answers.votes().total(record_workers, self._beliefs, findings, checks)
        self._workers = worker_report(answers.roster, record, groups, checks)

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
        accuracy = crowd_accuracy(
            *self.answers.votes().total(count_right, self._beliefs)
        )
        return self.answers.by_task(
            task_report, self.probas, self._beliefs, accuracy, self._ratings
        )

    def workers(self) -> pd.DataFrame:
        """Give one row per worker."""
        return self._workers.copy()

    def collect(self, attribute: str) -> Any:
        """Bring here what an estimator's `attribute` holds, and the task report."""
        if self._tasks is None:
            self._tasks = self.tasks().compute()
        if attribute == "labels_":
            classes = self.answers.roster.classes
            return self._tasks["label"].to_numpy(dtype=classes.dtype, copy=True)
        if attribute == "tasks_":
            return self._tasks.index.to_numpy(copy=True)
        self._require_cluster()
        if attribute == "probas_":
            return np.concatenate(self.probas.collect())
        if attribute == "_beliefs":
            is_own = self._beliefs is not self.probas
            return np.concatenate(self._beliefs.collect()) if is_own else None
        return self.answers.collect()
