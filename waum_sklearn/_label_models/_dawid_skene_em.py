"""The model of Dawid and Skene, and its steps of EM."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from .._data._answers import Answers
from .._data._counts import Counts, Pairs
from .._data._shards import Shards
from .._data._votes import Votes
from .._storage._format import stored_as
from .._utils._arrays import divide, row_blocks, softmax_in_place
from ._em import Run, distance, run_em

_SEEN = 5
_NEAR_TIE = 0.999


@stored_as("shrinkage")
@dataclass(frozen=True, eq=False)
class Shrinkage:
    """The matrices that smoothing pulls the workers toward.

    Each has the worker's overall accuracy on its diagonal, and spreads the rest
    as the whole crowd spreads its errors.
    """

    strength: float
    accuracy: np.ndarray  # workers
    errors: np.ndarray  # given x true; a zero diagonal, and columns that sum to 1

    @classmethod
    def from_counts(cls, counts: Counts, strength: float) -> "Shrinkage":
        """Estimate the targets from expected counts."""
        pooled, n_classes = counts.pooled, len(counts.pooled)
        # Pseudo-answers keep every entry positive, even in a crowd that never errs.
        crowd_accuracy = (pooled.trace() + 1) / (pooled.sum() + 2)
        errors = (pooled.T + 1 / n_classes) * (1 - np.eye(n_classes))
        n_right = counts.right_by_worker.sum(axis=1)
        n_given = counts.by_worker.sum(axis=1)
        return cls(
            strength,
            divide(n_right + strength * crowd_accuracy, n_given + strength),
            divide(errors, errors.sum(axis=0)),
        )

    def pseudo_counts(self, worker: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Give the pseudo-counts of each (worker, label), by true class."""
        n_right = self.strength * self.accuracy[worker]
        counts = self.errors[label]
        counts *= (self.strength - n_right)[:, None]
        counts[np.arange(len(label)), label] = n_right
        return counts


