"""Labels, test accuracy and confidence, beside crowd-kit and cleanlab."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import REAL_SETS, SEEDS, mean_and_spread, real_sets, show
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from waum_sklearn import Consensus, CrowdLabels, WAUMAggregator

STRENGTHS = (0.001, 0.01, 0.1)


def logistic(C):
    return make_pipeline(StandardScaler(), LogisticRegression(C=C, max_iter=1_000))


def calibration_error(confidence, is_right, n_bins=15):
    bins = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def figures(real, labels, confidence):
    confidence, is_right = np.asarray(confidence), np.asarray(labels) == real.truth
    return {
        "labels": real.accuracy(labels),
        "ece": calibration_error(confidence, is_right),
        "auroc": roc_auc_score(is_right, confidence),
    }


def majority(real, seed):
    labels = np.asarray(CrowdLabels(real.answers, real.X.index))
    test = max(real.test_accuracy(logistic(C).fit(real.X, labels)) for C in STRENGTHS)
    return {"labels": real.accuracy(labels), "test": test}


def crowd_kit(real, seed):
    from crowdkit.aggregation import DawidSkene

    probas = DawidSkene().fit_predict_proba(real.answers).loc[real.X.index]
    return figures(real, probas.idxmax(axis=1), probas.max(axis=1))


def crowdlab(real, seed):
    """Give cleanlab the best of three regularisations, as judged by the truth."""
    from cleanlab.multiannotator import get_label_quality_multiannotator

    y = CrowdLabels(real.answers, real.X.index)
    coded = real.answers.assign(label=y.classes.searchsorted(real.answers["label"]))
    wide = coded.pivot_table("label", "task", "worker", "first").loc[real.X.index]
    cv = StratifiedKFold(5, shuffle=True, random_state=seed)
    results = []
    for C in STRENGTHS:
        with warnings.catch_warnings(action="ignore"):
            proba = cross_val_predict(
                logistic(C), real.X, np.asarray(y), cv=cv, method="predict_proba"
            )
            quality = get_label_quality_multiannotator(
                wide.reset_index(drop=True),
                proba,
                return_detailed_quality=False,
                return_annotator_stats=False,
                verbose=False,
            )["label_quality"]
        labels = y.classes[quality["consensus_label"]]
        results.append(figures(real, labels, quality["consensus_quality_score"]))
    return max(results, key=lambda result: result["labels"])


def consensus(real, seed):
    """Give it CROWDLAB's kind of probabilities, at one fixed regularisation."""
    y = CrowdLabels(real.answers, real.X.index)
    cv = StratifiedKFold(5, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        proba = cross_val_predict(
            logistic(0.01), real.X, np.asarray(y), cv=cv, method="predict_proba"
        )
        proba = pd.DataFrame(proba, real.X.index, np.unique(np.asarray(y)))
        model = Consensus().fit(y, proba.reindex(columns=y.classes, fill_value=0))
    return figures(real, model.labels_, model.probas_.max(axis=1))


def ours(real, seed, **params):
    est = WAUMAggregator(random_state=seed, **params).fit(real.X, real.answers)
    return figures(real, est.labels_, est.task_report()["confidence"]) | {
        "test": real.test_accuracy(est),
        "waum_auroc": roc_auc_score(est.labels_ != real.truth, -est.waum_),
    }


METHODS = {
    "majority": majority,
    "crowd-kit": crowd_kit,
    "CROWDLAB": crowdlab,
    "Consensus(proba)": consensus,
    "weighted": ours,
    "posterior": partial(ours, aggregation="posterior"),
}
OURS = ["majority", "Consensus(proba)", "weighted", "posterior"]


def compare(data, methods=METHODS):
    runs = pd.DataFrame(
        {"set": real.name, "method": name, "seed": seed, **METHODS[name](real, seed)}
        for real in real_sets(data, [*REAL_SETS, "newsgroups"])
        for name in methods
        for seed in SEEDS
    )
    six = runs[runs["set"].isin(REAL_SETS)].groupby(["method", "seed"], sort=False)
    means = six[["labels", "ece", "auroc"]].mean().reset_index()
    runs = pd.concat([runs, means.assign(set="mean of the six")])
    for title, column, digits in [
        ("Label accuracy, %", "labels", 2),
        ("Test accuracy, % (majority: the best logistic regression on it)", "test", 1),
        ("Calibration error of the confidence", "ece", 3),
        ("AUROC of the confidence, for a method's own wrong labels", "auroc", 3),
        ("AUROC of low WAUM, for the wrong labels", "waum_auroc", 3),
    ]:
        show(title, mean_and_spread(runs, "set", "method", column, digits))
