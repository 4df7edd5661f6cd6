"""What every estimator tells about its fit, and all that its readers may use."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._data._answers import Answers
from .._data._votes import Votes
from .._storage._format import stored_as
from . import _diagnostics, _tables
from ._diagnostics import Checks


@dataclass(frozen=True, eq=False)
class AlphaChoice:
    """The share to prune that held-out answers chose, and their evidence."""

    alpha: float
    scores: pd.DataFrame  # by alpha, from 0: score, and standard_error of its gain
    by_truth: bool = False  # whether true labels were scored, and not answers

    def describe(self) -> str:
        """Say in a sentence why this share was chosen."""
        if self.scores["score"].hasnans:
            return "Nothing was pruned, since no share could be put to the test."
        evidence = "true labels" if self.by_truth else "answers"
        if self.alpha == 0:
            return (
                f"Nothing was pruned, since held-out {evidence} showed no clear gain."
            )
        score, error = 100 * self.scores.loc[self.alpha]
        gain = score - 100 * self.scores["score"].iloc[0]
        return (
            f"{self.alpha:.0%} of the tasks were pruned, since held-out {evidence} "
            f"were then predicted better, by {gain:.2f} ± {error:.2f} points."
        )


@dataclass(frozen=True, eq=False)
class Cut:
    """How the tasks were scored, and which were pruned."""

    waum: np.ndarray
    pruned: np.ndarray
    threshold: float | np.ndarray  # one, or one per class
    ranked_in: np.ndarray  # each task's class before pruning
    choice: AlphaChoice | None = None


@stored_as("findings")
@dataclass(frozen=True, eq=False)
class Findings:
    """What `Consensus` learns beside the posteriors."""

    groups: np.ndarray  # the name of each worker's group; NaN for one who is alone
    ratings: np.ndarray | None  # each ordered class as a number
    warnings: tuple[str, ...]
    sharpness: float = 1.0  # the power on the posteriors, for judging workers
    checks_lone_answers: bool = False  # as features and true labels do
    is_gold_chosen: bool = False  # and so no random sample

    def sharpened(self, probas: np.ndarray) -> np.ndarray:
        """Give the posteriors by which workers are judged."""
        powers = probas**self.sharpness
        powers /= powers.sum(axis=1, keepdims=True)
        return powers


def record_workers(
    votes: Votes, beliefs: np.ndarray, findings: Findings | None, checks: Checks | None
) -> _diagnostics.Record:
    """Score the answers that something can contradict."""
    beliefs = findings.sharpened(beliefs) if findings else beliefs
    is_known, is_scored = votes.is_gold, votes.n_answers > 1
    if checks is not None and checks.is_reference.any():
        is_known = is_known | (votes.sum_by_task(checks.is_reference[votes.worker]) > 0)
        is_label = np.arange(votes.n_classes) == beliefs.argmax(axis=1)[:, None]
        beliefs = np.where(is_known[:, None], is_label, beliefs)
    is_scored |= checks is not None or bool(findings and findings.checks_lone_answers)
    return _diagnostics.Record.of(votes, beliefs, is_scored, is_known)


@dataclass(frozen=True, eq=False)
class FitSummary:
    """The answers of a fit, and what it made of them."""

    answers: Answers
    probas: np.ndarray  # the soft labels
    beliefs: np.ndarray  # the chance of each class, which a vote's shares are not
    confusion_matrix: Callable[[Hashable], np.ndarray]  # by worker id
    cut: Cut | None
    findings: Findings | None
    checks: Checks | None = None
    worker_beliefs: np.ndarray | None = None  # to judge workers by, if not `beliefs`
    # By class, how often the labels that a network learned are right, if that is known.
    precision: np.ndarray | None = None

    @property
    def label(self) -> np.ndarray:
        """Each task's class."""
        return self.probas.argmax(axis=1)

    @property
    def confidence(self) -> np.ndarray:
        """The chance that each task's label is right."""
        return self.beliefs[np.arange(len(self.beliefs)), self.label]

    def tasks(self) -> pd.DataFrame:
        """Give one row per task."""
        cut = {"waum": self.cut.waum, "pruned": self.cut.pruned} if self.cut else {}
        answers, probas, beliefs = self.answers, self.probas, self.beliefs
        totals = _diagnostics.count_right(answers.votes, beliefs)
        accuracy = _diagnostics.crowd_accuracy(*totals)
        ratings = self.findings.ratings if self.findings else None
        return _tables.task_report(answers, probas, beliefs, accuracy, ratings, **cut)

    def workers(self) -> pd.DataFrame:
        """Give one row per worker."""
        beliefs = self.beliefs if self.worker_beliefs is None else self.worker_beliefs
        groups = self.findings.groups if self.findings else None
        record = record_workers(self.answers.votes, beliefs, self.findings, self.checks)
        return _tables.worker_report(self.answers, record, groups, self.checks)

    def remarks(self) -> Iterator[str]:
        """Say in sentences what the model found."""
        yield _tables.describe_overruled(self.answers.votes, self.probas)
        yield from _tables.describe_lost_classes(self.answers, self.label)
        if self.cut and self.cut.choice:
            yield self.cut.choice.describe()
        if self.findings:
            yield from _tables.describe_order(
                self.answers.classes, self.findings.ratings
            )
            if self.findings.is_gold_chosen:
                yield (
                    "The gold labels do not look like a random sample, so they fix "
                    "only their own tasks. An audit of random tasks corrects the rest."
                )
            yield from self.findings.warnings


