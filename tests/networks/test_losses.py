"""Class weights, and the criteria that take log-probabilities."""

import numpy as np
import pytest
import torch
from helpers import assert_same_fit, quick
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score
from torch import nn

from waum_sklearn import WAUMAggregator
from waum_sklearn._networks._batches import Targets
from waum_sklearn._networks._net import crowd_loss
from waum_sklearn.datasets import make_crowd


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"train_final": False},
        {"train_final": False, "batch_by": "answer", "max_epochs": 10},
        {"aggregation": "posterior"},
    ],
    ids=str,
)
def test_balanced_weights_match_a_balanced_logistic_regression(params):
    rng = np.random.default_rng(0)
    truth = (rng.random(4_000) < 0.1).astype(int)
    X = rng.normal(size=(4_000, 4)) + truth[:, None]
    train, test = slice(1_000), slice(1_000, None)
    answers = make_crowd(truth[train], random_state=0)
    est = WAUMAggregator(random_state=0, **params)
    est.set_params(criterion__weight=torch.tensor([1 / 1.8, 1 / 0.2]))
    predicted = est.fit(X[train], answers).predict(X[test])
    baseline = LogisticRegression(class_weight="balanced").fit(X[train], est.labels_)
    expected = baseline.predict(X[test])

    assert np.mean(predicted == truth[test]) > np.mean(expected == truth[test]) - 0.02
    assert balanced_accuracy_score(truth[test], predicted) > 0.78
    assert recall_score(truth[test], predicted) > 0.7


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_weights_on_plain_labels_are_those_of_torch(reduction):
    criterion = nn.CrossEntropyLoss(torch.tensor([1.0, 0, 5]), reduction=reduction)
    logits, labels = torch.arange(12.0).reshape(4, 3).sin(), torch.tensor([0, 2, 1, 2])
    for targets in Targets(labels), Targets(labels, soft=torch.eye(3)[labels]):
        loss, _ = crowd_loss(criterion, logits, targets, labels)
        assert_allclose(loss, criterion(logits, labels), rtol=1e-6)


@pytest.mark.parametrize(
    "cure",
    [{"train_final": False}, {"final_params": {"criterion": nn.CrossEntropyLoss}}],
)
@pytest.mark.parametrize("module", [None, nn.Linear(4, 3)])
@pytest.mark.filterwarnings(
    "ignore:The network learned nothing"
)  # from unseeded weights
def test_nll_loss_is_the_cross_entropy_of_the_logits(numbered, module, cure):
    est = quick(module, criterion=nn.NLLLoss, **cure).fit(*numbered)
    expected = quick(module, **cure).fit(*numbered)
    assert_same_fit(est, expected)
    assert_allclose(*(e.predict_proba(numbered[0]) for e in (est, expected)), atol=1e-5)


def test_kl_divergence_trains_as_cross_entropy_does(numbered):
    est = quick(criterion=nn.KLDivLoss(reduction="batchmean")).fit(*numbered)
    expected = quick().fit(*numbered)
    assert_allclose(est.waum_, expected.waum_, atol=1e-4)
    assert_allclose(*(e.predict_proba(numbered[0]) for e in (est, expected)), atol=1e-4)
