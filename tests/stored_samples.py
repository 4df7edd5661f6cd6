"""The small objects that are stored in each format, and what they must give.

Run this once per format, in the environment of .ci/lowest: newer libraries read what
older ones wrote, and not the other way round. It never replaces a stored file.
"""

import json
import pickle
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from own_parts import CountEpochs, TwoLayers
from PIL import Image
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import EarlyStopping
from skorch.dataset import ValidSplit
from tiny_models import save_image_model, save_text_model

from waum_sklearn import (
    AnswerDistribution,
    Consensus,
    CrowdLabels,
    DawidSkene,
    MultiOutputAggregator,
    WAUMAggregator,
)
from waum_sklearn._command._cli import main
from waum_sklearn.datasets import make_crowd
from waum_sklearn.encoders import ImageEncoder, TextEncoder
from waum_sklearn.metrics import label_accuracy

FOLDER = Path(__file__).parent / "pickles"
TEXTS = ["good film", "bad", "bad bad film"]


def crowd():
    tasks = [f"t{i}" for i in range(40)]
    truth = pd.Series(["cat", "dog"] * 20, tasks)
    X = np.random.default_rng(0).normal(size=(40, 2)) + 3 * (np.arange(40) % 2)[:, None]
    answers = make_crowd(truth[:-1], n_workers=5, answers_per_task=3, random_state=0)
    return X, CrowdLabels(answers, tasks, gold=truth[:2])


def ratings(y):
    """Turn the answers into ratings from 0 to 3, and audit a third of the tasks."""
    answers = y.to_frame()
    rating = 2 * (answers["label"] == "dog") + np.arange(len(answers)) % 2
    audit = pd.Series(2 * (np.arange(39) % 2), y.tasks[:39])[::3]
    return CrowdLabels(answers.assign(label=rating), y.tasks, audit=audit)


def two_questions(y):
    answers = y.to_frame()
    other = answers.assign(label=answers["label"].str[0], question="letter")
    return pd.concat([answers.assign(question="pet"), other], ignore_index=True)


def asked(y):
    return CrowdLabels(two_questions(y), y.tasks, gold={("t1", "pet"): "dog"})


def as_frame(X):
    return pd.DataFrame({"size": X[:, 0], "kind": pd.Categorical(X[:, 1].round())})


def save_image(folder):
    pixels = np.arange(16 * 16 * 3).reshape(16, 16, 3) % 251
    Image.fromarray(pixels.astype(np.uint8)).save(path := Path(folder, "image.png"))
    return path


def aggregator(module=None, **params):
    est = WAUMAggregator(module, lr=0.05, max_epochs=6, random_state=0)
    return est.set_params(module__hidden=4, **params)


def build(X, y):
    early = {"train_split": ValidSplit(4), "callbacks": [EarlyStopping()]}
    steps = make_pipeline(StandardScaler(), aggregator(final_params=early))
    grid = {"waumaggregator__alpha": [0, 0.1]}
    return {
        "labels": y,
        "weighted": aggregator().fit(X, y),
        "posterior": aggregator(aggregation="posterior", batch_size=8).fit(X, y),
        "classifier": aggregator(
            aggregation="posterior", alpha="auto", feature_model=GaussianNB()
        ).fit(as_frame(X), y),
        "worker_wise": aggregator(stacked=False).fit(X, y),
        "dawid_skene": DawidSkene(smoothing=2).fit(y),
        "consensus": Consensus(groups={"w0": "a", "w1": "a"}).fit(y),
        "ratings": Consensus("numeric", reference=["w2"]).fit(ratings(y)),
        "distribution": AnswerDistribution().fit(y),
        "splits": aggregator(aggregation="distribution", batch_size=8).fit(X, y),
        "asked": asked(y),
        "questions": MultiOutputAggregator(Consensus()).fit(asked(y)),
        "own_module": aggregator(
            TwoLayers, callbacks=[("count", CountEpochs())], prune_by="class"
        ).fit(X, y),
        "search": GridSearchCV(steps, grid, cv=KFold(2)).fit(X, y),
        "unfitted": aggregator(alpha=0.1, dawid_skene__smoothing=2),
        "text_encoder": TextEncoder(str(save_text_model(Path("text")))).fit(),
        "image_encoder": ImageEncoder(str(save_image_model(Path("image")))).fit(),
    }


