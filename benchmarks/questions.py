"""Measure several questions per task: labels, audits, and the cost of one run.

python benchmarks/questions.py ../shared/data [ticks] [rubrics] [rare] [audit] [speed]
"""

import argparse
import os
import subprocess
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import SEEDS, show
from sklearn.metrics import f1_score

from waum_sklearn import Consensus, DawidSkene, MultiOutputAggregator, read_answers
from waum_sklearn._command._cli import main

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


def ticks(data, _):
    rows = {}
    for name in ["sonyc", "chexpert"]:
        answers = read_answers(data / name / "answers.csv", question="@class")
        truth = pd.Series(
            {
                (task.task, box): box in task.truth.split("|")
                for task in read(data / name / "tasks.csv").itertuples()
                for box in filter(None, task.checked.split("|"))
            }
        )
        rows[name] = {
            method: 100 * f1_score(truth, labels.reindex(truth.index) == "yes")
            for method, labels in labels_by_method(answers).items()
        }
    show("Pooled F1 of the ticked boxes, in %", pd.DataFrame(rows).T, 1)


def rubrics(data, _):
    rows = {}
    for name in ["summeval_llm", "rag_rubric", "snow_affect"]:
        truth = read(data / name / "tasks.csv").set_index(KEY)["truth"]
        truth = truth[truth != ""]
        answers = read_answers(data / name / "answers.csv", question="question")
        for method, labels in labels_by_method(answers).items():
            labels = labels[truth.index]
            if name == "snow_affect":
                error = (labels.astype(float) - truth.astype(float)).abs().mean()
                rows[f"{name}, mean absolute error", method] = error
            else:
                rows[f"{name}, % right", method] = 100 * (labels == truth).mean()
    show("Rubrics", pd.Series(rows).unstack(sort=False), 1)


def rare(data, _):
    answers = read(data / "convabuse" / "answers.csv")
    boxes = answers[answers["question"].str.contains(".", regex=False)]
    is_ticked = (boxes["label"] == "1").groupby([boxes["question"], boxes["task"]])
    table = {"tasks with a tick": is_ticked.any().groupby("question").sum()}
    for name, model in MODELS.items():
        probas = MultiOutputAggregator(model).fit(boxes).predict_proba()
        table[name] = probas.xs("1", axis=1, level="class").sum()
    show("convabuse: the expected number of positives", pd.DataFrame(table), 1)


def audit(data, scratch):
    folder, runs = data / "summeval_llm", []
    truth = read(folder / "tasks.csv").set_index(KEY)["truth"].rename("label")
    for seed in SEEDS:
        ids = np.random.default_rng(seed).permutation(truth.index.unique("task"))
        is_audited = truth.index.isin(ids[:150], level="task")
        truth[is_audited].to_csv(scratch / "audit.csv")
        flags = ["--audit", scratch / "audit.csv", "--out", scratch / f"audit-{seed}"]
        with redirect_stdout(None):
            arguments = ["run", folder / "answers.csv", "--question", "question"]
            main(list(map(str, arguments + flags)))
        rest = truth[~is_audited]
        tasks = read(flags[-1] / "tasks.csv").set_index(KEY).loc[rest.index]
        right, confidence = tasks["label"] == rest, tasks["confidence"].astype(float)
        runs.append({"right": right.mean(), "confidence": confidence.mean()})
    title = "summeval_llm outside an audit of 150 tasks, in %, by seed"
    show(title, 100 * pd.DataFrame(runs), 1)


def cost(*arguments):
    """Give the CPU seconds and the peak megabytes of `waum run`, on one thread."""
    process = subprocess.Popen(
        [sys.executable, "-m", "waum_sklearn", "run", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"waum run failed on {arguments[0]}")
    return {"seconds": usage.ru_utime + usage.ru_stime, "MB": usage.ru_maxrss / 1024}


def speed(data, scratch):
    folder, texts = data / "convabuse", scratch / "texts.csv"
    read(folder / "tasks.csv")[["task", "text"]].drop_duplicates().to_csv(
        texts, index=False
    )
    flags, runs = ["--texts", texts, "--out"], []
    answers = folder / "answers.csv"
    together = cost(answers, "--question", "question", *flags, scratch / "all")
    for question, part in read(answers).groupby("question"):
        part.drop(columns="question").to_csv(scratch / "one.csv", index=False)
        runs.append(cost(scratch / "one.csv", *flags, scratch / question))
    apart = pd.DataFrame(runs).agg({"seconds": "sum", "MB": "mean"})
    table = pd.DataFrame({"one run": together, "a run per question": apart})
    table["ratio"] = table["one run"] / apart
    show("convabuse with its texts", table)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ticks, rubrics, rare, audit, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    with TemporaryDirectory() as scratch:
        for name in options.parts:
            parts[name](options.data, Path(scratch))
