"""Copy the user's settings, which may hold modules, tensors and callbacks."""

import copy
from collections.abc import Mapping, MappingView
from dataclasses import is_dataclass
from functools import partial
from io import IOBase
from typing import Any, TypeVar

import torch
from skorch import callbacks

LOGGERS = (
    callbacks.MlflowLogger,
    callbacks.NeptuneLogger,
    callbacks.SacredLogger,
    callbacks.TensorBoard,
    callbacks.WandbLogger,
)
# A copy of these would be useless, or cannot be made.
_SHARED = (*LOGGERS, IOBase, MappingView)

_Value = TypeVar("_Value")


def copied(value: _Value, *, to_cpu: bool = True) -> _Value:
    """Give a deep copy. Loggers and open files stay the user's own."""
    ready: dict[int, Any] = {}  # what deepcopy takes as already copied
    for key, part in _parts(value).items():
        if isinstance(part, _SHARED):
            ready[key] = part
        elif to_cpu and _is_on_gpu(part):
            ready[key] = part.cpu().detach()
            if isinstance(part, torch.nn.Parameter):
                ready[key] = torch.nn.Parameter(ready[key], part.requires_grad)
    try:
        return copy.deepcopy(value, ready)
    except TypeError as error:
        raise ValueError(
            f"A parameter cannot be copied ({error}), and each network needs its own "
            "copy. Pass a logger's client to the logger itself, and open anything else "
            "where it is used, as in a callback's on_train_begin."
        ) from error


def on_cpu(value: _Value) -> _Value:
    """Give `value` itself if all its tensors are on the CPU, or else such a copy."""
    return copied(value) if any(map(_is_on_gpu, _parts(value).values())) else value


def _is_on_gpu(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not value.is_cpu


def _parts(value: Any) -> dict[int, Any]:
    """Give `value`, and all that it holds at any depth, by id."""
    parts, pending = {}, [value]
    while pending:
        part = pending.pop()
        if isinstance(part, str | int | float) or id(part) in parts:
            continue
        parts[id(part)] = part
        is_setting = isinstance(part, torch.nn.Module | callbacks.Callback)
        if isinstance(part, list | tuple | set | frozenset):
            pending += part
        elif isinstance(part, Mapping):
            pending += part.values()
        elif isinstance(part, partial):
            pending += [part.args, part.keywords]
        elif is_setting or hasattr(type(part), "get_params") or is_dataclass(part):
            pending += getattr(part, "__dict__", {}).values()
    return parts
