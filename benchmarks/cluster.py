"""Label simulated answers from Parquet files to Parquet files, on a local cluster.

    python benchmarks/cluster.py

Each fit has a new cluster of two workers, with one thread and 4 GB each. A task's
five answers lie in five different files. 100 million answers take about 10 GB of disk.
"""

import argparse
import math
import tempfile
import threading
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from common import show
from distributed import Client

from waum_sklearn import Consensus, DawidSkene

MODELS = {"DawidSkene": DawidSkene, "Consensus": Consensus}
N_WORKERS, N_CLASSES, PER_TASK = 10_000, 10, 5
FILE_ROWS = 10**6
# By default, a Dask worker hands each freed array back to Linux, and faults it in anew.
REUSE_SMALL_ARRAYS = {
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**21,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**26,
}


def truth(task):
    return task // 1_000 % N_CLASSES


def simulate(folder, n_answers):
    """Write files that each span all the ids. A worker knows the class, or guesses."""
    rng = np.random.default_rng(0)
    skill = rng.uniform(0.5, 0.95, N_WORKERS) * (rng.random(N_WORKERS) > 0.15)
    names = pd.Index([f"w{j}" for j in range(N_WORKERS)])
    n_tasks = n_answers // PER_TASK
    n_blocks = math.ceil(n_tasks / FILE_ROWS)
    for number in range(n_blocks * PER_TASK):
        task = rng.permutation(np.arange(number % n_blocks, n_tasks, n_blocks))
        worker = rng.integers(N_WORKERS, size=len(task))
        knows = rng.random(len(task)) < skill[worker]
        label = np.where(knows, truth(task), rng.integers(N_CLASSES, size=len(task)))
        answers = pd.DataFrame({"task": task, "worker": names[worker], "label": label})
        answers.to_parquet(folder / f"{number}.parquet")


class Usage(threading.Thread):
    """Follows the CPU time and the peak memory of this process and its children."""

    def __init__(self):
        super().__init__(daemon=True)
        self.done, self.cpu, self.peak = threading.Event(), {}, {}
        self.look()
        self.cpu_before = sum(self.cpu.values())
        self.start()

    def run(self):
        while not self.done.wait(0.25):
            self.look()

    def look(self):
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            try:
                self.cpu[process.pid] = sum(process.cpu_times()[:2])
                gigabytes = process.memory_info().rss / 1e9
            except psutil.NoSuchProcess:
                continue
            self.peak[process.pid] = max(gigabytes, self.peak.get(process.pid, 0))

    def stop(self):
        self.done.set()
        self.join()
        self.look()
        return {
            "CPU s": sum(self.cpu.values()) - self.cpu_before,
            "client GB": self.peak.pop(psutil.Process().pid),
            "worker GB": max(self.peak.values()),
        }


def measure(model, answers):
    with (
        tempfile.TemporaryDirectory() as folder,
        dask.config.set(REUSE_SMALL_ARRAYS),
        Client(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="4 GB",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=folder,
        ) as client,
    ):
        labels, workers = Path(folder) / "labels", set(client.nthreads())
        usage, start = Usage(), time.perf_counter()
        model.fit(dd.read_parquet(answers)).task_report().to_parquet(labels)
        figures = {"wall s": time.perf_counter() - start} | usage.stop()
        written = dd.read_parquet(labels, columns=["label"]).reset_index()
        is_right = written["label"] == truth(written["task"])
        return figures | {
            "restarts": len(set(client.nthreads()) - workers),
            "iterations": model.n_iter_,
            "labels": len(written),
            "right %": 100 * is_right.mean().compute(),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--millions", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--models", choices=MODELS, nargs="+", default=list(MODELS))
    arguments, rows = parser.parse_args(), {}
    for millions in arguments.millions:
        with tempfile.TemporaryDirectory() as folder:
            simulate(Path(folder), millions * 10**6)
            for name in arguments.models:
                rows[name, millions] = measure(MODELS[name](), folder)
                show("so far", pd.DataFrame(rows).T.sort_index())


if __name__ == "__main__":
    main()
