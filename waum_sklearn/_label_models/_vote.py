"""The weighted vote of the WAUM paper, and its baselines."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._data._answers import Answers
from .._data._votes import Votes
from .._storage._format import stored_as
from ._base import LabelModel
from ._dawid_skene import DawidSkene


@stored_as("diagonal_vote")
@dataclass(frozen=True, eq=False)
class DiagonalVote:
    """The weighted vote of fitted workers, with the `predict` of a `LabelModel`."""

    diagonals: np.ndarray  # the last row is the average worker's
    confidence_model: LabelModel | None = None  # gives the posterior of the true class

    def predict(
        self, answers: Answers, worker: np.ndarray, proba: np.ndarray | None = None
    ) -> np.ndarray:
        """Give the soft labels of new answers, in which features have no say."""
        return weighted_vote(answers.votes, self.diagonals[worker])


def published_labels(
    aggregation: str, model: DawidSkene, answers: Answers
) -> np.ndarray:
    """Give soft labels from the answers alone, by one of the paper's methods."""
    votes = answers.votes
    if aggregation == "dawid_skene":
        return model.predict_proba(answers)
    if aggregation == "soft":
        return votes.fix_gold(votes.shares())
    if aggregation == "majority":
        return np.eye(votes.n_classes)[votes.majority()]
    worker = answers.find_workers(pd.Index(model.workers_, tupleize_cols=False))
    return weighted_vote(votes, model.__diagonals__()[worker])


def weighted_vote(votes: Votes, diagonals: np.ndarray) -> np.ndarray:
    """Weigh each answer by its worker's diagonal; zeros with no answer."""
    weights = diagonals[votes.worker, votes.label]
    weights[(votes.sum_by_task(weights) == 0)[votes.task]] = 1
    probas = votes.tally(weights).astype(float, copy=False)  # integers, if no answer
    totals = probas.sum(axis=1, keepdims=True)
    return votes.fix_gold(np.divide(probas, totals, out=probas, where=totals > 0))
