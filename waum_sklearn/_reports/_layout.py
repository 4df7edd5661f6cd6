"""The order of classes, short names and bins, for the pages and the plots alike."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

_N_BINS = 40
_MIN_WAUM_RANGE = 0.01


def natural_order(names: Iterable[Any]) -> list[int]:
    """Give the positions of `names`, with -1 before 2, and "v2" before "v10"."""
    texts = pd.Series([str(name) for name in names], dtype=object)
    numbers = pd.to_numeric(texts, errors="coerce").fillna(np.inf).tolist()
    padded = [re.sub(r"\d+", lambda n: n[0].zfill(20), t.casefold()) for t in texts]
    return sorted(range(len(texts)), key=lambda k: (numbers[k], padded[k]))


def most_confused_classes(
    confusion: np.ndarray, n_classes: int, order: list[int]
) -> list[int]:
    """Give, in `order`, the classes with the largest cells off the diagonal."""
    errors = confusion * ~np.eye(len(confusion), dtype=bool)
    worst = np.maximum(errors.max(axis=0), errors.max(axis=1))
    chosen = np.argsort(-worst, kind="stable")[:n_classes]
    return [position for position in order if position in chosen]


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


def waum_bins(waum: Any, threshold: Any) -> tuple[np.ndarray, float | None]:
    """Give bins that do not straddle the cut, and the cut if there is a single one."""
    low, high = np.nanmin(waum), np.nanmax(waum)
    edges = np.linspace(low, max(high, low + _MIN_WAUM_RANGE), _N_BINS + 1)
    if np.ndim(threshold) > 0 or not np.isfinite(threshold):
        return edges, None  # each class has its own, or nothing is pruned
    width, just_above = edges[1] - edges[0], np.nextafter(threshold, np.inf)
    first, last = (edges[[0, -1]] - just_above) / width
    steps = np.arange(np.floor(first - 1e-6), last + 1 + 1e-6)
    return just_above + width * steps, threshold


def count_in_bins(tasks: pd.DataFrame, edges: np.ndarray) -> np.ndarray:
    """Give a row that counts the kept tasks in each bin, and one of the pruned."""
    waum, pruned = tasks["waum"], tasks["pruned"]
    return np.array([np.histogram(waum[rows], edges)[0] for rows in (~pruned, pruned)])
