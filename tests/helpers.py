import io
import pickle

import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import waum_sklearn
from waum_sklearn import WAUMAggregator

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def quick(module=None, **params):
    defaults = {"alpha": 0.1, "max_epochs": 4, "random_state": 0, "device": "cpu"}
    return WAUMAggregator(module, **defaults | params)


def zero_linear(n_features, n_classes):
    layer = nn.Linear(n_features, n_classes)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def table(*rows):
    return pd.DataFrame(rows, columns=["task", "worker", "label"])


def with_rows(answers, *rows):
    return pd.concat([answers, table(*rows)], ignore_index=True)


def assert_same_fit(actual, expected, atol=1e-5):
    assert_allclose(actual.waum_, expected.waum_, atol=atol, rtol=0)
    assert_array_equal(actual.pruned_, expected.pruned_)
    assert_allclose(actual.probas_, expected.probas_, atol=atol, rtol=0)


def reload_with_names(value):
    """Give a pickled copy of `value`, and the classes and functions that it named."""

    def blank(path):
        names.add(f"waum_sklearn.{path}")
        return waum_sklearn._blank_instance(path)

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            if (module, name) == ("waum_sklearn", "_blank_instance"):
                return blank
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    names = set()
    copy = Listing(io.BytesIO(pickle.dumps(value))).load()
    return copy, names
