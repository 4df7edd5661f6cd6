"""Measure what soft labels and pruning do to the final network, and what WAUM finds.

Without a data folder, it runs on music, which `fetch_crowd` downloads, and on simulated
crowds.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import (
    SEEDS,
    RealSet,
    calibration_error,
    logistic,
    mean_and_spread,
    parser,
    real_sets,
    run,
    show,
    timed,
)
from scipy.stats import entropy
from sklearn.datasets import make_circles, make_classification, make_moons
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from waum_sklearn import CrowdLabels, WAUMAggregator
from waum_sklearn.datasets import make_crowd

FOUR = ["music", "labelme", "sentiment", "cifar10s"]
AGGREGATIONS = ["majority", "soft", "dawid_skene", "weighted", "posterior"]
ALPHAS = [0, 0.01, 0.05, 0.1, 0.25]
N_TEST = 5_000  # simulated tasks
VARIANTS = {
    "default": {},
    "alpha auto": {"alpha": "auto"},
    "stacked": {"alpha": 0.1},
    "worker-wise": {"alpha": 0.1, "stacked": False},
    "posterior": {"aggregation": "posterior"},
    "logistic": {"aggregation": "posterior", "feature_model": logistic(0.01)},
}


def paper_runs(real, aggregation, seed):
    est = WAUMAggregator(alpha=0, aggregation=aggregation, random_state=seed)
    est.fit(real.X, real.answers)
    for alpha in [0, 0.1] if aggregation == "weighted" else [0]:
        model = est.with_alpha(alpha, real.X) if alpha else est
        proba = model.predict_proba(real.X_test)
        is_right = model.classes_[proba.argmax(axis=1)] == real.truth_test
        yield {
            "set": real.name,
            "method": f"{aggregation}, alpha={alpha}",
            "accuracy": 100 * is_right.mean(),
            "ece": calibration_error(proba.max(axis=1), is_right),
        }


def paper(arguments):
    """The paper's comparison: one final network, on each kind of soft label."""
    table = pd.DataFrame(
        row
        for real in real_sets(arguments.data, ["music", "labelme"])
        for aggregation in AGGREGATIONS
        for seed in SEEDS
        for row in paper_runs(real, aggregation, seed)
    )
    show("Test accuracy, %", mean_and_spread(table, "method", "set", "accuracy"))
    show("Calibration error", mean_and_spread(table, "method", "set", "ece", 3))


def variant_run(real, seed, params):
    est = WAUMAggregator(random_state=seed, **params)
    seconds = timed(partial(est.fit, real.X, real.answers), clock=time.process_time)[1]
    return {
        "labels": real.accuracy(est.labels_),
        "test": real.test_accuracy(est),
        "auroc": roc_auc_score(est.labels_ != real.truth, -est.waum_),
        "alpha": est.alpha_,
        "seconds": seconds,
    }


