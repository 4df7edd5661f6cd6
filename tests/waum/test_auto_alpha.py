"""alpha="auto" prunes where that helps, and only there."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_fit, quick, table
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from skorch.callbacks import Checkpoint

from waum_sklearn import CrowdLabels, html_report
from waum_sklearn._waum import _pruning


@pytest.fixture(scope="module")
def spoiled():
    """A fifth of the tasks are mislabelled, which one neighbour cannot survive."""
    rng = np.random.default_rng(0)
    truth = np.arange(300) % 3
    X = 4 * np.eye(3)[truth] + rng.normal(size=(300, 3))
    labels = np.where(rng.random(300) < 0.2, rng.integers(3, size=300), truth)
    return X, table(*((t, w, labels[t]) for t in range(300) for w in "ab"))


@pytest.fixture(scope="module")
def chosen(spoiled):
    params = {"feature_model": KNeighborsClassifier(1), "margin": "pleiss"}
    return quick(alpha="auto", max_epochs=15, **params).fit(*spoiled)


def test_prunes_when_held_out_answers_show_a_gain(spoiled, chosen):
    scores = chosen.alpha_scores_
    assert list(scores) == ["score", "standard_error"]
    assert scores.index.tolist() == [0, 0.05, 0.1, 0.25]
    assert chosen.alpha == "auto"
    assert chosen.alpha_ >= 0.1
    assert scores.score[chosen.alpha_] > scores.score[0] + 0.03
    fixed = chosen.with_alpha(chosen.alpha_, spoiled[0])
    assert_same_fit(fixed, chosen, atol=0)
    assert fixed.alpha_scores_ is None


def test_true_labels_decide_where_the_answers_mislead():
    """The crowd misses a pocket of class 1 more often than not."""
    rng = np.random.default_rng(0)
    pocket = np.arange(600) % 6 == 0
    truth = np.where(pocket, 1, np.arange(600) // 6 % 2)
    X = np.c_[4.0 * truth, 4.0 * pocket] + rng.normal(size=(600, 2))
    chance = np.where(pocket, 0.35, truth)
    answers = table(
        *((t, w, int(rng.random() < chance[t])) for t in range(600) for w in "abcde")
    )
    params = {"feature_model": KNeighborsClassifier(9), "max_epochs": 15}
    est = quick(alpha="auto", **params)
    assert est.fit(X, answers).alpha_ < 0.25
    est.fit(X, CrowdLabels(answers, range(600), audit=pd.Series(truth)[:150]))
    assert est.alpha_ == 0.25
    assert "held-out true labels were then predicted better" in html_report(est)


def test_true_labels_that_agree_leave_the_choice_to_all_the_tasks(spoiled, chosen):
    X, answers = spoiled
    y = CrowdLabels(answers, range(300), gold=pd.Series(np.arange(30) % 3))
    est = clone(chosen).fit(X, y)
    assert est.alpha_ >= 0.1
    assert "held-out answers were then predicted better" in html_report(est)


def test_prunes_nothing_from_a_clean_crowd(numbered):
    X, answers = numbered
    est = quick(alpha="auto", feature_model=LogisticRegression()).fit(X, answers)
    assert est.alpha_ == 0
    assert not est.pruned_.any()
    assert "no clear gain" in html_report(est)


@pytest.mark.parametrize(
    ("score", "error", "best"),
    [
        ([0.5, 0.51, 0.52, 0.53], [0, 0.01, 0.02, 0.02], 0),
        ([0.5, 0.54, 0.55, 0.4], [0, 0.01, 0.02, 0.02], 0.05),
        ([0.5, 0.54, 0.6, 0.6], [0, 0.01, 0.02, 0.02], 0.1),
        ([0.5] * 4, [0] * 4, 0),
    ],
)
def test_weak_evidence_goes_to_the_smaller_alpha(score, error, best):
    arrays = map(np.array, ([0, 0.05, 0.1, 0.25], score, error))
    assert _pruning.AlphaTrial(*arrays).best() == best


def test_no_held_out_answer_or_gold_reaches_a_fold(named, monkeypatch):
    X, answers = named
    gold = answers.groupby("task").label.first()[:9]
    seen, score = [], _pruning.score_tasks

    def spy(setup, network, answers, seed):
        seen.append(answers.votes.is_labelled)
        return score(setup, network, answers, seed)

    monkeypatch.setattr(_pruning, "score_tasks", spy)
    est = quick(alpha="auto").fit(X, CrowdLabels(answers, X.index, gold=gold))
    assert_array_equal(np.sum(seen, axis=0), 2)
    assert (est.task_report().source == "gold").sum() == 9


def test_with_alpha_auto_equals_a_fresh_fit_and_is_stored(named):
    X, answers = named
    fixed = quick().fit(X, answers[answers.task != "t0"])
    assert (fixed.alpha_, fixed.alpha_scores_) == (0.1, None)
    fresh = quick(alpha="auto").fit(X, answers[answers.task != "t0"])
    again = pickle.loads(pickle.dumps(fixed.with_alpha("auto", X)))
    assert_same_fit(again, fresh, atol=0)
    assert_frame_equal(again.alpha_scores_, fresh.alpha_scores_)


def test_too_few_tasks_are_not_pruned(numbered):
    X, answers = numbered
    with pytest.warns(UserWarning, match="needs 30 answered tasks.*there are 20"):
        est = quick(alpha="auto").fit(X[:20], answers[answers.task < 20])
    assert est.alpha_ == 0
    assert est.alpha_scores_.isna().all(axis=None)
    assert "How the share was chosen" not in html_report(est)
    assert "no clear gain" not in html_report(est)


def hidden_class(size):
    """The features cannot tell the class 2, so its tasks have the lowest WAUM."""
    truth = np.r_[np.arange(300 - size) % 2, np.full(size, 2)]
    X = 4 * np.eye(2)[truth % 2] + np.random.default_rng(0).normal(size=(300, 2))
    return X, truth


@pytest.mark.filterwarnings("ignore:Pruning took far more")
def test_no_cut_that_takes_most_of_a_class_is_tried():
    X, truth = hidden_class(45)
    params = {"feature_model": KNeighborsClassifier(1), "margin": "pleiss"}
    est = quick(alpha="auto", prune_by="global", **params).fit(X, truth)
    assert est.alpha_scores_.index.tolist() == [0, 0.05]
    assert est.kept_[truth == 2].mean() > 0.5
    assert len(est.set_params(prune_by="class").fit(X, truth).alpha_scores_) == 4


def test_nothing_is_pruned_if_every_cut_takes_most_of_a_class():
    est = quick(alpha="auto", margin="pleiss", prune_by="global")
    with pytest.warns(UserWarning, match='even 5% .* prune_by="class"'):
        est.fit(*hidden_class(9))
    assert not est.pruned_.any()
    assert "How the share was chosen" not in html_report(est)


def test_trials_write_no_files(numbered, tmp_path):
    saver = Checkpoint(None, "{last_epoch[epoch]}.pt", None, None, None)
    saver.dirname = tmp_path
    final = {"max_epochs": 30, "callbacks": [saver]}
    quick(alpha="auto", train_final=False, final_params=final).fit(*numbered)
    assert not list(tmp_path.iterdir())


def test_report_shows_the_evidence(chosen):
    page = html_report(chosen)
    for score in chosen.alpha_scores_.score:
        assert f"{score:.1%}" in page
    assert re.search(rf"{100 * chosen.alpha_:.0f}(\.0)?% <b>chosen", page)
    assert "held-out answers were then predicted better" in page


def test_scores_need_a_fit():
    with pytest.raises(NotFittedError):
        pd.DataFrame(quick().alpha_scores_)
