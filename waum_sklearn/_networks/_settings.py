"""The user's skorch settings, checked, and adapted to each network of a fit."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from skorch import NeuralNetClassifier
from skorch import callbacks as cb
from skorch.utils import params_for
from torch import nn

from .._data._features import Features
from .._utils._messages import some
from .._utils._parameters import (
    BOOLEAN,
    Rule,
    check_rules,
    is_count,
    is_in_range,
    one_of,
    require,
)
from ._copies import LOGGERS, copied

Settings = dict[str, Any]

USUAL_LR = 0.003
_LOADER_OPTIONS = (
    "num_workers",
    "persistent_workers",
    "pin_memory",
    "prefetch_factor",
    "multiprocessing_context",
    "worker_init_fn",
)
# What `net_params` takes. A star stands for any name.
_SKORCH_NAMES = (
    "callbacks",
    "train_split",
    "compile",
    *(f"{part}__*" for part in ("module", "criterion", "optimizer", "callbacks")),
    "compile__*",
    "iterator_valid__batch_size",
    *(f"iterator_{p}__{name}" for p in ("train", "valid") for name in _LOADER_OPTIONS),
)
_ALIASES = {
    "iterator_train__shuffle": "shuffle",
    "iterator_train__batch_size": "batch_size",
}
# The estimator's own parameters that `final_params` may override.
_OWN_NAMES = ("criterion", "optimizer", "lr", "shuffle", "max_epochs", "batch_size")
_AUTO = one_of("auto").accepts
_RULES = {
    "module": Rule(callable, "a torch module").or_none(),
    "criterion": Rule(
        lambda v: isinstance(v, type | partial | nn.Module),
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
_SAVERS = (cb.Checkpoint, cb.TrainEndCheckpoint)


def is_skorch_setting(name: Any) -> bool:
    """Tell whether `name` belongs in `net_params`."""
    part, is_nested, _ = str(name).partition("__")
    known = (*_SKORCH_NAMES, *_ALIASES)
    return name in known or (bool(is_nested) and f"{part}__*" in known)


def checked_settings(params: Mapping[str, Any], X: Features, final: bool) -> Settings:
    """Give the settings of the network for the margins, or of the `final` one."""
    settings = {name: params[name] for name in ("module", *_OWN_NAMES)}
    settings |= {"callbacks": None, "train_split": None} | _read(params, "net_params")
    if final:
        overrides = _read(params, "final_params", *_OWN_NAMES)
        for name, value in overrides.items():
            if value is not settings.get(name):
                # Another optimizer, say, would not understand the first one's settings.
                settings = _without_nested(settings, name)
        settings |= overrides
    check_rules(settings, _RULES)
    callbacks = settings["callbacks"]
    settings["callbacks"] = [] if callbacks == "disable" else list(callbacks or [])
    if settings["module"] is None and settings["lr"] == "auto":
        settings["lr"] = USUAL_LR
    _check_module(settings)
    if final:
        _check_soft_criterion(settings)
    for name, callback in named_callbacks(settings).items():
        _check_callback(callback, settings, final or params["batch_by"] == "answer")
        if isinstance(callback, cb.InputShapeSetter):
            # skorch would show it our dataset in place of X, so we do its work.
            setting = f"{callback.module_name}__{callback.param_name}"
            settings = _without(settings, name) | {setting: callback.get_input_dim(X)}
    return settings


def _read(params: Mapping[str, Any], source: str, *also: str) -> Settings:
    """Give the dict of settings `source`, which may `also` hold some other names."""
    given = {} if params[source] is None else params[source]
    require(isinstance(given, Mapping), source, given, "a dict or None")
    if unknown := [key for key in given if not (is_skorch_setting(key) or key in also)]:
        own = [key for key in unknown if key in params]
        raise ValueError(
            f"{source} cannot hold {some(unknown)}. It takes "
            f"{', '.join(also + _SKORCH_NAMES)}."
            + (f" Set {some(own)} on the estimator itself." if own else "")
        )
    return {_ALIASES.get(key, key): value for key, value in given.items()}


def _check_module(settings: Settings) -> None:
    module = settings["module"]
    names = [name for name in settings if name.startswith("module__")]
    if names and isinstance(module, nn.Module):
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


def _check_soft_criterion(settings: Settings) -> None:
    """Refuse now the torch losses that would fail only after the margins."""
    criterion = settings["criterion"]
    if not isinstance(criterion, nn.Module):
        criterion = criterion(**params_for("criterion", settings))
    if type(criterion) is nn.CrossEntropyLoss and criterion.ignore_index >= 0:
        raise ValueError(
            "The final network trains on soft labels, for which torch takes no "
            "ignore_index. Drop it, and drop the answers of that class instead."
        )
    if isinstance(criterion, nn.NLLLoss | nn.MultiMarginLoss):
        raise ValueError(
            f"The final network trains on soft labels, which {criterion} does not "
            "take. Use criterion=torch.nn.CrossEntropyLoss, or use that for the final "
            "network alone with final_params={'criterion': torch.nn.CrossEntropyLoss}."
        )


def _check_callback(callback: Any, settings: Settings, one_label_per_row: bool) -> None:
    """Refuse a callback that would fail, or mislead, in the training."""
    name, monitor = type(callback).__name__, getattr(callback, "monitor", None)
    if str(monitor).startswith("valid_") and not settings["train_split"]:
        raise ValueError(
            f"{name} monitors {monitor!r}, but no task is held out. Put it in "
            "final_params with 'train_split': skorch.dataset.ValidSplit(5, "
            "stratified=True), or monitor the training loss."
        )
    is_batch_scoring = isinstance(callback, cb.BatchScoring) and not one_label_per_row
    needs_cache = is_batch_scoring or isinstance(callback, cb.EpochScoring)
    if needs_cache and not callback.use_caching:
        scorer = callback.scoring_  # a function of the user's may need no labels
        if not callable(scorer) or type(scorer).__module__.startswith("sklearn."):
            raise ValueError(
                f"{name} has use_caching=False, so it cannot pair the predictions "
                "with the crowd's labels. Leave use_caching=True."
            )
    is_built = isinstance(settings["module"], nn.Module | None)
    if isinstance(callback, cb.InputShapeSetter) and is_built:
        raise ValueError(
            "InputShapeSetter needs a module class to build. The default module and "
            "an instance have their shape already, so drop it."
        )


def check_fresh_start(first: Settings, final: Settings) -> None:
    """Refuse a `final` network that would load what the `first` one saves."""
    if any(_resumes(callback, first) for callback in named_callbacks(final).values()):
        raise ValueError(
            "LoadInitState would start the final network from the files that the "
            "network for the margins has just saved, which saw the pruned tasks. Put "
            "it and its checkpoint in final_params alone."
        )


def without_outputs(settings: Settings, *also: type) -> Settings:
    """Drop the callbacks that save, log or resume, and those of the classes `also`."""
    unwanted, kept = _SAVERS + LOGGERS + also, settings
    for name, callback in named_callbacks(settings).items():
        if isinstance(callback, unwanted) or _resumes(callback, settings):
            kept = _without(kept, name)
    return kept


def named_callbacks(settings: Settings) -> dict[str, cb.Callback]:
    """Give copies of the callbacks as skorch would build them, its own included."""
    own = copied({k: v for k, v in settings.items() if k.startswith("callbacks")})
    return dict(NeuralNetClassifier(None, **own).initialize_callbacks().callbacks_)


def _without(settings: Settings, callback_name: str) -> Settings:
    key = f"callbacks__{callback_name}"
    return _without_nested(settings, key) | {key: None}


def _without_nested(settings: Settings, name: str) -> Settings:
    return {k: v for k, v in settings.items() if not k.startswith(f"{name}__")}


def _resumes(callback: cb.Callback, settings: Settings) -> bool:
    """Tell whether `callback` loads weights that a callback in `settings` saves."""
    if not isinstance(callback, cb.LoadInitState):
        return False
    savers = (c for c in named_callbacks(settings).values() if isinstance(c, _SAVERS))
    return _weights_file(callback.checkpoint) in map(_weights_file, savers)


def _weights_file(saver: Any) -> Path:
    return Path(saver.dirname, f"{saver.fn_prefix}{saver.f_params}").resolve()
