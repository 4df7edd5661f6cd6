"""Check what the reports advise: the tasks to ask again, and the workers to trust."""

import numpy as np
import pandas as pd
from common import SEEDS, RealSet, mean_and_spread, parser, real_sets, run, show
from sklearn.datasets import make_blobs
from sklearn.metrics import roc_auc_score

from waum_sklearn import Consensus, CrowdLabels, WAUMAggregator
from waum_sklearn.datasets import make_crowd

AGGREGATIONS = ["weighted", "posterior"]
N_ROUNDS = 6  # of relabelling: together, one more answer per task
ORDERS = {
    "random": lambda report, rng: rng.random(len(report)),
    "confidence": lambda report, rng: -report["confidence"],
    "priority": lambda report, rng: report["relabel_priority"],
}


def accuracy_curve(real, order, seed):
    rng = np.random.default_rng(seed)
    answers = real.answers.sample(frac=1, random_state=seed)
    task = real.X.index.get_indexer(answers["task"])
    turn = answers.groupby("task").cumcount()
    available = np.bincount(task)
    revealed, curve = np.minimum(available, 2), []
    for _ in range(N_ROUNDS + 1):
        y = CrowdLabels(answers[turn < revealed[task]], real.X.index)
        report = Consensus().fit(y).task_report()
        curve.append(real.accuracy(report["label"]))
        open_tasks = rng.permutation(np.flatnonzero(revealed < available))
        urgency = np.asarray(order(report, rng))[open_tasks]
        most_urgent = np.argsort(-urgency, kind="stable")[: len(y) // N_ROUNDS]
        revealed[open_tasks[most_urgent]] += 1
    return curve


def answers_to_reach(curve, accuracy):
    return np.interp(accuracy, np.maximum.accumulate(curve), curve.index, right=np.nan)


def relabelling(arguments):
    """Start from two real answers per task, and reveal more of them in rounds."""
    tables = {}
    for real in real_sets(arguments.data, ["sentiment", "cifar10s", "rte"]):
        curves = pd.DataFrame(
            {
                key: np.mean([accuracy_curve(real, order, s) for s in SEEDS], axis=0)
                for key, order in ORDERS.items()
            },
            index=np.linspace(0, 1, N_ROUNDS + 1).round(2),
        )
        needed = curves.apply(answers_to_reach, accuracy=curves["random"].iloc[-1])
        tables[real.name] = curves.T.assign(needed=needed)
    show(
        "Label accuracy, %, by extra answers per task. 'needed' is how many reach the "
        "final accuracy of the random order.",
        pd.concat(tables),
    )


def worker_report(X, y, aggregation, seed):
    est = WAUMAggregator(aggregation=aggregation, train_final=False, random_state=seed)
    return est.fit(X, y).worker_report()


def coverage(n_classes, per_task, aggregation, seed):
    X, truth = make_blobs(200_000, centers=2 * np.eye(n_classes), random_state=seed)
    answers, true = make_crowd(
        truth,
        n_workers=200,
        answers_per_task=per_task,
        return_workers=True,
        random_state=seed,
    )
    # Over all the tasks, a worker's accuracy is as good as the true one.
    y = CrowdLabels(answers[answers["task"] < 3_000], range(3_000))
    report = worker_report(X[:3_000], y, aggregation, seed)
    is_inside = true["accuracy"].between(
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


def workers(arguments):
    """Compare the worker report with the known figures of simulated workers."""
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
        (name, a, spam_auroc(RealSet.load(arguments.data, name), a, seed))
        for name in ["labelme", "sentiment"]
        for a in AGGREGATIONS
        for seed in SEEDS
    ]
    table = mean_and_spread(pd.DataFrame(runs, columns=columns), *columns, 3)
    show("AUROC of spam_score, for simulated clickers in real crowds", table)


if __name__ == "__main__":
    parts = [relabelling, workers]
    run(parts, parser(__doc__, parts).parse_args())
