"""Bad data is explained: the cause, some offending ids, and the cure."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_same_fit, quick, with_rows
from scipy import sparse
from torch import nn

from waum_sklearn import CrowdLabels


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda a: a.rename(columns={"worker": "WorkerId"}),
            "no column 'worker'.*'WorkerId'.*rename",
        ),
        (lambda a: pd.concat([a, a["label"]], axis=1), "several columns named 'label'"),
        (lambda a: with_rows(a, ("t99", "w0", "ant")), "X lacks: 't99'.*isin"),
        (lambda a: a.assign(task=a.index // 3), "X lacks.*type integer.*astype"),
        (lambda a: a.assign(label="ant"), "only 1 class, 'ant'.*negative answer"),
        (lambda a: with_rows(a, (None, "w0", "ant")), "task id is missing in rows 270"),
        (lambda a: with_rows(a, ("t0", "", "ant")), "worker id is missing.*270.*Fill"),
        (lambda a: a.assign(label=a.index / 7), "continuous.*'t0'.*pd.cut"),
        (lambda a: with_rows(a, ("t5", "w0", ["ant"])), "'t5' are lists.*explode"),
        (lambda a: with_rows(a, ("t5", "w0", 1)), "such as '.*', 1 are not.*astype"),
        (lambda a: a.assign(label=None), "none of the 270 rows has a label"),
        (lambda a: a[:0], "There is no answer"),
        (lambda a: (a["task"], a["label"]), "three arrays of one length"),
        (lambda a: a.to_dict("list"), r"\{task: \{worker: label\}\}.*pd.DataFrame"),
        (lambda a: a.to_numpy(), r"shape \(270, 3\).*DataFrame"),
        (
            lambda a: with_rows(a, *(("t0", "w0", f"text {i}") for i in range(5_000))),
            "5,003 values.*limits are 5,000 classes",
        ),
    ],
)
def test_bad_answers(named, spoil, message):
    X, answers = named
    with pytest.raises(ValueError, match=message):
        quick().fit(X, spoil(answers))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: pd.concat([X, X.loc[["t7"]]]), "duplicate ids.*'t7'.*duplicated"),
        (lambda X: X.rename(index={"t0": None}), "ids are missing.*positions 0"),
        (lambda X: X.drop("t7").reindex(X.index), "NaN or inf.*'t7'.*SimpleImputer"),
        (lambda X: X.replace(X.loc["t7", "a"], np.inf), "NaN or inf.*'t7'"),
    ],
)
def test_bad_features(named, spoil, message):
    X, answers = named
    with pytest.raises(ValueError, match=message):
        quick().fit(spoil(X), answers)


def test_nan_in_a_sparse_matrix_is_named_by_the_crowd_labels(named):
    X, answers = named
    X.loc["t7", "b"] = np.nan
    with pytest.raises(ValueError, match="NaN or infinity in the rows 't7'"):
        quick().fit(sparse.csr_array(X), CrowdLabels(answers, X.index))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alpha", 1),
        ("alpha", -0.1),
        ("alpha", np.nan),
        ("margin", "Yang"),
        ("top_k", 0),
        ("top_k", 3),
        ("trust", "dot"),
        ("module", "mlp"),
        ("criterion", nn.functional.cross_entropy),
        ("callbacks", print),
        ("optimizer", "adam"),
        ("lr", 0),
        ("shuffle", "True"),
        ("max_epochs", 0),
        ("max_epochs", 2.5),
        ("batch_size", 0),
        ("batch_by", "worker"),
        ("net_params", [1]),
        ("final_params", "same"),
        ("dawid_skene", 3),
        ("classes", 3),
        ("classes", ["ant", 1]),
        ("train_final", None),
        ("device", "gpu"),
        ("device", "cuda:99"),
        ("random_state", -1),
        ("verbose", -1),
        ("module__hidden", 0),
    ],
)
def test_parameter_out_of_range(named, name, value):
    with pytest.raises(ValueError, match=f"The '{name}' parameter must be .* Got"):
        quick().set_params(**{name: value}).fit(*named)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"module": nn.Linear(4, 5)}, r"3 classes. Got \(64, 5\).*width of 3"),
        ({"module": nn.Linear(4, 2)}, r"3 classes. Got \(64, 2\)"),
        ({"net_params": {"criterion__weight": torch.ones(2)}}, "2 weights.*3 classes"),
        ({"net_params": {"criterion__ignore_index": 0}}, "takes no ignore_index"),
        ({"module": nn.Sequential(nn.Linear(4, 3), nn.Softmax(1))}, "Remove its final"),
        ({"optimizer": torch.optim.SGD, "lr": 1e30}, "loss became NaN.*Lower lr"),
        (
            {"module": nn.Linear(4, 3), "net_params": {"module__bias": False}},
            "instance.*discard its weights.*module=Linear",
        ),
        ({"net_params": {"module__depth": 2}}, "no setting 'module__depth'"),
        ({"net_params": {"lr": 0.1}}, "Set 'lr' on the estimator"),
        ({"final_params": {"epochs": 1}}, "cannot hold 'epochs'.*max_epochs"),
        ({"criterion": nn.NLLLoss}, "soft labels.*final_params"),
        ({"classes": ["ant", "bee"]}, "'cat' are not among the classes"),
        ({"trust": lambda proba, diagonal: proba}, "one weight per answer"),
        ({"trust": lambda proba, diagonal: -proba[:, 0]}, "negative"),
    ],
)
def test_settings_that_cannot_work(named, params, message):
    with pytest.raises(ValueError, match=message):
        quick(**params).fit(*named)


def test_single_task_cannot_be_pruned():
    with pytest.raises(ValueError, match="Only 1 task.*alpha=0"):
        quick().fit(np.ones((1, 2)), {0: {"u": "a", "v": "b"}})


def test_score_refuses_labels_of_another_type(named):
    X, answers = named
    with pytest.raises(ValueError, match="not of the type of the classes.*astype"):
        quick().fit(X, answers).score(X, np.arange(90) % 3)


def test_failed_fit_keeps_the_earlier_one(named):
    X, answers = named
    est = quick().fit(X, answers)
    with pytest.raises(ValueError, match="loss became NaN"):
        est.set_params(optimizer=torch.optim.SGD, lr=1e30).fit(X[["a"]], answers)
    expected = quick().fit(X, answers)
    assert_same_fit(est, expected)
    assert est.score(X, answers) == expected.score(X, answers)


def test_cure_for_mixed_labels_makes_no_class_of_the_missing_ones(named):
    X, answers = named
    answers = with_rows(answers, ("t5", "w0", True), ("t5", "w1", None))
    with (
        pytest.warns(UserWarning, match="Skipped 1"),
        pytest.raises(ValueError, match=r"astype\('string'\)"),
    ):
        quick().fit(X, answers)
    with pytest.warns(UserWarning, match="Skipped 1"):
        est = quick().fit(X, answers.astype({"label": "string"}))
    assert est.classes_.tolist() == ["True", "ant", "bee", "cat"]


@pytest.mark.parametrize(
    ("module", "labels", "cure"),
    [
        (None, {0: {"u": "a", "v": "b", "w": "b"}}, {"alpha": 0}),
        (nn.Linear(4, 3), ["b", "b", "c", "c"], {"classes": ["a", "b", "c"]}),
    ],
)
def test_cure_for_too_few_tasks_or_classes(module, labels, cure):
    X, est = np.eye(4)[: len(labels)], quick(module, lr=0.1, max_epochs=30)
    with pytest.raises(ValueError, match=f"{next(iter(cure))}="):
        est.fit(X, labels)
    assert est.set_params(**cure | {"alpha": 0}).fit(X, labels).predict(X)[0] == "b"
