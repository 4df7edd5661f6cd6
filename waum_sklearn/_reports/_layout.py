"""The order of classes, short names and bins, for the pages and the plots alike."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ._summary import FitSummary

_N_BINS = 40
_MIN_WAUM_RANGE = 0.01


def class_order(summary: FitSummary) -> list[int]:
    """Give the positions of the classes: by rating, or else as a reader sorts them."""
    classes = summary.answers.classes.tolist()
    if summary.findings and summary.findings.ratings is not None:
        return np.argsort(summary.findings.ratings, kind="stable").tolist()
    if (order := summary.answers.order) is not None:
        return np.argsort(pd.Index(order).get_indexer(classes)).tolist()
    return natural_order(classes)


def is_scale(summary: FitSummary) -> bool:
    """Tell whether the classes have an order of their own, as ratings do."""
    numbers = pd.to_numeric(
        pd.Series(map(str, summary.answers.classes)), errors="coerce"
    )
    is_rated = summary.findings is not None and summary.findings.ratings is not None
    return is_rated or summary.answers.order is not None or numbers.notna().all()


def natural_order(names: Iterable[Any]) -> list[int]:
    """Give the positions of `names`, with -1 before 2, and "v2" before "v10"."""
    texts = pd.Series([str(name) for name in names], dtype=object)
    numbers = pd.to_numeric(texts, errors="coerce").fillna(np.inf).tolist()
    padded = [re.sub(r"\d+", lambda n: n[0].zfill(20), t.casefold()) for t in texts]
    return sorted(range(len(texts)), key=lambda k: (numbers[k], padded[k]))


def shorten(value: Any, width: int) -> str:
    """Cut the middle out of a long name: ids and URLs tend to differ at the end."""
    text = str(value)
    if len(text) <= width:
        return text
    return f"{text[: width // 2]}…{text[width // 2 - width + 1 :]}"


def short_names(names: Iterable[Hashable], width: int) -> dict[Any, str]:
    """Shorten `names` so that they stay distinct, by keeping where they differ."""
    short = {name: shorten(name, width) for name in names}
    for alike in _alike(short):
        alike.sort(key=str)
        # Among sorted names, the neighbours share the longest start with each.
        n_shared = [0, *(_n_shared(str(a), str(b)) for a, b in pairwise(alike)), 0]
        for name, starts in zip(alike, pairwise(n_shared), strict=True):
            short[name] = _around(str(name), max(starts), width)
    for alike in _alike(short):
        short |= {name: f"{short[name]} ({k})" for k, name in enumerate(alike, 1)}
    return short


def _alike(short: dict[Any, str]) -> list[list[Any]]:
    groups = defaultdict(list)
    for name, text in short.items():
        groups[text].append(name)
    return [names for names in groups.values() if len(names) > 1]


def _n_shared(a: str, b: str) -> int:
    return next((k for k, sign in enumerate(a) if sign != b[k : k + 1]), len(a))


def _around(text: str, position: int, width: int) -> str:
    """Keep the start of `text`, and the part around `position`."""
    n_first = width // 4
    start = max(position - n_first, n_first)
    stop = start + width - n_first - 2
    return f"{text[:n_first]}…{text[start:stop]}{'…' * (stop < len(text))}"


def needs_log_scale(counts: pd.Series) -> bool:
    """Tell whether a few large counts would crush the others on a linear axis."""
    return counts.max() > 30 * counts.min()


@dataclass(frozen=True, eq=False)
class Histogram:
    """Bins of WAUM, placed so that no bar straddles the cut."""

    edges: np.ndarray
    cut: float | None  # None if nothing is pruned, or each class has its own

    @classmethod
    def of(cls, waum: pd.Series, threshold: Any) -> "Histogram":
        """Lay out bins that cover `waum`."""
        low = waum.min()
        edges = np.linspace(low, max(waum.max(), low + _MIN_WAUM_RANGE), _N_BINS + 1)
        if np.ndim(threshold) > 0 or not np.isfinite(threshold):
            return cls(edges, None)
        width, just_above = edges[1] - edges[0], np.nextafter(threshold, np.inf)
        first, last = (edges[[0, -1]] - just_above) / width
        steps = np.arange(np.floor(first - 1e-6), last + 1 + 1e-6)
        return cls(just_above + width * steps, threshold)

    def count(self, tasks: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Count the kept tasks in each bin, and the pruned ones."""
        waum, pruned = tasks["waum"], tasks["pruned"]
        n_kept, _ = np.histogram(waum[~pruned].dropna(), self.edges)
        n_pruned, _ = np.histogram(waum[pruned], self.edges)
        return n_kept, n_pruned
