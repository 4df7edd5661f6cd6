"""What the true labels changed, and how each worker fares against them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .._reports._diagnostics import Checks
from .._reports._summary import FitSummary
from .._utils._arrays import divide

_N_WORKERS, _FEWEST_ANSWERS = 20, 10
_TASKS_PER_DOT, _MOST_DOTS = 25, 10
_TICKS = [0, 25, 50, 75, 100]


def describe_truth(summary: FitSummary) -> dict[str, Any] | None:
    """Give the figures of the section, or None if the fit learned from no truth."""
    if (checks := summary.checks) is None:
        return None
    stages = {
        "before": (checks.first_label, checks.first_confidence),
        "after": (checks.label, checks.confidence),
    }
    return {
        "n_tasks": len(checks.tasks),
        "has_reference": bool(checks.is_reference.any()),
        "x_ticks": [(tick, f"{tick}%") for tick in _TICKS],
        "y_ticks": [(100 - tick, f"{tick}%") for tick in _TICKS],
        "workers": _workers(checks, summary.answers.workers.to_flat_index()),
    } | {
        name: _stage(checks.is_right(label), confidence)
        for name, (label, confidence) in stages.items()
    }


def _stage(is_right: np.ndarray, confidence: np.ndarray) -> dict[str, Any]:
    """Give the accuracy and the confidence, overall and in bins of equal size."""
    n_dots = np.clip(len(is_right) // _TASKS_PER_DOT, 1, _MOST_DOTS)
    bins = np.array_split(np.argsort(confidence, kind="stable"), n_dots)
    low, high = _interval(is_right.sum(), len(is_right))
    return {
        "accuracy": is_right.mean(),
        "low": low,
        "high": high,
        "confidence": confidence.mean(),
        "dots": [
            (
                round(100 * confidence[b].mean(), 1),
                round(100 - 100 * is_right[b].mean(), 1),
            )
            for b in bins
        ],
    }


def _interval(n_right: Any, n: Any) -> tuple[Any, Any]:
    """Give Jeffreys' 90% interval."""
    low, high = stats.beta.interval(0.9, n_right + 0.5, n - n_right + 0.5)
    return np.minimum(low, n_right / n), np.maximum(high, n_right / n)


def _workers(checks: Checks, ids: pd.Index) -> list[dict[str, Any]]:
    """Score the busiest workers on the checked tasks, the best first.

    With reference workers, the score is the agreement with one of them, never with
    oneself. So a model and a person are measured alike.
    """
    votes, is_reference = checks.votes, checks.is_reference[checks.votes.worker]
    score, counts = checks.truth[votes.task, votes.label], np.ones(len(votes))
    if is_reference.any():
        met = votes.sum_by_task(is_reference)[votes.task] - is_reference
        agreeing = votes.tally(is_reference)[votes.task, votes.label] - is_reference
        score, counts = divide(agreeing, met), met > 0
    table = pd.DataFrame(
        {
            "worker": ids,
            "is_reference": checks.is_reference,
            "n": votes.sum_by_worker(counts),
            "n_right": votes.sum_by_worker(score),
        }
    )
    table = table[table["n"] >= _FEWEST_ANSWERS]
    table = table.nlargest(_N_WORKERS, ["is_reference", "n"])
    low, high = _interval(table["n_right"], table["n"])
    table = table.assign(value=table["n_right"] / table["n"], low=low, high=high)
    return table.sort_values("value", ascending=False).to_dict("records")
