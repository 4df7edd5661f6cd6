"""Train the networks of steps 2 and 8, and predict with them."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from .._features import Features, Scaling, n_values
from .._messages import warn
from .._votes import Votes
from .._waum import Margins
from ._batches import SoftLabelled, Stacked
from ._callbacks import EpochBar, FiniteLoss, MarginRecorder, RequireLogits
from ._defaults import auto_batch_size, auto_epochs, label_noise, use_default_optimizer
from ._mlp import MLP
from ._net import CrowdNet, softmax
from ._seeding import seeded
from ._settings import checked_device, merged_settings, size_arguments
from ._tensors import on_cpu, resolve_device


class Trainer:
    """Trains networks on one set of tasks, each from the same initial weights."""

    def __init__(
        self, params: Mapping[str, Any], X: Features, votes: Votes, seed: int
    ) -> None:
        self.params = params
        self.X = X
        self.votes = votes
        self.seed = seed
        self.device = checked_device(params["device"])
        self.settings = merged_settings(params, final=False)
        if params["train_final"]:
            self.final_settings = merged_settings(params, final=True)
        self.scaling = None
        if params["module"] is None:
            self.scaling = Scaling.of(X, np.flatnonzero(votes.n_answers))

    def train_stacked(self) -> tuple[CrowdNet, Margins]:
        """Step 2: train on every answer, and record the margins."""
        if self.settings.get("train_split"):
            warn(
                "train_split holds tasks out of the training that records margins. "
                "Theirs come from the validation pass, which makes them look more "
                "ambiguous. Move train_split and early stopping to final_params."
            )
        recorder = MarginRecorder(self.params["margin"], self.params["top_k"])
        dataset = Stacked(self.X, self.votes, self.params["batch_by"])
        net = self._train(dataset, {"margins": recorder}, final=False)
        return net, recorder.margins()

    def train_final(self, kept: np.ndarray, probas: np.ndarray) -> CrowdNet:
        """Step 8: train on the kept tasks' soft labels."""
        dataset = SoftLabelled(self.X, np.flatnonzero(kept), probas)
        if self.scaling is not None:
            self.final_settings["module__noise"] = label_noise(probas[kept])
        return self._train(dataset, {}, final=True)

    def _train(
        self, dataset: Stacked | SoftLabelled, own: dict[str, Any], *, final: bool
    ) -> CrowdNet:
        own = {"finite_loss": FiniteLoss(), "require_logits": RequireLogits(), **own}
        if self.params["verbose"] == 1:
            own["epoch_bar"] = EpochBar("Final network" if final else "Margins")
        with seeded(self.seed, self.device):
            settings = self._skorch_settings(len(dataset), final=final)
            # Ours come first, so that they see the epoch at which another stops.
            settings["callbacks"][:0] = own.items()
            net = CrowdNet(**settings).fit(dataset, dataset.strata())
        return net.finish(drop_callbacks=own)

    def _skorch_settings(self, n_items: int, *, final: bool) -> dict[str, Any]:
        # Training changes modules and callbacks, and these are the user's.
        settings = copy.deepcopy(
            on_cpu(self.final_settings if final else self.settings)
        )
        callbacks = settings["callbacks"]
        settings["callbacks"] = [] if callbacks == "disable" else list(callbacks or [])
        settings["iterator_train__shuffle"] = settings.pop("shuffle")
        if settings["batch_size"] == "auto":
            settings["batch_size"] = auto_batch_size(n_items)
        if settings["max_epochs"] == "auto":
            settings["max_epochs"] = auto_epochs(
                n_items, settings["batch_size"], final=final
            )
        if settings["optimizer"] is None:
            use_default_optimizer(settings, self.scaling, n_items, final=final)

        defaults: dict[str, Any] = {
            "classes": np.arange(self.votes.n_classes),
            "device": str(self.device),
            "predict_nonlinearity": softmax,
            "train_split": None,
            "verbose": int(self.params["verbose"] > 1),
        }
        if not defaults["verbose"] and not any("print_log" in key for key in settings):
            defaults["callbacks__print_log"] = None  # it formats even when silent
        if self.scaling is not None:
            settings |= {"module": MLP, "module__scaling": self.scaling}
            defaults["iterator_valid__batch_size"] = 512
        defaults |= size_arguments(
            settings["module"],
            n_features=n_values(self.X),
            n_classes=self.votes.n_classes,
        )
        return defaults | settings


def predict_proba(net: CrowdNet, X: Features, device: Any) -> np.ndarray:
    """Predict on `device` if it is here, while the fitted net stays on the CPU."""
    device = resolve_device(device)
    if device != torch.device("cpu"):
        net = copy.deepcopy(net)
        net.device = str(device)
        net.module_.to(device)
    proba = net.predict_proba(X)
    if not np.isfinite(proba).all():
        raise ValueError(
            "The network predicts NaN. Check that these features have the scale of "
            "those in fit; if they do, the training diverged, so lower lr."
        )
    return proba
