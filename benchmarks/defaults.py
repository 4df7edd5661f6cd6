"""The final network beside logistic regression, on simulated crowds of any size."""

from functools import partial

import numpy as np
import pandas as pd
from common import SEEDS, show
from sklearn.datasets import make_circles, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from waum_sklearn import CrowdLabels, WAUMAggregator
from waum_sklearn.datasets import make_crowd

N_TEST = 5_000


def linear(n, seed, n_features, n_classes):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_features))
    return X, (X @ rng.normal(size=(n_features, n_classes))).argmax(axis=1)


def clusters(n, seed):
    return make_classification(n, n_informative=8, n_classes=3, random_state=seed)


def circles(n, seed):
    return make_circles(n, noise=0.1, factor=0.5, random_state=seed)


PROBLEMS = {
    "linear, 10 features, 3 classes": partial(linear, n_features=10, n_classes=3),
    "linear, 30 features, 2 classes": partial(linear, n_features=30, n_classes=2),
    "clusters, 20 features, 3 classes": clusters,
    "circles, 2 features, 2 classes": circles,
}


def measure_simulated(problem, n_tasks, seed):
    X, truth = PROBLEMS[problem](n_tasks + N_TEST, seed)
    # Columns in very different units, as they come before any scaler.
    X = (X + 10) * np.logspace(-3, 4, X.shape[1])
    X_test, truth_test = X[n_tasks:], truth[n_tasks:]
    answers = make_crowd(truth[:n_tasks], random_state=seed)

    est = WAUMAggregator(random_state=seed)
    X_kept, labels = est.fit_resample(X[:n_tasks], CrowdLabels(answers, range(n_tasks)))
    baseline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X_kept, labels)
    return {
        "problem": problem,
        "n_tasks": n_tasks,
        "network": 100 * est.score(X_test, truth_test),
        "logistic": 100 * baseline.score(X_test, truth_test),
    }


def compare_with_logistic_regression(data):
    runs = [
        measure_simulated(problem, n_tasks, seed)
        for problem in PROBLEMS
        for n_tasks in (300, 3_000, 100_000)
        for seed in SEEDS
    ]
    means = pd.DataFrame(runs).groupby(["problem", "n_tasks"], sort=False).mean()
    show("Test accuracy with simulated workers, %", means, digits=1)
