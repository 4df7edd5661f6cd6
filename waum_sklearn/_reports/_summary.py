"""What every estimator tells about its fit, and all that its readers may use."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._data._answers import Answers, find_classes
from .._data._questions import UNNAMED, split_labels
from .._utils._messages import some
from ._findings import Checks, Cut, Findings
from ._layout import natural_order
from ._tasks import task_report
from ._workers import count_right, crowd_accuracy, sum_workers, worker_report


@dataclass(frozen=True, eq=False)
class FitSummary:
    """The answers of a fit, and what it made of them."""

    answers: Answers
    probas: np.ndarray  # the soft labels
    posterior: np.ndarray  # of the true class, which soft labels need not be
    confusion_matrix: Callable[[Hashable], np.ndarray]  # by worker id
    cut: Cut | None = None
    findings: Findings | None = None
    checks: Checks | None = None
    worker_posterior: np.ndarray | None = None  # if workers are judged by another
    # By class, how often the labels that a network learned are right, if that is known.
    precision: np.ndarray | None = None

    @property
    def label(self) -> np.ndarray:
        """Each task's class."""
        return self.probas.argmax(axis=1)

    @property
    def confidence(self) -> np.ndarray:
        """The chance that each task's label is right."""
        return self.posterior[np.arange(len(self.posterior)), self.label]

    @property
    def pruned(self) -> np.ndarray:
        """Whether each task was pruned."""
        return self.cut.pruned if self.cut else np.zeros(len(self.probas), dtype=bool)

    @property
    def ratings(self) -> np.ndarray | None:
        """Each class as a number, if the fit took the classes for ratings."""
        return self.findings.ratings if self.findings else None

    @property
    def warnings(self) -> tuple[str, ...]:
        """Why the labels may mislead, as the fit said."""
        return self.findings.warnings if self.findings else ()

    @property
    def scale(self) -> np.ndarray | None:
        """Each class's rating, or else its rank in an ordered Categorical."""
        if self.ratings is not None or self.answers.order is None:
            return self.ratings
        return find_classes(self.answers.classes, np.array(self.answers.order, object))

    def class_order(self) -> list[int]:
        """Give the positions of the classes: by scale, or else as a reader sorts."""
        if self.scale is None:
            return natural_order(self.answers.classes)
        return np.argsort(self.scale, kind="stable").tolist()

    def tasks(self) -> pd.DataFrame:
        """Give one row per task."""
        cut = {"waum": self.cut.waum, "pruned": self.cut.pruned} if self.cut else {}
        answers, probas, posterior = self.answers, self.probas, self.posterior
        accuracy = crowd_accuracy(*count_right(answers.votes, posterior))
        return task_report(answers, probas, posterior, accuracy, self.ratings, **cut)

    def workers(self) -> pd.DataFrame:
        """Give one row per worker."""
        by = self.posterior if self.worker_posterior is None else self.worker_posterior
        totals = sum_workers(self.answers.votes, by, self.findings, self.checks)
        return worker_report(self.answers, totals, self.findings, self.checks)

    def most_ambiguous(self, n_tasks: int) -> pd.DataFrame:
        """Select the crowd's tasks by WAUM, or else by confidence, with their votes."""
        tasks, classes = self.tasks(), self.answers.classes.tolist()
        score = self.cut.waum if self.cut else self.confidence
        order = np.lexsort((~self.pruned, score))
        chosen = order[(tasks["source"] == "crowd").to_numpy()[order]][:n_tasks]
        tallies = self.votes_on(chosen)
        votes = [{classes[k]: n for k, n in tally.items()} for tally in tallies]
        return tasks.iloc[chosen].assign(votes=votes, pruned=self.pruned[chosen])

    def votes_on(self, tasks: np.ndarray) -> Iterator[dict[int, int]]:
        """Count each task's votes by class, the most first. Both are positions."""
        for tally in self.answers.take(tasks).votes.tally():
            given = np.argsort(-tally, kind="stable")[: np.count_nonzero(tally)]
            yield dict(zip(given.tolist(), tally[given].tolist(), strict=True))

    def most_votes(self) -> np.ndarray:
        """Count the votes of each task's top class, with no tasks x classes array."""
        votes = self.answers.votes
        cells, counts = np.unique(votes.flat_cells(votes.task), return_counts=True)
        most = np.zeros(votes.n_tasks, dtype=counts.dtype)
        np.maximum.at(most, cells // votes.n_classes, counts)
        return most

    def remarks(self) -> Iterator[str]:
        """Say in sentences what the model found."""
        yield from self._compare_with_votes()
        if self.cut and self.cut.trial:
            yield self.cut.trial.describe()
        if self.findings:
            yield from self.findings.remarks(self.answers.classes)

    def _compare_with_votes(self) -> Iterator[str]:
        """Count the labels that lost the vote, and name classes that hardly win."""
        votes, label = self.answers.votes, self.label
        is_answered = votes.n_answers > 0
        lost = votes.sum_by_task(votes.label == label[votes.task]) < self.most_votes()
        lost = lost[is_answered & ~votes.is_gold]
        yield (
            f"{lost.sum():,} of the {len(lost):,} labels from the crowd differ from "
            "the majority vote."
        )
        given = np.bincount(votes.label, minlength=votes.n_classes) / len(votes)
        won = np.bincount(label[is_answered], minlength=len(given)) / is_answered.sum()
        if (is_rare := (given >= 0.05) & (won < given / 10)).any():
            yield (
                f"The classes {some(self.answers.classes[is_rare])} have "
                f"{given[is_rare].sum():.0%} of the answers, and "
                f"{won[is_rare].sum():.0%} of the labels. Those answers may be errors, "
                "or most workers may overlook these classes. An audit can tell."
            )


def summarize(estimator: Any) -> FitSummary:
    """Give the summary of a fitted estimator of this package, and refuse all else."""
    if not isinstance(estimator, ReportsMixin):
        raise TypeError(
            "The estimator must be a WAUMAggregator or a label model such as Consensus,"
            f" and this is a {type(estimator).__name__}. From a Pipeline, pass "
            "pipeline[-1]; from a search, search.best_estimator_; and from a "
            "MultiOutputAggregator, one of its estimators_."
        )
    check_is_fitted(estimator)
    return estimator.__fit_summary__()


def summarize_questions(
    estimator: Any, audit: Any
) -> tuple[dict[Any, FitSummary], dict[Any, Any]]:
    """Give the summary of each question, or of the only one, with its audit."""
    if not hasattr(estimator, "__fit_summaries__"):
        return {UNNAMED: summarize(estimator)}, {UNNAMED: audit}
    summaries = estimator.__fit_summaries__()
    return summaries, split_labels(audit, "the audit", pd.Index(list(summaries)))


class ReportsMixin:
    """Describes a fit as tables under the user's own ids."""

    def __fit_summary__(self) -> FitSummary:
        raise NotImplementedError

    def _tables(self) -> Any:
        """Give an object whose methods `tasks` and `workers` make the two tables."""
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
