"""The table of workers: how accurate each is, and whom to check."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from .._data._answers import Answers
from .._data._counts import Counts, Pairs
from .._data._votes import Votes
from .._utils._arrays import divide, row_blocks
from ._findings import Checks, Findings

_PRIOR_ANSWERS = 3  # pseudo-counts of the crowd's quality, for each worker
_LEAST_ERROR = 0.03  # of an accuracy that rests on a corrected posterior

# With thousands of answers, even a harmless gap in accuracy is significant.
ACCURACY_GAP = 0.05
_SPAM_SCORE = 0.8
_ANSWERS_TO_JUDGE = 20
_EXCESS_SHARE = 0.3  # of one class, over the crowd's, that makes it a habit


class WorkerTotals(NamedTuple):
    """The workers' answers, scored by the posteriors. These add up across shards."""

    counts: Counts
    n_given: np.ndarray  # workers x classes
    n_right: np.ndarray
    variance: np.ndarray  # of `n_right`
    n_answers: np.ndarray  # the unscored ones too
    n_known: np.ndarray  # on tasks whose posterior is the truth
    n_on_gold: np.ndarray
    n_right_on_gold: np.ndarray


def sum_workers(
    votes: Votes,
    posterior: np.ndarray,
    findings: Findings | None,
    checks: Checks | None,
) -> WorkerTotals:
    """Score the answers that something can contradict."""
    posterior = findings.sharpened(posterior) if findings else posterior
    is_known, is_scored = votes.is_gold, votes.n_answers > 1
    if checks is not None and checks.is_reference.any():
        is_known = is_known | (votes.sum_by_task(checks.is_reference[votes.worker]) > 0)
        is_label = np.arange(votes.n_classes) == posterior.argmax(axis=1)[:, None]
        posterior = np.where(is_known[:, None], is_label, posterior)
    is_scored |= checks is not None or bool(findings and findings.checks_lone_answers)
    scored = is_scored[votes.task]
    right = posterior[votes.task, votes.label] * scored
    gold = votes.truth[votes.task]
    return WorkerTotals(
        Counts.expected(Pairs(votes, scored.astype(float)), posterior),
        votes.tally_by_worker(scored),
        votes.sum_by_worker(right),
        votes.sum_by_worker(right * (1 - right)),
        np.bincount(votes.worker, minlength=votes.n_workers),
        votes.sum_by_worker(is_known[votes.task]),
        votes.sum_by_worker(gold >= 0),
        votes.sum_by_worker(gold == votes.label),
    )


def worker_report(
    answers: Answers,
    totals: WorkerTotals,
    findings: Findings | None,
    checks: Checks | None,
) -> pd.DataFrame:
    """Give one row per worker."""
    accuracy, low, high = _accuracy(totals, checks)
    against = np.where(totals.n_given.any(axis=1), "labels", "nothing").astype(object)
    low[against == "nothing"], high[against == "nothing"] = 0, 1
    if checks is not None:
        against[checks.votes.worker] = "truth"
    true, given = _most_confused(totals.counts)
    # A nullable array, so that a gap does not turn integer classes into floats.
    classes = pd.array(answers.classes)
    columns = {
        "n_answers": totals.n_answers,
        "estimated_accuracy": accuracy,
        "accuracy_low": low,
        "accuracy_high": high,
        "spam_score": _spam_score(totals),
        "confused_class": classes.take(true, allow_fill=True),
        "confused_with": classes.take(given, allow_fill=True),
    }
    if findings:
        on_gold = divide(totals.n_right_on_gold, totals.n_on_gold, np.nan)
        columns |= {"group": findings.groups, "gold_accuracy": on_gold}
    columns["measured_against"] = against
    return pd.DataFrame(columns, answers.workers.to_flat_index().rename("worker"))


def count_right(votes: Votes, posterior: np.ndarray) -> tuple[float, int]:
    """Give the expected number of right answers, and the number of answers."""
    return posterior[votes.task, votes.label].sum(), len(votes)


def crowd_accuracy(n_right: float, n_answers: int) -> float:
    """Give the share of right answers, kept away from 0 and 1."""
    return (n_right + 1) / (n_answers + 2)


def jeffreys(share: Any, n: Any) -> tuple[Any, Any, Any]:
    """Give a share of `n` trials with Jeffreys' 90% interval, stretched to hold it."""
    low, high = stats.beta.interval(0.9, n * share + 0.5, n * (1 - share) + 0.5)
    return share, np.minimum(low, share), np.maximum(high, share)


def _accuracy(totals: WorkerTotals, checks: Checks | None) -> tuple[np.ndarray, ...]:
    """Give each worker's chance of a right answer, and its interval."""
    n_scored = totals.n_given.sum(axis=1) + _PRIOR_ANSWERS
    crowd = crowd_accuracy(totals.n_right.sum(), totals.n_given.sum())
    accuracy = (totals.n_right + _PRIOR_ANSWERS * crowd) / n_scored
    # An answer that may be right or wrong tells less than one that is known to be.
    n_lost = totals.variance / (accuracy * (1 - accuracy))
    n_effective = np.maximum(n_scored - n_lost, _PRIOR_ANSWERS)
    if checks is not None:
        shift, variance = _worker_effects(checks)
        unknown = 1 - divide(totals.n_known, totals.n_answers)
        accuracy = np.clip(accuracy + unknown * shift, 0.001, 0.999)
        variance *= unknown**2
        n_effective = 1 / (1 / n_effective + variance / (accuracy * (1 - accuracy)))
    return jeffreys(accuracy, n_effective)


