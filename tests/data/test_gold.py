"""Tasks whose label is known."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick, table
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold, cross_validate

from waum_sklearn import CrowdLabels, DawidSkene


@pytest.mark.filterwarnings("ignore:The features carry no signal")
@pytest.mark.parametrize("aggregation", ["weighted", "posterior"])
def test_gold_is_fixed_and_never_pruned(named, aggregation):
    X, answers = named
    plain = quick().fit(X, answers).task_report()
    gold = plain["runner_up"][plain["pruned"]]
    y = CrowdLabels(answers, X.index, gold=gold)
    report = quick(aggregation=aggregation).fit(X, y).task_report()

    known = report.loc[gold.index]
    assert_array_equal(known["label"], gold)
    assert (known["confidence"] == 1).all()
    assert (known["relabel_priority"] == 0).all()
    assert not known["pruned"].any()
    assert report["source"].value_counts().to_dict() == {"crowd": 81, "gold": 9}
    assert report["pruned"].sum() == 9


def test_gold_exposes_a_majority_that_is_always_wrong():
    truth = np.arange(60) % 2
    rows = [(i, "honest", truth[i]) for i in range(60)]
    rows += [(i, liar, 1 - truth[i]) for i in range(60) for liar in "ab"]
    assert_array_equal(DawidSkene().fit(table(*rows)).labels_, 1 - truth)

    y = CrowdLabels(table(*rows), range(60), gold=dict(enumerate(truth[:40])))
    model = DawidSkene().fit(y)
    assert_array_equal(model.labels_, truth)
    assert model.worker_report()["estimated_accuracy"].idxmax() == "honest"


def test_gold_task_without_answers_is_trained_on_and_brings_its_class(named):
    X, answers = named
    with pytest.warns(UserWarning, match="No worker gave the labels 'asp' of gold"):
        y = CrowdLabels(answers[answers["task"] != "t0"], X.index, gold={"t0": "asp"})
    est = quick()
    X_kept, labels = est.fit_resample(X, y)
    assert est.classes_.tolist() == ["ant", "asp", "bee", "cat"]
    assert labels["t0"] == y[0] == "asp"
    assert np.isnan(est.waum_[0])
    assert est.score(X_kept[:1], y[:1]) == (est.predict(X[:1])[0] == "asp")


@pytest.mark.filterwarnings("ignore:The answers predict the true labels no better")
def test_each_fold_gets_its_own_gold(named):
    X, answers = named
    gold = pd.Series("cat", X.index[::9])
    y = CrowdLabels(answers, X.index, gold=gold)
    cv = KFold(3, shuffle=True, random_state=0)
    folds = cross_validate(quick(), X, y, cv=cv, return_estimator=True)["estimator"]
    for est, (train, test) in zip(folds, cv.split(X), strict=True):
        known = est.task_report().query("source == 'gold'")["label"]
        assert known.to_dict() == gold[gold.index.isin(X.index[train])].to_dict()
        assert set(y[test].gold.index) == set(gold.index) - set(known.index)


@pytest.mark.filterwarnings("ignore:No worker gave")
def test_gaps_and_repeats_in_gold_leave_integer_classes_as_they_are():
    gold = pd.Series([np.nan, 7, 7, 0], ["a", "b", "b", "c"])
    y = CrowdLabels(table(("a", "w", 0), ("b", "w", 1)), list("abc"), gold=gold)
    assert y.classes.dtype.kind == "i"
    assert np.asarray(y).tolist() == [0, 7, 0]
    assert y.gold.to_dict() == {"b": 7, "c": 0}
    assert repr(y).endswith("3 classes, 2 gold)")
    assert CrowdLabels.from_wide([[0], [1]], gold={}).gold.empty
    assert CrowdLabels.from_wide([[0], [1]], missing=-1, gold={0: -1}).gold.empty


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        ([0, 1], "a list for gold.*keyed by task"),
        ({"z": 0}, "not in tasks: 'z'"),
        ({"a": "0"}, "'0' of gold are not of the type"),
        ({"a": 0.123}, "continuous"),
        (pd.Series([0, 1], ["a", "a"]), "several labels in gold for the tasks 'a'"),
    ],
)
def test_bad_gold(gold, message):
    with pytest.raises(ValueError, match=message):
        CrowdLabels(table(("a", "w", 0), ("b", "w", 1)), list("ab"), gold=gold)


@pytest.mark.filterwarnings("ignore:No worker gave")
def test_gold_outside_the_listed_classes(named):
    X, answers = named
    y = CrowdLabels(answers, X.index, gold={"t0": "asp"})
    with pytest.raises(ValueError, match="'asp' are not among the classes"):
        quick(classes=["ant", "bee", "cat"]).fit(X, y)
