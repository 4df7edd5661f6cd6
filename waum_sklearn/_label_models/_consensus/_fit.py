"""Fit the label model of `Consensus` by EM, on shards of tasks."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._data._shards import Shards
from ..._utils._arrays import divide, row_blocks, softmax_in_place
from .._em import run_em
from ._features import PooledFit, weigh_features
from ._groups import Roles, WeightedVotes
from ._likelihoods import ASSUMED_SKILL, ConfusionMatrices, Ratings, by_worker
from ._model import ConsensusModel, Vote, is_fine_scale

MAX_ITER, _TOL = 100, 2e-3
# The vote keeps this share of each E step, so that EM cannot drift to another optimum.
_ANCHOR = 0.25
# The vote's share of the result grows in a small panel, whose common bias cannot be
# told from the truth.
_VOTE_SHARE, _PANEL_SIZE, _MAX_VOTE_SHARE = 0.15, 3, 0.5
_LEAST_CARE = 0.1  # with a lower share of careful ratings, their model is dropped
_PSEUDO_TASKS = 20  # for a worker's mix of classes, and for the crowd's agreement
# Above this kappa, raters mostly give the exact value, and their vote beats their mean:
# on a coarse scale, and on a fine one.
_EXACT_KAPPA = (0.5, 0.25)
_LEAST_SKILL = 0.1
_FEWEST_TASKS = 30  # with a second opinion, from which to judge workers


class Agreement(NamedTuple):
    """How often two sources of answers agree on a task."""

    n_tasks: int
    skill: float  # of workers who know or guess, and would agree as often
    kappa: float
    error: float  # the standard error of `kappa`

    @classmethod
    def measure(cls, shards: Shards) -> "Agreement":
        """Measure shards of `WeightedVotes`."""
        n, total, squares, by_class = shards.total(WeightedVotes.agreement)
        by_chance = 1 / len(by_class)
        squared_skill = (total - n * by_chance) / (1 - by_chance)
        squared_skill += _PSEUDO_TASKS * ASSUMED_SKILL**2
        skill = math.sqrt(max(squared_skill / (n + _PSEUDO_TASKS), _LEAST_SKILL**2))
        if n < _FEWEST_TASKS:
            return cls(n, skill, np.nan, np.nan)
        # Kappa is 1 - observed / expected disagreement.
        expected = max(1 - by_class @ by_class / by_class.sum() ** 2, 1e-9)
        error = math.sqrt(max(squares / n - (total / n) ** 2, 0) / n) / expected
        return cls(n, skill, 1 - (1 - total / n) / expected, error)


class ConsensusFit(NamedTuple):
    """The model, its posteriors, and what the user should know about them."""

    model: ConsensusModel
    posteriors: Shards
    n_iter: int
    warnings: tuple[str, ...]


def fit_consensus(
    shards: Shards, roles: Roles, levels: np.ndarray | None, proba: Shards | None
) -> ConsensusFit:
    """Fit shards of `WeightedVotes`, without their gold. Ratings have `levels`."""
    agreement = Agreement.measure(shards)
    if levels is not None and agreement.kappa > _EXACT_KAPPA[is_fine_scale(levels)]:
        levels = None
    model, tasks, n_answered = _initialize(shards, roles, levels, proba, agreement)
    priors = tasks.map(_Shard.prior, model, proba)

    def m_step(counts: sparse.csr_array) -> ConsensusModel:
        nonlocal model
        model = replace(model, workers=model.workers.m_step(counts))
        return model

    _, last, n_iter, converged = run_em(tasks, m_step, MAX_ITER, _TOL, priors)
    del tasks, priors, last  # the posteriors need their memory

    # Kappa is also near 0 for good workers, on ratings or if one class dominates.
    is_chance = agreement.kappa < 2 * agreement.error
    is_chance = is_chance and levels is None and model.class_shares.max() < 0.9
    model = _calibrated(model, _LEAST_SKILL if is_chance else agreement.skill)
    warnings = tuple(_warnings(agreement, n_answered, is_chance, converged))
    posteriors = shards.map(model.posterior, np.arange(len(roles.group)), proba)
    return ConsensusFit(model, posteriors, n_iter, warnings)


def _initialize(
    shards: Shards,
    roles: Roles,
    levels: np.ndarray | None,
    proba: Shards | None,
    agreement: Agreement,
) -> tuple[ConsensusModel, Shards, int]:
    """Give the vote's model, each shard ready for EM, and the answered tasks' count."""
    given, n_tasks, n_under_three = shards.total(_count_answers)
    if levels is None:
        vote = Vote(_vote_weights(given), None)
    else:
        variance = shards.total(_sum_variances, levels) / max(n_tasks, 1)
        vote = Vote(np.ones(len(given) + 1), levels, variance)
    skill = agreement.skill if agreement.n_tasks >= _FEWEST_TASKS else None
    pooled = None if proba is None else weigh_features(shards, roles, proba, skill)
    features = pooled.prior if pooled else None
    tasks = shards.map(_Shard, vote, pooled, proba)

    counts, own_tasks, by_class = tasks.total(_Shard.count_vote)
    shares = (by_class + 1 / len(by_class)) / (by_class.sum() + 1)
    workers: ConfusionMatrices | Ratings
    if levels is None:
        workers = ConfusionMatrices.initial(counts)
        if features and features.may_overrule:
            # Features can show errors that all the workers share, so the matrices are
            # shrunk less, and least where tasks have few answers.
            least = min(workers.concentration, 3 + (given.sum() / n_tasks) ** 2)
            workers = replace(workers, concentration=least)
        mix = own_tasks + _PSEUDO_TASKS * shares
        mix /= own_tasks.sum(axis=1, keepdims=True) + _PSEUDO_TASKS
        log_mix = np.log(mix / shares)
    else:
        workers = Ratings.initial(counts, levels, n_under_three / max(n_tasks, 1))
        log_mix = np.zeros(own_tasks.shape)
    vote_share = _vote_share(given.sum(axis=1), roles)
    model = ConsensusModel(vote, vote_share, workers, shares, log_mix, 1.0, features)
    return model, tasks, n_tasks


class _Shard:
    """The `EMShard` of `Consensus`, which starts from the vote."""

    def __init__(
        self,
        answers: WeightedVotes,
        vote: Vote,
        pooled: PooledFit | None,
        proba: np.ndarray | None,
    ) -> None:
        self.answers, self.everyone = answers, np.arange(answers.votes.n_workers)
        tally = vote.tally(answers, self.everyone)
        self.is_counted = answers.has_overlap
        self.initial = vote.decision(tally)
        if pooled and proba is not None:
            if vote.levels is None:
                self.initial = softmax_in_place(pooled.joint(tally, proba))
            if pooled.prior.may_overrule:  # the features are a second opinion
                self.is_counted = answers.n_effective > 0

    def start(self) -> np.ndarray:
        return self.initial

    def count_vote(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """Count by the vote: the answers, each worker's classes, and all classes."""
        is_answered = self.answers.n_effective > 0
        own_tasks = by_worker(self.answers.pairs.counts(self.initial))
        return self.count(self.initial), own_tasks, is_answered @ self.initial

    def count(self, posterior: np.ndarray) -> sparse.csr_array:
        if not self.is_counted.all():
            posterior = posterior * self.is_counted[:, None]
        return self.answers.pairs.counts(posterior)

    def prior(self, model: ConsensusModel, proba: np.ndarray | None) -> np.ndarray:
        prior = model.prior(self.answers, self.everyone)
        if model.features and proba is not None:
            prior += model.features.log_lift(proba)
        return prior.astype(np.float32)

    def e_step(self, model: ConsensusModel, prior: np.ndarray) -> np.ndarray:
        posterior = model.log_likelihood(self.answers, self.everyone)
        posterior += prior
        softmax_in_place(posterior)
        if model.vote.levels is None:  # a mean rating has the workers' common bias
            posterior *= 1 - _ANCHOR
            for rows in row_blocks(*posterior.shape):
                posterior[rows] += _ANCHOR * self.initial[rows]
        return posterior


