"""Merge and check the estimator's settings for one training."""

import inspect
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from skorch.utils import params_for

from .._messages import some
from .._parameters import is_bool, is_count, is_in_range, is_one_of, require, require_in
from ._inputs import LOADER_OPTIONS
from ._tensors import resolve_device

# The estimator's own parameters that `final_params` may override.
_OWN = ("criterion", "optimizer", "lr", "shuffle", "max_epochs", "batch_size")
_PLAIN = ("callbacks", "train_split", "compile")
_PREFIXES = ("module__", "criterion__", "optimizer__", "callbacks__", "compile__")
_ALIASES = {
    "iterator_train__shuffle": "shuffle",
    "iterator_train__batch_size": "batch_size",
}
_LOADERS = tuple(
    f"iterator_{part}__{name}" for part in ("train", "valid") for name in LOADER_OPTIONS
)


def is_skorch_setting(name: Any) -> bool:
    """Tell whether `name` belongs in `net_params`."""
    if name in (*_PLAIN, *_ALIASES, *_LOADERS, "iterator_valid__batch_size"):
        return True
    return isinstance(name, str) and name.startswith(_PREFIXES)


def merged_settings(params: Mapping[str, Any], *, final: bool) -> dict[str, Any]:
    """Give the checked settings of step 2 or step 8, from the estimator's `params`."""
    settings = {name: params[name] for name in ("module", *_OWN)} | {"callbacks": None}
    settings |= _extra_settings(params, "net_params", also=())
    if final:
        overrides = _extra_settings(params, "final_params", also=_OWN)
        # Another optimizer, say, would not understand the settings of the first.
        replaced = tuple(
            f"{name}__"
            for name in overrides
            if overrides[name] is not settings.get(name)
        )
        settings = {k: v for k, v in settings.items() if not k.startswith(replaced)}
        settings |= overrides
    _check_values(settings)
    _check_module(settings)
    _check_monitors(settings)
    if final:
        _check_soft_criterion(settings)
    return settings


def checked_device(device: Any) -> torch.device:
    """Give the device to train on."""
    is_named = re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", str(device)) is not None
    is_valid = is_named and str(device) in ("auto", str(resolve_device(device)))
    require(is_valid, "device", device, "'auto', 'cpu' or a CUDA device that is here")
    return resolve_device(device)


def size_arguments(module: Any, **sizes: int) -> dict[str, int]:
    """Give, as skorch settings, those of the `sizes` that a module class takes."""
    if isinstance(module, torch.nn.Module):
        return {}
    taken = inspect.signature(module).parameters
    return {f"module__{name}": size for name, size in sizes.items() if name in taken}


def _extra_settings(
    params: Mapping[str, Any], source: str, also: tuple[str, ...]
) -> dict[str, Any]:
    extra = {} if params[source] is None else params[source]
    require(isinstance(extra, Mapping), source, extra, "a dict or None")
    if unknown := [key for key in extra if not (is_skorch_setting(key) or key in also)]:
        accepted = [*also, *_PLAIN, *(f"{prefix}*" for prefix in _PREFIXES)]
        accepted += [f"iterator_*__{name}" for name in LOADER_OPTIONS]
        own = [key for key in unknown if key in params]
        raise ValueError(
            f"{source} cannot hold {some(unknown)}. It takes {', '.join(accepted)}."
            + (f" Set {some(own)} on the estimator itself." if own else "")
        )
    return {_ALIASES.get(key, key): value for key, value in extra.items()}


def _check_values(settings: Mapping[str, Any]) -> None:
    check = partial(require_in, settings)
    check("module", lambda v: v is None or callable(v), "a torch module or None")
    check(
        "criterion",
        lambda v: isinstance(v, type | partial | torch.nn.Module),
        "a torch loss class, such as torch.nn.CrossEntropyLoss, or an instance",
    )
    check(
        "callbacks",
        lambda v: v is None or isinstance(v, list | tuple) or v == "disable",
        "a list of skorch callbacks",
    )
    check("optimizer", lambda v: v is None or callable(v), "an optimizer class or None")
    check("lr", lambda v: is_in_range(v, 0) and v > 0, "a finite number > 0")
    check("shuffle", is_bool, "True or False")
    check(
        "max_epochs",
        lambda v: is_one_of(v, "auto") or is_count(v),
        "'auto' or an integer >= 1",
    )
    check(
        "batch_size",
        lambda v: is_one_of(v, "auto") or (is_count(v, -1) and v != 0),
        "'auto', an integer >= 1, or -1 for a single batch",
    )


def _check_monitors(settings: Mapping[str, Any]) -> None:
    if settings.get("train_split") or settings["callbacks"] in (None, "disable"):
        return
    for callback in map(without_name, settings["callbacks"]):
        if str(getattr(callback, "monitor", "")).startswith("valid_"):
            raise ValueError(
                f"{type(callback).__name__} monitors {callback.monitor!r}, but no "
                "task is held out. Put it in final_params with 'train_split': "
                "skorch.dataset.ValidSplit(5), or monitor the training loss."
            )


def without_name(callback: Any) -> Any:
    """Give a callback, which skorch also takes as a pair ``(name, callback)``."""
    return callback[1] if isinstance(callback, tuple) else callback


def _check_module(settings: Mapping[str, Any]) -> None:
    module = settings["module"]
    names = [name for name in settings if name.startswith("module__")]
    if names and isinstance(module, torch.nn.Module):
        raise ValueError(
            f"module is an instance, so {some(names)} cannot apply: skorch would build "
            "it anew and discard its weights. Pass the class, "
            f"module={type(module).__name__}, or drop these settings."
        )
    unknown = sorted(set(names) - {"module__hidden", "module__dropout"})
    if module is None and unknown:
        raise ValueError(
            f"The default module has no setting {some(unknown)}. It takes "
            "module__hidden and module__dropout; for more, pass your own module."
        )


def _check_soft_criterion(settings: Mapping[str, Any]) -> None:
    """Refuse before step 2 the torch losses that would fail only in step 8."""
    criterion = settings["criterion"]
    if not isinstance(criterion, torch.nn.Module):
        criterion = criterion(**params_for("criterion", settings))
    if isinstance(criterion, torch.nn.NLLLoss | torch.nn.MultiMarginLoss):
        raise ValueError(
            f"The final network trains on soft labels, which {criterion} does not "
            "take. Add final_params={'criterion': torch.nn.CrossEntropyLoss}, or set "
            "train_final=False."
        )
