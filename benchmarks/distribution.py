"""Soft labels beside the votes of other people."""

import warnings

import numpy as np
import pandas as pd
from common import SEEDS, available, load_answers, real_sets, show

from waum_sklearn import AnswerDistribution, Consensus, WAUMAggregator

SETS = ["chaosnli", "dices350", "cifar10h", "weather_amt", "tweets", "bluebirds"]
N_VOTES = 3


def log_loss(counts, probas):
    """Give the mean over the tasks. No class gets less than 0.001."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    return -np.mean(np.sum(shares * np.log(probas.clip(min=1e-3)), axis=1))


def from_a_few_votes(answers, seed):
    answers = answers.sample(frac=1, random_state=seed)
    shown = answers[answers.groupby("task").cumcount() < N_VOTES]
    votes, everyone = (
        pd.crosstab(t["task"], t["label"]).to_numpy() for t in (shown, answers)
    )
    smoothed = votes + 2 * votes.sum(axis=0) / votes.sum()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        probas = {
            "vote shares": votes / N_VOTES,
            "smoothed shares": smoothed / (N_VOTES + 2),
            "Consensus": Consensus().fit(shown).probas_,
            "AnswerDistribution": AnswerDistribution().fit(shown).probas_,
        }
    return {name: log_loss(everyone - votes, proba) for name, proba in probas.items()}


def with_features(real, counts, is_train, aggregation, seed):
    est = WAUMAggregator(aggregation=aggregation, random_state=seed)
    est.fit(real.X, real.answers)
    return {
        "answered": log_loss(counts[is_train], est.probas_),
        "features alone": log_loss(counts[~is_train], est.predict_proba(real.X_test)),
    }


def mean(runs):
    return pd.DataFrame(runs).mean()


def compare(data):
    table = {
        name: mean(from_a_few_votes(load_answers(data, name)[0], s) for s in SEEDS)
        for name in available(data, SETS)
    }
    show(f"Log loss on the other votes, from {N_VOTES}", pd.DataFrame(table).T)
    for real in real_sets(data, ["cifar10s"]):
        counts = np.load(data / real.name / "counts.npy")
        is_train = pd.read_csv(data / real.name / "tasks.csv")["split"] == "train"
        table = {
            name: mean(with_features(real, counts, is_train, name, s) for s in SEEDS)
            for name in ["weighted", "posterior", "distribution"]
        }
        show("Log loss on CIFAR-10H's votes, from cifar10s", pd.DataFrame(table).T)
