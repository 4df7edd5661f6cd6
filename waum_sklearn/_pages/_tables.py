"""The numbers on the page. Every list is cut to a fixed length."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .._data._answers import Answers
from .._reports import _diagnostics
from .._reports._diagnostics import Checks
from .._reports._layout import class_order, is_scale
from .._reports._selection import crowd_accuracy, most_confused_classes, with_reasons
from .._reports._summary import FitSummary
from .._utils._arrays import divide

_N_CLASSES = 20
_N_MATRIX_CLASSES = 12
_N_PAIRS = 8
_N_WORKERS = 15
_N_WEAKEST = 3
_N_GRID_WORKERS = 30

_N_WORKERS, _FEWEST_ANSWERS = 20, 10
_TASKS_PER_DOT, _MOST_DOTS = 25, 10
_TICKS = [0, 25, 50, 75, 100]


def totals(answers: Answers, tasks: pd.DataFrame) -> dict[str, Any]:
    """Count what was read, and how far the answers agree."""
    votes = answers.votes
    n_answers, by_worker = votes.n_answers, np.bincount(votes.worker)
    most_votes = _diagnostics.most_votes(votes)
    sources = tasks["source"].value_counts()
    return {
        "tasks": votes.n_tasks,
        "answered": np.count_nonzero(n_answers),
        "answers": len(votes),
        "workers": np.count_nonzero(by_worker),
        "classes": votes.n_classes,
        "labelled": np.count_nonzero(votes.is_labelled),
        "gold": sources.get("gold", 0),
        "model": sources.get("model", 0),
        "single": np.sum(n_answers == 1),
        "unanimous": np.sum((n_answers > 1) & (most_votes == n_answers)),
        "disputed": np.sum(most_votes < n_answers),
        "answers_per_task": _spread(n_answers),
        "answers_per_worker": _spread(by_worker),
    }


def _spread(counts: np.ndarray) -> list[int]:
    return np.quantile(counts[counts > 0], [0, 0.5, 1], method="lower").tolist()


def count_confusion(answers: Answers, label: np.ndarray) -> np.ndarray:
    """Count the answers by their task's label (rows) and by the class they give."""
    votes = answers.votes
    cells = label[votes.task] * votes.n_classes + votes.label
    return np.bincount(cells, minlength=votes.n_classes**2).reshape(votes.n_classes, -1)


def classes(
    summary: FitSummary, tasks: pd.DataFrame, label: np.ndarray, confusion: np.ndarray
) -> list[dict[str, Any]]:
    """Describe the classes that lost the most tasks, and then the largest."""
    answers = summary.answers
    n_classes = len(answers.classes)
    answered = answers.votes.n_answers > 0
    pruned = tasks["pruned"].to_numpy() if "pruned" in tasks else []
    table = pd.DataFrame(
        {
            "name": answers.classes,
            "n_tasks": np.bincount(label[answered], minlength=n_classes),
            "n_pruned": np.bincount(label[pruned], minlength=n_classes),
            "agreement": divide(confusion.diagonal(), confusion.sum(axis=1)),
        }
    )
    shown = table.nlargest(_N_CLASSES, ["n_pruned", "n_tasks"])
    shown = shown.sort_values("n_tasks", ascending=False, kind="stable")
    return in_class_order(shown, shown["name"], summary).to_dict("records")


def in_class_order(
    table: pd.DataFrame, names: Iterable[Any], summary: FitSummary
) -> pd.DataFrame:
    """Sort a table of classes if they are a scale, and else leave it as it is."""
    if not is_scale(summary):
        return table
    scale = summary.answers.classes[class_order(summary)]
    rank = {name: position for position, name in enumerate(scale)}
    return table.iloc[np.argsort([rank.get(name, len(rank)) for name in names])]


def confused_pairs(answers: Answers, confusion: np.ndarray) -> list[dict[str, Any]]:
    """List the most frequent ways in which an answer differs from the label."""
    label, given = np.nonzero(confusion)
    pairs = pd.DataFrame(
        {
            "label": answers.classes[label],
            "given": answers.classes[given],
            "n_answers": confusion[label, given],
            "share": confusion[label, given] / confusion.sum(axis=1)[label],
        }
    )
    return pairs[label != given].nlargest(_N_PAIRS, "n_answers").to_dict("records")


def confusion_matrix(summary: FitSummary, confusion: np.ndarray) -> dict[str, Any]:
    """Give the shares of the answers, by label, among the most confused classes."""
    shown = most_confused_classes(confusion, _N_MATRIX_CLASSES, class_order(summary))
    totals = confusion.sum(axis=1, keepdims=True)[shown]
    return {
        "names": summary.answers.classes[shown].tolist(),
        "shares": divide(confusion[np.ix_(shown, shown)], totals),
    }


def workers_to_check(
    answers: Answers, workers: pd.DataFrame, spell: Callable[[Any], str]
) -> dict[str, Any]:
    """List the flagged workers who cost the most errors, with the reason for each."""
    flagged = with_reasons(answers, workers, spell).query("to_check")
    shown = flagged.nlargest(_N_WORKERS, "extra_errors")
    return {
        "rows": shown.reset_index().to_dict("records"),
        "n_flagged": len(flagged),
        "share_of_answers": flagged["n_answers"].sum() / len(answers.votes),
    }


def weakest_workers(workers: pd.DataFrame) -> list[dict[str, Any]]:
    """List the few workers who cost the most errors, of those below the crowd."""
    below = workers.query("measured_against != 'nothing' and extra_errors >= 1")
    weakest = below.sort_values(["to_check", "extra_errors"], ascending=False)
    return weakest[:_N_WEAKEST].reset_index().to_dict("records")


def worker_grid(workers: dict[Any, pd.DataFrame]) -> dict[Any, dict[Any, Any]]:
    """Give each of the busiest workers' figures by question, where they were judged."""
    n_answers = pd.concat([one["n_answers"] for one in workers.values()])
    busiest = n_answers.groupby(level=0).sum().nlargest(_N_GRID_WORKERS).index
    grid: dict[Any, dict[Any, Any]] = {worker: {} for worker in busiest}
    for question, table in workers.items():
        table = table.assign(gap=table["estimated_accuracy"] - crowd_accuracy(table))
        is_shown = table.index.isin(busiest) & (table["measured_against"] != "nothing")
        for worker, row in table[is_shown].to_dict("index").items():
            grid[worker][question] = row
    return grid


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
