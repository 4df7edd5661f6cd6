"""The training settings that follow the size of the data."""

import math
from enum import Enum, auto
from typing import Any

import numpy as np
import torch
from skorch.callbacks import LoadInitState, LRScheduler
from torch.optim.lr_scheduler import CosineAnnealingLR, CosineAnnealingWarmRestarts

from .._data._features import Scaling
from ._settings import named_callbacks


class Stage(Enum):
    """What a network is trained for."""

    MARGINS = auto()
    FOLD = auto()  # one fold of cross-fitting
    VOTE = auto()  # the final network, on the weighted vote
    POSTERIOR = auto()  # the final network, on the posteriors


# A fold must learn the classes and not the crowd's errors, so it is held back most.
# The posteriors have the fewest errors left to resist.
_PENALTY = {Stage.FOLD: 4.5, Stage.VOTE: 1.5, Stage.POSTERIOR: 0.5}
_FOLD_LR = 0.01
_STEPS_PER_CLASS = 3  # with fewer, a fold stops before it knows every class


def auto_batch_size(n_items: int) -> int:
    """Give about 200 batches per epoch, of 64 to 1,024 items."""
    return int(np.clip(n_items // 200, 64, 1024))


def n_epochs(settings: dict[str, Any], n_items: int, stage: Stage, brief: bool) -> int:
    """Give small data enough steps to learn, and large data no more than it needs."""
    epochs, batch_size = settings["max_epochs"], settings["batch_size"]
    if epochs != "auto":
        return math.ceil(epochs / 3) if brief else epochs
    n_batches = 1 if batch_size == -1 else math.ceil(n_items / batch_size)
    fewest_steps, most_epochs, briefer = (
        (300, 100, 3) if stage is Stage.MARGINS else (800, 200, 8)
    )
    n_steps = np.clip(30 * n_batches, fewest_steps, 6_000)
    epochs = int(np.clip(math.ceil(n_steps / n_batches), 10, most_epochs))
    return math.ceil(epochs / briefer) if brief else epochs


def longer_steps(
    settings: dict[str, Any], n_items: int, n_classes: int
) -> dict[str, Any]:
    """Give a fold fewer and longer steps, since a small step is mostly overhead."""
    usual = settings["batch_size"]
    largest = settings["max_epochs"] * n_items / (_STEPS_PER_CLASS * n_classes)
    size = np.clip(largest, usual, min(4 * usual, 1024))
    return {
        "batch_size": math.ceil(n_items / max(1, round(n_items / size))),
        "lr": max(settings["lr"], _FOLD_LR),
    }


def label_noise(probas: np.ndarray, rows: np.ndarray) -> float:
    """Give the share of random answers that would make soft labels this unsure."""
    n_classes = probas.shape[1]
    noise = (1 - probas.max(axis=1)[rows].mean()) * n_classes / (n_classes - 1)
    return float(np.clip(noise, 0, 0.5))


def use_default_optimizer(
    settings: dict[str, Any], scaling: Scaling | None, n_items: int, stage: Stage
) -> None:
    """Complete the skorch `settings` with Adam, leaving what the user has set.

    Margins are recorded at a constant rate with no penalty: they are in how the
    network learns. Other networks must converge and generalise, so their rate
    decays, and the default module (the one with a `scaling`) gets an L2 penalty.
    """
    settings["optimizer"] = torch.optim.Adam
    if "optimizer__foreach" not in settings:
        settings.setdefault("optimizer__fused", True)
    if stage is Stage.MARGINS:
        return
    callbacks, epochs = named_callbacks(settings).values(), settings["max_epochs"]
    if not any(isinstance(c, LRScheduler) for c in callbacks):
        scheduler = LRScheduler(CosineAnnealingLR, T_max=epochs)
        if any(isinstance(c, LoadInitState) for c in callbacks):
            # The same curve, from its start whatever rate and history were loaded.
            scheduler = LRScheduler(
                CosineAnnealingWarmRestarts, T_0=epochs, last_epoch=-1
            )
        settings["callbacks"].append(("lr_decay", scheduler))
    if scaling is not None and "optimizer__weight_decay" not in settings:
        # Like a prior, it fades with more tasks and grows with more features.
        penalty = {
            "weight_decay": _PENALTY[stage]
            * math.sqrt(scaling.variance)
            / max(n_items, 200)
        }
        settings.setdefault("optimizer__param_groups", [("*weight", penalty)])
