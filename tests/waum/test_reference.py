"""The values of the WAUM authors' library, and of Dawid and Skene's own example."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import zero_linear
from numpy.testing import assert_allclose, assert_array_equal

from waum_sklearn import DawidSkene, WAUMAggregator

pytestmark = pytest.mark.filterwarnings("ignore:Dawid-Skene did not converge")


def fit_as_peerannot(X, answers, **params):
    return WAUMAggregator(
        zero_linear(X.shape[1], answers["label"].nunique()),
        optimizer=torch.optim.SGD,
        lr=0.1,
        max_epochs=20,
        shuffle=False,
        dawid_skene=DawidSkene(max_iter=5, tol=0, smoothing=0),
        **{"batch_size": -1} | params,
    ).fit(X, answers)


@pytest.mark.parametrize(
    ("column", "params"),
    [
        ("yang", {}),
        ("yang", {"batch_by": "answer"}),
        ("pleiss", {"margin": "pleiss"}),
        ("top2", {"top_k": 2}),
        ("batch16", {"batch_size": 16, "batch_by": "answer"}),
    ],
)
def test_a_simulated_crowd(column, params):
    folder = Path(__file__).parent / "by_peerannot"
    tasks = pd.read_csv(folder / "tasks.csv", index_col="task")
    answers = pd.read_csv(folder / "answers.csv")
    X, y = tasks.filter(like="x").astype("float32"), answers.iloc[:, :3]
    est = fit_as_peerannot(X, y, alpha=0.1, prune_by="global", **params)
    assert_allclose(est.waum_, tasks[column], atol=1e-5, rtol=0)
    if column == "yang":
        assert_allclose(est.answer_report(), answers, atol=1e-5, rtol=0)
        assert_array_equal(est.pruned_, tasks["pruned"])
        soft = tasks.filter(like="proba")[est.kept_]
        assert_allclose(est.probas_[est.kept_], soft, atol=1e-6, rtol=0)


@pytest.fixture(scope="module")
def fit_music(load_set):
    tasks, X, answers = load_set("music")
    X = X[tasks["split"] == "train"].astype("float64")
    X = ((X - X.mean()) / X.std(ddof=0)).astype("float32")

    return partial(fit_as_peerannot, X, answers, alpha=0.05)


@pytest.fixture(scope="module", params=["task", "answer"])
def music(request, fit_music):
    return fit_music(batch_by=request.param)


@pytest.fixture(scope="module")
def reference(shared):
    return lambda name, *index: pd.read_csv(
        shared / "reference" / "music" / name, index_col=list(index)
    )


@pytest.mark.parametrize(
    ("column", "params"),
    [
        *(
            (column, {**params, "batch_by": batch_by})
            for batch_by in ("task", "answer")
            for column, params in [
                ("full_batch_yang", {}),
                ("full_batch_pleiss", {"margin": "pleiss"}),
                ("full_batch_top3", {"top_k": 3}),
            ]
        ),
        ("batch64_yang", {"batch_size": 64, "batch_by": "answer"}),
    ],
)
def test_waum(fit_music, reference, column, params):
    est = fit_music(train_final=False, **params)
    expected = reference("waum.csv", "task").loc[est.tasks_, column]
    assert_allclose(est.waum_, expected, atol=1e-4, rtol=0)


def test_aum_and_trust(music, reference):
    report = music.answer_report().set_index(["task", "worker"])
    expected = reference("answers.csv", "task", "worker")
    assert len(report) == len(expected)
    actual = report.loc[expected.index, ["aum", "trust"]]
    assert_allclose(actual, expected, atol=1e-4, rtol=0)


def test_confusion_matrices(music, reference):
    expected = reference("confusion.csv", "worker", "true", "given").sort_index()
    for column, model in [
        ("before_pruning", music.initial_dawid_skene_),
        ("after_pruning", music.dawid_skene_),
    ]:
        actual = np.ravel([model.confusion_matrix(w) for w in music.workers_])
        assert_allclose(actual, expected[column], atol=1e-6, rtol=0)


def test_pruned_tasks_and_soft_labels(music, reference):
    expected = reference("soft_labels.csv", "task").loc[music.tasks_]
    assert music.pruned_.sum() == 35
    assert_array_equal(music.pruned_, expected["pruned"])
    soft = expected.loc[music.kept_, music.classes_]
    assert_allclose(music.probas_[music.kept_], soft, atol=1e-6, rtol=0)


def test_anaesthetist(shared):
    expected = json.loads((shared / "reference" / "anaesthetist.json").read_text())
    answers = pd.read_csv(shared / "data" / "anaesthetist" / "answers.csv")
    model = DawidSkene(smoothing=0).fit(answers)

    two_decimals = {"atol": 0.0051, "rtol": 0}
    assert model.converged_
    assert_array_equal(model.labels_, expected["labels"])
    assert_allclose(model.class_prior_, expected["prior"], **two_decimals)
    for worker, matrix in expected["confusion"].items():
        assert_allclose(model.confusion_matrix(worker), matrix, **two_decimals)
    for task, proba in expected["uncertain"].items():
        assert_allclose(
            model.probas_[model.tasks_ == int(task)][0], proba, **two_decimals
        )
