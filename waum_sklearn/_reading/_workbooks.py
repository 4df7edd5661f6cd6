"""Find a table in the sheets of an Excel or OpenDocument workbook."""

import re
from collections.abc import Container, Iterator
from datetime import date, datetime, time
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import pandas as pd

from .._utils._extras import import_extra
from .._utils._messages import some, warn
from ._cells import UNCOMPUTED, to_text
from ._grids import ROWS_SEARCHED, best_fit, find_header, table_of_rows

# Only a formula that gives text may rightly have an empty value.
_FORMULA_WITH_NO_VALUE = re.compile(
    rb'<c (?![^>]*t="str")([^>]*)>\s*<f[^<]*(?:</f>)?\s*(?:<v ?/>|<v></v>)?\s*</c>'
)
_STYLED_NUMBER = re.compile(rb'<c (?![^>]*t="[^n])([^>]*\bs="(\d+)"[^>]*)>')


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
            f"{path} is not an Excel workbook, or is damaged, too large or locked by "
            f"a password ({error}). Save the table alone, as .xlsx or .csv."
        ) from error
    if not (sheets := [sheet for sheet in visible if sheet.height]):
        return pd.DataFrame()
    sheet = _data_sheet(path, sheets, known)
    rows = _rows(sheet)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        _add_what_calamine_omits(rows, path, sheet.name)
    names, n_above = find_header(path, rows[:ROWS_SEARCHED], known)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or []:
        lines = range(top, min(bottom + 1, len(rows))) if top >= n_above else []
        for row, column in product(lines, range(left, min(right + 1, len(rows[0])))):
            rows[row][column] = rows[top][left]
    return table_of_rows(path, rows[n_above:], names, n_above)


def _data_sheet(path: Path, sheets: list[Any], known: Container[str]) -> Any:
    fits = {one.name: best_fit(_rows(one, ROWS_SEARCHED), known) for one in sheets}
    best = max(sheets, key=lambda sheet: fits[sheet.name])
    most = fits[best.name]
    # A sheet of notes may have a cell "Task", and one of gold a task and a label.
    tables = [
        name
        for name, fit in fits.items()
        if fit.n_known >= min(3, most.n_known)
        and (most.n_known or 2 * fit.n_filled > most.n_filled)
    ]
    if len(tables) > 1:
        raise ValueError(
            f"{path} has several sheets that could be the table: {some(tables)}. Save "
            "each one that you need as a file of its own."
        )
    if others := [n for n in fits if n != best.name and fits[n].n_known > 1]:
        warn(f"Read the sheet {best.name!r} of {path}, and not {some(others)}.")
    return best


def _rows(sheet: Any, n_rows: int | None = None) -> list[list[str]]:
    """Give the cells from A1 on, as text."""
    rows = sheet.to_python(skip_empty_area=False, nrows=n_rows)
    return [[c if isinstance(c, str) else _shown(c) for c in row] for row in rows]


def _shown(cell: Any) -> str:
    if type(cell) is date:  # Excel has no dates without a time
        cell = datetime.combine(cell, time())
    # Every number is stored as a float, so a long one has lost digits.
    return to_text(float(cell) if type(cell) is int else cell)


def _add_what_calamine_omits(rows: list[list[str]], path: Path, sheet: str) -> None:
    """Show 7 as 007 where its format does, and mark the formulas with no value."""
    with ZipFile(path) as archive:
        content, widths = _sheet_xml(archive, sheet), _zero_widths(archive)
    for attributes, style in _STYLED_NUMBER.findall(content) if widths else []:
        for row, column in _place(attributes, rows) if int(style) in widths else []:
            if text := rows[row][column]:
                rows[row][column] = text.zfill(widths[int(style)])
    for attributes in _FORMULA_WITH_NO_VALUE.findall(content):
        for row, column in _place(attributes, rows):
            rows[row][column] = UNCOMPUTED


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


def _place(attributes: bytes, rows: list[list[str]]) -> Iterator[tuple[int, int]]:
    """Give the row and the column of a cell such as B7, if it is among the `rows`."""
    for letters, number in re.findall(rb'\br="([A-Z]+)(\d+)"', attributes):
        digits = (letter - ord("A") + 1 for letter in reversed(letters))
        column = sum(digit * 26**place for place, digit in enumerate(digits))
        if int(number) <= len(rows) and column <= len(rows[0]):
            yield int(number) - 1, column - 1
