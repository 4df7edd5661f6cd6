"""The user's skorch settings, checked and fitted to a fit of several networks."""

import inspect
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from skorch import NeuralNetClassifier
from skorch.callbacks import (
    BatchScoring,
    Callback,
    Checkpoint,
    EpochScoring,
    InputShapeSetter,
    LoadInitState,
    LRScheduler,
    TrainEndCheckpoint,
)
from skorch.utils import params_for

from .._data._features import Features
from .._utils._messages import some
from .._utils._parameters import (
    BOOLEAN,
    Rule,
    check_rules,
    is_count,
    is_in_range,
    one_of,
)
from ._copies import LOGGERS, copied
from ._inputs import LOADER_OPTIONS

_PLAIN = ("callbacks", "train_split", "compile")
_PREFIXES = ("module__", "criterion__", "optimizer__", "callbacks__", "compile__")
SKORCH_ALIASES = {
    "iterator_train__shuffle": "shuffle",
    "iterator_train__batch_size": "batch_size",
}
_LOADERS = tuple(
    f"iterator_{part}__{name}" for part in ("train", "valid") for name in LOADER_OPTIONS
)
SKORCH_NAMES = (
    *_PLAIN,
    *(f"{prefix}*" for prefix in _PREFIXES),
    *(f"iterator_*__{name}" for name in LOADER_OPTIONS),
)
_AUTO = one_of("auto").accepts
_RULES = {
    "module": Rule(callable, "a torch module").or_none(),
    "criterion": Rule(
        lambda v: isinstance(v, type | partial | torch.nn.Module),
        "a torch loss class, such as torch.nn.CrossEntropyLoss, or an instance",
    ),
    "callbacks": Rule(
        lambda v: v is None or isinstance(v, list | tuple) or v == "disable",
        "a list of skorch callbacks",
    ),
    "optimizer": Rule(callable, "an optimizer class").or_none(),
    "lr": Rule(
        lambda v: _AUTO(v) or (is_in_range(v, 0) and v > 0),
        "'auto' or a finite number > 0",
    ),
    "shuffle": BOOLEAN,
    "max_epochs": Rule(lambda v: _AUTO(v) or is_count(v), "'auto' or an integer >= 1"),
    "batch_size": Rule(
        lambda v: _AUTO(v) or (is_count(v, -1) and v != 0),
        "'auto', an integer >= 1, or -1 for a single batch",
    ),
}


_SAVERS = (Checkpoint, TrainEndCheckpoint)


def is_skorch_setting(name: Any) -> bool:
    """Tell whether `name` belongs in `net_params`."""
    if name in (*_PLAIN, *SKORCH_ALIASES, *_LOADERS, "iterator_valid__batch_size"):
        return True
    return isinstance(name, str) and name.startswith(_PREFIXES)


def size_arguments(module: Any, **sizes: int) -> dict[str, int]:
    """Give, as skorch settings, those of the `sizes` that a module class takes."""
    if isinstance(module, torch.nn.Module):
        return {}
    taken = inspect.signature(module).parameters
    return {f"module__{name}": size for name, size in sizes.items() if name in taken}


def check_settings(settings: Mapping[str, Any], *, soft_labels: bool) -> None:
    """Refuse, before any training, the settings that cannot work."""
    check_rules(settings, _RULES)
    _check_module(settings)
    if soft_labels:
        _check_soft_criterion(settings)


def _check_module(settings: Mapping[str, Any]) -> None:
    module = settings["module"]
    names = [name for name in settings if name.startswith("module__")]
    if names and isinstance(module, torch.nn.Module):
        raise ValueError(
            f"module is an instance, so {some(names)} cannot apply: skorch would build "
            "it anew and discard its weights. Pass the class, "
            f"module={type(module).__name__}, with all its arguments as module__*, or "
            "drop these settings."
        )
    unknown = sorted(set(names) - {"module__hidden", "module__dropout"})
    if module is None and unknown:
        raise ValueError(
            f"The default module has no setting {some(unknown)}. It takes "
            "module__hidden and module__dropout; for more, pass your own module."
        )


def _check_soft_criterion(settings: Mapping[str, Any]) -> None:
    """Refuse now the torch losses that would fail only after the margins."""
    criterion = settings["criterion"]
    if not isinstance(criterion, torch.nn.Module):
        criterion = criterion(**params_for("criterion", settings))
    if (
        getattr(criterion, "ignore_index", -1) >= 0
        and type(criterion) is torch.nn.CrossEntropyLoss
    ):
        raise ValueError(
            "The final network trains on soft labels, for which torch takes no "
            "ignore_index. Drop it, and drop the answers of that class instead."
        )
    if isinstance(criterion, torch.nn.NLLLoss | torch.nn.MultiMarginLoss):
        raise ValueError(
            f"The final network trains on soft labels, which {criterion} does not "
            "take. Use criterion=torch.nn.CrossEntropyLoss, or use that for the final "
            "network alone with final_params={'criterion': torch.nn.CrossEntropyLoss}."
        )


