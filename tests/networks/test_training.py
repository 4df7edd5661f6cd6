"""Kinds of features, users' modules, and skorch's own extensions."""

import os
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_same_fit, needs_gpu, quick
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import (
    Callback,
    EarlyStopping,
    EpochScoring,
    GradientNormClipping,
    LRScheduler,
)
from skorch.dataset import Dataset, ValidSplit
from skorch.helper import predefined_split
from torch import nn

from waum_sklearn.datasets import make_crowd


class Spy(nn.Module):
    def __init__(self, n_features, n_classes, dtype=torch.float32):
        super().__init__()
        self.layer = nn.Linear(n_features, n_classes, dtype=dtype)
        self.seen = []

    def forward(self, X):
        self.seen.append((X.dtype, len(X)))
        return self.layer(X.to(self.layer.weight.dtype))


@pytest.fixture
def counts(numbered):
    """Small whole numbers, which every type holds exactly, with many zeros."""
    X, answers = numbered
    return np.column_stack([X.clip(0).round(), np.zeros(90)]), answers


@pytest.mark.parametrize(
    "container",
    [
        *(
            lambda X, dtype=dtype: X.astype(dtype)
            for dtype in ["f2", "f4", ">f8", "longdouble", "i1", "i8", "u1", "u2", "u8"]
        ),
        np.asfortranarray,
        lambda X: X.reshape(90, 5, 1),
        lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "float32"}),
        sparse.csr_matrix,
        sparse.csc_array,
        lambda X: sparse.coo_array(X.astype(int)),
        lambda X: torch.tensor(X, requires_grad=True),
        lambda X: torch.tensor(X, dtype=torch.bfloat16),
        lambda X: torch.tensor(X).to_sparse(),
    ],
)
def test_every_container_gives_the_same_fit(counts, container):
    X, answers = counts
    est, expected = quick().fit(container(X), answers), quick().fit(X, answers)
    assert_same_fit(est, expected)
    assert_allclose(
        est.predict_proba(container(X)), expected.predict_proba(X), atol=1e-5
    )


def test_default_module_ignores_the_units_of_the_features(numbered):
    X, answers = numbered
    unscaled = X * [1e-9, 1, 1e3, 1e9] + [0, 1.7e9, -5, 0]
    assert_same_fit(quick().fit(unscaled, answers), quick().fit(X, answers), atol=1e-4)


@pytest.mark.parametrize("module", [None, Spy])
def test_sparse_matrix_is_never_densified_whole(module):
    truth = np.arange(2_000) % 2
    X = sparse.csr_array((np.ones(2_000), (range(2_000), truth)), shape=(2_000, 50_000))
    tracemalloc.start()
    est = quick(module, lr=0.05, max_epochs=2).fit(X, truth)
    assert_array_equal(est.predict(X), truth)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000 * 50_000 * 8 / 5


@pytest.mark.parametrize(
    ("given", "own", "received"),
    [
        ("float64", torch.float32, torch.float32),
        ("float16", torch.float64, torch.float64),
        ("uint8", torch.float32, torch.uint8),
        ("int64", torch.float32, torch.int64),
    ],
)
@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_floats_take_the_type_of_the_module_and_integers_stay(
    counts, given, own, received
):
    X, answers = counts
    est = quick(Spy).set_params(module__dtype=own).fit(X.astype(given), answers)
    assert {dtype for dtype, _ in est.net_.module_.seen} == {received}


@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_nullable_integers_stay_integers(counts):
    X, answers = counts
    est = quick(nn.EmbeddingBag(20, 3)).fit(pd.DataFrame(X).astype("Int64"), answers)
    assert_same_fit(est, quick(est.module).fit(X.astype(int), answers))


def test_integers_that_a_module_cannot_take_get_a_hint(counts):
    X, answers = counts
    with pytest.raises(RuntimeError, match="X.astype"):
        quick(nn.Linear(5, 3)).fit(X.astype(int), answers)


