"""Pruning that spares rare classes."""

import numpy as np
import pytest
from helpers import assert_same_fit, quick, table
from numpy.testing import assert_array_equal

from waum_sklearn import CrowdLabels
from waum_sklearn.datasets import make_crowd


@pytest.fixture
def rare():
    """Two clear classes, and two rare ones that the features do not show."""
    truth = np.repeat([0, 1, 2, 3], [100, 100, 11, 1])
    X = np.random.default_rng(0).normal(size=(212, 2)) + 5 * (truth[:, None] % 2)
    return X, make_crowd(truth, kinds={"expert": 1}, random_state=0), truth


def test_global_pruning_warns_when_a_class_loses_most_of_its_tasks(rare):
    X, answers, _ = rare
    with pytest.warns(UserWarning, match="classes 2, 3: 12 of their 12.*prune_by"):
        quick(lr=0.03, margin="pleiss", prune_by="global").fit(X, answers)


def test_each_class_loses_its_share_but_never_its_only_task(rare):
    X, answers, truth = rare
    est = quick(lr=0.03, prune_by="class").fit(X, answers)
    assert_array_equal(np.bincount(truth, est.pruned_), [10, 10, 2, 0])
    assert_array_equal(est.pruned_, est.waum_ <= est.threshold_[truth])


def test_auto_spares_the_classes_that_the_single_cut_would_take(rare):
    X, answers, truth = rare
    est = quick(lr=0.03, margin="pleiss").fit(X, answers)
    assert_array_equal(np.bincount(truth, est.pruned_)[2:], [5, 0])
    assert est.pruned_.sum() == 22
    common = truth < 2
    assert_array_equal(est.pruned_[common], est.waum_[common] <= est.threshold_)


def test_auto_spares_a_rare_class_that_the_single_cut_singles_out():
    truth = np.arange(1_000) < 30
    X = np.random.default_rng(0).normal(size=(1_000, 2)) + truth[:, None]
    answers = [(i, w, truth[i]) for i in range(1_000) for w in "ab"]
    y = CrowdLabels(table(*answers), range(1_000))
    with pytest.warns(UserWarning, match="their share.*True: 10 of their 30"):
        quick(alpha=0.01, prune_by="global").fit(X, y)
    assert_array_equal(np.bincount(truth, quick(alpha=0.01).fit(X, y).pruned_), [7, 3])


def test_auto_is_the_single_cut_where_no_class_suffers(numbered):
    est, single = (quick(prune_by=by).fit(*numbered) for by in ("auto", "global"))
    assert_same_fit(est, single, atol=0)
    assert est.threshold_ == single.threshold_ == np.quantile(est.waum_, 0.1)
