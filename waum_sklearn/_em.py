"""The arithmetic of Dawid-Skene.

Each step is one sparse product over the (worker, label) pairs that occur, so
nothing here is of size workers x classes x classes.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ._votes import Votes, divide


class Pairs:
    """The (worker, label) pairs that occur, and how often on each task."""

    def __init__(self, votes: Votes) -> None:
        codes = votes.worker * votes.n_classes + votes.label
        occurs = np.bincount(codes) > 0
        self.codes = np.flatnonzero(occurs)
        self.worker, self.label = np.divmod(self.codes, votes.n_classes)
        self.by_task = _counts(
            votes.task, (occurs.cumsum() - 1)[codes], (votes.n_tasks, len(self.codes))
        )
        each = np.arange(len(self.codes))
        self.by_worker = _counts(self.worker, each, (votes.n_workers, len(each)))
        self.by_label = _counts(self.label, each, (votes.n_classes, len(each)))


def _counts(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """The matrices that smoothing pulls the workers toward.

    Each has the worker's overall accuracy on its diagonal, and spreads the rest
    as the whole crowd spreads its errors. They come from the vote shares and then
    stay fixed, which keeps the iteration a true EM for one Dirichlet prior.
    """

    strength: float
    accuracy: np.ndarray  # workers
    errors: np.ndarray  # true x given; a zero diagonal, and rows that sum to 1

    @classmethod
    def from_counts(
        cls, pairs: Pairs, counts: np.ndarray, strength: float
    ) -> "Shrinkage":
        """Estimate the targets from the expected `counts` (pairs x true class)."""
        n_classes = counts.shape[1]
        pooled = (pairs.by_label @ counts).T
        # Pseudo-answers keep every entry positive, even in a crowd that never errs.
        crowd_accuracy = (pooled.trace() + 1) / (pooled.sum() + 2)
        errors = (pooled + 1 / n_classes) * (1 - np.eye(n_classes))
        n_right = pairs.by_worker @ counts[np.arange(len(counts)), pairs.label]
        n_given = pairs.by_worker @ counts.sum(axis=1)
        return cls(
            strength,
            divide(n_right + strength * crowd_accuracy, n_given + strength),
            divide(errors, errors.sum(axis=1, keepdims=True)),
        )

    def pseudo_counts(self, worker: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Give the made-up answers of each (worker, label), by true class."""
        accuracy = self.accuracy[worker]
        target = self.errors.T[label] * (1 - accuracy)[:, None]
        target[np.arange(len(label)), label] = accuracy
        return self.strength * target


@dataclass(frozen=True, eq=False)
class Model:
    """The class prior and all confusion matrices, as their sufficient statistics.

    Worker number -1 is the average worker, whose matrix pools all the answers.
    """

    class_prior: np.ndarray
    codes: np.ndarray  # pairs: worker * n_classes + label, sorted
    counts: np.ndarray  # pairs x true class: expected number of answers
    mass: np.ndarray  # workers x true class: the same, over all labels
    shrinkage: Shrinkage

    def likelihood(self, worker: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Give P(label | true class) of each (worker, label), by true class."""
        codes = worker * len(self.class_prior) + label
        nearest = np.searchsorted(self.codes, codes).clip(max=len(self.codes) - 1)
        counts = self.counts[nearest] * (self.codes[nearest] == codes)[:, None]
        counts += self.shrinkage.pseudo_counts(worker, label)
        likelihood = divide(counts, self.mass[worker] + self.shrinkage.strength)
        if (unknown := worker < 0).any():
            likelihood[unknown] = self._average_matrix().T[label[unknown]]
        return likelihood

    def confusion_matrix(self, worker: int) -> np.ndarray:
        """Give one worker's matrix, true x given."""
        labels = np.arange(len(self.class_prior))
        return self.likelihood(np.full_like(labels, worker), labels).T

    def diagonals(self) -> np.ndarray:
        """Give the matrices' diagonals, with the average worker's as the last row."""
        strength = self.shrinkage.strength
        right = self._right() + strength * self.shrinkage.accuracy[:, None]
        diagonals = divide(right, self.mass + strength)
        return np.vstack([diagonals, self._average_matrix().diagonal()])

    def accuracies(self) -> np.ndarray:
        """Give each worker's expected share of right answers, shrunk to the crowd's."""
        strength = self.shrinkage.strength
        n_right, n_given = self._right().sum(axis=1), self.mass.sum(axis=1)
        crowd = n_right.sum() / n_given.sum()
        return divide(n_right + strength * crowd, n_given + strength, crowd)

    def _right(self) -> np.ndarray:
        worker, label = np.divmod(self.codes, len(self.class_prior))
        right = np.zeros_like(self.mass)
        right[worker, label] = self.counts[np.arange(len(label)), label]
        return right

    def _average_matrix(self) -> np.ndarray:
        n_classes = len(self.class_prior)
        pooled = np.full((n_classes, n_classes), self.shrinkage.strength / n_classes)
        np.add.at(pooled, self.codes % n_classes, self.counts)
        return divide(pooled, pooled.sum(axis=0)).T


def fit(
    votes: Votes, *, smoothing: float, max_iter: int, tol: float
) -> tuple[Model, np.ndarray, int, bool]:
    """Run EM: give the model, the posteriors, the iterations and if it converged."""
    pairs = Pairs(votes)
    answered = votes.n_answers > 0
    posterior = votes.shares()
    shrinkage = Shrinkage.from_counts(pairs, pairs.by_task.T @ posterior, smoothing)
    n_iter, converged = 0, False
    while n_iter < max_iter and not converged:
        model = _m_step(pairs, posterior, answered, shrinkage)
        previous, posterior = posterior, _e_step(model, votes, pairs)
        change = answered @ np.abs(posterior - previous).sum(axis=1) / answered.sum()
        n_iter, converged = n_iter + 1, bool(change < tol)
    return model, posterior, n_iter, converged


def predict(model: Model, votes: Votes, fitted_worker: np.ndarray) -> np.ndarray:
    """Give the posteriors of new votes, whose worker `j` is `fitted_worker[j]`."""
    pairs = Pairs(votes)
    pairs.worker = fitted_worker[pairs.worker]
    return _e_step(model, votes, pairs)


def _m_step(
    pairs: Pairs, posterior: np.ndarray, answered: np.ndarray, shrinkage: Shrinkage
) -> Model:
    counts = pairs.by_task.T @ posterior
    class_prior = answered @ posterior / answered.sum()
    return Model(class_prior, pairs.codes, counts, pairs.by_worker @ counts, shrinkage)


def _e_step(model: Model, votes: Votes, pairs: Pairs) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        joint = pairs.by_task @ np.log(model.likelihood(pairs.worker, pairs.label))
        joint += np.log(model.class_prior)
        peak = joint.max(axis=1, keepdims=True)
        joint -= peak
    posterior = np.exp(joint, out=joint)
    posterior /= posterior.sum(axis=1, keepdims=True)
    # Without smoothing, new answers can rule out every class.
    if (impossible := np.isneginf(peak[:, 0])).any():
        posterior[impossible] = votes.shares()[impossible]
    return posterior
