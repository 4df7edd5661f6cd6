"""Take skorch's settings under skorch's own names, and turn them into learners."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator

from .._data._alignment import Aligned
from .._data._features import Features, FrameLayout, Scaling, n_values
from .._label_models._consensus._estimator import Consensus
from .._label_models._dawid_skene import DawidSkene
from .._networks._batches import SoftLabelled, Stacked
from .._networks._copies import on_cpu
from .._networks._defaults import Stage
from .._networks._feature_model import Classifier, FeatureModel
from .._networks._learning_rate import USUAL_RATE
from .._networks._network import Network
from .._networks._settings import (
    SKORCH_ALIASES,
    SKORCH_NAMES,
    check_callbacks,
    check_settings,
    check_succession,
    is_skorch_setting,
)
from .._storage._format import Stored
from .._utils._devices import checked_device
from .._utils._messages import some
from .._utils._parameters import require
from ._cross_fit import CROSS_FITTED
from ._scores import Scorer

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


@dataclass(frozen=True, eq=False)
class Learners:
    """The untrained models of a fit, whose settings have been checked."""

    scorer: Scorer
    final: FeatureModel
    trial: FeatureModel  # compares the values of alpha
    fold: FeatureModel  # cross-fits the posterior
    device: torch.device

    @classmethod
    def build(
        cls,
        params: Mapping[str, Any],
        aligned: Aligned,
        X: Features,
        layout: FrameLayout | None,
        seed: int,
        scaling: Scaling | None = None,
    ) -> "Learners":
        """Check the settings of every model to come. `scaling` is of all of `X`."""
        answers, device = aligned.answers, checked_device(params["device"])
        is_cross_fitted = params["aggregation"] in CROSS_FITTED
        settings = later = merged_settings(params, final=False)
        learns_labels = params["train_final"] or params["alpha"] == "auto"
        if params["feature_model"] is None and (learns_labels or is_cross_fitted):
            later = merged_settings(params, final=True)
            check_succession(settings, later)
        if params["module"] is not None:
            scaling = None
        elif scaling is None or answers.votes.is_labelled.sum() < X.shape[0]:
            tasks = np.flatnonzero(answers.votes.is_labelled)
            scaling = Scaling.measure(aligned.one_row_per_task(X), tasks)

        shared = n_values(X), len(answers.classes), scaling, device, params["verbose"]
        own = {field.name: params[field.name] for field in fields(Scorer)[1:]}
        votes, network = answers.votes, Network(settings, Stage.MARGINS, *shared)
        if settings["lr"] == "auto":
            stacked = Stacked(aligned.one_row_per_task(X), votes, params["batch_by"])
            network = network.with_rate(stacked, seed)
        scorer = Scorer(network, **own)
        if params["feature_model"] is not None:
            model = Classifier(params["feature_model"], answers.classes, layout)
            own_kind = replace(
                model, learns_shares=params["aggregation"] == "distribution"
            )
            return cls(scorer, own_kind, model, own_kind, device)
        if all(later[name] == settings[name] for name in ("lr", "optimizer")):
            later = later | {"lr": network.settings["lr"]}
        final = Network(
            later, Stage.POSTERIOR if is_cross_fitted else Stage.VOTE, *shared
        )
        if later["lr"] == "auto":
            X, answered = aligned.one_row_per_task(X), np.flatnonzero(votes.n_answers)
            final = final.with_rate(SoftLabelled(X, answered, votes.shares()), seed)
        brief = final.one_of_many(brief=True)
        trial, fold = (replace(brief, stage=s) for s in (Stage.VOTE, Stage.FOLD))
        return cls(scorer, final, trial, fold, device)
