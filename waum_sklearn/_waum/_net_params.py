"""Let an estimator take skorch's settings under skorch's own names."""

from collections.abc import Mapping
from typing import Any, Self

from sklearn.base import BaseEstimator

from .._label_models._consensus._estimator import Consensus
from .._label_models._dawid_skene import DawidSkene
from .._networks._copies import on_cpu
from .._networks._learning_rate import USUAL_RATE
from .._networks._settings import (
    SKORCH_ALIASES,
    SKORCH_NAMES,
    check_callbacks,
    check_settings,
    is_skorch_setting,
)
from .._storage._format import Stored
from .._utils._messages import some
from .._utils._parameters import require

_LABEL_MODELS = {"dawid_skene": DawidSkene, "consensus": Consensus}
# The estimator's own parameters that `final_params` may override.
_OWN = ("criterion", "optimizer", "lr", "shuffle", "max_epochs", "batch_size")


class NetParamsEstimator(Stored, BaseEstimator):
    """Routes nested names to `net_params`, `final_params` and the label models."""

    net_params: dict[str, Any] | None
    feature_model: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include those of the label models and the settings in
            `net_params`, under the names that `set_params` takes.

        Returns
        -------
        dict
            The values by name.
        """
        params = super().get_params(deep=deep)
        if deep and isinstance(self.net_params, dict):
            return self.net_params | params
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, skorch settings included.

        Parameters
        ----------
        **params
            The estimator's parameters; `dawid_skene__*` and `consensus__*`, also when
            these are None; `feature_model__*`; `final_params__*`; and skorch settings
            such as `module__hidden`, which are stored in `net_params`.

        Returns
        -------
        self : WAUMAggregator
            The estimator.
        """
        nested = {
            name: params.pop(name)
            for name in list(params)
            if "__" in name or is_skorch_setting(name)
        }
        super().set_params(**params)
        # The dicts are replaced, not updated: they may be shared with a grid.
        for name, value in nested.items():
            owner, _, key = name.partition("__")
            if is_skorch_setting(name):
                self.net_params = {**(self.net_params or {}), name: value}
            elif owner in ("net_params", "final_params"):
                setattr(self, owner, {**(getattr(self, owner) or {}), key: value})
            else:
                if owner in _LABEL_MODELS and getattr(self, owner) is None:
                    setattr(self, owner, _LABEL_MODELS[owner]())
                if owner == "feature_model" and self.feature_model is None:
                    raise ValueError(
                        f"{name} cannot be set while feature_model is None. Give a "
                        "classifier first, such as feature_model=LogisticRegression()."
                    )
                super().set_params(**{name: value})
        return self

    def __getstate__(self) -> dict[str, Any]:
        # A module that the user put on a GPU must not tie the pickle to one.
        return on_cpu(super().__getstate__())


def merged_settings(params: Mapping[str, Any], *, final: bool) -> dict[str, Any]:
    """Give the checked settings of the network for the margins, or the `final` ones."""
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
    check_settings(settings, soft_labels=final)
    if settings["module"] is None and settings["lr"] == "auto":
        settings["lr"] = USUAL_RATE
    check_callbacks(settings, one_label_per_row=final or params["batch_by"] == "answer")
    return settings


def _extra_settings(
    params: Mapping[str, Any], source: str, also: tuple[str, ...]
) -> dict[str, Any]:
    extra = {} if params[source] is None else params[source]
    require(isinstance(extra, Mapping), source, extra, "a dict or None")
    if unknown := [key for key in extra if not (is_skorch_setting(key) or key in also)]:
        accepted = (*also, *SKORCH_NAMES)
        own = [key for key in unknown if key in params]
        raise ValueError(
            f"{source} cannot hold {some(unknown)}. It takes {', '.join(accepted)}."
            + (f" Set {some(own)} on the estimator itself." if own else "")
        )
    return {SKORCH_ALIASES.get(key, key): value for key, value in extra.items()}
