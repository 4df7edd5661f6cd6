"""The `AnswerDistribution` estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data._answers import Answers
from .._data._shards import ShardedAnswers, Shards
from .._data._votes import Votes
from .._reports._findings import Findings
from .._storage._format import public, stored_as
from .._utils._parameters import require
from ._base import FeatureLabelEstimator, Labelling, LabelMethod, LabelModel
from ._consensus._estimator import Consensus
from ._dirichlet import Dirichlet, fit_dirichlet


@public
class AnswerDistribution(FeatureLabelEstimator):
    """Estimate how a large crowd would split on each task.

    `Consensus` asks which class is true, and grows certain as answers come in. These
    soft labels tend to the shares of the votes instead. A few votes are smoothed
    towards the classes that go with them, and weighted by their workers' leanings, as
    far as that predicts held-out answers. There is nothing to tune.

    The answers may be a Dask DataFrame, and the fit then runs on the cluster.

    Parameters
    ----------
    consensus : Consensus, default=None
        Gives the reports their `confidence` and their figures on the workers, which
        are about the true class. None is ``Consensus()``.

    Attributes
    ----------
    tasks_ : ndarray of shape (n_tasks,)
        The task ids: sorted for a long table, in its own order for a `CrowdLabels`.
    workers_ : ndarray of shape (n_workers,)
        The sorted worker ids.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.
    probas_ : ndarray of shape (n_tasks, n_classes)
        The chance of each answer from one more worker. A task whose true label was
        given has that label alone.
    labels_ : ndarray of shape (n_tasks,)
        The most probable answers; on a tie, the first in `classes_`.
    n_iter_ : int
        The number of iterations of the optimiser.

    See Also
    --------
    Consensus : The chance that each class is the true one.

    Examples
    --------
    >>> from waum_sklearn import AnswerDistribution
    >>> answers = {
    ...     "a": {"w1": "rude", "w2": "rude", "w3": "fine"},
    ...     "b": {"w1": "fine", "w2": "fine", "w3": "fine"},
    ... }
    >>> AnswerDistribution().fit(answers).probas_.round(1).tolist()
    [[0.4, 0.6], [0.9, 0.1]]
    """

    def __init__(self, consensus: Any = None) -> None:
        self.consensus = consensus

    def __settings__(self, answers: ShardedAnswers) -> LabelMethod:
        """Check the parameters, and apply them to the `answers`."""
        consensus = Consensus() if self.consensus is None else self.consensus
        require(isinstance(consensus, Consensus), "consensus", consensus, "a Consensus")
        return DistributionMethod(consensus.__settings__(answers))


@stored_as("answer_distribution")
@dataclass(frozen=True, eq=False)
class DistributionModel:
    """All that `AnswerDistribution` has learned, as a `LabelModel`."""

    dirichlet: Dirichlet
    confidence_model: LabelModel  # gives the posterior of the true class

    def predict(
        self, answers: Answers, worker: np.ndarray, proba: np.ndarray | None = None
    ) -> np.ndarray:
        """Give the soft labels of new answers."""
        votes = answers.votes
        return votes.fix_gold(self.dirichlet.shares(votes, worker, proba))

    def confusion(self, worker: int) -> np.ndarray:
        """Give one worker's matrix, true x given."""
        return self.confidence_model.confusion(worker)

    def findings(self) -> Findings | None:
        """Give what the reports show beside the soft labels."""
        return self.confidence_model.findings()

    @property
    def feature_weight(self) -> float:
        """The exponent on a model's probabilities; 0 if they are ignored."""
        has_features = self.dirichlet.mean_proba is not None
        return self.dirichlet.weights.sharpness if has_features else 0.0


@dataclass(frozen=True, eq=False)
class DistributionMethod:
    """The `LabelMethod` of `AnswerDistribution`."""

    consensus: LabelMethod

    def fit(
        self, answers: ShardedAnswers, proba: Shards | None = None, correct: bool = True
    ) -> Labelling:
        """Estimate the shares, and beside them the true classes."""
        of_truth = self.consensus.fit(answers, proba, correct)
        # `Consensus` gives no weight to a `proba` that is useless, or not out of fold.
        proba = proba if of_truth.model.feature_weight else None
        votes, everyone = answers.votes(), np.arange(len(answers.meta.workers))
        dirichlet, n_iter = fit_dirichlet(votes, proba)
        model, checks = DistributionModel(dirichlet, of_truth.model), of_truth.checks
        if checks is not None:
            rows = None if proba is None else proba.rows(checks.tasks)
            checks = checks.of_labels(dirichlet.shares(checks.votes, everyone, rows))
        probas = answers.shards.map(model.predict, everyone, proba)
        return Labelling(model, probas, n_iter, checks, posteriors=of_truth.probas)

    def targets(self, votes: Votes, fit: Labelling) -> np.ndarray:
        """Give the plain vote shares: they are noisy, but smoothing would bias them."""
        return votes.fix_gold(votes.shares())

    def gains_from_rounds(self, fit: Labelling) -> bool:
        """Say no: the targets stay the same."""
        return False
