import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import quick, table
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.feature_selection import SelectKBest

from waum_sklearn import CrowdLabels, DawidSkene, read_answers
from waum_sklearn._data._spelling import missing_marks
from waum_sklearn.metrics import krippendorff_alpha

ANSWERS = table(
    ("b", "w1", "dog"),
    ("a", "w1", "dog"),
    ("c", "w3", "elk"),
    ("a", "w2", "cat"),
    ("b", "w2", "dog"),
)


@pytest.fixture
def y():
    return CrowdLabels(ANSWERS, ["c", "a", "b"])


def test_as_an_array_it_is_the_majority_vote_and_a_tie_takes_the_first_class(y):
    assert (len(y), y.shape) == (3, (3,))
    assert_array_equal(y, ["elk", "cat", "dog"])
    assert list(y) == [y[0], y[1], y[-1]] == ["elk", "cat", "dog"]


@pytest.mark.parametrize(
    "key", [slice(1, None), [2, 0], np.array([True, False, True]), (np.array([1]), ...)]
)
def test_slice_equals_the_sliced_table_but_keeps_all_classes(y, key):
    tasks = np.array(["c", "a", "b"])[key]
    assert_array_equal(y[key].tasks, tasks)
    assert_array_equal(y[key], np.asarray(y)[key])
    assert_frame_equal(y[key].to_frame(), ANSWERS[ANSWERS["task"].isin(tasks)])
    assert_array_equal(y[key].classes, ["cat", "dog", "elk"])


def test_a_resample_may_repeat_a_task(y):
    assert_array_equal(y[[2, 0, 2]].n_answers, [2, 1, 2])


def test_pickle(y):
    assert_frame_equal(pickle.loads(pickle.dumps(y)).to_frame(), ANSWERS)


def test_unanswered_tasks_have_no_majority_vote():
    y = CrowdLabels(ANSWERS, ["c", "z", "a", "b"])
    with pytest.raises(ValueError, match=r"'z' have no answer.*y.n_answers > 0"):
        np.asarray(y)
    assert_array_equal(y[y.n_answers > 0], ["elk", "cat", "dog"])


def test_from_wide():
    wide = ANSWERS.pivot(index="task", columns="worker", values="label")
    y = CrowdLabels.from_wide(wide.assign(idle=np.nan))
    expected = ANSWERS.sort_values(["task", "worker"], ignore_index=True)
    assert_frame_equal(y.to_frame(), expected)


def test_from_wide_with_several_levels_of_columns():
    y = CrowdLabels.from_wide(ANSWERS.pivot(index="task", columns="worker"))
    assert_array_equal(y, ["cat", "dog", "elk"])


def test_tasks_may_be_the_keys_of_a_dict():
    y = CrowdLabels(ANSWERS, dict.fromkeys("cab").keys())
    assert_array_equal(y, ["elk", "cat", "dog"])


def test_from_wide_with_a_marker_keeps_integers_and_unanswered_rows():
    wide = pd.DataFrame({"u": [0, -1, -1], "v": [1, -1, 1], "idle": np.nan})
    y = CrowdLabels.from_wide(wide, missing=-1)
    assert_frame_equal(y.to_frame(), table((0, "u", 0), (0, "v", 1), (2, "v", 1)))
    assert_array_equal(y.n_answers, [2, 0, 1])


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        (["a", "b", "c", "a"], "duplicate ids in tasks: 'a'"),
        (["a", "b", "c", None], "missing from tasks, at positions 3"),
        (["a", "b"], "tasks that X lacks: 'c'"),
        (3, "must list the task id of each row"),
    ],
)
def test_bad_tasks(tasks, message):
    with pytest.raises(ValueError, match=message):
        CrowdLabels(ANSWERS, tasks)


@pytest.mark.parametrize("mark", [-1, -1.0, -999])
def test_from_wide_doubts_a_class_like_a_missing_answer(mark):
    wide = np.array([[0, 0], [1, mark], [1, 0], [1, 1]])
    with pytest.warns(UserWarning, match=f"give missing={mark}"):
        CrowdLabels.from_wide(wide)
    assert len(CrowdLabels.from_wide(wide, missing=np.nan).classes) == 3


