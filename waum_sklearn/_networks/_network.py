"""A network before its training."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from .._data._features import Features, Scaling
from .._storage._format import register_part
from .._utils._devices import seeded
from ._batches import SoftLabelled, Stacked
from ._callbacks import EpochBar, EpochLoss, RequireLogits, ZeroVanishing
from ._copies import copied
from ._defaults import (
    Stage,
    auto_batch_size,
    label_noise,
    longer_steps,
    n_epochs,
    use_default_optimizer,
)
from ._inputs import on_host
from ._learning_rate import USUAL_RATE, RateFoundError, RateProbe
from ._mlp import MLP
from ._net import CrowdNet, softmax
from ._settings import (
    callback_list,
    size_arguments,
    with_input_shape,
    without_outputs,
    without_schedules,
)
from ._stored_net import net_from_plain, net_to_plain


@dataclass(frozen=True, eq=False)
class Network:
    """A `FeatureModel` that trains through skorch. One seed gives one start."""

    settings: dict[str, Any]  # skorch's, checked, and "auto" where the user left it
    stage: Stage
    n_features: int
    n_classes: int
    scaling: Scaling | None  # for the default module only
    device: torch.device
    verbose: int
    brief: bool = False  # trains for a share of the epochs

    def one_of_many(self, *, brief: bool) -> "Network":
        """Give a copy that shows, logs and saves nothing."""
        settings = without_outputs(self.settings)
        return replace(self, settings=settings, verbose=0, brief=brief)

    def with_rate(self, dataset: Stacked | SoftLabelled, seed: int) -> "Network":
        """Give a copy with the `lr` that a trial step on `dataset` calls for."""
        trial, lr = self.one_of_many(brief=False), USUAL_RATE
        own = {"lr": lr, "shuffle": True, "compile": False}
        trial = replace(trial, settings=without_schedules(trial.settings) | own)
        try:
            trial.train(dataset, seed, rate_probe=RateProbe())
        except RateFoundError as found:
            (lr,) = found.args
        return replace(self, settings=self.settings | {"lr": lr})

    def schedule(self, n_items: int) -> dict[str, Any]:
        """Give the settings that depend on the number of items."""
        settings = dict(self.settings)
        if settings["batch_size"] == "auto":
            settings["batch_size"] = auto_batch_size(n_items)
        epochs = n_epochs(settings, n_items, self.stage, self.brief)
        plan = {"batch_size": settings["batch_size"], "max_epochs": epochs}
        is_ours = self.scaling is not None and settings["optimizer"] is None
        is_auto = self.settings["batch_size"] == self.settings["max_epochs"] == "auto"
        if self.stage is Stage.FOLD and is_ours and is_auto:
            return plan | longer_steps(settings | plan, n_items, self.n_classes)
        return plan

    def fit(
        self, X: Features, rows: np.ndarray, probas: np.ndarray, seed: int
    ) -> CrowdNet:
        """Learn the soft labels ``probas[rows]`` from ``X[rows]``."""
        settings = self.settings
        if self.stage is Stage.VOTE and self.scaling is not None:
            settings = settings | {"module__noise": label_noise(probas, rows)}
        if self.stage is Stage.FOLD and self.scaling is not None:
            shares = (probas[rows].sum(axis=0) + 1) / (len(rows) + self.n_classes)
            settings = settings | {"module__class_shares": shares}
        return replace(self, settings=settings).train(
            SoftLabelled(X, rows, probas), seed
        )

    def train(self, dataset: Stacked | SoftLabelled, seed: int, **own: Any) -> CrowdNet:
        """Train a new net, with our `own` callbacks, which it then forgets."""
        own = {"require_logits": RequireLogits(), **own}
        if self.scaling is not None and self.settings["optimizer"] is None:
            own["zero_vanishing"] = ZeroVanishing()
        if self.verbose == 1:
            title = "Margins" if self.stage is Stage.MARGINS else "Final network"
            own["epoch_bar"] = EpochBar(title)
        with seeded(seed, self.device):
            settings = self._skorch_settings(dataset.X, len(dataset))
            # Ours come first, so that they see the epoch at which another stops.
            settings["callbacks"][:0] = own.items()
            strata = dataset.strata() if settings["train_split"] else None
            net = CrowdNet(**settings).fit(dataset, strata)
        return net.finish(drop_callbacks=own)

    def _skorch_settings(self, X: Features, n_items: int) -> dict[str, Any]:
        # Training changes modules and callbacks, and these are the user's.
        settings = copied(self.settings, to_cpu=self.device.type == "cpu")
        settings = with_input_shape(settings, on_host(X)) | self.schedule(n_items)
        settings["callbacks"] = callback_list(settings["callbacks"])
        settings["iterator_train__shuffle"] = settings.pop("shuffle")
        if settings["optimizer"] is None:
            use_default_optimizer(settings, self.scaling, n_items, self.stage)

        defaults: dict[str, Any] = {
            "callbacks__train_loss": EpochLoss(),
            "classes": np.arange(self.n_classes),
            "device": str(self.device),
            "predict_nonlinearity": softmax,
            "train_split": None,
            "verbose": int(self.verbose > 1),
        }
        if not defaults["verbose"] and not any("print_log" in key for key in settings):
            defaults["callbacks__print_log"] = None  # it formats even when silent
        if not settings.get("train_split"):
            defaults |= {"callbacks__valid_loss": None, "callbacks__valid_acc": None}
        if self.scaling is not None:
            settings |= {"module": MLP, "module__scaling": self.scaling}
            defaults["iterator_valid__batch_size"] = 512
        sizes = {"n_features": self.n_features, "n_classes": self.n_classes}
        defaults |= size_arguments(settings["module"], **sizes)
        return defaults | settings


register_part(CrowdNet, "net", net_to_plain, net_from_plain)
