"""skorch callbacks: the margin recorder, two guards and a progress bar."""

import math
from typing import Any

import torch
from skorch.callbacks import Callback
from tqdm.auto import tqdm

from .._waum import Margins
from ._batches import Batch, Stacked


class MarginRecorder(Callback):
    """Sums each answer's margin over the epochs.

    A batch only stores the logits of its own forward pass. The margins are
    computed once per epoch, for all answers together.
    """

    def __init__(self, margin: str, top_k: int) -> None:
        self.margin = margin
        self.top_k = top_k

    def on_train_begin(self, net: Any, X: Stacked, **kwargs: Any) -> None:
        """Allocate the sums."""
        self.item_ = torch.tensor(X.item_of_answer, device=net.device)
        self.label_ = torch.tensor(X.votes.label, device=net.device).long()
        self.logits_ = torch.full(
            (len(X), X.votes.n_classes), math.nan, device=net.device
        )
        self.sums_ = self.logits_.new_zeros(2, len(X.votes.label), dtype=torch.float64)
        self.n_epochs_ = 0

    def on_batch_end(
        self, net: Any, batch: Batch, logits: torch.Tensor, **kwargs: Any
    ) -> None:
        """Keep the batch's logits."""
        items = torch.from_numpy(batch.items).to(logits.device)
        self.logits_.index_copy_(0, items, logits.detach().to(self.logits_.dtype))

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Add this epoch's margins."""
        proba = self.logits_.softmax(dim=1)
        rank = self.top_k if self.margin == "yang" else 1
        top = proba.topk(rank + 1, dim=1).values[:, [0, 1, rank]]
        first, second, ranked = top.index_select(0, self.item_).unbind(dim=1)
        given = proba[self.item_, self.label_]
        pleiss = given - torch.where(given == first, second, first)
        self.sums_[0] += given - ranked if self.margin == "yang" else pleiss
        self.sums_[1] += pleiss
        self.n_epochs_ += 1

    def margins(self) -> Margins:
        """Give the means over the epochs that ran, and the last probabilities."""
        if self.sums_.isnan().any():
            raise ValueError(
                "Some answers have no margin. Use a train_split whose two parts cover "
                "all the data, or move it to final_params."
            )
        aum, pleiss_aum = (self.sums_ / self.n_epochs_).cpu().numpy()
        return Margins(
            aum, pleiss_aum, self.logits_.cpu().numpy(), self.item_.cpu().numpy()
        )


class FiniteLoss(Callback):
    """Stops a training that has diverged."""

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Check the epoch's mean loss."""
        if not math.isfinite(net.history[-1, "train_loss"]):
            raise ValueError(
                f"The loss became NaN or infinite in epoch {len(net.history)}. Lower "
                f"lr (now {net.lr}), scale the features with a StandardScaler, or look "
                "for a logarithm or a division in the module."
            )


class RequireLogits(Callback):
    """Refuses a module that ends in a softmax, which would then be applied twice."""

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        """Arm the check."""
        self.checked_ = False

    def on_batch_end(self, net: Any, logits: torch.Tensor, **kwargs: Any) -> None:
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
