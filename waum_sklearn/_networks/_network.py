"""A network before its training, and the settings that follow from the data."""

import inspect
import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Self

import numpy as np
import torch
from skorch.callbacks import Callback, LoadInitState, LRScheduler
from torch.optim.lr_scheduler import CosineAnnealingLR, CosineAnnealingWarmRestarts

from .._data._features import Features, Scaling, n_values
from .._utils._devices import seeded
from ._batches import SoftLabelled, Stacked
from ._callbacks import (
    EpochBar,
    EpochLoss,
    RateFoundError,
    RateProbe,
    RequireLogits,
    ZeroVanishing,
)
from ._copies import copied
from ._mlp import MLP
from ._net import CrowdNet, softmax
from ._settings import USUAL_LR, Settings, named_callbacks, without_outputs


class Stage(Enum):
    """What a network is trained for."""

    MARGINS = auto()
    FOLD = auto()  # one fold of cross-fitting
    VOTE = auto()  # the final network, on the weighted vote
    POSTERIOR = auto()  # the final network, on the posteriors


# A fold must learn the classes and not the crowd's errors, so it is penalised most.
# The posteriors have the fewest errors left to resist.
_PENALTY = {Stage.FOLD: 4.5, Stage.VOTE: 1.5, Stage.POSTERIOR: 0.5}
_FOLD_LR = 0.01
_STEPS_PER_CLASS = 3  # with fewer, a fold stops before it knows every class


