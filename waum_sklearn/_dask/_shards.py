"""Shards that Dask holds, schedules and spills."""

import pickle
import warnings
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed
from dask.utils import funcname

from .._data._shards import Shards, add_up

_FAN_IN = 8  # results that one task adds up
# Dask would turn every column of objects into strings, and so change mixed ids.
KEEP_OBJECTS = {"dataframe.convert-string": False}


class DaskShards(Shards):
    """`Shards` whose values are `Delayed`, under a Client or any other scheduler."""

    def map(self, function: Callable[..., Any], *args: Any) -> "DaskShards":
        """Keep each result on the cluster."""
        with _submitting():
            return DaskShards(dask.persist(*self._calls(function, args)))

    def gather(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Bring the results here."""
        return _compute(self._calls(function, args))

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        """Add up the results on the cluster, in a tree of fixed shape."""
        terms, add = self._calls(function, args), delayed(_call)
        while len(terms) > 1:
            starts = range(0, len(terms), _FAN_IN)
            terms = [add(add_up, *terms[k : k + _FAN_IN]) for k in starts]
        return _compute(terms)[0]

    def collect(self) -> list[Any]:
        """Bring the values themselves here."""
        return _compute(list(self.values))

    def to_frame(
        self, meta: pd.DataFrame | pd.Series, divisions: tuple[Any, ...] | None = None
    ) -> Any:
        """Give values like the empty `meta` as the partitions of a Dask DataFrame."""
        partitions = [delayed(_unwrap)(value) for value in self.values]
        with dask.config.set(KEEP_OBJECTS):
            return dd.from_delayed(partitions, meta, divisions, verify_meta=False)

    def lazy(self, function: Callable[..., Any], *args: Any) -> "DaskShards":
        """Like `map`, but compute a result only when it is needed, and drop it then."""
        return DaskShards(self._calls(function, args))

    def _calls(
        self, function: Callable[..., Any], args: tuple[Any, ...]
    ) -> list[Delayed]:
        name, call = f"{funcname(function).strip('_<>')}-{uuid4().hex}", delayed(_call)
        function, args = _in_graph(function), tuple(map(_in_graph, args))
        return [
            call(function, *own, dask_key_name=(name, k))
            for k, own in enumerate(self._arguments(args))
        ]


class _Opaque:
    """Hides a value's parts from Dask, and tells their size, so that it can spill."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        arrays: list[pickle.PickleBuffer] = []  # these are not copied
        rest = cloudpickle.dumps(self.value, protocol=5, buffer_callback=arrays.append)
        return len(rest) + sum(array.raw().nbytes for array in arrays)


def _in_graph(value: Any) -> Any:
    """Put a method or an argument into the graph once, however many calls take it."""
    if isinstance(value, DaskShards):
        return value
    if isinstance(value, Shards):
        return Shards(list(map(_Opaque, value.values)))
    return delayed(_Opaque(value), traverse=False)


def _call(function: Callable[..., Any], *args: Any) -> _Opaque:
    return _Opaque(_unwrap(function)(*map(_unwrap, args)))


def _unwrap(value: Any) -> Any:
    return value.value if isinstance(value, _Opaque) else value


def _compute(results: list[Delayed]) -> list[Any]:
    with _submitting():
        return list(map(_unwrap, dask.compute(*results)))


@contextmanager
def _submitting() -> Iterator[None]:
    # A model goes inside the graph, because Dask cannot replace lost data that was
    # scattered. So its advice to scatter large graphs is of no use.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def shard_of(tasks: pd.Index, bounds: pd.Index) -> np.ndarray:
    """Give the shard of each of the sorted `tasks`. `bounds` has each shard's first.

    Shards are ranges of the sorted ids. So a task has the place that it has in memory,
    on which the random samples depend.
    """
    starts = [bisect_left(tasks, _rank(first), key=_rank) for first in bounds[1:]]
    sizes = np.diff([0, *starts, len(tasks)])
    return np.arange(len(bounds), dtype=np.int32).repeat(sizes)


def _rank(task: Hashable) -> tuple[bool, Hashable]:
    return isinstance(task, str), task  # pandas sorts numbers before text


def shuffle(tables: DaskShards, meta: pd.DataFrame, n_shards: int) -> DaskShards:
    """Send the rows of tables like `meta` to the shard that their column names."""
    with dask.config.set(KEEP_OBJECTS):
        # The other methods pass rows through formats that retype or refuse some ids.
        frame = tables.to_frame(meta).set_index(
            "shard", divisions=list(range(n_shards + 1)), shuffle_method="tasks"
        )
        return DaskShards(frame.to_delayed())
