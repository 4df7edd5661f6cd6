"""The defaults work untuned. benchmarks/training.py measures them more widely."""

import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from waum_sklearn import WAUMAggregator
from waum_sklearn.datasets import make_crowd


@pytest.mark.parametrize(
    ("name", "label_accuracy", "auroc", "test_accuracy"),
    [
        ("music", 0.79, 0.81, 0.66),
        ("labelme", 0.77, 0.83, 0.82),
        ("sentiment", 0.89, 0.78, 0.74),
    ],
)
def test_real_crowds(load_set, name, label_accuracy, auroc, test_accuracy):
    tasks, X, answers = load_set(name)
    train, truth = tasks["split"] == "train", tasks["truth"]
    figures = []
    for seed in range(3):
        est = WAUMAggregator(random_state=seed).fit(X[train], answers)
        wrong = est.predict() != truth[train]
        test = est.score(X[~train], truth[~train])
        figures.append([1 - wrong.mean(), roc_auc_score(wrong, -est.waum_), test])
    assert all(np.mean(figures, axis=0) >= [label_accuracy, auroc, test_accuracy])


@pytest.mark.parametrize("n_tasks", [300, 100_000])
def test_close_to_logistic_regression_on_a_linear_problem(n_tasks):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_tasks + 3_000, 10))
    truth = (X @ rng.normal(size=(10, 3))).argmax(axis=1)
    unscaled = (X + 10) * np.logspace(-3, 4, 10)
    train, test = slice(n_tasks), slice(n_tasks, None)
    est = WAUMAggregator(random_state=0)
    labels = est.fit_predict(unscaled[train], make_crowd(truth[train], random_state=0))
    baseline = LogisticRegression().fit(X[train], labels).score(X[test], truth[test])
    assert est.score(unscaled[test], truth[test]) >= baseline - 0.02


def test_learns_a_curved_boundary_from_300_tasks():
    X, truth = make_circles(1_300, noise=0.1, factor=0.5, random_state=0)
    answers = make_crowd(truth[:300], random_state=0)
    est = WAUMAggregator(random_state=0).fit(X[:300], answers)
    assert est.score(X[300:], truth[300:]) > 0.95
