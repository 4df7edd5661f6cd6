"""What the label models share: their interface, and the one EM loop."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from .._data._answers import Answers
from .._data._shards import ShardedAnswers, Shards
from .._data._votes import Votes
from .._reports._diagnostics import Checks
from .._reports._summary import Findings
from .._utils._arrays import row_blocks


class LabelModel(Protocol):
    """A fitted model of how the workers answer."""

    def predict(
        self,
        answers: Answers,
        fitted_worker: np.ndarray,
        proba: np.ndarray | None = None,
    ) -> np.ndarray:
        """Give the posteriors of answers whose worker `j` is ``fitted_worker[j]``.

        Worker -1 is an average one. `proba` is what the features say of each task.
        """

    def confusion(self, worker: int) -> np.ndarray:
        """Give one worker's matrix, true x given."""

    def findings(self) -> Findings | None:
        """Give what the reports show beside the posteriors."""


class FeatureLabelModel(LabelModel, Protocol):
    """A `LabelModel` that has learned what a model of the features is worth."""

    def findings(self) -> Findings:
        """Give what the reports show beside the posteriors."""

    @property
    def feature_weight(self) -> float:
        """The exponent on a model's probabilities; 0 if they are not heard."""


class Labelling(NamedTuple):
    """A fitted model, with its results."""

    model: FeatureLabelModel
    probas: Shards
    checks: Checks | None
    n_iter: int
    beliefs: Shards | None = None  # the chance of each true class, if `probas` is not


class LabelMethod(Protocol):
    """An estimator's checked parameters, which may be fitted any number of times."""

    def fit(
        self, answers: ShardedAnswers, proba: Shards | None = None, correct: bool = True
    ) -> Labelling:
        """Label the `answers`. Unless `correct`, truth only fixes its own tasks."""

    def targets(self, votes: Votes, fit: Labelling) -> np.ndarray:
        """Give the soft labels from which a model of the features learns best."""

    def gains_from_rounds(self, fit: Labelling) -> bool:
        """Tell whether that model would learn more from this fit than from the last."""


class Steps(Protocol):
    """The steps of EM. The posteriors stay with their shards, and only counts leave."""

    def start(self) -> Shards:
        """Give the first posteriors."""

    def estimate(self, posteriors: Shards) -> Any:
        """Add up the shards' expected counts, and give the model that fits them."""

    def expect(self, model: Any) -> Shards:
        """Give the next posteriors."""

    def distance(self, before: Shards, after: Shards) -> float:
        """Give the L1 distance that the posteriors moved, averaged over the tasks."""


class Run(NamedTuple):
    """Where EM stopped."""

    model: Any
    posteriors: Shards
    n_iter: int
    converged: bool


def run_em(steps: Steps, max_iter: int, tol: float) -> Run:
    """Alternate the M step and the E step until the posteriors settle."""
    posteriors, n_iter, converged = steps.start(), 0, False
    while n_iter < max_iter and not converged:
        model = steps.estimate(posteriors)
        before, posteriors = posteriors, steps.expect(model)
        n_iter += 1
        converged = bool(tol > 0 and steps.distance(before, posteriors) < tol)
        del before  # the counts need its memory
    return Run(model, posteriors, n_iter, converged)


def distance(after: np.ndarray, before: np.ndarray, tasks: np.ndarray) -> float:
    """Give the L1 distance between two posteriors, summed over a mask of tasks."""
    blocks = row_blocks(*after.shape)
    return float(sum((tasks[b] @ np.abs(after[b] - before[b])).sum() for b in blocks))
