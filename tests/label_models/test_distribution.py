"""`AnswerDistribution`, scored on answers that it has not seen."""

import pickle

import numpy as np
import pandas as pd
import pytest
from command_helpers import result, waum
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from waum_sklearn import AnswerDistribution, Consensus, CrowdLabels, WAUMAggregator
from waum_sklearn._data._crowd_labels import to_answers
from waum_sklearn._data._shards import ShardedAnswers, Shards
from waum_sklearn._label_models._dirichlet import Dirichlet, Habits, PeerCounts, Weights

# These doubts are about the true classes, which some of these crowds do not show.
pytestmark = pytest.mark.filterwarnings(
    "ignore:There is too little overlap|The workers agree no more than by chance"
)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 3))
SPLITS = softmax(1.5 * X, axis=1)


def simulated(n_votes, leaning=0.0, splits=SPLITS):
    """Give the answers of 40 simulated workers, and how they would all split."""
    rng = np.random.default_rng(1)
    bias = leaning * rng.normal(size=(40, 3))
    chances = softmax(np.log(splits)[:, None] + bias, axis=2)
    task = np.arange(len(splits)).repeat(n_votes)
    worker = rng.integers(40, size=len(task))
    label = rng.multinomial(1, chances[task, worker]).argmax(axis=1)
    answers = pd.DataFrame({"task": task, "worker": worker, "label": label})
    return answers, chances.mean(axis=1)


def divergence(splits, probas):
    return np.mean(np.sum(splits * np.log(splits / probas), axis=1))


def smoothed(answers):
    counts = pd.crosstab(answers["task"], answers["label"]).to_numpy()
    counts = counts + 2 * counts.sum(axis=0) / counts.sum()
    return counts / counts.sum(axis=1, keepdims=True)


def test_more_votes_bring_it_closer_to_the_crowd():
    errors = []
    for n_votes in (1, 2, 5, 20, 200):
        answers, splits = simulated(n_votes, leaning=1.0)
        errors.append(divergence(splits, AnswerDistribution().fit(answers).probas_))
        assert errors[-1] < 1.02 * divergence(splits, smoothed(answers))
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.01


def test_it_sees_through_the_workers_leanings():
    answers, splits = simulated(4, leaning=2.0)
    named, unnamed = (
        divergence(splits, AnswerDistribution().fit(table).probas_)
        for table in (answers, answers.assign(worker="anyone"))
    )
    assert named < 0.95 * unnamed


def test_tasks_that_are_alike_get_the_overall_mix():
    answers, splits = simulated(3, splits=np.tile([0.6, 0.3, 0.1], (500, 1)))
    assert divergence(splits, AnswerDistribution().fit(answers).probas_) < 0.01


def test_proba_is_heard_as_far_as_it_deserves():
    answers, splits = simulated(3)
    alone = AnswerDistribution().fit(answers).probas_
    proba = pd.DataFrame(softmax(4 * X, axis=1))  # right, but far too sure
    model = AnswerDistribution().fit(answers, proba)
    assert divergence(splits, model.probas_) < 0.2 * divergence(splits, alone)
    stored = pickle.loads(pickle.dumps(model))
    assert_allclose(stored.predict_proba(answers, proba), model.probas_)
    with pytest.warns(UserWarning, match="proba carries no signal"):
        model.fit(answers, pd.DataFrame(SPLITS[::-1]))
    assert_array_equal(model.probas_, alone)


def test_the_loss_is_that_of_leaving_each_answer_out():
    votes = to_answers(simulated(3)[0][:31]).votes
    weights = Weights(0.7, 2.0, 0.5, 1.3, 0.0, 0.0)
    model = Dirichlet(Habits.of(PeerCounts.of(votes)), weights, SPLITS.mean(axis=0))
    proba, expected = SPLITS[: votes.n_tasks], 0.0
    for left_out in range(len(votes)):
        rest = np.delete(np.arange(len(votes)), left_out)
        others = votes.take(rest, votes.task[rest], np.arange(votes.n_tasks))
        shares = model.shares(others, np.arange(votes.n_workers), proba)
        expected -= np.log(shares[votes.task[left_out], votes.label[left_out]])
    assert model.log_loss(votes, proba) == pytest.approx(expected)


def test_the_reports_speak_of_the_true_class():
    answers, _ = simulated(5)
    y = CrowdLabels(answers, range(501), audit=pd.Series(X.argmax(axis=1))[:40])
    model, consensus = AnswerDistribution().fit(y), Consensus().fit(y)
    report = model.task_report()
    assert_allclose(report["confidence"], consensus.probas_[range(501), model.labels_])
    assert_array_equal(model.probas_[:40], np.eye(3)[X[:40].argmax(axis=1)])
    assert_allclose(model.probas_[500], np.bincount(answers["label"]) / 2500, atol=0.01)
    pd.testing.assert_frame_equal(model.worker_report(), consensus.worker_report())


def test_shards_change_nothing():
    gold = pd.Series(X.argmax(axis=1))[::9]
    answers = to_answers(CrowdLabels(simulated(3, 1.0)[0], range(500), gold))
    fits = []
    for ends in ([], [1, 170]):
        runs = np.split(np.arange(500), ends)
        crowd = ShardedAnswers(answers, Shards([answers.take(run) for run in runs]))
        proba = Shards([SPLITS[run] for run in runs])
        fits.append(AnswerDistribution().__settings__(crowd).fit(crowd, proba))
    assert_allclose(*(np.vstack(fit.probas.collect()) for fit in fits), atol=1e-4)
    assert_array_equal(*(fit.checks.label for fit in fits))


@pytest.mark.parametrize("name", ["chaosnli", "dices350", "cifar10h", "politifact"])
def test_real_crowds_beside_smoothed_shares(shared, name):
    answers = pd.read_csv(shared / "data" / name / "answers.csv", dtype=str)
    answers = answers.sample(frac=1, random_state=0)
    is_shown = answers.groupby("task").cumcount() < 3
    shown, rest = answers[is_shown], answers[~is_shown]
    counts = pd.crosstab(rest["task"], rest["label"]).to_numpy()
    ours, theirs = AnswerDistribution().fit(shown).probas_, smoothed(shown)
    assert np.sum(counts * np.log(ours / theirs)) / counts.sum() > 0.01


@pytest.mark.parametrize(
    "feature_model", [None, LogisticRegression(), KNeighborsClassifier(40)], ids=str
)
def test_the_aggregator_predicts_how_people_would_split(feature_model):
    answers, splits = simulated(3)
    answers = answers[answers["task"] < 400]
    est = WAUMAggregator(
        aggregation="distribution", feature_model=feature_model, random_state=0
    ).fit(pd.DataFrame(X[:400]), answers)
    alone = divergence(splits[:400], AnswerDistribution().fit(answers).probas_)
    assert divergence(splits[:400], est.probas_) < 0.5 * alone
    assert np.abs(est.predict_proba(X[400:]) - splits[400:]).mean() < 0.1
    stored = pickle.loads(pickle.dumps(est))
    pd.testing.assert_frame_equal(stored.task_report(), est.task_report())


@pytest.mark.parametrize("flags", ["", "--features features.csv", "--texts texts.csv"])
def test_the_command(inputs, flags):
    tasks = waum(f"--aggregation distribution {flags}")[:50]
    shares = result("tasks")[:50].filter(like="proba_").max(axis=1)
    assert 0.7 < shares.mean() < tasks["confidence"].mean() - 0.03
