"""Turn the estimator's parameters into the models that a fit trains."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch

from .._data._alignment import Aligned
from .._data._features import Features, Scaling, n_values
from .._data._frames import FrameLayout
from .._networks._batches import SoftLabelled, Stacked
from .._networks._defaults import Stage
from .._networks._feature_model import Classifier, FeatureModel
from .._networks._network import Network
from .._networks._settings import check_succession
from .._utils._devices import checked_device
from ._cross_fit import CROSS_FITTED
from ._net_params import merged_settings
from ._scores import Scorer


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
