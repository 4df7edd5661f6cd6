"""Work on a crowd piece by piece, wherever the pieces are held.

A shard is a run of consecutive tasks with all their answers. In memory there is one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from ._answers import Answers
from ._table import refuse_dask
from ._votes import Votes


class Shards:
    """One value for each shard, in the order of the tasks.

    The methods call ``function(value, *args)`` for each shard, and an argument that is
    itself `Shards` gives that shard's own value. A function must change none of its
    arguments: a cluster may call it again, to replace a result that it has lost.
    """

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = values

    def map(self, function: Callable[..., Any], *args: Any) -> "Shards":
        """Keep each result with its shard."""
        return Shards(self.gather(function, *args))

    def gather(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Bring the results here."""
        return [function(*own) for own in self._arguments(args)]

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        """Add up the results, always in the same order."""
        return add_up(*self.gather(function, *args))

    def collect(self) -> list[Any]:
        """Bring the values themselves here."""
        return list(self.values)

    def offsets(self, size: Callable[[Any], int]) -> "Shards":
        """Give each shard the total `size` of those before it."""
        return Shards(np.cumsum([0, *self.gather(size)])[:-1].tolist())

    def rows(self, positions: np.ndarray) -> np.ndarray:
        """Bring here some rows of arrays, by their sorted positions in the whole."""
        return np.concatenate(self.gather(_own_rows, self.offsets(len), positions))

    def _arguments(self, args: tuple[Any, ...]) -> Iterator[list[Any]]:
        for k, value in enumerate(self.values):
            yield [value, *(a.values[k] if isinstance(a, Shards) else a for a in args)]


def _own_rows(values: np.ndarray, first: int, positions: np.ndarray) -> np.ndarray:
    own = positions - first
    return values[own[(own >= 0) & (own < len(values))]]


def add_up(*terms: Any) -> Any:
    """Give the sum of the terms; of tuples, the sum of each field."""
    if not isinstance(terms[0], tuple):
        return reduce(lambda total, term: total + term, terms)
    sums = [add_up(*field) for field in zip(*terms, strict=True)]
    return getattr(terms[0], "_make", tuple)(sums)


def draw_tasks(masks: Shards, about: int) -> Shards:
    """Give the positions of some marked tasks, the same however they are sharded."""
    share = about / max(1, masks.total(np.count_nonzero))
    return masks.map(_spread_over, masks.offsets(np.count_nonzero), share)


def _spread_over(mask: np.ndarray, first: int, share: float) -> np.ndarray:
    tasks = np.flatnonzero(mask)
    # Multiples of the golden ratio fall evenly, whatever period the tasks have.
    return tasks[(first + np.arange(len(tasks))) * (5**0.5 - 1) / 2 % 1 < share]


def gather_votes(votes: Shards, tasks: Shards) -> Votes:
    """Bring together the votes on some `tasks` of each shard, given by position."""
    return Votes.join(votes.gather(Votes.of_tasks, tasks))


@dataclass(frozen=True, eq=False)
class ShardedAnswers:
    """Answers, whose results per task go where they came from: here, to memory."""

    in_memory: ClassVar[bool] = True

    roster: Answers  # has every worker and class; its own answers may be placeholders
    shards: Shards  # of `Answers`, which all have the roster's workers and classes

    @classmethod
    def of(cls, answers: Answers) -> "ShardedAnswers":
        """Make one shard of the `answers`."""
        return cls(answers, Shards([answers]))

    def votes(self) -> Shards:
        """Give the `Votes` of each shard."""
        return self.shards.map(attrgetter("votes"))

    def beside(self, table: Any) -> Shards:
        """Give each shard its tasks' rows of the user's `table`, and maybe more."""
        refuse_dask(table, "proba")
        return Shards([table])

    def soft_labels(self, probas: Shards) -> Any:
        """Give the tasks' probabilities in the form that the user expects."""
        return probas.collect()[0]

    def hard_labels(self, probas: Shards) -> Any:
        """Give the most probable classes in the form that the user expects."""
        return self.roster.classes[self.soft_labels(probas).argmax(axis=1)]
