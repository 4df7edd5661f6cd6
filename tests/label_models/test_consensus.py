"""`Consensus`, on simulated workers unless a test reads the real sets."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone

from waum_sklearn import Consensus, CrowdLabels, DawidSkene, html_report
from waum_sklearn.datasets import make_crowd

TRUTH = np.random.default_rng(0).integers(2, size=1_000)
LEVELS = np.array(["low", "medium", "high", "top"])


def say(truth, accuracy, seed):
    return np.where(
        np.random.default_rng(seed + 1).random(len(truth)) < accuracy, truth, 1 - truth
    )


def long(columns):
    wide = pd.DataFrame(dict(enumerate(columns))).rename_axis("task")
    return wide.melt(
        var_name="worker", value_name="label", ignore_index=False
    ).reset_index()


def scores(model, truth=TRUTH):
    return np.mean(model.labels_ == truth), model.probas_.max(axis=1).mean()


@pytest.fixture(scope="module")
def ratings():
    """Three raters: two are harsh by a level, and one is kind by two."""
    rng = np.random.default_rng(0)
    truth = rng.integers(2, 8, size=600)
    noisy = [truth + bias + rng.normal(0, 0.4, 600) for bias in (-1, -1, 2)]
    return long([np.rint(column).astype(int) for column in noisy]), truth


def test_as_good_as_dawid_skene_on_its_own_kind_of_crowd():
    truth = np.arange(1_500) % 4
    answers = make_crowd(truth, answers_per_task=3, random_state=0)
    accuracy, confidence = scores(Consensus().fit(answers), truth)
    assert accuracy > scores(DawidSkene().fit(answers), truth)[0] - 0.01
    # It allows for shared errors, which these simulated workers do not make.
    assert -0.15 < confidence - accuracy < 0


def test_group_counts_as_one_only_if_it_answers_alike():
    copied, good = say(TRUTH, 0.6, 0), [say(TRUTH, 0.85, k) for k in (1, 2, 3)]
    answers = long([copied, copied, *good])
    model = Consensus(groups={0: "a", 1: "a"}).fit(answers)
    assert scores(model)[0] > 0.92 > scores(Consensus().fit(answers))[0]
    answers = long([say(TRUTH, 0.6, 0), say(TRUTH, 0.6, 4), *good])
    grouped = Consensus(groups=dict.fromkeys([2, 3, 4], "a")).fit(answers)
    assert scores(grouped)[0] > scores(Consensus().fit(answers))[0] - 0.02


def test_runs_of_one_model_are_no_second_opinion():
    shared = say(TRUTH, 0.75, 0)
    answers = long([say(shared, 0.97, k) for k in range(1, 6)])
    with pytest.warns(UserWarning, match="too little overlap"):
        model = Consensus(groups=dict.fromkeys(range(9), "runs")).fit(answers)
    assert scores(model)[1] < 0.85
    assert (model.worker_report()["group"] == "runs").all()
    with pytest.warns(UserWarning, match="not seen in fit"):
        later = model.predict_proba(table(*((0, w, 1) for w in (0, 7, 8))))
    assert later[0, 1] < 0.85


def test_repeats_are_one_voice_unless_they_are_anonymous():
    answers = long([say(TRUTH, 0.8, k) for k in range(7)])
    accuracy, confidence = scores(Consensus().fit(answers.assign(worker="anonymous")))
    assert confidence == pytest.approx(accuracy, abs=0.08)
    with pytest.warns(UserWarning, match="too little overlap"):
        assert scores(Consensus().fit(answers.assign(worker="ann")))[1] < 0.8


def test_lone_answers_stand_at_the_assumed_skill():
    with pytest.warns(UserWarning, match="assumed to know the class 60%"):
        model = Consensus().fit((range(1_000), np.arange(1_000) % 9, TRUTH))
    assert scores(model) == pytest.approx((1, 0.75), abs=0.03)
    assert (model.worker_report()["measured_against"] == "nothing").all()
    assert "workers cannot be judged" in html_report(model)


def test_class_that_nobody_gave_does_not_win():
    answers = {"t1": {"A": "cat", "B": "bird"}, "t2": {"C": "dog"}}
    assert Consensus().fit_predict(answers).tolist() == ["bird", "dog"]
    answers = long([*(say(TRUTH, 0.9, k) for k in range(5)), 1 - TRUTH])
    later = Consensus().fit(answers).predict_proba(table((0, 5, 1)))
    assert 0.5 < later[0, 1] < 0.51


def test_crowd_at_chance_is_reported_and_unsure():
    with pytest.warns(UserWarning, match="no more than by chance"):
        model = Consensus().fit(long([say(TRUTH, 0.5, k) for k in range(5)]))
    assert scores(model)[1] < 0.62


def test_order_corrects_each_raters_bias(ratings):
    answers, truth = ratings
    model = Consensus(order="numeric").fit(answers)
    assert (
        scores(model, truth)[0]
        > 0.8
        > 0.3
        > scores(Consensus(None).fit(answers), truth)[0]
    )
    assert np.abs(model.task_report()["expected"] - truth).mean() < 0.4
    as_text = Consensus(order="numeric").fit(answers.astype({"label": str}))
    assert_array_equal(as_text.labels_.astype(int), model.labels_)


def test_order_is_found_in_ratings_and_not_in_codes():
    rng = np.random.default_rng(0)
    truth = rng.integers(1, 9, size=300)
    model = Consensus().fit(long([truth + rng.integers(-1, 2, 300) for _ in range(4)]))
    assert model.order_ == list(range(10))
    assert "taken for ratings, from 0 to 9" in html_report(model)
    # Codes 0 and 1 are confused, as are 2 and 3, and so on.
    paired = long([truth ^ (rng.random(300) < 0.3) for _ in range(4)])
    for answers in (make_crowd(truth, random_state=0), paired):
        model = Consensus().fit(answers)
        assert model.order_ is None
        assert "taken for codes" in html_report(model)


def test_exact_answers_on_a_long_scale_keep_their_vote():
    rng = np.random.default_rng(0)
    years = rng.integers(1950, 2020, 600)
    slips = rng.integers(-5, 6, (3, 600)) * (rng.random((3, 600)) < 0.25)
    model = Consensus().fit(long(years + slips))
    assert scores(model, years)[0] > 0.88
    assert "expected" in model.task_report()


def test_half_points_are_ratings(ratings):
    answers, truth = ratings
    model = Consensus().fit(answers.assign(label=answers["label"] / 2))
    assert np.mean(model.labels_ == truth / 2) > 0.8


def test_expected_is_no_worse_than_the_mean_on_a_scale_of_many_zeros(shared):
    folder = shared / "data" / "snow_affect"
    truth = pd.read_csv(folder / "tasks.csv", index_col=["question", "task"])["truth"]
    answers = pd.read_csv(folder / "answers.csv").query("question != 'valence'")
    for question, part in answers.groupby("question"):
        model = Consensus("numeric").fit(part.drop(columns="question"))
        ours, mean = (
            model.task_report()["expected"],
            part.groupby("task")["label"].mean(),
        )
        errors = [(one - truth[question]).abs().mean() for one in (ours, mean)]
        assert errors[0] < errors[1] + 0.02
        assert len(set(model.labels_)) > 5


def test_named_levels_work_as_numbers_do(ratings):
    answers = ratings[0].assign(label=(ratings[0]["label"] // 3).clip(0, 3))
    numeric = Consensus(order="numeric").fit(answers).task_report()
    names = LEVELS[answers["label"]]
    ordered = answers.assign(label=pd.Categorical(names, LEVELS, ordered=True))
    for model in [
        Consensus(order=list(LEVELS)).fit(answers.assign(label=names)),
        Consensus().fit(ordered),
        Consensus().fit(
            pickle.loads(pickle.dumps(CrowdLabels(ordered, range(600))))[:]
        ),
    ]:
        assert model.classes_.tolist() == sorted(LEVELS)
        assert_array_equal(model.labels_, LEVELS[numeric["label"]])
        assert_allclose(model.task_report()["expected"], numeric["expected"], atol=1e-4)


def calibrated_proba(strength, truth=TRUTH):
    noise = np.random.default_rng(9).normal(size=(len(truth), truth.max() + 1))
    logits = strength * (strength * np.eye(truth.max() + 1)[truth] + noise)
    return pd.DataFrame(softmax(logits, axis=1))


def test_proba_helps_and_is_matched_by_name():
    answers, proba = long([say(TRUTH, 0.7, k) for k in range(3)]), calibrated_proba(2)
    model = Consensus().fit(answers, proba)
    accuracy, confidence = scores(model)
    assert accuracy > np.mean(proba.idxmax(axis=1) == TRUTH)
    assert -0.15 < confidence - accuracy < 0
    reordered = clone(model).fit(answers, proba.iloc[::-1, ::-1])
    assert_allclose(reordered.probas_, model.probas_, atol=1e-4)
    later = pickle.loads(pickle.dumps(model)).predict(answers, proba)
    assert np.mean(later == model.labels_) > 0.99


def test_probabilities_of_the_training_set_do_no_harm():
    answers = long([say(TRUTH, a, k) for k, a in enumerate([0.6, 0.6, 0.9, 0.9, 0.6])])
    vote = np.asarray(CrowdLabels(answers, range(1_000)))
    with pytest.warns(UserWarning, match="out of fold"):
        model = Consensus().fit(answers, pd.DataFrame(0.02 + 0.96 * np.eye(2)[vote]))
    assert_allclose(model.probas_, Consensus().fit(answers).probas_)


def test_useless_proba_changes_nothing():
    answers = long([say(TRUTH, 0.7, k) for k in range(3)])
    with pytest.warns(UserWarning, match="proba carries no signal"):
        model = Consensus().fit(
            answers, calibrated_proba(2)[::-1].reset_index(drop=True)
        )
    assert_allclose(model.probas_, Consensus().fit(answers).probas_)


@pytest.mark.filterwarnings("ignore:There is too little overlap")
@pytest.mark.parametrize("is_hard", [False, True])
def test_weak_proba_does_not_overrule_clean_lone_answers(is_hard):
    truth = np.arange(1_000) % 5
    proba = calibrated_proba(1.3, truth)
    if is_hard:
        proba = pd.get_dummies(proba.idxmax(axis=1), dtype=float)
    model = Consensus().fit((range(1_000), np.arange(1_000) % 7, truth), proba)
    assert_array_equal(model.labels_, truth)


def test_results_follow_the_tasks_and_leave_gold_as_it_is(named):
    X, answers = named
    y = CrowdLabels(
        answers, ["new", "known", *X.index], gold={"known": "bee", "t0": "ant"}
    )
    model = Consensus().fit(y)
    assert model.task_report()["source"][:3].tolist() == ["model", "gold", "gold"]
    assert_array_equal(model.probas_[1:3], [[0, 1, 0], [1, 0, 0]])
    assert_allclose(model.probas_[0], 1 / 3, atol=0.06)
    assert_allclose(model.predict_proba(y)[:3], model.probas_[:3])
    assert_allclose(model.confusion_matrix("w3").sum(axis=1), 1)


def test_matrix_of_a_constant_clicker():
    model = Consensus().fit(long([*(say(TRUTH, 0.9, k) for k in range(3)), 0 * TRUTH]))
    assert_allclose(model.confusion_matrix(3), [[1, 0], [1, 0]], atol=0.02)


def test_memory_follows_the_answers():
    answers = make_crowd(np.arange(1_000) % 300, n_workers=1_000, random_state=0)
    tracemalloc.start()
    Consensus().fit(answers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000 * 300 * 300 * 8 / 5


@pytest.mark.parametrize(
    ("params", "proba", "message"),
    [
        ({"order": "ordinal"}, None, "'order' parameter must be"),
        ({"order": [0, 1, 1]}, None, "'order' parameter must be"),
        ({"order": ["0", "1"]}, None, "0, 1 are not in the order"),
        ({"groups": [["a", "b"]]}, None, "'groups' parameter must be"),
        ({"groups": {"z": 1}}, None, "none of them has an answer"),
        ({}, np.eye(2), "names no tasks"),
        ({}, pd.DataFrame(np.eye(2), [0, 5]), "no row for the tasks 1"),
        (
            {},
            pd.DataFrame(np.eye(2), columns=["0", "1"]),
            "one for each of the classes",
        ),
        ({}, pd.DataFrame([[1, 0], [3, -2]]), "tasks 1 are not probabilities"),
    ],
)
def test_bad_input(params, proba, message):
    with pytest.raises(ValueError, match=message):
        Consensus(**params).fit(table((0, "a", 0), (1, "b", 1)), proba)


def test_later_proba_needs_a_fitted_weight(numbered):
    with pytest.raises(ValueError, match="fit received no proba"):
        Consensus().fit(numbered[1]).predict(numbered[1], pd.DataFrame())


def test_experts_prevail_over_a_shared_bias():
    truth, rng = np.arange(600) % 3, np.random.default_rng(0)
    experts = [
        np.where(rng.random(600) < 0.97, truth, (truth + 1) % 3) for _ in range(3)
    ]
    biased = [
        np.where((truth == 1) & (rng.random(600) < 0.9), 0, truth) for _ in range(2)
    ]
    model = Consensus().fit(long([*experts, *biased]))
    assert scores(model, truth)[0] > 0.98


def test_gold_exposes_copies_that_no_outsider_could():
    shared = say(TRUTH, 0.7, 0)
    answers = long([say(shared, 0.97, k) for k in range(1, 6)])
    y = CrowdLabels(answers, range(1_000), gold=pd.Series(TRUTH[:100]))
    assert Consensus().fit(y).probas_[100:].max(axis=1).mean() < 0.8


def test_groups_named_apart_stay_apart_and_typos_are_reported():
    copied = say(TRUTH, 0.6, 0)
    answers = long([copied, copied, *(say(TRUTH, 0.85, k) for k in (1, 2, 3))])
    with pytest.warns(UserWarning, match="'2', which are spelled or typed otherwise"):
        model = Consensus(groups={0: "a", 1: "b", "2": "b"}).fit(answers)
    assert model.worker_report()["group"].dropna().to_dict() == {0: "a", 1: "b"}


def test_constant_clickers_do_not_decide():
    answers = long([*(say(TRUTH, 0.85, k) for k in range(3)), *[0 * TRUTH] * 3])
    assert scores(Consensus().fit(answers))[0] > 0.92


def test_neither_of_two_raters_is_taken_for_perfect():
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=600)
    answers = long([np.rint(rng.normal(truth, 0.6)).clip(0, 4) for _ in range(2)])
    accuracy, confidence = scores(Consensus(order="numeric").fit(answers), truth)
    assert confidence < accuracy + 0.1
