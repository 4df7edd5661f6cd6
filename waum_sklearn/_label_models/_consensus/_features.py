"""Decide what a model's probabilities deserve, before any worker is judged.

Noisy answers beside sharp features look much like clean answers beside blunt ones.
The workers get the benefit of that doubt: features overrule them only as far as the
answers are shown to err.
"""

import math
from dataclasses import dataclass, replace
from operator import attrgetter, getitem
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from ..._data._shards import Shards, draw_tasks, gather_votes
from ..._storage._format import stored_as
from ..._utils._arrays import softmax_in_place
from ._groups import Roles, WeightedVotes

_SAMPLE_VALUES = 2**18  # tasks x classes, which are plenty for two numbers
_WEIGHTS = (0.02, 4.0)
_SKILLS = (0.05, 0.999)
_SIGNAL = 4.0  # a gain in log likelihood that chance gives about once in 400 times
_RARE = 1 / 400
_GOOD_KAPPA = 0.7  # between the features and the answers
# A model that has learned a crowd's mistakes is blunt. It is sharpened by the first
# factor to look for them, and by the second too if they are found.
_SHARPER = (1.3, 2.0)


@stored_as("feature_weight")
@dataclass(frozen=True, eq=False)
class FeaturePrior:
    """Turns a model's probabilities into evidence about each task."""

    mean_proba: np.ndarray  # what the model says when it knows nothing
    weight: float
    may_overrule: bool  # whether the model may bring a class that no answer gives

    def log_lift(self, proba: np.ndarray) -> np.ndarray:
        """Give the log of the factor by which the model changes each class's odds."""
        # No model can rule out a class of which it has met few tasks.
        return self.weight * np.log(proba / self.mean_proba + 1e-3)


class FeatureTrial(NamedTuple):
    """The features beside workers who are all alike."""

    prior: FeaturePrior
    crowd: np.ndarray  # the workers' one confusion matrix, true x given

    def joint(self, tally: np.ndarray, proba: np.ndarray) -> np.ndarray:
        """Give the log chance of each class together with the answers."""
        prior = self.prior.log_lift(proba) + np.log(self.prior.mean_proba)
        return special.log_softmax(prior, axis=1) + tally @ np.log(self.crowd).T

    def log_likelihood(self, tally: np.ndarray, proba: np.ndarray) -> float:
        """Give the log chance of the answers."""
        return np.logaddexp.reduce(self.joint(tally, proba), axis=1).sum()


def try_features(
    shards: Shards, roles: Roles, proba: Shards, agreed_skill: float | None
) -> FeatureTrial | None:
    """Weigh `proba`; None if it deserves nothing. `agreed_skill` needs overlap."""
    is_heard = shards.map(lambda answers: answers.n_effective > 0)
    n_classes = proba.gather(np.shape)[0][1]
    tasks = draw_tasks(is_heard, _SAMPLE_VALUES // n_classes)
    if len(sample := np.concatenate(proba.gather(getitem, tasks))) == 0:
        return None
    answers = WeightedVotes(gather_votes(shards.map(attrgetter("votes")), tasks), roles)
    tally = answers.votes.tally(answers.weight)
    mean_proba = sample.mean(axis=0, dtype=float) + 1e-9

    def trial(weight: float, skill: float) -> FeatureTrial:
        crowd = skill * np.eye(n_classes) + (1 - skill) / n_classes
        return FeatureTrial(
            FeaturePrior(mean_proba, float(weight), skill < 0.99), crowd
        )

    def best(weights: tuple[float, float], skills: tuple[float, float]) -> FeatureTrial:
        def loss(point: np.ndarray) -> float:
            return -trial(*point).log_likelihood(tally, sample)

        start = np.clip(0.5, *weights), np.clip(0.7, *skills)
        return trial(
            *optimize.minimize(loss, start, bounds=[weights, skills], tol=1e-6).x
        )

    free, blind = best(_WEIGHTS, _SKILLS), best((0, 0), _SKILLS)
    gain = free.log_likelihood(tally, sample) - blind.log_likelihood(tally, sample)
    if gain < np.clip(0.02 * stats.entropy(mean_proba) * len(sample), _SIGNAL, 20):
        return None
    if _has_seen_the_vote(blind, tally, sample):
        return None
    if systematic := _systematic_errors(free, tally, sample):
        return systematic
    if agreed_skill is not None:
        return best(_WEIGHTS, (min(agreed_skill, _SKILLS[1]), _SKILLS[1]))
    skill = _skill_of_unequal_workers(answers, sample - mean_proba)
    return best(_WEIGHTS, (skill, skill))


def _systematic_errors(
    even: FeatureTrial, tally: np.ndarray, proba: np.ndarray
) -> FeatureTrial | None:
    """Find a crowd that mistakes one class for another, where good features show it."""
    shares, predicted = tally / tally.sum(axis=1)[:, None], proba.argmax(axis=1)
    chance = shares.mean(axis=0)[predicted].mean()
    agreement = shares[np.arange(len(shares)), predicted].mean()
    if agreement - chance < _GOOD_KAPPA * (1 - chance):
        return None
    prior = FeaturePrior(even.prior.mean_proba, _SHARPER[0] * even.prior.weight, True)
    trial = FeatureTrial(prior, even.crowd)
    for _ in range(20):  # EM
        counts = softmax_in_place(trial.joint(tally, proba)).T @ tally + 3 * even.crowd
        trial = FeatureTrial(prior, counts / counts.sum(axis=1, keepdims=True))
    gain = trial.log_likelihood(tally, proba) - even.log_likelihood(tally, proba)
    # By chance, the errors that are common enough to matter gain about this much.
    if gain < 2 * _SIGNAL + (counts.size - len(counts)) / 4:
        return None
    return FeatureTrial(replace(prior, weight=_SHARPER[1] * prior.weight), trial.crowd)


def _has_seen_the_vote(
    blind: FeatureTrial, tally: np.ndarray, proba: np.ndarray
) -> bool:
    """Notice a model that calls disputed votes better than the truth itself would."""
    most = tally.max(axis=1, keepdims=True)
    disputed = np.flatnonzero(most[:, 0] < 0.99 * tally.sum(axis=1))
    loses = (tally < most)[disputed]
    n_misses = loses[np.arange(len(disputed)), proba[disputed].argmax(axis=1)].sum()
    expected = np.sum(softmax_in_place(blind.joint(tally, proba))[disputed] * loses)
    return bool(n_misses < min(expected / 2, stats.poisson.ppf(_RARE, expected)))


def _skill_of_unequal_workers(answers: WeightedVotes, lift: np.ndarray) -> float:
    """Bound the crowd's skill by how far it falls short of its better workers.

    Were the answers clean, the features would agree with all workers alike.
    """
    votes, heard = answers.votes, answers.weight > 0
    agreement = lift[votes.task, votes.label][heard]
    _, worker, sizes = np.unique(
        votes.worker[heard], return_inverse=True, return_counts=True
    )
    means, mean = np.bincount(worker, agreement) / sizes, agreement.mean()
    n_between, n_within = len(sizes) - 1, len(worker) - len(sizes)
    if min(n_between, n_within, mean) <= 0:
        return _SKILLS[1]
    between = sizes @ (means - mean) ** 2 / n_between
    within = ((agreement - means[worker]) ** 2).sum() / n_within
    if between <= within * stats.f.isf(_RARE, n_between, n_within):
        return _SKILLS[1]
    spread = math.sqrt((between - within) / sizes.mean())
    return float(np.clip(mean / (mean + spread), *_SKILLS))
