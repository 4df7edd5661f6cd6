"""Store small fitted objects in today's format, with what they give.

Run it once per format version, in the environment of .ci/lowest: newer libraries read
what older ones wrote, and not the other way round.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

from waum_sklearn import CrowdLabels, WAUMAggregator
from waum_sklearn._storage import FORMAT_VERSION
from waum_sklearn.datasets import make_crowd


def main():
    folder = Path(__file__).parent / str(FORMAT_VERSION)
    folder.mkdir()  # stored files are never replaced
    tasks = [f"t{i}" for i in range(40)]
    truth = pd.Series(["cat", "dog"] * 20, tasks)
    X = np.random.default_rng(0).normal(size=(40, 2)) + 3 * (np.arange(40) % 2)[:, None]
    answers = make_crowd(truth[:-1], n_workers=5, answers_per_task=3, random_state=0)
    y = CrowdLabels(answers, tasks, gold=truth[:2])
    stored = {"labels": y}
    expected = {"X": X.tolist(), "answers": answers.to_dict("list"), "tasks": tasks}
    for aggregation in ("weighted", "posterior"):
        est = WAUMAggregator(
            aggregation=aggregation, lr=0.05, max_epochs=6, random_state=0
        )
        stored[aggregation] = est.set_params(module__hidden=4).fit(X, y)
        expected[aggregation] = {
            "features": est.predict_proba(X).tolist(),
            "answers": est.predict_proba(X, answers=y).tolist(),
            "dawid_skene": est.dawid_skene_.predict_proba(y).tolist(),
            "confidence": est.task_report()["confidence"].tolist(),
            "accuracy": est.worker_report()["estimated_accuracy"].tolist(),
            "aum": est.answer_report()["aum"].tolist(),
        }
    for name, value in stored.items():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(value))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
