"""Let a label estimator take a Dask DataFrame. Dask is imported when one arrives."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from .._data._answers import Answers
from .._data._crowd_labels import to_answers
from .._data._shards import ShardedAnswers, Shards
from .._data._spelling import report_doubtful_classes
from .._data._table import is_dask_frame
from .._reports._findings import Checks, Findings
from .._reports._summary import ReportsMixin
from .._storage._format import Stored

if TYPE_CHECKING:
    from ._answers import DaskAnswers, DaskFit

_PER_TASK = ("_answers", "tasks_", "probas_", "labels_", "_beliefs")


def to_shards(answers: Any, classes: np.ndarray | None = None) -> ShardedAnswers:
    """Encode answers in any form against `classes`; by default their own."""
    if is_dask_frame(answers):
        from ._encode import encode

        sharded: ShardedAnswers = encode(answers, classes)
    elif classes is None:
        sharded = ShardedAnswers.of(to_answers(answers))
    else:
        sharded = ShardedAnswers.of(to_answers(answers).with_classes(classes))
    if classes is None:
        report_doubtful_classes(answers, sharded.meta.classes)
    return sharded


class ShardedResultsMixin(Stored, ReportsMixin):
    """Holds the results per task: here, or on a cluster until they are read."""

    _answers: Answers
    _beliefs: np.ndarray | None  # the posteriors, if `probas_` are not those
    _dask_fit: "DaskFit | None" = None

    def _keep_results(
        self,
        answers: ShardedAnswers,
        probas: Shards,
        posteriors: Shards | None,
        findings: Findings | None,
        checks: Checks | None,
    ) -> None:
        for name in (*_PER_TASK, "_dask_fit"):
            self.__dict__.pop(name, None)
        if answers.in_memory:
            self._answers = answers.meta
            self.tasks_ = answers.meta.tasks.to_numpy(copy=True)
            self.probas_ = answers.soft_labels(probas)
            self.labels_ = answers.hard_labels(probas)
            self._beliefs = answers.soft_labels(posteriors) if posteriors else None
        else:
            from ._answers import DaskFit

            on_cluster = cast("DaskAnswers", answers)
            self._dask_fit = DaskFit(on_cluster, probas, posteriors, findings, checks)

    def __getattr__(self, name: str) -> Any:
        """Collect from a cluster a result that a fit in memory would have set."""
        # Properties would be read by dir(), and so by each display in a notebook.
        if name in _PER_TASK and self._dask_fit:
            setattr(self, name, self._dask_fit.collect(name))
        return object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        if self._dask_fit is None:
            return super().__getstate__()
        for name in _PER_TASK:  # a pickle must open without the cluster
            getattr(self, name)
        state = super().__getstate__()
        del state["_dask_fit"]
        return state

    def _fitted_labels(self) -> Any:
        fit = self._dask_fit
        return fit.answers.hard_labels(fit.probas) if fit else self.labels_.copy()

    def _tables(self) -> Any:
        return self._dask_fit or super()._tables()

    @property
    def _workers(self) -> pd.Index:
        fit = self._dask_fit
        return (fit.answers.meta if fit else self._answers).workers
