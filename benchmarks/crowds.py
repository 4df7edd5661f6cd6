"""Labels from the answers alone on real crowds, beside crowd-kit."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import available, load_answers, show, timed
from labels import calibration_error

from waum_sklearn import Consensus, DawidSkene

TEN = ["music", "sentiment", "weather_amt", "bluebirds", "dog", "rte", "web"]
TEN += ["zencrowd_us", "trec", "tweets"]
SUMMEVAL = [
    f"summeval_llm:{q}" for q in ["coherence", "consistency", "fluency", "relevance"]
]
HARDER = ["newsgroups", "llm_judges", "cebab", "framing_llm", "dices350", "politifact"]
HARDER += ["quiz", *SUMMEVAL]
OTHERS = ["movie_reviews", "cifar10h", "rag_rubric"]


def load(data, name):
    """Give a set's answers and its known truth. `name` may end in ":question"."""
    if data is None:
        return load_answers(data, name)
    name, _, question = name.partition(":")
    answers, tasks = (
        pd.read_csv(data / name / file, keep_default_na=False, na_values=[""])
        for file in ("answers.csv", "tasks.csv")
    )
    if question:
        answers, tasks = (t[t["question"] == question] for t in (answers, tasks))
    elif "question" in tasks:  # too few true labels to score each question
        for table in (answers, tasks):
            table["task"] += " " + table["question"]
    truth = tasks.set_index("task")["truth"].dropna()
    truth = truth[truth.index.isin(answers["task"])].astype(answers["label"].dtype)
    return answers[["task", "worker", "label"]], truth


def vote(answers):
    return pd.crosstab(answers["task"], answers["label"], normalize="index")


def crowd_kit(name, answers):
    from crowdkit import aggregation

    with warnings.catch_warnings(action="ignore"):
        return getattr(aggregation, name)().fit_predict_proba(answers)


def ours(model, answers):
    model.fit(answers)
    return pd.DataFrame(model.probas_, model.tasks_, model.classes_)


METHODS = {
    "vote": vote,
    "crowd-kit DS": partial(crowd_kit, "DawidSkene"),
    "MACE": partial(crowd_kit, "MACE"),
    "GLAD": partial(crowd_kit, "GLAD"),
    "DawidSkene": partial(ours, DawidSkene()),
    "Consensus": partial(ours, Consensus()),
}
OURS = ["vote", "DawidSkene", "Consensus"]


def figures(probas, truth):
    """Score the tasks that have a truth. A tie counts as a share."""
    truth = truth.reindex(probas.index).dropna()
    probas = probas.loc[truth.index].astype(float)
    is_top = probas.eq(probas.max(axis=1), axis=0).to_numpy()
    is_true = probas.columns.to_numpy() == truth.to_numpy()[:, None]
    right = (is_top & is_true).sum(axis=1) / is_top.sum(axis=1)
    ece = calibration_error(probas.max(axis=1).to_numpy(), right)
    loss = -np.log((probas.to_numpy() * is_true).sum(axis=1).clip(min=1e-6)).mean()
    confidence = 100 * probas.max(axis=1).mean()
    return {
        "accuracy": 100 * right.mean(),
        "confidence": confidence,
        "ece": ece,
        "loss": loss,
    }


def run(data, name, method):
    answers, truth = load(data, name)
    probas, seconds = timed(partial(METHODS[method], answers))
    return {"set": name, "method": method, "seconds": seconds} | figures(probas, truth)


def compare(data, peers=METHODS):
    runs = pd.DataFrame(
        run(data, name, method)
        for name in available(data, TEN + HARDER + OTHERS)
        for method in (peers if name in TEN else OURS)
    )
    for title, column, digits in [
        ("Accuracy from the answers alone, %", "accuracy", 2),
        ("Mean confidence, %", "confidence", 0),
        ("Calibration error", "ece", 3),
        ("Log loss", "loss", 2),
        ("Seconds", "seconds", 1),
    ]:
        table = runs.pivot_table(column, "set", "method", sort=False)
        table.loc["mean of the ten"] = table.loc[TEN].mean(skipna=False)
        table.loc["mean of the eleven"] = table.reindex(HARDER).mean(skipna=False)
        show(title, table, digits)
