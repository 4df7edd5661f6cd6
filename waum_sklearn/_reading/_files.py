"""Read a file of any format into one DataFrame, whose rows go by their numbers."""

import bz2
import codecs
import csv
import gc
import gzip
import json
import lzma
import re
import zlib
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import pandas as pd

from .._utils._extras import import_extra
from .._utils._messages import cure, message_of, some, warn
from ._cells import column_key, decode_json, objects, to_text
from ._sheets import read_delimited, read_workbook

MAX_GIGABYTES = 5
MAX_JSON_GIGABYTES = 2  # it is parsed into ten times its size
MAX_CELLS = 100_000_000
MAX_CELL_LENGTH = 10_000_000

_DELIMITED = (".csv", ".tsv", ".tab", ".txt", "")
_JSON = (".json", ".jsonl", ".ndjson")
_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_FORMATS = (*_DELIMITED, *_JSON, *_PARQUET, *_WORKBOOKS)
_DAMAGED = (EOFError, BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error)
_CHUNK = 2**20

_WRAPPERS = ("data", "records", "rows", "items", "examples", "results", "instances")
_MANY_KEYS = 200

Record = dict[str, Any]


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Set up the parsers, and put the name of the file before any error about it."""
    usual_limit = csv.field_size_limit(MAX_CELL_LENGTH)
    # Millions of records would keep the garbage collector busy, with no cycle to find.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    except RecursionError:
        raise ValueError(
            f"{path} has lists or objects nested hundreds of levels deep, which is "
            "over the limit. Save the answers as flat records."
        ) from None
    except ValueError as error:
        error.args = (f"{path}: " + message_of(error),)
        raise
    finally:
        csv.field_size_limit(usual_limit)
        if was_enabled:
            gc.enable()


def read_table(
    path: Path,
    known: Iterable[str],
    encoding: str | None = None,
    *,
    as_numbers: bool = False,
    max_bytes: int | None = None,
) -> pd.DataFrame:
    """Read a table, whose header is the row with the most of the `known` names.

    Without an `encoding`, the user has no way to give one, and the text is UTF-8.
    `as_numbers` lets pandas parse the columns that are not known. A file of lines
    is cut after `max_bytes`, and then has ``attrs["is_cut"]``.
    """
    suffix, keys = _checked_format(path), set(map(column_key, known))
    codec = codecs.lookup(encoding or "utf-8").name
    codec = "utf-8-sig" if codec == "utf-8" else codec  # Excel starts with a mark
    is_cut = False
    try:
        if suffix in _PARQUET:
            table = _read_parquet(path)
        elif suffix in _WORKBOOKS:
            table = read_workbook(path, keys)
        else:
            can_cut = suffix != ".json" and not codec.startswith(("utf-16", "utf-32"))
            content, is_cut = _content(path, suffix, max_bytes if can_cut else None)
            # Label Studio's storage gives its files no extension.
            if suffix in _JSON or (not suffix and content.startswith(b"{")):
                table = _read_json(content.decode(codec), keys)
            else:
                table = read_delimited(path, content, codec, keys, as_numbers)
    except csv.Error as error:
        raise ValueError(f"It is not a table: {error}.") from error
    except UnicodeError as error:
        advice = 'Save it as UTF-8 (in Excel, "CSV UTF-8")'
        if encoding is not None:
            advice += ", or name its encoding: Excel on Windows writes "
            advice += cure("{} in western Europe and the Americas, ", encoding="cp1252")
            advice += cure('and {} for "Unicode Text"', encoding="utf-16")
        name = (encoding or "utf-8").upper()
        raise ValueError(f"It is not {name} text. " + advice + ".") from error
    table.attrs |= {"path": str(path), "is_cut": is_cut}
    return table


def without_empty_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the rows in which no cell is filled."""
    empty = table.index
    for _, column in table.items():
        cells = column.loc[empty]
        empty = empty[cells.isna() | cells.isin(["", " "])]
        if empty.empty:
            return table
    return table.drop(index=empty)


