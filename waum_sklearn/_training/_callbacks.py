"""skorch callbacks: the margin recorder, two guards and a progress bar."""

import math
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback
from tqdm.auto import tqdm

from .._blocks import BLOCK_VALUES, row_blocks
from .._waum import Margins
from ._batches import Batch
from ._datasets import Stacked


class LogitWatcher(Callback):
    """A callback that needs only each batch's logits, which our lean loop provides."""

    def on_batch_end(
        self, net: Any, batch: Batch, logits: torch.Tensor, **kwargs: Any
    ) -> None:
        """See the logits of the step's own forward pass."""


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
        self.logits_ = torch.full((len(X), n_classes), math.nan, device=net.device)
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
        if len(self.pending_) * batch[0].numel() >= 2**20:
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


class EpochLoss(Callback):
    """Records the epoch's mean loss, faster than skorch does, and stops at a NaN."""

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        """Forget the best loss."""
        self.best_ = math.inf

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Average the losses of the training batches."""
        epoch = net.history[-1]
        batches = [batch for batch in epoch["batches"] if "train_loss" in batch]
        total = sum(
            batch["train_loss"] * batch["train_batch_size"] for batch in batches
        )
        loss = total / sum(batch["train_batch_size"] for batch in batches)
        epoch.update(train_loss=loss, train_loss_best=loss < self.best_)
        self.best_ = min(self.best_, loss)
        if not math.isfinite(loss):
            raise ValueError(
                f"The loss became NaN or infinite in epoch {len(net.history)}. Lower "
                f"lr (now {net.lr}), scale the features with a StandardScaler, or look "
                "for a logarithm or a division in the module."
            )


class RequireLogits(LogitWatcher):
    """Refuses a module that ends in a softmax, which would then be applied twice."""

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        """Arm the check."""
        self.checked_ = False

    def on_batch_end(
        self, net: Any, batch: Batch, logits: torch.Tensor, **kwargs: Any
    ) -> None:
        """Look at the first batch."""
        if self.checked_:
            return
        self.checked_ = True
        if (logits >= 0).all() and ((logits.sum(dim=1) - 1).abs() < 1e-5).all():
            raise ValueError(
                "The module returns probabilities, but must return logits. Remove its "
                "final softmax."
            )


class EpochBar(Callback):
    """Shows one progress bar for a whole training."""

    def __init__(self, title: str) -> None:
        self.title = title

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
