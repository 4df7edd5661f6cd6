"""The interface of the label models, and what their estimators have in common."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._dask._mixin import ShardedResultsMixin, to_shards
from .._data._answers import Answers
from .._data._gold import match_proba, with_truth
from .._data._shards import ShardedAnswers, Shards
from .._data._votes import Votes
from .._reports._findings import Checks, Findings
from .._reports._summary import FitSummary
from .._utils._messages import cure, some, warn

ENOUGH_CHECKS = 30  # true labels, after which no warning asks for more


class LabelModel(Protocol):
    """A fitted model of how the workers answer. It holds no answer."""

    def predict(
        self, answers: Answers, worker: np.ndarray, proba: np.ndarray | None = None
    ) -> np.ndarray:
        """Give the soft labels of answers whose worker `j` is the fitted `worker[j]`.

        Worker -1 is an average one. `proba` is what the features say of each task.
        """

    def confusion(self, worker: int) -> np.ndarray:
        """Give one worker's matrix, true x given."""

    def findings(self) -> Findings | None:
        """Give what the reports show beside the soft labels."""

    @property
    def feature_weight(self) -> float:
        """The exponent on `proba`; 0 if it is ignored."""


class Labelling(NamedTuple):
    """A fitted model, with its results."""

    model: LabelModel
    probas: Shards  # the soft labels
    n_iter: int
    checks: Checks | None = None
    posteriors: Shards | None = None  # of the true class, if `probas` are not those


class LabelMethod(Protocol):
    """An estimator's checked parameters, which may be fitted any number of times."""

    def fit(
        self, answers: ShardedAnswers, proba: Shards | None = None, correct: bool = True
    ) -> Labelling:
        """Label the `answers`. Unless `correct`, a true label only fixes its task."""

    def targets(self, votes: Votes, fit: Labelling) -> np.ndarray:
        """Give the soft labels from which a model of the features learns best."""

    def gains_from_rounds(self, fit: Labelling) -> bool:
        """Tell whether another round of cross-fitting, on this fit, would help."""


def fit_confidence(
    method: LabelMethod, answers: Answers, published: Callable[[Answers], np.ndarray]
) -> Labelling:
    """Fit `method`, to tell how likely a `published` method's labels are to be right.

    The checks then score the published labels, made without the checked tasks' truth.
    """
    fit = method.fit(ShardedAnswers.of(answers))
    if fit.checks is None:
        return fit
    warn_of_findings(fit.model)
    held_out = published(answers.without_truth(fit.checks.tasks))[fit.checks.tasks]
    return fit._replace(checks=fit.checks.of_labels(held_out))


