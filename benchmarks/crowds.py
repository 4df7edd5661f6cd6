"""Labels from the answers alone on thirteen real crowds, beside crowd-kit."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import available, load_answers, show, timed
from labels import calibration_error

from waum_sklearn import Consensus, DawidSkene

TEN = ["music", "sentiment", "weather_amt", "bluebirds", "dog", "rte", "web"]
TEN += ["zencrowd_us", "trec", "tweets"]
HARDER = ["newsgroups", "llm_judges", "movie_reviews"]
RATINGS = ["web", "llm_judges", "movie_reviews"]


def vote(answers):
    return pd.crosstab(answers["task"], answers["label"], normalize="index")


def crowd_kit(name, answers):
    from crowdkit import aggregation

    with warnings.catch_warnings(action="ignore"):
        return getattr(aggregation, name)().fit_predict_proba(answers)


def ours(model, answers):
    model.fit(answers)
    return pd.DataFrame(model.probas_, model.tasks_, model.classes_)


METHODS = {
    "vote": vote,
    "crowd-kit DS": partial(crowd_kit, "DawidSkene"),
    "MACE": partial(crowd_kit, "MACE"),
    "GLAD": partial(crowd_kit, "GLAD"),
    "DawidSkene": partial(ours, DawidSkene()),
    "Consensus": partial(ours, Consensus()),
    "with order": partial(ours, Consensus(order="numeric")),
}


def figures(probas, truth):
    """Score the tasks that have a truth. A tie counts as a share."""
    truth = truth.reindex(probas.index).dropna()
    probas = probas.loc[truth.index].astype(float)
    is_top = probas.eq(probas.max(axis=1), axis=0).to_numpy()
    is_true = probas.columns.to_numpy() == truth.to_numpy()[:, None]
    right = (is_top & is_true).sum(axis=1) / is_top.sum(axis=1)
    ece = calibration_error(probas.max(axis=1).to_numpy(), right)
    return {"accuracy": 100 * np.mean(right), "ece": ece}


def run(data, name, method):
    answers, truth = load_answers(data, name)
    probas, seconds = timed(partial(METHODS[method], answers))
    return {"set": name, "method": method, "seconds": seconds} | figures(probas, truth)


def compare(data):
    runs = pd.DataFrame(
        run(data, name, method)
        for name in available(data, TEN + HARDER)
        for method in METHODS
        if method != "with order" or name in RATINGS
    )
    for title, column, digits in [
        ("Accuracy from the answers alone, %", "accuracy", 2),
        ("Calibration error", "ece", 3),
        ("Seconds", "seconds", 1),
    ]:
        table = runs.pivot_table(column, "set", "method", sort=False)
        table.loc["mean of the ten"] = table.loc[TEN].mean(skipna=False)
        show(title, table, digits)
