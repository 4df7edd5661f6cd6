"""The tasks that a network trains on, cut into batches with little work for each."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset, Subset

from .._data._features import Features
from .._data._votes import AnswersByTask, Votes
from .._utils._arrays import row_blocks
from ._inputs import Input, Inputs

# Targets are prepared, and sent to the device, this many values at a time.
_TARGET_VALUES = 2**20


class Targets(NamedTuple):
    """What a batch trains on."""

    labels: torch.Tensor | None = None
    place: torch.Tensor | None = None  # each label's row, unless they pair one to one
    soft: torch.Tensor | None = None  # replaces the labels in the loss
    task_class: torch.Tensor | None = None  # of each answer's task, for class weights


class Rows(Dataset[Any]):
    """Some rows of the features, without targets. Each row is one item."""

    n_targets = 1  # about how many values the targets of an item hold

    def __init__(self, X: Features, rows: np.ndarray) -> None:
        self.X = X
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def targets(
        self, items: np.ndarray, sizes: list[int], device: Any
    ) -> Iterator[Targets]:
        """Give the targets of several batches: `items`, cut into these `sizes`."""
        return repeat(Targets(), len(sizes))


class SoftLabelled(Rows):
    """An item is a task with its soft label."""

    def __init__(self, X: Features, rows: np.ndarray, probas: np.ndarray) -> None:
        super().__init__(X, rows)
        self.probas = probas
        self.n_targets = probas.shape[1]
        self.labels = probas.argmax(axis=1)[rows]

    def targets(
        self, items: np.ndarray, sizes: list[int], device: Any
    ) -> Iterator[Targets]:
        """Give the soft labels, and hard ones for callbacks that score."""
        soft = self.probas[self.rows[items]]
        soft[soft < 1e-20] = 0  # their gradients would be denormal, which is slow
        labels = _split(self.labels[items], sizes, device)
        return map(Targets, labels, repeat(None), _split(soft, sizes, device))

    def strata(self) -> np.ndarray:
        """Give one class per item, for a stratified `train_split`."""
        return _splittable(self.labels)


class Stacked(Rows):
    """An item is an answered task with all its answers, or one answer.

    Each task's features are in the row of its number, or else in its `row_of_task`.
    """

    def __init__(
        self,
        X: Features,
        votes: Votes,
        batch_by: str,
        row_of_task: np.ndarray | None = None,
    ) -> None:
        self.votes = votes
        self.by_task = batch_by == "task"
        self.majority: np.ndarray | None = None
        answered = votes.n_answers > 0
        if self.by_task:
            self.answers = AnswersByTask(votes)
            self.item_of_answer = (answered.cumsum(dtype=np.int32) - 1)[votes.task]
            self.tasks = np.flatnonzero(answered)
        else:
            order = np.argsort(votes.task, kind="stable")
            self.labels = votes.label[order]
            self.item_of_answer = np.argsort(order)
            self.tasks = votes.task[order].astype(np.intp)
        rows = self.tasks if row_of_task is None else row_of_task[self.tasks]
        super().__init__(X, rows)
        self.n_targets = len(votes) // len(self)

    def targets(
        self, items: np.ndarray, sizes: list[int], device: Any
    ) -> Iterator[Targets]:
        """Give one label per answer."""
        answers = self._answers(items, sizes, device)
        if self.majority is None:
            return answers
        classes = _split(self.majority[self.tasks[items]], sizes, device)
        return (
            batch._replace(task_class=own if batch.place is None else own[batch.place])
            for batch, own in zip(answers, classes, strict=True)
        )

    def add_task_classes(self) -> None:
        """Give each answer its task's majority vote too, from now on."""
        self.majority = self.votes.majority()

    def _answers(
        self, items: np.ndarray, sizes: list[int], device: Any
    ) -> Iterator[Targets]:
        if not self.by_task:
            return map(
                Targets, _split(self.labels[items].astype(np.int64), sizes, device)
            )
        tasks = self.tasks[items]
        answers, place = self.answers.find(tasks)
        starts = np.cumsum(sizes) - sizes
        n_answers = np.add.reduceat(self.votes.n_answers[tasks], starts)
        place -= starts.repeat(n_answers)
        labels, sizes = self.votes.label[answers].astype(np.int64), n_answers.tolist()
        return map(Targets, _split(labels, sizes, device), _split(place, sizes, device))

    def strata(self) -> np.ndarray:
        """Give one class per item, for a stratified `train_split`."""
        return _splittable(self.votes.majority()[self.tasks])


def _splittable(labels: np.ndarray) -> np.ndarray:
    # A class of one task cannot be split, and a fold may leave just one.
    sizes = np.bincount(labels)
    return np.where(sizes[labels] > 1, labels, sizes.argmax())


def _split(array: np.ndarray, sizes: list[int], device: Any) -> Sequence[torch.Tensor]:
    return torch.from_numpy(array).to(device).split_with_sizes(sizes)


class Batch(tuple[Input, Any]):
    """The pair ``(X, y)`` that skorch's callbacks expect, with what our net needs."""

    items: np.ndarray
    targets: Targets


class Batches:
    """Iterates over a dataset, or over the part that `train_split` chose."""

    def __init__(
        self,
        dataset: Any,
        make_inputs: Callable[[Features], Inputs],
        *,
        device: Any,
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
        if avoid_single_row and len(self.items) == 1:
            self.items = self.items.repeat(2)
        self.inputs = make_inputs(self.dataset.X)
        self.device = device
        self.shuffle = shuffle
        n_items = len(self.items)
        size = n_items if batch_size == -1 else batch_size
        # Stopping one short lets a last, lone row join the batch before it.
        cuts = range(size, n_items - 1 if avoid_single_row else n_items, size)
        self.bounds = [0, *cuts, n_items]
        self.sizes = np.diff(self.bounds).tolist()

    def __iter__(self) -> Iterator[Batch]:
        order = self.items
        if self.shuffle:
            order = order[torch.randperm(len(order)).numpy()]
        inputs = self.inputs(self.dataset.rows[order], self.sizes)
        parts = zip(inputs, self._targets(order), pairwise(self.bounds), strict=True)
        for X, targets, (start, stop) in parts:
            batch = Batch((X, targets.labels))
            batch.items, batch.targets = order[start:stop], targets
            yield batch

    def _targets(self, order: np.ndarray) -> Iterator[Targets]:
        width = self.sizes[0] * self.dataset.n_targets
        for group in row_blocks(len(self.sizes), width, _TARGET_VALUES):
            items = order[self.bounds[group.start] : self.bounds[group.stop]]
            yield from self.dataset.targets(items, self.sizes[group], self.device)