def _worker_effects(checks: Checks) -> tuple[np.ndarray, np.ndarray]:
    """Estimate how much better each worker is than the posterior says, with variance.

    This is a random effect per worker, fitted to their answers on the checked tasks.
    """
    votes = checks.votes
    residual = (checks.truth - checks.beliefs)[votes.task, votes.label]
    residual *= ~checks.is_reference[votes.worker]  # their own answers are the truth
    n = np.bincount(votes.worker, minlength=votes.n_workers)
    mean = divide(votes.sum_by_worker(residual), n)
    noise = (residual @ residual + 0.25) / (len(residual) + 1)
    excess = max(0, n @ (mean**2 - divide(np.full(len(n), noise), n)) / n.sum())
    # The posterior was fitted to these few tasks, so it errs at least by their noise.
    spread = excess + _LEAST_ERROR**2 + 2 * noise / votes.n_tasks
    weight = spread * n / (spread * n + noise)
    return weight * mean, np.maximum(spread * (1 - weight), noise / votes.n_tasks)


def _spam_score(totals: WorkerTotals) -> np.ndarray:
    """Give one minus the size of each worker's Cohen's kappa with the posteriors.

    Chance is what the worker would get right by giving the same labels blindly, so
    a worker who always clicks the common class scores as badly as a random one.
    """
    n_given, n_true = totals.n_given, totals.counts.by_worker
    if n_given.shape[1] == 1:  # a question on which nobody varied
        return np.full(len(n_given), np.nan)
    by_chance = divide(np.einsum("wk,wk->w", n_given, n_true), n_true.sum(axis=1))
    gain = totals.counts.right_by_worker.sum(axis=1) - by_chance
    most_gain = n_true.sum(axis=1) - by_chance
    crowd = gain.sum() / max(most_gain.sum(), 1)
    kappa = (gain + _PRIOR_ANSWERS * crowd) / (most_gain + _PRIOR_ANSWERS)
    return np.clip(1 - np.abs(kappa), 0, 1)


def _most_confused(counts: Counts) -> np.ndarray:
    """Give the true and given class of each worker's commonest error; -1 if none."""
    n_workers, n_classes = counts.by_worker.shape
    worker, label = np.divmod(counts.codes, n_classes)
    true, size = np.empty_like(label), np.empty(len(label))
    for block in row_blocks(len(label), n_classes):
        errors = counts.look_up(worker[block], label[block])
        errors[np.arange(len(errors)), label[block]] = 0
        true[block], size[block] = errors.argmax(axis=1), errors.max(axis=1)
    ranking = np.argsort(-size, kind="stable")
    ranking = ranking[size[ranking] > 0.5]
    workers, first = np.unique(worker[ranking], return_index=True)
    confused = np.full((2, n_workers), -1)
    confused[:, workers] = true[ranking[first]], label[ranking[first]]
    return confused


def mean_accuracy(workers: pd.DataFrame) -> float:
    """Give the share of right answers in the whole crowd, by a worker report."""
    return np.average(workers["estimated_accuracy"], weights=workers["n_answers"])


def flag_workers(workers: pd.DataFrame) -> pd.DataFrame:
    """Add to a worker report whom to check, and how far each is above the crowd."""
    workers = workers.query("n_answers > 0")  # Pruning can leave a worker with none.
    n_answers, crowd = workers["n_answers"], mean_accuracy(workers)
    is_weak = workers["accuracy_high"] < crowd - ACCURACY_GAP
    is_spam = (workers["spam_score"] >= _SPAM_SCORE) & (n_answers >= _ANSWERS_TO_JUDGE)
    gap = workers["estimated_accuracy"] - crowd
    return workers.assign(
        is_spam=is_spam,
        to_check=is_weak | is_spam,
        gap=gap,
        extra_errors=-gap * n_answers,
    )


def with_reasons(
    answers: Answers, workers: pd.DataFrame, spell: Callable[[Any], str] = str
) -> pd.DataFrame:
    """Flag the workers, and give each `reason`, with its classes as `spell` does."""
    workers, n_given = flag_workers(workers), answers.votes.tally_by_worker()
    usual = n_given.sum(axis=0) / len(answers.votes)

    def reason(worker: Any, position: int) -> str:
        shares = n_given[position] / worker.n_answers
        top = shares.argmax()
        if shares[top] - usual[top] > _EXCESS_SHARE:
            return (
                f"Gives {spell(answers.classes[top])} in {shares[top]:.0%} of answers "
                f"(crowd: {usual[top]:.0%})"
            )
        if worker.is_spam:
            return "Answers say little about the class"
        if pd.isna(worker.confused_class):
            return "Clearly less accurate than the crowd"
        true, given = spell(worker.confused_class), spell(worker.confused_with)
        return f"Most often mistakes {true} for {given}"

    flagged = workers.query("to_check")
    positions = answers.workers.to_flat_index().get_indexer(flagged.index)
    reasons = map(reason, flagged.itertuples(), positions)
    return workers.assign(reason=pd.Series(reasons, flagged.index, dtype=object))
