"""The estimator's parameters: their rules and nested names, and what they build."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like
from sklearn.base import BaseEstimator

from .._data._alignment import Aligned
from .._data._features import Features, FrameLayout, Scaling
from .._data._shards import ShardedAnswers
from .._label_models._consensus._estimator import Consensus
from .._label_models._dawid_skene import DawidSkene
from .._label_models._distribution import AnswerDistribution
from .._networks._batches import SoftLabelled, Stacked
from .._networks._classifier import Classifier, predicts_probabilities
from .._networks._copies import on_cpu
from .._networks._inputs import upload
from .._networks._network import Network, Stage
from .._networks._settings import check_fresh_start, checked_settings, is_skorch_setting
from .._storage._format import Stored
from .._utils._devices import checked_device
from .._utils._parameters import BOOLEAN, CALLABLE, COUNT, SHARE, Rule, is_count, one_of

# The aggregations that use the features.
CROSS_FITTED = ("posterior", "distribution")
_LABEL_MODELS = {"dawid_skene": DawidSkene, "consensus": Consensus}


def _lists_classes(classes: Any) -> bool:
    if not is_list_like(classes):
        return False
    values = pd.Series(list(classes))
    kinds = ("string", "integer", "floating", "boolean")
    return infer_dtype(values) in kinds and not values.hasnans


# The networks' parameters are checked in `_networks/_settings.py`.
RULES = {
    "alpha": Rule(
        lambda v: SHARE.accepts(v) or one_of("auto").accepts(v),
        f"{SHARE.expected} or 'auto'",
    ),
    "prune_by": one_of("auto", "global", "class"),
    "aggregation": one_of(
        "weighted", "posterior", "distribution", "majority", "soft", "dawid_skene"
    ),
    "n_jobs": Rule(
        lambda v: isinstance(v, Integral) and v != 0, "an integer other than 0"
    ).or_none(),
    "stacked": BOOLEAN,
    "margin": one_of("yang", "pleiss"),
    "top_k": COUNT,
    "trust": CALLABLE.or_none(),
    "batch_by": one_of("task", "answer"),
    "dawid_skene": Rule(lambda v: isinstance(v, DawidSkene), "a DawidSkene").or_none(),
    "consensus": Rule(lambda v: isinstance(v, Consensus), "a Consensus").or_none(),
    "feature_model": Rule(
        predicts_probabilities,
        "an instance of a classifier with predict_proba (CalibratedClassifierCV adds "
        "it to any)",
    ).or_none(),
    "classes": Rule(
        _lists_classes, "a list of strings, integers or booleans"
    ).or_none(),
    "train_final": BOOLEAN,
    "verbose": Rule(lambda v: BOOLEAN.accepts(v) or is_count(v, 0), "an integer >= 0"),
    "random_state": Rule(
        lambda v: (
            isinstance(v, np.random.RandomState) or (is_count(v, 0) and v < 2**32)
        ),
        "an integer in [0, 2**32), a RandomState",
    ).or_none(),
}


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


class Setup:
    """What the steps of a fit share: its data, parameters and untrained models.

    All the settings are checked here, before any model trains. `X` has one row per
    task, and `scaling`, if known, is that of the rows which the user gave.
    """

    margins: Network
    final: Network | Classifier
    trial: Network | Classifier  # compares the values of alpha
    fold: Network | Classifier  # cross-fits the posterior

    def __init__(
        self,
        params: dict[str, Any],
        aligned: Aligned,
        X: Features,
        layout: FrameLayout | None,
        seed: int,
        scaling: Scaling | None = None,
    ) -> None:
        self.params, self.answers, self.seed = params, aligned.answers, seed
        self.device = device = checked_device(params["device"])
        label_model = params["consensus"] or Consensus()
        if params["aggregation"] == "distribution":
            label_model = AnswerDistribution(label_model)
        self.label_method = label_model.__settings__(ShardedAnswers.of(self.answers))

        for_margins = for_labels = checked_settings(params, X, final=False)
        classifier, votes = params["feature_model"], self.answers.votes
        is_cross_fitted = params["aggregation"] in CROSS_FITTED
        learns_labels = params["train_final"] or params["alpha"] == "auto"
        if classifier is None and (learns_labels or is_cross_fitted):
            for_labels = checked_settings(params, X, final=True)
            check_fresh_start(for_margins, for_labels)
        if params["module"] is not None:
            scaling = None
        elif scaling is None or votes.is_labelled.sum() < len(aligned.task_of_row):
            scaling = Scaling.measure(X, np.flatnonzero(votes.is_labelled))
        self.X = X = upload(X, device)

        verbose = params["verbose"]
        network = Network(for_margins, votes.n_classes, scaling, device, verbose)
        if for_margins["lr"] == "auto":
            network = network.with_rate(Stacked(X, votes, params["batch_by"]), seed)
        self.margins = network
        if classifier is not None:
            self.trial = Classifier(classifier, self.answers.classes, layout)
            learns_shares = params["aggregation"] == "distribution"
            self.final = self.fold = replace(self.trial, learns_shares=learns_shares)
            return

        # The later networks search for their own rate only if their settings differ.
        stage = Stage.POSTERIOR if is_cross_fitted else Stage.VOTE
        final = replace(network, settings=for_labels, stage=stage)
        if all(for_labels[name] == for_margins[name] for name in ("lr", "optimizer")):
            final = final.with_settings(lr=network.settings["lr"])
        elif for_labels["lr"] == "auto":
            shares = SoftLabelled(X, np.flatnonzero(votes.n_answers), votes.shares())
            final = final.with_rate(shares, seed)
        self.final, brief = final, final.silenced(brief=True)
        self.trial = replace(brief, stage=Stage.VOTE)
        self.fold = replace(brief, stage=Stage.FOLD)
