"""What deserves a person's look, for the report page and the plots alike."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._data._answers import Answers, type_hint
from .._utils._messages import some

# With thousands of answers, even a harmless gap in accuracy is beyond doubt.
ACCURACY_GAP = 0.05
_SPAM_SCORE = 0.8
_ANSWERS_TO_JUDGE = 20

_EXCESS_SHARE = 0.3  # of one class, over the crowd's, that makes it a habit


def most_ambiguous(answers: Answers, tasks: pd.DataFrame, n_tasks: int) -> pd.DataFrame:
    """Select from a task report by WAUM, or else by confidence, and add the votes."""
    if "waum" in tasks:
        order = np.lexsort((~tasks["pruned"], tasks["waum"]))
    else:
        order = np.argsort(tasks["confidence"].to_numpy(), kind="stable")
    chosen = order[(tasks["source"] == "crowd").to_numpy()[order]][:n_tasks]
    answers = answers.take(chosen)
    votes = [_votes(tally, answers.classes) for tally in answers.votes.tally()]
    tasks = tasks.iloc[chosen]
    return tasks.assign(votes=votes, pruned=tasks.get("pruned", False))


def _votes(tally: np.ndarray, classes: np.ndarray) -> dict[Any, int]:
    given = np.argsort(-tally, kind="stable")[: np.count_nonzero(tally)]
    return dict(zip(classes[given].tolist(), tally[given].tolist(), strict=True))


def check_keyed_by_task(values: Any, name: str, answers: Answers) -> None:
    """Refuse texts or images that cannot be looked up by the fitted tasks' ids."""
    if not isinstance(values, pd.Series | Mapping):
        raise TypeError(
            f"{name} must be a Series or a dict keyed by task, and this is a "
            f"{type(values).__name__}. If it is in the order of estimator.tasks_, "
            f"pass dict(zip(estimator.tasks_, {name}))."
        )
    keys = values.index if isinstance(values, pd.Series) else pd.Index(list(values))
    if not keys.is_unique:
        raise ValueError(
            f"{name} has several entries for {some(keys[keys.duplicated()].unique())}. "
            f"Keep one per task, for example with {name}[~{name}.index.duplicated()]."
        )
    tasks = answers.tasks.to_flat_index()
    if (keys.to_flat_index().get_indexer(tasks) < 0).all():
        raise ValueError(
            f"{name} has no entry for any fitted task. Key it by the task ids, "
            f"{some(tasks)}." + (type_hint(tasks, keys) if len(keys) else "")
        )


def look_up(values: Any, task: Hashable) -> Any:
    """Give a task's text or image, or None if it has none."""
    value = None if values is None else values.get(task)
    return None if pd.api.types.is_scalar(value) and pd.isna(value) else value


def crowd_accuracy(workers: pd.DataFrame) -> float:
    """Give the estimated share of right answers in the whole crowd."""
    return np.average(workers["estimated_accuracy"], weights=workers["n_answers"])


def flag_workers(workers: pd.DataFrame) -> pd.DataFrame:
    """Add to a worker report whom to check, and how many errors they cost."""
    workers = workers.query("n_answers > 0")  # Pruning can leave a worker with none.
    crowd = crowd_accuracy(workers)
    is_weak = workers["accuracy_high"] < crowd - ACCURACY_GAP
    is_spam = (workers["spam_score"] >= _SPAM_SCORE) & (
        workers["n_answers"] >= _ANSWERS_TO_JUDGE
    )
    return workers.assign(
        is_spam=is_spam,
        to_check=is_weak | is_spam,
        extra_errors=workers["n_answers"] * (crowd - workers["estimated_accuracy"]),
    )


def most_confused_classes(
    confusion: np.ndarray, n_classes: int, order: list[int]
) -> list[int]:
    """Give, in `order`, the classes with the largest cells off the diagonal."""
    errors = confusion * ~np.eye(len(confusion), dtype=bool)
    worst = np.maximum(errors.max(axis=0), errors.max(axis=1))
    chosen = set(np.argsort(-worst, kind="stable")[:n_classes].tolist())
    return [position for position in order if position in chosen]


def with_reasons(
    answers: Answers, workers: pd.DataFrame, spell: Callable[[Any], str] = str
) -> pd.DataFrame:
    """Add to a worker report whom to check, and the `reason` for each of them.

    `spell` writes a class into a reason.
    """
    votes, workers = answers.votes, flag_workers(workers)
    flagged = workers.query("to_check")
    given = sparse.csr_array(
        (np.ones(len(votes)), (votes.worker, votes.label)),
        (votes.n_workers, votes.n_classes),
    )
    usual = given.sum(axis=0) / len(votes)
    given = given[answers.workers.to_flat_index().get_indexer(flagged.index)]
    reasons = []
    for position, worker in enumerate(flagged.itertuples()):
        shares = given[[position]].toarray()[0] / worker.n_answers
        top = shares.argmax()
        if shares[top] - usual[top] > _EXCESS_SHARE:
            reason = (
                f"Gives {spell(answers.classes[top])} in {shares[top]:.0%} of answers "
                f"(crowd: {usual[top]:.0%})"
            )
        elif worker.is_spam:
            reason = "Answers say little about the class"
        elif pd.isna(worker.confused_class):
            reason = "Clearly less accurate than the crowd"
        else:
            true, given_as = spell(worker.confused_class), spell(worker.confused_with)
            reason = f"Most often mistakes {true} for {given_as}"
        reasons.append(reason)
    return workers.assign(reason=pd.Series(reasons, flagged.index, dtype=object))
