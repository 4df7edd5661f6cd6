"""Choose the tasks to prune."""

import math

import numpy as np
import pandas as pd

from .._data._answers import Answers
from .._data._votes import Votes
from .._utils._messages import cure, some, warn

_FEWEST_TO_TELL = 3  # a class may lose fewer tasks by chance


def prune(
    votes: Votes,
    labels: np.ndarray,
    waum: np.ndarray,
    tie_break: np.ndarray,
    alpha: float,
    by: str,
) -> tuple[np.ndarray, float | np.ndarray]:
    """Give the mask of the pruned tasks, and the quantile or quantiles that cut them.

    `labels` holds each task's class before pruning.
    """
    answered = votes.n_answers > 0
    if alpha > 0 and answered.sum() == 1 and not votes.is_gold[answered].any():
        raise ValueError(
            "Only 1 task has answers, and pruning it would leave nothing to learn "
            "from. " + cure("Add tasks, or set {}.", alpha=0)
        )
    pruned = np.zeros(votes.n_tasks, dtype=bool)

    def cut(tasks: np.ndarray) -> float:
        if alpha == 0 or len(tasks) < 2:
            return -np.inf
        ranking = tasks[np.lexsort((tie_break[tasks], waum[tasks]))]
        size = math.floor(alpha * (len(tasks) - 1)) + 1
        if by == "auto":
            n_tasks = np.bincount(labels[votes.is_labelled], minlength=votes.n_classes)
            place = pd.Series(ranking).groupby(labels[ranking]).cumcount().to_numpy()
            ranking = ranking[place < _most_to_lose(n_tasks, size)[labels[ranking]]]
        pruned[ranking[:size]] = True
        return float(waum[ranking[:size]].max(initial=np.quantile(waum[tasks], alpha)))

    tasks = np.flatnonzero(answered & ~votes.is_gold)
    if by == "class":
        ends = np.bincount(labels[tasks], minlength=votes.n_classes).cumsum()
        tasks = tasks[np.argsort(labels[tasks], kind="stable")]
        return pruned, np.array([cut(part) for part in np.split(tasks, ends[:-1])])
    return pruned, cut(tasks)


def _most_to_lose(n_tasks: np.ndarray, n_pruned: int) -> np.ndarray:
    """Give how many tasks each class may lose before that is far more than its share.

    That is a tenth of them, or five times the overall rate, but never over half
    unless the overall rate is.
    """
    rate = n_pruned / n_tasks.sum()
    most = np.maximum(n_tasks * max(0.1, 5 * rate), _FEWEST_TO_TELL - 1)
    return np.minimum(most, n_tasks * max(0.5, rate)).astype(int)


def takes_most_of_a_class(votes: Votes, labels: np.ndarray, pruned: np.ndarray) -> bool:
    """Tell whether a cut falls on over half of the tasks of some class."""
    n_pruned, n_tasks = _counts_by_class(votes, labels, pruned)
    return bool(((n_pruned >= _FEWEST_TO_TELL) & (2 * n_pruned > n_tasks)).any())


def warn_of_lost_classes(
    answers: Answers, labels: np.ndarray, pruned: np.ndarray
) -> None:
    """Warn when one cut for all the classes falls on a few of them."""
    n_pruned, n_tasks = _counts_by_class(answers.votes, labels, pruned)
    if (lost := n_pruned > _most_to_lose(n_tasks, pruned.sum())).any():
        warn(
            "Pruning took far more than their share of the tasks of the classes "
            f"{some(answers.classes[lost])}: {n_pruned[lost].sum():,} of their "
            f"{n_tasks[lost].sum():,}. "
            + cure("Set {} to spare them, or prune less with {alpha}.", prune_by="auto")
        )


def _counts_by_class(
    votes: Votes, labels: np.ndarray, pruned: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return (
        np.bincount(labels[pruned], minlength=votes.n_classes),
        np.bincount(labels[votes.is_labelled], minlength=votes.n_classes),
    )
