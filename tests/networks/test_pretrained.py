"""Models of transformers train as they are, at a rate that suits them."""

import pickle

import numpy as np
import pytest
import torch
import transformers
from helpers import assert_same_fit, needs_gpu, quick, zero_linear
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import Freezer, LRScheduler
from skorch.helper import SliceDict
from tiny_models import SIZES, save_text_model
from torch import nn

from waum_sklearn import CrowdLabels
from waum_sklearn.datasets import make_crowd

TRUTH = np.arange(60) % 2
ANSWERS = make_crowd(TRUTH, kinds={"expert": 1}, random_state=0)
Y = CrowdLabels(ANSWERS, range(60))
TEXTS = [["bad", "good"][k] + " film" * (i % 3) for i, k in enumerate(TRUTH)]
BRIEF = {"max_epochs": 8, "batch_size": 10}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = save_text_model(tmp_path_factory.mktemp("bert"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    return model, lambda texts: tokenizer(texts, padding=True, return_tensors="pt")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_text_classifier_takes_its_tokenizers_output(bert, device):
    model, tokenize = bert
    est = quick(model, device=device, **BRIEF)
    kept, labels = est.fit_resample(tokenize(TEXTS), ANSWERS)
    assert type(kept) is transformers.BatchEncoding
    assert len(kept["input_ids"]) == len(labels) == 54
    assert est.score(tokenize(TEXTS), TRUTH) == 1
    est = pickle.loads(pickle.dumps(est))
    shorter = est.predict_proba(tokenize(TEXTS[:2]))
    assert_allclose(shorter, est.predict_proba(tokenize(TEXTS))[:2], atol=1e-5)


def vit():
    torch.manual_seed(0)
    config = transformers.ViTConfig(image_size=16, patch_size=8, **SIZES)
    pixels = (
        torch.randn(60, 3, 16, 16) + torch.tensor(TRUTH - 0.5).view(-1, 1, 1, 1) * 4
    )
    return transformers.ViTForImageClassification(config), pixels


@pytest.mark.parametrize("kind", ["texts", "images", "tensor"])
def test_search(bert, kind):
    model, X = (bert[0], SliceDict(**bert[1](TEXTS))) if kind == "texts" else vit()
    X = SliceDict(pixel_values=X) if kind == "images" else X
    est = quick(model, lr=0.01, train_final=False, **BRIEF)
    search = GridSearchCV(est, {"alpha": [0.1]}, cv=2, error_score="raise").fit(X, Y)
    assert_array_equal(search.predict(X), TRUTH)


def deep(*extra):
    """Like a pretrained network, its logits hang on the fine detail of its weights."""
    torch.manual_seed(0)
    layers = [(nn.Linear(256, 256), nn.LayerNorm(256), nn.GELU()) for _ in range(6)]
    body = nn.Sequential(nn.Linear(4, 256), *extra, *sum(layers, ()))
    for linear, *_ in layers:
        linear.weight.data /= 10
        nn.init.zeros_(linear.bias)
    return nn.Sequential(body, zero_linear(256, 3))


def rate(data, module, **params):
    est = quick(module, alpha=0, max_epochs=1).set_params(**params).fit(*data)
    assert est.net_.lr == est.lr_
    return est.lr_


def test_rate_falls_only_for_a_module_that_needs_it(numbered):
    assert rate(numbered, None) == rate(numbered, zero_linear) == 0.003
    assert rate(numbered, nn.LazyLinear(3)) == 0.003
    low = rate(numbered, deep())
    assert low < 0.001
    assert rate(numbered, deep, callbacks=[Freezer("0.*")]) == 0.003
    warm_up = LRScheduler(torch.optim.lr_scheduler.LinearLR, start_factor=1e-3)
    assert rate(numbered, deep(), callbacks=[warm_up]) == low
    assert rate(numbered, deep(), lr=0.01) == 0.01


def test_batch_norm_keeps_the_rate_high_unless_it_joins_a_transformer(numbered):
    module = deep(nn.BatchNorm1d(256))
    assert rate(numbered, module) < 0.001
    for k, layer in enumerate(module[0]):
        if isinstance(layer, nn.LayerNorm):
            module[0][k] = nn.BatchNorm1d(256)
    assert rate(numbered, module) == 0.0015


def test_finding_the_rate_leaves_no_trace(numbered):
    est = quick(deep(nn.Dropout()), alpha=0).fit(*numbered)
    expected = quick(deep(nn.Dropout()), alpha=0, lr=est.lr_).fit(*numbered)
    assert_same_fit(est, expected, atol=0)
    assert_array_equal(*(e.predict_proba(numbered[0]) for e in (est, expected)))


def test_another_final_optimizer_gets_its_own_rate(numbered):
    est = quick(deep(), alpha=0, final_params={"optimizer": torch.optim.SGD}).fit(
        *numbered
    )
    assert est.lr_ < est.net_.lr
