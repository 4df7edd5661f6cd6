"""What an audit shows about a fit's labels, its classes and other models."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from .._data._answers import type_hint
from .._data._gold import class_codes, labels_by_task, new_classes
from .._data._questions import UNNAMED, each_question
from .._reports._summary import FitSummary, ReportsMixin, summarize_questions
from .._utils._arrays import divide
from .._utils._messages import some, warn
from ._intervals import CONFIDENCE, Estimate, estimate_counts, join_questions

# A random audit is called suspect less often than this.
_FALSE_ALARMS = 1e-6
_UNLIKELY = 0.01  # that a random audit holds no task of one kind
# Labels match the fit's by chance alone if Cohen's kappa is lower, on this many tasks.
_CHANCE_KAPPA, _TASKS_TO_TELL = 0.2, 20


def label_accuracy(
    fitted: ReportsMixin, audit: pd.Series | None = None, *, confidence: float = 0.9
) -> Estimate | pd.DataFrame:
    """Estimate the share of a fit's labels that are right.

    Parameters
    ----------
    fitted : WAUMAggregator or label model
        A fitted estimator. True labels that it received count as right.
    audit : Series, default=None
        The true labels, indexed by task, of a random sample of the tasks that the
        fit did not receive as gold. None takes the `audit` of the fit's `CrowdLabels`,
        and speaks for the answered tasks.
    confidence : float, default=0.9
        The share of random audits whose interval should hold the truth.

    Returns
    -------
    Estimate or DataFrame
        The accuracy of `labels_`, with its interval. A `MultiOutputAggregator` takes
        an audit by (task, question), and gives a row for each audited question, with
        the columns `value`, `low` and `high`.

    Examples
    --------
    >>> import pandas as pd
    >>> from waum_sklearn import Consensus
    >>> from waum_sklearn.datasets import make_crowd
    >>> truth = pd.Series(["cat", "dog"] * 500)
    >>> fitted = Consensus().fit(make_crowd(truth, random_state=0))
    >>> value, low, high = label_accuracy(fitted, truth.sample(100, random_state=0))
    >>> bool(low < (fitted.labels_ == truth).mean() < high)
    True
    """
    return _measure(fitted, audit, confidence, lambda known, _: known.label_accuracy())


def class_shares(
    fitted: ReportsMixin, audit: pd.Series | None = None, *, confidence: float = 0.9
) -> pd.DataFrame:
    """Estimate the share of a fit's tasks that truly belong to each class.

    Parameters
    ----------
    fitted : WAUMAggregator or label model
        A fitted estimator. The better its soft labels, the narrower the intervals.
    audit : Series, default=None
        The true labels, indexed by task, of a random sample of the tasks that the
        fit did not receive as gold. None takes the `audit` of the fit's `CrowdLabels`,
        and speaks for the answered tasks.
    confidence : float, default=0.9
        The share of random audits whose interval should hold a class's true share.

    Returns
    -------
    DataFrame
        Indexed by class, with the columns `value`, `low` and `high`. The values
        add up to 1. Classes that only the audit has come after `classes_`. For a
        `MultiOutputAggregator`, the index is (question, class).
    """
    return _measure(fitted, audit, confidence, lambda known, _: known.class_shares())


def compare_models(
    fitted: ReportsMixin,
    predictions: Mapping[Hashable, pd.Series],
    audit: pd.Series,
    *,
    confidence: float = 0.9,
) -> pd.DataFrame:
    """Estimate the true accuracy of classifiers on a fit's tasks, and compare them.

    Scoring against the fit's labels favours a model that shares their errors. Here
    the labels only narrow the intervals, and the audit corrects their bias.

    Parameters
    ----------
    fitted : WAUMAggregator or label model
        A fitted estimator.
    predictions : dict of Series
        Under each model's name, its labels for all the fit's tasks, indexed by
        task. Further tasks do not count. No model may have learned from the
        audit.
    audit : Series
        The true labels, indexed by task, of a random sample of the tasks that the
        fit did not receive as gold.
    confidence : float, default=0.9
        The share of random audits whose interval should hold the truth.

    Returns
    -------
    DataFrame
        Indexed by model. `value`, `low` and `high` give its accuracy, and
        `difference`, `difference_low` and `difference_high` how far that exceeds
        the first model's. The difference is paired, so its interval is narrow for
        models that mostly agree. A `MultiOutputAggregator` takes each model's labels
        as a DataFrame of tasks x questions, and the index is (question, model).
    """
    if not isinstance(predictions, Mapping | pd.DataFrame) or len(predictions) == 0:
        raise ValueError(
            "predictions must be a dict with at least one model, such as "
            "{'forest': pd.Series(forest.predict(X), index=X.index)}."
        )
    names = pd.Index(list(predictions), name="model", tupleize_cols=False)

    def compare(known: Audit, question: Any) -> pd.DataFrame:
        return known.compare(_encode(predictions, known, question)).set_axis(names)

    return _measure(fitted, audit, confidence, compare)


@dataclass(frozen=True, eq=False)
class Audit:
    """What is known of the truth of a fit's tasks, and what follows for the rest."""

    summary: FitSummary
    # The fit's labels and posterior. On a sampled task, they did not see its truth.
    label: np.ndarray
    posterior: np.ndarray  # tasks x the fit's classes
    classes: np.ndarray  # the fit's, and then those that only the audit has
    truth: np.ndarray  # each task's class, from the audit or the gold; else -1
    is_sampled: np.ndarray  # whether it was drawn at random, and so speaks for others
    is_covered: np.ndarray  # whether the estimates are about it
    confidence: float = 0.9  # of their intervals

    @classmethod
    def of(cls, summary: FitSummary, audit: Any, confidence: float = 0.9) -> Self:
        """Take a separate `audit`; with None, that of the fit."""
        known = cls._own(summary) if audit is None else cls._separate(summary, audit)
        return replace(known, confidence=confidence)

    @classmethod
    def _own(cls, summary: FitSummary) -> Self:
        votes, checks = summary.answers.votes, summary.checks
        if not votes.is_audited.any():
            raise ValueError(
                "The fit received no audit. Give the true labels of a random sample "
                "here, or fit on CrowdLabels(answers, tasks, audit=labels)."
            )
        label, posterior = summary.label, summary.posterior.copy()
        # The labels of unanswered tasks come from a network that saw the audit.
        is_covered = votes.n_answers > 0
        # With a single class, the audit has changed no label.
        is_sampled = votes.is_audited & is_covered & (votes.n_classes == 1)
        if checks is not None:
            rows = checks.votes.is_audited
            tasks = checks.tasks[rows]
            label[tasks], posterior[tasks] = checks.label[rows], checks.beliefs[rows]
            is_sampled[tasks] = True
        classes, truth = summary.answers.classes, votes.truth
        return cls(summary, label, posterior, classes, truth, is_sampled, is_covered)

    @classmethod
    def _separate(cls, summary: FitSummary, audit: Any) -> Self:
        answers, label, posterior = summary.answers, summary.label, summary.posterior
        tasks, votes = answers.tasks.to_flat_index(), answers.votes
        if (labels := labels_by_task(audit, "the audit")).empty:
            raise ValueError("There is no task in the audit. Give at least one label.")
        position = answers.find_tasks(labels.index)
        if (absent := labels.index[position < 0]).size:
            raise ValueError(
                f"The audit names tasks that are not in the fit: {some(absent)}. The "
                f"fit's tasks are {some(tasks)}, and the audit must be drawn from "
                "them." + type_hint(absent, tasks)
            )
        if (gold := labels.index[votes.is_gold[position]]).size:
            raise ValueError(
                f"The audited tasks {some(gold)} were gold in the fit, so their labels "
                "are right by construction and would flatter the rest. If they are a "
                "random sample, fit on CrowdLabels(..., audit=labels), and give no "
                "audit here."
            )
        truth = votes.truth.copy()
        truth[position], classes = _extend_classes(labels, answers.classes, "the audit")
        if not labels.index.equals(tasks):
            own = label[position]
            _warn_of_row_numbers(labels.index, truth[position], own, "the audit")
        is_sampled = (truth >= 0) & ~votes.is_gold
        # An audit speaks only for the tasks that it could have drawn.
        is_covered = np.ones(len(tasks), dtype=bool)
        for kind in (votes.n_answers > 0, votes.n_answers == 0):
            share = np.mean(kind[~votes.is_gold])
            if not kind[position].any() and (1 - share) ** len(position) < _UNLIKELY:
                is_covered = ~kind
        return cls(summary, label, posterior, classes, truth, is_sampled, is_covered)

    @property
    def is_unknown(self) -> np.ndarray:
        """Whether each task is one of those for which the sample speaks."""
        return self.is_covered & (self.truth < 0)

    def warnings(self) -> Iterator[str]:
        """Say why the estimates may mislead, and which tasks they leave out."""
        if difference := self._find_imbalance():
            yield (
                "The audit does not look random: its tasks differ in their "
                f"{difference} from the others, far more than chance allows. The "
                "estimates hold only for a random sample of all the tasks that are "
                "not gold."
            )
        if not self.is_covered.all():
            yield (
                f"The estimates are of {self.is_covered.sum():,} of the "
                f"{len(self.is_covered):,} tasks. Tasks with answers and tasks without "
                "are labelled in different ways, and this audit speaks for one kind."
            )

    def _find_imbalance(self) -> str | None:
        """Name what the sample has far more or less of than a random one would."""
        if not self.is_sampled.any():
            return None
        population = self.is_sampled | self.is_unknown
        votes, probas = self.summary.answers.votes, self.summary.posterior
        if (votes.is_audited & self.is_sampled).any():  # their posterior is the truth
            probas = votes.shares()
        confidence = probas.max(axis=1)[population]
        label = probas.argmax(axis=1)[population]
        cuts = np.quantile(confidence, [0.1, 0.3, 0.5, 0.7, 0.9])[:, None]
        is_below = np.vstack([confidence < cuts, confidence <= cuts])
        by_label, drawn = np.bincount(label), self.is_sampled[population]
        groups = {
            "confidence": (is_below.sum(axis=1), is_below[:, drawn].sum(axis=1)),
            "labels": (by_label, np.bincount(label[drawn], minlength=len(by_label))),
        }
        for name, (sizes, counts) in groups.items():
            draw = len(drawn), sizes, drawn.sum()
            tails = hypergeom.cdf(counts, *draw), hypergeom.sf(counts - 1, *draw)
            # Bonferroni's bound, over both tails of each group.
            if 2 * len(sizes) * np.min(tails) < _FALSE_ALARMS / len(groups):
                return name
        return None

    def label_accuracy(self) -> Estimate:
        """Estimate the share of the fit's labels that are right."""
        # The fit gave its audited tasks their true labels, which `label` lacks.
        corrected = np.mean((self.summary.label != self.label)[self.is_covered])
        estimate = np.add(self._accuracy(self.label), corrected)
        return Estimate(*estimate.clip(max=1).tolist())

    def class_shares(self) -> pd.DataFrame:
        """Estimate the share of each class."""
        rest, n_classes = self.is_unknown, len(self.classes)
        new = 0, n_classes - self.posterior.shape[1]
        counts = estimate_counts(
            self.truth[self.is_sampled, None] == np.arange(n_classes),
            np.pad(self.posterior[self.is_sampled], [(0, 0), new]),
            np.pad(self.posterior.sum(axis=0, dtype=float, where=rest[:, None]), new),
            int(rest.sum()),
            self.confidence,
        )
        # Each class has a weight of its own, so the counts add up only roughly.
        counts[0] = divide(counts[0] * rest.sum(), counts[0].sum())
        known = np.bincount(self.truth[self.is_covered & ~rest], minlength=n_classes)
        value, low, high = (known + counts) / self.is_covered.sum()
        low, high = np.minimum(low, value), np.maximum(high, value)
        index = pd.Index(self.classes, name="class")
        return pd.DataFrame({"value": value, "low": low, "high": high}, index)

    def compare(self, labels: list[np.ndarray]) -> pd.DataFrame:
        """Estimate the accuracy of each of `labels`, and its gain over the first."""
        table = pd.DataFrame([self._accuracy(label) for label in labels])
        _, low, high = np.transpose([self._gain(label, labels[0]) for label in labels])
        # The plain difference of the accuracies, kept inside the paired interval.
        gain = np.clip(table["value"] - table["value"][0], low, high)
        return table.assign(difference=gain, difference_low=low, difference_high=high)

    def _accuracy(self, label: np.ndarray) -> Estimate:
        """Estimate the share of the tasks whose class is their `label`."""
        return self._mean(label == self.truth, self._chance(label), True, lowest=0)

    def _gain(self, label: np.ndarray, baseline: np.ndarray) -> Estimate:
        """Estimate by how much `label` is more accurate than `baseline`."""
        gain = (label == self.truth).astype(int) - (baseline == self.truth)
        predicted = self._chance(label) - self._chance(baseline)
        # Where two models agree, neither gains, whatever the truth.
        return self._mean(gain, predicted, label != baseline, lowest=-1)

    def _chance(self, label: np.ndarray) -> np.ndarray:
        """Give the probability that the fit puts on each task's `label`."""
        in_fit = label < self.posterior.shape[1]
        chance = self.posterior[np.arange(len(label)), in_fit * label]
        return np.where(in_fit, chance, 0).astype(float)

    def _mean(
        self, outcome: np.ndarray, predicted: np.ndarray, matters: Any, lowest: int
    ) -> Estimate:
        """Estimate the mean of an outcome, which is 0 except where a task `matters`."""
        sample, rest = self.is_sampled & matters, self.is_unknown & matters
        of_rest = estimate_counts(
            outcome[sample, None],
            predicted[sample, None],
            predicted[rest, None].sum(axis=0),
            int(rest.sum()),
            self.confidence,
            lowest,
        )
        total = outcome[self.is_covered & (self.truth >= 0)].sum() + of_rest[:, 0]
        return Estimate(*(total / self.is_covered.sum()).tolist())


