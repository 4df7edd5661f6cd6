"""Measure `waum run` and `waum predict`, from raw texts and images.

python benchmarks/command.py ../shared/data [accuracy] [speed] [unfamiliar]
"""

import argparse
import os
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from waum_sklearn import CrowdLabels, read_answers
from waum_sklearn._command import _cli

MINILM = "sentence-transformers/all-MiniLM-L6-v2"

# What one would write without the command.
SCRIPT = """
import sys
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from waum_sklearn import Consensus, read_answers

answers = read_answers(sys.argv[1])
first = Consensus().fit(answers)
texts = pd.read_csv(sys.argv[2], dtype=str, index_col="task")["text"][first.tasks_]
X = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(texts)
model = LogisticRegression(C=10)
proba = cross_val_predict(model, X, first.labels_, cv=10, method="predict_proba")
proba = pd.DataFrame(proba, first.tasks_, first.classes_)
Consensus().fit(answers, proba=proba).task_report().to_csv(sys.argv[3])
"""


def waum(*arguments):
    """Run the command, and give the tasks in its --out, the last argument."""
    with redirect_stdout(None):
        _cli.main(list(map(str, arguments)))
    return read_tasks(arguments[-1] / "tasks.csv")


def read_tasks(path):
    text = dict.fromkeys(["task", "label", "truth"], str)
    return pd.read_csv(path, dtype=text).set_index("task")


def split_tasks(folder, scratch):
    """Write the ids and texts of each split, so that the command never sees a truth."""
    tasks = read_tasks(folder / "tasks.csv")
    for split, part in tasks.groupby("split"):
        part.filter(["text"]).to_csv(scratch / f"{split}.csv")
    return tasks


def percent_right(labels, tasks):
    return 100 * (labels == tasks["truth"][labels.index]).mean()


def measure(folder, features, seed, scratch):
    tasks = split_tasks(folder, scratch)
    flags = {
        "none": [],
        "images": ["--images", folder / "images"],
        "TF-IDF": ["--texts", scratch / "train.csv"],
        "MiniLM": ["--texts", scratch / "train.csv", "--encoder", MINILM],
    }[features]
    answers, out = folder / "answers.csv", scratch / "results"
    labels = {
        "run": waum("run", answers, *flags, "--seed", seed, "--out", out)["label"]
    }
    if "--texts" in flags:
        new = ["--texts", scratch / "test.csv", "--out", scratch / "new"]
        labels["predict"] = waum("predict", out, *new)["label"]
    answered = labels["run"].index
    labels["majority"] = pd.Series(
        list(CrowdLabels(read_answers(answers), answered)), answered
    )
    return {"set": folder.name, "features": features} | {
        name: percent_right(given, tasks) for name, given in labels.items()
    }


def accuracy(data, seeds, scratch):
    cases = {"labelme": ["none", "images"], "sentiment": ["none", "TF-IDF", "MiniLM"]}
    runs = [
        measure(data / name, features, seed, scratch)
        for name in cases
        for features in cases[name]
        for seed in range(seeds)
    ]
    by_case = pd.DataFrame(runs).groupby(["set", "features"], sort=False)
    return by_case.agg(["mean", "min"]).round(1)


def speed(data, seeds, scratch):
    """Time --texts beside the script, as whole processes."""
    tasks = split_tasks(data / "sentiment", scratch)
    answers, texts = data / "sentiment/answers.csv", scratch / "train.csv"
    rows = []
    for seed in range(seeds):
        out = scratch / f"timed-{seed}"
        run = ["run", answers, "--texts", texts, "--seed", seed, "--out", out]
        ours = cpu_seconds("-m", "waum_sklearn", *run)
        script = cpu_seconds("-c", SCRIPT, answers, texts, out / "script.csv")
        right = {
            f"{name} % right": percent_right(read_tasks(out / file)["label"], tasks)
            for name, file in {"run": "tasks.csv", "script": "script.csv"}.items()
        }
        size = (out / "waum-model.npz").stat().st_size / 1e6
        times = {"run s": ours, "script s": script, "ratio": ours / script}
        rows.append(times | {"model MB": size} | right)
    return pd.DataFrame(rows).median().round(2)


def cpu_seconds(*arguments):
    before, command = os.times(), [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    spent = np.subtract(os.times(), before)
    return spent[2] + spent[3]  # the children's, as user and as system


def unfamiliar(data, seeds, scratch):
    """Give a model its own test tasks, those of another set, and noise."""
    rows, out = {}, scratch / "results"

    def record(name, inputs, *flags):
        new = waum("predict", out, *flags, "--out", scratch / "new")
        rows[name, inputs] = 100 * new[["unfamiliar", "confidence"]].mean()

    def as_flags(X, ids):
        np.save(scratch / "x.npy", X)
        pd.Series(ids, name="task").to_csv(scratch / "ids.csv", index=False)
        return "--features", scratch / "x.npy", "--task-ids", scratch / "ids.csv"

    split_tasks(data / "sentiment", scratch)
    texts = "--texts", scratch / "train.csv"
    waum("run", data / "sentiment/answers.csv", *texts, "--out", out)
    record("sentiment, TF-IDF", "test", "--texts", scratch / "test.csv")
    record("sentiment, TF-IDF", "other", "--texts", data / "rte/tasks.csv")
    others = {"sentiment": "newsgroups", "labelme": "cifar10s", "music": None}
    for name, other in others.items():
        tasks, X = read_tasks(data / name / "tasks.csv"), features_of(data / name)
        is_train = (tasks["split"] == "train").to_numpy()
        train = as_flags(X[is_train], tasks.index[is_train])
        waum("run", data / name / "answers.csv", *train, "--out", out)
        noise = np.random.default_rng(0).normal(size=(1_000, X.shape[1]))
        cases = {"test": X[~is_train], "noise": noise}
        cases |= {"other": features_of(data / other)} if other else {}
        for inputs, new in cases.items():
            record(name, inputs, *as_flags(new, [f"n{i}" for i in range(len(new))]))
    return pd.DataFrame(rows).T.round(1)


def features_of(folder):
    return np.load(folder / "features.npy")


def main():
    tables = {table.__name__: table for table in (accuracy, speed, unfamiliar)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)}")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.tables or tables:
        with TemporaryDirectory() as scratch:
            table = tables[name](arguments.data, arguments.seeds, Path(scratch))
        print(table.to_string(), end="\n\n")


if __name__ == "__main__":
    main()
