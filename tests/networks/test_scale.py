"""Features that are not in memory, problems that are too large, and clusters."""

import multiprocessing
import os
import tracemalloc
from unittest import mock

import joblib
import numpy as np
import pytest
import torch
from helpers import assert_same_fit, quick
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.model_selection import GridSearchCV, cross_val_score
from skorch.callbacks import Callback
from skorch.helper import SliceDataset
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils.data import (
    ChainDataset,
    Dataset,
    Subset,
    TensorDataset,
    get_worker_info,
)

from waum_sklearn import CrowdLabels, DawidSkene
from waum_sklearn._data import _counts
from waum_sklearn._networks import _batches
from waum_sklearn._utils import _arrays
from waum_sklearn.datasets import make_crowd


class Items(Dataset):
    def __init__(self, read, length=90):
        self.read, self.length, self.n_reads = read, length, 0

    def __len__(self):
        return self.length

    def __getitem__(self, i):
        self.n_reads += 1
        return self.read(i)


@pytest.fixture
def crowd(numbered):
    X, answers = numbered
    return X, CrowdLabels(answers, range(90))


@pytest.mark.parametrize("order", "CF")
def test_read_only_memmap_is_never_copied_whole(tmp_path, order):
    truth = np.arange(10_000) % 3
    X = np.random.default_rng(0).random((10_000, 2_000), np.float32)
    X[:, :200] += truth[:, None]
    np.save(tmp_path / "X.npy", np.asarray(X, order=order))
    on_disk = np.load(tmp_path / "X.npy", mmap_mode="r")
    y = CrowdLabels(make_crowd(truth[:2_000], random_state=0), range(10_000))
    expected = quick(max_epochs=1).fit(X, y)

    tracemalloc.start()
    est = quick(max_epochs=1).fit(on_disk, y)
    est.with_alpha(0, on_disk).predict(on_disk, answers=y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_same_fit(est, expected)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda X: Items(lambda i: X[i]),
        lambda X: Items(lambda i: (torch.tensor(X[i]), "ignored")),
        lambda X: Subset(
            TensorDataset(torch.tensor(X[::-1].copy())), range(89, -1, -1)
        ),
        lambda X: SliceDataset(Items(lambda i: torch.tensor(X[i]))),
    ],
)
def test_dataset_gives_the_fit_and_the_search_of_an_array(crowd, wrap):
    X, y = crowd
    searches = [
        GridSearchCV(quick(), {"alpha": [0, 0.1]}, cv=2, error_score="raise").fit(x, y)
        for x in (X, wrap(X))
    ]
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches))
    expected, est = (search.best_estimator_ for search in searches)
    assert_same_fit(est, expected)
    assert_allclose(est.predict_proba(wrap(X)), expected.predict_proba(X))


@pytest.mark.parametrize("persistent", [False, True])
def test_loader_workers_read_the_image_files(tmp_path, crowd, persistent):
    X, y = crowd
    pixels = (10 * X + 128).astype(np.uint8).reshape(90, 2, 2)
    for i, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{i}.png")
    files = Items(lambda i: (np.array(Image.open(tmp_path / f"{i}.png")) / 255, -1))
    est = quick(max_epochs=2).set_params(
        iterator_train__num_workers=2, iterator_train__persistent_workers=persistent
    )
    assert_same_fit(est.fit(files, y), quick(max_epochs=2).fit(pixels / 255, y))
    n_reads = files.n_reads
    est.set_params(
        iterator_train__num_workers=0, iterator_train__persistent_workers=False
    )
    est.fit(files, y)
    assert files.n_reads - n_reads == n_reads + 2 * (90 + 81)


def test_large_dataset_is_only_sampled_outside_training():
    truth = np.arange(5_000) % 2
    X = Items(lambda i: np.float32([truth[i], i % 7]), 5_000)
    est = quick(alpha=0, max_epochs=1, train_final=False).fit(X, truth)
    assert X.n_reads < 1.5 * 5_000
    assert est.score(X, truth) == 1


