"""Answers as integer arrays: the form that all arithmetic works on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._storage._format import stored_as


@stored_as("votes")
@dataclass(frozen=True, eq=False)
class Votes:
    """One task, worker and class number per answer. A task may have no answer."""

    task: np.ndarray
    worker: np.ndarray
    label: np.ndarray
    n_tasks: int
    n_workers: int
    n_classes: int
    gold: np.ndarray | None = None  # each task's known class, or -1
    audited: np.ndarray | None = None  # marks the gold that was drawn at random

    @classmethod
    def join(cls, shards: Sequence["Votes"]) -> "Votes":
        """Put together the votes on consecutive runs of tasks."""
        *starts, n_tasks = np.cumsum([0, *(one.n_tasks for one in shards)]).tolist()
        gold = [one.gold for one in shards if one.gold is not None]
        audited = np.concatenate([one.is_audited for one in shards])
        return replace(
            shards[0],
            task=np.concatenate(
                [one.task + start for one, start in zip(shards, starts, strict=True)]
            ),
            worker=np.concatenate([one.worker for one in shards]),
            label=np.concatenate([one.label for one in shards]),
            n_tasks=n_tasks,
            gold=np.concatenate(gold) if gold else None,
            audited=audited if audited.any() else None,
        )

    def __len__(self) -> int:
        return len(self.task)

    @cached_property
    def n_answers(self) -> np.ndarray:
        """The number of answers of each task."""
        return np.bincount(self.task, minlength=self.n_tasks)

    @property
    def truth(self) -> np.ndarray:
        """Each task's known class, or -1: `gold`, even where that is None."""
        return np.full(self.n_tasks, -1, np.int32) if self.gold is None else self.gold

    @property
    def is_gold(self) -> np.ndarray:
        """Whether each task's class is known."""
        return np.zeros(self.n_tasks, bool) if self.gold is None else self.gold >= 0

    @property
    def is_audited(self) -> np.ndarray:
        """Whether each task's class is known from a random sample."""
        return np.zeros(self.n_tasks, bool) if self.audited is None else self.audited

    @property
    def is_labelled(self) -> np.ndarray:
        """Whether each task has an answer or a known class."""
        return (self.n_answers > 0) | self.is_gold

    def fix_gold(self, probas: np.ndarray) -> np.ndarray:
        """Overwrite with their known class the gold rows of `probas`."""
        rows = np.flatnonzero(self.is_gold)
        probas[rows] = 0
        probas[rows, self.truth[rows]] = 1
        return probas

    def take(
        self, answers: np.ndarray, place: np.ndarray, tasks: np.ndarray
    ) -> "Votes":
        """Select `tasks` and their `answers`, each with its `place` among them."""
        return replace(
            self,
            task=place.astype(np.int32, copy=False),
            worker=self.worker[answers],
            label=self.label[answers],
            n_tasks=len(tasks),
            gold=None if self.gold is None else self.gold[tasks],
            audited=None if self.audited is None else self.audited[tasks],
        )

    def of_tasks(self, tasks: np.ndarray) -> "Votes":
        """Select distinct `tasks` by position, with their answers."""
        place = np.full(self.n_tasks, -1, dtype=np.int32)
        place[tasks] = np.arange(len(tasks))
        answers = place[self.task] >= 0
        return self.take(answers, place[self.task[answers]], tasks)

    def sources(self, is_anonymous: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Give one number to all the answers that one group gave to one task.

        Both arguments are by worker. Each anonymous answer is from another person.
        """
        key = self.task * np.int64(self.n_workers) + group[self.worker]
        anonymous = np.flatnonzero(is_anonymous[self.worker])
        key[anonymous] = -1 - anonymous
        return pd.factorize(key)[0]

    def sum_by_worker(self, values: np.ndarray) -> np.ndarray:
        """Add up one value per answer for each worker."""
        return np.bincount(self.worker, values, minlength=self.n_workers)

    def sum_by_task(self, values: np.ndarray) -> np.ndarray:
        """Add up one value per answer within each task."""
        return np.bincount(self.task, values, minlength=self.n_tasks)

    def flat_cells(self, row: np.ndarray) -> np.ndarray:
        """Give the flat index of each answer's ``[row, label]`` in rows x classes."""
        cell = np.multiply(row, self.n_classes, dtype=np.int64)
        cell += self.label
        return cell

    def tally(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Count the votes, or add their weights, in a tasks x classes array."""
        cell = self.flat_cells(self.task)
        totals = np.bincount(cell, weights, minlength=self.n_tasks * self.n_classes)
        return totals.reshape(self.n_tasks, self.n_classes)

    def tally_by_worker(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Count the votes, or add their weights, in a workers x classes array."""
        cell, size = self.flat_cells(self.worker), self.n_workers * self.n_classes
        return np.bincount(cell, weights, size).reshape(-1, self.n_classes)

    def shares(self) -> np.ndarray:
        """Give each class's share of each task's votes; zeros without a vote."""
        return self.tally() / self.n_answers.clip(min=1)[:, None]

    def majority(self) -> np.ndarray:
        """Give each task's known class, or else its first most voted one."""
        return self.fix_gold(self.tally()).argmax(axis=1)


class AnswersByTask:
    """Finds the answers of any tasks in time proportional to their number."""

    def __init__(self, votes: Votes) -> None:
        self._order = np.argsort(votes.task, kind="stable").astype(np.int32)
        self._counts = votes.n_answers
        self._starts = self._counts.cumsum() - self._counts

    def find(self, tasks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List the answers task by task, each with its task's place in `tasks`."""
        counts = self._counts[tasks]
        place = np.arange(len(tasks)).repeat(counts)
        shift = self._starts[tasks] - (counts.cumsum() - counts)
        return self._order[np.arange(len(place)) + shift[place]], place
