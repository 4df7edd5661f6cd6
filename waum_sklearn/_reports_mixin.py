"""The report methods of `WAUMAggregator`."""

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from . import _reports
from ._answers import Answers
from ._cross_fit import CrossFitted
from ._dawid_skene import DawidSkene


class ReportsMixin:
    """Describes a fit as tables under the user's own ids."""

    initial_dawid_skene_: DawidSkene
    probas_: np.ndarray
    pruned_: np.ndarray
    waum_: np.ndarray
    _answers: Answers
    _aum: np.ndarray
    _cross_fitted: CrossFitted | None
    _trust: np.ndarray

    def task_report(self) -> pd.DataFrame:
        """Describe each fitted task.

        Returns
        -------
        DataFrame
            Indexed by task, in the order of `tasks_`, with the columns:

            - `label`, its probability `confidence`, and the `runner_up` class;
            - `relabel_priority`, highest where one more answer helps most;
            - `waum`, `pruned` and `n_answers`;
            - `source`: "crowd", "gold", or "model" for a task with neither.
        """
        check_is_fitted(self)
        return _reports.task_report(
            self._answers,
            self.probas_,
            self._beliefs(),
            waum=self.waum_,
            pruned=self.pruned_,
        )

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
            - `spam_score`, from 0 to 1, which means that the answers say nothing
              about the class;
            - `confused_class` and `confused_with`, the true and the given class of
              the most frequent error. They are missing if no error is likely.
        """
        check_is_fitted(self)
        return _reports.worker_report(self._answers, self._beliefs())

    def answer_report(self) -> pd.DataFrame:
        """Describe each answer.

        Returns
        -------
        DataFrame
            `task`, `worker`, `label`, `aum` and `trust`, with the rows in the
            order and under the index that they came with.
        """
        check_is_fitted(self)
        return _reports.answer_report(self._answers, self._aum, self._trust)

    def _beliefs(self) -> np.ndarray:
        """Give the probabilities of the true classes, which a vote's shares are not."""
        if self._cross_fitted is not None:
            return self.probas_
        beliefs = self.probas_.copy()
        beliefs[self._answers.votes.n_answers > 0] = self.initial_dawid_skene_.probas_
        return beliefs
