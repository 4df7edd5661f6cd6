"""Measure `waum run` and `waum predict`, from raw texts and images.

The part accuracy needs the embed extra.
"""

import numpy as np
import pandas as pd
from common import MINILM, cost, in_a_new_folder, parser, run, show, waum

from waum_sklearn import CrowdLabels, read_answers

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


def tasks_of(*arguments):
    """Run the command, and give the tasks in its --out, the last argument."""
    waum(*arguments)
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
        "run": tasks_of("run", answers, *flags, "--seed", seed, "--out", out)["label"]
    }
    if "--texts" in flags:
        new = ["--texts", scratch / "test.csv", "--out", scratch / "new"]
        labels["predict"] = tasks_of("predict", out, *new)["label"]
    answered = labels["run"].index
    labels["majority"] = pd.Series(
        list(CrowdLabels(read_answers(answers), answered)), answered
    )
    return {"set": folder.name, "features": features} | {
        name: percent_right(given, tasks) for name, given in labels.items()
    }


@in_a_new_folder
def accuracy(arguments, scratch):
    cases = {"labelme": ["none", "images"], "sentiment": ["none", "TF-IDF", "MiniLM"]}
    runs = [
        measure(arguments.data / name, features, seed, scratch)
        for name in cases
        for features in cases[name]
        for seed in range(arguments.seeds)
    ]
    by_case = pd.DataFrame(runs).groupby(["set", "features"], sort=False)
    show("Accuracy, %", by_case.agg(["mean", "min"]), 1)


@in_a_new_folder
def speed(arguments, scratch):
    """Time --texts beside the script, as whole processes."""
    folder = arguments.data / "sentiment"
    tasks = split_tasks(folder, scratch)
    answers, texts = folder / "answers.csv", scratch / "train.csv"
    rows = []
    for seed in range(arguments.seeds):
        out = scratch / f"timed-{seed}"
        flags = [answers, "--texts", texts, "--seed", seed, "--out", out]
        ours = cost("-m", "waum_sklearn", "run", *flags)["seconds"]
        script = cost("-c", SCRIPT, answers, texts, out / "script.csv")["seconds"]
        right = {
            f"{name} % right": percent_right(read_tasks(out / file)["label"], tasks)
            for name, file in {"run": "tasks.csv", "script": "script.csv"}.items()
        }
        size = (out / "waum-model.npz").stat().st_size / 1e6
        times = {"run s": ours, "script s": script, "ratio": ours / script}
        rows.append(times | {"model MB": size} | right)
    show("The median run, beside a script", pd.DataFrame(rows).median())


@in_a_new_folder
def unfamiliar(arguments, scratch):
    """Give a model its own test tasks, those of another set, and noise."""
    data, rows, out = arguments.data, {}, scratch / "results"

    def record(name, inputs, *flags):
        new = tasks_of("predict", out, *flags, "--out", scratch / "new")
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
    others = {
        "sentiment": "newsgroups",
        "labelme": "cifar10s",
        "cifar10s": "labelme",
        "music": None,
    }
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
    show(
        "The share of unfamiliar tasks and the mean confidence, %",
        pd.DataFrame(rows).T,
        1,
    )


def features_of(folder):
    return np.load(folder / "features.npy")


if __name__ == "__main__":
    parts = [accuracy, speed, unfamiliar]
    options = parser(__doc__, parts)
    options.add_argument("--seeds", type=int, default=3)
    run(parts, options.parse_args())
