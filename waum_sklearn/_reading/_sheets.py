"""Find the table in a grid of cells: delimited text, or a sheet of a workbook."""

import csv
import re
from array import array
from codecs import BOM_UTF8
from collections.abc import Container, Iterable, Iterator
from datetime import date, datetime, time
from io import BytesIO, TextIOWrapper
from itertools import chain, islice, product
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pandas as pd

from .._utils._extras import import_extra
from .._utils._messages import some, warn
from ._cells import UNCOMPUTED, as_number, column_key, to_text

_ROWS_SEARCHED = 50  # for the header

# In a sheet's XML, the start of a cell's tag, with its column and its row.
_CELL = rb'<c (?=[^>]*\br="([A-Z]+)(\d+)")'
_STYLED_NUMBER = _CELL + rb'(?![^>]*t="[^n])[^>]*\bs="(\d+)"'
# Only a formula that gives text may rightly have an empty value.
_NO_VALUE = rb'(?![^>]*t="str")[^>]*>\s*<f[^<]*(?:</f>)?\s*(?:<v ?/>|<v></v>)?\s*</c>'

Row = list[str]


class _Score(NamedTuple):
    """How much a row looks like the header. Scores compare field by field."""

    n_known: int
    n_filled: int


def _score(row: Row, known: Container[str]) -> _Score:
    filled = list(filter(str.strip, row))
    keys = set(map(column_key, set(filled)))
    return _Score(sum(key in known for key in keys), len(filled))


def _best_score(rows: list[Row], known: Container[str]) -> _Score:
    return max((_score(row, known) for row in rows), default=_Score(0, 0))


