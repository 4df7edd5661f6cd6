"""What a user asks for, and how its names are found among the columns of a table."""

import codecs
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import pandas as pd
from pandas.api.types import is_list_like

from .._utils._messages import cure
from ._cells import as_pattern, column_key, each, reach, to_text, unpacked, values_of

LAYOUTS = ("long", "wide", "survey", "counts", "nested")
FILE = ("@file",)  # as the worker: the name of each file
BY_COLUMN, BY_CLASS = ("@column",), ("@class",)  # as the question
INPUT = ("Input.", "INPUT:")
OUTPUT = ("Answer.", "OUTPUT:")
HEAD_ROWS = 1_000  # those that show what kind of cells a column has

_NAMES_SHOWN = 30

Names = tuple[str, ...]


class Tool(NamedTuple):
    """The columns of a tool's export. Of several names, the first one there counts."""

    marks: Names = ()  # any of these shows that the export is this tool's
    task: Names = ()
    worker: Names = ()
    label: Names = ()
    assignment: Names = ()  # the id of one worker's submission
    status: Names = ()
    void: Names = ()  # the statuses of answers that do not count
    question: Names = ()  # tells apart several questions about one task
    gold: str = "GOLDEN:{}"  # the column of known answers to the question {}
    own: Names = ()  # other columns that hold no answer
    joint: str = ""  # what stands between the ticked classes of one answer
    bare_inputs: bool = False  # uploaded columns may have any name, even "label"
    omits_unasked: bool = False  # a question that was not shown has no cell


ANY_OTHER = Tool()


@dataclass(frozen=True)
class Request:
    """The arguments of `read_answers`. No names for a role means "find it"."""

    layout: str = "long"
    task: Names = ()
    worker: Names = ()
    label: Names = ()
    question: Names = ()
    missing: Names = ()
    encoding: str = "utf-8"
    text: Names = ()  # the command's column of texts
    classes: Names = ()  # those that the command's scale lists
    boxes: Names = ()  # classes that could be ticked, even if nobody did
    tool: Tool = ANY_OTHER  # that wrote the file at hand, once it is recognised

    @classmethod
    def checked(cls, layout: str, encoding: str, **names: Any) -> "Request":
        """Build from a user's arguments, where `names` are single or in lists."""
        if layout not in LAYOUTS:
            raise ValueError(
                f"There is no layout {layout!r}. Choose among {', '.join(LAYOUTS)}."
            )
        try:
            codecs.lookup(encoding)
            "".encode(encoding)  # some codecs are not for text
        except (LookupError, TypeError) as error:
            raise ValueError(
                f"There is no encoding {encoding!r}. "
                + cure("Give a name such as {}.", encoding="cp1252")
            ) from error
        given: dict[str, Any] = {
            role: _as_names(value) for role, value in names.items()
        }
        return cls(layout=layout, encoding=encoding, **given)

    @property
    def names(self) -> list[str]:
        """The columns that are named, and those in which their paths start."""
        named = [*self.task, *self.worker, *self.label, *self.question]
        return [*named, *(name.partition(".")[0] for name in named)]

    @property
    def allows_ticks(self) -> bool:
        """Whether an answer may hold several classes."""
        return self.question in (BY_COLUMN, BY_CLASS)

    @property
    def question_columns(self) -> Names:
        """The columns whose values are the questions."""
        return () if self.allows_ticks else self.question


def _as_names(value: Any) -> Names:
    if value is None:
        return ()
    return tuple(dict.fromkeys(map(to_text, value if is_list_like(value) else [value])))


class ShapeError(ValueError):
    """The arguments do not say how to read a table, so its columns are shown."""


class NoColumnError(ValueError):
    """A name is not that of a column."""

    def __init__(self, table: pd.DataFrame, names: list[str]) -> None:
        super().__init__(
            f"There is no column {listed(names)}. Its columns are "
            f"{listed(list(table))}. Check the name, and the file's header."
        )
        self.names = names


