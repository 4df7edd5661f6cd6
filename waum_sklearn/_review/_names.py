"""Classes in their order, and long names cut short, for the pages and the plots."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from .._summary._fit_summary import FitSummary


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
