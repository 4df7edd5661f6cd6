"""Ordinary messy data works."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_fit, quick, table, with_rows
from numpy.testing import assert_allclose, assert_array_equal

from waum_sklearn import DawidSkene

both_smoothings = pytest.mark.parametrize("smoothing", [0, 3])


def fit_soundly(X, answers, smoothing=3, **params):
    est = quick(dawid_skene=DawidSkene(smoothing=smoothing), **params).fit(X, answers)
    assert_allclose(est.probas_.sum(axis=1), 1)
    assert_allclose(est.predict_proba(X).sum(axis=1), 1)
    assert (np.abs(est.waum_[est.kept_ | est.pruned_]) <= 1).all()
    assert est.worker_report()["estimated_accuracy"].between(0, 1).all()
    return est


@pytest.mark.parametrize(
    "rename",
    [
        lambda ids: ids.map("{:03}".format),
        lambda ids: ids * 1_000_003 + 2**60,
        lambda ids: pd.Categorical(ids.map("id{}".format)).add_categories("unused"),
        lambda ids: ids.astype("Int64") - 40,
    ],
    ids=["strings", "sparse integers", "categoricals", "nullable"],
)
def test_ids(numbered, rename):
    X, answers = numbered
    tasks = rename(pd.Series(range(90)))
    workers = rename(answers["worker"].str[1:].astype(int))
    renamed = answers.assign(task=rename(answers["task"]), worker=workers)
    est = quick().fit(pd.DataFrame(X, index=tasks), renamed)
    assert est.task_report().index.tolist() == list(tasks)
    assert est.worker_report().index.tolist() == sorted(set(workers))
    assert_same_fit(est, quick().fit(X, answers))


def test_ids_with_several_levels(numbered):
    X, answers = numbered
    index = pd.MultiIndex.from_product([list("abc"), range(30)])
    renamed = answers.assign(task=index.to_flat_index()[answers["task"]])
    est = quick().fit(pd.DataFrame(X, index=index), renamed)
    assert est.task_report().index.equals(index)
    assert_same_fit(est, quick().fit(X, answers))


@pytest.mark.parametrize(
    ("classes", "dtype", "kind"),
    [
        ([False, True], "bool", "b"),
        ([False, True], "boolean", "b"),
        ([False, True], "object", "b"),
        (["0", "False"], "str", "O"),
        (["no", "yes"], pd.CategoricalDtype(["yes", "unused", "no"]), "O"),
        ([-7, -1], "int8", "i"),
        ([3, 1_000_000], "Int64", "i"),
        ([0, 1], "category", "i"),
        ([0.0, 2.0], "float", "f"),
    ],
)
def test_labels_keep_their_type(named, classes, dtype, kind):
    X, answers = named
    codes = (answers["label"] == "cat").astype(int)
    labels = pd.Series([classes[code] for code in codes], dtype=dtype)
    est = quick().fit(X, answers.assign(label=labels))
    assert est.classes_.tolist() == classes
    assert est.predict().dtype.kind == est.predict(X).dtype.kind == kind
    assert est.answer_report()["label"].tolist() == labels.tolist()
    assert_same_fit(est, quick().fit(X, answers.assign(label=codes)))


def test_shuffled_rows_and_extra_columns(named):
    X, answers = named
    messy = answers.assign(note=None).sample(frac=1, random_state=0).iloc[:, ::-1]
    assert_same_fit(quick().fit(X, messy), quick().fit(X, answers))


@both_smoothings
def test_one_answer_per_task(named, smoothing):
    X, answers = named
    single = answers.drop_duplicates("task")
    assert_array_equal(fit_soundly(X, single, smoothing).labels_, single["label"])


@both_smoothings
def test_30000_answers_on_one_task(named, smoothing):
    X, answers = named
    rows = [("t0", f"x{i % 500}", "bee" if i % 3 else "ant") for i in range(30_000)]
    est = fit_soundly(X, with_rows(answers, *rows), smoothing)
    assert est.task_report().loc["t0", "n_answers"] == 30_003
    assert_allclose(est.initial_dawid_skene_.probas_.sum(axis=1), 1)


@both_smoothings
def test_worker_with_one_answer_and_worker_who_shares_no_task(named, smoothing):
    X, answers = named
    alone = answers["task"].isin(["t1", "t2"])
    answers = answers.assign(worker=answers["worker"].mask(alone, "loner"))
    est = fit_soundly(X, with_rows(answers, ("t0", "once", "ant")), smoothing)
    assert est.worker_report()["n_answers"][["loner", "once"]].tolist() == [6, 1]


@both_smoothings
@pytest.mark.filterwarnings("ignore:Pruning took")
@pytest.mark.filterwarnings("ignore:Pruning took")
def test_worker_and_class_that_pruning_empties(named, smoothing):
    X, answers = named
    answers = with_rows(answers[answers["task"] != "t0"], ("t0", "odd", "zebra"))
    X.loc["t0"] = X.loc["t1"]
    est = fit_soundly(X, answers, smoothing, lr=0.03, max_epochs=20, prune_by="global")
    assert est.task_report().loc["t0", ["pruned", "label"]].tolist() == [True, "zebra"]
    assert est.dawid_skene_.class_prior_[-1] == 0
    row_sums = est.dawid_skene_.confusion_matrix("odd").sum(axis=1)
    assert_allclose(row_sums, 1 if smoothing else 0)


@both_smoothings
def test_class_that_never_wins_a_vote(named, smoothing):
    X, answers = named
    unanimous = answers.groupby("task")["label"].nunique().idxmin()
    est = fit_soundly(X, with_rows(answers, (unanimous, "w0", "zebra")), smoothing)
    assert "zebra" in est.classes_
    assert "zebra" not in est.labels_


@both_smoothings
def test_class_with_no_answer(named, smoothing):
    est = fit_soundly(*named, smoothing, classes=["cat", "ape", "bee", "ant"])
    assert_array_equal(est.classes_, ["ant", "ape", "bee", "cat"])
    assert_array_equal(est.probas_.any(axis=0), [True, False, True, True])


def test_both_answers_of_one_worker_to_one_task_count(named):
    X, answers = named
    rows = [("t0", "w0", "cat"), ("t0", "w1", "ant")]
    others = answers[answers["task"] != "t0"]
    est = quick().fit(X, with_rows(others, *rows, rows[0]))
    cat = 2 * est.dawid_skene_.confusion_matrix("w0")[2, 2]
    ant = est.dawid_skene_.confusion_matrix("w1")[0, 0]
    assert_allclose(est.probas_[0], np.array([ant, 0, cat]) / (ant + cat))


def test_tied_vote_goes_to_the_first_class():
    answers = table((0, "u", "b"), (0, "v", "a"), (1, "u", "a"), (1, "v", "b"))
    est = quick(alpha=0).fit(np.eye(2), answers)
    assert_array_equal(est.probas_, 0.5)
    assert_array_equal(est.labels_, ["a", "a"])


def test_tasks_with_no_answer_get_the_prediction_and_change_nothing_else(named):
    X, answers = named
    answers = answers[answers["task"].isin(X.index[10:])]
    est = fit_soundly(X, answers)
    assert np.isnan(est.waum_[:10]).all()
    assert not (est.pruned_ | est.kept_)[:10].any()
    assert_allclose(est.probas_[:10], est.predict_proba(X[:10]))
    assert est.task_report()["source"].tolist() == ["model"] * 10 + ["crowd"] * 80
    assert_array_equal(est.waum_[10:], quick().fit(X[10:], answers).waum_)


def test_rows_with_no_label_are_skipped_and_counted(numbered):
    X, answers = numbered
    gaps = with_rows(answers, (0, "w0", None), (1, None, ""), (None, None, None))
    with pytest.warns(UserWarning, match="Skipped 3 of 273 rows.*270, 271, 272"):
        est = quick().fit(X, gaps)
    assert_same_fit(est, quick().fit(X, answers))


def test_task_whose_rows_all_lack_a_label_keeps_its_position(numbered):
    X, answers = numbered
    gaps = answers.assign(label=answers["label"].mask(answers["task"] == 5))
    with pytest.warns(UserWarning, match="Skipped 3 of"):
        est = quick().fit(X, gaps)
    assert_array_equal(np.flatnonzero(np.isnan(est.waum_)), [5])
