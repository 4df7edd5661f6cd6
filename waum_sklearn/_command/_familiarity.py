"""Tell how far new inputs lie from those of a run, without keeping any of those.

The run's own inputs, each measured as if it were new, show how far is ordinary.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from sklearn.utils.extmath import randomized_svd

from .._data._features import Scaling, flat_rows, n_values, rows_within
from .._storage._format import stored_as
from .._utils._arrays import divide, row_blocks

_N_FOLDS = 5
_MAX_AXES = 256
_WIDE = 64  # columns, beyond which ordinary rows are never near the mean
_MIN_VARIANCE = 0.05  # along any axis, or rounding errors would pass for distance
_MARKED = 0.02  # the share of ordinary inputs that may lie beyond the limit
_MARKED_OF_A_CLASS = 0.1
_MIN_MARGIN = 0.1  # beyond the median, for a run whose inputs are all alike

Gaussian = dict[str, Any]


def fit_gaussian(X: np.ndarray) -> tuple[Gaussian, np.ndarray]:
    """Fit probabilistic PCA to the rows. Give it, and each one's held-out distance."""
    scaling, rows = Scaling.measure(X), np.random.default_rng(0).permutation(len(X))
    n_fitted = np.clip(rows_within(X, 2**21), 200, 5_000)
    n_axes = min(_MAX_AXES, n_values(X), 1 + min(len(X), n_fitted) // 4)
    is_wide = np.count_nonzero(scaling.factor) > _WIDE

    def fit(rows: np.ndarray) -> Gaussian:
        sample: Any = flat_rows(X, np.sort(rows[:n_fitted]))
        mean = sample.mean(axis=0)
        sample = ((sample - mean) * scaling.factor).astype(np.float32)
        _, lengths, axes = randomized_svd(sample, n_axes, n_iter=2, random_state=0)
        variances = lengths**2 / len(sample)
        n_others = max(1, np.count_nonzero(scaling.factor) - n_axes)
        rest = max(
            (sample.var(axis=0).sum() - variances.sum()) / n_others, _MIN_VARIANCE
        )
        return {
            "mean": mean,
            "factor": scaling.factor,
            "length": np.median(np.linalg.norm(sample, axis=1)) if is_wide else 0.0,
            "axes": axes,
            "variances": variances.clip(min=rest),
            "rest": float(rest),  # the variance along every other axis
        }

    distances = np.zeros(len(X))
    for held_out in np.array_split(rows, min(_N_FOLDS, len(X))):
        gaussian = fit(rows[~np.isin(rows, held_out)] if len(X) > 1 else rows)
        distances[held_out] = mahalanobis(gaussian, X, held_out)
    # The last fold's fit is kept: one to all the rows would give smaller distances.
    return gaussian, distances


def mahalanobis(gaussian: Gaussian, X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Give the distance of some rows, in deviations per column."""
    squares = np.empty(len(rows))
    for block in row_blocks(len(rows), n_values(X), 2**21):
        scaled = (flat_rows(X, rows[block]) - gaussian["mean"]) * gaussian["factor"]
        # Among many columns, no ordinary row is near the mean. One that is, such as
        # faint noise, is judged by its direction.
        lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
        scaled *= divide(np.maximum(lengths, gaussian["length"]), lengths)
        along = (scaled @ gaussian["axes"].T) ** 2
        beside = ((scaled**2).sum(axis=1) - along.sum(axis=1)).clip(min=0)
        squares[block] = along @ (1 / gaussian["variances"]) + beside / gaussian["rest"]
    return np.sqrt(squares / max(1, int(np.count_nonzero(gaussian["factor"]))))


@stored_as("limits")
@dataclass(frozen=True, eq=False)
class Limits:
    """The distance beyond which an input is unfamiliar, by the class it is given."""

    median: float
    by_class: np.ndarray

    @classmethod
    def measure(cls, distances: np.ndarray, probas: np.ndarray) -> "Limits":
        """Place the limits from the held-out distances and soft labels of a run."""
        n_tasks, median = len(distances), float(np.median(distances))
        # A 95% upper bound on the quantile, so that a small run marks no more.
        rank = min(int(stats.binom.ppf(0.95, n_tasks, 1 - _MARKED)), n_tasks - 1)
        limit = max(np.sort(distances)[rank], median + _MIN_MARGIN)
        # The outliers may be a rare class, which must not lose its label for that.
        by_class, labels = np.full(probas.shape[1], limit), probas.argmax(axis=1)
        for label in np.unique(labels):
            own = np.quantile(distances[labels == label], 1 - _MARKED_OF_A_CLASS)
            by_class[label] = max(limit, own)
        return cls(median, by_class)

    def familiarity(self, distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Give 1 within the limit, and 1% at twice as far from the median."""
        limit = self.by_class[labels]
        return 0.01 ** ((distances - limit).clip(min=0) / (limit - self.median))