def named_callbacks(settings: Mapping[str, Any]) -> dict[str, Callback]:
    """Give copies of the callbacks as skorch would build them, its own included."""
    own = copied({k: v for k, v in settings.items() if k.startswith("callbacks")})
    own["callbacks"] = callback_list(own["callbacks"])
    if not own["callbacks"] and len(own) == 1:
        return {}
    return dict(NeuralNetClassifier(None, **own).initialize_callbacks().callbacks_)


def callback_list(callbacks: Any) -> list[Any]:
    """Give the `callbacks` setting as a new list."""
    return [] if callbacks == "disable" else list(callbacks or [])


def check_callbacks(settings: Mapping[str, Any], *, one_label_per_row: bool) -> None:
    """Refuse the callbacks that would fail, or mislead, in one network's training."""
    for callback in named_callbacks(settings).values():
        name, monitor = type(callback).__name__, getattr(callback, "monitor", None)
        if str(monitor).startswith("valid_") and not settings.get("train_split"):
            raise ValueError(
                f"{name} monitors {monitor!r}, but no task is held out. Put it in "
                "final_params with 'train_split': skorch.dataset.ValidSplit(5, "
                "stratified=True), or monitor the training loss."
            )
        if _scores_without_labels(callback, one_label_per_row):
            raise ValueError(
                f"{name} has use_caching=False, so it cannot pair the predictions "
                "with the crowd's labels. Leave use_caching=True."
            )


def check_succession(first: Mapping[str, Any], final: Mapping[str, Any]) -> None:
    """Refuse the callbacks through which the first network would spoil the final."""
    earlier, later = (list(named_callbacks(s).values()) for s in (first, final))
    if any(_resumes(callback, earlier) for callback in later):
        raise ValueError(
            "LoadInitState would start the final network from the files that the "
            "network for the margins has just saved, which saw the pruned tasks. Put "
            "it and its checkpoint in final_params alone."
        )


def without_outputs(settings: dict[str, Any]) -> dict[str, Any]:
    """Drop the callbacks that save, log or resume: many networks would share files."""
    callbacks = named_callbacks(settings)
    for name, callback in callbacks.items():
        is_output = isinstance(callback, _SAVERS + LOGGERS)
        if is_output or _resumes(callback, list(callbacks.values())):
            settings = _without(settings, name)
    return settings


def without_schedules(settings: dict[str, Any]) -> dict[str, Any]:
    """Drop the callbacks that change the learning rate."""
    for name, callback in named_callbacks(settings).items():
        if isinstance(callback, LRScheduler):
            settings = _without(settings, name)
    return settings


def with_input_shape(settings: dict[str, Any], X: Features) -> dict[str, Any]:
    """Do the work of `InputShapeSetter`, to which skorch would show our dataset."""
    for name, callback in named_callbacks(settings).items():
        if isinstance(callback, InputShapeSetter):
            if settings["module"] is None or isinstance(
                settings["module"], torch.nn.Module
            ):
                raise ValueError(
                    "InputShapeSetter needs a module class to build. The default "
                    "module and an instance have their shape already, so drop it."
                )
            setting = f"{callback.module_name}__{callback.param_name}"
            settings = _without(settings, name) | {setting: callback.get_input_dim(X)}
    return settings


def _without(settings: dict[str, Any], name: str) -> dict[str, Any]:
    key = f"callbacks__{name}"
    rest = {k: v for k, v in settings.items() if not k.startswith(f"{key}__")}
    return rest | {key: None}


def _scores_without_labels(callback: Callback, one_label_per_row: bool) -> bool:
    if not isinstance(callback, BatchScoring | EpochScoring) or callback.use_caching:
        return False
    if isinstance(callback, BatchScoring) and one_label_per_row:
        return False
    # A function of the user's may need no labels.
    scoring = callback.scoring_
    return not callable(scoring) or type(scoring).__module__.startswith("sklearn.")


def _resumes(callback: Callback, others: list[Callback]) -> bool:
    """Tell whether `callback` loads the weights that one of the `others` saves."""
    return isinstance(callback, LoadInitState) and _weights_file(
        callback.checkpoint
    ) in [_weights_file(other) for other in others if isinstance(other, _SAVERS)]


def _weights_file(saver: Any) -> Path:
    return Path(saver.dirname, f"{saver.fn_prefix}{saver.f_params}").resolve()
