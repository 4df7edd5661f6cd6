"""Each form of `y`, each rule that matches it with `X`, and attempts to misalign."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_fit, quick
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from waum_sklearn import CrowdLabels
from waum_sklearn.datasets import make_crowd

OUT_OF_ORDER = "by position.*say nothing about the votes.*CrowdLabels"


def as_dict(answers):
    return {
        task: dict(zip(rows["worker"], rows["label"], strict=True))
        for task, rows in answers.groupby("task")
    }


@pytest.mark.parametrize(
    "form",
    [
        lambda X, a: a,
        lambda X, a: (a["task"].tolist(), a["worker"].to_numpy(), a["label"]),
        lambda X, a: (a["task"].set_axis(a.index[::-1]), a["worker"], a["label"]),
        lambda X, a: as_dict(a),
        lambda X, a: CrowdLabels(a, X.index),
    ],
    ids=["frame", "tuple", "tuple with clashing indexes", "dict", "CrowdLabels"],
)
def test_every_form_by_index_equals_the_fit_by_position(numbered, named, form):
    X, answers = named
    est = quick().fit(X, form(X, answers))
    assert_array_equal(est.tasks_, X.index)
    assert_same_fit(est, quick().fit(*numbered))


def test_index_wins_over_position(numbered):
    X, answers = numbered
    shuffled = pd.DataFrame(X).sample(frac=1, random_state=0)
    est = quick().fit(shuffled, answers)
    expected = quick().fit(X[shuffled.index], CrowdLabels(answers, shuffled.index))
    assert_same_fit(est, expected)


def test_named_range_is_an_index_of_ids(numbered):
    X, answers = numbered
    est = quick().fit(pd.DataFrame(X).rename_axis("id"), answers[answers["task"] != 4])
    assert_array_equal(np.flatnonzero(np.isnan(est.waum_)), [4])


@pytest.mark.parametrize(
    "container", [np.array, pd.DataFrame, lambda X: pd.DataFrame(X).rename_axis("id")]
)
def test_keys_of_a_json_file_are_row_numbers(numbered, container):
    X, answers = numbered
    loaded = json.loads(json.dumps(as_dict(answers)))
    loaded = dict(sorted(loaded.items()))  # "0", "1", "10", ...
    est = quick().fit(container(X), loaded)
    assert_array_equal(est.tasks_, range(90))
    assert_same_fit(est, quick().fit(X, answers))
    assert_array_equal(est.predict(container(X), answers=loaded), est.labels_)


def test_text_keys_stay_text_where_they_are_not_row_numbers(numbered):
    X, answers = numbered
    loaded = json.loads(json.dumps(as_dict(answers)))
    est = quick().fit(pd.DataFrame(X, list(loaded))[::-1], loaded)
    assert est.tasks_[0] == "89"
    with pytest.raises(ValueError, match="No rule matches"):
        quick().fit(X, loaded | {"07": loaded["7"]})


def test_dict_may_list_a_task_with_no_answer(numbered):
    X, answers = numbered
    est = quick().fit(X, as_dict(answers) | {4: {}})
    assert_array_equal(np.flatnonzero(np.isnan(est.waum_)), [4])


@pytest.mark.parametrize(
    "container",
    [
        lambda rows: rows,
        lambda rows: rows.reset_index(drop=True),
        lambda rows: rows.to_numpy() * np.linspace(1, 1 + 1e-7, len(rows))[:, None],
        sparse.csr_matrix,
    ],
    ids=["repeated ids", "default index", "rounding noise", "sparse"],
)
def test_one_row_per_answer(named, container):
    X, answers = named
    answers = answers.sample(frac=1, random_state=0)
    rows = container(X.loc[answers["task"]])
    est = quick()
    labels = est.fit_predict(rows, answers)

    assert_array_equal(est.tasks_, answers["task"].unique())
    assert_same_fit(est, quick().fit(X.loc[est.tasks_], answers))
    assert_array_equal(labels, est.task_report()["label"][answers["task"]])
    assert_array_equal(est.predict(rows, answers=answers), labels)
    assert_same_fit(est.with_alpha(0.1, rows), est)
    assert len(est.fit_resample(rows, answers)[1]) == 3 * est.kept_.sum()


def test_row_numbers_of_a_split_are_not_mistaken_for_task_ids(numbered):
    X, answers = numbered
    rows = pd.DataFrame(X[answers["task"]])
    fold = answers["task"] != 89
    assert answers["task"][fold].isin(rows[fold].index).all()
    est = quick().fit(rows[fold].set_axis(np.arange(267)), answers[fold])
    assert_same_fit(est, quick().fit(X[:89], answers[fold]))


@pytest.mark.parametrize("form", [lambda a: a, lambda a: a.reset_index(drop=True)])
@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_row_numbers_of_a_shuffle_are_not_mistaken_for_task_ids(numbered, form):
    X, answers = numbered
    rows = pd.DataFrame(X[answers["task"]]).sample(frac=1, random_state=0)
    assert len(quick().fit(rows, form(answers.loc[rows.index])).tasks_) == 90
    with pytest.warns(UserWarning, match="rows differ.*index was taken for task ids"):
        quick().fit(rows, form(answers.sample(frac=1, random_state=1)))


def test_row_numbers_that_may_be_ids_get_the_held_out_check(numbered):
    X, answers = numbered
    order = np.random.default_rng(0).permutation(90)
    y = CrowdLabels(answers, range(90))
    for rows, labels in [
        (pd.DataFrame(X), y[order]),
        (pd.DataFrame(X)[1:], y[:-1]),
        (pd.DataFrame(X[order], index=np.arange(90)), answers),
    ]:
        with pytest.warns(UserWarning, match=OUT_OF_ORDER):
            quick().fit(rows, labels)


@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_crowd_labels_of_other_tasks(named):
    X, answers = named
    with pytest.warns(UserWarning, match="name different tasks: the rows 't0'"):
        quick().fit(X[:45], CrowdLabels(answers, X.index)[45:])


def test_ids_from_one_with_a_bare_array(numbered):
    X, answers = numbered
    with pytest.raises(ValueError, match=r"No rule.*CrowdLabels\(answers, tasks\)"):
        quick().fit(X, answers.assign(task=answers["task"] + 1))


def test_one_answer_per_task_with_string_ids_and_no_index(named):
    X, answers = named
    with pytest.raises(ValueError, match="No rule.*'t0'.*CrowdLabels"):
        quick().fit(X.to_numpy(), answers.drop_duplicates("task"))


@pytest.mark.parametrize("offset", [0, 1e7])
def test_rows_per_answer_with_the_answers_reshuffled(named, offset):
    X, answers = named
    rows = X.loc[answers["task"]].to_numpy() + offset
    with pytest.raises(ValueError, match="rows differ within the tasks 't"):
        quick().fit(rows, answers.sample(frac=1, random_state=0))


def test_rows_per_answer_whose_index_contradicts_the_answers(named):
    X, answers = named
    with pytest.raises(ValueError, match="No rule.*same order"):
        quick().fit(X.loc[answers["task"]], answers[::-1])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_shuffled_frame_through_a_scaler(numbered, seed):
    X, answers = numbered
    shuffled = pd.DataFrame(X).sample(frac=1, random_state=seed)
    with pytest.warns(UserWarning, match=OUT_OF_ORDER):
        make_pipeline(StandardScaler(), quick()).fit(shuffled, answers)


@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_shuffled_music_warns_and_ordered_music_does_not(load_set):
    tasks, X, answers = load_set("music")
    X = X[tasks["split"] == "train"]
    answers = answers.assign(task=X.index.get_indexer(answers["task"]))
    quick(max_epochs=1).fit(X.to_numpy(), answers)
    with pytest.warns(UserWarning, match=OUT_OF_ORDER):
        quick(max_epochs=1).fit(X.sample(frac=1, random_state=0).to_numpy(), answers)


def test_curved_boundary_is_no_false_alarm(recwarn):
    X, truth = make_circles(100, noise=0.1, factor=0.5, random_state=0)
    quick().fit(X, make_crowd(truth, random_state=0))
    assert not recwarn.list


def test_crowd_labels_in_another_order(named):
    X, answers = named
    y = CrowdLabels(answers, X.index)
    with pytest.raises(ValueError, match="same tasks in another order: 't"):
        quick().fit(X.sort_index(), y)
    with pytest.raises(ValueError, match="another order"):
        quick().fit(X[1:], y[:-1])
    with pytest.raises(ValueError, match="89 rows and 90 entries"):
        quick().fit(X[1:], y)


def test_crowd_labels_name_the_rows_of_a_frame_without_ids(numbered):
    X, answers = numbered
    ids = np.arange(90)[::-1]
    est = quick().fit(pd.DataFrame(X[ids]), CrowdLabels(answers, ids))
    assert_same_fit(est, quick().fit(pd.DataFrame(X[ids], index=ids), answers))


def test_series_of_labels_in_another_order(named):
    X, answers = named
    labels = answers.groupby("task")["label"].first()
    with pytest.raises(ValueError, match="another order"):
        quick().fit(X, labels)
    assert_array_equal(quick().fit(X, labels[X.index]).tasks_, X.index)
