"""What pruning does to test accuracy, and whether WAUM finds ambiguous tasks."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import SEEDS, RealSet, mean_and_spread, real_sets, show
from scipy.stats import entropy
from sklearn.datasets import make_moons
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.svm import SVC, LinearSVC

from waum_sklearn import CrowdLabels, WAUMAggregator

ALPHAS = [0, 0.01, 0.05, 0.1, 0.25]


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


def chosen_alpha(real, seed):
    cv = KFold(3, shuffle=True, random_state=seed)
    est = WAUMAggregator(random_state=seed)
    search = GridSearchCV(est, {"alpha": ALPHAS}, cv=cv, refit=False)
    return search.fit(real.X, CrowdLabels(real.answers, real.X.index)).best_params_[
        "alpha"
    ]


def prune_real_sets(data):
    for real in real_sets(data, ["labelme", "music", "sentiment", "cifar10s"]):
        runs = [run for seed in SEEDS for run in pruning_runs(real, seed)]
        runs = pd.DataFrame(runs, columns=["rule", "alpha", "test"])
        table = mean_and_spread(runs, "rule", "alpha", "test")
        chosen = [chosen_alpha(real, seed) for seed in SEEDS]
        table.loc["search, one * per seed"] = ["*" * chosen.count(a) for a in ALPHAS]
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


def prune_simulations(data):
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


def find_ambiguous_images(data):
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
