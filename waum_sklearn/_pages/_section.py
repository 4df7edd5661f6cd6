"""The tables and charts of the report page, for one question.

Every list is cut to a fixed length. Positions are in percent of the plotting area.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from .._reports import _layout
from .._reports._content import data_url, look_up
from .._reports._findings import Checks, Cut
from .._reports._summary import FitSummary
from .._reports._workers import jeffreys, mean_accuracy, with_reasons
from .._utils._arrays import divide
from ..metrics._intervals import Estimate
from ._quality import Quality

_N_CLASSES = 20
_N_SHARES = 12
_MATRIX_SIZE = 12
_N_PAIRS = 8
_N_TO_CHECK = 15
_N_SCORED, _FEWEST_ANSWERS = 20, 10  # workers, and their answers on checked tasks
_TASKS_PER_DOT, _MOST_DOTS = 25, 10
_N_EXACT_DOTS = 1_000
_GRID = 2  # percent
_WHOLE_WIDTH = 1_000
# A name wraps after punctuation, and within a word only if that is over 16 letters:
# two such fit side by side on a phone.
_WORD_WIDTH = 16
_WORD = re.compile(r"\s*(?:\S{1,16}?(?:[_./…-]|(?!\S))|\S{1,16}|$)")


class Names:
    """Writes ids or classes as HTML, short but distinct, and notes those it cuts."""

    def __init__(self, names: Iterable[Any], width: int, cut: dict[str, str]) -> None:
        self.short, self.width, self.cut = _layout.short_names(names, width), width, cut

    def __call__(self, name: Any) -> Markup:
        # <bdi> keeps a right-to-left name from reordering its sentence.
        short = self.short.get(name) or _layout.shorten(name, self.width)
        if len(short) <= _WORD_WIDTH:
            return Markup("<bdi>{}</bdi>").format(short)
        whole = _layout.shorten(name, _WHOLE_WIDTH)
        if short != whole:
            self.cut[short] = whole
        parts = Markup("<wbr>").join(_WORD.findall(short))
        return Markup('<bdi title="{}">{}</bdi>').format(whole, parts)


def describe_fit(
    summary: FitSummary, quality: Quality, texts: Any, images: Any, n_cards: int
) -> dict[str, Any]:
    """Give the variables of fit.html, and of the templates that it includes."""
    answers, classes = summary.answers, summary.answers.classes.tolist()
    whole_names: dict[str, str] = {}
    name = Names(classes, 40, whole_names)
    workers = with_reasons(answers, summary.workers(), lambda c: f"<b>{name(c)}</b>")
    to_check = workers.query("to_check").nlargest(_N_TO_CHECK, "extra_errors")
    truth = summary.checks and _truth(summary.checks, answers.workers.to_flat_index())
    named = [*to_check.index, *(truth["workers"].index if truth else ())]
    ambiguous = summary.most_ambiguous(n_cards)
    cards = ambiguous.to_dict("records")
    for task, card in zip(ambiguous.index, cards, strict=True):
        card.update(id=task, text=look_up(texts, task), image=data_url(images, task))
    confusion, shares = _count_confusion(summary), quality.shares
    if shares is not None:
        shares = _by_scale(shares.head(_N_SHARES), summary)
    warnings = [*summary.warnings, *quality.warnings]
    return {
        "warnings": warnings,
        "remarks": [text for text in summary.remarks() if text not in warnings],
        "quality": quality,
        "shares": shares,
        "totals": _totals(summary, workers),
        "classes": _class_sizes(summary, confusion),
        "pairs": _confused_pairs(answers.classes, confusion),
        "matrix": _matrix(summary, confusion),
        "truth": truth,
        "pruning": summary.cut and _histogram(summary.cut),
        "trial": summary.cut and summary.cut.trial,
        "cards": cards,
        "to_check": to_check,
        "scatter": _scatter(workers),
        "crowd_accuracy": mean_accuracy(workers),
        "name": name,
        "brief_name": Names(classes, 24, whole_names),
        "task_name": Names(ambiguous.index, 60, {}),
        "worker_name": Names(named, 40, whole_names),
        "whole_names": whole_names,
    }


def _totals(summary: FitSummary, workers: pd.DataFrame) -> dict[str, Any]:
    """Count what was read, how far the answers agree, and the workers to check."""
    votes, most_votes = summary.answers.votes, summary.most_votes()
    n_answers, flagged = votes.n_answers, workers.query("to_check")
    return {
        "tasks": votes.n_tasks,
        "answered": np.count_nonzero(n_answers),
        "labelled": votes.is_labelled.sum(),
        "gold": votes.is_gold.sum(),
        "single": np.sum(n_answers == 1),
        "unanimous": np.sum((n_answers > 1) & (most_votes == n_answers)),
        "disputed": np.sum(most_votes < n_answers),
        "classes": votes.n_classes,
        "workers": len(workers),
        "judged": np.sum(workers["measured_against"] != "nothing"),
        "flagged": len(flagged),
        "answers": len(votes),
        "flagged_answers": flagged["n_answers"].sum(),
        "answers_per_task": _spread(n_answers[n_answers > 0]),
        "answers_per_worker": _spread(workers["n_answers"]),
    }


def _spread(counts: Any) -> list[int]:
    return np.quantile(counts, [0, 0.5, 1], method="lower").tolist()


def _count_confusion(summary: FitSummary) -> np.ndarray:
    """Count the answers by their task's label (rows) and by the class they give."""
    votes = summary.answers.votes
    cells = votes.flat_cells(summary.label[votes.task])
    return np.bincount(cells, minlength=votes.n_classes**2).reshape(votes.n_classes, -1)


