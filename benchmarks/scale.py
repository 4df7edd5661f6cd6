"""Measure the time and the peak memory of large fits, on simulated crowds.

    python benchmarks/scale.py

Each fit runs in a process of its own. Its peak includes Python, torch and the data.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import show, timed
from PIL import Image
from torch import nn

from waum_sklearn import Consensus, CrowdLabels, WAUMAggregator
from waum_sklearn.datasets import make_crowd


def in_a_new_process(work, *args):
    # Linux hands the peak on to a child, so the parent never holds any data.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *args).result()


def simulate(folder, n_answers, n_workers, n_classes, n_features):
    rng = np.random.default_rng(0)
    truth = rng.integers(n_classes, size=n_answers // 5)
    centres = rng.normal(scale=4 / np.sqrt(n_features), size=(n_classes, n_features))
    shape = len(truth), n_features
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.float32, shape)
    for rows in np.array_split(np.arange(len(X)), 1 + X.size // 2**24):
        X[rows] = centres[truth[rows]] + rng.standard_normal(X[rows].shape, np.float32)
    answers = make_crowd(truth, n_workers=n_workers, random_state=0)
    answers["worker"] = pd.factorize(answers["worker"])[0]
    answers.to_pickle(folder / "answers.pkl")
    np.save(folder / "truth.npy", truth)


def measure(folder, X, **params):
    answers = pd.read_pickle(folder / "answers.pkl")
    est = WAUMAggregator(random_state=0, **params)
    return figures(folder, lambda: est.fit(X, CrowdLabels(answers, range(len(X)))))


def fit_consensus(folder):
    answers = pd.read_pickle(folder / "answers.pkl")
    return figures(folder, lambda: Consensus().fit(answers))


def figures(folder, fit):
    start = time.process_time()
    est, seconds = timed(fit)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "seconds": seconds,
        "CPU s": time.process_time() - start,
        "peak GB": peak * (1 if sys.platform == "darwin" else 1024) / 1e9,
        "labels %": 100 * np.mean(est.labels_ == np.load(folder / "truth.npy")),
    }


def fit_array(folder, aggregation):
    return measure(folder, np.load(folder / "X.npy"), aggregation=aggregation)


def fit_memmap(folder):
    X = np.load(folder / "X.npy", mmap_mode="r")
    # The peak counts the file's cached pages, which the system can drop at will.
    figures = measure(folder, X, max_epochs=2)
    return figures | {
        "file GB": X.nbytes / 1e9,
        "rest GB": figures["peak GB"] - X.nbytes / 1e9,
    }


class ImageFiles(torch.utils.data.Dataset):
    def __init__(self, folder):
        self.paths = sorted(map(str, folder.glob("*.png")))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, i):
        with Image.open(self.paths[i]) as image:
            return torch.tensor(np.asarray(image)).permute(2, 0, 1) / 255, "ignored"


def draw_images(folder, n_images=80_000):
    rng = np.random.default_rng(0)
    truth, patterns = (
        rng.integers(10, size=n_images),
        rng.integers(64, size=(10, 8, 8, 3)),
    )
    patterns = patterns.repeat(8, axis=1).repeat(8, axis=2)
    for i, label in enumerate(truth):
        pixels = (patterns[label] + rng.integers(192, size=(64, 64, 3))).astype(
            np.uint8
        )
        Image.fromarray(pixels).save(folder / f"{i:06}.png", compress_level=1)
    make_crowd(truth, random_state=0).to_pickle(folder / "answers.pkl")
    np.save(folder / "truth.npy", truth)


def fit_images(folder, n_workers):
    cnn = nn.Sequential(
        nn.Conv2d(3, 16, 8, 8), nn.ReLU(), nn.Flatten(), nn.Linear(1024, 10)
    )
    loader = {"iterator_train__num_workers": n_workers}
    return measure(
        folder,
        ImageFiles(folder),
        module=cnn,
        net_params=loader,
        max_epochs=1,
        batch_size=128,
    )


def answers(folder, aggregation, sizes):
    rows = {}
    for n_answers in sizes:
        in_a_new_process(simulate, folder, n_answers, n_answers // 1_000, 10, 64)
        rows[f"{n_answers:,} answers"] = in_a_new_process(
            fit_array, folder, aggregation
        )
    return rows


def classes(folder):
    in_a_new_process(simulate, folder, 200_000, 5_000, 1_000, 64)
    return {"1,000 classes": in_a_new_process(fit_array, folder, "weighted")}


def consensus(folder):
    rows = {}
    for size in [
        (10**5, 100, 10),
        (10**6, 1_000, 10),
        (10**6, 10_000, 10),
        (200_000, 5_000, 1_000),
    ]:
        in_a_new_process(simulate, folder, *size, 1)
        name = "{:,} answers, {:,} workers, {:,} classes".format(*size)
        rows[name] = in_a_new_process(fit_consensus, folder)
    return rows


def memmap(folder):
    in_a_new_process(simulate, folder, 1_000_000, 1_000, 10, 4_096)
    return {"200,000 x 4,096, 2 epochs": in_a_new_process(fit_memmap, folder)}


def images(folder):
    in_a_new_process(draw_images, folder)
    return {
        f"80,000 files, 1 epoch, {n} loader workers": in_a_new_process(
            fit_images, folder, n
        )
        for n in (0, 2)
    }


PARTS = {
    "answers": partial(answers, aggregation="weighted", sizes=[10**5, 10**6, 10**7]),
    "posterior": partial(answers, aggregation="posterior", sizes=[10**5, 10**6]),
    "consensus": consensus,
    "classes": classes,
    "memmap": memmap,
    "images": images,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    for part in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as folder:
            show(part, pd.DataFrame(PARTS[part](Path(folder))).T)


if __name__ == "__main__":
    main()
