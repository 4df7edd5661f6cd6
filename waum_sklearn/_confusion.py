"""The workers' confusion matrices, held as their sufficient statistics.

Only the (worker, label) pairs that occur are stored, so nothing here is of size
workers x classes x classes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ._blocks import BLOCK_VALUES
from ._votes import Votes, divide


class Pairs:
    """The (worker, label) pairs that occur, and how often on each task."""

    def __init__(self, votes: Votes) -> None:
        codes = votes.with_label(votes.worker)
        occurs = np.bincount(codes) > 0
        self.codes = np.flatnonzero(occurs)
        self.worker, self.label = np.divmod(self.codes, votes.n_classes)
        codes = (occurs.cumsum(dtype=np.int32) - 1)[codes]
        n_pairs = len(self.codes)
        self.by_task = _ones(votes.task, codes, (votes.n_tasks, n_pairs))
        each = np.arange(n_pairs, dtype=np.int32)
        self.by_worker = _ones(self.worker, each, (votes.n_workers, n_pairs))
        self.by_label = _ones(self.label, each, (votes.n_classes, n_pairs))
        self.identity = _ones(each, each, (n_pairs, n_pairs))
        # Whether an array of pairs x classes is no larger than the posteriors.
        self.are_few = n_pairs <= max(votes.n_tasks, BLOCK_VALUES // votes.n_classes)


def _ones(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)


class Counts:
    """The expected number of answers of each (worker, label) pair, by true class.

    That is the product of the pairs' tasks with the tasks' posteriors. With many
    pairs, the two factors take less memory than the product, and are kept instead.
    """

    def __init__(self, pairs: Pairs, posterior: np.ndarray) -> None:
        self.codes = pairs.codes
        if pairs.are_few:
            self._left, self._right = pairs.identity, pairs.by_task.T @ posterior
            of_own_label = self._right[np.arange(len(self.codes)), pairs.label]
            self.by_worker = pairs.by_worker @ self._right
            self.pooled = (pairs.by_label @ self._right).T  # true x given
        else:
            self._left, self._right = pairs.by_task.T.tocsr(), posterior
            pair, task = (entries := self._left.tocoo()).coords
            weights = entries.data * posterior[task, pairs.label[pair]]
            of_own_label = np.bincount(pair, weights)
            self.by_worker = pairs.by_worker @ self._left @ posterior
            self.pooled = (pairs.by_label @ self._left @ posterior).T
        self.right_by_worker = np.zeros_like(self.by_worker)
        self.right_by_worker[pairs.worker, pairs.label] = of_own_label

    def of(self, worker: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Give the counts of any pairs; zeros for one that never occurred."""
        codes = worker * np.int64(len(self.pooled)) + label
        if np.array_equal(codes, self.codes):
            return self._left @ self._right
        nearest = np.searchsorted(self.codes, codes).clip(max=len(self.codes) - 1)
        counts = self._left[nearest] @ self._right
        counts[self.codes[nearest] != codes] = 0
        return counts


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
        """Give the made-up answers of each (worker, label), by true class."""
        n_right = self.strength * self.accuracy[worker]
        counts = self.errors[label]
        counts *= (self.strength - n_right)[:, None]
        counts[np.arange(len(label)), label] = n_right
        return counts


@dataclass(frozen=True, eq=False)
class Matrices:
    """All the confusion matrices.

    Worker number -1 is the average worker, whose matrix pools all the answers.
    """

    counts: Counts
    shrinkage: Shrinkage

    def likelihood(
        self, worker: np.ndarray, label: np.ndarray, without: np.ndarray | None = None
    ) -> np.ndarray:
        """Give P(label | true class) of each (worker, label), by true class.

        `without` holds the posteriors of these very answers, to take out of the
        counts, so that an answer does not vouch for itself.
        """
        counts, mass = self.counts.of(worker, label), self.counts.by_worker[worker]
        if without is not None:
            counts, mass = (counts - without).clip(min=0), mass - without
        counts += self.shrinkage.pseudo_counts(worker, label)
        mass += self.shrinkage.strength
        # Where there is no mass, the counts are zeros, and so is the row.
        likelihood = np.divide(counts, mass, out=counts, where=mass > 0)
        if (unknown := worker < 0).any():
            likelihood[unknown] = self._average.T[label[unknown]]
        return likelihood

    def of(self, worker: int) -> np.ndarray:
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
