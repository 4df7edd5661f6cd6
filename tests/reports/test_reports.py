"""The columns of the reports that lead to action."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick, table
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score

from waum_sklearn import DawidSkene
from waum_sklearn.datasets import make_crowd


@pytest.mark.parametrize(("n_classes", "n_tasks"), [(2, 1_000), (5, 1_000), (5, 6_000)])
def test_interval_covers_the_true_accuracy_nine_times_in_ten(n_classes, n_tasks):
    covered = []
    for seed in range(5):
        truth = np.random.default_rng(seed).integers(n_classes, size=60_000)
        answers, workers = make_crowd(
            truth, n_workers=100, return_workers=True, random_state=seed
        )
        # Over all 60,000 tasks, a worker's accuracy is as good as the true one.
        report = DawidSkene().fit(answers[: 5 * n_tasks]).worker_report()
        low, high = report["accuracy_low"], report["accuracy_high"]
        assert report["estimated_accuracy"].between(low, high).all()
        covered.append(workers["accuracy"].between(low, high))
    assert 0.85 <= np.mean(covered) <= 0.95


@pytest.mark.parametrize("name", ["labelme", "sentiment"])
@pytest.mark.parametrize("kind", ["random", "constant"])
def test_spam_score_finds_simulated_clickers_in_real_crowds(load_set, name, kind):
    rng = np.random.default_rng(0)
    _, _, answers = load_set(name)
    tasks, classes = answers["task"].unique(), answers["label"].unique()
    planted = [
        pd.DataFrame(
            {
                "task": rng.choice(tasks, 80, replace=False),
                "worker": f"clicker {j}",
                "label": rng.choice(classes, 80 if kind == "random" else None),
            }
        )
        for j in range(10)
    ]
    answers = pd.concat([answers.astype({"worker": str}), *planted])
    score = DawidSkene().fit(answers).worker_report()["spam_score"]
    assert score.between(0, 1).all()
    assert roc_auc_score(score.index.str.startswith("clicker"), score) >= 0.95


def test_most_confused_pair_keeps_the_type_of_the_classes():
    truth = np.arange(60) % 3
    rows = [(i, w, truth[i]) for i in range(60) for w in "abc"]
    rows += [(i, "d", 0 if truth[i] == 2 else truth[i]) for i in range(60)]
    report = DawidSkene().fit(table(*rows)).worker_report()
    pairs = report[["confused_class", "confused_with"]]
    assert pairs.loc["d"].tolist() == [2, 0]
    assert pairs.drop("d").isna().all(axis=None)
    assert pairs["confused_with"].dtype.kind == "i"


def test_runner_up_is_the_best_other_class(named):
    est = quick().fit(*named)
    report = est.task_report()
    assert (report["runner_up"] != report["label"]).all()
    second = est.probas_[np.arange(90), est.classes_.searchsorted(report["runner_up"])]
    assert_array_equal(second, np.sort(est.probas_)[:, -2])


def test_relabelling_by_priority_beats_a_random_order():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=2_000)
    answers = make_crowd(truth, random_state=0)
    given = answers.groupby("task").cumcount() < 2
    report = DawidSkene().fit(answers[given]).task_report()

    def accuracy_after(tasks):
        model = DawidSkene().fit(answers[given | answers["task"].isin(tasks)])
        return np.mean(model.labels_ == truth)

    first = report["relabel_priority"].nlargest(400).index
    assert accuracy_after(first) > accuracy_after(rng.permutation(2_000)[:600]) + 0.01


def test_one_answer_gets_priority_over_many_that_agree(named):
    X, answers = named
    rows = [("t0", "w0", "ant")] + [("t1", f"w{j}", "ant") for j in range(8)]
    answers = pd.concat([answers[~answers["task"].isin(["t0", "t1"])], table(*rows)])
    report = quick().fit(X, answers).task_report().loc[["t0", "t1"]]
    assert report["confidence"]["t0"] < 0.8 < report["confidence"]["t1"] < 1
    assert report["relabel_priority"].idxmax() == "t0"


def test_interval_of_a_crowd_that_never_erred_leaves_room_for_errors():
    rows = [(i, w, i % 2) for i in range(200) for w in "ab"] + [(0, "new", 0)]
    new = DawidSkene().fit(table(*rows)).worker_report().loc["new"]
    assert new["accuracy_low"] < 0.7 < new["estimated_accuracy"] <= new["accuracy_high"]