def summarize(estimator: Any) -> FitSummary:
    """Give the summary of a fitted estimator of this package, and refuse all else."""
    if not isinstance(estimator, ReportsMixin):
        raise TypeError(
            "The estimator must be a WAUMAggregator, a Consensus or a DawidSkene, and "
            f"this is a {type(estimator).__name__}. From a Pipeline, pass "
            "pipeline[-1]; from a search, search.best_estimator_; and from a "
            "MultiOutputAggregator, one of its estimators_."
        )
    check_is_fitted(estimator)
    return estimator.__fit_summary__()


class ReportsMixin:
    """Describes a fit as tables under the user's own ids."""

    def __fit_summary__(self) -> FitSummary:
        raise NotImplementedError

    def _tables(self) -> Any:
        """Give what makes the tables, by its methods `tasks` and `workers`."""
        return summarize(self)

    def task_report(self) -> pd.DataFrame:
        """Describe each fitted task.

        Returns
        -------
        DataFrame
            Indexed by task, in the order of `tasks_`, with the columns:

            - `label`, the chance `confidence` that it is right, and the `runner_up`;
            - `relabel_priority`, highest where one more answer helps most;
            - `waum` and `pruned`, for a `WAUMAggregator`;
            - `n_answers`;
            - `source`: "crowd", "gold" (also if audited), or "model" with neither;
            - `expected`, the mean rating or rank, where `Consensus` has an order.

            After a fit on a Dask DataFrame, it is a Dask DataFrame too.
        """
        return self._tables().tasks()

    def worker_report(self) -> pd.DataFrame:
        """Describe each worker, from all their answers.

        Returns
        -------
        DataFrame
            Indexed by worker, with the columns:

            - `n_answers`;
            - `estimated_accuracy`, the chance of a right answer, with its 90%
              interval from `accuracy_low` to `accuracy_high`. With few answers, it
              is close to the crowd's;
            - `measured_against`: "truth" if the worker answered tasks whose truth is
              known; "labels" if the figure is only agreement with the fit's own
              labels; or "nothing" if no other answer could contradict the worker;
            - `spam_score`, from 0 to 1, which means that the answers say nothing
              about the class;
            - `confused_class` and `confused_with`, the true and the given class of
              the most frequent error. They are missing if no error is likely;
            - from `Consensus` and "posterior": the `group` whose errors the worker
              shares, and `gold_accuracy`, their share of right answers on gold
              tasks. Each is missing where there is none.
        """
        return self._tables().workers()
