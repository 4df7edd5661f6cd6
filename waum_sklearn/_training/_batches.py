"""Datasets that give a whole batch at once, and the iterator over them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch.utils.data import Dataset, Subset

from .._features import Features
from .._votes import AnswersByTask, Votes


@dataclass(frozen=True)
class Targets:
    """What a batch trains on."""

    labels: np.ndarray
    place: np.ndarray | None = None  # each label's row, unless they pair one to one
    soft: np.ndarray | None = None  # replaces the labels in the loss


class Rows(Dataset[Any]):
    """Some rows of a feature matrix, without targets. Each row is one item."""

    def __init__(self, X: Features, rows: np.ndarray) -> None:
        self.X = X
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def targets(self, items: np.ndarray) -> Targets | None:
        """Give the targets of a batch of items."""
        return None


class SoftLabelled(Rows):
    """Step 8: an item is a kept task with its soft label."""

    def __init__(self, X: Features, rows: np.ndarray, probas: np.ndarray) -> None:
        super().__init__(X, rows)
        self.probas = probas

    def targets(self, items: np.ndarray) -> Targets:
        """Give the soft labels, and hard ones for callbacks that score."""
        soft = self.probas[self.rows[items]]
        return Targets(soft.argmax(axis=1), soft=soft)

    def strata(self) -> np.ndarray:
        """Give one class per item, for a stratified `train_split`."""
        return self.probas.argmax(axis=1)[self.rows]


class Stacked(Rows):
    """Step 2: an item is an answered task with all its answers, or one answer."""

    def __init__(self, X: Features, votes: Votes, batch_by: str) -> None:
        self.votes = votes
        self.by_task = batch_by == "task"
        self.answers = AnswersByTask(votes)
        answered = np.flatnonzero(votes.n_answers)
        self.order, place = self.answers.of(answered)
        self.item_of_answer = np.empty_like(place)
        self.item_of_answer[self.order] = (
            place if self.by_task else np.arange(len(place))
        )
        super().__init__(X, answered if self.by_task else answered[place])

    def targets(self, items: np.ndarray) -> Targets:
        """Give one label per answer."""
        if not self.by_task:
            return Targets(self.votes.label[self.order[items]].astype(np.int64))
        answers, place = self.answers.of(self.rows[items])
        return Targets(self.votes.label[answers].astype(np.int64), place)

    def strata(self) -> np.ndarray:
        """Give one class per item, for a stratified `train_split`."""
        return self.votes.majority()[self.rows]


class Batch(tuple[torch.Tensor, torch.Tensor | None]):
    """The pair ``(X, y)`` that skorch's callbacks expect, with what our net needs."""

    items: np.ndarray
    place: torch.Tensor | None
    soft: torch.Tensor | None

    @classmethod
    def of(cls, X: torch.Tensor, items: np.ndarray, targets: Targets | None) -> Self:
        """Put the targets on the device of `X`."""

        def tensor(array: np.ndarray | None) -> torch.Tensor | None:
            return None if array is None else torch.from_numpy(array).to(X.device)

        batch = cls((X, tensor(targets.labels) if targets else None))
        batch.items = items
        if targets:
            batch.place, batch.soft = tensor(targets.place), tensor(targets.soft)
        return batch


class Batches:
    """Iterates over slices of a dataset, or of the part that `train_split` chose."""

    def __init__(
        self,
        dataset: Any,
        to_input: Callable[[Features], torch.Tensor],
        *,
        batch_size: int,
        shuffle: bool,
        avoid_single_row: bool,
    ) -> None:
        is_part = isinstance(dataset, Subset)
        self.dataset: Rows = dataset.dataset if is_part else dataset
        if not isinstance(self.dataset, Rows):
            raise ValueError(
                "train_split must split the training data, as skorch's ValidSplit does."
                " To evaluate on other data, call score after the fit."
            )
        self.items = np.asarray(dataset.indices) if is_part else np.arange(len(dataset))
        self.to_input = to_input
        self.shuffle = shuffle
        n_items = len(self.items)
        size = n_items if batch_size == -1 else batch_size
        # Stopping one short lets a last, lone row join the batch before it.
        self.cuts = range(size, n_items - 1 if avoid_single_row else n_items, size)

    def __iter__(self) -> Iterator[Batch]:
        order = self.items
        if self.shuffle:
            order = order[torch.randperm(len(order)).numpy()]
        for items in np.split(order, self.cuts):
            X = self.to_input(self.dataset.X[self.dataset.rows[items]])
            yield Batch.of(X, items, self.dataset.targets(items))
