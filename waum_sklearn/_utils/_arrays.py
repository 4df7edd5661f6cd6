"""Arithmetic on large arrays, in pieces of bounded size."""

from collections.abc import Iterator

import numpy as np

# Enough values to hide Python's overhead, and few enough to stay in the cache.
BLOCK_VALUES = 2**17


def row_blocks(
    n_rows: int, width: int, n_values: int = BLOCK_VALUES
) -> Iterator[slice]:
    """Cut `n_rows` rows of `width` values into slices of about `n_values` values."""
    size = max(1, n_values // max(1, width))
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def divide(
    numerator: np.ndarray, denominator: np.ndarray, fallback: np.ndarray | float = 0.0
) -> np.ndarray:
    """Divide, with `fallback` wherever the denominator is zero."""
    quotient = np.full(numerator.shape, fallback, dtype=np.float64)
    return np.divide(numerator, denominator, out=quotient, where=denominator != 0)


def softmax_in_place(joint: np.ndarray, offset: np.ndarray | float = 0.0) -> np.ndarray:
    """Turn each row of ``joint + offset`` into probabilities."""
    for rows in row_blocks(len(joint), joint.shape[1], 2**15):
        # NumPy is slow along a short last axis, so the classes go first.
        block = np.add(joint[rows].T, np.reshape(offset, (-1, 1)), order="C")
        block -= block.max(axis=0)
        np.exp(block, out=block)
        block *= 1 / block.sum(axis=0)
        joint[rows] = block.T
    return joint


def restrict_argmax(probas: np.ndarray, is_allowed: np.ndarray) -> np.ndarray:
    """Make an allowed class win each row, in place, by capping the others below it."""
    is_top_allowed = is_allowed[np.arange(len(probas)), probas.argmax(axis=1)]
    rows = ~is_top_allowed & is_allowed.any(axis=1)
    allowed = (probas[rows] + 1e-300) * is_allowed[rows]
    ceiling = 0.999 * allowed.max(axis=1, keepdims=True)
    lowered = np.maximum(allowed, np.minimum(probas[rows], ceiling))
    probas[rows] = lowered / lowered.sum(axis=1, keepdims=True)
    return probas
