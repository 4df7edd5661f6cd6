import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from waum_sklearn.datasets import make_crowd

TRUTH = np.arange(4_000) % 4


def test_each_task_gets_different_workers_under_its_own_id():
    y = pd.Series(["cat", "dog", "cat"], index=["c", "a", "b"])
    answers = make_crowd(y, n_workers=6, answers_per_task=5, random_state=0)
    workers_per_task = answers.groupby("task")["worker"].nunique()
    assert workers_per_task.to_dict() == {"a": 5, "b": 5, "c": 5}
    assert set(answers["label"]) == {"cat", "dog"}
    again = make_crowd(y, n_workers=6, answers_per_task=5, random_state=0)
    assert_frame_equal(again, answers)


def test_kinds_of_workers():
    answers, workers = make_crowd(TRUTH, return_workers=True, random_state=0)
    kind = answers["worker"].map(workers["kind"])
    shift = (answers["label"] - TRUTH[answers["task"]]) % 4
    accuracy = workers.groupby("kind")["accuracy"].mean()

    assert workers["kind"].value_counts().tolist() == [10, 4, 3, 2, 1]
    assert accuracy["expert"] > 0.9 > accuracy["average"] > 0.7
    assert accuracy["random"] == pytest.approx(0.25, abs=0.04)
    assert set(shift[kind == "confused"]) == {0, 1}
    assert answers["label"][kind == "constant"].nunique() == 1
    assert answers["worker"].value_counts().between(900, 1_100).all()


def test_difficulty_turns_answers_into_guesses():
    hard = np.arange(4_000) < 2_000
    answers = make_crowd(TRUTH, kinds={"expert": 1}, difficulty=hard, random_state=0)
    right = answers["label"] == TRUTH[answers["task"]]
    assert right[hard[answers["task"]]].mean() == pytest.approx(0.25, abs=0.03)
    assert right[~hard[answers["task"]]].mean() > 0.9


@pytest.mark.parametrize(
    "params",
    [
        {"n_workers": 0},
        {"answers_per_task": 21},
        {"kinds": {"x": 1}},
        {"difficulty": 2},
    ],
)
def test_parameter_out_of_range(params):
    with pytest.raises(ValueError, match=f"'{next(iter(params))}' parameter must be"):
        make_crowd(TRUTH, **params)
