"""The aggregations that the paper compares WAUM with."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick
from numpy.testing import assert_allclose, assert_array_equal

from waum_sklearn import CrowdLabels, DawidSkene


def expected_labels(aggregation, answers, kept):
    shares = pd.crosstab(answers["task"], answers["label"], normalize="index")
    if aggregation == "soft":
        return shares.to_numpy(copy=True)
    if aggregation == "majority":
        return np.eye(3)[shares.to_numpy().argmax(axis=1)]
    return DawidSkene().fit(answers[kept[answers["task"]]]).predict_proba(answers)


@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize("aggregation", ["majority", "soft", "dawid_skene"])
def test_soft_labels_are_the_published_ones(numbered, aggregation, alpha):
    X, answers = numbered
    est = quick(aggregation=aggregation, alpha=alpha).fit(X, answers)
    assert_array_equal(est.pruned_, quick(alpha=alpha).fit(X, answers).pruned_)
    assert_allclose(est.probas_, expected_labels(aggregation, answers, est.kept_))
    assert np.mean(est.predict(X) == est.labels_) > 0.8
    est.set_params(aggregation="weighted")  # which waits for the next fit
    assert_allclose(est.predict_proba(X, answers=answers), est.probas_)


@pytest.mark.parametrize("aggregation", ["majority", "soft", "dawid_skene"])
def test_gold_is_fixed_and_unanswered_tasks_are_predicted(numbered, aggregation):
    X, answers = numbered
    y = CrowdLabels(answers[answers["task"] > 1], range(90), gold={1: "ant", 2: "bee"})
    est = quick(aggregation=aggregation).fit(X, y)
    assert_array_equal(est.probas_[1:3], np.eye(3)[:2])
    assert_allclose(est.probas_[:1], est.predict_proba(X[:1]))
    assert est.task_report()["source"].tolist()[:4] == [
        "model",
        "gold",
        "gold",
        "crowd",
    ]
