"""Bins and scales, for the report page and the plots alike."""

from typing import Any

import numpy as np
import pandas as pd

_N_BINS = 40
_MIN_WAUM_RANGE = 0.01


def needs_log_scale(counts: pd.Series) -> bool:
    """Tell whether a few large counts would crush the others on a linear axis."""
    return counts.max() > 30 * counts.min()


def single_cut(threshold: Any) -> float | None:
    """Give the cut, unless nothing is pruned or each class has its own."""
    return threshold if np.ndim(threshold) == 0 and np.isfinite(threshold) else None


def waum_bins(waum: pd.Series, cut: float | None) -> np.ndarray:
    """Give the edges of a histogram, placed so that no bar straddles the cut."""
    low = waum.min()
    edges = np.linspace(low, max(waum.max(), low + _MIN_WAUM_RANGE), _N_BINS + 1)
    if cut is None:
        return edges
    width, just_above = edges[1] - edges[0], np.nextafter(cut, np.inf)
    first, last = (edges[[0, -1]] - just_above) / width
    return just_above + width * np.arange(np.floor(first - 1e-6), last + 1 + 1e-6)


def count_by_bin(
    tasks: pd.DataFrame, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Count the kept tasks in each bin, and the pruned ones."""
    waum, pruned = tasks["waum"], tasks["pruned"]
    n_kept, _ = np.histogram(waum[~pruned].dropna(), edges)
    n_pruned, _ = np.histogram(waum[pruned], edges)
    return n_kept, n_pruned
