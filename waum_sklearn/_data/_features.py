"""Check and summarise features in blocks of rows, and restore a DataFrame's form."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from .._storage._format import stored_as
from .._utils._arrays import divide, row_blocks
from .._utils._messages import some


class LazyRows(ABC):
    """Features that are slow to read, so that only a sample of them is measured."""

    shape: tuple[int, ...]
    dtype: np.dtype
    is_joined = False  # whether a row is several inputs, such as tokens and their mask

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.shape)

    @abstractmethod
    def __getitem__(self, rows: np.ndarray) -> np.ndarray: ...


Features: TypeAlias = "np.ndarray | sparse.csr_array | LazyRows"

_BLOCK_VALUES = 2**20
_LAZY_SAMPLE = 512
# A change below this share of a column's spread counts as rounding.
_ROUNDING = 1e-4


def has_several_inputs(X: Features) -> bool:
    """Tell whether a module takes `X` as a dict."""
    return isinstance(X, LazyRows) and X.is_joined


def n_values(X: Features) -> int:
    """Count the values in one row, over all its dimensions."""
    return math.prod(X.shape[1:])


def rows_within(X: Features, budget: int) -> int:
    """Tell how many rows hold about `budget` stored values."""
    return max(1, budget * X.shape[0] // max(1, X.size))


def flat_rows(X: Features, rows: np.ndarray) -> Features:
    """Copy some rows as a 2-D float64 matrix, sparse if `X` is."""
    return X[rows].reshape(len(rows), n_values(X)).astype(np.float64, copy=False)


def _blocks(X: Features, rows: np.ndarray) -> Iterator[Any]:
    # Each block costs a pass over the columns, however few values it stores.
    size = rows_within(X, max(_BLOCK_VALUES, 4 * n_values(X)))
    for block in row_blocks(len(rows), 1, size):
        yield flat_rows(X, rows[block])


def _rows_to_read(X: Features, rows: np.ndarray) -> np.ndarray:
    is_lazy = isinstance(X, LazyRows)
    return rows[:: math.ceil(len(rows) / _LAZY_SAMPLE)] if is_lazy else rows


def require_finite(X: Features, ids: Any) -> None:
    """Refuse NaN and infinity, naming the rows by their `ids`."""
    if X.dtype.kind != "f":
        return
    rows = _rows_to_read(X, np.arange(X.shape[0]))
    with np.errstate(invalid="ignore"):
        # x * 0 is NaN if x is NaN or infinite, and else 0.
        traces = np.concatenate([(block * 0).sum(axis=1) for block in _blocks(X, rows)])
    refuse_non_finite(ids[rows[np.isnan(traces)]])


def refuse_non_finite(ids: Any) -> None:
    """Name the rows that hold NaN or infinity, if there are any."""
    if len(ids):
        raise ValueError(
            f"X contains NaN or infinity in the rows {some(ids)}. Replace these "
            "values, or drop the tasks. A SimpleImputer earlier in a Pipeline replaces "
            "NaN."
        )


@stored_as("scaling")
@dataclass(frozen=True, eq=False)
class Scaling:
    """How to standardise the columns: ``(x - mean) * factor``."""

    mean: np.ndarray
    factor: np.ndarray  # zero for a constant column
    variance: float  # of a standardised row: the number of features that it uses

    @classmethod
    def measure(
        cls, X: Features, rows: np.ndarray | None = None, *, roughly: bool = False
    ) -> "Scaling":
        """Measure the columns over some rows; by default, all.

        Of lazy rows, a sample is enough if every column varies in it, or if the
        result is wanted only `roughly`.
        """
        rows = np.arange(X.shape[0]) if rows is None else rows
        if isinstance(X, LazyRows) and len(rows) > _LAZY_SAMPLE:
            # Evenly spaced rows could all be of one class.
            sample = np.random.default_rng(0).choice(rows, _LAZY_SAMPLE, replace=False)
            scaling = cls._of_rows(X, np.sort(sample))
            if roughly or scaling.factor.all():
                return scaling
        return cls._of_rows(X, rows)

    @classmethod
    def _of_rows(cls, X: Features, rows: np.ndarray) -> "Scaling":
        scaler = StandardScaler(with_mean=False)
        density = np.zeros(n_values(X))
        for block in _blocks(X, rows):
            scaler.partial_fit(block)
            density += (block != 0).sum(axis=0) / len(rows)
        deviation = np.sqrt(scaler.var_)
        varies = deviation > 1e-12 * np.abs(scaler.mean_)
        # Plain standardising would blow up a rare word or category. With the
        # density, it is about 1 where it occurs, and full columns are unaffected.
        factor = divide(np.sqrt(density) * varies, deviation)
        return cls(scaler.mean_, factor, float(density @ varies))


@stored_as("fingerprint")
@dataclass(frozen=True, eq=False)
class Fingerprint:
    """One number per row, to tell whether rows are equal within rounding.

    A hash would not do: a transformer's `transform` and `fit_transform` often
    differ in the last digits.
    """

    n_rows: int
    weights: np.ndarray
    rows: np.ndarray
    tolerance: float

    @classmethod
    def take(cls, X: Features, scaling: Scaling) -> "Fingerprint":
        """Project the rows on a fixed direction, scaled by each column's tolerance."""
        spread = divide(np.ones(n_values(X)), scaling.factor)
        eps = max(float(np.finfo(X.dtype).eps) if X.dtype.kind == "f" else 0, 1e-12)
        slack = _ROUNDING * spread + 4 * eps * (np.abs(scaling.mean) + spread)
        rng = np.random.default_rng(0)
        direction = rng.uniform(0.5, 1, len(slack)) * rng.choice([-1, 1], len(slack))
        # A column of zeros has no slack of its own, and gets that of a unit spread.
        weights = divide(direction, slack, fallback=1 / _ROUNDING)
        tolerance = math.sqrt(X.size / X.shape[0])  # errors add up as a random walk
        return cls(X.shape[0], weights, _project(X, weights), tolerance)

    def rows_differ(self, rows: np.ndarray) -> np.ndarray:
        """Mark each row `i` that is not equal to row ``rows[i]``."""
        return np.abs(self.rows - self.rows[rows]) > self.tolerance

    def matches(self, X: Features) -> bool:
        """Tell whether `X` is the matrix that this was taken of."""
        if (X.shape[0], n_values(X)) != (self.n_rows, len(self.weights)):
            return False
        rows = _project(X, self.weights)
        return np.allclose(rows, self.rows, rtol=0, atol=self.tolerance)


