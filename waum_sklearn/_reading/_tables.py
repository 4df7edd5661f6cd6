"""Read a file of any format into one DataFrame, whose rows go by their numbers."""

import bz2
import codecs
import gc
import gzip
import lzma
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import pandas as pd

from .._utils._messages import cure, message_of, some
from ._cells import RepeatedKeyError, column_key
from ._grids import read_delimited
from ._records import read_json, read_parquet
from ._workbooks import read_workbook

MAX_GIGABYTES = 5
MAX_JSON_GIGABYTES = 2  # it is parsed into ten times its size

_DELIMITED = (".csv", ".tsv", ".tab", ".txt", "")
_JSON = (".json", ".jsonl", ".ndjson")
_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_FORMATS = (*_DELIMITED, *_JSON, *_PARQUET, *_WORKBOOKS)
_CHUNK = 2**20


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
    suffix, keys = _format(path), set(map(column_key, known))
    codec = codecs.lookup(encoding or "utf-8").name
    codec = "utf-8-sig" if codec == "utf-8" else codec  # Excel starts with a mark
    is_cut = False
    try:
        if suffix in _PARQUET:
            table = read_parquet(path)
        elif suffix in _WORKBOOKS:
            table = read_workbook(path, keys)
        else:
            can_cut = suffix != ".json" and not codec.startswith(("utf-16", "utf-32"))
            content, is_cut = _content(path, suffix, max_bytes if can_cut else None)
            # Label Studio's storage gives its files no extension.
            if suffix in _JSON or (not suffix and content.startswith(b"{")):
                table = read_json(path, content.decode(codec), keys)
            else:
                table = read_delimited(path, content, codec, keys, as_numbers)
    except UnicodeError as error:
        advice = 'Save it as UTF-8 (in Excel, "CSV UTF-8")'
        if encoding is not None:
            advice += ", or name its encoding: Excel on Windows writes "
            advice += cure("{} in western Europe and the Americas, ", encoding="cp1252")
            advice += cure('and {} for "Unicode Text"', encoding="utf-16")
        name = (encoding or "utf-8").upper()
        raise ValueError(f"{path} is not {name} text. " + advice + ".") from error
    table.attrs |= {"path": str(path), "is_cut": is_cut}
    return table


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Put the name of the file before any error about its content."""
    # Millions of records would keep the garbage collector busy, with no cycle to find.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    except RepeatedKeyError as error:
        raise ValueError(
            f"An object in {path} repeats the key {error.args[0]!r}. Keep one."
        ) from error
    except RecursionError:
        raise ValueError(
            f"{path} has lists or objects nested hundreds of levels deep, which is "
            "over the limit. Save the answers as flat records."
        ) from None
    except ValueError as error:
        if str(path) not in str(error):
            error.args = (f"{path}: " + message_of(error),)
        raise
    finally:
        if was_enabled:
            gc.enable()


def without_empty_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the rows in which no cell is filled."""
    empty = table.index
    for column in range(table.shape[1]):
        cells = table.iloc[:, column].loc[empty]
        empty = empty[cells.isna() | cells.isin(["", " "])]
        if empty.empty:
            return table
    return table.drop(index=empty)


def is_table_name(name: str) -> bool:
    """Tell whether `name` ends as the name of a table file does."""
    return bool(Path(name).suffix) and _suffix(Path(name)) in _FORMATS


def _open_zip(path: Path) -> IO[bytes]:
    with ZipFile(path) as archive:
        files = [one.filename for one in archive.infolist() if not one.is_dir()]
        names = [name for name in files if not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise ValueError(
                f"{path} holds {len(names):,} files: {some(names)}. Unpack it, and "
                "give those with the table."
            )
        return archive.open(names[0])


_COMPRESSED: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def _suffix(path: Path) -> str:
    is_compressed = path.suffix.lower() in _COMPRESSED
    return (Path(path.stem) if is_compressed else path).suffix.lower()


def file_stem(path: Path) -> str:
    """Give a file's name without its extensions of format and compression."""
    return Path(path.stem).stem if path.suffix.lower() in _COMPRESSED else path.stem


def _format(path: Path) -> str:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the files in it.")
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}. Check the path.")
    if (suffix := _suffix(path)) not in _FORMATS:
        raise ValueError(
            f"{path} is not in a format that can be read. Save it as .csv, .tsv, "
            ".parquet, .xlsx, .json or .jsonl."
        )
    _check_size(path, suffix, path.stat().st_size)
    return suffix


def _check_size(path: Path, suffix: str, n_bytes: int) -> None:
    limit = MAX_JSON_GIGABYTES if suffix in _JSON else MAX_GIGABYTES
    if n_bytes > limit * 10**9:
        raise ValueError(
            f"{path} is over the limit of {limit} GB for its format. Save only the "
            "columns that you need, as Parquet."
        )


def _content(path: Path, suffix: str, max_bytes: int | None) -> tuple[bytes, bool]:
    """Give the unpacked bytes of a file, and whether they were cut short."""
    opener = _COMPRESSED.get(path.suffix.lower(), lambda path: path.open("rb"))
    chunks: list[bytes] = []
    try:
        with opener(path) as file:
            while chunk := file.read(_CHUNK):
                if max_bytes and len(chunks) * _CHUNK >= max_bytes:
                    return _whole_rows(b"".join(chunks), suffix), True
                _check_size(path, suffix, len(chunks) * _CHUNK)
                chunks.append(chunk)
    except (
        EOFError,
        BadZipFile,
        gzip.BadGzipFile,
        lzma.LZMAError,
        zlib.error,
    ) as error:
        raise ValueError(
            f"{path} cannot be unpacked ({error}). Get it anew."
        ) from error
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
