"""Spell cells as text, and unpack the lists and objects that they may hold."""

import ast
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like, union_categoricals

from .._data._spelling import plain_spelling
from .._utils._messages import some, warn

# Unlike str.strip's default, this has the zero-width characters of pasted text.
_BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\ufeff"
SUMMARY_ROW = re.compile(
    r"(?i)((grand )?totals?|sum|mean|average|majority|median|sd|std(ev)?):?"
)
UNCOMPUTED = "(a formula with no value)"  # stands for such a cell of a workbook
PACKED = re.compile(r"""[\[{]+\s*["']|\[.*,.*\]$""")  # a list or an object, as text
TICKS = "\x1f"  # joins the classes of an answer that ticks several

_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]\d+)?")
_EXACT_DIGITS = 15  # what Excel and a 64-bit float keep
_OF_ONE_TYPE = ("string", "integer", "floating", "boolean", "empty")
# The keys under which Label Studio, MTurk and others wrap one answer.
_WRAPPERS = {"choices", "rating", "label", "labels", "value", "on", "$oid", "content"}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_PLAIN_STRINGS = re.compile(r"\['[^'\\]*'(?:, '[^'\\]*')*\]")
# NumPy 2 prints 1 as np.int64(1). The first choice passes over quoted text.
_NUMPY_SCALAR = re.compile(
    rf"({_QUOTED})|np\.(?:(True|False)_|\w+\(({_QUOTED}|[-+.\w]+)\))"
)
_PRINTED_ITEM = re.compile(rf"{_QUOTED}|[^\s,'\"\[\]]+")
_PRINTED_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED}|[-+.\w]++),?\s*)*+\]")
_UNQUOTED_WORDS = re.compile(r"\[[^'\"]*[^\W\d][^'\"]*\]")


class SeveralValuesError(ValueError):
    """A cell holds a list or an object where one value is needed."""


def to_text(cell: Any) -> str:
    """Spell a value of any file format as a CSV file would, without stray spaces."""
    if isinstance(cell, str) and cell.isascii() and cell.isprintable():
        return cell.strip()  # the usual case, quickly
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    elif isinstance(cell, float | np.floating):
        if 10**_EXACT_DIGITS <= abs(float(cell)) < np.inf:
            # The spelling by which a rounded id is recognised, in any format.
            return f"{cell:.{_EXACT_DIGITS - 1}E}"
        cell = int(cell) if cell.is_integer() else cell
    text = unicodedata.normalize("NFC", str(cell).strip(_BLANKS))
    # JSON can hold half an emoji, which no file that we write could.
    text = text.encode(errors="backslashreplace").decode()
    return text.replace("\r\n", "\n").replace("\r", "\n")


def objects(values: Iterable[Any]) -> np.ndarray:
    """Make a 1-D array, even of lists."""
    return np.fromiter(values, dtype=object)


