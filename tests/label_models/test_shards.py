"""The label models give the same result however the tasks are cut into shards."""

import runpy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from waum_sklearn import Consensus, CrowdLabels
from waum_sklearn._data._crowd_labels import to_answers
from waum_sklearn._data._shards import ShardedAnswers, Shards
from waum_sklearn._label_models._consensus import _pipeline
from waum_sklearn._label_models._dawid_skene_em import fit_dawid_skene
from waum_sklearn.datasets import make_crowd


def in_shards(answers):
    n_tasks = len(answers.tasks)
    runs = np.split(np.arange(n_tasks), [1, n_tasks // 7, n_tasks // 2])
    return ShardedAnswers(answers, Shards([answers.take(run) for run in runs]))


def assert_same_consensus(answers, **params):
    answers = to_answers(answers)
    whole, sharded = (
        Consensus(**params).__settings__(crowd).fit(crowd)
        for crowd in (ShardedAnswers.of(answers), in_shards(answers))
    )
    assert sharded.n_iter == whole.n_iter
    assert sharded.model.found.warnings == whole.model.found.warnings
    assert_allclose(
        np.vstack(sharded.probas.collect()), *whole.probas.collect(), atol=1e-4
    )
    return whole, sharded


@pytest.mark.parametrize("n_classes", [3, 200])  # counts as a product, and as factors
def test_dawid_skene(n_classes):
    answers = to_answers(make_crowd(np.arange(400) % n_classes, random_state=0))
    whole = fit_dawid_skene(Shards([answers.votes]), 3, 500, 1e-3)
    sharded = fit_dawid_skene(in_shards(answers).votes(), 3, 500, 1e-3)
    assert sharded.n_iter == whole.n_iter
    assert_allclose(
        np.vstack(sharded.posteriors.collect()), *whole.posteriors.collect(), atol=1e-9
    )
    assert_allclose(sharded.model.confusion(4), whole.model.confusion(4), atol=1e-9)


@pytest.mark.parametrize("case", range(8))
def test_hard_crowds(shared, case):
    crowds = runpy.run_path(str(shared / "cases" / "crowds.py"))
    answers, truth, _, gold = crowds["CASES"][case](np.random.default_rng(1))
    assert_same_consensus(CrowdLabels(answers, truth.index, gold=gold))


@pytest.mark.parametrize(
    ("name", "order"),
    [("newsgroups", None), ("zencrowd_us", None), ("movie_reviews", "auto")],
)
def test_real_crowds(shared, name, order):
    assert_same_consensus(
        pd.read_csv(shared / "data" / name / "answers.csv"), order=order
    )


def test_truth_is_sampled_alike(monkeypatch):
    monkeypatch.setattr(_pipeline, "_MOST_CHECKS", 60)
    truth = pd.Series(np.arange(600) % 3)
    answers = make_crowd(truth, n_workers=8, random_state=0)
    y = CrowdLabels(answers, truth.index, gold=truth[:200], audit=truth[-20:])
    whole, sharded = assert_same_consensus(
        y, groups={"w0": "a", "w1": "a"}, reference=["w2"]
    )
    assert_array_equal(sharded.checks.tasks, whole.checks.tasks)
    assert 60 < len(whole.checks.tasks) < 90
    assert whole.checks.votes.is_audited.sum() == 20