@dataclass(frozen=True, eq=False)
class Network:
    """Trains any number of nets through skorch. One seed gives one start."""

    settings: Settings  # skorch's, checked, and "auto" where the user left it
    n_classes: int
    scaling: Scaling | None  # for the default module only
    device: torch.device
    verbose: int
    stage: Stage = Stage.MARGINS
    brief: bool = False  # trains for a share of the epochs

    def with_settings(self, **settings: Any) -> Self:
        """Give a copy with some other settings."""
        return replace(self, settings=self.settings | settings)

    def silenced(self, *, brief: bool) -> Self:
        """Give a copy that shows, logs and saves nothing."""
        settings = without_outputs(self.settings)
        return replace(self, settings=settings, verbose=0, brief=brief)

    def with_rate(self, dataset: Stacked | SoftLabelled, seed: int) -> Self:
        """Give a copy with the `lr` that one trial step on `dataset` calls for."""
        settings, lr = without_outputs(self.settings, LRScheduler), USUAL_LR
        settings = settings | {"lr": lr, "shuffle": True, "compile": False}
        trial = replace(self, settings=settings, verbose=0)
        try:
            trial.train(dataset, seed, RateProbe())
        except RateFoundError as found:
            (lr,) = found.args
        return self.with_settings(lr=lr)

    def fit(
        self, X: Features, rows: np.ndarray, probas: np.ndarray, seed: int
    ) -> CrowdNet:
        """Learn the soft labels ``probas[rows]`` from ``X[rows]``."""
        network, k = self, self.n_classes
        if self.stage is Stage.VOTE and self.scaling is not None:
            # The share of random answers that would make the soft labels this unsure.
            noise = (1 - probas.max(axis=1)[rows].mean()) * k / (k - 1)
            network = self.with_settings(module__noise=float(np.clip(noise, 0, 0.5)))
        if self.stage is Stage.FOLD and self.scaling is not None:
            shares = (probas[rows].sum(axis=0) + 1) / (len(rows) + k)
            network = self.with_settings(module__class_shares=shares)
        return network.train(SoftLabelled(X, rows, probas), seed)

    def train(
        self, dataset: Stacked | SoftLabelled, seed: int, *extra: Callback
    ) -> CrowdNet:
        """Train a new net, with some `extra` callbacks of ours."""
        own = [RequireLogits(), *extra]
        if self._is_all_default:
            own.append(ZeroVanishing())
        if self.verbose == 1:
            is_first = self.stage is Stage.MARGINS
            own.append(EpochBar("Margins" if is_first else "Final network"))
        strata = None
        if self.settings["train_split"]:
            # A class of one task cannot be split, and a fold may leave just one.
            sizes = np.bincount(classes := dataset.classes)
            strata = np.where(sizes[classes] > 1, classes, sizes.argmax())
        with seeded(seed, self.device):
            settings = self._skorch_settings(len(dataset), n_values(dataset.X))
            # Ours come first, so that they see the epoch at which another stops.
            settings["callbacks"][:0] = own
            return CrowdNet(**settings).fit(dataset, strata).finish()

    @property
    def _is_all_default(self) -> bool:
        return self.scaling is not None and self.settings["optimizer"] is None

    def schedule(self, n_items: int) -> Settings:
        """Give the batch size, the epochs and the rate for this many items."""
        size, epochs = self.settings["batch_size"], self.settings["max_epochs"]
        lr, is_auto = self.settings["lr"], size == epochs == "auto"
        if size == "auto":
            size = int(np.clip(n_items // 200, 64, 1024))
        speed_up = 3
        if epochs == "auto":
            # Small data gets enough steps to learn, and large data no more than needed.
            fewest_steps, most_epochs, speed_up = (
                (300, 100, 3) if self.stage is Stage.MARGINS else (800, 200, 8)
            )
            n_batches = 1 if size == -1 else math.ceil(n_items / size)
            n_steps = np.clip(30 * n_batches, fewest_steps, 6_000)
            epochs = int(np.clip(math.ceil(n_steps / n_batches), 10, most_epochs))
        if self.brief:
            epochs = math.ceil(epochs / speed_up)
        if self.stage is Stage.FOLD and self._is_all_default and is_auto:
            # Fewer and longer steps, since a small step is mostly overhead.
            largest = epochs * n_items / (_STEPS_PER_CLASS * self.n_classes)
            size = np.clip(largest, size, min(4 * size, 1024))
            size = math.ceil(n_items / max(1, round(n_items / size)))
            lr = max(lr, _FOLD_LR)
        return {"batch_size": size, "max_epochs": epochs, "lr": lr}

    def _skorch_settings(self, n_items: int, n_features: int) -> Settings:
        # Training changes modules and callbacks, and these are the user's.
        settings = copied(self.settings, to_cpu=self.device.type == "cpu")
        settings |= self.schedule(n_items)
        settings["iterator_train__shuffle"] = settings.pop("shuffle")
        if settings["optimizer"] is None:
            self._use_adam(settings, n_items)

        defaults = {
            "callbacks__train_loss": EpochLoss(),
            "classes": np.arange(self.n_classes),
            "device": str(self.device),
            "predict_nonlinearity": softmax,
            "verbose": int(self.verbose > 1),
        }
        if not defaults["verbose"] and not any("print_log" in key for key in settings):
            defaults["callbacks__print_log"] = None  # it formats even when silent
        if not settings["train_split"]:
            defaults |= {"callbacks__valid_loss": None, "callbacks__valid_acc": None}
        if self.scaling is not None:
            settings |= {"module": MLP, "module__scaling": self.scaling}
            defaults["iterator_valid__batch_size"] = 512
        if not isinstance(settings["module"], torch.nn.Module):
            sizes = {"n_features": n_features, "n_classes": self.n_classes}
            taken = inspect.signature(settings["module"]).parameters
            defaults |= {f"module__{k}": sizes[k] for k in sizes if k in taken}
        return defaults | settings

    def _use_adam(self, settings: Settings, n_items: int) -> None:
        """Complete the `settings` with the default optimizer, and keep the user's.

        Margins are recorded at a constant rate with no penalty, since they measure how
        the network learns. Other networks must converge and generalise, so their rate
        decays, and the default module gets an L2 penalty.
        """
        settings["optimizer"] = torch.optim.Adam
        if "optimizer__foreach" not in settings:
            settings.setdefault("optimizer__fused", True)
        if self.stage is Stage.MARGINS:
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
        if self.scaling is not None and "optimizer__weight_decay" not in settings:
            # Like a prior, it fades with more tasks and grows with more features.
            penalty = _PENALTY[self.stage] * math.sqrt(self.scaling.variance)
            group = "*weight", {"weight_decay": penalty / max(n_items, 200)}
            settings.setdefault("optimizer__param_groups", [group])
