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

    def offsets(self, size: Callable[[Any], int] = len) -> "Shards":
        """Give each shard the total `size` of those before it."""
        return Shards(np.cumsum([0, *self.gather(size)])[:-1].tolist())

    def rows(self, tasks: np.ndarray) -> np.ndarray:
        """Bring here some rows of arrays, by their sorted positions in the whole."""

        def select(values: np.ndarray, first: int) -> np.ndarray:
            return values[_within(tasks, first, len(values))]

        return np.concatenate(self.gather(select, self.offsets()))

    def _arguments(self, args: tuple[Any, ...]) -> Iterator[list[Any]]:
        for k, value in enumerate(self.values):
            yield [value, *(a.values[k] if isinstance(a, Shards) else a for a in args)]


def _within(tasks: np.ndarray, first: int, n_tasks: int) -> np.ndarray:
    """Give the positions in one shard of those `tasks` that it has."""
    return tasks[(tasks >= first) & (tasks < first + n_tasks)] - first


def add_up(*terms: Any) -> Any:
    """Give the sum of the terms; of tuples, the sum of each field."""
    if not isinstance(terms[0], tuple):
        return reduce(lambda total, term: total + term, terms)
    sums = [add_up(*field) for field in zip(*terms, strict=True)]
    return getattr(terms[0], "_make", tuple)(sums)


def draw_tasks(masks: Shards, n_wanted: float = np.inf) -> np.ndarray:
    """Sample about `n_wanted` of the marked tasks, alike however they are sharded."""
    share = n_wanted / max(1, masks.total(np.count_nonzero))

    def draw(mask: np.ndarray, first: int, n_before: int) -> np.ndarray:
        tasks = first + np.flatnonzero(mask)
        # Multiples of the golden ratio fall evenly, whatever period the tasks have.
        rank = n_before + np.arange(len(tasks))
        return tasks[rank * (5**0.5 - 1) / 2 % 1 < share]

    offsets = masks.offsets(), masks.offsets(np.count_nonzero)
    return np.concatenate(masks.gather(draw, *offsets))


def gather_votes(votes: Shards, tasks: np.ndarray) -> Votes:
    """Bring here the votes on some tasks, by their sorted positions in the whole."""

    def select(shard: Votes, first: int) -> Votes:
        return shard.of_tasks(_within(tasks, first, shard.n_tasks))

    return Votes.join(votes.gather(select, votes.offsets(attrgetter("n_tasks"))))


@dataclass(frozen=True, eq=False)
class ShardedAnswers:
    """Answers in shards, held in memory. Its subclass holds them on a cluster."""

    in_memory: ClassVar[bool] = True

    # As in Dask, this tells what the shards hold: all their workers and classes. In
    # memory, it is the one shard itself.
    meta: Answers
    shards: Shards  # of `Answers`

    @classmethod
    def of(cls, answers: Answers) -> "ShardedAnswers":
        """Make one shard of the `answers`."""
        return cls(answers, Shards([answers]))

    def votes(self) -> Shards:
        """Give the `Votes` of each shard."""
        return self.shards.map(attrgetter("votes"))

    def distribute(self, table: Any) -> Shards:
        """Give each shard its tasks' rows of the user's `table`, and maybe more."""
        refuse_dask(table, "proba")
        return Shards([table])

    def soft_labels(self, probas: Shards) -> Any:
        """Give the tasks' probabilities in the form that the user expects."""
        return probas.collect()[0]

    def hard_labels(self, probas: Shards) -> Any:
        """Give the most probable classes in the form that the user expects."""
        return self.meta.classes[self.soft_labels(probas).argmax(axis=1)]
