"""Estimate the weight of a model's probabilities, before any worker is judged.

Noisy answers beside an accurate model look much like clean answers beside a poor one.
The workers get the benefit of the doubt: the model overrules them only as far as the
answers are shown to err.
"""

import math
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from ..._data._shards import Shards, draw_tasks, gather_votes
from ..._storage._format import stored_as
from ..._utils._arrays import softmax_in_place
from ._groups import Roles, WeightedVotes

_SAMPLE_VALUES = 2**18  # tasks x classes, which are plenty for two numbers
_WEIGHTS, _SKILLS = (0.02, 4.0), (0.05, 0.999)  # their bounds
_LEVEL = 1 / 400  # of the tests
_LEAST_GAIN = 4.0  # in log likelihood, which is significant at about that level
_GOOD_KAPPA = 0.7  # between the features and the answers
# A model that was trained on a crowd's errors is underconfident. Its weight is raised
# by the first factor to look for those errors, and by the second too if they are found.
_SHARPER = (1.3, 2.0)


@stored_as("feature_weight")
@dataclass(frozen=True, eq=False)
class FeaturePrior:
    """Turns a model's probabilities into evidence about each task."""

    mean_proba: np.ndarray  # over the tasks of the fit
    weight: float  # the exponent on the probabilities
    may_overrule: bool  # whether the model may bring a class that no answer gives

    def log_lift(self, proba: np.ndarray) -> np.ndarray:
        """Give the log of the factor by which the model changes each class's odds."""
        # The floor keeps a model from ruling out a class of which it saw few tasks.
        return self.weight * np.log(proba / self.mean_proba + 1e-3)


class PooledFit(NamedTuple):
    """A model of the features, with one confusion matrix for all the workers."""

    prior: FeaturePrior
    crowd: np.ndarray  # the workers' one confusion matrix, true x given

    def joint(self, tally: np.ndarray, proba: np.ndarray) -> np.ndarray:
        """Give the log chance of each class together with the answers."""
        prior = self.prior.log_lift(proba) + np.log(self.prior.mean_proba)
        return special.log_softmax(prior, axis=1) + tally @ np.log(self.crowd).T

    def log_likelihood(self, tally: np.ndarray, proba: np.ndarray) -> float:
        """Give the log chance of the answers."""
        return np.logaddexp.reduce(self.joint(tally, proba), axis=1).sum()


def weigh_features(
    shards: Shards, roles: Roles, proba: Shards, agreed_skill: float | None
) -> PooledFit | None:
    """Fit the weight of `proba` by maximum likelihood; None if it has no signal.

    `agreed_skill` is what the workers' agreement shows, if enough tasks have overlap.
    """
    is_answered = shards.map(lambda answers: answers.n_effective > 0)
    n_classes = proba.gather(np.shape)[0][1]
    tasks = draw_tasks(is_answered, _SAMPLE_VALUES // n_classes)
    if len(sample := proba.rows(tasks)) == 0:
        return None
    answers = WeightedVotes(gather_votes(shards.map(attrgetter("votes")), tasks), roles)
    tally = answers.votes.tally(answers.weight)
    mean_proba = sample.mean(axis=0, dtype=float) + 1e-9

    def pooled(weight: float, skill: float) -> PooledFit:
        crowd = skill * np.eye(n_classes) + (1 - skill) / n_classes
        return PooledFit(FeaturePrior(mean_proba, float(weight), skill < 0.99), crowd)

    def best(weights: tuple[float, float], skills: tuple[float, float]) -> PooledFit:
        def loss(point: np.ndarray) -> float:
            return -pooled(*point).log_likelihood(tally, sample)

        start = np.clip(0.5, *weights), np.clip(0.7, *skills)
        result = optimize.minimize(loss, start, bounds=[weights, skills], tol=1e-6)
        return pooled(*result.x)

    free, null = best(_WEIGHTS, _SKILLS), best((0, 0), _SKILLS)
    gain = free.log_likelihood(tally, sample) - null.log_likelihood(tally, sample)
    if gain < np.clip(0.02 * stats.entropy(mean_proba) * len(sample), _LEAST_GAIN, 20):
        return None
    if _has_seen_the_vote(null, tally, sample):
        return None
    if systematic := _systematic_errors(free, tally, sample):
        return systematic
    if agreed_skill is not None:
        return best(_WEIGHTS, (min(agreed_skill, _SKILLS[1]), _SKILLS[1]))
    skill = _skill_of_unequal_workers(answers, sample - mean_proba)
    return best(_WEIGHTS, (skill, skill))


def _systematic_errors(
    symmetric: PooledFit, tally: np.ndarray, proba: np.ndarray
) -> PooledFit | None:
    """Find a crowd that mistakes one class for another, where good features show it."""
    shares, predicted = tally / tally.sum(axis=1)[:, None], proba.argmax(axis=1)
    chance = shares.mean(axis=0)[predicted].mean()
    agreement = shares[np.arange(len(shares)), predicted].mean()
    if agreement - chance < _GOOD_KAPPA * (1 - chance):
        return None
    weight = _SHARPER[0] * symmetric.prior.weight
    prior = replace(symmetric.prior, weight=weight, may_overrule=True)
    pooled = PooledFit(prior, symmetric.crowd)
    for _ in range(20):  # EM
        posterior = softmax_in_place(pooled.joint(tally, proba))
        counts = posterior.T @ tally + 3 * symmetric.crowd
        pooled = PooledFit(prior, counts / counts.sum(axis=1, keepdims=True))
    gain = pooled.log_likelihood(tally, proba) - symmetric.log_likelihood(tally, proba)
    # The matrix's free parameters gain about this much by chance.
    if gain < 2 * _LEAST_GAIN + (counts.size - len(counts)) / 4:
        return None
    return PooledFit(replace(prior, weight=_SHARPER[1] * prior.weight), pooled.crowd)


def _has_seen_the_vote(null: PooledFit, tally: np.ndarray, proba: np.ndarray) -> bool:
    """Detect a leak: `proba` picks the winner of split votes more than truth would."""
    most = tally.max(axis=1, keepdims=True)
    disputed = np.flatnonzero(most[:, 0] < 0.99 * tally.sum(axis=1))
    loses = (tally < most)[disputed]
    n_misses = loses[np.arange(len(disputed)), proba[disputed].argmax(axis=1)].sum()
    expected = np.sum(softmax_in_place(null.joint(tally, proba))[disputed] * loses)
    return bool(n_misses < min(expected / 2, stats.poisson.ppf(_LEVEL, expected)))


def _skill_of_unequal_workers(answers: WeightedVotes, lift: np.ndarray) -> float:
    """Bound the crowd's skill by how far it falls short of its better workers.

    Were the answers clean, the features would agree with all workers alike. A one-way
    analysis of variance tests that.
    """
    votes, is_counted = answers.votes, answers.weight > 0
    agreement = lift[votes.task, votes.label][is_counted]
    _, worker, sizes = np.unique(
        votes.worker[is_counted], return_inverse=True, return_counts=True
    )
    means, mean = np.bincount(worker, agreement) / sizes, agreement.mean()
    n_between, n_within = len(sizes) - 1, len(worker) - len(sizes)
    if min(n_between, n_within, mean) <= 0:
        return _SKILLS[1]
    between = sizes @ (means - mean) ** 2 / n_between
    within = ((agreement - means[worker]) ** 2).sum() / n_within
    if between <= within * stats.f.isf(_LEVEL, n_between, n_within):
        return _SKILLS[1]
    spread = math.sqrt((between - within) / sizes.mean())
    return float(np.clip(mean / (mean + spread), *_SKILLS))
