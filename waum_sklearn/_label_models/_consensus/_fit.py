"""Fit the label model of `Consensus` by EM, on shards of tasks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._data._shards import Shards
from ..._utils._arrays import divide, row_blocks, softmax_in_place
from .._em import Run, distance, run_em
from ._features import FeatureTrial, try_features
from ._groups import Roles, WeightedVotes
from ._likelihoods import ASSUMED_SKILL, ConfusionMatrices, Ratings, by_worker
from ._model import ConsensusModel, Vote, is_fine

MAX_ITER, _TOL = 100, 2e-3
# The vote keeps this share of each E step, so EM cannot drift to another pattern.
_ANCHOR = 0.25
# The vote's share of the result. It grows in a small panel, whose shared taste cannot
# be told from the truth, and is whole where a scale explains next to no rating.
_VOTE_SHARE, _PANEL_SIZE, _MAX_VOTE_SHARE, _LEAST_CARE = 0.15, 3, 0.5, 0.1
_PSEUDO_TASKS = 20  # for a worker's mix of classes, and for the crowd's agreement
# Raters who agree exactly this often know the value, and their vote beats their mean:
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
        (n, total, squares), by_class = shards.total(WeightedVotes.agreement)
        luck = 1 / len(by_class)
        squared_skill = (total - n * luck) / (1 - luck)
        squared_skill += _PSEUDO_TASKS * ASSUMED_SKILL**2
        skill = math.sqrt(max(squared_skill / (n + _PSEUDO_TASKS), _LEAST_SKILL**2))
        if n < _FEWEST_TASKS:
            return cls(int(n), skill, np.nan, np.nan)
        room = max(1 - by_class @ by_class / by_class.sum() ** 2, 1e-9)
        error = math.sqrt(max(squares / n - (total / n) ** 2, 0) / n) / room
        return cls(int(n), skill, 1 - (1 - total / n) / room, error)


class ConsensusFit(NamedTuple):
    """The model, its posteriors, and what the user should know about them."""

    model: ConsensusModel
    probas: Shards
    n_iter: int
    warnings: tuple[str, ...]


def fit_consensus(
    shards: Shards, roles: Roles, levels: np.ndarray | None, proba: Shards | None
) -> ConsensusFit:
    """Fit shards of `WeightedVotes`, without their gold. Ratings have `levels`."""
    everyone = np.arange(len(roles.group))
    said, n_answered, n_thin = shards.total(_count_answers)
    agreement, vote = Agreement.measure(shards), Vote(_variety(said), None)
    if levels is not None and agreement.kappa > _EXACT_KAPPA[is_fine(levels)]:
        levels = None
    if levels is not None:
        vote = Vote(np.ones(len(said) + 1), levels)
        vote = replace(vote, variance=shards.total(_spread, vote) / max(n_answered, 1))
    trial = None
    if proba is not None:
        shown = agreement.skill if agreement.n_tasks >= _FEWEST_TASKS else None
        trial = try_features(shards, roles, proba, shown)
    tasks = shards.map(_Tasks, vote, trial, proba)

    counts, met, by_class = tasks.total(_Tasks.count_vote)
    shares = (by_class + 1 / len(by_class)) / (by_class.sum() + 1)
    mix = (met + _PSEUDO_TASKS * shares) / (met.sum(axis=1)[:, None] + _PSEUDO_TASKS)
    workers: ConfusionMatrices | Ratings
    if levels is None:
        workers = ConfusionMatrices.first(counts)
        if trial and trial.prior.may_overrule:
            # Features are a witness from outside, so they can show errors that all the
            # workers share, the more so the fewer answers stand against them.
            least = min(workers.concentration, 3 + (said.sum() / n_answered) ** 2)
            workers = replace(workers, concentration=least)
        log_mix = np.log(mix / shares)
    else:
        workers = Ratings.first(counts, levels, n_thin / max(n_answered, 1))
        log_mix = np.zeros_like(mix)
    vote_share = _vote_share(said.sum(axis=1), roles)
    model = ConsensusModel(
        vote, vote_share, workers, shares, log_mix, 1.0, trial.prior if trial else None
    )

    steps = _Steps(tasks, tasks.map(_Tasks.prior, model, proba), model)
    del said, counts, met, mix, workers, model  # EM needs their memory
    run = run_em(steps, MAX_ITER, _TOL)
    # Good workers have a kappa near 0 too, on a fine scale or if one class is the rule.
    is_chance = agreement.kappa < 2 * agreement.error
    is_chance = is_chance and levels is None and shares.max() < 0.9
    skill = _LEAST_SKILL if is_chance else agreement.skill
    model, n_iter = _calibrated(run.model, skill), run.n_iter
    warnings = tuple(_warnings(agreement, int(n_answered), is_chance, run))
    del tasks, steps, run  # the posteriors need their memory
    probas = shards.map(_posterior, model, everyone, proba)
    return ConsensusFit(model, probas, n_iter, warnings)


class _Tasks:
    """A shard, with the first labels of its tasks."""

    def __init__(
        self,
        answers: WeightedVotes,
        vote: Vote,
        trial: FeatureTrial | None,
        proba: np.ndarray | None,
    ) -> None:
        self.answers, self.everyone = answers, np.arange(answers.votes.n_workers)
        tally = vote.tally(answers, self.everyone)
        self.is_counted = answers.has_overlap
        self.first = vote.decision(tally)
        if trial and proba is not None:
            if vote.levels is None:
                self.first = softmax_in_place(trial.joint(tally, proba))
            if trial.prior.may_overrule:  # they are a second opinion
                self.is_counted = answers.n_effective > 0

    def count_vote(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """Count by the first labels: as EM does, then all answers, and all tasks."""
        is_answered = self.answers.n_effective > 0
        met = by_worker(self.answers.pairs.counts(self.first))
        return self.count(self.first), met, is_answered @ self.first

    def count(self, posterior: np.ndarray) -> sparse.csr_array:
        if not self.is_counted.all():
            posterior = posterior * self.is_counted[:, None]
        return self.answers.pairs.counts(posterior)

    def prior(self, model: ConsensusModel, proba: np.ndarray | None) -> np.ndarray:
        prior = model.prior(self.answers, self.everyone)
        if model.features and proba is not None:
            prior += model.features.log_lift(proba)
        return prior.astype(np.float32)

    def expect(self, model: ConsensusModel, prior: np.ndarray) -> np.ndarray:
        posterior = model.evidence(self.answers, self.everyone)
        posterior += prior
        softmax_in_place(posterior)
        if model.vote.levels is None:  # a mean rating has the workers' common bias
            posterior *= 1 - _ANCHOR
            for rows in row_blocks(*posterior.shape):
                posterior[rows] += _ANCHOR * self.first[rows]
        return posterior


@dataclass(eq=False)
class _Steps:
    """The `Steps` of `Consensus`."""

    tasks: Shards
    priors: Shards
    model: ConsensusModel

    def __post_init__(self) -> None:
        self.is_counted = self.tasks.map(lambda tasks: tasks.is_counted)
        self.n_counted = max(1, self.is_counted.total(np.count_nonzero))

    def start(self) -> Shards:
        return self.tasks.map(lambda tasks: tasks.first)

    def estimate(self, posteriors: Shards) -> ConsensusModel:
        workers = self.model.workers.next(self.tasks.total(_Tasks.count, posteriors))
        self.model = replace(self.model, workers=workers)
        return self.model

    def expect(self, model: ConsensusModel) -> Shards:
        return self.tasks.map(_Tasks.expect, model, self.priors)

    def distance(self, before: Shards, after: Shards) -> float:
        return after.total(distance, before, self.is_counted) / self.n_counted


def _count_answers(answers: WeightedVotes) -> tuple[np.ndarray, int, int]:
    """Count the answers by worker and label, the tasks, and those with no third."""
    n = answers.n_effective[answers.n_effective > 0]
    return answers.votes.tally_by_worker(answers.weight), len(n), int(np.sum(n < 2.5))


def _variety(said: np.ndarray) -> np.ndarray:
    """Weigh each worker in the vote: about 0 for one who always gives one class."""
    n_given, by_class = said.sum(axis=1), said.sum(axis=0)
    n_unlike = n_given - divide(np.einsum("wk,wk->w", said, said), n_given)
    usual = max(1 - by_class @ by_class / max(by_class.sum(), 1) ** 2, 1e-9)
    # Up to half the crowd's variety may be a matter of the tasks.
    return np.append(np.clip(2 * (n_unlike / usual + 3) / (n_given + 3), 0.05, 1), 1)


def _spread(answers: WeightedVotes, vote: Vote) -> float:
    """Add up the variances of the tasks' ratings."""
    levels, n = vote.levels, answers.n_effective
    assert levels is not None
    tally = answers.votes.tally(answers.weight)
    return (divide(tally @ levels**2, n) - divide(tally @ levels, n) ** 2).sum()


