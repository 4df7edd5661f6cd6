"""The skorch net that every training uses: its loop, its loss and its stored form."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from skorch import NeuralNetClassifier
from skorch.callbacks import Callback, EarlyStopping, LRScheduler
from skorch.history import History
from skorch.utils import params_for
from torch import nn
from torch.utils.data import Subset

from .._data._features import Features, Scaling
from .._storage._format import register_part
from .._utils._devices import cpu_by_default, resolve_device
from .._utils._messages import warn
from ._batches import Batch, Batches, Rows, Targets
from ._callbacks import EpochLoss, Watcher
from ._copies import copied
from ._inputs import DatasetRows, Input, from_tensor, is_dataset, tensors_of
from ._mlp import MLP

# What is stored of a net, beside the nested settings, and which callbacks are not.
_SETTINGS = (
    "module",
    "criterion",
    "optimizer",
    "lr",
    "max_epochs",
    "batch_size",
    "train_split",
    "verbose",
    "compile",
    "classes",
)
_STOCK_CALLBACKS = (
    "epoch_timer",
    "train_loss",
    "valid_loss",
    "valid_acc",
    "print_log",
    "lr_decay",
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
        if isinstance(X.dataset if isinstance(X, Subset) else X, Rows):
            return X
        if y is not None:
            raise ValueError("This net only predicts. To train, fit a WAUMAggregator.")
        if is_dataset(X):
            X = DatasetRows(X)
        elif sparse.issparse(X := from_tensor(X)):
            X = sparse.csr_array(X)
        else:
            X = np.asarray(X)
        return Rows(X, np.arange(X.shape[0]))

    def check_data(self, X: Any, y: Any) -> None:
        """Accept a dataset without `y`: its batches bring their targets."""

    def get_split_datasets(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Split by `train_split`, and warn if that holds out all of a class."""
        train, valid = super().get_split_datasets(X, y, **fit_params)
        if isinstance(train, Subset) and not np.isin(y, y[train.indices]).all():
            warn(
                "train_split holds out every task of a class, so the network cannot "
                "learn it. Use ValidSplit(5, stratified=True)."
            )
        return train, valid

    def get_iterator(self, dataset: Any, training: bool = False) -> Batches:
        """Give the batches, in the form that the module takes."""
        return Batches(self, dataset, training)

    def infer(self, x: Input, **fit_params: Any) -> torch.Tensor:
        """Run the module, and check that it gives one logit per class."""
        try:
            logits = self.module_(**x) if isinstance(x, dict) else self.module_(x)
        except RuntimeError as error:
            if not (isinstance(x, dict) or x.is_floating_point()):
                error.add_note(
                    f"X holds integers, which reach the module as {x.dtype}. If it "
                    "needs floats, pass X.astype('float32')."
                )
            raise
        if not isinstance(logits, torch.Tensor):
            logits = _logits_of(logits)
        expected = (tensors_of(x)[0].shape[0], len(self.classes))
        if logits.shape != expected:
            raise ValueError(
                f"The module's output must have shape {expected}: one logit for each "
                f"of the {expected[1]} classes. Got {tuple(logits.shape)}. Give "
                f"the last layer a width of {expected[1]}, or list all the classes, "
                "also those that no answer names, with classes=[...]."
            )
        return logits

    def get_loss(
        self, y_pred: torch.Tensor, y_true: Any, X: Any = None, training: bool = False
    ) -> torch.Tensor:
        """Apply the criterion to the logits."""
        return _apply_criterion(self.criterion_, y_pred, y_true)

    def run_single_epoch(
        self,
        iterator: Batches,
        training: bool,
        prefix: str,
        step_fn: Callable[..., Any],
        **fit_params: Any,
    ) -> None:
        """Train without skorch's bookkeeping of each batch, unless a callback needs it.

        That bookkeeping costs as much as the step of a small network, and makes the
        host wait for a GPU to give each loss.
        """
        if not training or any(_needs_each_batch(*named) for named in self.callbacks_):
            super().run_single_epoch(iterator, training, prefix, step_fn, **fit_params)
            return
        watchers = [c for _, c in self.callbacks_ if isinstance(c, Watcher)]
        self.module_.train()
        n_batches = len(iterator.sizes)
        losses = torch.empty(n_batches, dtype=torch.float64, device=self.device)
        for batch, loss in zip(iterator, losses.split(1), strict=True):
            step = self._optimize(batch)
            loss.copy_(step["loss"].detach())
            for watcher in watchers:
                watcher.on_batch_end(self, batch=batch, logits=step["logits"])
        self.history[-1]["batches"] = [
            {"train_loss": loss, "train_batch_size": size}
            for loss, size in zip(losses.tolist(), iterator.sizes, strict=True)
        ]
        self.history.record("train_batch_count", n_batches)

    def _optimize(self, batch: Batch) -> dict[str, Any]:
        steps = []

        def closure() -> torch.Tensor:  # L-BFGS calls it several times
            # zero_grad does the same, with an overhead that shows on small networks.
            for group in self.optimizer_.param_groups:
                for parameter in group["params"]:
                    parameter.grad = None
            steps.append(step := self._step(batch))
            step["loss"].backward()
            return step["loss"]

        self.optimizer_.step(closure)
        return steps[0]

    def train_step_single(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        """Compute the loss and the gradients of one batch."""
        self.module_.train()
        step = self._step(batch)
        step["loss"].backward()
        return step

    def validation_step(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        """Compute the loss of one held-out batch."""
        self.module_.eval()
        with torch.no_grad():
            return self._step(batch)

    def _step(self, batch: Batch) -> dict[str, Any]:
        logits = self.infer(batch[0])
        loss, y_pred = crowd_loss(self.criterion_, logits, batch.targets, batch.classes)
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

    @cpu_by_default()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the probabilities of the classes."""
        return super().predict_proba(X)

    @cpu_by_default()
    def predict_rows(self, X: Features, rows: np.ndarray, device: Any) -> np.ndarray:
        """Predict on `device` if it is here, while the fitted net stays on the CPU."""
        net, device = self, resolve_device(device)
        if device != torch.device("cpu"):
            net = copied(net, to_cpu=False)
            net.device = str(device)
            net.module_.to(device)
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

    def finish(self) -> Self:
        """Drop what only training needs, and move to the CPU, to load anywhere."""
        self.callbacks = [c for c in self.callbacks if not isinstance(c, Watcher)]
        self.callbacks_ = [c for c in self.callbacks_ if not isinstance(c[1], Watcher)]
        for _, callback in self.callbacks_:
            if isinstance(callback, EarlyStopping):
                callback.best_model_weights_ = None  # a copy, perhaps on a GPU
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


def _logits_of(output: Any) -> torch.Tensor:
    logits = getattr(output, "logits", None)
    if isinstance(output, Mapping):
        logits = output.get("logits")
    elif logits is None and isinstance(output, tuple):
        logits = output[0]
    if not isinstance(logits, torch.Tensor):
        raise ValueError(
            f"The module returns a {type(output).__name__} with no logits. Make its "
            "forward return the tensor of logits, a tuple that starts with it, or an "
            "output that has it as logits. In transformers, take a model with a head, "
            "such as AutoModelForSequenceClassification."
        )
    return logits


def _needs_each_batch(name: str, callback: Callback) -> bool:
    """Tell whether a callback acts on the training batches, through skorch's hooks."""
    if name == "valid_acc" or isinstance(callback, Watcher):
        return False
    if type(callback) is LRScheduler:
        return callback.step_every != "epoch"
    return any(
        getattr(type(callback), hook) is not getattr(Callback, hook)
        for hook in ("on_batch_begin", "on_grad_computed", "on_batch_end")
    )


def crowd_loss(
    criterion: Any,
    logits: torch.Tensor,
    targets: Targets,
    classes: torch.Tensor | None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the loss of a batch, and one prediction for each of its labels."""
    labels, place, soft = targets
    assert labels is not None
    if place is not None and _is_plain_cross_entropy(criterion):
        # The same loss, with one softmax per task instead of one per answer.
        y_pred = _per_answer(logits.log_softmax(dim=1), place)
        return nn.functional.nll_loss(y_pred, labels), y_pred
    y_pred = _per_answer(logits, place)
    target = labels if soft is None else soft.to(logits.dtype)
    if classes is None:
        return _apply_criterion(criterion, y_pred, target), y_pred
    classes = _per_answer(classes, place)
    return _weighted_by_task(criterion, y_pred, target, classes), y_pred


def _apply_criterion(criterion: Any, logits: torch.Tensor, target: Any) -> torch.Tensor:
    """Call the criterion, on log-probabilities if that is what it takes."""
    if isinstance(criterion, nn.NLLLoss | nn.KLDivLoss):
        logits = logits.log_softmax(dim=1)
    if isinstance(criterion, nn.KLDivLoss) and target.ndim == 1:
        target = nn.functional.one_hot(target, logits.shape[1]).to(logits.dtype)
    return criterion(logits, target)


def _weighted_by_task(
    criterion: Any, logits: torch.Tensor, target: torch.Tensor, classes: torch.Tensor
) -> torch.Tensor:
    """Give all of a task's votes the weight of the task's class.

    torch would weigh each vote by the class that it names. The stray votes for a
    rare class would then outweigh the right ones, on every task.
    """
    if len(criterion.weight) != logits.shape[1]:
        raise ValueError(
            f"The criterion has {len(criterion.weight)} weights, but there are "
            f"{logits.shape[1]} classes. Give one for each, in their sorted order."
        )
    losses = nn.functional.cross_entropy(
        logits,
        target,
        reduction="none",
        ignore_index=criterion.ignore_index,
        label_smoothing=getattr(criterion, "label_smoothing", 0.0),
    )
    weights = criterion.weight[classes]
    total = (weights * losses).sum()
    if criterion.reduction == "sum":
        return total
    return total / weights.sum().clamp(min=torch.finfo(total.dtype).tiny)


def _is_plain_cross_entropy(criterion: Any) -> bool:
    return (
        type(criterion) is nn.CrossEntropyLoss
        and (criterion.reduction, criterion.label_smoothing) == ("mean", 0)
        and criterion.ignore_index < 0
        and criterion.weight is None
    )


def _per_answer(rows: torch.Tensor, place: torch.Tensor | None) -> torch.Tensor:
    """Repeat each task's row for its answers, which so share one forward pass."""
    if place is None:
        return rows
    # Each form has a reproducible gradient on only one kind of device.
    return rows.index_select(0, place) if rows.is_cpu else rows[place]


def _to_plain(net: CrowdNet) -> dict[str, Any]:
    """Take a net apart, free of skorch's internals. The user's parts stay whole."""
    settings = {
        name: value
        for name, value in net.get_params(deep=False).items()
        if (name in _SETTINGS or "__" in name) and not isinstance(value, EpochLoss)
    }
    if net.optimizer is torch.optim.Adam:
        del settings["optimizer"]
    module = net.module_
    if net.module is MLP:
        del settings["module"]
        module = [weights.detach().numpy() for weights in module.parameters()]
    is_stock = type(net.criterion_) is torch.nn.CrossEntropyLoss
    return {
        "scaling": settings.pop("module__scaling") if net.module is MLP else None,
        "settings": settings,
        "module": module,
        "criterion": None if is_stock else net.criterion_,
        "callbacks": [c for c in net.callbacks_ if c[0] not in _STOCK_CALLBACKS],
        "history": net.history.to_list(),
    }


@cpu_by_default()
def _from_plain(
    scaling: Scaling | None,
    settings: dict[str, Any],
    module: Any,
    criterion: Any,
    callbacks: list[tuple[str, Any]],
    history: list[dict[str, Any]],
) -> CrowdNet:
    """Put a net together again, without building or resetting the user's parts."""
    settings = {"optimizer": torch.optim.Adam} | settings
    if scaling is not None:
        settings |= {"module": MLP, "module__scaling": scaling}
        with torch.random.fork_rng(devices=[]):  # new layers draw their weights
            weights, module = module, MLP(**params_for("module", settings)).double()
        for parameter, values in zip(module.parameters(), weights, strict=True):
            parameter.data = torch.tensor(values)
    ready = {"module": module, "callbacks": "disable", "compile": False}
    if criterion is not None:
        ready["criterion"] = criterion
    rest = {k: v for k, v in settings.items() if k.partition("__")[0] not in ready}
    net = CrowdNet(**rest, **ready, predict_nonlinearity=softmax).initialize()
    for name, value in settings.items():
        setattr(net, name, value)
    net.callbacks, net.callbacks_ = callbacks, callbacks
    net.history = History(history)
    return net.finish()


register_part(CrowdNet, "net", _to_plain, _from_plain)
