"""What posteriors say about the workers, and about where to ask again."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from .._data._counts import Counts, Pairs
from .._data._votes import Votes
from .._storage._format import stored_as
from .._utils._arrays import divide, row_blocks

# A worker starts with this many answers of the crowd's quality.
_PRIOR_ANSWERS = 3
_LEAST_ERROR = 0.03  # of an accuracy that rests on corrected beliefs


@stored_as("checks")
@dataclass(frozen=True, eq=False)
class Checks:
    """Gold, audited and reference tasks. Of very many, a sample."""

    tasks: np.ndarray  # their positions in the fit
    votes: Votes
    truth: np.ndarray  # tasks x classes; reference workers who tie share a row
    is_reference: np.ndarray  # by worker
    first_label: np.ndarray  # before any correction
    first_confidence: np.ndarray
    label: np.ndarray  # corrected by the other tasks
    beliefs: np.ndarray  # likewise

    @property
    def confidence(self) -> np.ndarray:
        """The corrected chance of each `label`."""
        return self.beliefs[np.arange(len(self.label)), self.label]

    def is_right(self, label: np.ndarray) -> np.ndarray:
        """Score one label per task, from 0 to 1."""
        return self.truth[np.arange(len(label)), label]

    def of_labels(self, probas: np.ndarray) -> "Checks":
        """Speak of the soft labels of a published method, which are not corrected."""
        label = probas.argmax(axis=1)
        return replace(
            self, first_label=label, first_confidence=probas.max(axis=1), label=label
        )


class Record(NamedTuple):
    """How the workers' answers fare by the posteriors. Its fields add up by shard."""

    counts: Counts
    n_said: np.ndarray  # workers x given
    n_right: np.ndarray
    variance: np.ndarray  # of `n_right`
    n_answers: np.ndarray  # the unscored ones too
    n_known: np.ndarray  # on tasks whose posterior is the truth
    n_on_gold: np.ndarray
    n_right_on_gold: np.ndarray

    @classmethod
    def of(
        cls,
        votes: Votes,
        posterior: np.ndarray,
        is_scored: np.ndarray,
        is_known: np.ndarray,
    ) -> "Record":
        """Score the `votes` on some tasks."""
        scored = is_scored[votes.task]
        right = posterior[votes.task, votes.label] * scored
        gold = np.full(len(votes), -1) if votes.gold is None else votes.gold[votes.task]
        return cls(
            Counts.expected(Pairs(votes, scored.astype(float)), posterior),
            votes.tally_by_worker(scored),
            votes.sum_by_worker(right),
            votes.sum_by_worker(right * (1 - right)),
            np.bincount(votes.worker, minlength=votes.n_workers),
            votes.sum_by_worker(is_known[votes.task]),
            votes.sum_by_worker(gold >= 0),
            votes.sum_by_worker(gold == votes.label),
        )


def count_right(votes: Votes, posterior: np.ndarray) -> tuple[float, int]:
    """Give the expected number of right answers, and the number of answers."""
    return posterior[votes.task, votes.label].sum(), len(votes)


def crowd_accuracy(n_right: float, n_answers: int) -> float:
    """Give the share of right answers, kept away from 0 and 1."""
    return (n_right + 1) / (n_answers + 2)


def accuracy_interval(record: Record, checks: Checks | None) -> tuple[np.ndarray, ...]:
    """Give each worker's chance of a right answer, and its 90% interval."""
    n_given = record.n_said.sum(axis=1) + _PRIOR_ANSWERS
    crowd = crowd_accuracy(record.n_right.sum(), record.n_said.sum())
    accuracy = (record.n_right + _PRIOR_ANSWERS * crowd) / n_given
    # An answer that may be right or wrong tells less than one that is known to be.
    n_lost = record.variance / (accuracy * (1 - accuracy))
    n_useful = np.maximum(n_given - n_lost, _PRIOR_ANSWERS)
    if checks is not None:
        shift, variance = _error_of_beliefs(checks)
        unknown = 1 - divide(record.n_known, record.n_answers)
        accuracy = np.clip(accuracy + unknown * shift, 0.001, 0.999)
        variance *= unknown**2
        n_useful = 1 / (1 / n_useful + variance / (accuracy * (1 - accuracy)))
    # Jeffreys' halves leave room for errors in a crowd that has shown none yet.
    n_right, n_wrong = n_useful * accuracy + 0.5, n_useful * (1 - accuracy) + 0.5
    low, high = stats.beta.interval(0.9, n_right, n_wrong)
    return accuracy, np.minimum(low, accuracy), np.maximum(high, accuracy)


