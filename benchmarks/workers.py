"""Check the worker report against simulated workers."""

import numpy as np
import pandas as pd
from common import SEEDS, RealSet, mean_and_spread, show
from sklearn.datasets import make_blobs
from sklearn.metrics import roc_auc_score

from waum_sklearn import CrowdLabels, WAUMAggregator
from waum_sklearn.datasets import make_crowd

AGGREGATIONS = ["weighted", "posterior"]


def worker_report(X, y, aggregation, seed):
    est = WAUMAggregator(aggregation=aggregation, train_final=False, random_state=seed)
    return est.fit(X, y).worker_report()


def coverage(n_classes, per_task, aggregation, seed):
    X, truth = make_blobs(200_000, centers=2 * np.eye(n_classes), random_state=seed)
    answers, workers = make_crowd(
        truth,
        n_workers=200,
        answers_per_task=per_task,
        return_workers=True,
        random_state=seed,
    )
    # Over all the tasks, a worker's accuracy is as good as the true one.
    y = CrowdLabels(answers[answers["task"] < 3_000], range(3_000))
    report = worker_report(X[:3_000], y, aggregation, seed)
    is_inside = workers["accuracy"].between(
        report["accuracy_low"], report["accuracy_high"]
    )
    return 100 * is_inside.mean()


def spam_auroc(real, aggregation, seed):
    """Add five random and five constant clickers, with 20 to 100 answers each."""
    rng = np.random.default_rng(seed)
    classes, planted = real.answers["label"].unique(), []
    for j in range(10):
        tasks = rng.choice(real.X.index, rng.integers(20, 101), replace=False)
        labels = rng.choice(classes, len(tasks) if j % 2 else None)
        planted.append(
            pd.DataFrame({"task": tasks, "worker": f"clicker {j}", "label": labels})
        )
    answers = pd.concat([real.answers.astype({"worker": str}), *planted])
    score = worker_report(real.X, answers, aggregation, seed)["spam_score"]
    return roc_auc_score(score.index.str.startswith("clicker"), score)


def check_reports(data):
    columns = ["crowd", "aggregation", "value"]
    runs = [
        (f"{k} classes, {n} answers per task", a, coverage(k, n, a, seed))
        for k, n in [(2, 3), (2, 5), (10, 3), (10, 5)]
        for a in AGGREGATIONS
        for seed in SEEDS
    ]
    table = mean_and_spread(pd.DataFrame(runs, columns=columns), *columns)
    show("Coverage of the 90% interval, %", table)
    runs = [
        (name, a, spam_auroc(RealSet.load(data, name), a, seed))
        for name in ["labelme", "sentiment"]
        for a in AGGREGATIONS
        for seed in SEEDS
    ]
    table = mean_and_spread(pd.DataFrame(runs, columns=columns), *columns, 3)
    show("AUROC of spam_score, for simulated clickers in real crowds", table)
