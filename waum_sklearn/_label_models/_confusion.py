"""The workers' confusion matrices, held as their sufficient statistics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data._counts import Counts
from .._storage._format import stored_as
from .._utils._arrays import divide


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