def test_column_that_is_constant_in_a_sample_is_measured_in_full():
    truth = np.arange(1_024) % 2
    X = np.column_stack([truth, 1e6 * np.eye(1_024)[:, :20], np.ones(1_024)])
    est, expected = (
        quick(alpha=0, max_epochs=2).fit(x, truth)
        for x in (Items(X.__getitem__, 1_024), X)
    )
    assert_same_fit(est, expected)
    assert_allclose(est.predict_proba(X), expected.predict_proba(X))


def test_nan_is_named_in_any_row_of_a_dataset():
    truth = np.arange(2_000) % 2
    X = Items(lambda i: np.float32([truth[i], np.nan if i == 1_001 else i]), 2_000)
    with pytest.raises(ValueError, match="NaN or infinity in the rows 1001"):
        quick(nn.Linear(2, 2)).fit(X, truth)


def test_dataset_with_random_transforms(crowd):
    X, y = crowd
    noisy = Items(lambda i: torch.tensor(X[i]) + 0.1 * torch.randn(4))
    est = quick()
    X_kept, labels = est.fit_resample(noisy, y)
    assert X_kept.indices == np.flatnonzero(est.kept_).tolist()
    assert_array_equal(labels, est.labels_[est.kept_])
    assert_same_fit(est.with_alpha(0, noisy), quick(alpha=0).fit(noisy, y))
    with pytest.raises(ValueError, match="not the X that fit received"):
        est.with_alpha(0, Subset(noisy, range(89, -1, -1)))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (Items(lambda i: (Image.new("L", (2, 2)), 0)), "type Image.*add a transform"),
        (Items(lambda i: torch.zeros(1 + i % 2)), r"\(1,\) and \(2,\). Resize"),
        (Items(print, 0), "empty Dataset"),
        (Items(lambda i: torch.zeros(1), 80), "inconsistent numbers of samples"),
        (ChainDataset([]), "no fixed positions"),
    ],
)
def test_bad_dataset(crowd, X, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X, crowd[1])


@pytest.mark.parametrize(
    ("n_tasks", "n_classes", "size"), [(20_000, 20_000, 51.2), (400_000, 4_000, 103.4)]
)
def test_problem_that_cannot_fit_is_refused_with_its_size(n_tasks, n_classes, size):
    labels = (np.arange(n_tasks) % n_classes).astype(str)
    with pytest.raises(ValueError, match=f"about {size} GB.*free text"):
        quick().fit(np.zeros((n_tasks, 1)), labels)


@pytest.mark.filterwarnings("ignore:The features carry no signal")
@pytest.mark.parametrize("aggregation", ["weighted", "posterior"])
def test_small_blocks_and_factorised_counts_change_nothing(
    numbered, monkeypatch, aggregation
):
    X, answers = numbered
    answers["worker"] += (answers["task"] % 9).astype(str)  # more pairs than tasks
    expected = quick(aggregation=aggregation, batch_size=8, max_epochs=2).fit(
        X, answers
    )
    monkeypatch.setattr(_counts, "BLOCK_VALUES", 1)
    monkeypatch.setattr(_arrays.row_blocks, "__defaults__", (50,))
    monkeypatch.setattr(_batches, "_TARGET_VALUES", 50)
    est = quick(aggregation=aggregation, batch_size=8, max_epochs=2).fit(X, answers)
    assert_same_fit(est, expected)
    actual, wanted = (e.worker_report().select_dtypes(float) for e in (est, expected))
    assert_allclose(actual, wanted, atol=1e-5)


