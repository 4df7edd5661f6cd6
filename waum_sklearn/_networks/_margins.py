"""Train on every answer, in one network or one per worker, and record its margins."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._data._votes import Votes
from .._utils._arrays import BLOCK_VALUES, row_blocks, softmax_in_place
from .._utils._messages import warn
from ._batches import Batch, Stacked
from ._callbacks import LogitWatcher
from ._inputs import tensors_of
from ._net import CrowdNet
from ._network import Network


@dataclass(frozen=True, eq=False)
class Margins:
    """What a training records about each answer."""

    aum: np.ndarray
    pleiss_aum: np.ndarray  # breaks ties
    last_logits: np.ndarray  # one row per item of the training
    item: np.ndarray  # each answer's row in it

    def last_proba(self, answers: slice | np.ndarray) -> np.ndarray:
        """Give the last epoch's probabilities, one row per answer."""
        return softmax_in_place(self.last_logits[self.item[answers]].astype(np.float64))


def record_margins(
    network: Network, dataset: Stacked, seed: int, margin: str, top_k: int
) -> tuple[CrowdNet, Margins]:
    """Train `network` on all the answers. Give the net, and the answers' margins."""
    if network.settings.get("train_split"):
        warn(
            "train_split holds tasks out of the training that records margins. "
            "Theirs come from the validation pass, which makes them look more "
            "ambiguous. Move train_split and early stopping to final_params."
        )
    recorder = MarginRecorder(margin, top_k)
    return network.train(dataset, seed, margins=recorder), recorder.margins()


class MarginRecorder(LogitWatcher):
    """Sums each answer's margin over the epochs.

    A batch only keeps its logits. The margins are computed for all answers
    together, and on small data for several epochs together.
    """

    def __init__(self, margin: str, top_k: int) -> None:
        self.margin = margin
        self.top_k = top_k

    def on_train_begin(self, net: Any, X: Stacked, **kwargs: Any) -> None:
        """Allocate the sums."""
        n_classes = X.votes.n_classes
        self.item_ = X.item_of_answer
        cell = X.votes.label * np.int64(len(X)) + self.item_
        self.cell_ = torch.from_numpy(cell).to(net.device)
        self.logits_ = torch.full(
            (len(X), n_classes), math.nan, dtype=torch.float32, device=net.device
        )
        self.sums_ = self.logits_.new_zeros(2, len(cell), dtype=torch.float64)
        self.pending_: list[tuple[np.ndarray, torch.Tensor]] = []
        self.probas_: list[torch.Tensor] = []
        self.n_epochs_ = 0

    def on_batch_end(
        self, net: Any, batch: Batch, logits: torch.Tensor, **kwargs: Any
    ) -> None:
        """Keep the batch's logits."""
        self.pending_.append((batch.items, logits.detach()))
        # Small tensors that outlive large batches keep their memory from being reused.
        size = sum(part.numel() for part in tensors_of(batch[0]))
        if len(self.pending_) * size >= 2**20:
            self._store()

    def _store(self) -> None:
        if self.pending_:
            items, logits = zip(*self.pending_, strict=True)
            index = torch.from_numpy(np.concatenate(items)).to(self.logits_.device)
            self.logits_.index_copy_(0, index, torch.cat(logits).float())
            self.pending_.clear()

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Keep this epoch's logits, and add the margins once there are enough."""
        self._store()
        # With few classes, torch's softmax is much faster along the first axis.
        self.probas_.append(self.logits_.T.softmax(dim=0))
        self.n_epochs_ += 1
        if len(self.probas_) * self.logits_.numel() >= BLOCK_VALUES:
            self._add_margins()

    def _add_margins(self) -> None:
        proba = torch.stack(self.probas_)  # epochs x classes x items
        self.probas_.clear()
        rank = self.top_k if self.margin == "yang" else 1
        top = proba.topk(rank + 1, dim=1).values.contiguous().split(1, dim=1)
        best_other = torch.where(proba == top[0], top[1], top[0])
        pleiss = torch.sub(proba, best_other, out=best_other)
        margin = proba.sub_(top[rank]) if self.margin == "yang" else pleiss
        for sums, values in zip(self.sums_, (margin, pleiss), strict=True):
            for block in row_blocks(len(self.cell_), len(proba), 2**20):
                by_answer = values.flatten(1).index_select(1, self.cell_[block])
                sums[block].add_(by_answer.sum(dim=0, dtype=torch.float64))

    def margins(self) -> Margins:
        """Give the means over the epochs that ran, and the last logits."""
        if self.probas_:
            self._add_margins()
        if self.sums_.isnan().any():
            raise ValueError(
                "Some answers have no margin. Use a train_split whose two parts cover "
                "all the data, or move it to final_params."
            )
        aum, pleiss = (sums.cpu().numpy() / self.n_epochs_ for sums in self.sums_)
        return Margins(aum, pleiss, self.logits_.cpu().numpy(), self.item_)


def record_margins_by_worker(
    network: Network,
    stacked: Stacked,
    seed: int,
    margin: str,
    top_k: int,
    n_jobs: int | None,
) -> Margins:
    """Train a network on each worker's answers alone, all from the same weights."""
    if network.settings.get("train_split"):
        raise ValueError(
            "train_split cannot be used with stacked=False: a worker may have too few "
            "answers to split. Move it, and any early stopping, to final_params."
        )
    # The workers' margins are averaged, so they must span the same epochs.
    epochs = {"max_epochs": network.schedule(len(stacked))["max_epochs"]}
    each = network.one_of_many(brief=False)
    each = replace(each, settings=each.settings | epochs)

    votes = stacked.votes
    by_worker = list(answers_by_worker(votes).values())
    results = Parallel(n_jobs, return_as="generator")(
        delayed(_margins_alone)(each, dataset, seed, margin, top_k)
        for dataset in _datasets(stacked, by_worker)
    )
    results = tqdm(
        results, "Margins", len(by_worker), unit="worker", disable=not network.verbose
    )
    aum, pleiss_aum = np.empty((2, len(votes)))
    logits = np.empty((len(votes), votes.n_classes), dtype=np.float32)
    for own, answers in zip(results, by_worker, strict=True):
        aum[answers], pleiss_aum[answers] = own.aum, own.pleiss_aum
        logits[answers] = own.last_logits[own.item]
    return Margins(aum, pleiss_aum, logits, np.arange(len(votes)))


def answers_by_worker(votes: Votes) -> dict[int, np.ndarray]:
    """Give the positions of the answers of each worker who has some."""
    return pd.Series(votes.worker).groupby(votes.worker).indices


def _datasets(stacked: Stacked, by_worker: list[np.ndarray]) -> Iterator[Stacked]:
    batch_by = "task" if stacked.by_task else "answer"
    for answers in by_worker:
        tasks, place = np.unique(stacked.votes.task[answers], return_inverse=True)
        votes = stacked.votes.take(answers, place, tasks)
        yield Stacked(stacked.X, votes, batch_by, tasks.astype(np.intp))


def _margins_alone(
    network: Network, dataset: Stacked, seed: int, margin: str, top_k: int
) -> Margins:
    return record_margins(network, dataset, seed, margin, top_k)[1]
