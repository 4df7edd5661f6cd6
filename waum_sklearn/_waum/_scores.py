"""Score the tasks: the workers, the margins, the trust and the weighted average."""

import inspect
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._data._answers import Answers
from .._data._votes import Votes
from .._label_models._dawid_skene import DawidSkene
from .._networks._batches import Stacked
from .._networks._callbacks import MarginRecorder, Margins
from .._networks._net import CrowdNet
from .._networks._network import Network
from .._utils._arrays import divide, row_blocks
from .._utils._messages import warn
from ._parameters import Setup

Trust = Callable[..., np.ndarray]

_FEWEST_TASKS = 30  # to tell whether a network has learned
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


def score_tasks(setup: Setup, network: Network, answers: Answers, seed: int) -> Scores:
    """Estimate the workers, record the margins in `network`, and average them."""
    params, votes = setup.params, answers.votes
    model = clone(params["dawid_skene"] or DawidSkene())
    model.fit(answers.where(votes.n_answers > 0))
    if params["stacked"]:
        if network.settings["train_split"]:
            warn(
                "train_split holds tasks out of the training that records margins. "
                "Theirs come from the validation pass, which makes them look more "
                "ambiguous. Move train_split and early stopping to final_params."
            )
        recorder = MarginRecorder(params["margin"], params["top_k"])
        net = network.train(Stacked(setup.X, votes, params["batch_by"]), seed, recorder)
        margins = recorder.margins()
    else:
        net, margins = None, _margins_by_worker(setup, network, votes, seed)
    trust = _answer_trust(votes, margins, model, params["trust"])
    waum = _weighted_aum(votes, margins.aum, trust)
    tie_break = _weighted_aum(votes, margins.pleiss_aum, trust)
    has_learned = _has_learned(votes, margins)
    return Scores(model, net, margins.aum, trust, waum, tie_break, has_learned)


def _margins_by_worker(
    setup: Setup, network: Network, votes: Votes, seed: int
) -> Margins:
    """Train a network on each worker's answers alone, all from the same weights."""
    if network.settings["train_split"]:
        raise ValueError(
            "train_split cannot be used with stacked=False: a worker may have too few "
            "answers to split. Move it, and any early stopping, to final_params."
        )
    X, batch_by = setup.X, setup.params["batch_by"]
    margin, top_k = setup.params["margin"], setup.params["top_k"]
    # The workers' margins are averaged, so they must span the same epochs.
    epochs = network.schedule(len(Stacked(X, votes, batch_by)))["max_epochs"]
    each = network.silenced(brief=False).with_settings(max_epochs=epochs)

    def dataset(answers: np.ndarray) -> Stacked:
        tasks, place = np.unique(votes.task[answers], return_inverse=True)
        own = votes.take(answers, place, tasks)
        return Stacked(X, own, batch_by, tasks.astype(np.intp))

    by_worker = list(_answers_by_worker(votes).values())
    results = Parallel(setup.params["n_jobs"], return_as="generator")(
        delayed(_record)(each, dataset(answers), seed, MarginRecorder(margin, top_k))
        for answers in by_worker
    )
    is_silent = not network.verbose
    bar = tqdm(results, "Margins", len(by_worker), unit="worker", disable=is_silent)
    aum, pleiss_aum = np.empty((2, len(votes)))
    logits = np.empty((len(votes), votes.n_classes), dtype=np.float32)
    for own, answers in zip(bar, by_worker, strict=True):
        aum[answers], pleiss_aum[answers] = own.aum, own.pleiss_aum
        logits[answers] = own.last_logits[own.item]
    return Margins(aum, pleiss_aum, logits, np.arange(len(votes)))


def _record(
    network: Network, dataset: Stacked, seed: int, recorder: MarginRecorder
) -> Margins:
    network.train(dataset, seed, recorder)
    return recorder.margins()


def _answers_by_worker(votes: Votes) -> dict[int, np.ndarray]:
    """Give the positions of the answers of each worker who has some."""
    return pd.Series(votes.worker).groupby(votes.worker).indices


def _has_learned(votes: Votes, margins: Margins) -> bool:
    """Tell whether the network agrees with the answers more than a constant would."""
    if (n_tasks := np.count_nonzero(votes.n_answers)) < _FEWEST_TASKS:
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
        for worker, answers in _answers_by_worker(votes).items():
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
    """Average the AUM by task: unweighted if all trust is 0, NaN with no answer."""
    plain = divide(votes.sum_by_task(aum), votes.n_answers, np.nan)
    return divide(votes.sum_by_task(trust * aum), votes.sum_by_task(trust), plain)
