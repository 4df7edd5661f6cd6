from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from waum_sklearn import CrowdLabels
from waum_sklearn.datasets import make_crowd
from waum_sklearn.metrics import krippendorff_alpha

LEVELS = ["nominal", "ordinal", "interval"]


@pytest.fixture(scope="module")
def ratings():
    """Ratings whose text sorts otherwise than their values, and some lone answers."""
    answers = make_crowd([1, 2, 10, 30] * 10, answers_per_task=4, random_state=0)
    return answers.sample(frac=0.6, random_state=0)


def alpha_by_pairs(answers, level):
    units = [
        list(unit) for _, unit in answers.groupby("task")["label"] if len(unit) > 1
    ]
    pool = np.concatenate(units)

    def distance(a, b):
        if level == "ordinal":
            between = np.sum((min(a, b) <= pool) & (pool <= max(a, b)))
            return (between - (np.sum(pool == a) + np.sum(pool == b)) / 2) ** 2
        return a != b if level == "nominal" else (a - b) ** 2

    def total(unit):
        return sum(distance(*pair) for pair in permutations(unit, 2)) / (len(unit) - 1)

    return 1 - sum(map(total, units)) / total(pool)


@pytest.mark.parametrize("level", LEVELS)
def test_follows_the_definition(ratings, level):
    value, low, high = krippendorff_alpha(ratings, level)
    assert value == pytest.approx(alpha_by_pairs(ratings, level))
    assert -1 < low < value < high < 1
    wider = krippendorff_alpha(ratings, level, confidence=0.99)
    assert wider.low < low < high < wider.high


@pytest.mark.parametrize("name", ["labelme", "anaesthetist", "newsgroups"])
def test_agrees_with_crowd_kit(shared, name):
    from crowdkit.metrics.data import alpha_krippendorff as reference

    answers = pd.read_csv(shared / "data" / name / "answers.csv")
    answers = answers.drop_duplicates(["task", "worker"])
    assert krippendorff_alpha(answers).value == pytest.approx(reference(answers))


@pytest.mark.parametrize("level", LEVELS)
def test_every_form_gives_the_same(ratings, level):
    nested = {
        t: dict(zip(a.worker, a.label, strict=True)) for t, a in ratings.groupby("task")
    }
    forms = [
        nested,
        (ratings["task"], ratings["worker"], ratings["label"]),
        CrowdLabels(ratings, range(50), gold={0: 30, 45: 1}),
        ratings.astype({"label": str}),
        ratings.astype({"label": "Int64"}),
        ratings.astype({"label": pd.CategoricalDtype([1, 2, 5, 10, 30], ordered=True)}),
        ratings.assign(worker="anonymous"),
    ]
    for form in forms:
        assert krippendorff_alpha(form, level) == pytest.approx(
            krippendorff_alpha(ratings, level)
        )


@pytest.mark.parametrize("level", LEVELS[1:])
def test_scales_may_be_words_fractions_or_large(ratings, level):
    steps = ratings["label"].map({1: 0, 2: 1, 10: 3, 30: 4})
    words = pd.Categorical.from_codes(steps, list("zayxb"), ordered=True)
    expected = pytest.approx(krippendorff_alpha(ratings.assign(label=steps), level))
    spelled_twice = steps.astype(str).where(
        steps.index % 2 == 0, steps.map("{:.1f}".format)
    )
    for label in [words, steps / 8, steps + 10**12]:
        assert krippendorff_alpha(ratings.assign(label=label), level) == expected
    twice = ratings.assign(label=spelled_twice)
    with pytest.warns(UserWarning, match="a final '.0'"):
        assert krippendorff_alpha(twice, level) == expected
    y = CrowdLabels(ratings.assign(label=words), range(40))
    assert krippendorff_alpha(y, level) == expected
    with pytest.raises(ValueError, match="are not numbers.*ordered=True"):
        krippendorff_alpha(ratings.assign(label=words.as_unordered()), level)


def test_more_classes_than_a_fit_takes():
    task = np.arange(12_000) // 2
    value, low, high = krippendorff_alpha((task, np.arange(12_000) % 2, task))
    assert 0.99 < low < value == high == 1


@pytest.mark.parametrize("level", LEVELS)
def test_interval_covers(level):
    rng, task, hits = np.random.default_rng(0), np.arange(180) // 3, []
    for _ in range(200):
        knows = rng.random(180) < 0.8
        label = np.where(
            knows, rng.integers(4, size=60)[task], rng.integers(4, size=180)
        )
        _, low, high = krippendorff_alpha((task, np.arange(180) % 3, label), level)
        hits.append(low <= 0.8**2 <= high)
    assert 0.85 <= np.mean(hits) <= 0.97


def test_one_task_says_nothing():
    assert krippendorff_alpha({"a": {"w1": 0, "w2": 1}}) == (0, -1, 1)


@pytest.mark.parametrize("level", LEVELS)
def test_rows_sent_twice_change_nothing(ratings, level):
    twice = pd.concat([ratings, ratings, ratings[:20]])
    expected = krippendorff_alpha(ratings, level)
    assert krippendorff_alpha(twice, level) == pytest.approx(expected)


def test_guessers_who_answer_twice_agree_as_by_chance():
    row = np.arange(8_000)
    label = np.random.default_rng(0).integers(3, size=len(row))
    _, low, high = krippendorff_alpha((row // 4, row % 2, label))
    assert -0.04 < low < 0 < high < 0.04


def test_interval_covers_with_a_rare_class():
    rng, task, hits = np.random.default_rng(0), np.arange(300) // 3, []
    for _ in range(200):
        truth, guess = rng.random(100) < 0.03, rng.random(300) < 0.03
        label = np.where(rng.random(300) < 0.8, truth[task], guess)
        if label.any():
            _, low, high = krippendorff_alpha((task, np.arange(300) % 3, label))
            hits.append(low <= 0.8**2 <= high)
    assert np.mean(hits) >= 0.9


@pytest.mark.parametrize(
    ("answers", "options", "message"),
    [
        ({"a": {"w": 0}, "b": {"w": 1}}, {}, "no task has two answers"),
        ({"a": {"w": 0, "v": 0}, "b": {"w": 1}}, {}, "all the same"),
        ({"a": {"w": 0, "v": "0"}}, {}, "not all strings"),
        ({"a": {"w": 0, "v": 1}}, {"level": "ratio"}, "'level' parameter"),
        ({"a": {"w": 0, "v": 1}}, {"confidence": 90}, "'confidence' parameter"),
    ],
)
def test_refusals(answers, options, message):
    with pytest.raises(ValueError, match=message):
        krippendorff_alpha(answers, **options)
