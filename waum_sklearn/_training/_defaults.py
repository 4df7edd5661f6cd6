"""The training settings that follow the size of the data."""

import math
from typing import Any

import numpy as np
import torch
from skorch.callbacks import LRScheduler

from .._features import Scaling

CRITERION = torch.nn.CrossEntropyLoss


def auto_batch_size(n_items: int) -> int:
    """Give about 200 batches per epoch, of 64 to 1,024 items."""
    return int(np.clip(n_items // 200, 64, 1024))


def auto_epochs(n_items: int, batch_size: int, *, final: bool) -> int:
    """Give small data enough steps to learn, and large data no more than it needs."""
    n_batches = 1 if batch_size == -1 else math.ceil(n_items / batch_size)
    fewest_steps, most_epochs = (800, 200) if final else (300, 100)
    n_steps = np.clip(30 * n_batches, fewest_steps, 6_000)
    return int(np.clip(math.ceil(n_steps / n_batches), 10, most_epochs))


def label_noise(probas: np.ndarray) -> float:
    """Give the share of random answers that would make soft labels this unsure."""
    n_classes = probas.shape[1]
    noise = (1 - probas.max(axis=1).mean()) * n_classes / (n_classes - 1)
    return float(np.clip(noise, 0, 0.5))


def use_default_optimizer(
    settings: dict[str, Any], scaling: Scaling | None, n_items: int, *, final: bool
) -> None:
    """Complete the skorch `settings` with Adam, leaving what the user has set.

    Step 2 trains at a constant rate with no penalty: the margins are in how the
    network learns. Step 8 must converge and generalise, so its rate decays, and
    the default module (the one with a `scaling`) gets an L2 penalty.
    """
    settings["optimizer"] = torch.optim.Adam
    if "optimizer__foreach" not in settings:
        settings.setdefault("optimizer__fused", True)
    if not final:
        return
    callbacks = [c[1] if isinstance(c, tuple) else c for c in settings["callbacks"]]
    if not any(c is LRScheduler or isinstance(c, LRScheduler) for c in callbacks):
        cosine = torch.optim.lr_scheduler.CosineAnnealingLR
        scheduler = LRScheduler(cosine, T_max=settings["max_epochs"])
        settings["callbacks"].append(("lr_decay", scheduler))
    if scaling is not None and "optimizer__weight_decay" not in settings:
        # Like a prior, it fades with more tasks and grows with more features.
        penalty = {
            "weight_decay": 1.5 * math.sqrt(scaling.variance) / max(n_items, 200)
        }
        settings.setdefault("optimizer__param_groups", [("*weight", penalty)])
