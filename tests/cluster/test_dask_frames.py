"""Answers as a Dask DataFrame, with no Client. The workers are simulated."""

import pickle
import pickletools
import re
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import quick, table
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils import estimator_html_repr

from waum_sklearn import (
    AnswerDistribution,
    Consensus,
    CrowdLabels,
    DawidSkene,
    html_report,
    metrics,
)
from waum_sklearn._dask import _encode
from waum_sklearn._data import _answers
from waum_sklearn._label_models._consensus import _features
from waum_sklearn.datasets import make_crowd
from waum_sklearn.metrics import label_accuracy

TRUTH = np.random.default_rng(0).integers(3, size=300)
ANSWERS = make_crowd(TRUTH, n_workers=12, answers_per_task=4, random_state=0)
LEVELS = ["low", "medium", "high"]


def as_given(*partitions):
    """Make a frame of these very partitions, whatever their types."""
    with dask.config.set({"dataframe.convert-string": False}):
        parts = [dask.delayed(part) for part in partitions]
        return dd.from_delayed(parts, partitions[0][:0], verify_meta=False)


def scattered(answers):
    """Deal the rows at random to three partitions, beside an empty one."""
    rows = answers.sample(frac=1, random_state=0)
    return as_given(rows[:0], rows[::3], rows[1::3], rows[2::3])


def assert_same_fit(model, expected):
    for name in ("tasks_", "workers_", "classes_", "labels_"):
        assert_array_equal(getattr(model, name), getattr(expected, name), strict=True)
    assert_allclose(model.probas_, expected.probas_, atol=1e-5)


