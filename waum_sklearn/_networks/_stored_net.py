"""A trained net as its settings, weights and history, free of skorch's internals."""

from typing import Any

import numpy as np
import torch
from skorch.history import History
from skorch.utils import params_for

from .._data._features import Scaling
from .._storage._format import register_part
from .._utils._devices import cpu_by_default
from ._callbacks import EpochLoss
from ._mlp import MLP
from ._net import CrowdNet, softmax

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


def net_to_plain(net: CrowdNet) -> dict[str, Any]:
    """Take a net apart. What the user brought stays as it is."""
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
def net_from_plain(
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
        module = _default_module(params_for("module", settings), weights=module)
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


def _default_module(arguments: dict[str, Any], weights: list[np.ndarray]) -> MLP:
    with torch.random.fork_rng(devices=[]):  # new layers draw their weights
        module = MLP(**arguments).double()
    for parameter, values in zip(module.parameters(), weights, strict=True):
        parameter.data = torch.tensor(values)
    return module


register_part(CrowdNet, "net", net_to_plain, net_from_plain)
