"""Reach into the lists and objects that a cell may hold, as JSON or as text."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

# The keys under which Label Studio, MTurk and others wrap one answer.
_WRAPPERS = {"choices", "rating", "label", "labels", "value", "on", "$oid", "content"}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_PLAIN_STRINGS = re.compile(r"\['[^'\\]*'(?:, '[^'\\]*')*\]")
_PRINTED_ITEM = re.compile(rf"{_QUOTED}|[^\s,'\"\[\]]+")
_PRINTED_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED}|[-+.\w]++),?\s*)*+\]")
_UNQUOTED_WORDS = re.compile(r"\[[^'\"]*[^\W\d][^'\"]*\]")


class RepeatedKeyError(ValueError):
    """An object has a key twice, so that a parser would drop one of the values."""


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise RepeatedKeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return record


# As text, a long integer keeps every digit.
decode_json = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_int=str).decode


def unpacked(cell: Any) -> Any:
    """Give the list or dict that a cell holds in any spelling, or else the cell."""
    if isinstance(cell, str):
        text = cell.strip()
        return _parsed(text) if text.startswith(("[", "{")) else cell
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


def as_pattern(name: str) -> re.Pattern[str]:
    """Compile a name in which ``*`` is any text, and letter case does not matter."""
    parts = (
        "[ _-]".join(map(re.escape, re.split("[ _-]", p))) for p in name.split("*")
    )
    return re.compile("(.*)".join(parts), re.IGNORECASE | re.DOTALL)


def reach(cell: Any, path: Sequence[str]) -> Any:
    """Follow keys into a cell. A list of records gives a list, with None for a gap."""
    if not path:
        return cell
    value, step, rest = unpacked(cell), path[0], path[1:]
    if isinstance(value, list):
        if step.isdecimal():
            return reach(value[int(step)], rest) if int(step) < len(value) else None
        if not rest:
            with suppress(KeyError, TypeError):  # the usual case, quickly
                return [item[step] for item in value]
        return [reach(item, rest if step == "*" else path) for item in value]
    if not isinstance(value, dict):
        return None
    if step in value:
        return reach(value[step], rest)
    if "*" in step:
        keys = value if step == "*" else filter(as_pattern(step).fullmatch, value)
        return {key: reach(value[key], rest) for key in keys}
    if any(str(key).startswith(f"{step}.") for key in value) and rest:
        return reach(value, (f"{step}.{rest[0]}", *rest[1:]))
    # Records may be keyed by worker, as well as listed.
    records = {key: item for key, item in value.items() if isinstance(item, dict)}
    if len(records) == len(value) and any(step in item for item in records.values()):
        return {key: reach(item, path) for key, item in records.items()}
    return None


def unwrapped(cell: Any) -> Any:
    """Give the one value in a list or an object. Several stay a list or a dict."""
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, list):
        given = [item for item in cell if item is not None]
        return cell if len(given) > 1 else unwrapped(given[0]) if given else None
    if not isinstance(cell, dict):
        return cell
    if cell.keys() == {"taxonomy"} and isinstance(cell["taxonomy"], list):
        # Leaves of different branches may have one name, such as "other".
        return unwrapped([" / ".join(map(str, path)) for path in cell["taxonomy"]])
    if len(cell) == 1 and cell.keys() <= _WRAPPERS:
        return unwrapped(*cell.values())
    if all(isinstance(value, bool) for value in cell.values()):  # radio buttons
        return unwrapped([key for key, is_ticked in cell.items() if is_ticked])
    return cell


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


def as_pairs(items: Any, mark: str) -> dict[str, str] | None:
    """Read items such as ``w1:cat`` as an object, if each has a key of its own."""
    parts = [str(item).partition(mark) for item in items if item and str(item).strip()]
    pairs = {
        key.strip(): value
        for key, found, value in parts
        if found and key.strip() and key[0] not in "[{"  # a record is no pair
    }
    return pairs if len(pairs) == len(parts) else None


def values_of(items: list[Any] | dict[Any, Any]) -> Iterable[Any]:
    """Give the items of a list, or the values of an object."""
    return items.values() if isinstance(items, dict) else items
