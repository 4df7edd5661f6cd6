"""What each answer counts for, when some workers share their errors."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._data._counts import Pairs
from ..._data._gold import misspelt
from ..._data._shards import ShardedAnswers
from ..._data._table import ANONYMOUS
from ..._data._votes import Votes
from ..._storage._format import stored_as
from ..._utils._arrays import divide
from ..._utils._messages import some, warn

# The correlation of a group's errors, until this many answers have shown another.
_ASSUMED_CORRELATION, _ASSUMED_ANSWERS = 0.8, 10


@dataclass(frozen=True, eq=False)
class Roles:
    """The settings of `Groups`, by the numbers of one batch's workers."""

    group: np.ndarray  # the number of one member, who may be the only one
    correlation: np.ndarray
    is_anonymous: np.ndarray
    is_reference: np.ndarray


@stored_as("worker_groups")
@dataclass(frozen=True, eq=False)
class Groups:
    """The workers who share their errors, and those who set the standard."""

    names: dict[Hashable, Hashable]  # each grouped worker's group
    correlations: dict[Hashable, float]  # of the errors within each group
    reference: list[Hashable]

    @classmethod
    def fit(cls, answers: ShardedAnswers, groups: Any, reference: Any) -> "Groups":
        """Check the user's names, and measure how far each group shares its errors."""
        workers = answers.meta.workers.to_flat_index()
        names = pd.Series({} if groups is None else groups, dtype=object).dropna()
        reference = [] if reference is None else list(reference)
        _check_names(list(names.index), workers, "groups")
        _check_names(reference, workers, "reference")
        self = cls(names.to_dict(), {}, reference)
        if names.empty:
            return self
        roles = self.roles(workers)
        sums = answers.votes().total(_agreement_by_group, roles)
        inside, n_inside, outside, n_outside = sums
        excess = divide(inside, n_inside) - divide(outside, n_outside)
        measured = divide(excess, 1 - divide(outside, n_outside)).clip(0, 1)
        n = np.minimum(n_inside, n_outside)
        share = n / (n + _ASSUMED_ANSWERS)
        correlation = share * measured + (1 - share) * _ASSUMED_CORRELATION
        by_name = zip(self.of(workers), correlation[roles.group].tolist(), strict=True)
        return replace(self, correlations={g: r for g, r in by_name if pd.notna(g)})

    def of(self, workers: pd.Index) -> np.ndarray:
        """Give the name of each worker's group; NaN for one who has none."""
        names = [self.names.get(worker, np.nan) for worker in workers]
        return pd.Series(names, dtype=object).to_numpy()

    def roles(self, workers: pd.Index) -> Roles:
        """Apply the settings to the `workers` of any batch."""
        workers = workers.to_flat_index()
        group, correlation = np.arange(len(workers)), np.zeros(len(workers))
        first: dict[Hashable, int] = {}
        for number in np.flatnonzero(workers.isin(list(self.names))).tolist():
            name = self.names[workers[number]]
            group[number] = first.setdefault(name, number)
            correlation[number] = self.correlations.get(name, _ASSUMED_CORRELATION)
        is_anonymous = workers.isin([ANONYMOUS]) & (ANONYMOUS not in self.names)
        return Roles(group, correlation, is_anonymous, workers.isin(self.reference))


class WeightedVotes:
    """Votes with the weights that make them count as independent answers.

    One worker's repeats count once. The `m` answers of a group with correlation `r`
    count as ``m / (1 + r * (m - 1))``. The reference workers' answers do not count.
    """

    def __init__(self, votes: Votes, roles: Roles) -> None:
        self.votes, self.roles = votes, roles
        weight = self._unit_weights()
        if roles.correlation.any():
            size = _sum_within(self._sources(roles.group), weight)
            weight /= 1 + roles.correlation[votes.worker] * (size - 1).clip(min=0)
        self.weight = weight
        self.pairs = Pairs(votes, weight)
        self.n_effective = votes.sum_by_task(weight)
        # A task with one source of answers shows nothing about who errs.
        self.has_overlap = self.n_effective > 1.5

    def _unit_weights(self) -> np.ndarray:
        own = self._sources(np.arange(self.votes.n_workers))
        return ~self.roles.is_reference[self.votes.worker] / np.bincount(own)[own]

    def _sources(self, group: np.ndarray) -> np.ndarray:
        """Give one number to the answers of each task from each `group`."""
        votes = self.votes
        key = votes.task * np.int64(votes.n_workers) + group[votes.worker]
        anonymous = np.flatnonzero(self.roles.is_anonymous[votes.worker])
        key[anonymous] = -1 - anonymous
        return pd.factorize(key)[0]

    def others(self, group: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
        """Add up each answer's peers outside its `group`: those who agree, and all."""
        votes, source = self.votes, self._sources(group)
        own = own_agreeing = weight
        if source.max(initial=-1) + 1 < len(source):  # some have several answers
            own_agreeing = _sum_within(
                pd.factorize(votes.with_label(source))[0], weight
            )
            own = _sum_within(source, weight)
        agreeing = votes.tally(weight)[votes.task, votes.label] - own_agreeing
        return agreeing, votes.sum_by_task(weight)[votes.task] - own

    def agreement(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the count, sum and sum of squares of the tasks' pairwise agreement.

        Beside them, give those tasks' answers by class.
        """
        votes, weight = self.votes, self.weight
        agreeing, n_pairs = (
            votes.sum_by_task(weight * part)
            for part in self.others(self.roles.group, weight)
        )
        tasks = n_pairs > 1e-6
        share = agreeing[tasks] / n_pairs[tasks]
        by_class = np.bincount(votes.label, weight * tasks[votes.task], votes.n_classes)
        return np.array([len(share), share.sum(), share @ share]), by_class


def _sum_within(number: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.bincount(number, weight)[number]


def _agreement_by_group(votes: Votes, roles: Roles) -> np.ndarray:
    """Count by group the agreeing pairs and all pairs: within it, then with others."""
    apart = WeightedVotes(votes, replace(roles, correlation=0 * roles.correlation))
    anyone = np.array(apart.others(np.arange(votes.n_workers), apart.weight))
    outside = np.array(apart.others(roles.group, apart.weight))
    return np.array(
        [
            np.bincount(roles.group[votes.worker], apart.weight * n, votes.n_workers)
            for n in (*(anyone - outside), *outside)
        ]
    )


def _check_names(named: list[Hashable], workers: pd.Index, parameter: str) -> None:
    is_named = workers.isin(named)
    if named and not is_named.any():
        raise ValueError(
            f"{parameter} names the workers {some(named)}, and none of them has "
            f"answered. Use the ids in the answers: {some(workers)}."
        )
    if typos := list(misspelt(named, workers[~is_named])):
        warn(
            f"{parameter} names {some(typos)}, which are spelled or typed otherwise in "
            "the answers. They count as ordinary workers until you correct that."
        )
