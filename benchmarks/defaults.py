"""Measure the accuracy of WAUMAggregator's defaults, on real and simulated crowds.

python benchmarks/defaults.py real ../shared/data
python benchmarks/defaults.py simulated
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_circles, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from waum_sklearn import CrowdLabels, WAUMAggregator
from waum_sklearn.datasets import make_crowd

SEEDS = range(3)
REAL_SETS = ["music", "labelme", "sentiment", "cifar10s", "rte", "weather_amt"]
N_TEST = 5_000


def measure_real(folder, seed):
    tasks = pd.read_csv(folder / "tasks.csv", index_col="task")
    features = pd.DataFrame(np.load(folder / "features.npy"), index=tasks.index)
    answers = pd.read_csv(folder / "answers.csv")
    train = tasks["split"] == "train"
    X, truth = features[train], tasks["truth"][train].to_numpy()

    est = WAUMAggregator(random_state=seed).fit(X, answers)
    pleiss = WAUMAggregator(margin="pleiss", train_final=False, random_state=seed)
    pleiss.fit(X, answers)
    figures = {
        "majority": 100 * np.mean(np.asarray(CrowdLabels(answers, X.index)) == truth),
        "dawid_skene": 100 * np.mean(est.initial_dawid_skene_.labels_ == truth),
        "waum": 100 * np.mean(est.labels_ == truth),
        "auroc": roc_auc_score(est.labels_ != truth, -est.waum_),
        "auroc_pleiss": roc_auc_score(pleiss.labels_ != truth, -pleiss.waum_),
    }
    if not train.all():
        figures["test"] = 100 * est.score(features[~train], tasks["truth"][~train])
    return {"set": folder.name, **figures}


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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("real").add_argument("data", type=Path)
    commands.add_parser("simulated")
    arguments = parser.parse_args()

    if arguments.command == "real":
        keys = ["set"]
        runs = [measure_real(arguments.data / n, s) for n in REAL_SETS for s in SEEDS]
    else:
        keys = ["problem", "n_tasks"]
        runs = [
            measure_simulated(problem, n_tasks, seed)
            for problem in PROBLEMS
            for n_tasks in (300, 3_000, 100_000)
            for seed in SEEDS
        ]
    print(pd.DataFrame(runs).groupby(keys, sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