def test_memory_follows_the_tasks_when_answers_and_classes_are_many():
    answers = make_crowd(
        np.arange(1_000) % 300, n_workers=1_000, answers_per_task=30, random_state=0
    )
    tracemalloc.start()
    DawidSkene(tol=1).fit(answers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(answers) * 300 * 8 / 2


class EachBatch(Callback):
    def on_batch_end(self, net, **kwargs):
        net.history.record_batch("seen", True)


@pytest.mark.parametrize("optimizer", [None, torch.optim.LBFGS])
def test_lean_loop_equals_that_of_skorch(numbered, optimizer):
    lean = quick(optimizer=optimizer, max_epochs=2).fit(*numbered)
    full = quick(optimizer=optimizer, max_epochs=2).set_params(callbacks=[EachBatch()])
    assert_same_fit(lean, full.fit(*numbered))
    assert all(full.net_.history[-1, "batches", :, "seen"])
    assert_allclose(*(est.net_.history[:, "train_loss"] for est in (lean, full)))


def test_no_step_reads_a_value_back_from_the_device(numbered):
    class CountReads(TorchFunctionMode):
        n_reads = 0

        def __torch_function__(self, func, types, args=(), kwargs=None):
            names = {
                "item",
                "tolist",
                "numpy",
                "cpu",
                "__bool__",
                "__float__",
                "nonzero",
            }
            self.n_reads += getattr(func, "__name__", "") in names
            return func(*args, **kwargs or {})

    def n_reads(batch_size, **params):
        with CountReads() as mode:
            quick(nn.Linear(4, 3), batch_size=batch_size, **params).fit(*numbered)
        return mode.n_reads

    assert n_reads(5) == n_reads(45)
    assert n_reads(5, net_params={"callbacks": [EachBatch()]}) > n_reads(5) + 100


@pytest.mark.filterwarnings("ignore:The features carry no signal")
def test_dask_cluster_gives_the_results_of_a_serial_run(crowd):
    distributed = pytest.importorskip("distributed")
    X, y = crowd

    def run(n_jobs):
        search = GridSearchCV(quick(), {"alpha": [0, 0.1]}, cv=2, n_jobs=n_jobs)
        est = quick(aggregation="posterior", lr=0.03, n_jobs=n_jobs)
        return search.fit(X, y).cv_results_["mean_test_score"], est.fit(X, y)

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        with joblib.parallel_config(backend="dask"):
            scores, est = run(n_jobs=-1)
        workers = client.run(
            lambda dask_worker: (
                os.getpid(),
                torch.get_num_threads(),
                dask_worker.state.executed_count,
            )
        )
    pids, n_threads, n_jobs_run = zip(*workers.values(), strict=True)
    assert len({*pids, os.getpid()}) == 3
    assert n_threads == (1, 1)
    assert min(n_jobs_run) > 0
    serial_scores, serial = run(n_jobs=None)
    assert_allclose(scores, serial_scores)
    assert_same_fit(est, serial)


@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_loader_workers_inside_parallel_jobs(crowd):
    X, y = crowd
    est = quick(max_epochs=1).set_params(iterator_train__num_workers=1)
    on_disk = SliceDataset(TensorDataset(torch.tensor(X)))
    scores = cross_val_score(est, on_disk, y, cv=2, n_jobs=2, error_score="raise")
    assert_allclose(scores, cross_val_score(est, X, y, cv=2))


@pytest.mark.parametrize("chosen_by", ["platform", "user"])
def test_spawned_loader_workers_inside_parallel_jobs(crowd, chosen_by):
    X, y = crowd

    class FromNotebook(Dataset):
        factor = 0

        def __len__(self):
            return len(X)

        def __getitem__(self, i):
            return X[i] * (self.factor if get_worker_info() else 1)

    def start(worker):
        get_worker_info().dataset.factor = 1

    def fit():
        methods = ["spawn"] if chosen_by == "platform" else ["fork", "spawn"]
        with mock.patch("multiprocessing.get_all_start_methods", return_value=methods):
            return est.fit(FromNotebook(), y), multiprocessing.get_start_method()

    est = quick(max_epochs=1, train_final=False).set_params(
        iterator_train__num_workers=1,
        iterator_train__worker_init_fn=start,
        iterator_train__multiprocessing_context="spawn"
        if chosen_by == "user"
        else None,
    )
    ((fitted, method),) = joblib.Parallel(2)([joblib.delayed(fit)()])
    assert_same_fit(fitted, quick(max_epochs=1, train_final=False).fit(X, y))
    assert method == "loky"


def test_loader_workers_in_a_daemon_are_refused(crowd, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    est = quick().set_params(iterator_train__num_workers=1)
    with pytest.raises(ValueError, match="Dask worker.*num_workers=0"):
        est.fit(TensorDataset(torch.tensor(crowd[0])), crowd[1])
