"""The one EM loop. The posteriors stay with their shards, and only counts leave."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._data._shards import Shards
from .._utils._arrays import row_blocks


class EMShard(Protocol):
    """The steps of EM that run on one shard of the tasks."""

    is_counted: np.ndarray  # marks the tasks by which convergence is judged

    def start(self) -> np.ndarray:
        """Give the first posteriors."""

    def count(self, posterior: np.ndarray) -> Any:
        """Give the expected counts, in a form that adds up across shards."""

    def e_step(self, model: Any, *args: Any) -> np.ndarray:
        """Give the next posteriors."""


class EMResult(NamedTuple):
    """Where EM stopped."""

    model: Any
    posteriors: Shards
    n_iter: int
    converged: bool


def run_em(
    shards: Shards, m_step: Callable[[Any], Any], max_iter: int, tol: float, *args: Any
) -> EMResult:
    """Iterate until the posteriors move by less than `tol`, in mean L1 distance.

    `shards` holds `EMShard`, whose E step also receives `args`.
    """
    # Apart from the shards, so that a cluster need not move those to compare results.
    is_counted = shards.map(attrgetter("is_counted"))
    n_tasks = max(1, is_counted.total(np.count_nonzero))
    posteriors, n_iter, converged = shards.map(lambda shard: shard.start()), 0, False
    while n_iter < max_iter and not converged:
        model = m_step(shards.total(_count, posteriors))
        before, posteriors = posteriors, shards.map(_e_step, model, *args)
        n_iter += 1
        if tol > 0:
            converged = is_counted.total(_distance, before, posteriors) / n_tasks < tol
        del before  # the counts need its memory
    return EMResult(model, posteriors, n_iter, bool(converged))


def _count(shard: EMShard, posterior: np.ndarray) -> Any:
    return shard.count(posterior)


def _e_step(shard: EMShard, *args: Any) -> np.ndarray:
    return shard.e_step(*args)


def _distance(is_counted: np.ndarray, before: np.ndarray, after: np.ndarray) -> float:
    return sum(
        (is_counted[rows] @ np.abs(after[rows] - before[rows])).sum()
        for rows in row_blocks(*after.shape)
    )