def _error_of_beliefs(checks: Checks) -> tuple[np.ndarray, np.ndarray]:
    """Estimate how much better each worker is than the beliefs say, and its variance.

    This is a random effect per worker, fitted to their answers on the checked tasks.
    """
    votes = checks.votes
    residual = (checks.truth - checks.beliefs)[votes.task, votes.label]
    residual *= ~checks.is_reference[votes.worker]  # their own answers are the truth
    n = np.bincount(votes.worker, minlength=votes.n_workers)
    mean = divide(votes.sum_by_worker(residual), n)
    noise = (residual @ residual + 0.25) / (len(residual) + 1)
    excess = max(0, n @ (mean**2 - divide(np.full(len(n), noise), n)) / n.sum())
    # The beliefs were fitted to these few tasks, so they err at least by their noise.
    spread = excess + _LEAST_ERROR**2 + 2 * noise / votes.n_tasks
    weight = spread * n / (spread * n + noise)
    return weight * mean, np.maximum(spread * (1 - weight), noise / votes.n_tasks)


def spam_score(record: Record) -> np.ndarray:
    """Give one minus the size of each worker's Cohen's kappa with the posteriors.

    Chance is what the worker would get right by giving the same labels blindly, so
    a worker who always clicks the common class scores as badly as a random one.
    """
    counts = record.counts
    if record.n_said.shape[1] == 1:  # a question on which nobody varied
        return np.full(len(record.n_said), np.nan)
    n_given = counts.by_worker.sum(axis=1)
    blind = np.einsum("wk,wk->w", record.n_said, counts.by_worker)
    by_chance = divide(blind, n_given)
    gain = counts.right_by_worker.sum(axis=1) - by_chance
    room = n_given - by_chance
    crowd = gain.sum() / max(room.sum(), 1)
    kappa = (gain + _PRIOR_ANSWERS * crowd) / (room + _PRIOR_ANSWERS)
    return np.clip(1 - np.abs(kappa), 0, 1)


def most_confused(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Give each worker's most frequent error as (true, given); -1 if unlikely."""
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
    return confused[0], confused[1]


def relabel_priority(posterior: np.ndarray, accuracy: float) -> np.ndarray:
    """Give the expected fall in Gini impurity from one more answer of this accuracy."""
    gain = np.empty(len(posterior))
    error = (1 - accuracy) / max(posterior.shape[1] - 1, 1)
    for rows in row_blocks(*posterior.shape):
        proba = posterior[rows]
        purity = (proba**2).sum(axis=1, keepdims=True)
        # For each possible answer: its chance, and the squared joint probabilities.
        chance = error + (accuracy - error) * proba
        squares = error**2 * purity + (accuracy**2 - error**2) * proba**2
        gain[rows] = divide(squares, chance).sum(axis=1) - purity[:, 0]
    return np.where(posterior.max(axis=1) < 1, gain.clip(min=0), 0)


def discounted(probas: np.ndarray, precision: np.ndarray | None) -> np.ndarray:
    """Give the chances of the true classes, from those of labels that may be wrong."""
    if precision is None:
        return probas
    wrong = probas * (1 - precision)
    to_others = wrong.sum(axis=1, keepdims=True) - wrong
    return probas - wrong + to_others / max(len(precision) - 1, 1)


def runner_up(probas: np.ndarray, tie_break: np.ndarray) -> np.ndarray:
    """Give each task's second class; among equals, the highest in `tie_break`."""
    second = np.empty(len(probas), dtype=np.intp)
    for rows in row_blocks(*probas.shape):
        rest = probas[rows].copy()
        rest[np.arange(len(rest)), rest.argmax(axis=1)] = -1
        is_best = rest == rest.max(axis=1, keepdims=True)
        second[rows] = np.where(is_best, tie_break[rows], -1).argmax(axis=1)
    return second


def most_votes(votes: Votes) -> np.ndarray:
    """Count the votes of each task's top class, with no tasks x classes array."""
    cells, counts = np.unique(votes.with_label(votes.task), return_counts=True)
    most = np.zeros(votes.n_tasks, dtype=counts.dtype)
    np.maximum.at(most, cells // votes.n_classes, counts)
    return most


def against_the_vote(votes: Votes, label: np.ndarray) -> np.ndarray:
    """Mark the tasks where another class has more votes than the `label`."""
    return votes.sum_by_task(votes.label == label[votes.task]) < most_votes(votes)