@pytest.mark.parametrize(
    ("classes", "marks"),
    [
        ([-100, -99, -40, -9, -1, 0, 100], []),
        ([-999, -100, -99, -40, 0, 100], [-999]),
        ([-9, -4, 0, 9], []),
        ([-9, -8, 1, 5], [-9]),
        ([-99, -98, 0, 100], [-99]),
        ([-99, 0, 100], [-99]),
        ([-9, -2, -1, 0, 2], [-9]),
    ],
)
def test_a_number_within_a_scale_is_no_mark_for_a_missing_answer(classes, marks):
    assert missing_marks(np.array(classes)) == marks


def test_from_wide_takes_minus_one_beside_one_for_a_class():
    assert_array_equal(CrowdLabels.from_wide([[-1, 1], [1, 1]]).classes, [-1, 1])


@pytest.mark.parametrize("missing", [None, np.nan])
def test_from_wide_finds_nan_among_strings(missing):
    y = CrowdLabels.from_wide(np.array([["a", np.nan], ["b", "a"]]), missing=missing)
    assert_array_equal(y.n_answers, [1, 2])


@pytest.mark.parametrize("ids", [{"id": [0, 1, 2]}, {"photo": [7, 8, 9]}])
def test_from_wide_doubts_a_column_of_ids(ids):
    wide = pd.DataFrame({**ids, "u": [0, 1, 2], "v": [0, 1, 1]})
    with pytest.warns(UserWarning, match=rf"set_index\('{wide.columns[0]}'\)"):
        CrowdLabels.from_wide(wide)
    assert len(CrowdLabels.from_wide(wide.set_index(wide.columns[0])).to_frame()) == 6


def test_a_sampler_is_refused_but_other_steps_of_its_pipeline_are_not(numbered):
    imblearn = pytest.importorskip("imblearn")
    X, answers = numbered
    y, sampler = CrowdLabels(answers, range(90)), imblearn.over_sampling.SMOTE()
    with pytest.raises(ValueError, match="majority vote.*feature_model="):
        imblearn.pipeline.make_pipeline(sampler, quick()).fit(X, y)
    assert len(set(np.unique_counts(sampler.fit_resample(X, np.asarray(y))[1])[1])) == 1
    pipeline = imblearn.pipeline.make_pipeline(SelectKBest(k=2), quick()).fit(X, y)
    assert len(pipeline[-1].workers_) == 8


USES = [
    lambda X, answers: CrowdLabels(answers, range(len(X))),
    lambda X, answers: quick(alpha=0).fit(X, answers),
    lambda X, answers: DawidSkene().fit(answers),
    lambda X, answers: krippendorff_alpha(answers),
]


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("mark", ["None", "nan", -1])
def test_a_long_table_is_checked_for_missing_marks(numbered, use, mark):
    X, answers = numbered
    labels = answers["label"]
    if mark == -1:
        labels = labels.map({"ant": 0, "bee": 1, "cat": 2})
    answers = answers.assign(label=labels.mask(labels.index % 3 == 0, mark))
    with pytest.warns(UserWarning, match=rf"isin\(\[{mark!r}\]\)") as caught:
        use(X, answers)
    assert len(caught) == 1
    use(X, answers.astype({"label": "category"}))


def test_marks_that_the_reader_accepted_are_not_doubted_again(tmp_path):
    ANSWERS.replace("elk", "NA").to_csv(tmp_path / "a.csv", index=False)
    answers = read_answers(tmp_path / "a.csv", missing="")
    assert "NA" in CrowdLabels(answers, list("abc")).classes


def test_only_positive_votes_are_refused_whatever_the_classes(numbered):
    X, answers = numbered
    answers = answers.assign(label=1)
    with pytest.raises(ValueError, match="only 1 class.*negative answer"):
        quick(classes=[0, 1]).fit(X, answers)
