"""Krippendorff's alpha, from sums over the answers: no pair of them is visited."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from .._data._answers import Answers, find_classes
from .._data._crowd_labels import CrowdLabels, by_question
from .._data._questions import UNNAMED, each_question, split_table
from .._data._spelling import report_doubtful_classes
from .._data._table import (
    ANONYMOUS,
    checked_labels,
    has_several_questions,
    labelled_rows,
    refuse_dask,
    to_frame,
)
from .._data._votes import Votes
from .._utils._arrays import divide
from .._utils._messages import some, warn
from .._utils._parameters import one_of
from ._intervals import CONFIDENCE, Estimate, join_questions

_LEVEL = one_of("nominal", "ordinal", "interval")


class UndefinedAgreementError(ValueError):
    """The answers hold nothing to compare."""


def krippendorff_alpha(
    answers: Any, level: str = "nominal", *, confidence: float = 0.9
) -> Estimate | pd.DataFrame:
    """Measure how far the answers to a task agree: 1 if always, 0 if as by chance.

    Alpha is ``1 - observed / expected``, the mean distance between two answers to
    one task over that between any two. Tasks with a single worker are left out. A
    worker's repeated answers to a task count as one, and are not compared with each
    other. Anonymous answers each count.

    Parameters
    ----------
    answers : DataFrame, tuple, dict or CrowdLabels
        A DataFrame with the columns `task`, `worker` and `label`, a tuple of three
        such arrays, ``{task: {worker: label}}``, or a `CrowdLabels`.
    level : {"nominal", "ordinal", "interval"}, default="nominal"
        The distance between two labels: 1 if they differ, or the squared difference
        of their ranks among the answers, or that of their values. The last two take
        numbers, numbers spelled as text, or an ordered Categorical.
    confidence : float, default=0.9
        The level of the interval, which is for other tasks like these, answered by
        the same crowd.

    Returns
    -------
    Estimate or DataFrame
        Alpha, with its interval. Answers to several questions give a row for each, with
        the columns `value`, `low` and `high`; these are NaN where alpha is undefined.

    Raises
    ------
    ValueError
        If no task has answers of two workers, or if all such answers are the same.

    Examples
    --------
    >>> answers = {
    ...     "a": {"w1": "cat", "w2": "cat"},
    ...     "b": {"w1": "dog", "w2": "dog"},
    ...     "c": {"w1": "cat", "w2": "dog"},
    ... }
    >>> round(krippendorff_alpha(answers).value, 2)
    0.44
    """
    _LEVEL.check(level=level)
    CONFIDENCE.check(confidence=confidence)
    refuse_dask(answers, "the answers")
    if isinstance(answers, CrowdLabels):
        parts: dict[Any, Any] = by_question(answers)
    elif has_several_questions(answers):
        parts = split_table(answers)
    else:
        parts = {UNNAMED: answers}

    def measure(question: Any) -> Estimate:
        try:
            return agreement(*_read(parts[question], level), level, confidence)
        except UndefinedAgreementError as error:
            if question == UNNAMED:
                raise
            warn(str(error))
            return Estimate(np.nan, np.nan, np.nan)

    return join_questions(each_question(measure, parts))


def _read(answers: Any, level: str) -> tuple[Votes, pd.Index, np.ndarray | None]:
    """Give the votes, the workers' ids and, unless nominal, each class's value."""
    if isinstance(answers, Answers):
        table, order = answers.to_frame(), answers.order
    else:
        # Encoding would refuse tables that are too large to fit, but not to measure.
        table = labelled_rows(to_frame(answers))
        dtype = table["label"].dtype
        order = dtype.categories if getattr(dtype, "ordered", False) else None
    is_continuous = level != "nominal" and table["label"].dtype.kind == "f"
    labels = table["label"] if is_continuous else checked_labels(table)
    label, classes = pd.factorize(labels)
    task, tasks = pd.factorize(table["task"])
    worker, workers = pd.factorize(table["worker"])
    values = None if level == "nominal" else _values(np.asarray(classes), order, level)
    if not is_continuous:
        report_doubtful_classes(answers, np.asarray(classes))
    votes = Votes(task, worker, label, len(tasks), len(workers), len(classes))
    return votes, workers, values


def _values(classes: np.ndarray, order: Any, level: str) -> np.ndarray:
    numbers = pd.to_numeric(classes, errors="coerce").astype(float)
    invalid = ~np.isfinite(numbers)
    if order is not None and (level == "ordinal" or invalid.any()):
        return find_classes(classes, np.array(order, dtype=object)).astype(float)
    if invalid.any():
        raise ValueError(
            f"level is {level!r}, but the labels {some(classes[invalid])} are not "
            "numbers. Correct them, or give their order with pd.Categorical(labels, "
            "categories=[...], ordered=True)."
        )
    return numbers


def agreement(
    votes: Votes, workers: pd.Index, values: Any, level: str, confidence: float = 0.9
) -> Estimate:
    """Give alpha with its interval. `values` places the classes, unless nominal."""
    label = votes.label
    if values is not None:
        values, merged = np.unique(values, return_inverse=True)
        label = merged[label]
    shares, of_task = _worker_shares(votes, label, workers)
    tally = of_task @ shares
    given = np.flatnonzero(tally.sum(axis=0))
    tally, shares = tally[:, given], shares[:, given]
    sizes, totals = of_task.sum(axis=1), tally.sum(axis=0)
    if len(given) < 2:
        reason = (
            "the answers to compare are all the same"
            if len(sizes)
            else "no task has two answers by different workers"
        )
        raise UndefinedAgreementError(
            f"The workers' agreement is undefined, because {reason}."
        )

    if level == "ordinal":
        values = totals.cumsum() - totals / 2
    elif values is not None:
        values = values[given] - values[given[0]]  # Large values would lose digits.
    n = sizes.sum()
    if values is None:
        from_class, farthest = n - totals, 1.0
    else:
        values = values - values @ totals / n
        from_class, farthest = n * values**2 + totals @ values**2, np.ptp(values) ** 2

    # Per task, the summed distances from its answers to each other, and to all. Those
    # between one worker's repeated answers do not count.
    own = of_task @ _distances_within(shares, values)
    within = (_distances_within(tally, values) - own).clip(min=0)
    to_all = tally @ from_class - own
    observed = within / (sizes - 1)
    ratio = (n - 1) * observed.sum() / to_all.sum()  # 1 - alpha
    if len(sizes) == 1:
        return Estimate(float(1 - ratio), -1.0, 1.0)

    # The jackknife: the same ratio without each task in turn.
    expected = to_all.sum() - 2 * to_all + within
    expected[expected < 1e-9 * to_all.sum()] = 0
    without = divide((n - sizes - 1) * (observed.sum() - observed), expected, 1.0)
    variance = (len(sizes) - 1) * without.var()

    # The variance is taken as proportional to the ratio, like a count's. One added
    # answer that disagrees most keeps it positive when all the answers agree.
    dissent = 2 * (n - 1) * farthest / to_all.sum()
    slope = (variance + dissent**2) / (ratio + dissent)
    t_squared = stats.t.isf((1 - confidence) / 2, len(sizes) - 1) ** 2
    shift = t_squared * slope / 2
    margin = np.sqrt(shift * (2 * ratio + shift))

    # A sample may also lack the few tasks on which all agree on a rare class. As in
    # Wilson's interval, the upper end allows for t squared of them.
    unseen = t_squared * sizes.mean()
    gain = 1 - (1 + unseen / n) / (1 + 2 * unseen * from_class.max() / to_all.sum())
    fall = min(np.hypot(margin - shift, ratio * max(gain, 0)), ratio)
    ratios = ratio, ratio + shift + margin, ratio - fall
    return Estimate(*np.clip(1 - np.array(ratios), -1, 1).tolist())


def _worker_shares(
    votes: Votes, label: np.ndarray, workers: pd.Index
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Give a row of class shares per task and worker, and the rows of each task.

    Only the tasks with several workers are listed.
    """
    task = votes.task
    row = votes.sources(workers.isin([ANONYMOUS]), np.arange(len(workers)))
    weight = 1 / np.bincount(row)[row]
    shares = sparse.csr_array((weight, (row, label)))
    of_task = sparse.csr_array((np.ones(len(row), bool), (task, row))).astype(float)
    return shares, of_task[np.flatnonzero(of_task.sum(axis=1) > 1)]


def _distances_within(tally: sparse.csr_array, values: np.ndarray | None) -> np.ndarray:
    """Sum the distances between the answers that each row of `tally` counts."""
    sizes = tally.sum(axis=1)
    if values is None:
        return sizes**2 - tally.power(2).sum(axis=1)
    return 2 * (sizes * (tally @ values**2) - (tally @ values) ** 2)
