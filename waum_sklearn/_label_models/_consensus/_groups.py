"""What each answer counts for, when some workers share their errors."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._data._counts import Pairs
from ..._data._shards import ShardedAnswers
from ..._data._spelling import misspelt
from ..._data._table import ANONYMOUS
from ..._data._votes import Votes
from ..._storage._format import stored_as
from ..._utils._arrays import divide
from ..._utils._messages import cure, some, warn

# The prior on the correlation of a group's errors, and the answers that it counts for.
_ASSUMED_CORRELATION, _ASSUMED_ANSWERS = 0.8, 10


@dataclass(frozen=True, eq=False)
class Roles:
    """`Groups` applied to one batch of answers, as arrays by worker."""

    group: np.ndarray  # the number of its first member; a lone worker's own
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
        own = votes.sources(roles.is_anonymous, np.arange(votes.n_workers))
        weight = ~roles.is_reference[votes.worker] / np.bincount(own)[own]
        del own  # the pairs need its memory
        if roles.correlation.any():
            size = _sum_within(votes.sources(roles.is_anonymous, roles.group), weight)
            weight /= 1 + roles.correlation[votes.worker] * (size - 1).clip(min=0)
        self.weight = weight
        self.pairs = Pairs(votes, weight)
        self.n_effective = votes.sum_by_task(weight)
        # A task with one source of answers shows nothing about who errs.
        self.has_overlap = self.n_effective > 1.5

    def peers(self, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the weight of each answer's peers in other groups: agreeing, and all."""
        votes, weight = self.votes, self.weight
        source = votes.sources(self.roles.is_anonymous, group)
        own = own_agreeing = weight
        if source.max(initial=-1) + 1 < len(source):  # some have several answers
            same_label = pd.factorize(votes.flat_cells(source))[0]
            own_agreeing = _sum_within(same_label, weight)
            own = _sum_within(source, weight)
        agreeing = votes.tally(weight)[votes.task, votes.label] - own_agreeing
        return agreeing, votes.sum_by_task(weight)[votes.task] - own

    def agreement(self) -> tuple[int, float, float, np.ndarray]:
        """Give the count, sum and sum of squares of the tasks' pairwise agreement.

        Last, give those tasks' answers by class.
        """
        votes, weight = self.votes, self.weight
        peers = self.peers(self.roles.group)
        n_agreeing, n_pairs = (votes.sum_by_task(weight * n) for n in peers)
        tasks = n_pairs > 1e-6
        share = n_agreeing[tasks] / n_pairs[tasks]
        by_class = np.bincount(votes.label, weight * tasks[votes.task], votes.n_classes)
        return len(share), share.sum(), share @ share, by_class


def _sum_within(number: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.bincount(number, weight)[number]


def _agreement_by_group(votes: Votes, roles: Roles) -> np.ndarray:
    """Count by group the agreeing pairs and all pairs: within it, then with others."""
    apart = WeightedVotes(votes, replace(roles, correlation=0 * roles.correlation))
    anyone = np.array(apart.peers(np.arange(votes.n_workers)))
    outside = np.array(apart.peers(roles.group))
    group, weight = roles.group[votes.worker], apart.weight
    counts = (*(anyone - outside), *outside)
    return np.array([np.bincount(group, weight * n, votes.n_workers) for n in counts])


def _check_names(named: list[Hashable], workers: pd.Index, parameter: str) -> None:
    is_named, argument = workers.isin(named), cure("{}", **{parameter: None})
    if named and not is_named.any():
        raise ValueError(
            argument + f" names the workers {some(named)}, and none of them has an "
            f"answer here. Use the ids in the answers: {some(workers)}."
        )
    if typos := list(misspelt(named, workers[~is_named])):
        warn(
            argument + f" names {some(typos)}, which are spelled or typed otherwise in "
            "the answers. They count as ordinary workers until you correct that."
        )
