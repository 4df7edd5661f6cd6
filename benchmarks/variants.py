"""The choice of alpha, the worker-wise WAUM and classifiers, beside plain fits."""

import time
from functools import partial

import pandas as pd
from common import SEEDS, mean_and_spread, real_sets, show, timed
from labels import logistic
from sklearn.metrics import roc_auc_score

from waum_sklearn import WAUMAggregator

VARIANTS = {
    "default": {},
    "alpha 0": {"alpha": 0},
    "alpha auto": {"alpha": "auto"},
    "stacked": {"alpha": 0.1},
    "worker-wise": {"alpha": 0.1, "stacked": False},
    "posterior": {"aggregation": "posterior"},
    "logistic": {"aggregation": "posterior", "feature_model": logistic(0.01)},
}


def figures(real, seed, params):
    est = WAUMAggregator(random_state=seed, **params)
    seconds = timed(partial(est.fit, real.X, real.answers), clock=time.process_time)[1]
    return {
        "labels": real.accuracy(est.labels_),
        "test": real.test_accuracy(est),
        "auroc": roc_auc_score(est.labels_ != real.truth, -est.waum_),
        "alpha": est.alpha_,
        "seconds": seconds,
    }


def compare(data):
    names = ["music", "labelme", "sentiment", "cifar10s"]
    # The variants take turns, to meet the same load.
    runs = pd.DataFrame(
        {"set": real.name, "variant": name, **figures(real, seed, params)}
        for real in real_sets(data, names)
        for seed in SEEDS
        for name, params in VARIANTS.items()
    )
    for title, column, digits in [
        ("Label accuracy, %", "labels", 1),
        ("Test accuracy, %", "test", 1),
        ("AUROC of low WAUM, for the wrong labels", "auroc", 3),
    ]:
        show(title, mean_and_spread(runs, "variant", "set", column, digits))
    chosen = runs[runs["variant"] == "alpha auto"].groupby("set", sort=False)["alpha"]
    show("The alpha chosen with each seed", chosen.agg(list).to_frame())
    seconds = runs.pivot_table("seconds", "variant", "set", "median", sort=False)
    show("CPU time, in default fits", seconds / seconds.loc["default"], digits=1)
    show("Seconds per default fit", seconds.loc[["default"]], digits=1)