def _class_sizes(summary: FitSummary, confusion: np.ndarray) -> pd.DataFrame:
    """Describe the classes that lost the most tasks, and then the largest."""
    answers, label, n_classes = summary.answers, summary.label, len(confusion)
    columns = {
        "n_tasks": np.bincount(label[answers.votes.n_answers > 0], minlength=n_classes),
        "n_pruned": np.bincount(label[summary.pruned], minlength=n_classes),
        "agreement": divide(confusion.diagonal(), confusion.sum(axis=1)),
    }
    table = pd.DataFrame(columns, answers.classes)
    shown = table.nlargest(_N_CLASSES, ["n_pruned", "n_tasks"])
    shown = shown.sort_values("n_tasks", ascending=False, kind="stable")
    return _by_scale(shown, summary)


def _confused_pairs(classes: np.ndarray, confusion: np.ndarray) -> list[dict[str, Any]]:
    """List the most frequent ways in which an answer differs from the label."""
    label, given = np.nonzero(confusion)
    pairs = pd.DataFrame({"label": classes[label], "given": classes[given]})
    pairs["n_answers"] = confusion[label, given]
    pairs["share"] = pairs["n_answers"] / confusion.sum(axis=1)[label]
    return pairs[label != given].nlargest(_N_PAIRS, "n_answers").to_dict("records")


def _matrix(summary: FitSummary, confusion: np.ndarray) -> dict[str, Any]:
    """Give the shares of the answers, by label, among the most confused classes."""
    order = summary.class_order()
    shown = _layout.most_confused_classes(confusion, _MATRIX_SIZE, order)
    shares = divide(confusion[np.ix_(shown, shown)], confusion.sum(axis=1)[shown, None])
    return {"names": summary.answers.classes[shown].tolist(), "shares": shares}


def _by_scale(table: pd.DataFrame, summary: FitSummary) -> pd.DataFrame:
    """Sort a table of classes if they are ratings or numbers, and else leave it."""
    classes = summary.answers.classes[summary.class_order()]
    numbers = pd.to_numeric(pd.Series(map(str, classes)), errors="coerce")
    if summary.scale is None and numbers.hasnans:
        return table
    rank = {name: position for position, name in enumerate(classes)}
    return table.iloc[np.argsort([rank.get(name, len(rank)) for name in table.index])]


def _truth(checks: Checks, workers: pd.Index) -> dict[str, Any]:
    """Score the labels before and after the correction, and the workers."""
    confidence = checks.beliefs[np.arange(len(checks.label)), checks.label]
    return {
        "n_tasks": len(checks.tasks),
        "has_reference": checks.is_reference.any(),
        "before": _reliability(checks, checks.first_label, checks.first_confidence),
        "after": _reliability(checks, checks.label, confidence),
        "workers": _score_workers(checks, workers),
        "x_ticks": [(tick, f"{tick}%") for tick in range(0, 101, 25)],
        "y_ticks": [(100 - tick, f"{tick}%") for tick in range(0, 101, 25)],
    }


