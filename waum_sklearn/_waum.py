"""The arithmetic of WAUM: trust, the weighted average and soft labels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ._blocks import row_blocks
from ._em import softmax_in_place
from ._votes import Votes, divide

Trust = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Margins:
    """What step 2 records about each answer."""

    aum: np.ndarray
    pleiss_aum: np.ndarray  # breaks ties
    last_logits: np.ndarray  # one row per item of the training
    item: np.ndarray  # each answer's row in it

    def last_proba(self, answers: slice) -> np.ndarray:
        """Give the last epoch's probabilities, one row per answer."""
        return softmax_in_place(self.last_logits[self.item[answers]].astype(np.float64))


def answer_trust(
    votes: Votes, margins: Margins, diagonals: np.ndarray, rule: Trust | None
) -> np.ndarray:
    """Step 3: give each answer a weight, by the paper's rule or the user's."""
    if rule is not None:
        return _user_trust(
            rule, margins.last_proba(slice(None)), diagonals[votes.worker]
        )
    trust = np.empty(len(votes))
    for block in row_blocks(len(votes), votes.n_classes):
        diagonal = diagonals[votes.worker[block]]
        trust[block] = np.einsum("ak,ak->a", margins.last_proba(block), diagonal)
    return trust


def _user_trust(rule: Trust, proba: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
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


def weighted_vote(votes: Votes, diagonals: np.ndarray) -> np.ndarray:
    """Step 7: give the soft labels; zeros for a task with no answer."""
    weights = diagonals[votes.worker, votes.label]
    weights[(votes.sum_by_task(weights) == 0)[votes.task]] = 1
    probas = votes.tally(weights).astype(float, copy=False)  # integers, if no answer
    totals = probas.sum(axis=1, keepdims=True)
    return votes.fix_gold(np.divide(probas, totals, out=probas, where=totals > 0))


def agreement(votes: Votes, predicted: np.ndarray) -> np.ndarray:
    """Give the share of each task's answers, or gold, that is its `predicted` class."""
    n_equal = votes.sum_by_task(votes.label == predicted[votes.task])
    shares = divide(n_equal, votes.n_answers)
    return np.where(votes.is_gold, votes.gold == predicted, shares)