class Field(NamedTuple):
    """A column, or what lies at a path of keys inside its cells."""

    column: str
    path: Names = ()

    @property
    def name(self) -> str:
        """The name by which a user asks for it."""
        return ".".join([self.column, *self.path])

    def inside(self, *path: str) -> "Field":
        """Go further along keys."""
        return Field(self.column, self.path + path)

    def cells(self, table: pd.DataFrame) -> pd.Series:
        """Give the value in each row."""
        cells = table[self.column].rename(self.name)
        return each(cells, lambda cell: reach(cell, self.path)) if self.path else cells

    def sample(self, table: pd.DataFrame) -> list[Any]:
        """Give the values of the first rows whose column is filled, unpacked."""
        cells = table[self.column].dropna()[:HEAD_ROWS].tolist()
        values = (unpacked(reach(cell, self.path)) for cell in cells)
        return [
            v for v in values if v is not None and not (isinstance(v, str) and not v)
        ]

    def keys(self, table: pd.DataFrame) -> list[str]:
        """List the keys of the objects, or of the listed records, in the cells."""
        values = self.sample(table)
        items = (one for v in values for one in (v if isinstance(v, list) else [v]))
        keys = (str(key) for item in items if isinstance(item, dict) for key in item)
        return list(dict.fromkeys(keys))

    def separator(self, table: pd.DataFrame) -> str:
        """Give the mark that joins the items in the text of the cells."""
        texts = "".join(cell for cell in self.sample(table) if isinstance(cell, str))
        return next((mark for mark in ",;|" if mark in texts), ",")

    def holds_several(self, table: pd.DataFrame) -> bool:
        """Tell whether the cells are lists or objects of several values."""
        return any(
            isinstance(v, list | dict) and len(v) > 1 for v in self.sample(table)
        )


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
        raise NoColumnError(table, [names[0]])
    return found


def find_field(table: pd.DataFrame, name: str, prefixes: Names = ()) -> Field | None:
    """Find a column, with or without a prefix, or else a path into one."""
    parts = name.split(".")
    for n_parts in range(len(parts), 0, -1):
        start = ".".join(parts[:n_parts])
        if (column := find(table, start, *(p + start for p in prefixes))) is not None:
            field = Field(column, tuple(parts[n_parts:]))
            if not field.path or any(map(_is_filled, field.sample(table))):
                return field
    if parts[1:] and parts[0] == table.attrs.get("key"):  # that holds the records
        return find_field(table, ".".join(parts[1:]), prefixes)
    if parts[1:] and parts[0] in ("data", "fields"):  # a tool's inputs, made flat
        return find_field(table, ".".join(["Input", *parts[1:]]))
    return None


def _is_filled(value: Any) -> bool:
    if isinstance(value, list | dict):
        return any(map(_is_filled, values_of(value)))
    return value is not None


def require_field(table: pd.DataFrame, name: str, prefixes: Names = ()) -> Field:
    """Find a column or a path, or say which ones there are."""
    if field := find_field(table, name, prefixes):
        return field
    start = name.rpartition(".")[0]
    outer = find_field(table, start, prefixes) if start else None
    if outer and (keys := outer.keys(table)):
        raise ValueError(
            f"There is no column {name!r}. The keys inside {outer.name!r} are "
            f"{listed(keys)}. Check the name."
        )
    raise NoColumnError(table, [name])


def is_pattern(table: pd.DataFrame, name: str) -> bool:
    """Tell whether `name` stands for several columns."""
    return "*" in name and not spelled_like(table, name)


def matching(table: pd.DataFrame, name: str, prefixes: Names = ()) -> dict[str, Field]:
    """Give the fields that match a pattern, by the text that ``*`` stands for."""
    parts = name.split(".")
    for n_parts in range(len(parts), 0, -1):
        if "*" not in (start := ".".join(parts[:n_parts])):
            break
        for pattern in (as_pattern(prefix + start) for prefix in (*prefixes, "")):
            matches = filter(None, map(pattern.fullmatch, filter(None, table.columns)))
            path = tuple(parts[n_parts:])
            if found := {
                "".join(match.groups()): Field(require(table, match.string), path)
                for match in matches
            }:
                return found
    if parts[1:] and parts[0] == table.attrs.get("key"):
        return matching(table, ".".join(parts[1:]), prefixes)
    return {}


def keyed_fields(
    table: pd.DataFrame, names: Iterable[str], prefixes: Names = INPUT + OUTPUT
) -> dict[Field, str]:
    """Give the fields that names and patterns stand for, by name or by their ``*``."""
    found: dict[Field, str] = {}
    for name in names:
        matches = matching(table, name, prefixes) if is_pattern(table, name) else {}
        found |= {field: to_text(star) or field.name for star, field in matches.items()}
        if not matches:
            field = require_field(table, name, prefixes)
            found[field] = name if len(field.name) > len(name) else field.name
    return found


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


def listed(names: list[str]) -> str:
    """List column names: more than `some` would, since the user must pick one."""
    shown = ", ".join(repr(name[:60]) for name in names[:_NAMES_SHOWN])
    n_hidden = len(names) - _NAMES_SHOWN
    return f"{shown} and {n_hidden:,} more" if n_hidden > 0 else shown
