"""Match true labels, and a model's probabilities, with the tasks and the classes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._utils._messages import some, warn
from ._answers import (
    Answers,
    check_task_ids,
    find_classes,
    sorted_classes,
    to_index,
    type_hint,
)
from ._shards import ShardedAnswers, Shards
from ._spelling import misspelt
from ._table import checked_labels, is_dask_frame, is_in, is_missing, refuse_dask


def with_truth(answers: ShardedAnswers, gold: Any, audit: Any) -> ShardedAnswers:
    """Fix the labels of the tasks that `gold` or `audit` names."""
    given = {
        source: labels_by_task(labels, source, may_have_gaps=source == "gold")
        for source, labels in {"gold": gold, "audit": audit}.items()
        if labels is not None
    }
    for source, labels in given.items():
        if labels.empty:
            continue
        classes = answers.meta.classes
        if len(new := new_classes(labels, classes, source)):
            classes = sorted_classes([*classes.tolist(), *new.tolist()])
        is_found = answers.shards.total(_has_tasks, labels.index)
        if len(absent := labels.index[~is_found]):
            raise ValueError(
                f"{source} names tasks that are not in tasks: {some(absent)}. Leave "
                "them out or, if they only lack answers, list them in the tasks of "
                f"CrowdLabels(answers, tasks, {source}=...)."
                + type_hint(absent, answers.shards.gather(_first_tasks)[0])
            )
        shards = answers.shards.map(_set_truth, labels, classes, source == "audit")
        meta = shards.collect()[0] if answers.in_memory else answers.meta
        answers = replace(answers, meta=meta.with_classes(classes), shards=shards)
    return answers


def _has_tasks(answers: Answers, ids: pd.Index) -> np.ndarray:
    return answers.find_tasks(ids) >= 0


def _first_tasks(answers: Answers) -> pd.Index:
    return answers.tasks[:100]


def _set_truth(
    answers: Answers, labels: pd.Series, classes: np.ndarray, is_audit: bool
) -> Answers:
    answers = answers.with_classes(classes)
    votes, task = answers.votes, answers.find_tasks(labels.index)
    task, label = task[task >= 0], class_codes(labels, classes)[task >= 0]
    known, audited = votes.truth.copy(), votes.is_audited.copy()
    if (differs := (known[task] >= 0) & (known[task] != label)).any():
        raise ValueError(
            f"The tasks {some(answers.tasks[task[differs]])} are given two different "
            "true labels, as gold and in the audit. Keep the right one."
        )
    known[task] = label
    audited[task] |= is_audit
    votes = replace(votes, gold=known, audited=audited if audited.any() else None)
    return replace(answers, votes=votes)


def labels_by_task(
    labels: Any,
    source: str,
    needed: pd.Index | None = None,
    may_have_gaps: bool = False,
) -> pd.Series:
    """Give one label for each task that `labels` names. Only `needed` ones count."""
    refuse_dask(labels, source)
    if isinstance(labels, Mapping):
        labels = pd.Series(labels, dtype=object)
    if not isinstance(labels, pd.Series):
        raise ValueError(
            f"Got a {type(labels).__name__} for {source}. Give a Series or a dict of "
            "labels keyed by task, such as table.set_index('task')['label']."
        )
    tasks = to_index(labels.index.to_flat_index())
    if needed is not None and (is_needed := is_in(tasks, needed)).any():
        tasks, labels = tasks[is_needed], labels[is_needed]
    if (missing := is_missing(labels)).any() and not may_have_gaps:
        raise ValueError(
            f"There is no label in {source} for the tasks {some(tasks[missing])}. "
            "Fill them in: to leave out the hard tasks would flatter the result."
        )
    table = pd.DataFrame({"task": tasks[~missing], "label": labels.array[~missing]})
    if len(table):
        table = table.assign(label=checked_labels(table)).drop_duplicates()
    if (repeated := table["task"].duplicated()).any():
        raise ValueError(
            f"There are several labels in {source} for the tasks "
            f"{some(table['task'][repeated].unique())}. Keep one label per task."
        )
    return table.set_index("task")["label"]


def class_codes(labels: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Give each label's position in `classes`."""
    codes, distinct = pd.factorize(labels)
    return find_classes(np.asarray(distinct), classes)[codes]


def new_classes(labels: pd.Series, classes: np.ndarray, source: str) -> np.ndarray:
    """Give, with a warning, the `labels` that are not among the `classes`."""
    distinct = np.asarray(pd.factorize(labels, sort=True)[1])
    if len(new := distinct[find_classes(distinct, classes) < 0]) == 0:
        return new
    if isinstance(new[0], str) != isinstance(classes[0], str) or classes.dtype == bool:
        raise ValueError(
            f"The labels {some(new)} of {source} are not of the type of the classes, "
            f"{some(classes)}. Convert them with astype."
        )
    if meant := misspelt(new, classes):
        raise ValueError(
            f"The labels {some(list(meant))} of {source} differ from the classes "
            f"{some(list(meant.values()))} only in letter case, spaces or a final "
            "'.0'. Spell them as in the answers."
        )
    warn(
        f"No worker gave the labels {some(new)} of {source}, so they count as other "
        f"classes than {some(classes)}. Check their spelling."
    )
    # A Series that had gaps holds integers as floats.
    is_whole = new.dtype.kind == "f" and (new == new.round()).all()
    return new.astype(np.int64) if is_whole and classes.dtype.kind in "iu" else new


def match_proba(proba: Any, answers: ShardedAnswers) -> Shards | None:
    """Give `proba` as each shard's tasks x classes, or refuse to guess its order."""
    if proba is None:
        return None
    if not (isinstance(proba, pd.DataFrame) or is_dask_frame(proba)):
        raise ValueError(
            f"proba is a {type(proba).__name__}, which names no tasks or classes. Pass "
            "pd.DataFrame(proba, index=task_ids, columns=model.classes_)."
        )
    values = answers.shards.map(_matched, answers.distribute(proba))
    total, n_tasks = values.total(lambda shard: (shard.sum(axis=0), len(shard)))
    # Without a floor, a model that wrongly says 0 would put the blame on the workers.
    return values.map(np.maximum, 1e-3 * (total / n_tasks))


def _matched(answers: Answers, proba: pd.DataFrame) -> np.ndarray:
    check_task_ids(proba.index, "the index of proba")
    tasks = answers.tasks.to_flat_index()
    rows = proba.index.to_flat_index().get_indexer(tasks)
    if (absent := rows < 0).any():
        raise ValueError(
            f"proba has no row for the tasks {some(tasks[absent])}. Index it by task "
            "id, with a row for every task." + type_hint(tasks, proba.index)
        )
    columns = find_classes(answers.classes, proba.columns.to_numpy())
    if (columns < 0).any() or len(columns) != proba.shape[1]:
        raise ValueError(
            f"proba has the columns {some(proba.columns)}, but needs one for each of "
            f"the classes {some(answers.classes)}. Rename them, give a class that the "
            "model lacks a column of zeros, and drop one that nobody gave, with the "
            "rest scaled to sum to 1."
        )
    values = proba.iloc[rows, columns].to_numpy(dtype=np.float32, na_value=np.nan)
    is_valid = (values >= 0).all(axis=1) & (np.abs(values.sum(axis=1) - 1) < 0.05)
    if not is_valid.all():
        raise ValueError(
            f"The rows of proba for the tasks {some(tasks[~is_valid])} are not "
            "probabilities that sum to 1. Pass predict_proba's result, not logits."
        )
    return values
