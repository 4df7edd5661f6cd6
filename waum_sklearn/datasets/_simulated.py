"""Simulated crowds, for examples and tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .._utils._parameters import COUNT, is_count, is_in_range, require

# The range of the chance that a worker of each kind knows an easy task's class.
_SKILL = {
    "expert": (0.9, 0.98),
    "average": (0.65, 0.85),
    "confused": (0.5, 0.7),
    "random": (0.0, 0.0),
    "constant": (0.0, 0.0),
}
_KINDS = {"expert": 4, "average": 10, "confused": 3, "random": 2, "constant": 1}


def make_crowd(
    y: Any,
    *,
    n_workers: int = 20,
    answers_per_task: int = 5,
    kinds: Mapping[str, float] | None = None,
    difficulty: Any = 0.0,
    return_workers: bool = False,
    random_state: int | np.random.RandomState | None = None,
) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
    """Simulate the answers of workers of uneven skill to tasks of known class.

    A worker either knows a task's class or guesses. An "expert" knows 90 to 98%
    of the time and an "average" worker 65 to 85%, and both guess at random. A
    "confused" worker knows 50 to 70% of the time, and otherwise gives the next
    class in sorted order. A "random" worker always guesses, and a "constant" one
    always gives the same class.

    Parameters
    ----------
    y : array-like of shape (n_tasks,)
        The true classes. The task ids are the index of a Series, or else 0 to
        ``n_tasks - 1``.
    n_workers : int, default=20
        The size of the crowd.
    answers_per_task : int, default=5
        The number of different workers, drawn at random, who answer each task.
    kinds : dict, default=None
        The relative number of workers of each kind. None is ``{"expert": 4,
        "average": 10, "confused": 3, "random": 2, "constant": 1}``.
    difficulty : float or array-like of shape (n_tasks,), default=0.0
        In [0, 1]. Every worker's chance of knowing is multiplied by one minus this.
    return_workers : bool, default=False
        Whether to describe the workers too.
    random_state : int, RandomState instance or None, default=None
        Seeds the simulation.

    Returns
    -------
    answers : DataFrame
        The columns `task`, `worker` and `label`.
    workers : DataFrame
        Only with `return_workers`. Indexed by worker: the `kind`, and the
        `accuracy` of their answers.

    Examples
    --------
    >>> from waum_sklearn.datasets import make_crowd
    >>> make_crowd(["cat", "dog"], answers_per_task=3, random_state=0).shape
    (6, 3)
    """
    COUNT.check(n_workers=n_workers)
    require(
        is_count(answers_per_task) and answers_per_task <= n_workers,
        "answers_per_task",
        answers_per_task,
        f"an integer from 1 to n_workers, {n_workers}",
    )
    check_classification_targets(labels := column_or_1d(y))
    classes, truth = np.unique(labels, return_inverse=True)
    ids = y.index if isinstance(y, pd.Series) else pd.RangeIndex(len(truth))
    ease = 1 - np.asarray(difficulty, dtype=float)
    require(
        ease.shape in ((), truth.shape) and bool(np.all((ease >= 0) & (ease <= 1))),
        "difficulty",
        difficulty,
        "a number in [0, 1], or one per task",
    )
    rng = check_random_state(random_state)

    kind = rng.permutation(_assign_kinds(_KINDS if kinds is None else kinds, n_workers))
    skill = rng.uniform(*np.array([_SKILL[name] for name in kind]).T)
    favourite = rng.randint(len(classes), size=n_workers)
    task = np.arange(len(truth)).repeat(answers_per_task)
    worker = _draw_workers(len(truth), n_workers, answers_per_task, rng).ravel()

    guess = np.select(
        [(kind == "confused")[worker], (kind == "constant")[worker]],
        [(truth[task] + 1) % len(classes), favourite[worker]],
        default=rng.randint(len(classes), size=len(task)),
    )
    chance = skill[worker] * np.broadcast_to(ease, truth.shape)[task]
    label = np.where(rng.random_sample(len(task)) < chance, truth[task], guess)

    digits = len(str(n_workers - 1))
    names = pd.Index([f"w{j:0{digits}}" for j in range(n_workers)], name="worker")
    answers = pd.DataFrame(
        {"task": ids[task], "worker": names[worker], "label": classes[label]}
    )
    if not return_workers:
        return answers
    accuracy = pd.Series(label == truth[task]).groupby(answers["worker"]).mean()
    return answers, pd.DataFrame({"kind": kind}, names).assign(accuracy=accuracy)


def _assign_kinds(kinds: Mapping[str, float], n_workers: int) -> np.ndarray:
    require(
        isinstance(kinds, Mapping)
        and all(name in _SKILL and is_in_range(n, 0) for name, n in kinds.items())
        and sum(kinds.values()) > 0,
        "kinds",
        kinds,
        f"a dict from some of {list(_SKILL)} to weights >= 0, not all 0",
    )
    bounds = np.cumsum(list(kinds.values())) / sum(kinds.values())
    midpoints = (np.arange(n_workers) + 0.5) / n_workers
    return np.array(list(kinds))[np.searchsorted(bounds, midpoints)]


def _draw_workers(
    n_tasks: int, n_workers: int, size: int, rng: np.random.RandomState
) -> np.ndarray:
    """Draw without replacement for all tasks at once, by Floyd's algorithm."""
    drawn = np.empty((n_tasks, size), dtype=np.intp)
    for column, largest in enumerate(range(n_workers - size, n_workers)):
        candidate = rng.randint(largest + 1, size=n_tasks)
        taken = (drawn[:, :column] == candidate[:, None]).any(axis=1)
        drawn[:, column] = np.where(taken, largest, candidate)
    return drawn
