"""The default module."""

from typing import Any

import numpy as np
import torch
from torch import nn

from .._data._features import Scaling
from .._utils._parameters import COUNT, SHARE
from ._inputs import sparse_tensor


class _Dropout(nn.Dropout):
    """Dropout that draws four units from one random number: several times faster."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if not (self.training and self.p):
            return input
        words = input.new_empty((input.numel() + 3) // 4, dtype=torch.int64)
        draws = words.random_(-(2**63), None).view(torch.int16)[: input.numel()]
        lowest = min(round(self.p * 2**16), 2**16 - 1) - 2**15
        # A mask of booleans would take longer to convert than to draw.
        kept = draws.view_as(input).float().ge_(lowest).to(input.dtype)
        return input * kept.mul_(1 / (1 - self.p))


class _CentredProduct(torch.autograd.Function):
    """``(X - centre) @ weight`` for a sparse `X`, which centring would fill.

    The gradient is as large as the vocabulary, and is built in a single array.
    """

    @staticmethod
    def forward(
        ctx: Any, X: torch.Tensor, centre: torch.Tensor, weight: torch.Tensor
    ) -> torch.Tensor:
        ctx.save_for_backward(X, centre)
        return torch.sparse.mm(X, weight) - centre @ weight

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> tuple[None, None, torch.Tensor]:
        (X, centre), (grad,) = ctx.saved_tensors, grads
        return None, None, torch.outer(centre, -grad.sum(dim=0)).addmm_(X.t(), grad)


class MLP(nn.Module):
    """One hidden layer over standardised features, dense or sparse.

    Columns that were constant in training get no weights, so the millions of
    empty columns of a hashing vectoriser cost nothing.

    A share `noise` of the probability is spread evenly over the classes. It
    explains the stray votes in soft labels, which the layers would otherwise
    bend the boundary to fit. With `class_shares`, it starts by predicting them, so
    that a short training is not spent on learning that a class is rare.
    """

    mean: torch.Tensor
    factor: torch.Tensor
    columns: torch.Tensor
    slot: torch.Tensor
    rounded: torch.Tensor | None

    def __init__(
        self,
        scaling: Scaling,
        n_classes: int,
        hidden: int = 128,
        dropout: float = 0.25,
        noise: float = 0.0,
        class_shares: np.ndarray | None = None,
    ) -> None:
        COUNT.check(module__hidden=hidden)
        SHARE.check(module__dropout=dropout)
        super().__init__()
        self.noise = noise
        # A layer needs an input even if every column is constant.
        columns = np.flatnonzero(scaling.factor) if scaling.variance else np.array([0])
        slot = np.full(len(scaling.factor), -1)
        slot[columns] = np.arange(len(columns))
        # In float32, a column such as a timestamp would lose its variation.
        self.register_buffer("mean", torch.tensor(scaling.mean[columns]))
        self.register_buffer("factor", torch.tensor(scaling.factor[columns]))
        self.register_buffer("columns", torch.tensor(columns))
        self.register_buffer("slot", torch.tensor(slot))
        self.register_buffer("rounded", _in_float32(self.mean, self.factor), False)
        # Stored features x hidden, the layout in which sparse products are fast.
        first = nn.Linear(len(columns), hidden, dtype=torch.float32)
        self.weight = nn.Parameter(first.weight.detach().T.contiguous())
        self.bias = first.bias
        last = nn.Linear(hidden, n_classes, dtype=torch.float32)
        if class_shares is not None:
            last.bias.data += torch.tensor(np.log(class_shares), dtype=torch.float32)
        self.rest = nn.Sequential(nn.ReLU(inplace=True), _Dropout(dropout), last)

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        """Give the logits."""
        if X.shape[1:].numel() != len(self.slot):
            raise ValueError(
                f"Each row of X has {X.shape[1:].numel()} values, but had "
                f"{len(self.slot)} in fit. Give the rows the shape they had then."
            )
        first = self._first_sparse(X) if X.is_sparse else self._first_dense(X)
        logits = self.rest(first)
        if not self.noise:
            return logits
        proba = (1 - self.noise) * logits.softmax(dim=1)
        return (proba + self.noise / logits.shape[1]).log()

    def plain_layers(self) -> tuple[Any, ...]:
        """Give the weights, the biases, and the mean and factor of every column."""
        weight, bias, last_weight, last_bias = (
            values.detach().float().numpy() for values in self.parameters()
        )
        mean, factor = np.zeros((2, len(self.slot)))
        first = np.zeros((len(self.slot), len(bias)), np.float32)
        used = self.columns.numpy()  # a constant column has no weights
        mean[used], factor[used] = self.mean.numpy(), self.factor.numpy()
        first[used] = weight
        return [first, last_weight.T], [bias, last_bias], mean, factor

    def _first_dense(self, X: torch.Tensor) -> torch.Tensor:
        X = X.flatten(1)
        if len(self.columns) < len(self.slot):
            X = X.index_select(1, self.columns)
        if X.dtype == self.weight.dtype == torch.float32 and self.rounded is not None:
            mean, factor, remainder = self.rounded
            scaled = torch.addcmul(remainder, X - mean, factor)
        else:
            scaled = (X.double() - self.mean).mul_(self.factor).to(self.weight.dtype)
        return torch.addmm(self.bias, scaled, self.weight)

    def _first_sparse(self, X: torch.Tensor) -> torch.Tensor:
        X = X.double().coalesce()
        row, slot = X.indices()[0], self.slot[X.indices()[1]]
        used = slot >= 0
        scaled = sparse_tensor(
            torch.stack([row[used], slot[used]]),
            (X.values()[used] * self.factor[slot[used]]).to(self.weight.dtype),
            (len(X), len(self.columns)),
        )
        centre = (self.mean * self.factor).to(self.weight.dtype)
        return _CentredProduct.apply(scaled, centre, self.weight) + self.bias


def _in_float32(mean: torch.Tensor, factor: torch.Tensor) -> torch.Tensor | None:
    """Round a scaling, with a term that undoes the mean's rounding, if it is safe."""
    if not ((factor > 1e-30) & (factor < 1e30) & (mean.abs() < 1e30)).all():
        return None
    return torch.stack([mean, factor, (mean.float() - mean) * factor]).float()
