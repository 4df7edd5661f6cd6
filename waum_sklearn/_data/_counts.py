"""Expected counts for confusion matrices: who gave which label to each class.

Only the (worker, label) pairs that occur are stored, so nothing here is of size
workers x classes x classes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._storage._format import stored_as
from .._utils._arrays import BLOCK_VALUES, row_blocks
from ._votes import Votes

_DENSE_CLASSES = 32


class Pairs:
    """The (worker, label) pairs that occur, and how often on each task."""

    def __init__(self, votes: Votes, weight: np.ndarray | None = None) -> None:
        codes = votes.flat_cells(votes.worker)
        occurs = np.bincount(codes) > 0
        self.codes = np.flatnonzero(occurs)
        self.worker, self.label = np.divmod(self.codes, votes.n_classes)
        codes = (occurs.cumsum(dtype=np.int32) - 1)[codes]
        n_pairs = len(self.codes)
        self.by_task = _indicator(votes.task, codes, (votes.n_tasks, n_pairs), weight)
        self.n_workers, self.n_classes = votes.n_workers, votes.n_classes
        # Whether an array of pairs x classes is no larger than the posteriors.
        self.are_few = n_pairs <= max(votes.n_tasks, BLOCK_VALUES // votes.n_classes)

    @cached_property
    def by_worker(self) -> sparse.csr_array:
        """Marks each worker's pairs."""
        each = np.arange(len(self.codes), dtype=np.int32)
        return _indicator(self.worker, each, (self.n_workers, len(each)))

    @cached_property
    def by_label(self) -> sparse.csr_array:
        """Marks each label's pairs."""
        each = np.arange(len(self.codes), dtype=np.int32)
        return _indicator(self.label, each, (self.n_classes, len(each)))

    def sum_by_task(
        self, values: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Add up each answer's row of ``values(worker, label)``, pairs x classes."""
        if self.are_few:
            return self.by_task @ values(self.worker, self.label)
        n_tasks, n_classes = self.by_task.shape[0], self.n_classes
        total = np.empty((n_tasks, n_classes))
        for tasks in row_blocks(n_tasks, n_classes * self.by_task.nnz // n_tasks):
            block = self.by_task[tasks]
            by_entry = (block.data, np.arange(block.nnz), block.indptr)
            by_entry = sparse.csr_array(by_entry, shape=(block.shape[0], block.nnz))
            pairs = block.indices
            total[tasks] = by_entry @ values(self.worker[pairs], self.label[pairs])
        return total

    def counts(self, posterior: np.ndarray) -> sparse.csr_array:
        """Give the expected counts by true class, with a row for each (worker, label).

        With many classes, posteriors near zero are left out, to keep it sparse.
        """
        n_workers, n_classes = self.n_workers, self.n_classes
        if n_classes > _DENSE_CLASSES:
            shares = sparse.csr_array(np.where(posterior > 1e-3, posterior, 0))
            counts = sparse.csr_array(self.by_task.T @ shares)
        else:
            counts = _to_sparse(self.by_task.T @ posterior)
        ends = np.zeros(n_workers * n_classes + 1, dtype=counts.indptr.dtype)
        ends[self.codes + 1] = np.diff(counts.indptr)
        arrays = counts.data, counts.indices, ends.cumsum(dtype=ends.dtype)
        return sparse.csr_array(arrays, shape=(n_workers * n_classes, n_classes))


def _to_sparse(dense: np.ndarray) -> sparse.csr_array:
    """Convert in the memory of `dense`. SciPy would need four times as much."""
    n_rows, width = dense.shape
    index = np.int32 if dense.size < 2**31 else np.int64
    columns = np.tile(np.arange(width, dtype=index), n_rows)
    ends = np.arange(0, dense.size + 1, width, dtype=index)
    array = sparse.csr_array((dense.ravel(), columns, ends), shape=dense.shape)
    array.eliminate_zeros()
    return array


def _indicator(
    rows: np.ndarray,
    columns: np.ndarray,
    shape: tuple[int, int],
    weight: np.ndarray | None = None,
) -> sparse.csr_array:
    weight = np.ones(len(rows)) if weight is None else weight
    return sparse.csr_array((weight, (rows, columns)), shape=shape)


@stored_as("counts")
@dataclass(frozen=True, eq=False)
class Counts:
    """The expected number of answers of each (worker, label) pair, by true class.

    That is ``left @ right``: the pairs' tasks times the tasks' posteriors. With few
    pairs, `right` is the product itself, and `left` is None.
    """

    codes: np.ndarray  # of the pairs, sorted
    left: sparse.csr_array | None
    right: np.ndarray
    by_worker: np.ndarray  # workers x true
    right_by_worker: np.ndarray  # the same, of the correct answers only
    pooled: np.ndarray  # true x given

    @classmethod
    def expected(cls, pairs: Pairs, posterior: np.ndarray) -> "Counts":
        """Share each answer among the true classes by its task's `posterior`."""
        if pairs.are_few:
            left, right = None, pairs.by_task.T @ posterior
            of_own_label = right[np.arange(len(pairs.codes)), pairs.label]
            by_worker, pooled = pairs.by_worker @ right, pairs.by_label @ right
        else:
            # In another dtype, each product would first convert all of `right`.
            left, right = pairs.by_task.T.tocsr().astype(posterior.dtype), posterior
            pair, task = (entries := left.tocoo()).coords
            weights = entries.data * posterior[task, pairs.label[pair]]
            of_own_label = np.bincount(pair, weights)
            by_worker = pairs.by_worker @ left @ posterior
            pooled = pairs.by_label @ left @ posterior
        right_by_worker = np.zeros_like(by_worker)
        right_by_worker[pairs.worker, pairs.label] = of_own_label
        return cls(pairs.codes, left, right, by_worker, right_by_worker, pooled.T)

    def __add__(self, other: "Counts") -> "Counts":
        codes, row = np.unique(np.append(self.codes, other.codes), return_inverse=True)
        merge = _indicator(row, np.arange(len(row)), (len(codes), len(row)))
        lefts = [
            sparse.eye_array(len(c.codes)) if c.left is None else c.left
            for c in (self, other)
        ]
        left = merge @ sparse.block_diag(lefts, format="csr")
        right = np.vstack([self.right, other.right])
        if len(codes) <= len(right):
            left, right = None, left @ right
        else:
            left = left.astype(right.dtype)  # for the same reason as in `expected`
        by_worker = self.by_worker + other.by_worker
        n_right = self.right_by_worker + other.right_by_worker
        pooled = self.pooled + other.pooled
        return Counts(codes, left, right, by_worker, n_right, pooled)

    def look_up(self, worker: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Give the counts of any pairs; zeros for one that never occurred."""
        codes = worker * np.int64(len(self.pooled)) + label
        if np.array_equal(codes, self.codes):
            return self.right.copy() if self.left is None else self.left @ self.right
        row = np.where(codes < 0, -1, self._row_of_code[codes])
        counts = (
            self.right.take(row, axis=0)
            if self.left is None
            else self.left[row] @ self.right
        )
        counts[row < 0] = 0
        return counts

    @cached_property
    def _row_of_code(self) -> np.ndarray:
        rows = np.full(self.by_worker.size, -1, dtype=np.int32)
        rows[self.codes] = np.arange(len(self.codes))
        return rows
