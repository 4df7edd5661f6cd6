"""The model of Dawid and Skene, and its steps of EM."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data._answers import Answers
from .._data._counts import Counts, Pairs
from .._data._shards import Shards
from .._data._votes import Votes
from .._storage._format import stored_as
from .._utils._arrays import divide, restrict_argmax, row_blocks, softmax_in_place
from ._em import EMResult, run_em

# A worker swaps classes if a label of theirs went this many more times to the tasks of
# another class than to those of its own.
_SWAP_MARGIN = 5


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
    checks_unvoted: bool  # whether a class needs a vote to win, unlike in the textbook

    feature_weight = 0.0

    def predict(
        self, answers: Answers, worker: np.ndarray, proba: np.ndarray | None = None
    ) -> np.ndarray:
        """Give the soft labels of new answers. The published model uses no `proba`."""
        posterior = self.posterior(answers.votes, Pairs(answers.votes), worker)
        return self.soft_labels(posterior, answers.votes, worker)

    def soft_labels(
        self, posterior: np.ndarray, votes: Votes, worker: np.ndarray
    ) -> np.ndarray:
        """Keep a class that nobody gave from winning, in place.

        It may win if one of the task's workers usually means it by their answer, as
        one who swaps two classes does.
        """
        if not self.checks_unvoted:
            return posterior
        winner = posterior.argmax(axis=1)[votes.task]
        is_allowed = votes.sum_by_task(winner == votes.label) > 0
        answers = np.flatnonzero(~is_allowed[votes.task])
        for block in row_blocks(len(answers), votes.n_classes):
            rows, each = answers[block], np.arange(block.stop - block.start)
            label = votes.label[rows]
            meant = self.matrices.counts.look_up(worker[votes.worker[rows]], label)
            is_meant = meant[each, winner[rows]] >= meant[each, label] + _SWAP_MARGIN
            is_allowed[votes.task[rows[is_meant]]] = True
        tasks = np.flatnonzero(~is_allowed & ~votes.is_gold)
        is_voted = votes.of_tasks(tasks).tally() > 0
        posterior[tasks] = restrict_argmax(posterior[tasks], is_voted)
        return posterior

    def confusion(self, worker: int) -> np.ndarray:
        """Give one worker's matrix, true x given."""
        labels = np.arange(len(self.class_prior))
        return self.matrices.likelihood(np.full_like(labels, worker), labels).T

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


def fit_dawid_skene(
    votes: Shards, smoothing: float, max_iter: int, tol: float
) -> EMResult:
    """Run EM on shards of `Votes`."""
    shards, targets = votes.map(_Shard, smoothing), None
    del votes  # a cluster would count them twice

    def m_step(totals: tuple[Counts, np.ndarray, int]) -> DawidSkeneModel:
        nonlocal targets
        counts, by_class, n_tasks = totals
        # Targets that stay fixed keep the iteration a true EM for one Dirichlet prior.
        if targets is None:
            targets = Shrinkage.from_counts(counts, smoothing), by_class / n_tasks
        shrinkage, vote_shares = targets
        # Without pseudo-counts, a class with few votes would dwindle to nothing.
        prior = (by_class + smoothing * vote_shares) / (n_tasks + smoothing)
        return DawidSkeneModel(prior, Matrices(counts, shrinkage), smoothing > 0)

    run = run_em(shards, m_step, max_iter, tol)
    probas = shards.map(_Shard.soft_labels, run.model, run.posteriors)
    return run._replace(posteriors=probas)


class _Shard:
    """The `EMShard` of Dawid-Skene, which starts from the vote shares."""

    def __init__(self, votes: Votes, smoothing: float) -> None:
        self.votes, self.pairs = votes, Pairs(votes)
        self.everyone = np.arange(votes.n_workers)
        # A lone answer cannot show who errs, and smoothed EM would drift until it
        # explained the rarer classes as errors. So it is counted as right.
        is_lone = (votes.n_answers == 1) & ~votes.is_gold & (smoothing > 0)
        self.lone_answers = np.flatnonzero(is_lone[votes.task])
        self.is_counted = (votes.n_answers > 0) & ~is_lone

    def start(self) -> np.ndarray:
        return self.votes.fix_gold(self.votes.shares())

    def count(self, posterior: np.ndarray) -> tuple[Counts, np.ndarray, int]:
        """Count the answers, the classes and the answered tasks."""
        answered = self.votes.n_answers > 0
        counts = Counts.expected(self.pairs, posterior)
        return counts, answered @ posterior, answered.sum()

    def e_step(self, model: DawidSkeneModel) -> np.ndarray:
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
        return model.soft_labels(posterior, self.votes, self.everyone)
