"""Score the tasks: the workers, the margins, the trust and the weighted average."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from .._data._answers import Answers
from .._data._features import Features
from .._data._votes import Votes
from .._label_models._dawid_skene import DawidSkene
from .._networks._batches import Stacked
from .._networks._margins import (
    Margins,
    answers_by_worker,
    record_margins,
    record_margins_by_worker,
)
from .._networks._net import CrowdNet
from .._networks._network import Network
from .._utils._arrays import divide, row_blocks

Trust = Callable[..., np.ndarray]

_FEWEST_TO_TELL = 30  # tasks
_LEAST_GAIN = 0.02  # over chance; dropout alone moves a collapsed network less


class Scores(NamedTuple):
    """All that the method finds before it needs `alpha`."""

    dawid_skene: DawidSkene
    net: CrowdNet | None  # None if each worker had their own
    aum: np.ndarray  # by answer
    trust: np.ndarray  # by answer
    waum: np.ndarray
    tie_break: np.ndarray  # the WAUM under the Pleiss margin
    has_learned: bool


@dataclass(frozen=True, eq=False)
class Scorer:
    """The settings of the steps before the cut, under the estimator's names."""

    network: Network
    dawid_skene: DawidSkene | None
    stacked: bool
    batch_by: str
    margin: str
    top_k: int
    trust: Trust | None
    n_jobs: int | None

    def score(self, answers: Answers, X: Features, seed: int) -> Scores:
        """Estimate the workers, record the margins, and average them by task."""
        votes = answers.votes
        model = DawidSkene() if self.dawid_skene is None else clone(self.dawid_skene)
        model.fit(answers.where(votes.n_answers > 0))
        dataset = Stacked(X, votes, self.batch_by)
        training = self.network, dataset, seed, self.margin, self.top_k
        if self.stacked:
            net, margins = record_margins(*training)
        else:
            net, margins = None, record_margins_by_worker(*training, self.n_jobs)
        trust = _answer_trust(votes, margins, model, self.trust)
        waum = _weighted_aum(votes, margins.aum, trust)
        tie_break = _weighted_aum(votes, margins.pleiss_aum, trust)
        has_learned = _has_learned(votes, margins)
        return Scores(model, net, margins.aum, trust, waum, tie_break, has_learned)


def _has_learned(votes: Votes, margins: Margins) -> bool:
    """Tell whether the network agrees with the answers more than a constant would."""
    if (n_tasks := np.count_nonzero(votes.n_answers)) < _FEWEST_TO_TELL:
        return True
    weights = 1 / (n_tasks * votes.n_answers[votes.task])
    agreement, mean_proba = 0.0, np.zeros(votes.n_classes)
    for block in row_blocks(len(votes), votes.n_classes):
        proba = margins.last_proba(block)
        agreement += weights[block] @ proba[np.arange(len(proba)), votes.label[block]]
        mean_proba += weights[block] @ proba
    chance = weights @ mean_proba[votes.label]
    return bool(agreement - chance > _LEAST_GAIN * min(chance, 1 - chance))


def _answer_trust(
    votes: Votes, margins: Margins, model: DawidSkene, rule: Trust | None
) -> np.ndarray:
    """Give each answer a weight, by the paper's rule or the user's."""
    trust, diagonals = np.empty(len(votes)), model.__diagonals__()
    if rule is None:
        for block in row_blocks(len(votes), votes.n_classes):
            diagonal = diagonals[votes.worker[block]]
            trust[block] = np.einsum("ak,ak->a", margins.last_proba(block), diagonal)
    elif "confusion" in inspect.signature(rule).parameters:
        for worker, answers in answers_by_worker(votes).items():
            confusion = model.confusion_matrix(model.workers_[worker])
            proba = margins.last_proba(answers)
            trust[answers] = _checked(rule(proba, confusion=confusion), proba)
    else:
        proba = margins.last_proba(slice(None))
        trust = _checked(rule(proba, diagonals[votes.worker]), proba)
    return trust


def _checked(weights: ArrayLike, proba: np.ndarray) -> np.ndarray:
    trust = np.asarray(weights, dtype=np.float64)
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


def _weighted_aum(votes: Votes, aum: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Average the AUM by task; plainly with no trust, NaN with no answer."""
    plain = divide(votes.sum_by_task(aum), votes.n_answers, np.nan)
    return divide(votes.sum_by_task(trust * aum), votes.sum_by_task(trust), plain)
