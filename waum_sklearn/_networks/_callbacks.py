"""Our own skorch callbacks: margins, the learning rate, guards and a progress bar."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback
from tqdm.auto import tqdm

from .._utils._arrays import BLOCK_VALUES, row_blocks, softmax_in_place
from .._utils._devices import seeded
from ._batches import Batch, Stacked, has_batch_norm
from ._inputs import tensors_of


class Watcher(Callback):
    """A callback that our lean loop can call, and that is dropped after training."""


class EpochLoss(Callback):
    """Records the epoch's mean loss, faster than skorch does, and stops at a NaN."""

    best = math.inf

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Average the losses of the training batches."""
        epoch = net.history[-1]
        batches = [batch for batch in epoch["batches"] if "train_loss" in batch]
        total = sum(b["train_loss"] * b["train_batch_size"] for b in batches)
        loss = total / sum(b["train_batch_size"] for b in batches)
        epoch.update(train_loss=loss, train_loss_best=loss < self.best)
        self.best = min(self.best, loss)
        if not math.isfinite(loss):
            raise ValueError(
                f"The loss became NaN or infinite in epoch {len(net.history)}. Lower "
                f"lr (now {net.lr}), scale the features with a StandardScaler, or look "
                "for a logarithm or a division in the module."
            )


class RequireLogits(Watcher):
    """Refuses a module that ends in a softmax, which would then be applied twice."""

    is_checked = False

    def on_batch_end(self, net: Any, logits: torch.Tensor, **kwargs: Any) -> None:
        """Look at the first batch."""
        if self.is_checked:
            return
        self.is_checked = True
        if (logits >= 0).all() and ((logits.sum(dim=1) - 1).abs() < 1e-5).all():
            raise ValueError(
                "The module returns probabilities, but must return logits. Remove its "
                "final softmax."
            )


class ZeroVanishing(Watcher):
    """Zeroes the weights and momenta that Adam would shrink into denormal numbers.

    Those of a dead unit decay for ever, and a CPU computes slowly with them.
    `torch.set_flush_denormal` would miss torch's other threads, and outlast the fit.
    """

    n_steps = 0

    def on_batch_end(self, net: Any, **kwargs: Any) -> None:
        """Act every 64 steps, in which nothing shrinks more than a thousandfold."""
        self.n_steps += 1
        if self.n_steps % 64 == 0:
            for weights, state in net.optimizer_.state.items():
                weights.data.copy_(weights.data.hardshrink(1e-10))
                state["exp_avg"].copy_(state["exp_avg"].hardshrink(1e-16))


class EpochBar(Watcher):
    """Shows one progress bar for a whole training."""

    def __init__(self, title: str) -> None:
        self.title = title

    def __getstate__(self) -> dict[str, Any]:
        # A Checkpoint may pickle the net while the bar holds an open stream.
        return {"title": self.title}

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        """Open the bar."""
        self.bar_ = tqdm(desc=self.title, total=net.max_epochs, unit="epoch")

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Advance the bar."""
        self.bar_.set_postfix(loss=net.history[-1, "train_loss"], refresh=False)
        self.bar_.update()

    def on_train_end(self, net: Any, **kwargs: Any) -> None:
        """Close the bar."""
        self.bar_.close()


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


class MarginRecorder(Watcher):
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
        # Each answer's flat position in an array of classes x items.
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
        # Between large batches, many small tensors would fragment the memory.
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
        # Each class gets its margins; an answer then picks that of its label.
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


class RateFoundError(Exception):
    """Ends the training that `RateProbe` watches. Its argument is the rate."""


class RateProbe(Callback):
    """Halves the first step of a training until it changes the logits linearly.

    A larger step changes the features that its own gradient was computed from, so that
    a deep, pretrained network would lose what it knows.
    """

    @torch.no_grad()
    def on_batch_begin(self, net: Any, batch: Batch, **kwargs: Any) -> None:
        """Note the weights and the logits before the step."""
        self._logits(net, batch)  # gives lazy layers their weights
        trained = [w for w in net.module_.parameters() if w.requires_grad]
        for weights in trained:
            if weights.ndim > 1 and not weights.any():
                weights.normal_(std=0.02)  # zeros would hide the layers before them
        self.starts_ = {weights: weights.clone() for weights in trained}
        self.logits_ = self._logits(net, batch)

    @torch.no_grad()
    def on_batch_end(self, net: Any, batch: Batch, **kwargs: Any) -> None:
        """Compare the change in the logits with twice that of half the step."""
        # Batch norm makes a ResNet non-linear at any rate, yet it bears large steps.
        layers = net.module_.modules()
        has_layer_norm = any(isinstance(part, torch.nn.LayerNorm) for part in layers)
        most = 1 if has_batch_norm(net.module_) and not has_layer_norm else 8
        change = self._logits(net, batch) - self.logits_
        for n_halvings in range(most):
            for weights, start in self.starts_.items():
                weights.lerp_(start, 0.5)
            half = self._logits(net, batch) - self.logits_
            # At the usual rate, small networks are under 0.2, pretrained ones over 0.5.
            limit = 0.1 if n_halvings else 0.25
            if (change - 2 * half).norm() <= limit * change.norm():
                raise RateFoundError(net.lr / 2**n_halvings)
            change = half
        raise RateFoundError(net.lr / 2**most)

    def _logits(self, net: Any, batch: Batch) -> torch.Tensor:
        """Give the logits as in training, with the same dropout each time."""
        net.module_.train()
        with seeded(0, torch.device(net.device)):
            logits = net.infer(batch[0]).double()
        # A shift of all the rows is learned linearly, and would mask the rest.
        return logits - logits.mean(dim=0) * (len(logits) > 1)
