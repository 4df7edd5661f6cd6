"""Train the networks of steps 2 and 8, and predict with them."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Checkpoint, TrainEndCheckpoint
from tqdm.auto import tqdm

from .._features import Features, Scaling, n_values
from .._messages import warn
from .._votes import Votes
from .._waum import Margins
from ._callbacks import EpochBar, EpochLoss, MarginRecorder, RequireLogits
from ._datasets import Rows, SoftLabelled, Stacked
from ._defaults import (
    Stage,
    auto_batch_size,
    label_noise,
    n_epochs,
    use_default_optimizer,
)
from ._mlp import MLP
from ._net import CrowdNet, softmax
from ._seeding import seeded
from ._settings import checked_device, merged_settings, size_arguments, without_name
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
        if params["train_final"] or params["aggregation"] == "posterior":
            self.final_settings = merged_settings(params, final=True)
        self.scaling = None
        if params["module"] is None:
            self.scaling = Scaling.of(X, np.flatnonzero(votes.is_labelled))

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
        net = self._train(dataset, Stage.MARGINS, self.seed, margins=recorder)
        return net, recorder.margins()

    def train_final(self, kept: np.ndarray, probas: np.ndarray) -> CrowdNet:
        """Step 8: train on the kept tasks' soft labels."""
        dataset = SoftLabelled(self.X, np.flatnonzero(kept), probas)
        if self.params["aggregation"] == "posterior":
            return self._train(dataset, Stage.POSTERIOR, self.seed)
        if self.scaling is not None:
            self.final_settings["module__noise"] = label_noise(probas, dataset.rows)
        return self._train(dataset, Stage.VOTE, self.seed)

    def train_fold(
        self, kept: np.ndarray, probas: np.ndarray, held_out: np.ndarray, seed: int
    ) -> tuple[CrowdNet, np.ndarray]:
        """Train briefly on the kept tasks outside `held_out`, and predict it."""
        rows = np.setdiff1d(np.flatnonzero(kept), held_out, assume_unique=True)
        net = self._train(SoftLabelled(self.X, rows, probas), Stage.FOLD, seed)
        with seeded(seed, self.device):
            return net, predict_proba(net, self.X, self.device, held_out)

    def progress(self, steps: Iterable[Any], title: str, unit: str) -> Iterable[Any]:
        """Show a progress bar over `steps`, if the user asked for bars."""
        return tqdm(steps, title, unit=unit, disable=self.params["verbose"] != 1)

    def _train(
        self, dataset: Stacked | SoftLabelled, stage: Stage, seed: int, **own: Any
    ) -> CrowdNet:
        own = {"require_logits": RequireLogits(), **own}
        if self.params["verbose"] == 1 and stage is not Stage.FOLD:
            own["epoch_bar"] = EpochBar(
                "Margins" if stage is Stage.MARGINS else "Final network"
            )
        with seeded(seed, self.device):
            settings = self._skorch_settings(len(dataset), stage)
            # Ours come first, so that they see the epoch at which another stops.
            settings["callbacks"][:0] = own.items()
            strata = dataset.strata() if settings["train_split"] else None
            net = CrowdNet(**settings).fit(dataset, strata)
        return net.finish(drop_callbacks=own)

    def _skorch_settings(self, n_items: int, stage: Stage) -> dict[str, Any]:
        given = self.settings if stage is Stage.MARGINS else self.final_settings
        # Training changes modules and callbacks, and these are the user's.
        settings = copy.deepcopy(on_cpu(given))
        callbacks = settings["callbacks"]
        settings["callbacks"] = [] if callbacks == "disable" else list(callbacks or [])
        if stage is Stage.FOLD:  # the folds would all write to the same files
            settings["callbacks"] = [
                callback
                for callback in settings["callbacks"]
                if not isinstance(
                    without_name(callback), Checkpoint | TrainEndCheckpoint
                )
            ]
        settings["iterator_train__shuffle"] = settings.pop("shuffle")
        if settings["batch_size"] == "auto":
            settings["batch_size"] = auto_batch_size(n_items)
        settings["max_epochs"] = n_epochs(settings, n_items, stage)
        if settings["optimizer"] is None:
            use_default_optimizer(settings, self.scaling, n_items, stage)

        defaults: dict[str, Any] = {
            "callbacks__train_loss": EpochLoss(),
            "classes": np.arange(self.votes.n_classes),
            "device": str(self.device),
            "predict_nonlinearity": softmax,
            "train_split": None,
            "verbose": int(self.params["verbose"] > 1 and stage is not Stage.FOLD),
        }
        if not defaults["verbose"] and not any("print_log" in key for key in settings):
            defaults["callbacks__print_log"] = None  # it formats even when silent
        if not settings.get("train_split"):
            defaults |= {"callbacks__valid_loss": None, "callbacks__valid_acc": None}
        if self.scaling is not None:
            settings |= {"module": MLP, "module__scaling": self.scaling}
            defaults["iterator_valid__batch_size"] = 512
        defaults |= size_arguments(
            settings["module"],
            n_features=n_values(self.X),
            n_classes=self.votes.n_classes,
        )
        return defaults | settings


def predict_proba(
    net: CrowdNet, X: Features, device: Any, rows: np.ndarray | None = None
) -> np.ndarray:
    """Predict on `device` if it is here, while the fitted net stays on the CPU."""
    device = resolve_device(device)
    if device != torch.device("cpu"):
        net = copy.deepcopy(net)
        net.device = str(device)
        net.module_.to(device)
    rows = np.arange(X.shape[0]) if rows is None else rows
    # skorch would list each batch's result, and so keep the batches' memory in use.
    proba, start = np.empty((len(rows), len(net.classes))), 0
    for logits in net.forward_iter(Rows(X, rows)):
        proba[start : start + len(logits)] = softmax(logits).numpy()
        start += len(logits)
    if not np.isfinite(proba).all():
        raise ValueError(
            "The network predicts NaN. Check that these features have the scale of "
            "those in fit; if they do, the training diverged, so lower lr."
        )
    return proba
