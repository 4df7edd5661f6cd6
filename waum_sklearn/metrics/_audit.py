"""Match true labels to the tasks of a fit, and check that they can judge it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .._data._answers import type_hint
from .._data._gold import encode, labels_by_task, new_classes
from .._reports._summary import FitSummary
from .._utils._messages import some, warn

# A random audit is called suspect less often than this.
_FALSE_ALARMS = 1e-6
_UNLIKELY = 0.01  # that a random audit holds no task of one kind
# Labels match the fit's by chance alone if Cohen's kappa is lower, on this many tasks.
_CHANCE_KAPPA, _TASKS_TO_TELL = 0.2, 20


@dataclass(frozen=True, eq=False)
class Audit:
    """What is known of the truth of a fit's tasks."""

    # The fit's labels and beliefs. On a sampled task, they were made without its truth.
    label: np.ndarray
    probas: np.ndarray  # tasks x the fit's classes
    classes: np.ndarray  # the fit's, and then those that only the audit has
    truth: np.ndarray  # each task's class, from the audit or the gold; else -1
    is_sampled: np.ndarray  # whether it was drawn at random, and so speaks for others
    is_covered: np.ndarray  # whether the estimates are about it

    @classmethod
    def of(cls, summary: FitSummary, audit: Any) -> "Audit":
        """Take a separate `audit`; with None, that of the fit."""
        return cls._own(summary) if audit is None else cls._match(summary, audit)

    @classmethod
    def _own(cls, summary: FitSummary) -> "Audit":
        votes, checks = summary.answers.votes, summary.checks
        if votes.gold is None or not votes.is_audited.any():
            raise ValueError(
                "The fit received no audit. Give the true labels of a random sample "
                "here, or fit on CrowdLabels(answers, tasks, audit=labels)."
            )
        label, probas = summary.label, summary.beliefs.copy()
        # With a single class, the audit has changed no label.
        is_sampled = votes.is_audited & (votes.n_answers > 0) & (votes.n_classes == 1)
        if checks is not None:
            rows = checks.votes.is_audited
            tasks = checks.tasks[rows]
            label[tasks], probas[tasks] = checks.label[rows], checks.beliefs[rows]
            is_sampled[tasks] = True
        # A network labels the other tasks, and it has learned from the whole audit.
        is_covered = votes.n_answers > 0
        classes = summary.answers.classes
        return cls(label, probas, classes, votes.gold, is_sampled, is_covered)

    @classmethod
    def _match(cls, summary: FitSummary, audit: Any) -> "Audit":
        answers = summary.answers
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
        label = summary.label
        if not labels.index.equals(tasks):
            own = label[position]
            warn_of_row_numbers(labels.index, truth[position], own, "the audit")
        is_sampled = np.zeros(len(tasks), dtype=bool)
        is_sampled[position] = True
        # An audit speaks only for the tasks that it could have drawn.
        is_covered = np.ones(len(tasks), dtype=bool)
        for kind in (votes.n_answers > 0, votes.n_answers == 0):
            share = np.mean(kind[~votes.is_gold])
            if not kind[position].any() and (1 - share) ** len(position) < _UNLIKELY:
                is_covered = ~kind
        return cls(label, summary.beliefs, classes, truth, is_sampled, is_covered)

    @property
    def is_unknown(self) -> np.ndarray:
        """Whether each task is one of those for which the sample speaks."""
        return self.is_covered & (self.truth < 0)

    def scope(self) -> str | None:
        """Say which tasks the estimates leave out, if any."""
        if self.is_covered.all():
            return None
        return (
            f"The estimates are of {self.is_covered.sum():,} of the "
            f"{len(self.is_covered):,} tasks. Tasks with answers and tasks without "
            "are labelled in different ways, and this audit speaks for one kind."
        )

    def doubt(self, summary: FitSummary) -> str | None:
        """Say why the sample cannot be random, if that is evident."""
        urn = self.is_sampled | self.is_unknown
        drawn = self.is_sampled[urn]
        if not drawn.any():
            return None
        votes, probas = summary.answers.votes, summary.beliefs
        if (votes.is_audited & self.is_sampled).any():  # the fit treats those otherwise
            probas = votes.shares()
        confidence, label = probas.max(axis=1)[urn], probas.argmax(axis=1)[urn]
        cuts = np.quantile(confidence, [0.1, 0.3, 0.5, 0.7, 0.9])[:, None]
        is_below = np.vstack([confidence < cuts, confidence <= cuts])
        by_label = np.bincount(label)
        groups = {
            "confidence": (is_below.sum(axis=1), is_below[:, drawn].sum(axis=1)),
            "labels": (by_label, np.bincount(label[drawn], minlength=len(by_label))),
        }
        for name, (sizes, counts) in groups.items():
            if _chance_of_imbalance(sizes, counts, drawn) < _FALSE_ALARMS / len(groups):
                return (
                    f"The audit does not look random: its tasks differ in their {name} "
                    "from the others, far more than chance allows. The estimates hold "
                    "only for a random sample of all the tasks that are not gold."
                )
        return None


def _chance_of_imbalance(
    sizes: np.ndarray, counts: np.ndarray, drawn: np.ndarray
) -> float:
    """Bound the chance that a random draw over- or under-fills a group as much."""
    urn = len(drawn), sizes, drawn.sum()
    tails = stats.hypergeom.cdf(counts, *urn), stats.hypergeom.sf(counts - 1, *urn)
    return float(2 * len(sizes) * np.min(tails))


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
