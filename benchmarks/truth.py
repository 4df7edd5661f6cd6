"""What true labels teach `Consensus` on real crowds. Their own tasks are not scored.

python benchmarks/truth.py ../shared/data [--only gold curve chosen audits reference]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import SEEDS, show
from crowds import SUMMEVAL, figures, load, vote
from labels import calibration_error

from waum_sklearn import Consensus, CrowdLabels, metrics
from waum_sklearn.datasets import make_crowd

SETS = [*SUMMEVAL, "llm_judges", "dices350", "cebab", "web", "trec", "framing_llm"]
SETS += ["movie_reviews", "music", "sentiment", "dog", "rte", "zencrowd_us", "tweets"]
SETS += ["newsgroups", "labelme"]


def scores(model, truth):
    report = model.task_report().loc[truth.index]
    is_right, confidence = report["label"] == truth, report["confidence"].to_numpy()
    return {
        "accuracy": 100 * is_right.mean(),
        "confidence": 100 * confidence.mean(),
        "ece": calibration_error(confidence, is_right.to_numpy()),
    }


def worker_coverage(model, answers, truth):
    """Give the share of the workers with 30 scored answers whose interval holds."""
    known = answers[answers["task"].isin(truth.index)]
    is_right = known["label"] == truth[known["task"]].to_numpy()
    true = is_right.groupby(known["worker"]).agg(["mean", "size"]).query("size >= 30")
    report = model.worker_report().loc[true.index]
    return (
        100
        * true["mean"].between(report["accuracy_low"], report["accuracy_high"]).mean()
    )


def taught(answers, truth, gold, blind):
    model, others = Consensus().fit(answers, gold=gold), truth.drop(gold.index)
    before = {f"{name} before": value for name, value in scores(blind, others).items()}
    workers = worker_coverage(model, answers, truth)
    return before | scores(model, others) | {"workers covered": workers}


def random_gold(answers, truth, size):
    blind, size = Consensus().fit(answers), min(size, len(truth) // 2)
    draws = (truth.sample(size, random_state=seed) for seed in SEEDS)
    return pd.DataFrame(taught(answers, truth, gold, blind) for gold in draws).mean()


def gold(data):
    rows = {}
    for name in SETS:
        answers, truth = load(data, name)
        majority = figures(vote(answers), truth)["accuracy"]
        rows[name] = {"vote": majority, **random_gold(answers, truth, 150)}
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    show("150 random gold labels", table, 3)


def curve(data):
    """No more than half of a set's true labels are gold."""
    crowds = [load(data, name) for name in SETS]
    rows = {
        ("real", size): pd.DataFrame(random_gold(*c, size) for c in crowds).mean()
        for size in (10, 30, 150, 1_000)
    }
    for n_classes in (20, 1_000):
        truth = pd.Series(np.arange(5_000) % n_classes).map("c{}".format)
        answers = make_crowd(truth, answers_per_task=3, random_state=0)
        for size in (10, 30, 150, 1_000):
            rows[f"simulated, {n_classes}", size] = random_gold(answers, truth, size)
    show("By the number of gold labels", pd.DataFrame(rows).T, 3)


def chosen(data):
    gains = {}
    for name in SETS:
        answers, truth = load(data, name)
        report = (blind := Consensus().fit(answers)).task_report().loc[truth.index]
        voted = pd.Series(np.asarray(CrowdLabels(answers, blind.tasks_)), blind.tasks_)
        for choice, labels in {
            "least confident": truth[report["confidence"].nsmallest(150).index],
            "corrections of ours": truth[report["label"] != truth].iloc[:300:2],
            "corrections of the vote": truth[voted[truth.index] != truth].iloc[:300:2],
        }.items():
            result = taught(answers, truth, labels, blind)
            gains[name, choice] = result["accuracy"] - result["accuracy before"]
    show("Gain from gold that is not random", pd.Series(gains).unstack().describe())


def audits(data, repeats=25):
    rows = {}
    for name in SETS:
        answers, truth = load(data, name)
        answers = answers[answers["task"].isin(truth.index)]
        blind, runs = Consensus().fit(answers), []
        for seed in range(repeats):
            audit = truth.sample(100, random_state=seed)
            model = Consensus().fit(answers, audit=audit)
            _, low, high = metrics.label_accuracy(model)
            apart = metrics.label_accuracy(blind, audit)
            shares = metrics.class_shares(model)
            shares_apart = metrics.class_shares(blind, audit)
            true = truth.value_counts(normalize=True).reindex(shares.index).fillna(0)
            runs.append(
                {
                    "accuracy covered": low
                    <= scores(model, truth)["accuracy"] / 100
                    <= high,
                    "shares covered": true.between(
                        shares["low"] - 1e-9, shares["high"] + 1e-9
                    ).mean(),
                    "width": high - low,
                    "kept apart": apart.high - apart.low,
                    "width of shares": (shares["high"] - shares["low"]).mean(),
                    "shares kept apart": (
                        shares_apart["high"] - shares_apart["low"]
                    ).mean(),
                }
            )
        rows[name] = pd.DataFrame(runs).mean()
    table = 100 * pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    show("Audits of 100 tasks that teach the fit, in %", table, 1)


def reference(data):
    rows = {}
    for name in [*SUMMEVAL, "framing_llm"]:
        answers, truth = load(data, name)
        folder, _, question = name.partition(":")
        people = pd.read_csv(data / folder / "truth_votes.csv")
        people = (people[people["question"] == question] if question else people)[
            answers.columns
        ]
        model, runs = Consensus(reference=list(people["worker"].unique())), []
        for seed in SEEDS:
            drawn = truth.sample(150, random_state=seed)
            others = truth.drop(drawn.index)
            one = people.sample(frac=1, random_state=seed).drop_duplicates("task")
            few = pd.concat([answers, people[people["task"].isin(drawn.index)]])
            runs.append(
                {
                    "150 gold": scores(Consensus().fit(answers, gold=drawn), others)[
                        "accuracy"
                    ],
                    "people on 150": scores(model.fit(few), others)["accuracy"],
                    "one person": 100
                    * (one.set_index("task")["label"][truth.index] == truth).mean(),
                    "with the models": scores(
                        model.fit(pd.concat([answers, one])), truth
                    )["accuracy"],
                }
            )
        rows[name] = pd.DataFrame(runs).mean()
    show("People as the reference, accuracy in %", pd.DataFrame(rows).T, 1)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gold, curve, chosen, audits, reference)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in args.only:
        parts[name](args.data)