def variants(arguments):
    """The choice of alpha, the worker-wise WAUM and a classifier, beside plain fits."""
    # The variants take turns, to meet the same load.
    runs = pd.DataFrame(
        {"set": real.name, "variant": name, **variant_run(real, seed, params)}
        for real in real_sets(arguments.data, FOUR)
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


def vote_entropy(real):
    votes = pd.crosstab(real.answers["task"], real.answers["label"])
    return entropy(votes.loc[real.X.index], axis=1)


def pruning_runs(real, seed):
    y = CrowdLabels(real.answers, real.X.index)
    est = WAUMAggregator(alpha=0, random_state=seed).fit(real.X, y)
    shuffled = np.random.default_rng(seed).permutation(len(y))
    rankings = {
        "random": shuffled,
        "entropy": shuffled[np.argsort(-vote_entropy(real)[shuffled], kind="stable")],
    }
    # Steps 6 to 8 alone: with alpha=0, the margins play no part.
    unpruned = WAUMAggregator(
        alpha=0, max_epochs=1, final_params={"max_epochs": "auto"}, random_state=seed
    )
    for alpha in ALPHAS:
        cut = est.with_alpha(alpha, real.X)
        yield "WAUM", alpha, real.test_accuracy(cut)
        for rule, ranking in rankings.items():
            kept = np.sort(ranking[cut.pruned_.sum() :])
            model = unpruned.fit(real.X.iloc[kept], y[kept]) if alpha else cut
            yield rule, alpha, real.test_accuracy(model)


def pruning(arguments):
    """Pruning by WAUM, beside pruning at random or by the entropy of the votes."""
    for real in real_sets(arguments.data, FOUR):
        runs = [row for seed in SEEDS for row in pruning_runs(real, seed)]
        runs = pd.DataFrame(runs, columns=["rule", "alpha", "test"])
        table = mean_and_spread(runs, "rule", "alpha", "test")
        show(f"Test accuracy on {real.name}, %", table)


def three_circles(seed):
    rng = np.random.default_rng(seed)
    truth, angle = np.arange(750) % 3, rng.uniform(0, 2 * np.pi, 750)
    X = np.column_stack([np.cos(angle), np.sin(angle)]) * (1 + truth[:, None]) / 3
    return X + rng.normal(scale=0.1, size=X.shape), truth


SIMULATIONS = {
    "three circles": three_circles,
    "two moons": lambda seed: make_moons(500, noise=0.2, random_state=seed),
}


def weak_classifiers(X, truth, seed):
    """Simulate three workers. The truth trains them, and only their answers go on."""
    workers = {
        "linear": LinearSVC(random_state=seed),
        "rbf": SVC(max_iter=30, random_state=seed),
        "boosting": GradientBoostingClassifier(n_estimators=5, random_state=seed),
    }
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        wide = {name: model.fit(X, truth).predict(X) for name, model in workers.items()}
    return CrowdLabels.from_wide(wide)


def simulations(arguments):
    """Pruning on the paper's two simulated problems."""
    runs = []
    for name, simulate in SIMULATIONS.items():
        for seed in SEEDS:
            split = partial(train_test_split, test_size=0.3, random_state=seed)
            X, X_test, truth, truth_test = split(*simulate(seed))
            est = WAUMAggregator(random_state=seed)
            est.fit(X, weak_classifiers(X, truth, seed))
            for alpha in ALPHAS:
                test = 100 * est.with_alpha(alpha, X).score(X_test, truth_test)
                runs.append({"problem": name, "alpha": alpha, "test": test})
    table = mean_and_spread(runs, "problem", "alpha", "test")
    show("Test accuracy with simulated workers, %", table)


def ambiguity(arguments):
    """Whether low WAUM finds the images on which other people disagree."""
    if (data := arguments.data) is None:
        print("\nSkipped ambiguity, since cifar10s needs a data folder.")
        return
    real = RealSet.load(data, "cifar10s")
    train = pd.read_csv(data / "cifar10s" / "tasks.csv")["split"] == "train"
    counts = np.load(data / "cifar10s" / "counts.npy")[train]
    is_ambiguous = counts.max(axis=1) < 0.8 * counts.sum(axis=1)
    runs = []
    for seed in SEEDS:
        est = WAUMAggregator(train_final=False, random_state=seed)
        scores = {
            "low WAUM": -est.fit(real.X, real.answers).waum_,
            "vote entropy": vote_entropy(real),
        }
        for rule, score in scores.items():
            auroc = roc_auc_score(is_ambiguous, score)
            runs.append({"set": real.name, "rule": rule, "auroc": auroc})
    title = (
        f"AUROC for the {is_ambiguous.sum()} images with under 80% of independent votes"
    )
    show(title, mean_and_spread(runs, "set", "rule", "auroc", 3))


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


def defaults(arguments):
    """The final network beside logistic regression, on simulated crowds of any size."""
    runs = [
        measure_simulated(problem, n_tasks, seed)
        for problem in PROBLEMS
        for n_tasks in (300, 3_000, 100_000)
        for seed in SEEDS
    ]
    means = pd.DataFrame(runs).groupby(["problem", "n_tasks"], sort=False).mean()
    show("Test accuracy with simulated workers, %", means, digits=1)


if __name__ == "__main__":
    parts = [paper, variants, pruning, simulations, ambiguity, defaults]
    # Expected: some alphas are large, and some workers gave few answers.
    warnings.filterwarnings("ignore", "Pruning took|.*by heart")
    run(parts, parser(__doc__, parts, data="optional").parse_args())
