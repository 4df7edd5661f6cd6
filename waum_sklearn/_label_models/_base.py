"""What the estimators that need only answers have in common."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._data._answers import Answers
from .._data._crowd_labels import to_answers
from .._data._missing import report_missing_marks
from .._data._shards import ShardedAnswers, Shards
from .._data._table import is_dask_frame
from .._reports._diagnostics import Checks
from .._reports._summary import FitSummary, ReportsMixin
from .._storage._format import Stored
from .._utils._messages import some, warn
from ._em import LabelModel

if TYPE_CHECKING:
    from .._dask._answers import DaskAnswers
    from .._dask._fit import DaskFit

_PER_TASK = ("_answers", "tasks_", "probas_", "labels_")


def to_shards(answers: Any, classes: np.ndarray | None = None) -> ShardedAnswers:
    """Encode answers in any form against `classes`; by default their own."""
    if is_dask_frame(answers):
        from .._dask._encode import encode

        sharded: ShardedAnswers = encode(answers, classes)
    elif classes is None:
        sharded = ShardedAnswers.of(to_answers(answers))
    else:
        sharded = ShardedAnswers.of(to_answers(answers).with_classes(classes))
    if classes is None:
        report_missing_marks(answers, sharded.roster.classes)
    return sharded


class LabelEstimator(Stored, ReportsMixin, BaseEstimator):
    """Holds a fitted `LabelModel`, with its results under the user's own ids."""

    _dask_fit: "DaskFit | None" = None
    _checks: Checks | None = None

    def _keep(
        self,
        answers: ShardedAnswers,
        model: LabelModel,
        probas: Shards,
        checks: Checks | None = None,
    ) -> None:
        """Replace the last fit, once a cluster has no more work in which to fail."""
        warn_of_collapse(answers, probas)
        for name in (*_PER_TASK, "_dask_fit"):
            self.__dict__.pop(name, None)
        self._model, self._checks, roster = model, checks, answers.roster
        self.workers_ = roster.workers.to_numpy(copy=True)
        self.classes_ = roster.classes.copy()
        if answers.in_memory:
            self._answers, self.tasks_ = roster, roster.tasks.to_numpy(copy=True)
            self.probas_ = answers.soft_labels(probas)
            self.labels_ = answers.hard_labels(probas)
        else:
            from .._dask._fit import DaskFit

            on_cluster = cast("DaskAnswers", answers)
            self._dask_fit = DaskFit(on_cluster, probas, model.findings(), checks)

    def __getattr__(self, name: str) -> Any:
        """Collect from a cluster a result that a fit in memory would have set."""
        # Properties would be read by dir(), and so by each display in a notebook.
        if name in _PER_TASK and self._dask_fit:
            setattr(self, name, self._dask_fit.collect(name))
        return object.__getattribute__(self, name)

    def _fitted_labels(self) -> Any:
        fit = self._dask_fit
        return fit.answers.hard_labels(fit.probas) if fit else self.labels_.copy()

    def __getstate__(self) -> dict[str, Any]:
        if self._dask_fit is None:
            return super().__getstate__()
        for name in _PER_TASK:  # a pickle must open without the cluster
            getattr(self, name)
        state = super().__getstate__()
        del state["_dask_fit"]
        return state

    def _tables(self) -> Any:
        return self._dask_fit or super()._tables()

    @property
    def _workers(self) -> pd.Index:
        fit = self._dask_fit
        return (fit.answers.roster if fit else self._answers).workers

    def _later_batch(self, answers: Any) -> ShardedAnswers:
        check_is_fitted(self)
        return to_shards(answers, self.classes_)

    def _posteriors(self, batch: ShardedAnswers, proba: Shards | None = None) -> Shards:
        """Apply the fitted workers to a later batch."""
        fitted_worker = batch.roster.find_workers(self._workers)
        return batch.shards.map(_predict, self._model, fitted_worker, proba)

    def confusion_matrix(self, worker: Hashable) -> np.ndarray:
        """Give one worker's confusion matrix.

        Parameters
        ----------
        worker : hashable
            An id from `workers_`.

        Returns
        -------
        ndarray of shape (n_classes, n_classes)
            Entry ``[k, l]`` is the probability that the worker answers
            ``classes_[l]`` when the truth is ``classes_[k]``.
        """
        check_is_fitted(self)
        if worker not in self._workers:
            raise ValueError(
                f"The worker {worker!r} is unknown. Choose one of workers_: "
                f"{some(self.workers_)}."
            )
        return self._model.confusion(self._workers.get_loc(worker))

    def __fitted_models__(self) -> tuple[LabelModel, None, list[Any]]:
        """Give all that labels new tasks: here, no model of the features."""
        return self._model, None, []

    def __fit_summary__(self) -> FitSummary:
        probas, findings = self.probas_, self._model.findings()
        return FitSummary(
            self._answers,
            probas,
            probas,
            self.confusion_matrix,
            None,
            findings,
            self._checks,
        )


def _predict(answers: Answers, model: LabelModel, *args: Any) -> np.ndarray:
    return model.predict(answers, *args)


def warn_of_collapse(answers: ShardedAnswers, probas: Shards) -> None:
    """Warn when the vote has several classes, and the labels only one."""
    n_tasks = answers.shards.total(_count_labels, probas)
    if len(labels := np.flatnonzero(n_tasks)) > 1 or n_tasks.sum() < 10:
        return
    if np.count_nonzero(answers.shards.total(_count_labels, None)) > 1:
        warn(
            f"Every task got the label {some(answers.roster.classes[labels])}, though "
            "other classes win some votes: the workers agree too little to show that "
            "those are more than errors. Add answers, or gold for some tasks of each "
            "class."
        )


def _count_labels(answers: Answers, probas: np.ndarray | None) -> np.ndarray:
    """Count the crowd's tasks by their most probable class, or else by their vote."""
    votes = answers.votes
    labels = votes.majority() if probas is None else probas.argmax(axis=1)
    tasks = (votes.n_answers > 0) & ~votes.is_gold
    return np.bincount(labels[tasks], minlength=votes.n_classes)