def _count_answers(answers: WeightedVotes) -> tuple[np.ndarray, int, int]:
    """Count the answers by worker and label, the tasks, and those with under three."""
    n = answers.n_effective[answers.n_effective > 0]
    return answers.votes.tally_by_worker(answers.weight), len(n), int(np.sum(n < 2.5))


def _vote_weights(given: np.ndarray) -> np.ndarray:
    """Weigh each worker in the vote: about 0 for one who always gives one class."""
    n_given, by_class = given.sum(axis=1), given.sum(axis=0)
    n_unlike = n_given - divide(np.einsum("wk,wk->w", given, given), n_given)
    usual = max(1 - by_class @ by_class / max(by_class.sum(), 1) ** 2, 1e-9)
    # Half the crowd's Gini impurity earns the full weight, since the tasks differ.
    return np.append(np.clip(2 * (n_unlike / usual + 3) / (n_given + 3), 0.05, 1), 1)


def _sum_variances(answers: WeightedVotes, levels: np.ndarray) -> float:
    """Add up the variances of the tasks' ratings."""
    n = answers.n_effective
    tally = answers.votes.tally(answers.weight)
    return (divide(tally @ levels**2, n) - divide(tally @ levels, n) ** 2).sum()


def _vote_share(n_given: np.ndarray, roles: Roles) -> float:
    # The chance that two answers are by one worker is 1 over the panel's size.
    by_one = np.sum(n_given[~roles.is_anonymous] ** 2) / max(n_given.sum(), 1) ** 2
    return min(_VOTE_SHARE + _PANEL_SIZE * by_one, _MAX_VOTE_SHARE)


def _calibrated(model: ConsensusModel, skill: float) -> ConsensusModel:
    """Temper the model, so that an answer weighs no more than `skill` implies."""
    if isinstance(model.workers, Ratings):
        is_useless = model.workers.care[-1] < _LEAST_CARE
        return replace(model, vote_share=1.0) if is_useless else model
    n_classes, accuracy = len(model.class_shares), model.workers.accuracy[-1]
    # Both are the log likelihood ratio of one answer.
    by_em = math.log(accuracy / (1 - accuracy) * (n_classes - 1))
    by_agreement = math.log1p(n_classes * skill / (1 - skill))
    return replace(model, temperature=max(by_em / by_agreement, 1.0))


def _warnings(
    agreement: Agreement, n_answered: int, is_chance: bool, converged: bool
) -> Iterator[str]:
    """Say where the confidence rests on little."""
    if agreement.n_tasks < min(_FEWEST_TASKS, n_answered / 2):
        yield (
            "There is too little overlap to judge the workers: only "
            f"{agreement.n_tasks:,} of {n_answered:,} tasks have a second opinion. "
            f"Each worker is assumed to know the class {ASSUMED_SKILL:.0%} of the time "
            "and otherwise to guess, and the confidence rests on that. Have some tasks "
            "answered twice, or add true labels for a random sample."
        )
    if is_chance:
        yield (
            "The workers agree no more than by chance (kappa "
            f"{agreement.kappa:z.2f} ± {2 * agreement.error:.2f}), "
            "so the labels may mean little. Check that the tasks and labels were read "
            "from the right columns, and compare a sample with true labels."
        )
    if not converged:
        yield (
            f"The workers' figures had not settled after {MAX_ITER} iterations, so the "
            "answers may fit several explanations. Compare a sample with true labels."
        )
