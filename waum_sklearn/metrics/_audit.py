"""Match true labels to the tasks of a fit, check them, and estimate from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from .._data._answers import type_hint
from .._data._gold import encode, labels_by_task, new_classes
from .._reports._summary import FitSummary
from .._utils._arrays import divide
from .._utils._messages import some, warn
from ._intervals import Estimate, estimate_counts

# A random audit is called suspect less often than this.
_FALSE_ALARMS = 1e-6
_UNLIKELY = 0.01  # that a random audit holds no task of one kind
# Labels match the fit's by chance alone if Cohen's kappa is lower, on this many tasks.
_CHANCE_KAPPA, _TASKS_TO_TELL = 0.2, 20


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
        if votes.gold is None or not votes.is_audited.any():
            raise ValueError(
                "The fit received no audit. Give the true labels of a random sample "
                "here, or fit on CrowdLabels(answers, tasks, audit=labels)."
            )
        label, probas = summary.label, summary.posterior.copy()
        # The labels of unanswered tasks come from a network that saw the audit.
        is_covered = votes.n_answers > 0
        # With a single class, the audit has changed no label.
        is_sampled = votes.is_audited & is_covered & (votes.n_classes == 1)
        if checks is not None:
            rows = checks.votes.is_audited
            tasks = checks.tasks[rows]
            label[tasks], probas[tasks] = checks.label[rows], checks.beliefs[rows]
            is_sampled[tasks] = True
        classes = summary.answers.classes
        return cls(summary, label, probas, classes, votes.gold, is_sampled, is_covered)

    @classmethod
    def _separate(cls, summary: FitSummary, audit: Any) -> Self:
        answers, label, probas = summary.answers, summary.label, summary.posterior
        tasks, votes = answers.tasks.to_flat_index(), answers.votes
        if (labels := labels_by_task(audit, "the audit")).empty:
            raise ValueError("There is no task in the audit. Give at least one label.")
        position = tasks.get_indexer(labels.index)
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
        truth = np.full(len(tasks), -1) if votes.gold is None else votes.gold.copy()
        truth[position], classes = with_classes(labels, answers.classes, "the audit")
        if not labels.index.equals(tasks):
            own = label[position]
            warn_of_row_numbers(labels.index, truth[position], own, "the audit")
        is_sampled = (truth >= 0) & ~votes.is_gold
        # An audit speaks only for the tasks that it could have drawn.
        is_covered = np.ones(len(tasks), dtype=bool)
        for kind in (votes.n_answers > 0, votes.n_answers == 0):
            share = np.mean(kind[~votes.is_gold])
            if not kind[position].any() and (1 - share) ** len(position) < _UNLIKELY:
                is_covered = ~kind
        return cls(summary, label, probas, classes, truth, is_sampled, is_covered)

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
        urn = self.is_sampled | self.is_unknown
        votes, probas = self.summary.answers.votes, self.summary.posterior
        if (votes.is_audited & self.is_sampled).any():  # their posterior is the truth
            probas = votes.shares()
        confidence, label = probas.max(axis=1)[urn], probas.argmax(axis=1)[urn]
        cuts = np.quantile(confidence, [0.1, 0.3, 0.5, 0.7, 0.9])[:, None]
        is_below = np.vstack([confidence < cuts, confidence <= cuts])
        by_label, drawn = np.bincount(label), self.is_sampled[urn]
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
        mended = np.mean((self.summary.label != self.label)[self.is_covered])
        estimate = np.add(self._accuracy(self.label), mended)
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
        # What a reader gets by subtracting, unless the pairs rule that out.
        gain = np.clip(table["value"] - table["value"][0], low, high)
        return table.assign(difference=gain, difference_low=low, difference_high=high)

    def _accuracy(self, label: np.ndarray) -> Estimate:
        """Estimate the share of the tasks whose class is their `label`."""
        return self._mean(label == self.truth, self._chance(label), True, lowest=0)

    def _gain(self, label: np.ndarray, baseline: np.ndarray) -> Estimate:
        """Estimate by how much `label` is more accurate than `baseline`."""
        gain = (label == self.truth).astype(int) - (baseline == self.truth)
        guess = self._chance(label) - self._chance(baseline)
        # Where two models agree, neither gains, whatever the truth.
        return self._mean(gain, guess, label != baseline, lowest=-1)

    def _chance(self, label: np.ndarray) -> np.ndarray:
        """Give the probability that the fit puts on each task's `label`."""
        in_fit = label < self.posterior.shape[1]
        chance = self.posterior[np.arange(len(label)), in_fit * label]
        return np.where(in_fit, chance, 0).astype(float)

    def _mean(
        self, outcome: np.ndarray, guess: np.ndarray, matters: Any, lowest: int
    ) -> Estimate:
        """Estimate the mean of an outcome, which is 0 except where a task `matters`."""
        sample, rest = self.is_sampled & matters, self.is_unknown & matters
        of_rest = estimate_counts(
            outcome[sample, None],
            guess[sample, None],
            guess[rest, None].sum(axis=0),
            int(rest.sum()),
            self.confidence,
            lowest,
        )
        total = outcome[self.is_covered & (self.truth >= 0)].sum() + of_rest[:, 0]
        return Estimate(*(total / self.is_covered.sum()).tolist())


def warn_of_row_numbers(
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


def with_classes(
    labels: pd.Series, classes: np.ndarray, source: str
) -> tuple[np.ndarray, np.ndarray]:
    """Give each label's position in `classes`, to which the new ones are appended."""
    if len(new := new_classes(labels, classes, source)):
        classes = np.append(classes, new)
    return encode(labels, classes), classes
