"""Open pickles of format 1, which name private modules that no longer exist.

Every import of the package runs `install_old_modules`, so this imports nothing heavy.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar

_PACKAGE = __name__.partition(".")[0]

# Old names whose objects still read their old states, under the module that has them.
_MOVED = {
    "_aggregator": ("", "WAUMAggregator"),
    "_crowd_labels": ("", "CrowdLabels"),
    "_dawid_skene": ("", "DawidSkene"),
    "_features": ("._data._features", "Scaling"),
    "_training": ("._networks",),
    "_training._batches": ("._networks._batches", "Batch"),
    "_training._callbacks": ("._networks._callbacks", "EpochLoss"),
    "_training._datasets": (
        "._networks._batches",
        "SoftLabelled",
        "Stacked",
        "Targets",
    ),
    "_training._mlp": ("._networks._mlp", "MLP", "_Dropout"),
    "_training._net": ("._networks._net", "CrowdNet", "softmax"),
}
# The other old classes by module, each with its tag in format 2.
_TAGS = {
    "_alignment": {"Aligned": "aligned"},
    "_answers": {"Answers": "answers"},
    "_confusion": {
        "Counts": "counts",
        "Matrices": "matrices",
        "Shrinkage": "shrinkage",
    },
    "_cross_fit": {"CrossFitted": "cross_fitted"},
    "_em": {"Model": "dawid_skene"},
    "_features": {"Fingerprint": "fingerprint"},
    "_posterior": {"FeaturePrior": "feature_prior", "Posterior": "posterior"},
    "_votes": {"Votes": "votes"},
}
_RENAMED = {"_left": "left", "_right": "right", "nets": "predictors"}
_CACHED = ("n_answers", "_average")


class _OldPart:
    """Receives the attributes of a private object."""

    tag: ClassVar[str]


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        old = self.__name__.partition(".")[2]
        if tag := _TAGS.get(old, {}).get(name):
            return type(name, (_OldPart,), {"tag": tag})
        module, *names = _MOVED.get(old, ("",))
        if name in names:
            return getattr(import_module(_PACKAGE + module), name)
        raise AttributeError(name)


def install_old_modules() -> None:
    """Let pickle find the modules that format 1 names."""
    for old in {*_MOVED, *_TAGS}:
        sys.modules[f"{_PACKAGE}.{old}"] = _OldModule(f"{_PACKAGE}.{old}")


def to_format_2(state: dict[str, Any], parameters: list[str]) -> dict[str, Any]:
    """Convert the state of a public object."""
    if "_aligned" in state:  # a fitted WAUMAggregator
        del state["_answers"]  # it repeats that of `_aligned`
    if "_fitted_params" in state:
        from .._networks._copies import copied

        # It shares its objects with the live parameters, and lacks the newer ones.
        fitted = {name: state[name] for name in parameters} | state["_fitted_params"]
        state |= {"_fitted_params": copied(fitted), "alpha_": fitted["alpha"]}
        state |= dict.fromkeys(["feature_model_", "_alpha_trial", "_layout"])
    if "model_" in state and "_model_digest" in state:  # a fitted encoder
        from ._format_1_encoders import pop_model

        state["_embedder"] = pop_model(state)
    return {name: _converted(value) for name, value in state.items()}


def _converted(value: Any) -> Any:
    if not isinstance(value, _OldPart):
        return value
    added = {"checks_unvoted": False} if value.tag == "dawid_skene" else {}
    return {"__part__": value.tag, **added} | {
        _RENAMED.get(name, name): _converted(field)
        for name, field in vars(value).items()
        if name not in _CACHED
    }
