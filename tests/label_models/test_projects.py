"""`Consensus` beside the vote, on real crowds and on projects of simulated workers."""

import runpy

import numpy as np
import pandas as pd
import pytest

from waum_sklearn import Consensus, CrowdLabels

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def project(rng):
    """Mix who is asked, when a task gets more answers, class shares and soft truth."""
    n_tasks, n_classes = 1_000, rng.choice([2, 2, 3, 5, 10])
    per_task = rng.choice([2, 3, 3, 5, 9, 30])
    n_workers = max(per_task, rng.choice([3, 10, 40, 300]))
    shares = rng.dirichlet(np.full(n_classes, rng.choice([0.7, 3, 30])))
    is_soft = rng.random() < 0.3
    opinions = rng.dirichlet(0.05 + shares * n_classes * rng.choice([0.3, 1]), n_tasks)
    truth = (
        opinions.argmax(axis=1) if is_soft else rng.choice(n_classes, n_tasks, p=shares)
    )

    activity = rng.lognormal(0, rng.choice([0, 1.5]), n_workers)
    turn = rng.exponential(size=(n_tasks, n_workers)) / activity
    worker = np.argsort(turn, axis=1)[:, :per_task]
    is_routed = rng.random(n_tasks) < rng.choice([0, 0, 0.6, 1])
    worker += (
        n_workers
        * np.where(is_routed, truth % 4, rng.integers(4, size=n_tasks))[:, None]
    )

    if is_soft:
        noise = rng.gumbel(size=(n_tasks, per_task, n_classes))
        label = (np.log(opinions + 1e-9)[:, None] + noise).argmax(axis=2)
    else:
        accuracy = rng.uniform(rng.choice([0.6, 0.8]), 0.95, 4 * n_workers)[worker]
        accuracy[rng.random(n_tasks) < rng.choice([0, 0.2])] = 1 / n_classes + 0.1
        wrong = (truth[:, None] + rng.integers(1, n_classes, worker.shape)) % n_classes
        label = np.where(rng.random(worker.shape) < accuracy, truth[:, None], wrong)

    gets_more = [
        np.ones(n_tasks, bool),
        rng.random(n_tasks) < 0.15,
        rng.random(n_tasks) < np.where(label[:, 0] != truth, 0.7, 0.05),
        label[:, 0] != shares.argmax(),
        label[:, 0] != label[:, 1],
    ][rng.integers(5)]
    task, place = np.nonzero(gets_more[:, None] | (np.arange(per_task) == 0))
    return (task, worker[task, place], label[task, place]), truth


@pytest.mark.parametrize("seed", range(60))
def test_mixed_projects(seed):
    answers, truth = project(np.random.default_rng(seed))
    y = CrowdLabels(answers, range(len(truth)))
    tally = pd.crosstab(answers[0], answers[2]).reindex(columns=range(10), fill_value=0)
    winners = tally.eq(tally.max(axis=1), axis=0).to_numpy()
    vote = np.mean(winners[np.arange(len(truth)), truth] / winners.sum(axis=1))
    report = Consensus().fit(y).task_report()
    accuracy = np.mean(report["label"] == truth)
    assert accuracy >= vote - 0.02
    # With one opinion of a task, nothing shows how far people would differ on it.
    if np.median(y.n_answers) > 1:
        assert report["confidence"].mean() <= accuracy + 0.12


@pytest.mark.parametrize(
    ("file", "case"),
    [("crowds", k) for k in range(13)] + [("designs", k) for k in range(12)],
)
def test_shared_projects(shared, file, case):
    cases = runpy.run_path(str(shared / "cases" / f"{file}.py"))
    vote, accuracy, confidence = cases["measure"](cases["CASES"][case], seed=0)
    floors = {2: 92, 8: 97, 9: 97, 11: 83, 12: 61} if file == "crowds" else {}
    assert accuracy >= floors.get(case, vote - 2)
    assert confidence <= accuracy + 12


@pytest.mark.parametrize(
    ("name", "is_ordered", "floor"),
    [
        ("bluebirds", False, 0.86),
        ("dog", False, 0.83),
        ("zencrowd_us", False, 0.845),
        ("trec", False, 0.70),
        ("newsgroups", False, 0.585),
        ("llm_judges", True, 0.515),
        ("movie_reviews", True, 0.74),
        ("web", True, 0.855),
    ],
)
def test_real_crowds(shared, name, is_ordered, floor):
    folder = shared / "data" / name
    model = Consensus().fit(pd.read_csv(folder / "answers.csv"))
    labels = model.task_report()["label"]
    truth = pd.read_csv(folder / "tasks.csv", index_col="task")["truth"]
    truth = truth.reindex(labels.index)
    assert (labels == truth)[truth.notna()].mean() >= floor
    assert (model.order_ is not None) == is_ordered
    assert model.n_iter_ < 100
