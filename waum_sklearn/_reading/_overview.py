"""Show the columns of a table, in a few lines of text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from .._utils._messages import cure
from ._cells import to_text, values_of
from ._columns import Field
from ._tools import own_columns, tool_of

_SOME = ["...", "..."]
# These name no real column, so that nobody takes one for advice that was tested.
LAYOUT_LINES = (
    "Complete the line that fits, and try it with waum inspect:",
    cure("  a row per answer:      {}", task="...", worker="...", label="..."),
    cure("  a column per worker:   {}", layout="wide", label=_SOME),
    cure("  a column per task:     {}", layout="survey", worker="...", label=_SOME),
    cure("  a column per class:    {}", layout="counts", label=_SOME),
    cure("  all answers in a cell: {}", layout="nested", label="..."),
)

_WIDTH = 88
_NAME_WIDTH = 56
_ROWS_SAMPLED = 200
_MAX_DEPTH = 6
_MAX_KEYS = 12  # an object with more has workers or classes for keys


def describe_columns(table: pd.DataFrame, n_lines: int = 12) -> Iterator[str]:
    """List the columns, and the paths into their JSON, with a few values each."""
    head = table.loc[:, ~table.columns.duplicated()][:_ROWS_SAMPLED]
    # What a tool adds to every export comes last.
    own = set(own_columns(head, tool_of(head, "survey")))
    if "HITTypeId" in head:
        own = {name for name in head if not name.startswith(("Input.", "Answer."))}
    is_crowded = head.shape[1] > n_lines  # then names that differ by a number are one
    series = defaultdict(list)
    for name in sorted(head, key=own.__contains__):
        series[re.sub(r"\d+", "*", name) if is_crowded else name].append(name)
    entries = []
    for pattern, (name, *others) in series.items():
        if others:
            entries.append((Field(name), f"{pattern!r} ({len(others) + 1:,} columns)"))
        else:
            is_shown = len(entries) < n_lines
            fields = _leaves(head, Field(name)) if is_shown else [Field(name)]
            entries += [(field, repr(field.name)) for field in fields]
    over = "over " if table.attrs["is_cut"] else ""
    yield f"It has {over}{len(table):,} rows and {table.shape[1]:,} columns:"
    width = min(max(len(name) for _, name in entries[:n_lines]), _NAME_WIDTH)
    for field, name in entries[:n_lines]:
        values = dict.fromkeys(map(_example, field.sample(head)))
        yield _fitted(f"  {name:{width}}  ", list(values)) if values else f"  {name}"
    if rest := [name for _, name in entries[n_lines:]]:
        yield _fitted(f"  and {len(rest):,} more: ", rest)


def _leaves(table: pd.DataFrame, field: Field) -> list[Field]:
    """List the paths to the values inside a field, or else the field itself."""
    inner = field.keys(table)
    if not 0 < len(inner) <= _MAX_KEYS or len(field.path) == _MAX_DEPTH:
        return [field]
    return [leaf for key in inner for leaf in _leaves(table[:20], field.inside(key))]


def _example(value: Any) -> str:
    if not isinstance(value, list | dict):
        return quoted(to_text(value))
    items = [_example(item) for item in list(values_of(value))[:3]]
    if isinstance(value, dict):
        items = [f"{quoted(str(k))}: {v}" for k, v in zip(value, items, strict=False)]
    inside = ", ".join(items + ["..."] * (len(value) > 3))
    return f"{{{inside}}}" if isinstance(value, dict) else f"[{inside}]"


def quoted(text: str, width: int = 24) -> str:
    """Show the start of a text, on one line."""
    return repr(text if len(text) <= width else f"{text[: width - 3]}...")


def _fitted(start: str, items: list[str], n_most: int = 5) -> str:
    """Continue a line with as many `items` as fit, and with one at least."""
    line = start + items[0][: 2 * _WIDTH]
    for n, item in enumerate(items[1:], start=1):
        if n == n_most or len(line) + len(item) + 7 > _WIDTH:
            return f"{line}, ..."
        line += f", {item}"
    return line
