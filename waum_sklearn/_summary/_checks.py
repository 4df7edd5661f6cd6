"""The tasks whose truth is known, with what the fit said of each without that truth."""

from dataclasses import dataclass, replace

import numpy as np

from .._data._votes import Votes
from .._storage._format import stored_as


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
