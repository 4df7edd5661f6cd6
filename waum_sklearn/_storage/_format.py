"""Today's format of pickles: public classes, whose state is arrays and builtins.

A private class is stored as a dict of its fields under a fixed tag, so it may be
renamed or moved. To change a tag or the fields, raise `FORMAT_VERSION`, and convert
the older states as `_format_2` does.
"""

from collections.abc import Callable, Hashable
from dataclasses import fields
from inspect import signature
from typing import Any, TypeVar

import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from .. import _blank_instance
from .._version import __version__

FORMAT_VERSION = 3
_TAG = "__part__"

_Class = TypeVar("_Class", bound=type)
_WRITERS: dict[type, tuple[str, Callable[[Any], dict[str, Any]]]] = {}
_READERS: dict[str, Callable[..., Any]] = {}
_PUBLIC_PATHS: dict[type, str] = {}


class LaterFormatError(ValueError):
    """What was stored is whole, and only a later release can read it."""


def check_format(what: str, version: int, release: str | None) -> None:
    """Refuse `what` a later `release` stored."""
    if version > FORMAT_VERSION:
        raise LaterFormatError(
            f"{what} was stored in format {version}, and waum-sklearn {__version__} "
            f"reads formats up to {FORMAT_VERSION}. Upgrade it to {release} or later."
        )


class Stored:
    """A public class whose pickles open in every later release."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        if (path := _PUBLIC_PATHS.get(type(self))) is None:  # a user's subclass
            return super().__reduce_ex__(protocol)
        return _blank_instance, (path,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        plain = {name: _to_plain(value) for name, value in state.items()}
        return plain | {"_format_version": FORMAT_VERSION, "_release": __version__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state, defaults = dict(state), {}
        version, release = state.pop("_format_version"), state.pop("_release", None)
        check_format(f"This {type(self).__name__}", version, release)
        if isinstance(self, BaseEstimator):  # it may have gained parameters
            parameters = signature(type(self)).parameters.values()
            defaults = {
                p.name: p.default for p in parameters if p.default is not p.empty
            }
        state = defaults | state
        if version == 1:
            from ._format_1 import to_format_2

            state = to_format_2(state, list(defaults))
        if version <= 2:
            from ._format_2 import to_format_3

            state = to_format_3(state, _from_plain)
        vars(self).update({name: _from_plain(value) for name, value in state.items()})


def public(cls: _Class) -> _Class:
    """Make pickles name a class by its public path, which never changes."""
    _PUBLIC_PATHS[cls] = ".".join(
        [*cls.__module__.partition("._")[0].split(".")[1:], cls.__name__]
    )
    return cls


def register_part(
    cls: type,
    tag: str,
    write: Callable[[Any], dict[str, Any]],
    read: Callable[..., Any],
) -> None:
    """Store each `cls` as the dict that `write` gives, and that `read` takes."""
    _WRITERS[cls], _READERS[tag] = (tag, write), read


def stored_as(tag: str) -> Callable[[_Class], _Class]:
    """Store a dataclass as its fields."""

    def register(cls: _Class) -> _Class:
        names = [field.name for field in fields(cls)]
        register_part(cls, tag, lambda part: {n: getattr(part, n) for n in names}, cls)
        return cls

    return register


def _to_plain(value: Any) -> Any:
    if (cls := next((c for c in type(value).__mro__ if c in _WRITERS), None)) is None:
        return value
    tag, write = _WRITERS[cls]
    return {_TAG: tag} | _convert_fields(_to_plain, write(value))


def _from_plain(value: Any) -> Any:
    if type(value) is not dict or _TAG not in value:
        return value
    if value[_TAG].endswith("_1"):  # an encoder of format 1, stored again
        from . import _format_1_encoders  # noqa: F401
    content = _convert_fields(_from_plain, value)
    return _READERS[content.pop(_TAG)](**content)


def _convert_fields(
    convert: Callable[[Any], Any], part: dict[str, Any]
) -> dict[str, Any]:
    return {
        name: list(map(convert, value)) if type(value) is list else convert(value)
        for name, value in part.items()
    }


def _write_index(index: pd.Index) -> dict[str, Any]:
    if isinstance(index, pd.RangeIndex):
        values: Any = range(index.start, index.stop, index.step)
    elif isinstance(index, pd.MultiIndex):
        values = [index.get_level_values(k) for k in range(index.nlevels)]
    else:
        values = index.to_numpy()
    dtype = None if isinstance(index.dtype, pd.ArrowDtype) else index.dtype.name
    if isinstance(index.dtype, pd.DatetimeTZDtype):
        dtype = index.dtype  # not every time zone has a name
    return {"values": values, "dtype": dtype, "names": list(index.names)}


def _read_index(values: Any, dtype: Any, names: list[Hashable]) -> pd.Index:
    if isinstance(values, list):
        return pd.MultiIndex.from_arrays(values, names=names)
    return pd.Index(values, dtype=dtype, name=names[0], tupleize_cols=False)


register_part(pd.Index, "index", _write_index, _read_index)
register_part(
    sparse.csr_array,
    "sparse",
    lambda m: {"arrays": (m.data, m.indices, m.indptr), "shape": m.shape},
    lambda arrays, shape: sparse.csr_array(arrays, shape=shape),
)
