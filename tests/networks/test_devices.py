"""torch's global defaults, and GPUs as far as they can be imitated."""

import pickle
from collections import namedtuple
from functools import partial

import numpy as np
import pytest
import torch
from helpers import assert_same_fit, needs_gpu, quick
from numpy.testing import assert_allclose
from scipy import sparse
from torch import nn
from torch.utils.data import TensorDataset
from torch_defaults import default_of_torch

from waum_sklearn import CrowdLabels
from waum_sklearn._networks import _inputs
from waum_sklearn._utils._devices import resolve_device

Pair = namedtuple("Pair", "name tensor")


def test_gpu_with_an_old_driver_is_not_used(numbered, monkeypatch):
    expected = quick().fit(*numbered)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    est = quick(device="auto").fit(*numbered)
    assert_allclose(*(e.predict_proba(numbered[0]) for e in (est, expected)))
    with pytest.raises(ValueError, match="a CUDA device that is here"):
        quick(device="cuda").fit(*numbered)


def test_gpu_that_torch_has_no_kernels_for_is_not_used(monkeypatch):
    def fail(*args, **kwargs):
        raise RuntimeError("CUDA error: no kernel image is available for execution")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    assert resolve_device("auto") == torch.device("cpu")


@needs_gpu
def test_auto_takes_a_gpu_that_works():
    assert resolve_device("auto").type == "cuda"


def test_cudnn_is_deterministic_only_while_training(numbered, monkeypatch):
    cudnn, seen = torch.backends.cudnn, set()
    monkeypatch.setattr(cudnn, "benchmark", True)
    layer = nn.Linear(4, 3)
    layer.register_forward_hook(
        lambda *_: seen.add((cudnn.deterministic, cudnn.benchmark))
    )
    quick(layer).fit(*numbered)
    assert seen == {(True, False)}
    assert (cudnn.deterministic, cudnn.benchmark) == (False, True)


@needs_gpu
def test_with_alpha_equals_a_fresh_fit_of_convolutions_on_a_gpu(numbered, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    y = CrowdLabels(numbered[1], range(90))
    X = np.random.default_rng(0).normal(size=(90, 3, 32, 32)).astype(np.float32)
    X += numbered[0][:, :3, None, None] / 10
    layers = nn.Conv2d(3, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 3), nn.Flatten()
    cnn = nn.Sequential(*layers, nn.Linear(64 * 28 * 28, 3))
    est = quick(cnn, device="cuda", lr=1e-4).fit(X, y).with_alpha(0.2, X)
    fresh = quick(cnn, device="cuda", lr=1e-4, alpha=0.2).fit(X, y)
    assert_same_fit(est, fresh, atol=0)
    assert_allclose(est.predict_proba(X), fresh.predict_proba(X), rtol=0, atol=1e-6)


@pytest.mark.parametrize("default", [torch.float64, torch.bfloat16, "meta"])
@pytest.mark.parametrize(
    "container", [np.array, sparse.csr_array, lambda X: TensorDataset(torch.tensor(X))]
)
def test_defaults_of_torch_change_nothing(numbered, default, container):
    X, y = container(numbered[0]), CrowdLabels(numbered[1], range(90))
    expected = quick().fit(X, y)
    with default_of_torch(default):
        est = pickle.loads(pickle.dumps(quick().fit(X, y)))
        probas = est.predict_proba(X), est.net_.predict_proba(X)
    assert_same_fit(est, expected, atol=0)
    assert_allclose(probas, [expected.predict_proba(X)] * 2)


@pytest.mark.parametrize("default", [torch.float64, "meta"])
def test_own_module_and_posterior_under_defaults_of_torch(numbered, default):
    est = quick(partial(nn.Linear, 4, 3), aggregation="posterior", lr=0.2, max_epochs=9)
    with default_of_torch(default):
        predicted = est.fit(*numbered).predict(numbered[0])
    assert np.mean(predicted == est.labels_) > 0.8


def test_features_reach_the_device_once_for_all_networks(numbered, monkeypatch):
    uploads, on_device = [], _inputs._on_device
    monkeypatch.setattr(
        _inputs, "_on_device", lambda *X: uploads.append(X) or on_device(*X)
    )
    est = quick(aggregation="posterior", alpha="auto", stacked=False, max_epochs=12)
    est.fit(*numbered)
    assert est.feature_weight_ > 0
    assert len(uploads) == 1


class OnGpu(torch.Tensor):
    is_cpu = False

    def cpu(self):
        return self.as_subclass(torch.Tensor)


class Keeps(nn.Linear):
    def __init__(self, extra):
        super().__init__(4, 3)
        self.extra = extra


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tensor: tensor,
        lambda tensor: [tensor],
        lambda tensor: ({"deep": [Pair("a", tensor)]},),
        lambda tensor: partial(torch.add, other=tensor),
        Keeps,
    ],
)
def test_no_tensor_stays_on_the_gpu_in_a_stored_model(numbered, wrap):
    extra = wrap(torch.ones(3).as_subclass(OnGpu))
    est = quick(Keeps, net_params={"module__extra": extra}).fit(*numbered)
    stored = pickle.dumps(est)
    assert b"OnGpu" not in stored
    assert type(pickle.loads(stored).net_params["module__extra"]) is not OnGpu
    assert b"OnGpu" in pickle.dumps(est.net_params)