def _project(X: Features, weights: np.ndarray) -> np.ndarray:
    rows = _rows_to_read(X, np.arange(X.shape[0]))
    return np.concatenate([block @ weights for block in _blocks(X, rows)])


@stored_as("frame_layout")
@dataclass(frozen=True, eq=False)
class FrameLayout:
    """The columns' names and dtypes, by which scikit-learn picks and encodes them."""

    names: pd.Index
    dtypes: np.ndarray

    @classmethod
    def of(cls, X: Any) -> "FrameLayout | None":
        """Note the layout of `X`, if it is a DataFrame."""
        if not isinstance(X, pd.DataFrame):
            return None
        return cls(X.columns, X.dtypes.to_numpy())

    def frame(self, values: np.ndarray) -> pd.DataFrame:
        """Give the columns of `values` their names and dtypes."""
        if all(dtype == values.dtype for dtype in set(self.dtypes)):
            return pd.DataFrame(values, columns=self.names, copy=False)
        columns = dict(enumerate(map(_as_dtype, values.T, self.dtypes)))
        return pd.DataFrame(columns).set_axis(self.names, axis=1)


def _as_dtype(values: np.ndarray, dtype: Any) -> Any:
    """Cast a column, but lose no value that the fit's dtype cannot hold."""
    if isinstance(dtype, pd.CategoricalDtype):
        known = dtype.categories
        category = dict(zip(pd.to_numeric(known, errors="coerce"), known, strict=True))
        codes, distinct = pd.factorize(values)
        found = [category.get(value, value) for value in distinct]
        categories = list(dict.fromkeys([*known, *found]))
        return pd.Categorical(found, categories, dtype.ordered)[codes]
    column = pd.Series(values).astype(dtype, errors="ignore")
    return column if dtype.kind not in "iub" or (column == values).all() else values
