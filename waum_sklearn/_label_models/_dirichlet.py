"""A Dirichlet-multinomial model of how a large crowd would split on each task.

A task's shares have a Dirichlet prior, made of the overall mix of the answers, of what
the features expect, and of the classes that go with the task's own answers. Every
weight in it is fitted to predict each answer from the others.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, sparse

from .._data._shards import Shards, draw_tasks, gather_votes
from .._data._votes import Votes
from .._storage._format import stored_as
from .._utils._arrays import softmax_in_place

_SAMPLE_ANSWERS, _SAMPLE_VALUES = 30_000, 2**18  # plenty for a few weights
_N_FOLDS = 4
_PSEUDO_COUNT = 5.0
# With this many answers to a task, the workers' differences half cancel by themselves.
_SELF_AVERAGING = 10


class PeerCounts(NamedTuple):
    """Sums over the tasks, which add up across shards."""

    pairs: np.ndarray  # classes x classes: an answer, and the others to its task
    given: np.ndarray  # workers x classes: their answers to tasks that others answered
    expected: np.ndarray  # likewise, the others' answers
    agreed: np.ndarray  # by worker
    total: np.ndarray  # by class

    @classmethod
    def of(cls, votes: Votes) -> Self:
        """Compare each answer with the other answers to its task."""
        tally, n_others = votes.tally(), votes.n_answers[votes.task] - 1
        weight = (n_others > 0) / n_others.clip(min=1)

        def others(row: np.ndarray, n_rows: int) -> np.ndarray:
            shape = n_rows, votes.n_tasks
            sums = sparse.coo_array((weight, (row, votes.task)), shape).tocsr() @ tally
            own = np.bincount(votes.flat_cells(row), weight, sums.size)
            return sums - own.reshape(sums.shape)

        return cls(
            others(votes.label, votes.n_classes),
            votes.tally_by_worker(n_others > 0),
            others(votes.worker, votes.n_workers),
            votes.sum_by_worker(weight * (tally[votes.task, votes.label] - 1)),
            tally.sum(axis=0),
        )


@stored_as("crowd_habits")
@dataclass(frozen=True, eq=False)
class Habits:
    """How a crowd answers. By worker, the last row is an average one's."""

    mix: np.ndarray  # the share of each class in all the answers
    neighbours: np.ndarray  # given one answer, the chance of each other answer
    log_leaning: np.ndarray  # how much more than the others a worker gives a class
    log_agreement: np.ndarray  # how much more than the others a worker agrees

    @classmethod
    def of(cls, counts: PeerCounts) -> Self:
        """Estimate from `counts`, shrunk towards an average class and worker."""
        pairs, given, expected, agreed, total = counts
        mix = (total + 1 / len(total)) / (total.sum() + 1)
        pairs = pairs + _PSEUDO_COUNT * mix
        leaning = (given + _PSEUDO_COUNT) / (expected + _PSEUDO_COUNT)
        usual = given.sum(axis=1) * agreed.sum() / max(given.sum(), 1)
        agreement = (agreed + _PSEUDO_COUNT) / (usual + _PSEUDO_COUNT)
        return cls(
            mix,
            pairs / pairs.sum(axis=1, keepdims=True),
            np.pad(np.log(leaning), [(0, 1), (0, 0)]),
            np.pad(np.log(agreement), (0, 1)),
        )


@stored_as("dirichlet_weights")
@dataclass(frozen=True, eq=False)
class Weights:
    """The fitted parameters. The first three are pseudo-counts in the prior."""

    mix: float
    neighbours: float
    features: float
    sharpness: float  # the exponent on the features' probabilities
    leaning: float  # the exponents that give an answer its weight
    agreement: float