@stored_as("matrices")
@dataclass(frozen=True, eq=False)
class Matrices:
    """All the confusion matrices.

    Worker number -1 is the average worker, whose matrix pools all the answers.
    """

    counts: Counts
    shrinkage: Shrinkage

    def likelihood(self, worker: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Give P(label | true class) of each (worker, label), by true class."""
        counts = self.counts.look_up(worker, label)
        counts += self.shrinkage.pseudo_counts(worker, label)
        mass = self.counts.by_worker[worker] + self.shrinkage.strength
        # Where there is no mass, the counts are zeros, and so is the row.
        likelihood = np.divide(counts, mass, out=counts, where=mass > 0)
        if (unknown := worker < 0).any():
            likelihood[unknown] = self._average.T[label[unknown]]
        return likelihood

    def confusion(self, worker: int) -> np.ndarray:
        """Give one worker's matrix, true x given."""
        labels = np.arange(len(self.counts.pooled))
        return self.likelihood(np.full_like(labels, worker), labels).T

    def diagonals(self) -> np.ndarray:
        """Give the matrices' diagonals, with the average worker's as the last row."""
        strength, accuracy = self.shrinkage.strength, self.shrinkage.accuracy
        right = self.counts.right_by_worker + strength * accuracy[:, None]
        diagonals = divide(right, self.counts.by_worker + strength)
        return np.vstack([diagonals, self._average.diagonal()])

    @cached_property
    def _average(self) -> np.ndarray:
        """The average worker's matrix, true x given."""
        pooled = self.counts.pooled + self.shrinkage.strength / len(self.counts.pooled)
        return divide(pooled, pooled.sum(axis=1, keepdims=True))


@stored_as("dawid_skene")
@dataclass(frozen=True, eq=False)
class DawidSkeneModel:
    """The class prior and the confusion matrices, as a `LabelModel`."""

    class_prior: np.ndarray
    matrices: Matrices
    checks_unvoted: bool  # which the textbook model does not

    def predict(
        self,
        answers: Answers,
        fitted_worker: np.ndarray,
        proba: np.ndarray | None = None,
    ) -> np.ndarray:
        """Give the posteriors of new answers. The published model uses no `proba`."""
        pairs = Pairs(answers.votes)
        probas = self.posterior(answers.votes, pairs, fitted_worker)
        return self.checked(probas, answers.votes, fitted_worker[answers.votes.worker])

    def checked(
        self, probas: np.ndarray, votes: Votes, worker: np.ndarray
    ) -> np.ndarray:
        """Hold back labels that nobody gave. Answer `a` is by ``worker[a]``."""
        if self.checks_unvoted:
            hold_back_unvoted(
                probas, votes.task, worker, votes.label, [self.matrices.counts]
            )
        return votes.fix_gold(probas)

    def confusion(self, worker: int) -> np.ndarray:
        """Give one worker's matrix, true x given."""
        return self.matrices.confusion(worker)

    def findings(self) -> None:
        """Add nothing to the reports."""

    def posterior(self, votes: Votes, pairs: Pairs, worker: np.ndarray) -> np.ndarray:
        """Apply Bayes' rule, where worker `j` is ``worker[j]`` of the fit."""
        likelihood = self.matrices.likelihood
        with np.errstate(divide="ignore", invalid="ignore"):
            joint = pairs.sum_by_task(lambda w, k: np.log(likelihood(worker[w], k)))
            posterior = softmax_in_place(joint, np.log(self.class_prior))
        # Without smoothing, new answers can rule out every class.
        if (impossible := np.isnan(posterior[:, 0])).any():
            posterior[impossible] = votes.shares()[impossible]
        return votes.fix_gold(posterior)


def fit_dawid_skene(votes: Shards, smoothing: float, max_iter: int, tol: float) -> Run:
    """Run EM on shards of `Votes`."""
    steps = _Steps(votes.map(_Shard, smoothing), smoothing)
    del votes  # a cluster would count them twice
    model, last, n_iter, converged = run_em(steps, max_iter, tol)
    probas = steps.shards.map(_Shard.soft_labels, model, last)
    return Run(model, probas, n_iter, converged)


class _Shard:
    """Tasks whose posteriors start from their vote shares."""

    def __init__(self, votes: Votes, smoothing: float) -> None:
        self.votes, self.pairs = votes, Pairs(votes)
        self.everyone = np.arange(votes.n_workers)
        # A lone answer cannot show who errs, and smoothed EM would drift until it
        # explained the rarer classes as errors. So it is counted as right.
        is_lone = votes.is_lone & (smoothing > 0)
        self.lone_answers = np.flatnonzero(is_lone[votes.task])
        self.is_fitted = (votes.n_answers > 0) & ~is_lone

    def start(self) -> np.ndarray:
        return self.votes.fix_gold(self.votes.shares())

    def count(self, posterior: np.ndarray) -> tuple[Counts, np.ndarray, int]:
        """Count the answers, the classes and the answered tasks."""
        answered = self.votes.n_answers > 0
        counts = Counts.expected(self.pairs, posterior)
        return counts, answered @ posterior, answered.sum()

    def expect(self, model: DawidSkeneModel) -> np.ndarray:
        posterior = model.posterior(self.votes, self.pairs, self.everyone)
        lone_task = self.votes.task[self.lone_answers]
        posterior[lone_task] = 0
        posterior[lone_task, self.votes.label[self.lone_answers]] = 1
        return posterior

    def soft_labels(self, model: DawidSkeneModel, last: np.ndarray) -> np.ndarray:
        if len(self.lone_answers):  # EM took them for right
            posterior = model.posterior(self.votes, self.pairs, self.everyone)
        else:
            posterior = last.copy()
        return model.checked(posterior, self.votes, self.votes.worker)


class _Steps:
    """The `Steps` of Dawid-Skene."""

    def __init__(self, shards: Shards, smoothing: float) -> None:
        self.shards, self.smoothing = shards, smoothing
        self.is_fitted = shards.map(attrgetter("is_fitted"))
        self.n_fitted = max(1, self.is_fitted.total(np.count_nonzero))
        self.targets: tuple[Shrinkage, np.ndarray] | None = None

    def start(self) -> Shards:
        return self.shards.map(_Shard.start)

    def estimate(self, posteriors: Shards) -> DawidSkeneModel:
        counts, by_class, n_tasks = self.shards.total(_Shard.count, posteriors)
        smoothing = self.smoothing
        # Targets that stay fixed keep the iteration a true EM for one Dirichlet prior.
        if self.targets is None:
            self.targets = Shrinkage.from_counts(counts, smoothing), by_class / n_tasks
        shrinkage, vote_shares = self.targets
        # Without pseudo-counts, a class with few votes would dwindle to nothing.
        prior = (by_class + smoothing * vote_shares) / (n_tasks + smoothing)
        return DawidSkeneModel(prior, Matrices(counts, shrinkage), smoothing > 0)

    def expect(self, model: DawidSkeneModel) -> Shards:
        return self.shards.map(_Shard.expect, model)

    def distance(self, before: Shards, after: Shards) -> float:
        return after.total(distance, before, self.is_fitted) / self.n_fitted


def hold_back_unvoted(
    probas: np.ndarray,
    task: np.ndarray,
    worker: np.ndarray,
    label: np.ndarray,
    counts: Sequence[Counts],
) -> None:
    """Lower each such winner, in place, to just under the best class that was given.

    It may stay if `counts` show that one of the task's workers usually means it by
    their answer, as one who swaps two classes does.
    """
    winner = probas.argmax(axis=1)[task]
    is_voted = np.bincount(task, winner == label, len(probas)) > 0
    answers = np.flatnonzero(~is_voted[task])
    is_meant = np.zeros(len(answers), dtype=bool)
    for block in row_blocks(len(answers), probas.shape[1]):
        rows, each = answers[block], np.arange(block.stop - block.start)
        meant = np.zeros((len(rows), probas.shape[1]))
        for part in counts:
            meant += part.look_up(worker[rows], label[rows])
        is_meant[block] = meant[each, winner[rows]] >= meant[each, label[rows]] + _SEEN
    answers = answers[~np.isin(task[answers], task[answers[is_meant]])]

    tasks, place = np.unique(task[answers], return_inverse=True)
    given = np.zeros((len(tasks), probas.shape[1]))
    given[place, label[answers]] = probas[task[answers], label[answers]] + 1e-300
    ceiling = _NEAR_TIE * given.max(axis=1, keepdims=True)
    lowered = np.maximum(given, np.minimum(probas[tasks], ceiling))
    probas[tasks] = lowered / lowered.sum(axis=1, keepdims=True)
