"""From answers to posteriors, before any correction by true labels."""

from dataclasses import dataclass

import numpy as np

from ..._storage._format import stored_as
from ..._utils._arrays import divide, restrict_argmax, row_blocks, softmax_in_place
from ._features import FeaturePrior
from ._groups import WeightedVotes
from ._likelihoods import MIN_VARIANCE, ConfusionMatrices, Ratings

# The errors on one task are correlated, so n answers count as about n / (1 + this * n).
_CORRELATION = 0.1
# The class prior is the vote's shares to a power below 1, since the vote has errors.
_PRIOR_POWER, _RATING_PRIOR_POWER = 0.75, 0.6
_VOTE_PSEUDO_ANSWERS = 2
_MODEL_ANSWERS = 2  # what a model of the features counts for in the vote
_FINE_STEPS = 20  # on a longer scale, two people rarely give the same rating


@stored_as("vote")
@dataclass(frozen=True, eq=False)
class Vote:
    """The weighted vote, or the mean rating: it has no model of who errs."""

    weight: np.ndarray  # by worker, the last being an average one
    levels: np.ndarray | None  # the classes' places, if they are ratings
    variance: float = 0.0  # of the ratings of one task

    def tally(self, answers: WeightedVotes, worker: np.ndarray) -> np.ndarray:
        """Give each task's effective answers, by class."""
        votes = answers.votes
        tally = votes.tally(answers.weight * self.weight[worker][votes.worker])
        tally = tally.astype(float, copy=False)  # integers, if there is no answer
        tally *= divide(answers.n_effective, tally.sum(axis=1))[:, None]
        return tally

    def decision(self, tally: np.ndarray) -> np.ndarray:
        """Give the majority, with ties shared, or else a bell around the mean."""
        if self.levels is not None:
            return self._around_mean(tally, self.levels)
        winners = tally >= tally.max(axis=1, keepdims=True) * (1 - 1e-9)
        return winners / winners.sum(axis=1, keepdims=True)

    def shares(self, tally: np.ndarray, class_shares: np.ndarray) -> np.ndarray:
        """Give the vote shares, smoothed by pseudo-answers."""
        n, levels = tally.sum(axis=1, keepdims=True), self.levels
        # Pseudo-answers are uniform, except that a rare class with no vote gets fewer.
        pseudo = np.maximum(np.minimum(len(class_shares) * class_shares, 1), tally > 0)
        pseudo /= pseudo.sum(axis=1, keepdims=True)
        if levels is not None:
            if is_fine_scale(levels):
                return _with_mean(self._around_mean(tally, levels), tally, levels)
            near = np.exp((levels - levels[:, None]) ** 2 / (-2 * self.variance - 0.5))
            pseudo = divide(tally @ (near / near.sum(axis=1)[:, None]), n, pseudo)
        return (tally + _VOTE_PSEUDO_ANSWERS * pseudo) / (n + _VOTE_PSEUDO_ANSWERS)

    def _around_mean(self, tally: np.ndarray, levels: np.ndarray) -> np.ndarray:
        n = tally.sum(axis=1)
        distance = divide(tally @ levels, n)[:, None] - levels
        precision = n[:, None] / (self.variance + MIN_VARIANCE)
        return softmax_in_place(distance**2 * precision / -2)


def is_fine_scale(levels: np.ndarray) -> bool:
    """Tell whether a scale has more steps than people tell apart."""
    return bool(np.ptp(levels) > _FINE_STEPS * np.diff(np.sort(levels)).min())


def _with_mean(probas: np.ndarray, tally: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Tilt each row until its mean is that of the ratings, even at the scale's end."""
    target = divide(tally @ levels, tally.sum(axis=1), probas @ levels)
    for _ in range(10):  # Newton's method
        mean = probas @ levels
        centred = levels - mean[:, None]
        slope = (target - mean) / ((probas * centred**2).sum(axis=1) + MIN_VARIANCE)
        probas = softmax_in_place(np.log(probas + 1e-300) + slope[:, None] * centred)
    return probas


@stored_as("consensus_model")
@dataclass(frozen=True, eq=False)
class ConsensusModel:
    """A mixture of two explanations: the vote is right, or the workers' model is."""

    vote: Vote
    vote_share: float
    workers: ConfusionMatrices | Ratings
    class_shares: np.ndarray  # of the vote
    log_mix: np.ndarray  # workers x classes: their tasks' class shares over the crowd's
    temperature: float  # undoes the optimism of judging workers by their own vote
    features: FeaturePrior | None

    def prior(self, answers: WeightedVotes, worker: np.ndarray) -> np.ndarray:
        """Give each task's log prior, from the classes of its workers' tasks."""
        pairs = answers.pairs
        prior = pairs.sum_by_task(lambda w, _: self.log_mix[worker[w]])
        prior /= answers.n_effective.clip(min=1)[:, None]
        power = _PRIOR_POWER if self.vote.levels is None else _RATING_PRIOR_POWER
        prior += power * np.log(self.class_shares)
        return prior

    def log_likelihood(self, answers: WeightedVotes, worker: np.ndarray) -> np.ndarray:
        """Give each task's log likelihood. Worker `j` is ``worker[j]`` of the fit."""
        likelihood = self.workers.likelihood
        return answers.pairs.sum_by_task(lambda w, k: np.log(likelihood(worker[w], k)))

    def posterior(
        self, answers: WeightedVotes, worker: np.ndarray, proba: np.ndarray | None
    ) -> np.ndarray:
        """Give the posteriors. As a rule, a class with no vote cannot win."""
        n, features = answers.n_effective, None if proba is None else self.features
        probas = self.log_likelihood(answers, worker)
        probas += self.prior(answers, worker)
        probas /= (self.temperature + _CORRELATION * n)[:, None]
        tally = self.vote.tally(answers, worker)
        for rows in row_blocks(*probas.shape):
            own = None if proba is None else proba[rows]
            self._mix(probas[rows], tally[rows], n[rows], own)
        # A true rating may lie between two answers, or beside a biased one.
        if isinstance(self.workers, Ratings):
            bias = self.workers.bias[worker][answers.votes.worker]
            is_unbiased = np.abs(answers.votes.sum_by_task(answers.weight * bias)) < 0.5
            tally[answers.has_overlap | ~is_unbiased] = 0  # which lets any class win
        if not (features and features.may_overrule):
            restrict_argmax(probas, tally > 0)
        return probas

    def _mix(
        self,
        joint: np.ndarray,
        tally: np.ndarray,
        n: np.ndarray,
        proba: np.ndarray | None,
    ) -> None:
        """Turn the workers' log `joint`, in place, into its mixture with the vote."""
        shares = self.vote.shares(tally, self.class_shares)
        if self.features and proba is not None:
            joint += (log_lift := self.features.log_lift(proba))
            predicted = softmax_in_place(log_lift, np.log(self.features.mean_proba))
            share = _MODEL_ANSWERS / (n + _VOTE_PSEUDO_ANSWERS + _MODEL_ANSWERS)
            shares += share[:, None] * (predicted - shares)
        probas = softmax_in_place(joint)
        probas += (shares - probas) * (self.vote_share * (n > 0)[:, None])