def outcome(answers, model=None):
    """Give the words of a fit's warnings, and then of its error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            (model or DawidSkene(tol=1)).fit(answers)
        except ValueError as error:
            return [*(str(w.message) for w in caught), str(error)]
    return [str(w.message) for w in caught]


@pytest.fixture(
    scope="module",
    params=[DawidSkene(tol=1e-2), Consensus(), AnswerDistribution()],
    ids=str,
)
def fits(request):
    return [clone(request.param).fit(a) for a in (scattered(ANSWERS), ANSWERS)]


def test_results_are_collected_only_when_read():
    model = DawidSkene(tol=1).fit(dd.from_pandas(ANSWERS, npartitions=2))
    model.task_report(), model.worker_report(), model.confusion_matrix("w03")
    dir(model), estimator_html_repr(model)
    assert not {"_answers", "tasks_", "probas_", "labels_"} & set(vars(model))
    assert len(model.labels_) == 300
    assert "probas_" not in vars(model)
    assert len(model.fit(ANSWERS[:40]).labels_) == len(model.task_report()) == 10
    assert len(model.fit(scattered(ANSWERS[:80])).labels_) == 20
    assert not hasattr(DawidSkene(), "labels_")


def test_fit_and_reports_equal_those_in_memory(fits):
    model, expected = fits
    assert_same_fit(model, expected)
    assert_allclose(*(one.confusion_matrix("w03") for one in fits), atol=1e-5)
    assert_frame_equal(model.worker_report(), expected.worker_report(), atol=1e-5)
    report = model.task_report()
    assert report.npartitions == 3
    assert_frame_equal(report.compute(), expected.task_report(), atol=1e-5)
    assert report.loc[170:172].compute().index.tolist() == [170, 171, 172]


def test_later_batch_gives_the_form_that_it_came_in(fits):
    later = ANSWERS[ANSWERS["label"] > 0][:90].replace({"worker": {"w03": "new"}})
    with pytest.warns(UserWarning, match="'new' were not seen"):
        expected, *results = (
            model.predict_proba(batch)
            for batch in (later, scattered(later))
            for model in fits[::-1]
        )
    assert_allclose(results[0], expected, atol=1e-5)
    expected = pd.DataFrame(expected, pd.Index(later["task"].unique(), name="task"))
    for frame in results[1:]:
        assert_frame_equal(frame.compute(), expected, atol=1e-5)
    with pytest.raises(ValueError, match="The labels 7 are not among the classes"):
        fits[0].predict_proba(scattered(later.assign(label=7)))


def test_pickle_and_report_page_collect(fits):
    stored = pickle.dumps(fits[0])
    words = {str(word) for _, word, _ in pickletools.genops(stored)}
    assert not [w for w in words if re.match(r"waum_sklearn\.|_?dask|pandas", w)]
    assert_same_fit(pickle.loads(stored), fits[1])
    assert_frame_equal(
        pickle.loads(stored).task_report(), fits[1].task_report(), atol=1e-5
    )
    assert "w03" in html_report(fits[0])


def test_metrics_are_those_in_memory(fits):
    audit = pd.Series(TRUTH).sample(60, random_state=0)
    assert_allclose(*(metrics.label_accuracy(one, audit) for one in fits), atol=1e-5)
    assert_frame_equal(*(metrics.class_shares(one, audit) for one in fits), atol=1e-5)


def test_failed_fit_leaves_the_last_one(fits):
    with pytest.raises(ValueError, match="only 1 class"):
        fits[0].fit(scattered(ANSWERS.assign(label=1)))
    assert_array_equal(fits[0].task_report()["label"].compute(), fits[1].labels_)


@pytest.mark.parametrize(
    "ids",
    [
        lambda ids: "é" + ids.astype(str),
        lambda ids: ("t" + ids.astype(str)).astype("category"),
        lambda ids: ids.astype(object).where(ids % 2 == 0, ids.astype(str)),
        lambda ids: pd.Series([(n % 7, n) for n in ids]),
        lambda ids: pd.to_datetime(ids, unit="D", utc=True),
    ],
    ids=["text", "categories", "mixed", "tuples", "dates"],
)
def test_ids_of_any_type(ids):
    worker = ANSWERS["worker"].str[1:].astype(int)
    answers = ANSWERS.assign(task=ids(ANSWERS["task"]), worker=ids(worker))
    model, expected = (DawidSkene(tol=1).fit(a) for a in (scattered(answers), answers))
    assert_same_fit(model, expected)
    assert model.task_report().compute().index.tolist() == expected.tasks_.tolist()


def test_one_id_of_another_type_keeps_it():
    task = ANSWERS["task"].astype(object)
    answers = ANSWERS.assign(task=task.where(task.index < len(task) - 1, "7"))
    with pytest.warns(UserWarning, match="both as numbers and as text"):
        model = DawidSkene(tol=1).fit(as_given(answers))
    assert model.tasks_[-2:].tolist() == [299, "7"]


def test_files_with_text_and_categories_of_their_own(tmp_path):
    answers = ANSWERS.assign(label=np.array(LEVELS)[ANSWERS["label"]]).astype(str)
    frame = dd.from_pandas(answers.sort_values("label"), npartitions=3, sort=False)
    frame.astype({"worker": "category", "label": "category"}).to_parquet(
        tmp_path / "answers"
    )
    model = DawidSkene(tol=1).fit(dd.read_parquet(tmp_path / "answers"))
    assert_same_fit(model, DawidSkene(tol=1).fit(answers))
    model.task_report().to_parquet(tmp_path / "labels")
    assert_array_equal(pd.read_parquet(tmp_path / "labels")["label"], model.labels_)


def test_shards_follow_the_size_and_not_the_partitions(monkeypatch):
    monkeypatch.setattr(_encode, "_SHARD_ANSWERS", 300)
    report = DawidSkene(tol=1).fit(as_given(ANSWERS)).task_report()
    assert_allclose(report.map_partitions(len).compute(), [75] * 4, atol=5)


def test_ordered_categorical_groups_reference_and_truth():
    twin = ANSWERS[ANSWERS["worker"] == "w03"].assign(worker="twin")
    answers = pd.concat([ANSWERS, twin])
    answers["label"] = pd.Categorical.from_codes(answers["label"], LEVELS, ordered=True)
    expected = Consensus(groups={"w01": "a", "w02": "a"}, reference=["twin"])
    labels = pd.Series(clone(expected).fit_predict(answers))
    known = {"gold": labels[:20], "audit": labels[20::9]}
    model = clone(expected).fit(scattered(answers), **known)
    expected.fit(answers, **known)
    assert_frame_equal(model.worker_report(), expected.worker_report(), atol=1e-5)
    assert label_accuracy(model) == pytest.approx(label_accuracy(expected))
    assert_frame_equal(model.task_report().compute(), expected.task_report(), atol=1e-5)


def test_proba_beside_sampled_tasks(monkeypatch):
    monkeypatch.setattr(_features, "_SAMPLE_VALUES", 400)
    noise = np.random.default_rng(1).normal(size=(300, 3))
    proba = pd.DataFrame(softmax(4 * np.eye(3)[TRUTH] + 2 * noise, axis=1))
    expected = Consensus().fit(ANSWERS, proba)
    model = Consensus().fit(scattered(ANSWERS), scattered(proba.iloc[:, ::-1]))
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.probas_, expected.probas_, atol=1e-3)
    labels = model.predict(scattered(ANSWERS[:80]), proba).compute()
    assert_array_equal(labels, expected.predict(ANSWERS[:80], proba))
    with pytest.raises(ValueError, match="no row for the tasks 7"):
        model.predict(scattered(ANSWERS[:80]), scattered(proba.drop(7)))
    with pytest.raises(ValueError, match="duplicate ids in the index of proba"):
        model.predict(scattered(ANSWERS[:80]), as_given(proba, proba[:1]))
    with pytest.raises(ValueError, match="got proba as a Dask DataFrame"):
        model.predict(ANSWERS, scattered(proba))


def test_doubts_are_those_in_memory():
    lone = ANSWERS.drop_duplicates("task")
    (doubt,) = outcome(scattered(lone), Consensus())
    assert "too little overlap" in doubt
    assert [doubt] == outcome(lone, Consensus())


def rows(labels, start=0, **columns):
    tasks = np.arange(start, start + len(labels))
    frame = {"task": tasks, "worker": "w", "label": labels} | columns
    return pd.DataFrame(frame, index=tasks)


@pytest.mark.parametrize(
    ("partitions", "message"),
    [
        ([rows(["a", *[None] * 4]), rows([*[""] * 4, "b"], 5)], "Skipped 8 of 10 rows"),
        ([rows([0, 1]), rows([np.nan], 2)], "Skipped 1 of 3 rows"),
        ([rows([None]), rows([None], 1)], "none of the 2 rows has a label"),
        ([rows([]), rows([])], "none of the 0 rows"),
        ([rows([0.5], worker=""), rows([1], 1, worker=None)], "missing in rows 0, 1"),
        ([rows([0, 1]), rows(["0"], 2)], "not all strings"),
        ([rows([0, 1]), rows([True], 2).astype({"label": object})], "not all strings"),
        ([rows([0, 1]), rows([0.123], 2)], "continuous"),
        ([rows([[0, 1]])], "are lists"),
        ([rows([0]), rows([0], 1)], "only 1 class"),
        ([rows([0, 1]).rename(columns={"task": "id"})], "no column 'task'"),
    ],
)
def test_checks_have_the_words_that_they_have_in_memory(partitions, message):
    (said,) = outcome(as_given(*partitions))
    assert message in said
    assert [said] == outcome(pd.concat(partitions))


@pytest.mark.parametrize("size", [3, 6])
def test_too_many_classes_in_a_partition_or_in_all(monkeypatch, size):
    monkeypatch.setattr(_answers, "MAX_CLASSES", 5)
    frame = as_given(rows(range(size)), rows(range(size, 2 * size), size))
    with pytest.raises(ValueError, match="The labels take 6 values"):
        DawidSkene().fit(frame)


def test_types_that_differ_between_partitions():
    frame = as_given(rows([0, 1]), rows([0, 1], task=["0", "1"]))
    (warning,) = outcome(frame)
    assert "task ids are numbers in only some partitions" in warning
    scales = (pd.Categorical(LEVELS, o, ordered=True) for o in (LEVELS, LEVELS[::-1]))
    with pytest.raises(ValueError, match="order the labels differently"):
        Consensus().fit(as_given(*map(rows, scales)))


@pytest.mark.parametrize(
    "work",
    [
        lambda frame: CrowdLabels(frame, range(2)),
        CrowdLabels.from_wide,
        lambda frame: CrowdLabels(ANSWERS, range(300), gold=frame["label"]),
        lambda frame: quick().fit(np.eye(2), frame),
        metrics.krippendorff_alpha,
        lambda frame: metrics.label_accuracy(DawidSkene().fit(ANSWERS), frame["label"]),
    ],
)
def test_work_in_memory_refuses_a_dask_frame(work):
    with pytest.raises(ValueError, match=r"\.compute\(\).*Consensus or DawidSkene"):
        work(as_given(table((0, "a", 0), (1, "a", 1))))


def test_dawid_skene_refuses_true_labels_that_its_reports_would_not_heed():
    with pytest.raises(ValueError, match=r"\.compute\(\) gives, or use Consensus"):
        DawidSkene().fit(as_given(ANSWERS), audit={0: 0})


def test_features_in_a_dask_frame_are_collected_with_their_ids():
    X = pd.DataFrame(np.eye(3)[TRUTH], columns=list("abc"))
    expected = quick().fit(X, ANSWERS)
    numbered_apart = as_given(X[:100], X[100:].reset_index(drop=True))
    assert_array_equal(quick().fit(numbered_apart, ANSWERS).waum_, expected.waum_)
    assert_array_equal(expected.predict(numbered_apart), expected.predict(X))
    kept, labels = quick(alpha=0).fit_resample(scattered(X), ANSWERS)
    assert_frame_equal(kept.sort_index(), X)
    assert_array_equal(labels.sort_index(), quick(alpha=0).fit_predict(X, ANSWERS))