def test_small_cnn():
    def cnn(n_classes):
        return nn.Sequential(
            nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, n_classes)
        )

    X, truth = load_digits(return_X_y=True)
    images = X.reshape(-1, 1, 8, 8) / 16
    est = quick(cnn, lr=0.01, max_epochs=8, alpha=0.01)
    est.fit(images[:1_000], make_crowd(truth[:1_000], random_state=0))
    assert est.score(images[1_000:], truth[1_000:]) > 0.85


@pytest.mark.parametrize(
    ("batch_by", "batch_size", "sizes"),
    [("task", 89, [89, 1]), ("answer", 269, [269, 1]), ("task", -1, [90])],
)
def test_batches_and_a_last_batch_of_one_row(named, batch_by, batch_size, sizes):
    est = quick(Spy, batch_by=batch_by, batch_size=batch_size, train_final=False)
    assert [size for _, size in est.fit(*named).net_.module_.seen] == sizes * 4


@pytest.mark.parametrize("batch_by", ["task", "answer"])
def test_last_row_joins_the_batch_before_it_under_batch_norm(named, batch_by):
    def fit(batch_size):
        module = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 3))
        nn.init.ones_(module[1].weight)
        nn.init.zeros_(module[1].bias)
        est = quick(module, alpha=0, batch_by=batch_by, batch_size=batch_size)
        return est.set_params(final_params__batch_size=89).fit(*named)

    assert_same_fit(fit(89 if batch_by == "task" else 269), fit(-1), atol=0)


def test_schedulers_callbacks_and_optimizer_settings(named):
    callbacks = [
        LRScheduler("StepLR", step_size=1, gamma=0.5),
        GradientNormClipping(1.0),
        ("agreement", EpochScoring("accuracy", on_train=True)),
    ]
    est = quick(lr=0.08, net_params={"callbacks": callbacks, "optimizer__eps": 1e-3})
    for train_final in (False, True):
        net = est.set_params(train_final=train_final).fit(*named).net_
        assert_allclose(net.history[:, "event_lr"], [0.08, 0.04, 0.02, 0.01])
        assert net.history[-1, "accuracy"] > 0.6
        assert net.optimizer_.defaults["eps"] == 1e-3
    assert not hasattr(callbacks[0], "lr_scheduler_")


def test_final_params_change_only_the_final_network(named):
    est = quick(final_params={"max_epochs": 7, "optimizer": torch.optim.LBFGS})
    est.set_params(optimizer__eps=1e-8).fit(*named)
    assert len(est.net_.history) == 7
    assert isinstance(est.net_.optimizer_, torch.optim.LBFGS)
    assert_same_fit(est, quick().fit(*named), atol=0)


def test_aum_averages_over_the_epochs_that_ran(named):
    stop = EarlyStopping("train_loss", patience=2, threshold=10, threshold_mode="abs")
    stopped = quick(max_epochs=50, net_params={"callbacks": [stop]}).fit(*named)
    assert_same_fit(stopped, quick(max_epochs=3).fit(*named), atol=0)


def test_validation_split_scores_every_task_and_says_how(named):
    with pytest.warns(UserWarning, match="train_split.*final_params") as caught:
        est = quick(net_params={"train_split": ValidSplit(3, stratified=True)}).fit(
            *named
        )
    assert caught[0].filename == __file__
    held_out = slice(30)
    assert (
        np.corrcoef(est.waum_[held_out], quick().fit(*named).waum_[held_out])[0, 1]
        > 0.5
    )
    assert est.net_.history[-1, "valid_acc"] > 0.6


