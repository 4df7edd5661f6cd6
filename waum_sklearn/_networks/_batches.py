"""The tasks that a network trains on, and their batches."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset, Subset

from .._data._features import Features
from .._data._votes import AnswersByTask, Votes
from .._utils._arrays import row_blocks
from ._inputs import DatasetRows, Input, Loader, Resident, to_tensor, upload
from ._mlp import MLP

_BATCH_NORMS = (
    nn.BatchNorm1d,
    nn.BatchNorm2d,
    nn.BatchNorm3d,
    nn.LazyBatchNorm1d,
    nn.LazyBatchNorm2d,
    nn.LazyBatchNorm3d,
    nn.SyncBatchNorm,
)
# Targets are prepared, and sent to the device, this many values at a time.
_TARGET_VALUES = 2**20


class Targets(NamedTuple):
    """What a batch trains on."""

    labels: torch.Tensor | None = None
    place: torch.Tensor | None = None  # each label's row, unless they pair one to one
    soft: torch.Tensor | None = None  # replaces the labels in the loss


class Batch(tuple[Input, Any]):
    """The pair ``(X, y)`` that skorch's callbacks expect, with what our net needs."""

    items: np.ndarray
    targets: Targets
    classes: torch.Tensor | None  # of each row's task, if the loss weighs classes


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
        self.classes = probas.argmax(axis=1)[rows]

    def targets(
        self, items: np.ndarray, sizes: list[int], device: Any
    ) -> Iterator[Targets]:
        """Give the soft labels, and hard ones for callbacks that score."""
        soft = self.probas[self.rows[items]]
        soft[soft < 1e-20] = 0  # their gradients would be denormal, which is slow
        labels = _split(self.classes[items], sizes, device)
        return map(Targets, labels, repeat(None), _split(soft, sizes, device))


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
        if self.by_task:
            answered = votes.n_answers > 0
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

    @cached_property
    def classes(self) -> np.ndarray:
        """The majority vote of each item's task."""
        return self.votes.majority()[self.tasks]

    def targets(
        self, items: np.ndarray, sizes: list[int], device: Any
    ) -> Iterator[Targets]:
        """Give one label per answer."""
        if not self.by_task:
            labels = self.labels[items].astype(np.int64)
            return map(Targets, _split(labels, sizes, device))
        tasks = self.tasks[items]
        answers, place = self.answers.find(tasks)
        starts = np.cumsum(sizes) - sizes
        n_answers = np.add.reduceat(self.votes.n_answers[tasks], starts)
        place -= starts.repeat(n_answers)
        labels, sizes = self.votes.label[answers].astype(np.int64), n_answers.tolist()
        return map(Targets, _split(labels, sizes, device), _split(place, sizes, device))


def _split(array: np.ndarray, sizes: list[int], device: Any) -> Sequence[torch.Tensor]:
    return torch.from_numpy(array).to(device).split_with_sizes(sizes)


def has_batch_norm(module: nn.Module) -> bool:
    """Tell whether any layer normalises over the batch."""
    return any(isinstance(part, _BATCH_NORMS) for part in module.modules())


def has_class_weights(criterion: Any) -> bool:
    """Tell whether this is torch's cross-entropy, with a weight for each class."""
    is_stock = type(criterion) in (nn.CrossEntropyLoss, nn.NLLLoss)
    return is_stock and criterion.weight is not None


class Batches:
    """Iterates over a dataset, or over the part that `train_split` chose, for a net."""

    def __init__(self, net: Any, dataset: Any, training: bool) -> None:
        is_part = isinstance(dataset, Subset)
        self.dataset = dataset.dataset if is_part else dataset
        if not isinstance(self.dataset, Rows):
            raise ValueError(
                "train_split must split the training data, as skorch's ValidSplit does."
                " To evaluate on other data, call score after the fit."
            )
        self.items = np.asarray(dataset.indices) if is_part else np.arange(len(dataset))
        # The options given for training serve to predict too.
        options = net.get_params_for("iterator_train")
        if not training:
            options |= net.get_params_for("iterator_valid") | {"shuffle": False}
        self.shuffle = options.pop("shuffle")
        size = options.pop("batch_size", net.batch_size)

        # Batch norm cannot train on one row. Other modules keep the paper's cuts.
        fewest = 2 if training and has_batch_norm(net.module_) else 1
        if len(self.items) < fewest:
            self.items = self.items.repeat(fewest)
        n_items = len(self.items)
        cuts = [] if size == -1 else range(size, n_items - fewest + 1, size)
        self.bounds = [0, *cuts, n_items]
        self.sizes = np.diff(self.bounds).tolist()

        self.device = torch.device(net.device)
        # X is uploaded already, unless it was sent to a joblib worker.
        self.X = upload(self.dataset.X, self.device) if training else self.dataset.X
        if isinstance(self.X, DatasetRows):
            self.loader = Loader(self.X.dataset, options)
        self.is_default = net.module is MLP  # which takes any type, and sparse rows
        floats = (p.dtype for p in net.module_.parameters() if p.is_floating_point())
        self.dtype = None if self.is_default else next(floats, torch.float32)
        has_targets = type(self.dataset) is not Rows
        self.weighs_classes = has_targets and has_class_weights(net.criterion_)

    def __iter__(self) -> Iterator[Batch]:
        order = self.items
        if self.shuffle:
            order = order[torch.randperm(len(order)).numpy()]
        classes: Sequence[torch.Tensor | None] = [None] * len(self.sizes)
        if self.weighs_classes:
            classes = _split(self.dataset.classes[order], self.sizes, self.device)
        inputs = map(self._convert, self._read(self.dataset.rows[order]))
        pairs = zip(inputs, self._targets(order), strict=True)
        for k, (X, targets) in enumerate(pairs):
            batch = Batch((X, targets.labels))
            batch.items = order[self.bounds[k] : self.bounds[k + 1]]
            batch.targets, batch.classes = targets, classes[k]
            yield batch

    def _read(self, rows: np.ndarray) -> Iterator[Input]:
        X: Any = self.X
        if isinstance(X, Resident):
            indices = _split(rows, self.sizes, X.tensor.device)
            return (X.tensor.index_select(0, index) for index in indices)
        batches = np.split(rows, self.bounds[1:-1])
        if isinstance(X, DatasetRows):
            return self.loader.read(batches)
        if self.is_default or isinstance(X, np.ndarray):
            return (to_tensor(X[batch]) for batch in batches)
        return (to_tensor(X[batch].toarray()) for batch in batches)

    def _convert(self, X: Any) -> Any:
        """Move to the device. Floats take the module's type; integers keep theirs."""
        if isinstance(X, dict):
            # A mask beside other inputs must stay one.
            return {
                name: x.to(self.device) if x.dtype == torch.bool else self._convert(x)
                for name, x in X.items()
            }
        dtype = self.dtype if X.is_floating_point() or X.dtype == torch.bool else None
        return X.to(self.device, dtype, self.device.type == "cuda")

    def _targets(self, order: np.ndarray) -> Iterator[Targets]:
        width = self.sizes[0] * self.dataset.n_targets
        for group in row_blocks(len(self.sizes), width, _TARGET_VALUES):
            items = order[self.bounds[group.start] : self.bounds[group.stop]]
            yield from self.dataset.targets(items, self.sizes[group], self.device)
