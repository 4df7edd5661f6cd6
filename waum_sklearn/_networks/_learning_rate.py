"""``lr="auto"``: the largest rate at which one step changes the logits linearly.

Beyond it, a step changes the features that its own gradient was computed from. A small
network is linear at the usual rate. A deep, pretrained one would lose what it knows.
"""

from typing import Any

import torch
from skorch.callbacks import Callback

from .._utils._devices import seeded
from ._batches import Batch
from ._net import has_batch_norm

USUAL_RATE = 0.003
# The departure from a straight line, as a share of the change. Small networks are under
# 0.2 at the usual rate, and pretrained ones over 0.5.
_BEARABLE, _LINEAR = 0.25, 0.1


class RateFoundError(Exception):
    """Ends the training that `RateProbe` watches. Its argument is the rate."""


class RateProbe(Callback):
    """Halves the first step of a training at the usual rate, until it is linear."""

    @torch.no_grad()
    def on_batch_begin(self, net: Any, batch: Batch, **kwargs: Any) -> None:
        """Note the weights and the logits before the step."""
        _logits(net, batch)  # gives lazy layers their weights
        trained = [w for w in net.module_.parameters() if w.requires_grad]
        for weights in trained:
            if weights.ndim > 1 and not weights.any():
                weights.normal_(std=0.02)  # zeros would hide the layers before them
        self.starts_ = {weights: weights.clone() for weights in trained}
        self.logits_ = _logits(net, batch)

    @torch.no_grad()
    def on_batch_end(self, net: Any, batch: Batch, **kwargs: Any) -> None:
        """Compare the change in the logits with twice that of half the step."""
        most = _most_halvings(net.module_)
        change = _logits(net, batch) - self.logits_
        for n_halvings in range(most):
            for weights, start in self.starts_.items():
                weights.lerp_(start, 0.5)
            half = _logits(net, batch) - self.logits_
            limit = _LINEAR if n_halvings else _BEARABLE
            if (change - 2 * half).norm() <= limit * change.norm():
                raise RateFoundError(USUAL_RATE / 2**n_halvings)
            change = half
        raise RateFoundError(USUAL_RATE / 2**most)


def _most_halvings(module: torch.nn.Module) -> int:
    """Spare a ResNet: batch norm makes it rough at any rate, and bears large steps."""
    has_layer_norm = any(isinstance(m, torch.nn.LayerNorm) for m in module.modules())
    return 1 if has_batch_norm(module) and not has_layer_norm else 8


def _logits(net: Any, batch: Batch) -> torch.Tensor:
    """Give the logits as in training, with the same dropout each time."""
    net.module_.train()
    with seeded(0, torch.device(net.device)):
        logits = net.infer(batch[0]).double()
    # A shift of all the rows is learned linearly, and would mask what sets them apart.
    return logits - logits.mean(dim=0) * (len(logits) > 1)
