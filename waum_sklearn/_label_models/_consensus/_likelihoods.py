"""The chance of each answer in each true class: by matrices, or on a scale.

Both are estimated from `counts`, a sparse array with a row for each (worker, label)
and a column for each true class. Worker -1 is an average one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from ..._storage._format import stored_as
from ..._utils._arrays import row_blocks

# With no evidence, a worker is taken to know the class this often, and else to guess.
ASSUMED_SKILL = 0.6
_CROWD_PSEUDO_ANSWERS = 10  # what that assumption counts for
_WORKER_PSEUDO_ANSWERS = 5  # each worker starts with so many of the crowd's accuracy
# From workers who differ freely to workers who are alike.
_CONCENTRATIONS = 3.0 ** np.arange(1, 10)
# A smaller gain in log likelihood is no reason to let workers differ.
_TIE, _TIE_PER_ANSWER = 2.0, 0.004
_RATING_PSEUDO_ANSWERS = 3
_START_CARE = 0.9
MIN_VARIANCE = 0.02  # in squared steps of the scale


def entries(counts: sparse.csr_array) -> tuple[np.ndarray, ...]:
    """Give the worker, the label, the true class and the size of each count."""
    cells = counts.tocoo()
    return *np.divmod(cells.row, counts.shape[1]), cells.col, cells.data


def by_worker(counts: sparse.csr_array) -> np.ndarray:
    """Count the answers by worker and true class, with zeros for the average one."""
    n_classes = counts.shape[1]
    # Read as one row, a worker's rows have repeated columns, which `toarray` adds up.
    ends = np.append(counts.indptr[::n_classes], counts.indptr[-1])
    shape = len(ends) - 1, n_classes
    return sparse.csr_array((counts.data, counts.indices, ends), shape).toarray()


def accuracy_of(skill: float, n_classes: int) -> float:
    """Give the accuracy of a worker who knows with chance `skill`, or else guesses."""
    return skill + (1 - skill) / n_classes


@stored_as("worker_matrices")
@dataclass(frozen=True, eq=False)
class ConfusionMatrices:
    """Each row of a worker's matrix starts from `concentration` pseudo-counts.

    They have the worker's overall accuracy, and even errors. So a crowd whose workers
    are alike votes, and only the differences between workers can overrule the vote.
    """

    counts: sparse.csr_array
    concentration: float

    @classmethod
    def initial(cls, counts: sparse.csr_array) -> "ConfusionMatrices":
        """Choose the concentration by the Dirichlet-multinomial marginal likelihood.

        Here a row's mean is the crowd's row, so what all workers share is no evidence.
        """
        worker, label, true, size = entries(counts)
        n_classes, matrices = counts.shape[1], cls(counts, 0.0)
        pooled = np.bincount(true * n_classes + label, size, n_classes**2)
        crowd = pooled.reshape(n_classes, -1) + ASSUMED_SKILL * np.eye(n_classes)
        crowd += (1 - ASSUMED_SKILL) / n_classes
        crowd /= crowd.sum(axis=1, keepdims=True)
        odds = matrices.accuracy / (1 - matrices.accuracy)
        factor = odds[worker] / odds[-1]
        mean = crowd[true, label] * np.where(true == label, factor, 1)
        mean /= 1 + (factor - 1) * crowd[true, true]
        row_totals = matrices.row_totals[matrices.row_totals > 0]
        evidence = np.array(
            [
                _log_rising(total * mean, size) - _log_rising(total, row_totals)
                for total in _CONCENTRATIONS
            ]
        )
        is_best = evidence >= evidence.max() - _TIE - _TIE_PER_ANSWER * size.sum()
        return cls(counts, _CONCENTRATIONS[is_best][-1])

    def m_step(self, counts: sparse.csr_array) -> "ConfusionMatrices":
        """Take the new expected counts."""
        return ConfusionMatrices(counts, self.concentration)

    @cached_property
    def row_totals(self) -> np.ndarray:
        """The answers by worker and true class: the sums of the matrices' rows."""
        return by_worker(self.counts)

    @cached_property
    def accuracy(self) -> np.ndarray:
        """Each worker's share of right answers: above chance, and below 1."""
        n_classes, n_given = self.counts.shape[1], self.row_totals.sum(axis=1)
        rows = np.flatnonzero(np.diff(self.counts.indptr))
        worker, label = np.divmod(rows, n_classes)
        right = self.counts[rows, label] if len(rows) else None
        n_right = np.bincount(worker, right, len(n_given))
        assumed = _CROWD_PSEUDO_ANSWERS * accuracy_of(ASSUMED_SKILL, n_classes)
        crowd = (n_right.sum() + assumed) / (n_given.sum() + _CROWD_PSEUDO_ANSWERS)
        accuracy = n_right + _WORKER_PSEUDO_ANSWERS * crowd
        accuracy /= n_given + _WORKER_PSEUDO_ANSWERS
        return accuracy.clip(accuracy_of(0.02, n_classes), 0.999)

    def likelihood(self, worker: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Give P(label | true class) of each (worker, label), by true class."""
        n_classes = self.counts.shape[1]
        table = self.counts[worker.clip(min=0) * np.int64(n_classes) + label].toarray()
        table[worker < 0] = 0
        right = self.concentration * self.accuracy[worker]
        wrong = (self.concentration - right) / (n_classes - 1)
        table += wrong[:, None]
        table[np.arange(len(label)), label] += right - wrong
        table /= self.row_totals[worker] + self.concentration
        return table


def _log_rising(start: np.ndarray | float, n: np.ndarray) -> float:
    """Sum the logs of the rising factorials."""
    return float(np.sum(special.gammaln(start + n) - special.gammaln(start)))


@stored_as("worker_ratings")
@dataclass(frozen=True, eq=False)
class Ratings:
    """With chance `care`, a rating is the truth plus a bias and Gaussian noise.

    Otherwise it is drawn from `habits`, the distribution of all the worker's ratings.
    """

    levels: np.ndarray  # each class's place on the scale
    habits: np.ndarray  # workers x classes
    # How far workers are shrunk to the crowd. It is the share of the tasks with at most
    # two ratings, which cannot show who is the noisy one.
    pooling: float
    bias: np.ndarray
    variance: np.ndarray
    care: np.ndarray

    @classmethod
    def initial(
        cls, counts: sparse.csr_array, levels: np.ndarray, pooling: float
    ) -> "Ratings":
        """Take the first M step, in which all answers are equally careful."""
        given = np.append(counts.sum(axis=1), 0 * levels).reshape(-1, len(levels))
        crowd = given.sum(axis=0) + 1 / len(levels)
        habits = given + _RATING_PSEUDO_ANSWERS * crowd / crowd.sum()
        habits /= habits.sum(axis=1, keepdims=True)
        return cls._estimate(counts, _START_CARE, levels, habits, pooling)

    def m_step(self, counts: sparse.csr_array) -> "Ratings":
        """Take an M step."""
        worker, label, true, _ = entries(counts)
        careful, habitual = self._parts(worker, label, true)
        is_careful = careful / (careful + habitual)
        levels, habits = self.levels, self.habits
        return self._estimate(counts, is_careful, levels, habits, self.pooling)

    @classmethod
    def _estimate(
        cls,
        counts: sparse.csr_array,
        is_careful: np.ndarray | float,
        levels: np.ndarray,
        habits: np.ndarray,
        pooling: float,
    ) -> "Ratings":
        def total(values: np.ndarray | float) -> np.ndarray:
            return np.bincount(worker, size * values, len(habits))

        def shrunk(sums: np.ndarray, n: np.ndarray, assumed: float) -> np.ndarray:
            crowd = sums.sum() + _RATING_PSEUDO_ANSWERS * assumed
            crowd /= n.sum() + _RATING_PSEUDO_ANSWERS
            n_pseudo = _RATING_PSEUDO_ANSWERS + pooling * n
            return (sums + n_pseudo * crowd) / (n + n_pseudo)

        worker, label, true, size = entries(counts)
        error, n_careful = levels[label] - levels[true], total(is_careful)
        bias = total(is_careful * error) / (n_careful + 1)
        squares = total(is_careful * (error - bias[worker]) ** 2)
        variance = shrunk(squares, n_careful, 0.25) + MIN_VARIANCE
        care = shrunk(n_careful, total(1.0), ASSUMED_SKILL)
        return cls(levels, habits, pooling, bias, variance, care)

    def likelihood(self, worker: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Give P(label | true class) of each (worker, label), by true class."""
        every_class = np.arange(len(self.levels))
        return np.add(*self._parts(worker[:, None], label[:, None], every_class))

    def _parts(
        self, worker: np.ndarray, label: np.ndarray, true: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the chance of each answer as a careful one, and out of habit."""
        error = self.levels[label] - self.levels[true] - self.bias[worker]
        near = error**2 / (-2 * self.variance[worker]) - self._log_totals[worker, true]
        care = self.care[worker]
        return care * np.exp(near), (1 - care) * self.habits[worker, label]

    @cached_property
    def _log_totals(self) -> np.ndarray:
        """What normalises the Gaussian over the scale, workers x classes."""
        totals, steps = np.empty(self.habits.shape), self.levels - self.levels[:, None]
        for rows in row_blocks(len(totals), steps.size):
            error = steps - self.bias[rows, None, None]
            exponent = error**2 / (-2 * self.variance[rows, None, None])
            totals[rows] = special.logsumexp(exponent, axis=2)
        return totals
