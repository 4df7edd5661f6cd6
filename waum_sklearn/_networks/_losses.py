"""Apply a criterion to logits and to a crowd's targets."""

from typing import Any

import torch
from torch import nn

from ._batches import Targets


def crowd_loss(
    criterion: Any, logits: torch.Tensor, targets: Targets
) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the loss of a batch, and one prediction for each of its labels."""
    labels, place, soft, task_class = targets
    assert labels is not None
    if place is not None and _is_plain_cross_entropy(criterion):
        # The same loss, with one softmax per task instead of one per answer.
        y_pred = _per_answer(logits.log_softmax(dim=1), place)
        return nn.functional.nll_loss(y_pred, labels), y_pred
    y_pred = logits if place is None else _per_answer(logits, place)
    target = labels if soft is None else soft.to(logits.dtype)
    if has_class_weights(criterion):
        classes = labels if task_class is None else task_class
        return _weighted_by_task(criterion, y_pred, target, classes), y_pred
    return apply_criterion(criterion, y_pred, target), y_pred


def apply_criterion(criterion: Any, logits: torch.Tensor, target: Any) -> torch.Tensor:
    """Call the criterion, on log-probabilities if that is what it takes."""
    if isinstance(criterion, nn.NLLLoss | nn.KLDivLoss):
        logits = logits.log_softmax(dim=1)
    return criterion(logits, target)


def has_class_weights(criterion: Any) -> bool:
    """Tell whether this is torch's cross-entropy, with a weight for each class."""
    is_stock = type(criterion) in (nn.CrossEntropyLoss, nn.NLLLoss)
    return is_stock and criterion.weight is not None


def _weighted_by_task(
    criterion: Any, logits: torch.Tensor, target: torch.Tensor, classes: torch.Tensor
) -> torch.Tensor:
    """Give all of a task's votes the weight of the task's class.

    torch would weigh each vote by the class that it names. The stray votes for a
    rare class would then outweigh the right ones, on every task.
    """
    if len(criterion.weight) != logits.shape[1]:
        raise ValueError(
            f"The criterion has {len(criterion.weight)} weights, but there are "
            f"{logits.shape[1]} classes. Give one for each, in their sorted order."
        )
    losses = nn.functional.cross_entropy(
        logits,
        target,
        reduction="none",
        ignore_index=criterion.ignore_index,
        label_smoothing=getattr(criterion, "label_smoothing", 0.0),
    )
    weights = criterion.weight[classes]
    total = (weights * losses).sum()
    if criterion.reduction == "sum":
        return total
    return total / weights.sum().clamp(min=torch.finfo(total.dtype).tiny)


def _is_plain_cross_entropy(criterion: Any) -> bool:
    return (
        type(criterion) is nn.CrossEntropyLoss
        and (criterion.reduction, criterion.label_smoothing) == ("mean", 0)
        and criterion.ignore_index < 0
        and criterion.weight is None
    )


def _per_answer(logits: torch.Tensor, place: torch.Tensor) -> torch.Tensor:
    """Let the answers of a task share its forward pass."""
    # Each form has a reproducible gradient on only one kind of device.
    return logits.index_select(0, place) if logits.is_cpu else logits[place]
