"""What the estimators that need only answers have in common."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._dask._mixin import ShardedResultsMixin, to_shards
from .._data._answers import Answers
from .._data._gold import match_proba, with_truth
from .._data._shards import ShardedAnswers, Shards
from .._reports._diagnostics import Checks
from .._reports._summary import FitSummary
from .._utils._messages import some, warn
from ._em import LabelMethod, LabelModel


class LabelEstimator(ShardedResultsMixin, BaseEstimator):
    """Holds a fitted `LabelModel`, with its results under the user's own ids."""

    def _keep(
        self,
        answers: ShardedAnswers,
        model: LabelModel,
        probas: Shards,
        checks: Checks | None = None,
        beliefs: Shards | None = None,
    ) -> None:
        """Replace the last fit, once a cluster has no more work in which to fail."""
        warn_of_collapse(answers, beliefs or probas)
        self._model, self._checks = model, checks
        self.workers_ = answers.roster.workers.to_numpy(copy=True)
        self.classes_ = answers.roster.classes.copy()
        self._keep_results(answers, probas, beliefs, model.findings(), checks)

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
            probas if self._beliefs is None else self._beliefs,
            self.confusion_matrix,
            None,
            findings,
            self._checks,
        )


class FeatureLabelEstimator(LabelEstimator):
    """A label estimator that also hears a model of the features, and true labels."""

    def __settings__(self, answers: ShardedAnswers) -> LabelMethod:
        """Check the parameters, and apply them to the `answers`."""
        raise NotImplementedError

    def _set_attributes(self, settings: Any) -> None:
        """Show, after a fit, what the `settings` made of the parameters."""

    def fit(
        self,
        answers: Any,
        proba: pd.DataFrame | None = None,
        *,
        gold: Any = None,
        audit: Any = None,
    ) -> Self:
        """Estimate the workers and the tasks' soft labels.

        Parameters
        ----------
        answers : DataFrame, tuple, dict or CrowdLabels
            A DataFrame with the columns `task`, `worker` and `label`, a tuple of
            three such arrays, ``{task: {worker: label}}``, or a `CrowdLabels`.
            With a Dask DataFrame, the results per task stay on the cluster, and
            `tasks_`, `probas_` and `labels_` are collected when they are read.
        proba : DataFrame, default=None
            Any model's out-of-fold probabilities, indexed by task, with one column
            per class. Their weight is fitted. Beside answers in a Dask DataFrame, it
            may be one too.
        gold, audit : Series or dict, default=None
            True labels, as in `CrowdLabels`, for answers that come in another form.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        answers = with_truth(to_shards(answers), gold, audit)
        answers.roster.require_fittable()
        settings = self.__settings__(answers)
        matched = None if proba is None else match_proba(proba, answers)
        model, probas, checks, n_iter, beliefs = settings.fit(answers, matched)
        self._keep(answers, model, probas, checks, beliefs)
        self._saw_proba, self.n_iter_ = proba is not None, n_iter
        self._set_attributes(settings)
        for warning in model.findings().warnings:
            warn(warning)
        if proba is not None and model.feature_weight == 0:
            warn(
                "proba carries no signal about the answers beyond their own labels, so "
                "the labels come from the answers alone. Check that its index and "
                "columns name the right tasks and classes, and that it is out of fold."
            )
        return self

    def fit_predict(self, answers: Any, proba: pd.DataFrame | None = None) -> Any:
        """Fit, and give the hard labels.

        Parameters
        ----------
        answers, proba
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_tasks,)
            The labels, in the order of `tasks_`. A Dask DataFrame gives a Dask Series,
            indexed by task.
        """
        self.fit(answers, proba)
        return self._fitted_labels()

    def predict_proba(self, answers: Any, proba: pd.DataFrame | None = None) -> Any:
        """Give the soft labels of a later batch, with the fitted workers.

        Parameters
        ----------
        answers : DataFrame, tuple, dict or CrowdLabels
            As in `fit`. An unknown worker counts as an average one, with a warning.
        proba : DataFrame, default=None
            The probabilities of these tasks, from the model that `fit` heard.

        Returns
        -------
        ndarray of shape (n_tasks, n_classes)
            One row per task: by sorted id for a long table, in its own order for a
            `CrowdLabels`. A Dask DataFrame gives a Dask DataFrame, indexed by task,
            with a column per class.
        """
        batch = self._later_batch(answers)
        return batch.soft_labels(self._posteriors(batch, self._match(proba, batch)))

    def predict(self, answers: Any, proba: pd.DataFrame | None = None) -> Any:
        """Give the hard labels of a later batch, with the fitted workers.

        Parameters
        ----------
        answers, proba
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (n_tasks,)
            The most probable classes; on a tie, the first in `classes_`. A Dask
            DataFrame gives a Dask Series, indexed by task.
        """
        batch = self._later_batch(answers)
        return batch.hard_labels(self._posteriors(batch, self._match(proba, batch)))

    def _match(self, proba: Any, batch: ShardedAnswers) -> Shards | None:
        if proba is None:
            return None
        if not self._saw_proba:
            raise ValueError(
                "fit received no proba, so what it is worth is unknown. Fit with the "
                "same model's out-of-fold probabilities, or leave it out here."
            )
        return match_proba(proba, batch)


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
