"""Open states of format 2, whose label models no longer exist.

Their labels and probabilities stay. The workers are estimated again from the stored
answers, so that later batches are weighed by today's model.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from .._data._answers import Answers
from .._data._shards import ShardedAnswers
from .._label_models._consensus._features import FeaturePrior
from .._label_models._consensus._groups import Groups
from .._label_models._consensus._pipeline import ConsensusMethod, CorrectedModel


def to_format_3(state: dict[str, Any], read: Callable[[Any], Any]) -> dict[str, Any]:
    """Convert the state of a public object. `read` builds a part from its dict."""
    if (fitted := state.get("_cross_fitted")) is not None:
        model, _ = _refitted(fitted["model"], read(state["_aligned"]["answers"]), read)
        state["_cross_fitted"] = fitted | {"model": model}
        for consensus in (state["consensus"], state["_fitted_params"]["consensus"]):
            if model.scale and consensus and consensus.order is None:
                consensus.order = "auto"  # None took the order of a Categorical
    elif "_saw_proba" in state:
        model, n_iter = _refitted(state["_model"], read(state["_answers"]), read)
        scale = model.scale
        order = scale and scale.in_order(state["classes_"])
        state |= {"_model": model, "n_iter_": n_iter, "order_": order}
        if scale and state["order"] is None:  # that of a Categorical
            state["order"] = "auto"
    elif "converged_" in state:  # a DawidSkene, whose reports stay as they were
        state["_beliefs"] = state["probas_"]
    if "_model" in state:
        return dict.fromkeys(["_checks", "_beliefs"]) | state
    if "_aligned" in state:  # a fitted WAUMAggregator
        added = dict.fromkeys(["_checks", "_beliefs", "_consensus", "_numbered"])
        return added | {"_has_learned": True, "_stray_classes": []} | state
    return state


def to_project(page: dict[str, Any]) -> dict[str, Any]:
    """Give a `Project`'s fields from the data of a review page, which had no project.

    `review-format-2.js` converts the decisions that such a page stored in the browser.
    """
    classes = [one["name"] for one in page["classes"]]
    sample = page["fingerprint"]["answers"]
    return {"id": "", "name": "", "classes": classes, "sample": sample}


def _refitted(
    old: dict[str, Any], answers: Answers, read: Callable[[Any], Any]
) -> tuple[CorrectedModel, int]:
    crowd = ShardedAnswers.of(answers)
    with warnings.catch_warnings(action="ignore"):  # they were given at the fit
        groups = Groups.fit(crowd, _group_names(old.get("groups"), answers), None)
    fit = ConsensusMethod(groups, read(old.get("scale"))).fit(crowd)
    pipeline = cast("CorrectedModel", fit.model)
    model, prior = pipeline.model, old["prior"]
    if prior["weight"]:
        may_overrule = old.get("features_overrule", True)
        features = FeaturePrior(prior["mean_proba"], prior["weight"], may_overrule)
        model = replace(model, features=features)
    # The reports go on describing the stored probabilities.
    found = replace(
        pipeline.found,
        warnings=old.get("doubts", ()),
        sharpness=1.0,
        checks_lone_answers=True,
    )
    return replace(pipeline, model=model, found=found), fit.n_iter


def _group_names(old: dict[str, Any] | None, answers: Answers) -> dict[Any, Any]:
    """Name the groups that were given, and those that the fit found."""
    if old is None:
        return {}
    workers, number, given = answers.workers.tolist(), old["number"], old["given"]
    name_of = {n: given[w] for w, n in zip(workers, number, strict=True) if w in given}
    is_grouped = (number >= 0) & (np.bincount(number + 1)[number + 1] > 1)
    return {
        workers[k]: name_of.get(number[k], workers[number[k]])
        for k in np.flatnonzero(is_grouped)
    } | given
