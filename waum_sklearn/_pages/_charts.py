"""Where the marks of the page's charts go, in percent of the plotting area."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._reports import _layout, _selection

Ticks = list[tuple[float, str]]  # (position, label)

_N_EXACT_DOTS = 1_000
_GRID = 2  # percent


@dataclass(frozen=True)
class Axis:
    """A linear scale, from its value at 0% to its value at 100%."""

    start: float
    stop: float

    def __call__(self, value: Any) -> Any:
        return np.round(100 * (value - self.start) / (self.stop - self.start), 2)

    def ticks(self, style: str, min_step: float = 0) -> Ticks:
        """Give the positions and labels of up to 7 round values."""
        low, high = sorted([self.start, self.stop])
        rough = max((high - low) / 6, min_step)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(m * unit for m in (1, 2, 5, 10) if m * unit >= rough)
        values = step * np.arange(math.ceil(low / step - 1e-9), high / step + 1e-9)
        return [(self(value), format(value, style)) for value in values]


def waum_histogram(
    tasks: pd.DataFrame, threshold: float | np.ndarray
) -> dict[str, Any]:
    """Lay out the kept tasks' bars on top of the pruned tasks'."""
    bins = _layout.Histogram.of(tasks["waum"], threshold)
    edges, cut, (n_kept, n_pruned) = bins.edges, bins.cut, bins.count(tasks)
    x, y = Axis(edges[0], edges[-1]), Axis(1.05 * (n_kept + n_pruned).max(), 0)
    bars = pd.DataFrame(
        {
            "left": x(edges[:-1]),
            "top": y(n_kept + n_pruned),
            "pruned_top": y(n_pruned),
            "n_kept": n_kept,
            "n_pruned": n_pruned,
        }
    )
    return {
        "n_pruned": n_pruned.sum(),
        "threshold": cut,
        "cut": None if cut is None else x(cut),
        "bars": bars.to_dict("records"),
        "x_ticks": x.ticks("zg"),
        "y_ticks": y.ticks(",.0f", min_step=1),
    }


def worker_scatter(workers: pd.DataFrame) -> dict[str, Any]:
    """Lay out the workers by number of answers and accuracy."""
    is_log = _layout.needs_log_scale(workers["n_answers"])
    left, x_ticks = (_log_scale if is_log else _linear_scale)(workers["n_answers"])
    accuracy = workers["estimated_accuracy"]
    y = Axis(1, min(math.floor(5 * accuracy.min()) / 5, 0.6))
    dots = pd.DataFrame({"x": left, "y": y(accuracy), "to_check": workers["to_check"]})
    if len(dots) > _N_EXACT_DOTS:
        # Dots that would overlap merge, which bounds the size of the page.
        dots[["x", "y"]] = _GRID * (dots[["x", "y"]] / _GRID).round()
        dots = dots.drop_duplicates()
    return {
        "dots": dots.sort_values("to_check", kind="stable").to_dict("records"),
        "crowd": y(_selection.crowd_accuracy(workers)),
        "is_log": is_log,
        "x_ticks": x_ticks,
        "y_ticks": y.ticks(".0%"),
    }


def _linear_scale(counts: pd.Series) -> tuple[pd.Series, Ticks]:
    x = Axis(0, 1.1 * counts.max())
    return x(counts), x.ticks(",.0f", min_step=1)


def _log_scale(counts: pd.Series) -> tuple[pd.Series, Ticks]:
    exponent = np.log10(counts)
    x = Axis(exponent.min() - 0.1, exponent.max() + 0.25)
    round_counts = [m * 10**e for e in range(math.ceil(x.stop)) for m in (1, 3)]
    ticks = [(x(math.log10(count)), f"{count:,}") for count in round_counts]
    return x(exponent), [tick for tick in ticks if 0 <= tick[0] <= 100]
