"""What a fit learns beside its labels, in the form that the reports read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._data._votes import Votes
from .._storage._format import stored_as
from .._utils._messages import cure

CLEAR_GAIN = 2  # standard errors


@stored_as("findings")
@dataclass(frozen=True, eq=False)
class Findings:
    """What `Consensus` learns beside the posteriors."""

    groups: np.ndarray  # the name of each worker's group; NaN for one who is alone
    ratings: np.ndarray | None  # each ordered class as a number
    warnings: tuple[str, ...]
    sharpness: float = 1.0  # the power on the posteriors, for judging workers
    checks_lone_answers: bool = False  # whether features or truth can contradict one
    is_gold_chosen: bool = False  # whether the gold is no random sample

    def sharpened(self, probas: np.ndarray) -> np.ndarray:
        """Give the posteriors by which workers are judged."""
        powers = probas**self.sharpness
        powers /= powers.sum(axis=1, keepdims=True)
        return powers

    def remarks(self, classes: np.ndarray) -> Iterator[str]:
        """Say how the classes and the gold were taken, and give the warnings."""
        numbers = pd.to_numeric(classes, errors="coerce")
        if self.ratings is not None:
            low, high = classes[self.ratings.argmin()], classes[self.ratings.argmax()]
            yield f"The classes were taken for ratings, from {low} to {high}."
        elif len(classes) > 2 and pd.notna(numbers).all():
            yield (
                "The classes are numbers, and were taken for codes with no order. "
                + cure("If they are ratings, use {}.", order="numeric")
            )
        if self.is_gold_chosen:
            yield (
                "The gold labels do not look like a random sample, so they fix only "
                "their own tasks. Only random samples, such as audits, teach the fit."
            )
        yield from self.warnings


@stored_as("checks")
@dataclass(frozen=True, eq=False)
class Checks:
    """The tasks with a true label, or a sample of them, and how the fit does there."""

    tasks: np.ndarray  # their positions in the fit
    votes: Votes
    truth: np.ndarray  # tasks x classes; reference workers who tie share a row
    is_reference: np.ndarray  # by worker
    first_label: np.ndarray  # before any correction
    first_confidence: np.ndarray
    label: np.ndarray  # after a correction that did not see the task
    beliefs: np.ndarray  # the posterior, after that same correction

    def of_labels(self, probas: np.ndarray) -> "Checks":
        """Take the soft labels of a published method, which are not corrected."""
        label = probas.argmax(axis=1)
        return replace(
            self, first_label=label, first_confidence=probas.max(axis=1), label=label
        )


@stored_as("alpha_trial")
@dataclass(frozen=True, eq=False)
class AlphaTrial:
    """How well held-out answers were predicted after each cut. The first is none."""

    alphas: np.ndarray
    score: np.ndarray
    standard_error: np.ndarray  # of the difference from the first score
    by_truth: bool = False  # whether only true labels were scored

    def best(self) -> float:
        """Give the smallest alpha with a clear gain, and close to the best; else 0."""
        is_clear = self.score - self.score[0] > CLEAR_GAIN * self.standard_error
        if not is_clear.any():
            return 0.0
        top = np.where(is_clear, self.score, -np.inf).argmax()
        is_close = self.score >= self.score[top] - self.standard_error[top]
        return float(self.alphas[is_clear & is_close][0])

    def to_frame(self) -> pd.DataFrame:
        """Give one row per alpha."""
        columns = {"score": self.score, "standard_error": self.standard_error}
        return pd.DataFrame(columns, pd.Index(self.alphas, name="alpha"))

    def describe(self) -> str:
        """Say in a sentence why the best share was chosen."""
        if np.isnan(self.score).any():
            return "Nothing was pruned, since no share could be put to the test."
        evidence = "true labels" if self.by_truth else "answers"
        if (alpha := self.best()) == 0:
            return (
                f"Nothing was pruned, since held-out {evidence} showed no clear gain."
            )
        score, error = 100 * self.to_frame().loc[alpha]
        gain = score - 100 * self.score[0]
        return (
            f"{alpha:.0%} of the tasks were pruned, since held-out {evidence} "
            f"were then predicted better, by {gain:.2f} ± {error:.2f} points."
        )


@dataclass(frozen=True, eq=False)
class Cut:
    """How the tasks were scored, and which were pruned."""

    waum: np.ndarray
    pruned: np.ndarray
    threshold: float | np.ndarray  # one, or one per class
    ranked_in: np.ndarray  # each task's class before pruning
    trial: AlphaTrial | None = None  # if it chose alpha