def test_splits_that_would_leave_tasks_unscored_are_refused(named):
    partial = ValidSplit(ShuffleSplit(1, train_size=0.5, test_size=0.2))
    with (
        pytest.warns(UserWarning, match="train_split"),
        pytest.raises(ValueError, match="no margin"),
    ):
        quick(net_params={"train_split": partial}).fit(*named)
    foreign = predefined_split(Dataset(np.ones((2, 4)), np.arange(2)))
    with pytest.raises(ValueError, match="must split the training data"):
        quick(final_params={"train_split": foreign}).fit(*named)


def test_ctrl_c_is_not_swallowed(named):
    class Interrupt(Callback):
        def on_batch_end(self, net, **kwargs):
            raise KeyboardInterrupt

    est = quick(final_params={"callbacks": [Interrupt()]})
    with pytest.raises(KeyboardInterrupt):
        est.fit(*named)
    with pytest.raises(NotFittedError):
        est.predict()


def test_verbose(named, capsys):
    pickle.dumps(quick(verbose=1).fit(*named))
    bars = capsys.readouterr().err
    assert "Margins: 100%" in bars
    assert "Final network: 100%" in bars
    quick(verbose=2).fit(*named)
    assert "train_loss" in capsys.readouterr().out


def test_silent_fit_takes_settings_of_the_epoch_table(named):
    est = quick(net_params={"callbacks__print_log__floatfmt": ".2f"}).fit(*named)
    assert dict(est.net_.callbacks_)["print_log"].floatfmt == ".2f"


def test_fitted_net_refuses_further_training(numbered):
    X, answers = numbered
    with pytest.raises(ValueError, match="only predicts.*WAUMAggregator"):
        quick().fit(X, answers).net_.partial_fit(X, np.arange(90) % 3)


def test_model_that_names_a_gpu_predicts_wherever_it_is(named):
    X, answers = named
    est = quick().fit(X, answers)
    expected = est.predict_proba(X)
    assert_allclose(est.set_params(device="cuda").predict_proba(X), expected)


@needs_gpu
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_gpu_gives_the_result_of_the_cpu(numbered, container):
    X, answers = numbered
    on_gpu, on_cpu = (
        quick(device=device).set_params(module__dropout=0).fit(container(X), answers)
        for device in ("cuda", "cpu")
    )
    assert_same_fit(on_gpu, on_cpu, atol=1e-3)


@needs_gpu
def test_model_fitted_on_a_gpu_loads_without_one(numbered):
    X, answers = numbered
    est = quick(nn.Linear(4, 3).cuda(), device="cuda").fit(X, answers)
    script = (
        "import pickle, sys; e, X = pickle.load(sys.stdin.buffer); print(*e.predict(X))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps((est, X)),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    assert_array_equal(printed.decode().split(), est.predict(X))


def test_early_stopping_without_a_split_is_refused_before_training(named):
    with pytest.raises(ValueError, match="monitors 'valid_loss'.*ValidSplit"):
        quick(final_params={"callbacks": [EarlyStopping()]}).fit(*named)


def test_final_log_softmax_changes_nothing_and_softmax_is_refused(numbered):
    layer = nn.Linear(4, 3)
    expected = quick(layer).fit(*numbered)
    est = quick(nn.Sequential(layer, nn.LogSoftmax(dim=1))).fit(*numbered)
    assert_same_fit(est, expected)
    assert_allclose(*(e.predict_proba(numbered[0]) for e in (est, expected)), atol=1e-5)
    with pytest.raises(ValueError, match="Remove its final softmax"):
        quick(nn.Sequential(layer, nn.Softmax(dim=1))).fit(*numbered)


def test_float64_transformer_ahead_of_a_float32_instance_fitted_twice(numbered):
    layer = nn.Linear(4, 3)
    initial = layer.weight.detach().clone()
    pipeline = make_pipeline(StandardScaler(), quick(layer))
    first = pipeline.fit(*numbered)[-1].waum_
    assert pipeline[0].transform(numbered[0]).dtype == np.float64
    assert_array_equal(pipeline.fit(*numbered)[-1].waum_, first)
    assert torch.equal(layer.weight, initial)