def _header(path: Path, head: list[Row], known: Container[str]) -> tuple[Row, int]:
    """Give the names of the columns, and the number of their row."""
    scores = [_score(row, known) for row in head]
    best = max(scores, default=_Score(0, 0))
    if best <= _Score(n_known=0, n_filled=1):
        return [""], 0  # a plain list, with no header
    if best.n_known:
        number = scores.index(best) + 1
    else:  # an unnamed column leaves the header less filled than the data
        enough = max(best.n_filled // 2 + 1, best.n_filled - 1)
        number = next(n for n, one in enumerate(scores, 1) if one.n_filled >= enough)
    names = [name and to_text(name) for name in head[number - 1]]
    if not best.n_known and _is_data(names, head[number:]):
        raise ValueError(
            f"It seems to have no header: row {number} holds {some(names)}, like the "
            "rows below. Add a first row that names the columns."
        )
    while len(names) > 1 and not names[-1]:
        names.pop()
    if any(score.n_filled > 1 for score in scores[: number - 1]):
        warn(f"The header of {path} is row {number}; the rows above were skipped.")
    return names, number


def _is_data(names: Row, below: list[Row]) -> bool:
    """Tell whether a row, but for an id at its start, has the values of the others."""
    below = [list(map(str.strip, row)) for row in below if row]
    first, given = names[0], list(filter(None, names[1:]))
    if re.fullmatch(r"\D+", first) and first not in (row[0] for row in below):
        return False  # a word that heads a column of ids
    numbered = [list(map(str, range(n, n + len(given)))) for n in (0, 1, 2)]
    if len(given) > 1 and names[1:] in numbered:
        return first not in ("", str(int(given[0]) - 1))
    values = {cell for row in below if row != names for cell in row}
    return bool(given) and 2 * sum(name in values for name in given) >= len(given)


def _table_of_rows(rows: Iterable[Row], names: Row, n_above: int) -> pd.DataFrame:
    """Fit rows of any length under a header, numbered as in a spreadsheet."""
    width, fitted = len(names), {}
    for number, row in enumerate(rows, start=n_above + 1):
        if "".join(row[width:]).strip():
            raise ValueError(
                f"Row {number} has more cells than the header has names: "
                f"{some(list(filter(str.strip, row[width:])))}. Put quotes around a "
                "cell that holds the separator, or name the extra column."
            )
        # A row of empty cells may be a task that nobody answered, unlike an empty
        # line, or the fence under a table that was pasted from a chat.
        is_row = len(row) >= width or width == 1 or "".join(row).strip("` \t")
        if is_row and row != ["```"]:
            fitted[number] = row[:width] + [""] * (width - len(row))
    cells = np.fromiter(chain.from_iterable(fitted.values()), object)
    table = pd.DataFrame(cells.reshape(-1, width), list(fitted), dtype=object)
    return _named(table, names)


def _named(table: pd.DataFrame, names: Row) -> pd.DataFrame:
    """Put `names` on the columns, and leave out what holds no data."""
    # Files that were joined end to end repeat their header. Under one of numbers
    # alone, such as pandas' 0, 1, 2, an equal row is data.
    last, has_words = table.iloc[:, -1], None in map(as_number, names)
    spellings = [one for one in last.unique() if names[-1] == str(one).strip()]
    suspects = table[last.isin(spellings)] if names[-1] and has_words else table[:0]
    headers = [n for n, *row in suspects.itertuples() if [*map(to_text, row)] == names]
    table = table.drop(index=headers) if headers else table
    kept = [n for n, name in enumerate(names) if name or (table[n] != "").any()]
    table = table[kept] if len(kept) < len(names) else table
    spelled = [names[n] or ("" if n == kept[0] else f"Unnamed: {n}") for n in kept]
    return table.set_axis(pd.Index(spelled, dtype=object), axis=1)


def read_delimited(
    path: Path, content: bytes, codec: str, known: Container[str], as_numbers: bool
) -> pd.DataFrame:
    """Read text under the separator that shows the most `known` column names."""

    def lines() -> TextIOWrapper:
        return TextIOWrapper(BytesIO(content), codec)

    def likelihood(separator: str) -> tuple[int, int, int]:
        head = list(_split(islice(lines(), _ROWS_SEARCHED), separator))
        n_known, n_filled = _best_score(head, known)
        # Lists in the cells may hold more commas than the rows have separators,
        # but the header holds none. Under a header of one name, nothing separates.
        n_split = sum(len(row) > 1 for row in head) if n_filled > 1 else 0
        return n_known, n_split, n_filled

    separator = max(",\t;|", key=likelihood)
    # pandas lets a stray quote swallow rows, and may cut a long one, in silence. So it
    # gets only text whose rows are all known to be as wide as the header.
    widths = _even_widths(content, separator)
    if widths is None:
        widths = _widths(lines(), separator)
    head = list(islice(_split(lines(), separator), _ROWS_SEARCHED))
    names, n_above = _header(path, head, known)
    rows = _split(text := lines(), separator)
    list(islice(rows, n_above))  # which moves `text` past the header
    filled = n_above + np.flatnonzero(widths[n_above:])
    is_even = len(filled) and (widths[filled] == len(names)).all()
    if not is_even or len(names) < 2 or b"\0" in content:
        return _table_of_rows(rows, names, n_above)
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
    return _named(table.set_axis(filled + 1), names)


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _widths(lines: Iterable[str], separator: str) -> np.ndarray:
    """Count the cells of each row, and refuse a stray quote."""
    widths = array("i")
    try:
        widths.extend(map(len, _split(lines, separator, strict=True)))
    except csv.Error as error:
        raise ValueError(
            f"It cannot be read from row {len(widths) + 1} on ({error}). Look there "
            'for a stray quote: a cell that holds one is written "a ""b"" c".'
        ) from error
    return np.asarray(widths)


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


def read_workbook(path: Path, known: Container[str]) -> pd.DataFrame:
    """Read the visible sheet that shows the most `known` column names."""
    calamine = import_extra("python_calamine", "files")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            visible = [
                book.get_sheet_by_name(sheet.name)
                for sheet in book.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
            ]
    except calamine.CalamineError as error:
        raise ValueError(
            "It is not an Excel workbook, or is damaged, too large or locked by a "
            f"password ({error}). Save the table alone, as .xlsx or .csv."
        ) from error
    if not (sheets := {sheet.name: sheet for sheet in visible if sheet.height}):
        return pd.DataFrame()
    sheet = sheets[_data_sheet(path, sheets, known)]
    rows = _rows(sheet)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        _add_what_calamine_omits(rows, path, sheet.name)
    names, n_above = _header(path, rows[:_ROWS_SEARCHED], known)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or []:
        lines = range(top, min(bottom + 1, len(rows))) if top >= n_above else []
        for row, column in product(lines, range(left, min(right + 1, len(rows[0])))):
            rows[row][column] = rows[top][left]
    return _table_of_rows(rows[n_above:], names, n_above)


def _data_sheet(path: Path, sheets: dict[str, Any], known: Container[str]) -> str:
    scores = {n: _best_score(_rows(sheets[n], _ROWS_SEARCHED), known) for n in sheets}
    best = max(scores.values())
    # A sheet of notes may have a cell "Task", and one of gold a task and a label.
    name, *rivals = (
        name
        for name, score in scores.items()
        if score.n_known >= min(3, best.n_known)
        and (best.n_known or 2 * score.n_filled > best.n_filled or score == best)
    )
    if rivals:
        raise ValueError(
            f"It has several sheets that could be the table: {some([name, *rivals])}. "
            "Save each one that you need as a file of its own."
        )
    if others := [n for n in scores if n != name and scores[n].n_known > 1]:
        warn(f"Read the sheet {name!r} of {path}, and not {some(others)}.")
    return name


def _rows(sheet: Any, n_rows: int | None = None) -> list[Row]:
    """Give the cells from A1 on, as text."""

    def shown(cell: Any) -> str:
        if type(cell) is date:  # Excel has no dates without a time
            cell = datetime.combine(cell, time())
        # Every number is stored as a float, so a long one has lost digits.
        return to_text(float(cell) if type(cell) is int else cell)

    rows = sheet.to_python(skip_empty_area=False, nrows=n_rows)
    return [[c if isinstance(c, str) else shown(c) for c in row] for row in rows]


def _add_what_calamine_omits(rows: list[Row], path: Path, sheet: str) -> None:
    """Show 7 as 007 where its format does, and mark the formulas with no value."""
    with ZipFile(path) as archive:
        content, widths = _sheet_xml(archive, sheet), _zero_widths(archive)
    for letters, number, style in re.findall(_STYLED_NUMBER, content) if widths else []:
        if width := widths.get(int(style)):
            for row, column in _locate(rows, letters, number):
                row[column] = row[column] and row[column].zfill(width)
    uncomputed = re.findall(_CELL + _NO_VALUE, content) if b"<f" in content else []
    for letters, number in uncomputed:
        for row, column in _locate(rows, letters, number):
            row[column] = UNCOMPUTED


def _locate(rows: list[Row], letters: bytes, number: bytes) -> list[tuple[Row, int]]:
    """List the row and the column of a cell such as B7, if it is among the `rows`."""
    digits = (letter - ord("A") + 1 for letter in reversed(letters))
    column = sum(digit * 26**place for place, digit in enumerate(digits)) - 1
    found = rows[int(number) - 1 : int(number)]
    return [(row, column) for row in found if column < len(row)]


def _elements(archive: ZipFile, part: str, path: str) -> list[ElementTree.Element]:
    if part not in archive.namelist():
        return []
    return ElementTree.fromstring(archive.read(part)).findall(path)


def _sheet_xml(archive: ZipFile, name: str) -> bytes:
    ids = [
        value
        for sheet in _elements(archive, "xl/workbook.xml", ".//{*}sheet")
        for key, value in sheet.items()
        if sheet.get("name") == name and key.endswith("}id")
    ]
    for link in _elements(archive, "xl/_rels/workbook.xml.rels", "*"):
        part = "xl/" + link.get("Target", "").removeprefix("/xl/")
        if link.get("Id") in ids and part in archive.namelist():
            return archive.read(part)
    return b""


def _zero_widths(archive: ZipFile) -> dict[int, int]:
    """Give the number of digits of each style whose format is such as 000."""
    widths = {
        one.get("numFmtId"): len(code)
        for one in _elements(archive, "xl/styles.xml", "{*}numFmts/*")
        if re.fullmatch("00+", code := one.get("formatCode", ""))
    }
    styles = _elements(archive, "xl/styles.xml", "{*}cellXfs/*")
    formats = (style.get("numFmtId") for style in styles)
    return {n: widths[one] for n, one in enumerate(formats) if one in widths}
