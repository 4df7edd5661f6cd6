"""Find a table in rows of cells, such as those of a delimited text file."""

import csv
from codecs import BOM_UTF8
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BytesIO, TextIOWrapper
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd

from .._utils._messages import some, warn
from ._cells import column_key, to_text

MAX_CELL_LENGTH = 10_000_000
ROWS_SEARCHED = 50

_SEPARATORS = ",\t;|"


class Fit(NamedTuple):
    """How much a row looks like the header. Fits compare field by field."""

    n_known: int
    n_filled: int


def read_delimited(
    path: Path, content: bytes, codec: str, known: Container[str], as_numbers: bool
) -> pd.DataFrame:
    """Read text under the separator that shows the most `known` column names."""

    def lines() -> TextIO:
        return TextIOWrapper(BytesIO(content), codec)

    with _long_cells():
        separator = _separator(path, list(islice(lines(), ROWS_SEARCHED)), known)
        # pandas lets a stray quote swallow rows, and may cut a long one, in silence.
        with _strict_rows(path, lines(), separator) as rows:
            head = list(islice(rows, ROWS_SEARCHED))
            widths = _even_widths(content, separator)
            if widths is None:
                widths = np.fromiter(map(len, chain(head, rows)), np.int32)
        names, n_above = find_header(path, head, known)
        numbers = n_above + 1 + np.flatnonzero(widths[n_above:])
        is_even = len(numbers) and (widths[numbers - 1] == len(names)).all()
        with _strict_rows(path, text := lines(), separator) as rows:
            list(islice(rows, n_above))
            if not is_even or len(names) < 2 or b"\0" in content:
                return table_of_rows(path, rows, names, n_above)
    are_text = [not as_numbers or column_key(name) in known for name in names]
    table = pd.read_csv(
        text,
        sep=separator,
        header=None,
        dtype=dict.fromkeys(np.flatnonzero(are_text).tolist(), object),
        na_filter=False,
        skipinitialspace=True,
        low_memory=False,
    )
    return _named(table.set_axis(numbers), names)


