"""Each form of input and output that skorch takes works, or is refused by name."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_same_fit, quick, zero_linear
from numpy.testing import assert_array_equal
from skorch.dataset import Dataset
from skorch.helper import SliceDict
from torch import nn
from torch.utils.data import DataLoader

from waum_sklearn import CrowdLabels


class Wrapped(nn.Module):
    def __init__(self, layer, wrap):
        super().__init__()
        self.layer, self.wrap = layer, wrap

    def forward(self, X):
        return self.wrap(self.layer(X))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda logits: (logits, "more"),
        lambda logits: {"loss": None, "logits": logits},
        lambda logits: namedtuple("Output", "loss logits")(None, logits),
    ],
)
def test_logits_are_taken_from_a_larger_output(numbered, wrap):
    X, answers = numbered
    layer = nn.Linear(4, 3)
    est = quick(Wrapped(layer, wrap)).fit(X, answers)
    expected = quick(layer).fit(X, answers)
    assert_same_fit(est, expected, atol=0)
    assert_array_equal(est.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize(
    ("wrap", "name"), [(lambda x: {"scores": x}, "dict"), (lambda x: [x], "list")]
)
def test_other_outputs_are_named(numbered, wrap, name):
    with pytest.raises(ValueError, match=f"returns a {name}.*tensor of logits"):
        quick(Wrapped(nn.Linear(4, 3), wrap)).fit(*numbered)


@pytest.mark.parametrize("form", [Dataset, list, np.ndarray.tolist])
def test_inputs_that_work(numbered, form):
    X, answers = numbered
    assert_same_fit(quick().fit(form(X), answers), quick().fit(X, answers))


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (lambda X: {"a": X, "b": X}, "default module takes one array.*hstack"),
        (lambda X: {"a": X, "b": X[1:]}, "'a', 'b'.*one row per task"),
        (lambda X: {"ids": [[1], [1, 2]] * 45}, "'ids'.*padding=True"),
        (lambda X: {"text": ["a"] * 90}, "inputs of type str"),
        (lambda X: [X, X], "list of 2 arrays.*hstack"),
        (lambda X: (X, X[:, :2]), "tuple of 2 arrays"),
        (lambda X: [torch.tensor(X)] * 2, "list of 2 arrays"),
        (lambda X: Dataset([X, X]), "inputs of type list"),
        (DataLoader, "DataLoader.*X.dataset"),
        (lambda X: nn.utils.rnn.pack_sequence([torch.tensor(X)]), "PackedSequence"),
        (lambda X: pd.DataFrame({"a": 1, "city": ["Oslo"] * 90}), "columns 'city' do"),
        (
            lambda X: pd.DataFrame({"a": X[:, 0], "kind": "b"}).astype("category"),
            "columns 'kind' do not.*OneHotEncoder",
        ),
        (
            lambda X: pd.DataFrame({"a": X[:, 0], "day": pd.Timestamp(2024, 1, 1)}),
            "columns 'day' do not",
        ),
        (lambda X: np.array([[1, "a"]] * 90, dtype=object), "columns 1 do not"),
        (lambda X: [[1, "a"]] * 90, "columns 1 do not"),
        (lambda X: pd.Series(["a text"] * 90, name="text"), "'text'.*TextEncoder"),
        (lambda X: ["a text"] * 90, "TextEncoder"),
    ],
)
def test_other_inputs_are_named(numbered, form, message):
    X, answers = numbered
    for y in (answers, CrowdLabels(answers, range(90))):
        with pytest.raises(ValueError, match=message):
            quick().fit(form(X), y)


class TwoInputs(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, last, first, mask):
        assert mask.dtype == torch.bool
        return self.layer(torch.column_stack([first, last]))


@pytest.mark.parametrize("form", [dict, lambda X: SliceDict(**X), Dataset])
def test_dict_of_inputs_arrives_as_keywords(numbered, form):
    X, answers = numbered
    layer = zero_linear(4, 3)
    parts = form({"first": X[:, :3], "last": X[:, 3], "mask": X > 0})
    est, expected = quick(TwoInputs(layer)), quick(layer).fit(X, answers)
    kept, labels = est.fit_resample(parts, answers)
    assert_same_fit(est, expected, atol=1e-6)
    assert_array_equal(est.predict(kept), expected.predict(X)[est.kept_])
    assert_array_equal(est.classes_[est.net_.predict(parts)], expected.predict(X))
    assert_array_equal(labels, expected.labels_[est.kept_])
    assert_same_fit(est.with_alpha(0, parts), expected.with_alpha(0, X), atol=1e-6)
    with pytest.raises(ValueError, match="not the X that fit received"):
        est.with_alpha(0, form({"first": X[:, :3], "last": -X[:, 3], "mask": X > 0}))


def test_text_is_named_at_prediction_too(named):
    X, answers = named
    with pytest.raises(ValueError, match="columns 'b' do not"):
        quick().fit(X, answers).predict(X.assign(b="n/a"))


def test_dict_of_inputs_in_folds_and_loader_workers(numbered):
    X, answers = numbered
    layer = zero_linear(4, 3)
    params = {"aggregation": "posterior", "alpha": "auto", "lr": 0.05, "max_epochs": 3}
    parts = {"first": X[:, :3], "last": X[:, 3], "mask": X > 0}
    est = quick(TwoInputs(layer), **params).fit(parts, answers)
    assert_same_fit(est, quick(layer, **params).fit(X, answers))
    est = quick(TwoInputs(layer)).set_params(iterator_train__num_workers=1)
    assert_same_fit(est.fit(parts, answers), quick(layer).fit(X, answers))
    parts["last"] = np.where(np.arange(90) == 7, np.nan, X[:, 3])
    with pytest.raises(ValueError, match="NaN or infinity in the rows 7"):
        est.fit(parts, answers)
