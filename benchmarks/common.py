"""What the benchmarks share: their arguments, the real sets, scores and printing."""

import argparse
import os
import subprocess
import sys
import time
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import wraps
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from waum_sklearn._command._cli import main
from waum_sklearn.datasets import fetch_crowd

SEEDS = range(3)
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PUBLIC = ["bluebirds", "dog", "music", "rte", "sentiment", "trec", "tweets"]
PUBLIC += ["weather_amt", "web", "zencrowd_us"]
SUMMEVAL = [
    f"summeval_llm:{q}" for q in ["coherence", "consistency", "fluency", "relevance"]
]


def parser(description, parts, data="required"):
    """Take a data folder, which may be "optional", and the names of some `parts`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "data",
        type=Path,
        nargs="?" if data == "optional" else None,
        help="a folder of real sets, laid out as docs/accuracy.md describes",
    )
    names = [part.__name__ for part in parts]
    parser.add_argument("--only", choices=names, nargs="+", default=names)
    return parser


def run(parts, arguments):
    for part in parts:
        if part.__name__ in arguments.only:
            part(arguments)


def in_a_new_folder(part):
    """Give a part a temporary folder, as its second argument."""

    @wraps(part)
    def with_folder(arguments):
        with TemporaryDirectory() as scratch:
            part(arguments, Path(scratch))

    return with_folder


def waum(*arguments):
    """Run the command in this process, and give its summary."""
    with redirect_stdout(StringIO()) as summary:
        main(list(map(str, arguments)))
    return summary.getvalue()


def cost(*arguments):
    """Run Python on one thread, and give its CPU seconds and peak megabytes."""
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {process.args}")
    return {"seconds": usage.ru_utime + usage.ru_stime, "MB": usage.ru_maxrss / 1024}


def available(data, names):
    """Keep the sets that can be had: without a folder of data, the public ones."""
    return [name for name in names if data or name in PUBLIC]


def load(data, name):
    """Give a set's answers and its known truth. `name` may end in ":question"."""
    if data is None:
        crowd = fetch_crowd(name)
        return crowd.answers, crowd.truth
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


def real_sets(data, names):
    """Load sets with features. Of the public ones, only music has any."""
    return [RealSet.load(data, name) for name in names if data or name == "music"]


@dataclass
class RealSet:
    name: str
    X: pd.DataFrame
    answers: pd.DataFrame
    truth: np.ndarray  # for scoring only
    X_test: pd.DataFrame
    truth_test: np.ndarray

    @classmethod
    def load(cls, data, name):
        if data is None:
            crowd = fetch_crowd(name)
            X, X_test = crowd.X.astype("float32"), crowd.X_test.astype("float32")
            truth, truth_test = crowd.truth.to_numpy(), crowd.y_test.to_numpy()
            return cls(name, X, crowd.answers, truth, X_test, truth_test)
        tasks = pd.read_csv(data / name / "tasks.csv", index_col="task")
        X = pd.DataFrame(
            np.load(data / name / "features.npy").astype("float32"), index=tasks.index
        )
        answers = pd.read_csv(data / name / "answers.csv")
        train, truth = tasks["split"] == "train", tasks["truth"].to_numpy()
        return cls(name, X[train], answers, truth[train], X[~train], truth[~train])

    def accuracy(self, labels):
        return 100 * np.mean(np.asarray(labels) == self.truth)

    def test_accuracy(self, model):
        if len(self.X_test) == 0:
            return np.nan
        return 100 * np.mean(model.predict(self.X_test) == self.truth_test)


def logistic(C):
    return make_pipeline(StandardScaler(), LogisticRegression(C=C, max_iter=1_000))


def vote(answers):
    return pd.crosstab(answers["task"], answers["label"], normalize="index")


def calibration_error(confidence, is_right, n_bins=15):
    bins = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def figures(probas, truth):
    """Score the tasks that have a truth. A tie counts as a share."""
    truth = truth.reindex(probas.index).dropna()
    probas = probas.loc[truth.index].astype(float)
    is_top = probas.eq(probas.max(axis=1), axis=0).to_numpy()
    is_true = probas.columns.to_numpy() == truth.to_numpy()[:, None]
    right = (is_top & is_true).sum(axis=1) / is_top.sum(axis=1)
    ece = calibration_error(probas.max(axis=1).to_numpy(), right)
    confidence = 100 * probas.max(axis=1).mean()
    return {"accuracy": 100 * right.mean(), "confidence": confidence, "ece": ece}


def timed(work, repeats=1, clock=time.perf_counter):
    """Give the result of `work()`, and its median time in seconds."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = work()
        seconds.append(clock() - start)
    return result, float(np.median(seconds))


def show(title, table, digits=2):
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)


def mean_and_spread(runs, index, columns, values, digits=1):
    """Tabulate the mean and the standard deviation over the seeds."""
    groups = (
        pd.DataFrame(runs).dropna(subset=values).groupby([index, columns], sort=False)
    )
    cells = groups[values].agg(
        lambda v: f"{v.mean():.{digits}f} ± {v.std():.{digits}f}"
    )
    return cells.unstack(sort=False).fillna("")