def outputs(stored, X, y, scratch):
    """Give, by name, the numbers that users can get from a stored object."""
    if isinstance(stored, TextEncoder):
        return {"vectors": stored.transform(TEXTS)}
    if isinstance(stored, ImageEncoder):
        return {"vectors": stored.transform([save_image(scratch)])}
    if isinstance(stored, GridSearchCV):
        return {
            "features": stored.predict_proba(X),
            "valid_loss": stored.best_estimator_[-1].net_.history[:, "valid_loss"],
        }
    if isinstance(stored, MultiOutputAggregator):
        return {
            "confidence": stored.task_report()["confidence"],
            "answers": stored.predict_proba(asked(y)),
        }
    if not hasattr(stored, "probas_"):
        return {}
    reports = {
        "confidence": stored.task_report()["confidence"],
        "accuracy": stored.worker_report()["estimated_accuracy"],
    }
    if getattr(stored, "reference", None):
        y, reports["audit"] = ratings(y), label_accuracy(stored)
    if not isinstance(stored, WAUMAggregator):
        return reports | {
            "answers": stored.predict_proba(y),
            "matrix": stored.confusion_matrix("w1"),
        }
    if hasattr(stored, "feature_names_in_"):
        X = as_frame(X)
    return reports | {
        "features": stored.predict_proba(X),
        "answers": stored.predict_proba(X, answers=y),
        "dawid_skene": stored.dawid_skene_.predict_proba(y),
        "aum": stored.answer_report()["aum"],
        "loss": stored.net_.history[:, "train_loss"],
    }


# The flags of a run of the command, and those that predict with its model.
COMMANDS = {
    "answers": ("--order cat dog", "answers.csv"),
    "table": (
        "--features tasks.csv --categorical text --exclude-workers w1",
        "answers.csv --features tasks.csv",
    ),
    "array": ("--features x.npy --task-ids tasks.csv",) * 2,
    "texts": ("--texts tasks.csv",) * 2,
    "questions": ("--question question", "asked.csv --question question"),
}


def write_results(folder):
    """Store what the command leaves for later runs and predictions, and its inputs."""
    X, y = crowd()
    folder.mkdir()
    with chdir(folder):
        y.to_frame().to_csv("answers.csv", index=False)
        two_questions(y).to_csv("asked.csv", index=False)
        np.save("x.npy", X)
        tasks = pd.DataFrame({"x": X[:, 0], "text": TEXTS[:2] * 20}, y.tasks)
        tasks.assign(x=tasks["x"].iloc[1:]).to_csv("tasks.csv", index_label="task")
        for name, (to_run, to_predict) in COMMANDS.items():
            answers = "asked.csv" if name == "questions" else "answers.csv"
            main(f"run {answers} {to_run} --out {name}".split())
            main(f"predict {name} {to_predict} --out new".split())
            for unread in ["report.html", "review.html", "train.csv", "workers.csv"]:
                Path(name, unread).unlink()
            Path(name, ".waum.lock").unlink(missing_ok=True)
            Path("new/tasks.csv").rename(f"{name}-predicted.csv")
            shutil.rmtree("new")


def write(version):
    (folder := FOLDER / version).mkdir(exist_ok=True)
    if not (folder / "command").exists():
        write_results(folder / "command")
    X, y = crowd()
    with TemporaryDirectory() as scratch, chdir(scratch):
        for name, value in build(X, y).items():
            if (path := folder / f"{name}.pkl").exists():
                continue
            path.write_bytes(pickle.dumps(value))
            if given := outputs(value, X, y, scratch):
                lists = {key: np.asarray(given[key]).tolist() for key in given}
                path.with_suffix(".json").write_text(json.dumps(lists) + "\n")


if __name__ == "__main__":
    write(sys.argv[1])
