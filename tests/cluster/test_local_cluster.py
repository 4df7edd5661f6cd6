"""Fits on two Dask workers, each a process on this machine."""

import logging
import time

import dask
import dask.dataframe as dd
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, futures_of, wait
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from waum_sklearn import Consensus, DawidSkene
from waum_sklearn._dask._shards import DaskShards
from waum_sklearn._label_models import _em
from waum_sklearn._label_models._consensus import _fit
from waum_sklearn.datasets import make_crowd

ANSWERS = make_crowd(np.arange(2_000) % 3, answers_per_task=3, random_state=0)
FRAME = dd.from_pandas(ANSWERS.sample(frac=1, random_state=0), 2, sort=False)
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "threads_per_worker": 1,
}


@pytest.fixture(scope="module")
def client():
    with LocalCluster(n_workers=2, **LOOPBACK) as cluster, Client(cluster) as client:
        yield client


def at_each_iteration(monkeypatch, act):
    """Call `act` with the posteriors whose counts the M step is about to add up."""
    total, seen = DaskShards.total, []

    def watched(self, function, *args):
        if function is _em._count:
            seen.append(act(len(seen), *args))
        return total(self, function, *args)

    monkeypatch.setattr(DaskShards, "total", watched)
    return seen


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
@pytest.mark.parametrize("model", [DawidSkene(tol=0.02), Consensus()])
def test_killing_a_worker_changes_no_result(client, monkeypatch, model):
    monkeypatch.setattr(_fit, "_TOL", 1e-4)
    in_memory = clone(model).fit(ANSWERS)
    with dask.config.set(scheduler="synchronous"):
        calm = clone(model).fit(FRAME).probas_

    def kill_a_holder(step, posteriors):
        if step == 2:
            holders = client.who_has(futures_of(posteriors.values[0]))
            address = next(iter(holders.values()))[0]
            (worker,) = (
                w
                for w in client.cluster.workers.values()
                if w.worker_address == address
            )
            psutil.Process(worker.pid).kill()
            return address

    seen = at_each_iteration(monkeypatch, kill_a_holder)
    client.wait_for_workers(2)
    fitted = clone(model).fit(FRAME)
    assert seen[2] not in client.nthreads()
    assert_array_equal(fitted.probas_, calm)
    assert_array_equal(fitted.task_report()["label"].compute(), in_memory.labels_)


def test_iterations_leave_nothing_behind(client, monkeypatch):
    def scheduled():
        return client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))

    def look(step, posteriors):
        wait(posteriors.values)
        if step == 7:
            earlier = set().union(*seen[2:7]) - seen[1]
            assert len(earlier) >= 5 * FRAME.npartitions
            # Dask forgets a task some time after its last holder has let go.
            deadline = time.monotonic() + 30
            while (left := earlier & scheduled()) and time.monotonic() < deadline:
                time.sleep(0.01)
            assert not left
        return scheduled()

    seen = at_each_iteration(monkeypatch, look)
    with pytest.warns(ConvergenceWarning):
        DawidSkene(max_iter=8, tol=0).fit(FRAME)
    assert len(seen) >= 8


def test_dask_knows_the_size_of_a_shard(client):
    shards = DaskShards(FRAME.to_delayed()).map(lambda _: {"a": [np.ones(10**5)]})
    shards.gather(len)
    sizes = client.nbytes([value.key for value in shards.values], summary=False)
    assert list(sizes.values()) == pytest.approx([8e5] * 2, rel=0.01)


def test_a_fit_logs_no_warning(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
    with Client(processes=False, protocol="tcp", n_workers=1, **LOOPBACK):
        Consensus().fit(FRAME, audit={0: 0, 1: 1})
    assert "Sizeof calculation" not in caplog.text


def test_results_of_a_closed_cluster_name_the_cure():
    with Client(processes=False, protocol="tcp", n_workers=1, **LOOPBACK):
        model = DawidSkene(tol=1).fit(FRAME)
    assert model.predict_proba(ANSWERS[:3]).shape == (1, 3)
    with pytest.raises(RuntimeError, match="before you close"):
        _ = model.labels_