def _measure(
    fitted: Any, audit: Any, confidence: float, estimate: Callable[[Audit, Any], Any]
) -> Any:
    """Estimate for each question that `audit` covers, or else the fit's own audit."""
    CONFIDENCE.check(confidence=confidence)
    summaries, audits = summarize_questions(fitted, audit)
    if audit is None:
        audited = [q for q in summaries if summaries[q].answers.votes.is_audited.any()]
    else:
        audited = [question for question in summaries if question in audits]

    def measure(question: Any) -> Any:
        known = Audit.of(summaries[question], audits.get(question, audit), confidence)
        for text in known.warnings():
            warn(text)
        return estimate(known, question)

    # With no audit at all, the first question raises the error.
    return join_questions(each_question(measure, audited or summaries))


def _encode(predictions: Any, known: Audit, question: Any) -> list[np.ndarray]:
    """Give each model's labels as positions of classes, in the order of the tasks."""
    tasks = known.summary.answers.tasks.to_flat_index()
    classes, encoded = known.classes, []
    for name, predicted in predictions.items():
        source = f"the predictions of {name!r}"
        if question != UNNAMED:
            if not isinstance(predicted, pd.DataFrame) or question not in predicted:
                raise ValueError(f"Give {source} as a DataFrame of tasks x questions.")
            predicted = predicted[question]
        labels = labels_by_task(predicted, source, tasks)
        position = labels.index.get_indexer(tasks)
        if (absent := tasks[position < 0]).size:
            raise ValueError(
                f"The tasks {some(absent)} are missing from {source}. Give a label "
                "for every task of the fit, not only for the audited ones."
                + type_hint(labels.index, tasks)
            )
        label, classes = _extend_classes(labels.iloc[position], classes, source)
        if not labels.index.equals(tasks):
            ids = pd.Index(list(predicted.keys()), tupleize_cols=False)
            _warn_of_row_numbers(ids, label, known.summary.label, source)
        encoded.append(label)
    return encoded


def _warn_of_row_numbers(
    ids: pd.Index, label: np.ndarray, own: np.ndarray, source: str
) -> None:
    """Notice a Series that has lost its ids, where integer ids would hide that."""
    if len(label) < _TASKS_TO_TELL or not ids.equals(pd.RangeIndex(len(ids))):
        return
    chance = np.bincount(label, minlength=own.max() + 1)[own].mean() / len(label)
    if np.ptp(label) and np.mean(label == own) - chance < _CHANCE_KAPPA * (1 - chance):
        warn(
            f"The index of {source} is 0, 1, 2 and so on, and its labels match the "
            "fit's hardly more than by chance. If those are row numbers and not the "
            "tasks' ids, the result is wrong: index the Series by task."
        )


def _extend_classes(
    labels: pd.Series, classes: np.ndarray, source: str
) -> tuple[np.ndarray, np.ndarray]:
    """Give each label's position in `classes`, to which the new ones are appended."""
    if len(new := new_classes(labels, classes, source)):
        classes = np.append(classes, new)
    return class_codes(labels, classes), classes