def _open_zip(path: Path, mode: str) -> IO[bytes]:
    with ZipFile(path) as archive:
        files = [one.filename for one in archive.infolist() if not one.is_dir()]
        names = [name for name in files if not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise ValueError(
                f"It holds {len(names):,} files: {some(names)}. Unpack it, and give "
                "those with the table."
            )
        return archive.open(names[0])


_OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def unpacked_name(path: Path) -> Path:
    """Give a file's name without the extension of its compression."""
    return Path(path.stem if path.suffix.lower() in _OPENERS else path.name)


def is_table_name(name: str) -> bool:
    """Tell whether `name` ends as the name of a table file does."""
    path = Path(name)
    return bool(path.suffix) and unpacked_name(path).suffix.lower() in _FORMATS


def _checked_format(path: Path) -> str:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the files in it.")
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}. Check the path.")
    if (suffix := unpacked_name(path).suffix.lower()) not in _FORMATS:
        raise ValueError(
            "It is not in a format that can be read. Save it as .csv, .tsv, .parquet, "
            ".xlsx, .json or .jsonl."
        )
    _check_size(suffix, path.stat().st_size)
    return suffix


def _check_size(suffix: str, n_bytes: int) -> None:
    limit = MAX_JSON_GIGABYTES if suffix in _JSON else MAX_GIGABYTES
    if n_bytes > limit * 10**9:
        raise ValueError(
            f"It is over the limit of {limit} GB for its format. Save only the columns "
            "that you need, as Parquet."
        )


def _content(path: Path, suffix: str, max_bytes: int | None) -> tuple[bytes, bool]:
    """Give the unpacked bytes of a file, and whether they were cut short."""
    chunks: list[bytes] = []
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            while chunk := file.read(_CHUNK):
                if max_bytes and len(chunks) * _CHUNK >= max_bytes:
                    return _whole_rows(b"".join(chunks), suffix), True
                _check_size(suffix, len(chunks) * _CHUNK)
                chunks.append(chunk)
    except _DAMAGED as error:
        raise ValueError(f"It cannot be unpacked ({error}). Get it anew.") from error
    return b"".join(chunks), False


