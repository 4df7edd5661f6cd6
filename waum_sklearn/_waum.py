"""The arithmetic of WAUM: trust, the weighted average, pruning and soft labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ._votes import Votes, divide

Trust = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Margins:
    """What step 2 records about each answer."""

    aum: np.ndarray
    pleiss_aum: np.ndarray  # breaks ties
    last_proba: np.ndarray  # answers x classes


def answer_trust(
    proba: np.ndarray, diagonal: np.ndarray, rule: Trust | None
) -> np.ndarray:
    """Step 3: give each answer a weight, by the paper's rule or the user's."""
    if rule is None:
        return np.einsum("ak,ak->a", proba, diagonal)
    trust = np.asarray(rule(proba, diagonal), dtype=np.float64)
    if trust.shape != (len(proba),):
        raise ValueError(
            f"trust returned shape {trust.shape}. It must return one weight per "
            f"answer, shape ({len(proba)},): reduce over axis=1, the classes."
        )
    if not (np.isfinite(trust) & (trust >= 0)).all():
        raise ValueError(
            "trust returned negative, infinite or NaN weights. They weigh an "
            "average, so make them finite and at least 0."
        )
    return trust


def weighted_aum(votes: Votes, aum: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Step 4: average the AUM by task; plainly with no trust, NaN with no answer."""
    plain = divide(votes.sum_by_task(aum), votes.n_answers, np.nan)
    return divide(votes.sum_by_task(trust * aum), votes.sum_by_task(trust), plain)


def prune(
    waum: np.ndarray, tie_break: np.ndarray, alpha: float
) -> tuple[np.ndarray, float]:
    """Step 5: give the mask of the pruned tasks, and the quantile that cuts them."""
    pruned = np.zeros(len(waum), dtype=bool)
    if alpha == 0:
        return pruned, -np.inf
    answered = np.flatnonzero(~np.isnan(waum))
    if len(answered) == 1:
        raise ValueError(
            "Only 1 task has answers, and pruning it would leave nothing to learn "
            "from. Add tasks, or set alpha=0."
        )
    ranking = answered[np.lexsort((tie_break[answered], waum[answered]))]
    pruned[ranking[: math.floor(alpha * (len(answered) - 1)) + 1]] = True
    return pruned, float(np.quantile(waum[answered], alpha))


def weighted_vote(votes: Votes, diagonals: np.ndarray) -> np.ndarray:
    """Step 7: give the soft labels; zeros for a task with no answer."""
    totals = votes.tally(diagonals[votes.worker, votes.label])
    return divide(totals, totals.sum(axis=1, keepdims=True), votes.shares())


def agreement(votes: Votes, predicted: np.ndarray) -> np.ndarray:
    """Give the share of each task's answers that are its `predicted` class."""
    n_equal = votes.sum_by_task(votes.label == predicted[votes.task])
    return divide(n_equal, votes.n_answers)
