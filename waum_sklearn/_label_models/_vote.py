"""The weighted vote of the WAUM paper."""

from dataclasses import dataclass

import numpy as np

from .._data._answers import Answers
from .._data._votes import Votes
from .._storage._format import stored_as


@stored_as("diagonal_vote")
@dataclass(frozen=True, eq=False)
class DiagonalVote:
    """The weighted vote of fitted workers, with the `predict` of a `LabelModel`."""

    diagonals: np.ndarray  # the last row is the average worker's

    def predict(
        self,
        answers: Answers,
        fitted_worker: np.ndarray,
        proba: np.ndarray | None = None,
    ) -> np.ndarray:
        """Give the soft labels of new answers, in which features have no say."""
        return weighted_vote(answers.votes, self.diagonals[fitted_worker])


def weighted_vote(votes: Votes, diagonals: np.ndarray) -> np.ndarray:
    """Weigh each answer by its worker's diagonal; zeros with no answer."""
    weights = diagonals[votes.worker, votes.label]
    weights[(votes.sum_by_task(weights) == 0)[votes.task]] = 1
    probas = votes.tally(weights).astype(float, copy=False)  # integers, if no answer
    totals = probas.sum(axis=1, keepdims=True)
    return votes.fix_gold(np.divide(probas, totals, out=probas, where=totals > 0))
