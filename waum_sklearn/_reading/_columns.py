"""Find what a name stands for: a column, several of them, or a path into JSON."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import pandas as pd

from .._utils._messages import some
from ._cells import column_key, each, to_text, unpacked, values_of

INPUT = ("Input.", "INPUT:")
OUTPUT = ("Answer.", "OUTPUT:")
HEAD_ROWS = 1_000  # those that show what kind of cells a column has

_NAMES_SHOWN = 30  # more than usual, since the user must pick one

Names = tuple[str, ...]


class Field(NamedTuple):
    """A column, or what lies at a path of keys inside its cells."""

    column: str
    path: Names = ()

    @property
    def name(self) -> str:
        """The name by which a user asks for it."""
        return ".".join([self.column, *self.path])

    def inside(self, key: str) -> "Field":
        """Go one key further."""
        return Field(self.column, (*self.path, key))

    def cells(self, table: pd.DataFrame) -> pd.Series:
        """Give the value in each row."""
        cells = table[self.column].rename(self.name)
        return each(cells, lambda cell: _reach(cell, self.path)) if self.path else cells

    def sample(self, table: pd.DataFrame) -> list[Any]:
        """Give the values of the first rows whose column is filled, unpacked."""
        cells = table[self.column].dropna()[:HEAD_ROWS].tolist()
        values = (unpacked(_reach(cell, self.path)) for cell in cells)
        return [value for value in values if value not in (None, "")]

    def keys(self, table: pd.DataFrame) -> list[str]:
        """List the keys of the objects in the cells, also of those inside lists."""
        return list(dict.fromkeys(_keys(self.sample(table))))

    def separator(self, table: pd.DataFrame) -> str:
        """Give the mark that joins the items in the text of the cells."""
        texts = "".join(cell for cell in self.sample(table) if isinstance(cell, str))
        return next((mark for mark in ",;|" if mark in texts), ",")


def _reach(cell: Any, path: Names) -> Any:
    """Follow keys into a cell. A list of records gives a list, with None for a gap."""
    if not path:
        return cell
    value, step, rest = unpacked(cell), path[0], path[1:]
    if isinstance(value, list):
        if step.isdecimal():
            return _reach(value[int(step)], rest) if int(step) < len(value) else None
        if not rest:
            with suppress(KeyError, TypeError):  # the usual case, quickly
                return [item[step] for item in value]
        return [_reach(item, rest if step == "*" else path) for item in value]
    if not isinstance(value, dict):
        return None
    if step in value:
        return _reach(value[step], rest)
    if "*" in step:
        keys = value if step == "*" else filter(_pattern(step).fullmatch, value)
        return {key: _reach(value[key], rest) for key in keys}
    if rest and any(str(key).startswith(f"{step}.") for key in value):
        return _reach(value, (f"{step}.{rest[0]}", *rest[1:]))
    # Records may be keyed by worker, as well as listed.
    are_records = all(isinstance(item, dict) for item in value.values())
    if are_records and any(step in item for item in value.values()):
        return {key: _reach(item, path) for key, item in value.items()}
    return None


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value := unpacked(value), dict):
        yield from map(str, value)
    elif isinstance(value, list):
        yield from (key for item in value for key in _keys(item))


def _pattern(name: str) -> re.Pattern[str]:
    """Compile a name in which ``*`` is any text, and letter case does not matter."""
    words = (re.split("[ _-]", part) for part in name.split("*"))
    parts = ("[ _-]".join(map(re.escape, part)) for part in words)
    return re.compile("(.*)".join(parts), re.IGNORECASE | re.DOTALL)


@lru_cache(maxsize=4)
def _by_key(columns: Names) -> dict[str, list[str]]:
    by_key: dict[str, list[str]] = {}
    for name in columns:
        by_key.setdefault(column_key(name), []).append(name)
    return by_key


def spelled_like(table: pd.DataFrame, *names: str) -> list[str]:
    """Give all the columns that have one of `names`, however spelled."""
    by_key = _by_key(tuple(table.columns.tolist()))
    keys = dict.fromkeys(map(column_key, names))
    return [own for key in keys for own in by_key.get(key, [])]


def find(table: pd.DataFrame, *names: str) -> str | None:
    """Give the column with the first of `names` that is there, however spelled."""
    for name in names:
        if name in table.columns and table.columns.is_unique:
            return name
        alike = spelled_like(table, name)
        found = [own for own in alike if own == name] or alike
        if len(found) > 1:
            raise ValueError(f"There are several columns named {name!r}. Keep one.")
        if found:
            return found[0]
    return None


def require(table: pd.DataFrame, *names: str) -> str:
    """Find a column, or say which ones there are."""
    if (found := find(table, *names)) is None:
        raise no_column(table, names[:1])
    return found


def no_column(table: pd.DataFrame, names: Sequence[str]) -> ValueError:
    """Give the error for `names` that are not there, with those that are."""
    what, there = "Its columns", list(table)
    if not any(there) and table.empty:
        return ValueError("It is empty. Fill it in, under a header.")
    for outer in find_fields(table, names[0].rpartition(".")[0], INPUT + OUTPUT):
        if keys := outer.keys(table):
            what, there = f"The keys inside {outer.name!r}", keys
    unnamed = " If it is the column with no name, name it." * ("" in there)
    return ValueError(
        f"There is no column {some(names)}. {what} are {some(there, _NAMES_SHOWN)}. "
        f"Check the name, or rename the column in the file's header.{unnamed}"
    )


def is_pattern(table: pd.DataFrame, name: str) -> bool:
    """Tell whether `name` stands for several columns."""
    return "*" in name and not spelled_like(table, name)


def find_fields(table: pd.DataFrame, name: str, prefixes: Names) -> dict[Field, str]:
    """Give the fields that a name stands for, with or without one of the `prefixes`.

    Beside each is the text that ``*`` matched, or else the name.
    """
    parts = name.split(".")
    for n_parts in range(len(parts), 0, -1):  # a column's name may have dots too
        start, path = ".".join(parts[:n_parts]), tuple(parts[n_parts:])
        if is_pattern(table, start):
            if stars := _matching(table, start, prefixes):
                return {Field(require(table, n), path): stars[n] for n in stars}
        elif (column := find(table, start, *(p + start for p in prefixes))) is not None:
            field = Field(column, path)
            if not path or _is_filled(field.sample(table)):
                return {field: name if len(field.name) > len(name) else field.name}
    first, _, rest = name.partition(".")
    if rest and first == table.attrs.get("key"):  # that holds the records
        return find_fields(table, rest, prefixes)
    if rest and first in ("data", "fields"):  # a tool's inputs, made flat
        return find_fields(table, f"Input.{rest}", ())
    return {}


def _matching(table: pd.DataFrame, name: str, prefixes: Names) -> dict[str, str]:
    for prefix in (*prefixes, ""):
        matches = map(_pattern(prefix + name).fullmatch, filter(None, table.columns))
        if found := {match[0]: "".join(match.groups()) for match in matches if match}:
            return found
    return {}


def _is_filled(value: Any) -> bool:
    if isinstance(value, list | dict):
        return any(map(_is_filled, values_of(value)))
    return value is not None


def require_fields(
    table: pd.DataFrame, names: Iterable[str], prefixes: Names = INPUT + OUTPUT
) -> dict[Field, str]:
    """Find the fields of all the `names`, each with the class that it would mean."""
    fields: dict[Field, str] = {}
    for name in names:
        if not (found := find_fields(table, name, prefixes)):
            raise no_column(table, [name])
        fields |= {field: to_text(text) or field.name for field, text in found.items()}
    return fields


def starting(table: pd.DataFrame, prefixes: Iterable[str]) -> list[str]:
    """List the columns that have one of the `prefixes`."""
    starts = tuple(map(str.casefold, prefixes))
    return [name for name in table.columns if name.casefold().startswith(starts)]


def bare(name: str) -> str:
    """Drop the prefix by which a tool marks its inputs and its answers."""
    return re.sub(r"(?i)^(input[.:]|answer\.|output:)", "", name)


def is_unnamed(name: str) -> bool:
    """Recognise a column with no name, also after pandas has read and saved it."""
    return re.fullmatch(r"(Unnamed: \d+)?", name) is not None
