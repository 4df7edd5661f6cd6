"""Results as tables under the user's own ids."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from .._data._answers import Answers
from .._data._votes import Votes
from .._utils._arrays import divide
from .._utils._messages import cure, some
from . import _diagnostics
from ._diagnostics import Checks


def task_report(
    answers: Answers,
    probas: np.ndarray,
    posterior: np.ndarray,
    accuracy: float,
    ratings: np.ndarray | None,
    **pruning: np.ndarray,
) -> pd.DataFrame:
    """Give one row per task. `probas` are the labels, and `posterior` our beliefs."""
    votes = answers.votes
    columns = {
        **_decisions(answers.classes, probas, posterior),
        "relabel_priority": _diagnostics.relabel_priority(posterior, accuracy),
        **pruning,
        "n_answers": votes.n_answers,
        "source": _source(votes.n_answers, votes.is_gold),
    }
    if ratings is not None:
        columns["expected"] = probas @ ratings
    tasks = answers.tasks
    return pd.DataFrame(columns, tasks.rename("task") if tasks.nlevels == 1 else tasks)


def prediction_report(
    tasks: pd.Index,
    classes: np.ndarray,
    probas: np.ndarray,
    posterior: np.ndarray,
    n_answers: np.ndarray,
    is_gold: np.ndarray,
) -> pd.DataFrame:
    """Give one row per task of a later batch, in the columns that need no fit."""
    columns = {
        **_decisions(classes, probas, posterior),
        "n_answers": n_answers,
        "source": _source(n_answers, is_gold),
    }
    return pd.DataFrame(columns, tasks.rename("task"))


def _decisions(
    classes: np.ndarray, probas: np.ndarray, posterior: np.ndarray
) -> dict[str, np.ndarray]:
    label = probas.argmax(axis=1)
    return {
        "label": classes[label],
        "confidence": posterior[np.arange(len(label)), label],
        "runner_up": classes[_diagnostics.runner_up(probas, posterior)],
    }


def _source(n_answers: np.ndarray, is_gold: np.ndarray) -> np.ndarray:
    source = np.where(is_gold, 0, np.where(n_answers > 0, 1, 2))
    return np.array(["gold", "crowd", "model"], dtype=object)[source]


def worker_report(
    answers: Answers,
    record: _diagnostics.Record,
    groups: np.ndarray | None,
    checks: Checks | None,
) -> pd.DataFrame:
    """Give one row per worker. Only `Consensus` has `groups`."""
    accuracy, low, high = _diagnostics.accuracy_interval(record, checks)
    against = np.where(record.n_said.any(axis=1), "labels", "nothing").astype(object)
    low[against == "nothing"], high[against == "nothing"] = 0, 1
    if checks is not None:
        against[checks.votes.worker] = "truth"
    true, given = _diagnostics.most_confused(record.counts)
    # A nullable array, so that a gap does not turn integer classes into floats.
    classes = pd.array(answers.classes)
    columns = {
        "n_answers": record.n_answers,
        "estimated_accuracy": accuracy,
        "accuracy_low": low,
        "accuracy_high": high,
        "spam_score": _diagnostics.spam_score(record),
        "confused_class": classes.take(true, allow_fill=True),
        "confused_with": classes.take(given, allow_fill=True),
    }
    if groups is not None:
        on_gold = divide(record.n_right_on_gold, record.n_on_gold, np.nan)
        columns |= {"group": groups, "gold_accuracy": on_gold}
    columns["measured_against"] = against
    return pd.DataFrame(columns, answers.workers.to_flat_index().rename("worker"))


def describe_overruled(votes: Votes, probas: np.ndarray) -> str:
    """Say how many labels differ from the majority vote. A tie is no difference."""
    tasks = (votes.n_answers > 0) & ~votes.is_gold
    differ = _diagnostics.against_the_vote(votes, probas.argmax(axis=1))[tasks]
    return (
        f"{differ.sum():,} of the {len(differ):,} labels from the crowd differ from "
        "the majority vote."
    )


def describe_lost_classes(answers: Answers, label: np.ndarray) -> Iterator[str]:
    """Point out classes that are often given, and hardly ever win."""
    votes = answers.votes
    label = label[votes.n_answers > 0]
    given = np.bincount(votes.label, minlength=votes.n_classes) / len(votes)
    won = np.bincount(label, minlength=votes.n_classes) / len(label)
    if (is_lost := (given >= 0.05) & (won < given / 10)).any():
        yield (
            f"The classes {some(answers.classes[is_lost])} have "
            f"{given[is_lost].sum():.0%} of the answers, and {won[is_lost].sum():.0%} "
            "of the labels. Those answers may be errors, or most workers may overlook "
            "these classes. An audit can tell."
        )


def describe_order(classes: np.ndarray, ratings: np.ndarray | None) -> Iterator[str]:
    """Say whether the classes were taken for ratings, where they could be either."""
    if ratings is not None:
        low, high = classes[ratings.argmin()], classes[ratings.argmax()]
        yield f"The classes were taken for ratings, from {low} to {high}."
    elif len(classes) > 2 and pd.notna(pd.to_numeric(classes, errors="coerce")).all():
        yield (
            "The classes are numbers, and were taken for codes with no order. "
            + cure("If they are ratings, use {}.", order="numeric")
        )