def each(cells: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """Apply `function` to the cells, with None for a gap, and to equal texts once."""
    if infer_dtype(cells) == "string":
        codes, unique = pd.factorize(cells)
        values = objects(map(function, [*unique, None]))[codes]
    else:
        values = objects(map(function, cells.to_numpy(dtype=object, na_value=None)))
    return pd.Series(values, cells.index, dtype=object, name=cells.name)


def as_text(cells: pd.Series, allow_several: bool = False) -> pd.Series:
    """Spell cells as text, with "" for a gap. Several values in one may be refused.

    The result is categorical, so that later steps look at each distinct text once.
    """
    if cells.dtype == object and infer_dtype(cells) not in _OF_ONE_TYPE:
        cells = _spelled_one_by_one(cells, allow_several)
    codes, unique = pd.factorize(cells)
    if codes.min(initial=0) == 0 and _are_tidy(unique):  # the usual case, quickly
        categories = pd.Index(unique, dtype=object)
        return pd.Series(pd.Categorical.from_codes(codes, categories), cells.index)
    texts = list(map(to_text, unique.tolist()))
    if UNCOMPUTED in texts:
        rows = cells.index[cells == UNCOMPUTED].unique()
        raise ValueError(
            f"Rows {some(rows)} have formulas under {cells.name!r} that were never "
            "calculated. Open the workbook in a spreadsheet, and save it again."
        )
    return pd.Series(categorical(codes, [*texts, ""]), cells.index)


def _are_tidy(values: pd.Index) -> bool:
    if values.inferred_type != "string":
        return False
    joined = "|".join(["", *values.tolist(), ""])
    is_plain = joined.isascii() and joined.isprintable()
    return is_plain and not any(part in joined for part in ("| ", " |", UNCOMPUTED))


def _spelled_one_by_one(cells: pd.Series, allow_several: bool) -> pd.Series:
    """Spell cells of mixed types, among which pandas would take True for 1.0."""
    values = each(cells, unwrapped)
    if allow_several or not {list, dict} & set(map(type, values.tolist())):
        return each(values, lambda value: "" if value is None else to_text(value))
    first = next(n for n, one in enumerate(values) if isinstance(one, list | dict))
    what = "taxonomy paths" if "'taxonomy'" in str(cells.iloc[first]) else "values"
    raise SeveralValuesError(
        f"Row {some(cells.index[first : first + 1])} has several {what} under "
        f"{cells.name!r}: {some([values.iloc[first]])}."
    )


def categorical(codes: Any, texts: Iterable[str]) -> pd.Categorical:
    """Give the `texts` at `codes`. Equal texts become one category."""
    merged, unique = pd.factorize(objects(texts))
    return pd.Categorical.from_codes(merged[codes], pd.Index(unique, dtype=object))


def constant(text: str, size: int) -> pd.Categorical:
    """Repeat one text."""
    return categorical(np.zeros(size, int), [text])


def stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join frames of categorical texts. A column that one lacks is empty there."""
    if len(frames) == 1:
        return frames[0]
    rows = pd.concat(frame.select_dtypes("number") for frame in frames)
    for name in dict.fromkeys(chain.from_iterable(frames)):
        if name not in rows:
            parts = [one.get(name, constant("", len(one))) for one in frames]
            joined = union_categoricals(parts)
            rows[name] = categorical(joined.codes, joined.categories)
    return rows


def respelled(texts: pd.Series, spell: Callable[[str], str]) -> pd.Series:
    """Apply `spell` to each distinct one of categorical `texts`."""
    spelled = map(spell, texts.cat.categories)
    return pd.Series(categorical(texts.cat.codes, spelled), texts.index)


def distinct(texts: pd.Series) -> list[str]:
    """List the categories that occur in `texts`, in the order in which they do."""
    return texts.cat.categories[texts.cat.codes.unique()].tolist()


def tidy_label(label: str) -> str:
    """Keep a space, or a tool's wrapping of one value, from making a new class."""
    if TICKS in label:
        return label
    if PACKED.match(label):
        value = unwrapped(unpacked(label))
        if not isinstance(value, list | dict):
            label = "" if value is None else to_text(value)
    return " ".join(label.split())


def joined_ticks(cell: Any, separator: str) -> Any:
    """Give one spelling to the classes in a list, or in text with a `separator`."""
    value = unwrapped(unpacked(cell))
    items = value.split(separator) if isinstance(value, str) else value
    if not isinstance(items, list):
        return value
    items = list(map(unwrapped, _without_gaps(items)))
    if any(isinstance(item, list | dict) for item in items):
        return value  # marks on an image, and no classes
    return TICKS.join(sorted({tidy_label(to_text(item)) for item in items} - {""}))


def are_missing(texts: pd.Series, marks: Collection[str]) -> pd.Series:
    """Mark the texts that stand for no answer, such as -1.0 if -1 does."""
    plain = {as_integer(mark) for mark in marks if mark}
    given = texts.cat.categories if plain else []
    return texts.isin([text for text in given if as_integer(text) in plain])


def check_ids(ids: pd.Series, role: str) -> None:
    """Refuse ids that are missing, or that a spreadsheet has rounded."""
    if (is_blank := ids == "").any():
        raise ValueError(
            f"The {role} id is missing in rows {some(ids.index[is_blank].unique())}. "
            "Fill in these ids, or delete the rows."
        )
    # Excel writes a number this way from 12 digits on.
    suspects = (text for text in distinct(ids) if "E+" in text)
    pattern = re.compile(r"\d([.,]\d+)?E\+(1[1-9]|[2-9]\d)")
    if rounded := list(filter(pattern.fullmatch, suspects)):
        raise ValueError(
            f"The {role} ids {some(rounded)} were stored as numbers, and lost their "
            "last digits. Go back to the original file, and keep this column as text."
        )


def as_number(text: str) -> float | None:
    """Give the number that `text` spells in any notation, or None."""
    plain = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    return float(plain) if _NUMBER.fullmatch(plain) else None


def as_integer(text: str) -> str:
    """Spell 1.0 and 1E+00 as 1, and leave any other text as it is."""
    number = as_number(text) if re.search("[.eE\u2212]", text) else None
    return to_text(number) if number is not None and number.is_integer() else text


def column_key(name: str) -> str:
    """Give one spelling to ``WorkerId``, ``worker_id`` and ``Worker ID``."""
    # A leading underscore marks Appen's own columns, so it stays.
    return re.sub(r"(?<=.)[ _-]", "", to_text(name).casefold())


def warn_of_look_alikes(texts: list[str], what: str) -> None:
    """Warn if some of the distinct `texts` have the same plain spelling."""
    joined = "\0".join(texts)  # there may be millions, so all are spelled at once
    plain = plain_spelling(joined)
    if plain == joined or len(set(plain.split("\0"))) == len(texts):
        return
    spelled = pd.Series(texts, map(plain_spelling, texts), dtype=object)
    if len(alike := spelled[spelled.index.duplicated(keep=False)]):
        warn(
            f"Some {what} differ only in letter case or spelling: "
            f"{some(alike.sort_values().sort_index(kind='stable').tolist())} count as "
            "different ones. If they are the same, correct the file."
        )


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a dict, but do not let one value of a key replace another in silence."""
    if len(record := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"An object repeats the key {key!r}. Keep one.")
    return record


# As text, a long integer keeps every digit.
decode_json = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_int=str).decode


def unpacked(cell: Any) -> Any:
    """Give the list or dict that a cell holds in any spelling, or else the cell."""
    if isinstance(cell, str):
        text = cell.strip()
        return _parsed(text.rstrip(_BLANKS)) if text.startswith(("[", "{")) else cell
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    if isinstance(cell, list) and cell and isinstance(cell[0], tuple):
        with suppress(TypeError, ValueError):
            return _unique_keys(cell)  # a Parquet map
    return cell


def _parsed(text: str) -> Any:
    if _PLAIN_STRINGS.fullmatch(text):  # the usual case, quickly
        return text[2:-2].split("', '")
    with suppress(json.JSONDecodeError):
        return decode_json(text)
    # pandas saves a cell as Python prints it, and NumPy prints no commas.
    text = _NUMPY_SCALAR.sub(r"\1\2\3", text) if "np." in text else text
    with suppress(ValueError, TypeError, SyntaxError, MemoryError):
        if _PRINTED_LIST.fullmatch(text) and not _UNQUOTED_WORDS.fullmatch(text):
            return list(map(_printed_item, _PRINTED_ITEM.findall(text)))
        if isinstance(value := ast.literal_eval(text), list | dict):
            return unpacked(value)
    return text


def _printed_item(item: str) -> str | None:
    if item[0] in "'\"":
        return ast.literal_eval(item) if "\\" in item else item[1:-1]
    return None if item in ("None", "nan") else item.removesuffix(".")


def unwrapped(cell: Any) -> Any:
    """Give the one value in a list or an object. Several stay a list or a dict."""
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, list):
        given = _without_gaps(cell)
        return cell if len(given) > 1 else unwrapped(given[0]) if given else None
    if not isinstance(cell, dict):
        return cell
    if cell.keys() == {"taxonomy"} and isinstance(cell["taxonomy"], list):
        # Leaves of different branches may have one name, such as "other".
        paths = cell["taxonomy"]
        return unwrapped(
            [" / ".join(map(str, p)) if is_list_like(p) else p for p in paths]
        )
    if len(cell) == 1 and cell.keys() <= _WRAPPERS:
        return unwrapped(*cell.values())
    if all(isinstance(value, bool) for value in cell.values()):  # radio buttons
        return unwrapped([key for key, is_ticked in cell.items() if is_ticked])
    return cell


def _without_gaps(items: list[Any]) -> list[Any]:
    """Leave out None, and the NaN that stands for it among numbers."""
    return [
        item
        for item in items
        if item is not None and not (isinstance(item, float) and np.isnan(item))
    ]


def items_of(cell: Any, separator: str = ",") -> list[Any] | dict[Any, Any]:
    """Give the answers in a cell: a list, an object, or text joined by `separator`."""
    value = unpacked(cell)
    if isinstance(value, list | dict):
        return value
    if not isinstance(value, str):
        return [] if value is None else [value]
    if listed := re.fullmatch(r"[\[{(]([^\[\]{}():]*)[\]})]", value):
        return [item.strip(" '\"") for item in listed[1].split(separator)]
    return value.split(separator) if value.strip() else []


def values_of(items: list[Any] | dict[Any, Any]) -> Iterable[Any]:
    """Give the items of a list, or the values of an object."""
    return items.values() if isinstance(items, dict) else items