def _reliability(
    checks: Checks, label: np.ndarray, confidence: np.ndarray
) -> dict[str, Any]:
    """Give the accuracy and the confidence, overall and in bins of equal size."""
    is_right = checks.truth[np.arange(len(label)), label]
    n_dots = np.clip(len(label) // _TASKS_PER_DOT, 1, _MOST_DOTS)
    bins = np.array_split(np.argsort(confidence, kind="stable"), n_dots)
    x = [round(100 * confidence[tasks].mean(), 1) for tasks in bins]
    y = [round(100 - 100 * is_right[tasks].mean(), 1) for tasks in bins]
    return {
        "accuracy": Estimate(*jeffreys(is_right.mean(), len(label))),
        "confidence": confidence.mean(),
        "dots": list(zip(x, y, strict=True)),
    }


def _score_workers(checks: Checks, ids: pd.Index) -> pd.DataFrame:
    """Score the busiest workers on the checked tasks, the best first.

    With reference workers, the score is the agreement with one of them, never with
    oneself. So a model and a person are measured alike.
    """
    votes, is_reference = checks.votes, checks.is_reference[checks.votes.worker]
    score, is_scored = checks.truth[votes.task, votes.label], np.ones(len(votes))
    if is_reference.any():
        n_met = votes.sum_by_task(is_reference)[votes.task] - is_reference
        n_alike = votes.tally(is_reference)[votes.task, votes.label] - is_reference
        score, is_scored = divide(n_alike, n_met), n_met > 0
    n = votes.sum_by_worker(is_scored)
    value = divide(votes.sum_by_worker(score), n)
    table = pd.DataFrame({"is_reference": checks.is_reference, "n": n}, ids)
    table["value"], table["low"], table["high"] = jeffreys(value, n)
    table = table[n >= _FEWEST_ANSWERS].nlargest(_N_SCORED, ["is_reference", "n"])
    return table.sort_values("value", ascending=False)


@dataclass(frozen=True)
class _Axis:
    """A linear scale, from its value at 0% to its value at 100%."""

    start: float
    stop: float

    def __call__(self, value: Any) -> Any:
        return np.round(100 * (value - self.start) / (self.stop - self.start), 2)

    def ticks(self, style: str, min_step: float = 0) -> list[tuple[float, str]]:
        """Give the positions and labels of up to 7 round values."""
        low, high = sorted([self.start, self.stop])
        rough = max((high - low) / 6, min_step)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(m * unit for m in (1, 2, 5, 10) if m * unit >= rough)
        values = step * np.arange(math.ceil(low / step - 1e-9), high / step + 1e-9)
        return [(self(value), format(value, style)) for value in values]


def _histogram(cut: Cut) -> dict[str, Any]:
    """Lay out the kept tasks' bars on top of the pruned tasks'."""
    edges, threshold = _layout.waum_bins(cut.waum, cut.threshold)
    tasks = pd.DataFrame({"waum": cut.waum, "pruned": cut.pruned})
    n_kept, n_pruned = _layout.count_in_bins(tasks, edges)
    x, y = _Axis(edges[0], edges[-1]), _Axis(1.05 * (n_kept + n_pruned).max(), 0)
    bars = x(edges[:-1]), y(n_kept + n_pruned), y(n_pruned), n_kept, n_pruned
    return {
        "n_pruned": n_pruned.sum(),
        "threshold": threshold,
        "cut": None if threshold is None else x(threshold),
        "bars": list(zip(*bars, strict=True)),
        "x_ticks": x.ticks("zg"),
        "y_ticks": y.ticks(",.0f", min_step=1),
    }


def _scatter(workers: pd.DataFrame) -> dict[str, Any]:
    """Lay out the workers by number of answers and accuracy."""
    counts, accuracy = workers["n_answers"], workers["estimated_accuracy"]
    if is_log := _layout.needs_log_scale(counts):
        counts = np.log10(counts)
        x = _Axis(counts.min() - 0.1, counts.max() + 0.25)
        round_counts = [m * 10**e for e in range(math.ceil(x.stop)) for m in (1, 3)]
        x_ticks = [(x(math.log10(count)), f"{count:,}") for count in round_counts]
    else:
        x = _Axis(0, 1.1 * counts.max())
        x_ticks = x.ticks(",.0f", min_step=1)
    y = _Axis(1, min(math.floor(5 * accuracy.min()) / 5, 0.6))
    dots = workers[["to_check"]].assign(x=x(counts), y=y(accuracy))
    if len(dots) > _N_EXACT_DOTS:
        # Dots that would overlap merge, which bounds the size of the page.
        dots[["x", "y"]] = _GRID * (dots[["x", "y"]] / _GRID).round()
        dots = dots.drop_duplicates()
    return {
        "dots": dots.sort_values("to_check", kind="stable").to_dict("records"),
        "crowd": y(mean_accuracy(workers)),
        "is_log": is_log,
        "x_ticks": [tick for tick in x_ticks if 0 <= tick[0] <= 100],
        "y_ticks": y.ticks(".0%"),
    }
