"""What the benchmarks share: the real sets, timing and printing."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

from waum_sklearn.datasets import fetch_crowd

SEEDS = range(3)
REAL_SETS = ["music", "labelme", "sentiment", "cifar10s", "rte", "weather_amt"]
PUBLIC = ["bluebirds", "dog", "music", "rte", "sentiment", "trec", "tweets"]
PUBLIC += ["weather_amt", "web", "zencrowd_us"]


def available(data, names):
    """Keep the sets that can be had: without a folder of data, the public ones."""
    return [name for name in names if data or name in PUBLIC]


def load_answers(data, name):
    """Give the answers and the truth, from the folder `data` or else downloaded."""
    if data is None:
        crowd = fetch_crowd(name)
        return crowd.answers, crowd.truth
    truth = pd.read_csv(data / name / "tasks.csv", index_col="task")["truth"]
    return pd.read_csv(data / name / "answers.csv"), truth


def real_sets(data, names):
    """Load sets with features. Of the public ones, only music has any."""
    return [RealSet.load(data, name) for name in names if data or name == "music"]


@dataclass
class RealSet:
    name: str
    X: pd.DataFrame
    answers: pd.DataFrame
    truth: np.ndarray  # for scoring only
    X_test: pd.DataFrame
    truth_test: np.ndarray

    @classmethod
    def load(cls, data, name):
        if data is None:
            crowd = fetch_crowd(name)
            X, X_test = crowd.X.astype("float32"), crowd.X_test.astype("float32")
            truth, truth_test = crowd.truth.to_numpy(), crowd.y_test.to_numpy()
            return cls(name, X, crowd.answers, truth, X_test, truth_test)
        tasks = pd.read_csv(data / name / "tasks.csv", index_col="task")
        X = pd.DataFrame(
            np.load(data / name / "features.npy").astype("float32"), index=tasks.index
        )
        answers = pd.read_csv(data / name / "answers.csv")
        train, truth = tasks["split"] == "train", tasks["truth"].to_numpy()
        return cls(name, X[train], answers, truth[train], X[~train], truth[~train])

    def accuracy(self, labels):
        return 100 * np.mean(np.asarray(labels) == self.truth)

    def test_accuracy(self, model):
        if len(self.X_test) == 0:
            return np.nan
        return 100 * np.mean(model.predict(self.X_test) == self.truth_test)


def timed(work, repeats=1, clock=time.perf_counter):
    """Give the result of `work()`, and its median time in seconds."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = work()
        seconds.append(clock() - start)
    return result, float(np.median(seconds))


def show(title, table, digits=2):
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)


def mean_and_spread(runs, index, columns, values, digits=1):
    """Tabulate the mean and the standard deviation over the seeds."""
    groups = (
        pd.DataFrame(runs).dropna(subset=values).groupby([index, columns], sort=False)
    )
    cells = groups[values].agg(
        lambda v: f"{v.mean():.{digits}f} ± {v.std():.{digits}f}"
    )
    return cells.unstack(sort=False).fillna("")
