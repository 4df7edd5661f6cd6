"""The skorch net of steps 2 and 8."""

from collections.abc import Collection
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from skorch import NeuralNetClassifier
from skorch.callbacks import EarlyStopping
from skorch.utils import is_dataset
from torch import nn

from ._batches import Batch, Batches, Rows
from ._mlp import MLP
from ._tensors import from_tensor, to_input

_BATCH_NORMS = (
    nn.BatchNorm1d,
    nn.BatchNorm2d,
    nn.BatchNorm3d,
    nn.LazyBatchNorm1d,
    nn.LazyBatchNorm2d,
    nn.LazyBatchNorm3d,
    nn.SyncBatchNorm,
)


def softmax(logits: torch.Tensor) -> torch.Tensor:
    """Give probabilities that sum to 1 in float64."""
    return logits.double().softmax(dim=1)


class CrowdNet(NeuralNetClassifier):
    """A classifier whose batches are slices, and whose rows may have many labels."""

    callbacks: list[Any]
    callbacks_: list[tuple[str, Any]]

    def get_dataset(self, X: Any, y: Any = None) -> Any:
        """Wrap the features to predict from. Training brings its own dataset."""
        if is_dataset(X):
            return X
        if y is not None:
            raise ValueError("This net only predicts. To train, fit a WAUMAggregator.")
        X = from_tensor(X)
        X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
        return Rows(X, np.arange(X.shape[0]))

    def check_data(self, X: Any, y: Any) -> None:
        """Accept a dataset without `y`: its batches bring their targets."""

    def get_iterator(self, dataset: Any, training: bool = False) -> Batches:
        """Give the batches, in the form that the module takes."""
        settings = self.get_params_for(f"iterator_{'train' if training else 'valid'}")
        is_default = self.module is MLP
        floats = (p.dtype for p in self.module_.parameters() if p.is_floating_point())
        dtype = torch.float64 if is_default else next(floats, torch.float32)
        return Batches(
            dataset,
            partial(to_input, dtype=dtype, device=self.device, keep_sparse=is_default),
            batch_size=settings.get("batch_size", self.batch_size),
            shuffle=training and settings["shuffle"],
            # Batch norm cannot train on one row. Other modules keep the paper's cuts.
            avoid_single_row=training
            and any(isinstance(part, _BATCH_NORMS) for part in self.module_.modules()),
        )

    def infer(self, x: torch.Tensor, **fit_params: Any) -> torch.Tensor:
        """Run the module, and check that it gives one logit per class."""
        try:
            logits = self.module_(x, **fit_params)
        except RuntimeError as error:
            if not x.is_floating_point():
                error.add_note(
                    f"X holds integers, which reach the module as {x.dtype}. If it "
                    "needs floats, pass X.astype('float32')."
                )
            raise
        expected = (len(x), len(self.classes))
        if not isinstance(logits, torch.Tensor) or logits.shape != expected:
            is_tensor = isinstance(logits, torch.Tensor)
            raise ValueError(
                f"The module's output must have shape {expected}: one logit for each "
                f"of the {expected[1]} classes. Got "
                f"{tuple(logits.shape) if is_tensor else type(logits).__name__}. Give "
                f"the last layer a width of {expected[1]}, or list classes that no "
                "answer names with classes=[...]."
            )
        return logits

    def get_loss(
        self, y_pred: torch.Tensor, y_true: Any, X: Any = None, training: bool = False
    ) -> torch.Tensor:
        """Apply the criterion to the logits as they are."""
        return self.criterion_(y_pred, y_true)

    def train_step_single(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        """Compute the loss and the gradients of one batch."""
        step = self._step(batch, training=True)
        step["loss"].backward()
        return step

    def validation_step(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        """Compute the loss of one held-out batch."""
        with torch.no_grad():
            return self._step(batch, training=False)

    def _step(self, batch: Batch, *, training: bool) -> dict[str, Any]:
        X, labels = batch
        self.module_.train(training)
        logits = self.infer(X)
        y_pred = logits if batch.place is None else _per_answer(logits, batch.place)
        target = labels if batch.soft is None else batch.soft.to(logits.dtype)
        loss = self.get_loss(y_pred, target, X=X, training=training)
        return {"loss": loss, "y_pred": y_pred, "logits": logits}

    def partial_fit(self, X: Any, y: Any = None, **fit_params: Any) -> Self:
        """Train, but let Ctrl-C through, which skorch would swallow."""
        self.notify("on_train_begin", X=X, y=y)
        try:
            self.fit_loop(X, y)
        except KeyboardInterrupt:
            # EarlyStopping ends the training by raising this too.
            if not any(
                isinstance(callback, EarlyStopping)
                and callback.misses_ == callback.patience
                for _, callback in self.callbacks_
            ):
                raise
        self.notify("on_train_end", X=X, y=y)
        return self

    def finish(self, drop_callbacks: Collection[str]) -> Self:
        """Drop what only training needs, and move to the CPU, to load anywhere."""
        self.callbacks = [c for c in self.callbacks if not _named(c, drop_callbacks)]
        self.callbacks_ = [c for c in self.callbacks_ if not _named(c, drop_callbacks)]
        self.optimizer_.zero_grad()
        self.optimizer_.state.clear()
        self.module_.cpu().eval()
        if isinstance(self.criterion_, nn.Module):
            self.criterion_.cpu()
        if self.module is MLP:
            # The noise describes the votes; predictions are about the true class.
            self.module_.noise = 0.0
            # In float32, a row's prediction would vary with the batch that it is in.
            self.module_.double()
        self.device = "cpu"
        # skorch would pickle these apart, which defeats cloudpickle.
        self.cuda_dependent_attributes_: list[str] = []
        return self


def _per_answer(logits: torch.Tensor, place: torch.Tensor) -> torch.Tensor:
    """Let the answers of a task share its forward pass."""
    # Each form has a reproducible gradient on only one kind of device.
    return logits.index_select(0, place) if logits.is_cpu else logits[place]


def _named(callback: Any, names: Collection[str]) -> bool:
    return isinstance(callback, tuple) and callback[0] in names
