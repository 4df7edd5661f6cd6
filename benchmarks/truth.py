"""What true labels teach `Consensus` on real crowds. Their own tasks are not scored."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from common import (
    SEEDS,
    SUMMEVAL,
    calibration_error,
    figures,
    load,
    parser,
    run,
    show,
    vote,
)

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


def gold(arguments):
    rows = {}
    for name in SETS:
        answers, truth = load(arguments.data, name)
        majority = figures(vote(answers), truth)["accuracy"]
        rows[name] = {"vote": majority, **random_gold(answers, truth, 150)}
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    show("150 random gold labels", table, 3)


def curve(arguments):
    """No more than half of a set's true labels are gold."""
    crowds = [load(arguments.data, name) for name in SETS]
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


def chosen(arguments):
    gains = {}
    for name in SETS:
        answers, truth = load(arguments.data, name)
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


def misplaced(arguments):
    """True labels, on their own tasks or on others."""
    runs = []
    for name in SETS:
        answers, truth = load(arguments.data, name)
        blind = Consensus().fit(answers)
        for size, seed in product((10, 30, 150), SEEDS):
            right = truth.sample(size, random_state=seed)
            wrong = truth.sample(size, random_state=100 + seed).set_axis(right.index)
            for ids, audit in {"right": right, "wrong": wrong}.items():
                with warnings.catch_warnings(record=True, action="always") as caught:
                    model = Consensus().fit(answers, audit=audit)
                others = truth.drop(audit.index)
                before, after = (scores(m, others)["accuracy"] for m in (blind, model))
                warned = any("no better than chance" in str(w.message) for w in caught)
                runs.append((ids, size, 100 * warned, 100 * (after < before - 5)))
    table = pd.DataFrame(runs, columns=["ids", "labels", "warned", "lost 5 points"])
    show("Share of the fits, in %", table.groupby(["ids", "labels"]).mean(), 0)


def audits(arguments):
    rows = {}
    for name in SETS:
        answers, truth = load(arguments.data, name)
        answers = answers[answers["task"].isin(truth.index)]
        blind, runs = Consensus().fit(answers), []
        for seed in range(arguments.audits):
            audit = truth.sample(100, random_state=seed)
            model = Consensus().fit(answers, audit=audit)
            _, low, high = metrics.label_accuracy(model)
            apart = metrics.label_accuracy(blind, audit)
            shares = metrics.class_shares(model)
            shares_apart = metrics.class_shares(blind, audit)
            true = truth.value_counts(normalize=True).reindex(shares.index).fillna(0)
            accuracy = scores(model, truth)["accuracy"] / 100
            runs.append(
                {
                    "accuracy covered": low <= accuracy <= high,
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


def reference(arguments):
    rows = {}
    for name in [*SUMMEVAL, "framing_llm"]:
        answers, truth = load(arguments.data, name)
        folder, _, question = name.partition(":")
        people = pd.read_csv(arguments.data / folder / "truth_votes.csv")
        people = (people[people["question"] == question] if question else people)[
            answers.columns
        ]
        model, runs = Consensus(reference=list(people["worker"].unique())), []
        for seed in SEEDS:
            drawn = truth.sample(150, random_state=seed)
            others = truth.drop(drawn.index)
            one = people.sample(frac=1, random_state=seed).drop_duplicates("task")
            few = pd.concat([answers, people[people["task"].isin(drawn.index)]])
            with_gold = scores(Consensus().fit(answers, gold=drawn), others)
            with_few = scores(model.fit(few), others)
            with_one = scores(model.fit(pd.concat([answers, one])), truth)
            is_right = one.set_index("task")["label"][truth.index] == truth
            runs.append(
                {
                    "150 gold": with_gold["accuracy"],
                    "people on 150": with_few["accuracy"],
                    "one person": 100 * is_right.mean(),
                    "with the models": with_one["accuracy"],
                }
            )
        rows[name] = pd.DataFrame(runs).mean()
    show("People as the reference, accuracy in %", pd.DataFrame(rows).T, 1)


if __name__ == "__main__":
    parts = [gold, curve, chosen, misplaced, audits, reference]
    warnings.simplefilter("ignore", UserWarning)
    options = parser(__doc__, parts)
    options.add_argument("--audits", type=int, default=25, help="per set")
    run(parts, options.parse_args())
