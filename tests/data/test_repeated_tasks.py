"""A resample, or plain labels beside a repeated index, has several rows per id."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick
from pandas.testing import assert_frame_equal

from waum_sklearn import (
    Consensus,
    CrowdLabels,
    MultiOutputAggregator,
    html_report,
    metrics,
)
from waum_sklearn.datasets import make_crowd

TRUTH = pd.Series(np.arange(60) % 3)
ANSWERS = make_crowd(TRUTH, random_state=0)
ROWS = np.r_[0:60, 0:50]


def test_the_report_shows_repeated_tasks():
    texts = {task: f"the text of {task}." for task in TRUTH.index}
    fitted = Consensus().fit(CrowdLabels(ANSWERS, TRUTH.index)[ROWS])
    least_sure = fitted.task_report()["confidence"].idxmin()
    assert texts[least_sure] in html_report(fitted, texts=texts)


def test_the_report_takes_features_that_were_joined_with_their_row_numbers():
    X = pd.DataFrame(np.eye(3)[TRUTH], index=np.arange(60) % 5)
    assert "the third" in html_report(quick().fit(X, TRUTH), texts={2: "the third"})


def test_true_labels_need_one_row_per_task():
    y = CrowdLabels(ANSWERS, TRUTH.index)[ROWS]
    with pytest.raises(ValueError, match="duplicate ids"):
        Consensus().fit(y, gold=TRUTH[:5])
    with pytest.raises(ValueError, match="duplicate ids"):
        metrics.label_accuracy(Consensus().fit(y), TRUTH[::2])


def test_several_questions_keep_a_row_for_each_repeat():
    some_tasks = ANSWERS[ANSWERS["task"] >= 10]
    answers = pd.concat([ANSWERS.assign(question="a"), some_tasks.assign(question="b")])
    y = CrowdLabels(answers, TRUTH.index)[ROWS]
    assert "110 tasks" in repr(y)
    fitted = MultiOutputAggregator(Consensus()).fit(y)
    assert len(fitted.task_report()) == 110 + 90
    for table in (fitted.predict(), fitted.predict_proba()):
        assert table.index.tolist() == ROWS.tolist()
        assert_frame_equal(table.iloc[60:], table.iloc[:50])
    assert fitted.predict()["b"].isna().tolist() == (ROWS < 10).tolist()
