"""Results as tables under the user's own ids."""

import numpy as np
import pandas as pd

from ._answers import Answers


def task_report(
    answers: Answers, probas: np.ndarray, waum: np.ndarray, pruned: np.ndarray
) -> pd.DataFrame:
    """Give one row per task."""
    n_answers = answers.votes.n_answers
    columns = {
        "label": answers.classes[probas.argmax(axis=1)],
        "confidence": probas.max(axis=1),
        "waum": waum,
        "pruned": pruned,
        "n_answers": n_answers,
        "source": np.where(n_answers > 0, "crowd", "model"),
    }
    tasks = answers.tasks
    return pd.DataFrame(columns, tasks.rename("task") if tasks.nlevels == 1 else tasks)


def worker_report(answers: Answers, accuracies: np.ndarray) -> pd.DataFrame:
    """Give one row per worker."""
    columns = {
        "n_answers": np.bincount(answers.votes.worker),
        "estimated_accuracy": accuracies,
    }
    return pd.DataFrame(columns, answers.workers.to_flat_index().rename("worker"))


def answer_report(answers: Answers, aum: np.ndarray, trust: np.ndarray) -> pd.DataFrame:
    """Give one row per answer."""
    return answers.to_frame().assign(aum=aum.copy(), trust=trust.copy())
