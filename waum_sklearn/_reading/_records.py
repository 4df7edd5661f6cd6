"""Read the formats whose columns carry their own names: JSON and Parquet."""

import json
import re
from collections.abc import Collection, Container, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from .._utils._extras import import_extra
from ._cells import column_key, decode_json, objects

MAX_CELLS = 100_000_000

_WRAPPERS = ("data", "records", "rows", "items", "examples", "results", "instances")
_SPLIT = {"columns", "index", "data"}  # the keys of pandas' orient="split"
_MANY_KEYS = 200

Record = dict[str, Any]


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file, with a named index as a column."""
    pyarrow = import_extra("pyarrow", "files")
    try:
        # Nullable integers keep every digit beside a missing value.
        table = pd.read_parquet(path, dtype_backend="numpy_nullable")
    except pyarrow.ArrowException as error:
        raise ValueError(f"{path} is not a Parquet file, or is damaged.") from error
    index = [name for name in table.index.names if name and name not in table]
    table = (table.reset_index(index) if index else table).rename(columns=str)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def read_json(path: Path, text: str, known: Container[str]) -> pd.DataFrame:
    """Read records: a list or an object of them, one per line, or by column."""
    try:
        content = decode_json(text.strip() or "[]")
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise ValueError(
                f"{path} is not valid JSON ({error}). Correct it there."
            ) from error
        content = _lines(path, text)
    if isinstance(content, dict):
        return _from_object(content, known)
    if not _are_records(content):
        raise ValueError(
            f"{path} holds neither a list of records nor {{task: {{worker: label}}}}. "
            "Save it in one of these forms."
        )
    return table_of_records(content)


def table_of_records(records: list[Record], keys: Any = None) -> pd.DataFrame:
    """Make a table whose rows go by their `keys`, or else by their number from 1."""
    names = list(dict.fromkeys(chain.from_iterable(records)))
    if len(records) * len(names) > MAX_CELLS:
        raise ValueError(
            f"The {len(records):,} records have {len(names):,} different keys, which "
            f"is over the limit of {MAX_CELLS:,} cells. Save a record per answer."
        )
    numbers = pd.RangeIndex(1, len(records) + 1)
    index = numbers if keys is None else pd.Index(list(keys), dtype=object)
    return pd.DataFrame(records, index, pd.Index(names, dtype=object), dtype=object)


def is_keyed(table: pd.DataFrame) -> bool:
    """Tell whether the rows go by the keys of a JSON object."""
    return table.index.dtype == object


def _lines(path: Path, text: str) -> list[Record]:
    lines = re.split(r"\r\n?|\n", text) if "\r" in text else text.split("\n")
    filled = list(filter(str.strip, lines))
    try:  # at once, which takes half the time
        records = decode_json(f"[{','.join(filled)}]")
    except json.JSONDecodeError:
        records = []
    if len(records) == len(filled) and _are_records(records):
        return records
    return [_line(path, n, line) for n, line in enumerate(lines, 1) if line.strip()]


def _line(path: Path, number: int, line: str) -> Record:
    cure = "Put one object on each line, or all of them in one list."
    try:
        record = decode_json(line)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"Line {number} of {path} is not valid JSON ({error.msg}). {cure}"
        ) from error
    if not isinstance(record, dict):
        raise ValueError(f"Line {number} of {path} is not an object. {cure}")
    return record


def _from_object(content: Record, known: Container[str]) -> pd.DataFrame:
    def n_known(names: Iterable[str]) -> int:
        return sum(column_key(name) in known for name in names)

    values = list(content.values())
    rows, names = content.get("data", []), content.get("columns")
    if content.keys() <= _SPLIT and isinstance(names, list) and _are_rows(rows, names):
        names = list(map(str, names))
        records = [dict(zip(names, row, strict=True)) for row in rows]
        keys = list(map(str, content.get("index", [])))
        is_numbered = keys == list(map(str, range(len(keys))))
        return table_of_records(records, None if is_numbered else keys)

    lists = [name for name, value in content.items() if value and _are_records(value)]
    if n_known(content.keys() - lists):  # one record, which may have lists of its own
        lists = [name for name in lists if name in _WRAPPERS]
    fits = {name: (n_known([name]), n_known(content[name][0])) for name in lists}
    best = max(fits.values(), default=None)
    if len(likeliest := [name for name in lists if fits[name] == best]) == 1:
        [key] = likeliest
        # An object of nothing but lists has a list for each task, unless one is named.
        if len(lists) < max(len(content), 2) or n_known([key]) or key in _WRAPPERS:
            table = table_of_records(content[key])
            table.attrs["key"] = key
            return table

    if _are_columns(content, n_known(content) > 0):
        return _from_columns(content)
    if (n_known(content) or 0 < len(lists) < len(content)) and not _all(values, dict):
        return table_of_records([content])
    if _all(values, dict):
        inner = set(chain.from_iterable(values))
        # A column for each of thousands of workers would be nearly empty.
        if len(inner) <= _MANY_KEYS or n_known(inner):
            return table_of_records(values, keys=content)
    index = pd.Index(list(content), dtype=object)
    return pd.DataFrame({"label": objects(values)}, index, dtype=object)


def _all(values: Collection[Any], kind: type) -> bool:
    return all(isinstance(value, kind) for value in values)


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and _all(value, dict)


def _are_rows(rows: Any, like: list[Any]) -> bool:
    return isinstance(rows, list) and all(
        isinstance(row, list) and len(row) == len(like) for row in rows
    )


def _are_columns(content: Record, has_known_name: bool) -> bool:
    """Recognise what ``DataFrame.to_json`` writes, which looks like tasks too."""
    columns = list(content.values())
    first: Any = next(iter(columns), None)
    if isinstance(first, list):
        return has_known_name and _are_rows(columns, first)
    if not (first and _all(columns, dict)):
        return False
    if any(column.keys() != first.keys() for column in columns):
        return False
    # Columns are few and have names, and their rows are many and have numbers.
    return has_known_name or (
        len(first) > len(columns)
        and all(map(str.isdecimal, first))
        and not all(re.search(r"\d|\.\w+$", name) for name in content)
    )


def _from_columns(content: Record) -> pd.DataFrame:
    first = next(iter(content.values()))
    keys = first if isinstance(first, dict) else range(len(first))
    records = [{name: cells[key] for name, cells in content.items()} for key in keys]
    is_numbered = list(map(str, keys)) == list(map(str, range(len(keys))))
    table = table_of_records(records, None if is_numbered else keys)
    table.attrs["by_column"] = True
    return table