def _even_widths(content: bytes, separator: str) -> np.ndarray | None:
    """Count the cells of each line quickly, if no line and no quote is unusual."""
    others = bytes(set(range(256)) - set(f'{separator}"\r\n\0'.encode()))
    content = content.removeprefix(BOM_UTF8).rstrip(b"\r\n")
    marks = content.translate(None, others)
    if b'"' in marks:  # each must open a cell, close one, or be doubled
        codes = np.frombuffer(content + b"\n", np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        beside = codes[quotes[::2] - 1].tobytes() + codes[quotes[1::2] + 1].tobytes()
        if len(quotes) % 2 or beside.translate(None, f'{separator}"\r\n'.encode()):
            return None
        is_quote = (codes := np.frombuffer(marks, np.uint8)) == ord('"')
        marks = codes[~(is_quote | np.logical_xor.accumulate(is_quote))].tobytes()
    first = marks[: marks.find(b"\n") + 1]
    ending = first.lstrip(separator.encode())
    n_lines = marks.count(b"\n") + 1
    if ending in (b"\n", b"\r\n") and marks + ending == first * n_lines:
        return np.full(n_lines, len(first) - len(ending) + 1)
    return None


@contextmanager
def _long_cells() -> Iterator[None]:
    previous = csv.field_size_limit(MAX_CELL_LENGTH)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def _separator(path: Path, lines: list[str], known: Container[str]) -> str:
    def fit(separator: str) -> tuple[int, int, int]:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        n_known, n_filled = best_fit(rows, known)
        # Lists in the cells may hold more commas than the rows have separators,
        # but the header holds none.
        return n_known, sum(len(row) > 1 for row in rows), n_filled

    try:
        return max(_SEPARATORS, key=fit)
    except csv.Error as error:
        raise ValueError(f"{path} is not a table: {error}.") from error


@contextmanager
def _strict_rows(
    path: Path, lines: TextIO, separator: str
) -> Iterator[Iterator[list[str]]]:
    def reader() -> Any:
        return csv.reader(
            lines, delimiter=separator, skipinitialspace=True, strict=True
        )

    try:
        yield reader()
    except csv.Error as error:
        lines.seek(0)  # the quote is where the row starts, which may be far above
        rows, n_lines = reader(), 0
        with suppress(csv.Error):
            for _ in rows:
                n_lines = rows.line_num
        raise ValueError(
            f"{path} cannot be read from line {n_lines + 1} on ({error}). Look there "
            'for a stray quote: a cell that holds one is written "a ""b"" c".'
        ) from error


def _fit(row: Sequence[str], known: Container[str]) -> Fit:
    filled = list(filter(str.strip, row))
    return Fit(
        sum(key in known for key in set(map(column_key, set(filled)))), len(filled)
    )


def best_fit(rows: Iterable[Sequence[str]], known: Container[str]) -> Fit:
    """Give the fit of the row that looks most like a header."""
    return max((_fit(row, known) for row in rows), default=Fit(0, 0))


def find_header(
    path: Path, head: list[list[str]], known: Container[str]
) -> tuple[list[str], int]:
    """Give the names of the columns, and the number of their row."""
    fits = [_fit(row, known) for row in head]
    best = max(fits, default=Fit(0, 0))
    if best <= Fit(n_known=0, n_filled=1):
        return [""], 0  # a plain list, with no header
    if best.n_known:
        number = fits.index(best) + 1
    else:  # an unnamed column leaves the header less filled than the data
        enough = max(best.n_filled // 2 + 1, best.n_filled - 1)
        number = next(n for n, fit in enumerate(fits, 1) if fit.n_filled >= enough)
    names = [name and to_text(name) for name in head[number - 1]]
    if not best.n_known and _is_data(names, head[number:]):
        raise ValueError(
            f"{path} seems to have no header: row {number} holds {some(names)}, like "
            "the rows below. Add a first row that names the columns."
        )
    while len(names) > 1 and not names[-1]:
        names.pop()
    if any(fit.n_filled > 1 for fit in fits[: number - 1]):
        warn(f"The header of {path} is row {number}; the rows above were skipped.")
    return names, number


def _is_data(names: list[str], below: list[list[str]]) -> bool:
    """Tell whether a row, but for an id at its start, has the values of the others."""
    if (
        names[0]
        and not any(map(str.isdigit, names[0]))
        and names[0] not in (row[0].strip() for row in below if row)
    ):
        return False  # a word that heads a column of ids
    given = [name for name in names[1:] if name]
    counted = [list(map(str, range(n, n + len(given)))) for n in (0, 1, 2)]
    if len(given) > 1 and given in counted and len(given) == len(names) - 1:
        return names[0] not in ("", str(int(given[0]) - 1))  # numbered columns
    rows = [row for row in below if list(map(str.strip, row)) != names]
    values = set(map(str.strip, chain.from_iterable(rows)))
    return bool(given) and 2 * sum(name in values for name in given) >= len(given)


def table_of_rows(
    path: Path, rows: Iterable[list[str]], names: list[str], n_above: int
) -> pd.DataFrame:
    """Fit rows of any length under a header, numbered as in a spreadsheet."""
    width, fitted = len(names), {}
    for number, row in enumerate(rows, start=n_above + 1):
        if "".join(row[width:]).strip():
            raise ValueError(
                f"Row {number} of {path} has more cells than the header has names: "
                f"{some(list(filter(str.strip, row[width:])))}. Put quotes around a "
                "cell that holds the separator, or name the extra column."
            )
        # A row of empty cells may be a task that nobody answered, unlike an empty
        # line, or the fence under a table that was pasted from a chat.
        if len(row) >= width or width == 1 or "".join(row).strip("` \t"):
            fitted[number] = row[:width] + [""] * (width - len(row))
    cells = np.fromiter(chain.from_iterable(fitted.values()), object)
    table = pd.DataFrame(cells.reshape(-1, width), list(fitted), dtype=object)
    return _named(table, names)


def _named(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Put `names` on the columns, and leave out what holds no data."""
    # Files that were joined end to end repeat their header.
    last = table.iloc[:, -1]
    spellings = [one for one in last.unique() if names[-1] == str(one).strip()]
    suspects = table[last.isin(spellings)] if names[-1] else table[:0]
    headers = [n for n, *row in suspects.itertuples() if [*map(to_text, row)] == names]
    table = table.drop(index=headers) if headers else table
    kept = [n for n, name in enumerate(names) if name or (table[n] != "").any()]
    table = table[kept] if len(kept) < len(names) else table
    spelled = [names[n] or ("" if n == kept[0] else f"Unnamed: {n}") for n in kept]
    return table.set_axis(pd.Index(spelled, dtype=object), axis=1)