def _whole_rows(content: bytes, suffix: str) -> bytes:
    """Cut at the last end of a line that is outside quotes."""
    ending = b"\n" if b"\n" in content else b"\r"
    end = last = content.rfind(ending)
    n_quotes = 0 if suffix in _JSON else content.count(b'"', 0, end)
    while n_quotes % 2 and end > 0:
        start = content.rfind(ending, 0, end)
        n_quotes, end = n_quotes - content.count(b'"', start + 1, end), start
    return content[: end if end > len(content) // 2 else last]


def _read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file, whose index is a column if it surely holds ids."""
    pyarrow = import_extra("pyarrow", "files")
    try:
        # Nullable integers keep every digit beside a missing value.
        table = pd.read_parquet(path, dtype_backend="numpy_nullable")
    except pyarrow.ArrowException as error:
        raise ValueError("It is not a Parquet file, or is damaged.") from error
    if isinstance(table.columns, pd.MultiIndex):
        table.columns = [".".join(map(str, levels)) for levels in table.columns]
    if table.index.names == [None] and table.index.is_unique:
        if table.index.dtype.kind not in "iu":
            table.index.name = ""
        elif (table.index != pd.RangeIndex(len(table))).any():
            table.attrs["has_unused_index"] = True  # ids, or what a shuffle left
    index = [n for n in table.index.names if n is not None and n not in table]
    table = (table.reset_index(index) if index else table).rename(columns=to_text)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _read_json(text: str, known: Container[str]) -> pd.DataFrame:
    """Read records: a list or an object of them, one per line, or by column."""
    try:
        content = decode_json(text.strip() or "[]")
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise ValueError(f"It is not valid JSON ({error}). Correct it.") from error
        content = _json_lines(text)
    if isinstance(content, dict):
        return _from_object(content, known)
    if not _are_records(content):
        raise ValueError(
            "It holds neither a list of records nor {task: {worker: label}}. Save it "
            "in one of these forms."
        )
    return table_of_records(content)


def _json_lines(text: str) -> list[Record]:
    lines = re.split(r"\r\n?|\n", text) if "\r" in text else text.split("\n")
    filled = list(filter(str.strip, lines))
    if records := _parse_lines(filled):  # at once, which takes half the time
        return records
    faulty = next(line for line in filled if not _parse_lines([line]))
    raise ValueError(
        f"Line {lines.index(faulty) + 1} is not valid JSON, or not an object. Put one "
        "object on each line, or all of them in one list."
    )


def _parse_lines(lines: list[str]) -> list[Record] | None:
    try:
        records = decode_json(f"[{','.join(lines)}]")
    except json.JSONDecodeError:
        return None
    return records if len(records) == len(lines) and _are_records(records) else None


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


def _from_object(content: Record, known: Container[str]) -> pd.DataFrame:
    """Tell apart the ways in which one JSON object may hold a table."""

    def n_known(names: Iterable[str]) -> int:
        return sum(column_key(name) in known for name in names)

    rows, names = content.get("data", []), content.get("columns", ())
    if content.keys() <= {"columns", "index", "data"} and _are_rows(rows, names):
        # pandas' orient="split"
        records = [dict(zip(map(str, names), row, strict=True)) for row in rows]
        return table_of_records(records, _unless_numbered(content.get("index", [])))

    lists = [name for name, value in content.items() if value and _are_records(value)]
    if n_known(content.keys() - lists):  # one record, which may have lists of its own
        lists = [name for name in lists if name in _WRAPPERS]
    scores = [(n_known([name]), n_known(content[name][0])) for name in lists]
    if scores and scores.count(best := max(scores)) == 1:
        key = lists[scores.index(best)]
        # An object of nothing but lists has a list for each task, unless one is named.
        if len(lists) < max(len(content), 2) or n_known([key]) or key in _WRAPPERS:
            table = table_of_records(content[key])
            table.attrs["key"] = key
            return table

    values = list(content.values())
    if _are_columns(content, n_known(content) > 0):
        keys = values[0] if isinstance(values[0], dict) else range(len(values[0]))
        records = [{name: content[name][key] for name in content} for key in keys]
        table = table_of_records(records, _unless_numbered(keys))
        table.attrs["by_column"] = True
        return table
    if _are_records(values):
        inner = set(chain.from_iterable(values))
        # A column for each of thousands of workers would be nearly empty.
        if len(inner) <= _MANY_KEYS or n_known(inner):
            return table_of_records(values, keys=content)
    elif n_known(content) or 0 < len(lists) < len(content):
        return table_of_records([content])
    index = pd.Index(list(content), dtype=object)
    return pd.DataFrame({"label": objects(values)}, index, dtype=object)


def _unless_numbered(index: Iterable[Any]) -> list[str] | None:
    """Give the keys of an index that pandas saved, unless it only counts the rows."""
    keys = list(map(str, index))
    return None if keys == list(map(str, range(len(keys)))) else keys


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(one, dict) for one in value)


def _are_rows(rows: Any, like: Any) -> bool:
    """Tell whether `rows` is a list of lists, each as long as the list `like`."""
    return isinstance(rows, list) and all(
        isinstance(row, list) and len(row) == len(like) for row in [like, *rows]
    )


def _are_columns(content: Record, has_known_name: bool) -> bool:
    """Recognise what ``DataFrame.to_json`` writes, which looks like tasks too."""
    columns = list(content.values())
    first: Any = next(iter(columns), None)
    if not (first and _are_records(columns)):
        return has_known_name and _are_rows(columns, first)
    if any(column.keys() != first.keys() for column in columns):
        return False
    # Columns are few and have names, and their rows are many and have numbers.
    has_numbered_rows = len(first) > len(columns) and all(map(str.isdecimal, first))
    if has_known_name or not has_numbered_rows:
        return has_known_name
    if not all(re.search(r"\d|\.\w+$", name) for name in content):
        return True
    if not all(map(str.isdecimal, content)):
        warn(
            f"The JSON keys {some(list(content))} were taken for rows, with the "
            f"columns {some(list(first))}. If it is the other way round, as "
            'DataFrame.to_json writes by default, save it with orient="records".'
        )
    return False