def _vote_share(n_given: np.ndarray, roles: Roles) -> float:
    # The chance that two answers are by one worker is 1 over the panel's size.
    by_one = np.sum(n_given[~roles.is_anonymous] ** 2) / max(n_given.sum(), 1) ** 2
    return min(_VOTE_SHARE + _PANEL_SIZE * by_one, _MAX_VOTE_SHARE)


def _calibrated(model: ConsensusModel, skill: float) -> ConsensusModel:
    """Claim no more for the workers than their agreement bears out."""
    if isinstance(model.workers, Ratings):
        is_useless = model.workers.care[-1] < _LEAST_CARE
        return replace(model, vote_share=1.0) if is_useless else model
    n_classes, accuracy = len(model.class_shares), model.workers.accuracy[-1]
    claimed = math.log(accuracy / (1 - accuracy) * (n_classes - 1))
    shown = math.log1p(n_classes * skill / (1 - skill))
    return replace(model, temperature=max(claimed / shown, 1.0))


def _posterior(
    answers: WeightedVotes,
    model: ConsensusModel,
    worker: np.ndarray,
    proba: np.ndarray | None,
) -> np.ndarray:
    return model.posterior(answers, worker, proba)


def _warnings(
    agreement: Agreement, n_answered: int, is_chance: bool, run: Run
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
    if not run.converged:
        yield (
            f"The workers' figures had not settled after {MAX_ITER} iterations, so the "
            "answers may fit several explanations. Compare a sample with true labels."
        )
