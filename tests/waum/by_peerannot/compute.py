"""Simulate a small crowd, and write beside this file what peerannot makes of it.

    pip install peerannot==0.0.1.post41
    python tests/waum/by_peerannot/compute.py

It uses nothing of waum-sklearn.
"""

import contextlib
import sys
import tempfile
import types
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, Subset, TensorDataset

N_TASKS, N_WORKERS, N_CLASSES = 60, 5, 4


def simulate():
    rng = np.random.default_rng(0)
    truth = np.arange(N_TASKS) % N_CLASSES
    X = (2 * np.eye(N_CLASSES)[truth] + rng.normal(size=(N_TASKS, N_CLASSES))).round(2)
    skill = np.linspace(0.9, 0.3, N_WORKERS)
    answers = [
        (i, j, truth[i] if rng.random() < skill[j] else rng.integers(N_CLASSES))
        for i in range(N_TASKS)
        for j in np.sort(rng.permutation(N_WORKERS)[: 2 + i % 3])
    ]
    tasks = pd.DataFrame(X).add_prefix("x").rename_axis("task")
    return tasks, pd.DataFrame(answers, columns=["task", "worker", "label"])


def run(X, answers, batch_size, **params):
    # peerannot imports torchvision, which its WAUM never uses.
    sys.modules.setdefault("torchvision", types.SimpleNamespace(transforms=None))
    from peerannot.models.identification.WAUM import WAUM

    task, worker, label = (torch.tensor(answers[c].to_numpy()) for c in answers)
    stacked = TensorDataset(torch.tensor(X).float()[task], label, worker, task, task)
    stacked.base_samples = [(f"task-{i}.png",) for i in range(N_TASKS)]
    votes = {i: {} for i in range(N_TASKS)}
    for i, j, given in answers.to_numpy().tolist():
        votes[i][j] = given
    module = torch.nn.Linear(X.shape[1], N_CLASSES)
    for values in module.parameters():
        torch.nn.init.zeros_(values)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        waum = WAUM(
            DataLoader(Subset(stacked, range(len(task))), batch_size),
            votes,
            N_CLASSES,
            module,
            torch.nn.CrossEntropyLoss(),
            torch.optim.SGD(module.parameters(), lr=0.1),
            20,
            n_workers=N_WORKERS,
            maxiterDS=5,
            DEVICE="cpu",
            **params,
        )
        waum.run(alpha=0.1)
    return waum


def main():
    tasks, answers = simulate()
    X, everything = tasks.to_numpy(), len(answers)
    runs = {
        "yang": run(X, answers, everything),
        "pleiss": run(X, answers, everything, use_pleiss=True),
        "top2": run(X, answers, everything, topk=2),
        "batch16": run(X, answers, 16),
    }
    for name, waum in runs.items():
        tasks[name] = waum.waum["waum"].to_numpy()
    waum = runs["yang"]
    tasks["pruned"] = tasks.index.isin(waum.index_too_hard)
    tasks = tasks.join(pd.DataFrame(waum.get_probas()).add_prefix("proba"))
    pairs = answers[["task", "worker"]].to_numpy()
    answers["aum"] = [waum.aum_per_worker[i][j] for i, j in pairs]
    answers["trust"] = [float(waum.score_per_worker[i][j]) for i, j in pairs]
    folder = Path(__file__).parent
    tasks.to_csv(folder / "tasks.csv", float_format="%.7g")
    answers.to_csv(folder / "answers.csv", index=False, float_format="%.7g")


if __name__ == "__main__":
    main()
