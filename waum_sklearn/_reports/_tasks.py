"""The table of tasks: each label, its confidence, and where to ask again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._data._answers import Answers
from .._data._questions import stack
from .._data._votes import Votes
from .._utils._arrays import divide, row_blocks


def task_report(
    answers: Answers,
    probas: np.ndarray,
    posterior: np.ndarray,
    accuracy: float,
    ratings: np.ndarray | None,
    **pruning: np.ndarray,
) -> pd.DataFrame:
    """Give one row per task. `probas` are the soft labels, `accuracy` the crowd's."""
    more = {"relabel_priority": _relabel_priority(posterior, accuracy), **pruning}
    tasks, classes, votes = answers.tasks, answers.classes, answers.votes
    return prediction_report(tasks, classes, votes, probas, posterior, ratings, **more)


def prediction_report(
    tasks: pd.Index,
    classes: np.ndarray,
    votes: Votes,
    probas: np.ndarray,
    posterior: np.ndarray,
    ratings: np.ndarray | None,
    **more: np.ndarray,
) -> pd.DataFrame:
    """Give the columns that the tasks of a later batch have too, and `more`."""
    sources = np.array(["gold", "crowd", "model"], dtype=object)
    columns = {
        "label": classes[probas.argmax(axis=1)],
        "confidence": posterior[np.arange(len(probas)), probas.argmax(axis=1)],
        "runner_up": classes[_runner_up(probas, posterior)],
        **more,
        "n_answers": votes.n_answers,
        "source": sources[np.select([votes.is_gold, votes.n_answers > 0], [0, 1], 2)],
    }
    if ratings is not None:
        columns["expected"] = probas @ ratings
    return pd.DataFrame(columns, tasks.rename("task") if tasks.nlevels == 1 else tasks)


def _runner_up(probas: np.ndarray, tie_break: np.ndarray) -> np.ndarray:
    """Give each task's second class; among equals, the highest in `tie_break`."""
    second = np.empty(len(probas), dtype=np.intp)
    for rows in row_blocks(*probas.shape):
        rest = probas[rows].copy()
        rest[np.arange(len(rest)), rest.argmax(axis=1)] = -1
        is_best = rest == rest.max(axis=1, keepdims=True)
        second[rows] = np.where(is_best, tie_break[rows], -1).argmax(axis=1)
    return second


def _relabel_priority(posterior: np.ndarray, accuracy: float) -> np.ndarray:
    """Give the expected fall in Gini impurity from one more answer of this accuracy."""
    gain = np.empty(len(posterior))
    error = (1 - accuracy) / max(posterior.shape[1] - 1, 1)
    for rows in row_blocks(*posterior.shape):
        proba = posterior[rows]
        purity = (proba**2).sum(axis=1, keepdims=True)
        # For each possible answer: its chance, and the squared joint probabilities.
        chance = error + (accuracy - error) * proba
        squares = error**2 * purity + (accuracy**2 - error**2) * proba**2
        gain[rows] = divide(squares, chance).sum(axis=1) - purity[:, 0]
    return np.where(posterior.max(axis=1) < 1, gain.clip(min=0), 0)


def label_precision(probas: np.ndarray, posterior: np.ndarray) -> np.ndarray:
    """Estimate by class how often soft labels are right, as a smoothed slope."""
    n_right = (probas * posterior).sum(axis=0)
    return ((n_right + 1) / ((probas**2).sum(axis=0) + 1)).clip(max=1)


def discounted(probas: np.ndarray, precision: np.ndarray | None) -> np.ndarray:
    """Give posteriors, from the predictions of labels that have this `precision`."""
    if precision is None:
        return probas
    wrong = probas * (1 - precision)
    to_others = wrong.sum(axis=1, keepdims=True) - wrong
    return probas - wrong + to_others / max(len(precision) - 1, 1)


def stack_tasks(reports: Mapping[Any, pd.DataFrame], tasks: pd.Index) -> pd.DataFrame:
    """Join the questions' task reports, with the rows of one task together."""
    table = stack(reports, tasks)
    # Where nobody varied, there is no second class, and nothing was pruned.
    table["runner_up"] = table["runner_up"].where(table["runner_up"] != table["label"])
    if "pruned" in table:
        table["pruned"] = table["pruned"].eq(True)
    return table
