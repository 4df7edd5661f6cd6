"""The terms of texts, and how far inputs lie from those of a run."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from waum_sklearn._command import _features
from waum_sklearn._command._familiarity import Limits, fit_gaussian, mahalanobis
from waum_sklearn._command._features import apply_terms, learn_terms, token_pattern


@pytest.mark.parametrize(
    "tokens",
    [
        ["हिन्दी", " ", "फ़िल्म", "।"],
        ["தமிழ்", " ", "مُحَمَّد", " ", "می\u200cشود"],
        ["好", "电", "影", "abc", "ดี", "ม"],
        ["don", "'", "t", " ", "❤️"],
    ],
)
def test_tokens_keep_their_marks(tokens):
    assert re.findall(token_pattern(), "".join(tokens)) == " ".join(tokens).split()


def test_a_word_is_one_term_however_it_is_written():
    terms, X, _ = learn_terms(["Café", "cafe\u0301", "tea"])
    assert_allclose(X.toarray(), [[1], [1], [0]])
    assert apply_terms(terms, ["CAFÉ", "tea", ""])[1].tolist() == [0, 1, 1]


def test_texts_that_share_no_word_still_give_a_matrix():
    _, X, distances = learn_terms(["one", "two"])
    assert (X.shape, X.nnz, distances.tolist()) == ((2, 1), 0, [1, 1])


def marked(held_out, distances):
    limits = Limits.measure(held_out, np.ones((len(held_out), 1)))
    return np.mean(limits.familiarity(distances, np.zeros(len(distances), int)) < 1)


@pytest.mark.parametrize("max_terms", [500, 1_500, 20_000])
def test_held_out_texts_lie_as_far_as_new_ones(max_terms, monkeypatch):
    monkeypatch.setattr(_features, "MAX_TERMS", max_terms)
    words = np.random.default_rng(0).zipf(1.3, (2_000, 15))
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    terms, _, held_out = learn_terms(texts[:1_000])
    distances = apply_terms(terms, texts[1_000:])[1]
    assert held_out.mean() == pytest.approx(distances.mean(), abs=0.015)
    assert marked(held_out, distances) <= 0.05


@pytest.mark.parametrize(("n_tasks", "width"), [(60, 200), (1_000, 200), (500, 10)])
def test_noise_is_marked_and_ordinary_rows_are_not(n_tasks, width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_tasks + 1_000, 3)) @ rng.normal(size=(3, width))
    X += 0.2 * rng.standard_t(5, X.shape) + 1e6
    gaussian, held_out = fit_gaussian(X[:n_tasks])
    new, rows = X[n_tasks:], np.arange(1_000)
    assert marked(held_out, mahalanobis(gaussian, new, rows)) <= 0.05
    # Each column keeps its values, so no range can tell.
    noise = rng.permuted(new, axis=0)
    assert marked(held_out, mahalanobis(gaussian, noise, rows)) > 0.9


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (3, 4), (9, 2, 2)])
def test_tiny_and_constant_features(shape):
    gaussian, held_out = fit_gaussian(X := np.ones(shape))
    assert marked(held_out, mahalanobis(gaussian, X, np.arange(len(X)))) == 0


def test_a_rare_class_of_outliers_is_familiar():
    rng = np.random.default_rng(0)
    labels = (np.arange(4_000) % 100 == 0).astype(int)
    X = rng.normal(size=(4_000, 5)) + 8 * labels[:, None]
    gaussian, held_out = fit_gaussian(X[:2_000])
    limits = Limits.measure(held_out, np.eye(2)[labels[:2_000]])
    rare = np.flatnonzero(labels)[20:]
    assert limits.familiarity(mahalanobis(gaussian, X, rare), labels[rare]).mean() > 0.9
