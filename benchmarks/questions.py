"""Measure several questions per task: labels, audits, and the cost of one run."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import SEEDS, cost, in_a_new_folder, parser, run, show, waum
from sklearn.metrics import f1_score

from waum_sklearn import Consensus, DawidSkene, MultiOutputAggregator, read_answers

KEY = ["task", "question"]
MODELS = {
    "DawidSkene": DawidSkene(),
    "smoothing=0": DawidSkene(smoothing=0),
    "Consensus": Consensus(),
}


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def labels_by_method(answers):
    """Give each method's labels by (task, question). A tie goes to the first class."""
    votes = answers.astype(str).value_counts([*KEY, "label"]).unstack(fill_value=0)
    labels = {"vote": votes.sort_index(axis=1).idxmax(axis=1)}
    for name, model in MODELS.items():
        fitted = MultiOutputAggregator(model).fit(answers)
        labels[name] = fitted.task_report()["label"]
    return labels


def ticks(arguments):
    rows = {}
    for name in ["sonyc", "chexpert"]:
        answers = read_answers(arguments.data / name / "answers.csv", question="@class")
        truth = pd.Series(
            {
                (task.task, box): box in task.truth.split("|")
                for task in read(arguments.data / name / "tasks.csv").itertuples()
                for box in filter(None, task.checked.split("|"))
            }
        )
        rows[name] = {
            method: 100 * f1_score(truth, labels.reindex(truth.index) == "yes")
            for method, labels in labels_by_method(answers).items()
        }
    show("Pooled F1 of the ticked boxes, in %", pd.DataFrame(rows).T, 1)


def rubrics(arguments):
    rows = {}
    for name in ["summeval_llm", "rag_rubric", "snow_affect"]:
        truth = read(arguments.data / name / "tasks.csv").set_index(KEY)["truth"]
        truth = truth[truth != ""]
        answers = read_answers(
            arguments.data / name / "answers.csv", question="question"
        )
        for method, labels in labels_by_method(answers).items():
            labels = labels[truth.index]
            if name == "snow_affect":
                error = (labels.astype(float) - truth.astype(float)).abs().mean()
                rows[f"{name}, mean absolute error", method] = error
            else:
                rows[f"{name}, % right", method] = 100 * (labels == truth).mean()
    show("Rubrics", pd.Series(rows).unstack(sort=False), 1)


def rare(arguments):
    answers = read(arguments.data / "convabuse" / "answers.csv")
    boxes = answers[answers["question"].str.contains(".", regex=False)]
    is_ticked = (boxes["label"] == "1").groupby([boxes["question"], boxes["task"]])
    table = {"tasks with a tick": is_ticked.any().groupby("question").sum()}
    for name, model in MODELS.items():
        probas = MultiOutputAggregator(model).fit(boxes).predict_proba()
        table[name] = probas.xs("1", axis=1, level="class").sum()
    show("convabuse: the expected number of positives", pd.DataFrame(table), 1)


@in_a_new_folder
def audit(arguments, scratch):
    folder, runs = arguments.data / "summeval_llm", []
    truth = read(folder / "tasks.csv").set_index(KEY)["truth"].rename("label")
    for seed in SEEDS:
        ids = np.random.default_rng(seed).permutation(truth.index.unique("task"))
        is_audited = truth.index.isin(ids[:150], level="task")
        truth[is_audited].to_csv(scratch / "audit.csv")
        flags = ["--audit", scratch / "audit.csv", "--out", scratch / f"audit-{seed}"]
        waum("run", folder / "answers.csv", "--question", "question", *flags)
        rest = truth[~is_audited]
        tasks = read(flags[-1] / "tasks.csv").set_index(KEY).loc[rest.index]
        right, confidence = tasks["label"] == rest, tasks["confidence"].astype(float)
        runs.append({"right": right.mean(), "confidence": confidence.mean()})
    title = "summeval_llm outside an audit of 150 tasks, in %, by seed"
    show(title, 100 * pd.DataFrame(runs), 1)


@in_a_new_folder
def speed(arguments, scratch):
    folder, texts = arguments.data / "convabuse", scratch / "texts.csv"
    tasks = read(folder / "tasks.csv")[["task", "text"]].drop_duplicates()
    tasks.to_csv(texts, index=False)
    flags, runs = ["--texts", texts, "--out"], []
    waum_run = partial(cost, "-m", "waum_sklearn", "run")
    answers = folder / "answers.csv"
    together = waum_run(answers, "--question", "question", *flags, scratch / "all")
    for question, part in read(answers).groupby("question"):
        part.drop(columns="question").to_csv(scratch / "one.csv", index=False)
        runs.append(waum_run(scratch / "one.csv", *flags, scratch / question))
    apart = pd.DataFrame(runs).agg({"seconds": "sum", "MB": "mean"})
    table = pd.DataFrame({"one run": together, "a run per question": apart})
    table["ratio"] = table["one run"] / apart
    show("convabuse with its texts", table)


if __name__ == "__main__":
    parts = [ticks, rubrics, rare, audit, speed]
    warnings.simplefilter("ignore", UserWarning)
    run(parts, parser(__doc__, parts).parse_args())