@stored_as("dirichlet")
@dataclass(frozen=True, eq=False)
class Dirichlet:
    """The fitted model."""

    habits: Habits
    weights: Weights
    mean_proba: np.ndarray | None = None  # of the features' model, if there is one

    def shares(
        self, votes: Votes, worker: np.ndarray, proba: np.ndarray | None
    ) -> np.ndarray:
        """Give each task's posterior mean. Its worker `j` is the fitted `worker[j]`."""
        tally = votes.tally(self._answer_weights(votes, worker))
        total = tally.sum(axis=1, keepdims=True).clip(min=1e-9)
        counts = tally + self._prior(proba)
        counts += self.weights.neighbours * (tally / total) @ self.habits.neighbours
        return counts / counts.sum(axis=1, keepdims=True)

    def log_loss(self, votes: Votes, proba: np.ndarray | None) -> float:
        """Give the leave-one-out log loss: each answer is predicted from the rest."""
        task, label, neighbours = votes.task, votes.label, self.habits.neighbours
        own = self._answer_weights(votes, np.arange(votes.n_workers))
        tally = votes.tally(own)
        prior = np.broadcast_to(self._prior(proba), tally.shape)
        others = votes.sum_by_task(own)[task] - own
        near = (tally @ neighbours)[task, label] - own * neighbours[label, label]
        pull = self.weights.neighbours * (votes.n_answers[task] > 1)
        count = (tally + prior)[task, label] - own + pull * near / others.clip(min=1e-9)
        return -np.log(count / (others + prior[0].sum() + pull)).sum()

    def _answer_weights(self, votes: Votes, worker: np.ndarray) -> np.ndarray:
        habits, weights, worker = self.habits, self.weights, worker[votes.worker]
        log_weight = weights.agreement * habits.log_agreement[worker]
        log_weight -= weights.leaning * habits.log_leaning[worker, votes.label]
        return np.exp(log_weight / (1 + votes.n_answers / _SELF_AVERAGING)[votes.task])

    def _prior(self, proba: np.ndarray | None) -> np.ndarray:
        weights, expected = self.weights, self.habits.mix
        if proba is not None and self.mean_proba is not None:
            log_lift = weights.sharpness * np.log(proba / self.mean_proba + 1e-6)
            expected = softmax_in_place(np.log(expected) + log_lift)
        return weights.mix * self.habits.mix + weights.features * expected


def fit_dirichlet(votes: Shards, proba: Shards | None) -> tuple[Dirichlet, int]:
    """Give the model, and the number of iterations of its optimiser."""
    counts = votes.total(PeerCounts.of)
    is_answered = votes.map(lambda shard: shard.n_answers > 0)
    n_tasks = is_answered.total(np.count_nonzero) * _SAMPLE_ANSWERS / counts.total.sum()
    most = int(min(n_tasks, _SAMPLE_VALUES / len(counts.total)))
    tasks = draw_tasks(is_answered, max(most, 100))
    sample = gather_votes(votes, tasks)
    rows = None if proba is None else proba.rows(tasks)
    mean_proba = None if rows is None else rows.mean(axis=0, dtype=float) + 1e-9

    # Habits that had seen a task would seem to predict its answers.
    folds = []
    for k in range(min(_N_FOLDS, sample.n_tasks)):
        part = np.arange(k, sample.n_tasks, _N_FOLDS)
        held_out = sample.of_tasks(part)
        rest = PeerCounts(*map(np.subtract, counts, PeerCounts.of(held_out)))
        folds.append((Habits.of(rest), held_out, None if rows is None else rows[part]))

    # Where the answers say little, the shares are smoothed by about two votes.
    start = np.array([*np.log([1.0, 0.5, 0.5]), 0.0, 0.0, 0.0])

    def weights_at(point: np.ndarray) -> Weights:
        return Weights(*np.exp(point[:4]).tolist(), *point[4:].tolist())

    def loss(point: np.ndarray) -> float:
        total = 0.5 * np.sum((point - start) ** 2)
        for habits, held_out, held_out_proba in folds:
            model = Dirichlet(habits, weights_at(point), mean_proba)
            total += model.log_loss(held_out, held_out_proba)
        return total / len(sample)

    bounds = [(-7, 7)] * 3 + [(-3, 2)] + [(0, 3)] * 2
    result = optimize.minimize(loss, start, bounds=bounds, tol=1e-7)
    return Dirichlet(Habits.of(counts), weights_at(result.x), mean_proba), result.nit