class LabelEstimator(ShardedResultsMixin, BaseEstimator):
    """Holds a fitted `LabelModel`, with its results under the user's own ids."""

    _saw_proba = False

    def _keep(self, answers: ShardedAnswers, fit: Labelling) -> None:
        """Store a fit. The check comes first, as it could still fail on a cluster."""
        if fit.checks is None or len(fit.checks.tasks) < ENOUGH_CHECKS:
            _warn_of_collapse(answers, fit.posteriors or fit.probas)
        self._model, self._checks, self.n_iter_ = fit.model, fit.checks, fit.n_iter
        self.workers_ = answers.meta.workers.to_numpy(copy=True)
        self.classes_ = answers.meta.classes.copy()
        findings = fit.model.findings()
        self._keep_results(answers, fit.probas, fit.posteriors, findings, fit.checks)

    def fit_predict(self, answers: Any, *args: Any, **params: Any) -> Any:
        """Fit, and give the hard labels.

        Parameters
        ----------
        answers, *args, **params
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_tasks,)
            The labels, in the order of `tasks_`. A Dask DataFrame gives a Dask Series,
            indexed by task.
        """
        self.fit(answers, *args, **params)
        return self._fitted_labels()

    def predict_proba(self, answers: Any, proba: pd.DataFrame | None = None) -> Any:
        """Give the soft labels of a later batch, with the fitted workers.

        Parameters
        ----------
        answers : DataFrame, tuple, dict or CrowdLabels
            As in `fit`. An unknown worker counts as an average one, with a warning.
        proba : DataFrame, default=None
            If `fit` received a model's probabilities, that model's for these tasks.

        Returns
        -------
        ndarray of shape (n_tasks, n_classes)
            One row per task: by sorted id for a long table, in its own order for a
            `CrowdLabels`. A Dask DataFrame gives a Dask DataFrame, indexed by task,
            with a column per class.
        """
        batch, probas = self._predict(answers, proba)
        return batch.soft_labels(probas)

    def predict(self, answers: Any, proba: pd.DataFrame | None = None) -> Any:
        """Give the hard labels of a later batch, with the fitted workers.

        Parameters
        ----------
        answers, proba
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (n_tasks,)
            The most probable classes; on a tie, the first in `classes_`. The tasks are
            in the order of `predict_proba`: by sorted id for a long table, in which
            text such as "10" comes before "2". A Dask DataFrame gives a Dask Series,
            indexed by task.
        """
        batch, probas = self._predict(answers, proba)
        return batch.hard_labels(probas)

    def _predict(self, answers: Any, proba: Any) -> tuple[ShardedAnswers, Shards]:
        check_is_fitted(self)
        if proba is not None and not self._saw_proba:
            raise ValueError(
                "fit received no proba, so what it is worth is unknown. Leave it out "
                "here, or fit a Consensus with that model's out-of-fold probabilities."
            )
        batch = to_shards(answers, self.classes_)
        proba = match_proba(proba, batch)
        worker = batch.meta.find_workers(self._workers)
        return batch, batch.shards.map(self._model.predict, worker, proba)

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
        return FitSummary(
            self._answers,
            self.probas_,
            self.probas_ if self._beliefs is None else self._beliefs,
            self.confusion_matrix,
            findings=self._model.findings(),
            checks=self._checks,
        )


class FeatureLabelEstimator(LabelEstimator):
    """A label estimator that also learns from a model of the features, and truth."""

    def __settings__(self, answers: ShardedAnswers) -> LabelMethod:
        """Check the parameters, and apply them to the `answers`."""
        raise NotImplementedError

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
        answers.meta.require_fittable()
        fit = self.__settings__(answers).fit(answers, match_proba(proba, answers))
        self._keep(answers, fit)
        self._saw_proba = proba is not None
        warn_of_findings(fit.model)
        if proba is not None and fit.model.feature_weight == 0:
            warn(
                "proba carries no signal about the answers beyond their own labels, so "
                "the labels come from the answers alone. Check that its index and "
                "columns name the right tasks and classes, and that it is out of fold."
            )
        return self


def warn_of_findings(model: LabelModel) -> None:
    """Warn where a fitted model's confidence rests on little."""
    findings = model.findings()
    for warning in findings.warnings if findings else ():
        warn(warning)


def _warn_of_collapse(answers: ShardedAnswers, probas: Shards) -> None:
    """Warn when the vote has several classes, and the labels only one."""
    n_tasks = answers.shards.total(_count_labels, probas)
    if len(labels := np.flatnonzero(n_tasks)) > 1 or n_tasks.sum() < 10:
        return
    if np.count_nonzero(answers.shards.total(_count_labels, None)) > 1:
        warn(
            f"Every task got the label {some(answers.meta.classes[labels])}, though "
            "other classes win some votes: the workers agree too little to show that "
            "those are more than errors. "
            + cure("Add answers, or pass true labels of random tasks as {audit}.")
        )


def _count_labels(answers: Answers, probas: np.ndarray | None) -> np.ndarray:
    """Count the crowd's tasks by their most probable class, or else by their vote."""
    votes = answers.votes
    labels = votes.majority() if probas is None else probas.argmax(axis=1)
    tasks = (votes.n_answers > 0) & ~votes.is_gold
    return np.bincount(labels[tasks], minlength=votes.n_classes)
