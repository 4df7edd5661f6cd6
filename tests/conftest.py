import hashlib
import os
import shutil
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pytest
import torch
from command_helpers import write_inputs
from sklearn.datasets import make_blobs
from threadpoolctl import threadpool_limits

from waum_sklearn.datasets import _real, make_crowd

SHARED = Path(__file__).parents[2] / "shared"

# The fits here are too small to gain from threads, and the tests run in parallel.
torch.set_num_threads(1)
threadpool_limits(1)
os.environ.setdefault("OMP_NUM_THREADS", "1")  # for subprocesses


@pytest.fixture(autouse=True)
def same_initial_weights():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("the folder ../shared, with the real data, is absent")
    return SHARED


@pytest.fixture(scope="session")
def load_set(shared):
    def load(name):
        """Give the tasks, their features and the answers of a real set."""
        folder = shared / "data" / name
        tasks = pd.read_csv(folder / "tasks.csv", index_col="task")
        X = pd.DataFrame(np.load(folder / "features.npy"), index=tasks.index)
        return tasks, X, pd.read_csv(folder / "answers.csv")

    return load


@pytest.fixture
def served_crowds(shared, tmp_path, monkeypatch):
    """Serve a copy of the sources on loopback, in place of their own addresses."""
    root = shutil.copytree(
        shared / "sources", tmp_path / "served", copy_function=shutil.copyfile
    )
    # The music answers are those of the source, with other ids for the workers.
    music = (shared / "exports" / "mturk_music_trimmed_columns.csv").read_bytes()
    (root / "music").chmod(0o700)
    (root / "music" / "mturk_answers.csv").write_bytes(music)
    hashes = _real._SOURCES["music"]["sha256"]
    monkeypatch.setitem(hashes, "mturk_answers.csv", hashlib.sha256(music).hexdigest())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "home"))
    handler = partial(SimpleHTTPRequestHandler, directory=root)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        for name, source in _real._SOURCES.items():
            folder = f"http://127.0.0.1:{server.server_port}/{name}"
            monkeypatch.setitem(source, "folder", folder)
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield root
        server.shutdown()


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    """Work in a folder of inputs for the command."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_inputs()


@pytest.fixture
def numbered():
    """An array of 90 tasks, and 3 answers each under the ids 0 to 89."""
    X, truth = make_blobs(90, n_features=4, cluster_std=1.5, random_state=0)
    labels = np.array(["ant", "bee", "cat"])[truth]
    return X, make_crowd(labels, n_workers=8, answers_per_task=3, random_state=0)


@pytest.fixture
def named(numbered):
    """The same crowd as a DataFrame, under string ids that are not in sorted order."""
    X, answers = numbered
    ids = pd.Index([f"t{i * 37 % 90}" for i in range(90)])
    frame = pd.DataFrame(X, index=ids, columns=list("abcd"))
    return frame, answers.assign(task=ids[answers["task"]])
