"""Bring a table in each layout, with one question or several, to a row per answer."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data._spelling import plain_spelling
from .._data._table import ANONYMOUS
from .._utils._messages import cure, some, warn
from . import _cells, _checks, _roles
from ._cells import TICKS, are_missing, as_text, categorical, each, objects, values_of
from ._columns import (
    HEAD_ROWS,
    INPUT,
    OUTPUT,
    Field,
    bare,
    find,
    find_fields,
    is_pattern,
    require_fields,
)
from ._roles import BY_CLASS, BY_COLUMN, Request, ShapeError

MAX_ANSWERS = 50_000_000  # of those that are made from counts or from ticks
MAX_COUNT = 1_000_000

_BOXES = {
    **dict.fromkeys(["1", "true", "x", "y", "yes", "on", "checked", "✓", "✔"], True),
    **dict.fromkeys(["0", "false", "-", "n", "no", "off", "unchecked"], False),
}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")

Spell = Callable[[pd.Series], pd.Series]


class Part(NamedTuple):
    """The answers in a table: all, or those to one question or about one item."""

    table: pd.DataFrame
    rows: pd.DataFrame  # a column per role, by the position of the table's row
    columns: dict[str, str]  # where each role is from

    def take(self, role: str, fields: Iterable[Field], spell: Spell = as_text) -> None:
        """Take a role from the row of each answer. Several fields make one key."""
        if not (texts := [spell(field.cells(self.table)) for field in fields]):
            return
        if len(texts) > 1:  # if one is blank, so is the key
            keys = ("|".join(k) if all(k) else "" for k in zip(*texts, strict=True))
            texts = [as_text(pd.Series(objects(keys)))]
        self.rows[role] = texts[0].array[self.rows.index]
        self.columns[role] = "|".join(field.name for field in fields)

    def fill(self, role: str, text: str) -> None:
        """Give every answer the same `text` for a role."""
        self.rows[role] = _cells.constant(text, len(self.rows))


def read_layout(table: pd.DataFrame, request: Request) -> Part:
    """Give a row per answer, in the order of the table.

    Where a row has several items, `item` says which of them an answer is about.
    """
    read = _each_question if request.question == BY_COLUMN else _each_item
    parts = read(table, request)
    columns, has_items = {}, False
    for role, first in parts[0].columns.items():
        names = list(dict.fromkeys(part.columns.get(role, first) for part in parts))
        columns[role] = some(names) if len(names) > 1 else first
        has_items |= len(names) > 1 and role in ("task", "worker")
    frames = [p.rows.assign(item=n if has_items else 0) for n, p in enumerate(parts)]
    return Part(table, _cells.stacked(frames).sort_index(kind="stable"), columns)


def _each_question(table: pd.DataFrame, request: Request) -> list[Part]:
    """Read each column of questions as if it were the only one."""
    if request.layout not in ("long", "nested"):
        raise ValueError(
            cure("With {}, the columns are no questions. ", layout=request.layout)
            + cure("Name a column of questions with {question}.")
        )
    parts, unread = [], []
    for name in (names := _roles.question_names(table, request)):
        try:
            for part in _each_item(table, replace(request, label=(name,))):
                question = name if "*" in name else part.columns["label"]
                part.fill("question", bare(question))
                parts.append(part)
        except _cells.SeveralValuesError:
            unread.append(name)
            if request.label or unread == names:
                raise
    if unread:
        warn(f"Left out the questions {some(unread)}, whose answers are no classes.")
    return parts


def _each_item(table: pd.DataFrame, request: Request) -> list[Part]:
    """Read a part for each text that ``*`` stands for in ids and labels, or one."""
    patterns = [n for n in request.task + request.worker if is_pattern(table, n)]
    is_paired = patterns and len(request.label) == 1 and "*" in request.label[0]
    if request.layout != "long" or not is_paired:
        return [_part(table, request)]
    parts, ids = [], find_fields(table, patterns[0], INPUT + OUTPUT)
    used = set(ids)
    for star in ids.values():
        names: dict[str, Any] = {
            role: tuple(name.replace("*", star, 1) for name in getattr(request, role))
            for role in ("task", "worker", "label", "question", "text")
        }
        if labels := _roles.answer_fields(table, names["label"][0]):
            parts.append(_part(table, replace(request, **names), is_item=True))
            used.update(labels)
    if not parts:
        raise ShapeError(
            f"No column {request.label[0]!r} goes with a column {patterns[0]!r}. Give "
            "patterns in which * stands for the same text."
        )
    answers = find_fields(table, request.label[0], OUTPUT)
    if alone := [f.name for f in answers if f not in used and "*" not in f.name]:
        warn(
            f"Left out the columns {some(alone)} of {table.attrs['path']}, since no "
            f"column {patterns[0]!r} goes with them. If they hold answers, read them "
            "apart."
        )
    return parts


def _part(table: pd.DataFrame, request: Request, is_item: bool = False) -> Part:
    if request.layout == "long":
        part = _long(table, request, is_item)
    else:
        part = (_nested if request.layout == "nested" else _spread)(table, request)
    part.take("text", require_fields(table, request.text))
    if "question" not in part.rows:
        part.take("question", require_fields(table, request.question_columns))
    if gold := find(table, request.tool.gold.format(bare(part.columns["label"]))):
        part.take("gold", [Field(gold)], lambda cells: _as_labels(cells, request))
    return part


def _as_labels(cells: pd.Series, request: Request) -> pd.Series:
    """Spell each answer as text. Where it may tick several classes, join them."""
    if request.allows_ticks:
        usual = "|" if request.question == BY_CLASS else TICKS
        mark = request.tool.separator or usual
        return as_text(each(cells, lambda cell: _cells.joined_ticks(cell, mark)))
    try:
        return as_text(cells)
    except _cells.SeveralValuesError as error:
        raise ValueError(
            f"{error} "
            + _checks.READ_TICKS
            + cure(" To pick one, name its key or its position after a dot in {label}.")
        ) from None


def _long(table: pd.DataFrame, request: Request, is_item: bool) -> Part:
    """Read a row per answer."""
    task, worker, boxes = _roles.long_fields(table, request, is_item)
    [first, *others] = boxes
    if others:
        labels = _ticked(table, boxes, request)
        question = first.name.removesuffix(f".{boxes[first]}")
        name = question if question != first.name else ", ".join(request.label)
    else:
        cells, name = first.cells(table), first.name
        labels = _as_labels(cells, request).reset_index(drop=True)
        if request.tool.omits_unasked:
            labels = labels[cells.notna().to_numpy()]
        if not request.allows_ticks:
            _warn_of_one_button(table, name)
    part = Part(table, labels.to_frame("label"), {"label": name})
    part.take("task", task)
    part.take("worker", worker)
    return part


def _ticked(
    table: pd.DataFrame, boxes: dict[Field, str], request: Request
) -> pd.Series:
    """Give the class, or the joined classes, whose box each row ticks."""
    cells = _melted(table, boxes, as_text)
    is_missing = are_missing(cells["value"], request.missing)
    if request.allows_ticks and is_missing.any():
        raise ValueError(
            "Some boxes are marked as missing, so that not ticked is not always no. "
            + cure("Read each box as a question, with {}.", question="@column")
        )
    cells = cells[~is_missing]
    plain = _cells.respelled(cells["value"], plain_spelling).cat
    mark = objects(map(_BOXES.get, plain.categories))[plain.codes]
    # Survey tools write the class as its tick, and nothing for no tick.
    is_own_name = cells["value"].to_numpy() == cells["key"].to_numpy()
    is_ticked = mark.astype(bool) | (is_own_name & (is_own_name.all() | pd.isna(mark)))
    if len(other := cells[pd.isna(mark) & ~is_own_name]):
        raise ShapeError(
            f"Several label columns are boxes to tick, but row {_cell(table, other)}. "
            "Write 1 for a tick, and 0 or nothing for none. "
            + cure("If the columns are questions, give {}.", question="@column")
        )
    ticked = cells["key"][is_ticked].astype(object)
    if len(again := ticked.index[ticked.index.duplicated()]):
        if not request.allows_ticks:
            raise ValueError(
                f"Rows {some(table.index[again.unique()])} tick several boxes, such as "
                f"{some(ticked.loc[again[0]].tolist())}. " + _checks.READ_TICKS
            )
        ticked = ticked.groupby(level=0).agg(TICKS.join)
    return as_text(ticked.reindex(range(len(table))))


def _cell(table: pd.DataFrame, cells: pd.DataFrame) -> str:
    """Say where the first of some melted `cells` is, and what it holds."""
    key, value = cells.iloc[0]
    return f"{some(table.index[cells.index[:1]])} has {value[:60]!r} under {key!r}"


def _warn_of_one_button(table: pd.DataFrame, name: str) -> None:
    if not (question := _roles.radio_question(table, name)):
        return
    options = require_fields(table, [f"{question}.*"], OUTPUT)
    cells = _melted(table[:HEAD_ROWS], options, as_text)
    # Boxes, of which several may be ticked, are rightly read one at a time.
    if len(options) > 1 and cells.index[cells["value"].str.lower() == "true"].is_unique:
        warn(
            f"{name!r} says only whether one of the radio buttons of {question!r} was "
            + cure("chosen. To read which one was, give {}.", label=question)
        )


def _melted(
    table: pd.DataFrame,
    fields: dict[Field, str],
    spell: Spell,
    with_empty: bool = False,
) -> pd.DataFrame:
    """Give the `key` and the `value` of each filled cell, row by row.

    Unlike ``DataFrame.melt``, this makes no rows for the gaps, which are most cells.
    """
    if any(field.path for field in fields):
        grid = np.column_stack([f.cells(table).to_numpy(dtype=object) for f in fields])
    else:
        grid = table[[field.column for field in fields]].to_numpy(dtype=object)
    try:
        is_filled = grid != ""
    except (TypeError, ValueError):  # pd.NA and arrays refuse to be compared
        is_filled = pd.notna(grid)
    rows, columns = np.nonzero(is_filled | with_empty)
    name = ", ".join(field.name for field in list(fields)[:3])
    values = spell(pd.Series(grid[rows, columns], table.index[rows], object, name))
    keys = categorical(columns, fields.values())
    cells = pd.DataFrame({"key": keys, "value": values.array}, rows)
    return cells if with_empty else cells[cells["value"] != ""]


def _spread(table: pd.DataFrame, request: Request) -> Part:
    """Read a column for each worker, each task or each class."""
    layout = request.layout
    down, across = ("worker", "task") if layout == "survey" else ("task", "worker")
    if getattr(request, across) or (request.text and layout == "survey"):
        given = cure("{}", **{across: None})
        raise ValueError(
            (given if getattr(request, across) else "A column of texts")
            + cure(" has no use with {}. ", layout=layout)
            + cure("Leave it out, and name the columns of answers with {label}.")
        )
    ids, fields = _roles.spread_fields(table, request, down)
    cells = _spread_cells(table, fields, request)
    source = ", ".join(request.label) or some([field.name for field in fields])
    if layout == "counts":
        cells = cells[~are_missing(cells["value"], request.missing)]
        rows = cells["key"].repeat(_counts(table, cells)).to_frame("label")
        part = Part(table, rows, {"worker": ANONYMOUS, "label": source})
        part.fill("worker", ANONYMOUS)
    else:
        rows = cells.set_axis([across, "label"], axis=1)
        part = Part(table, rows, {across: "the columns", "label": source})
    part.take(down, ids)
    return part


def _spread_cells(
    table: pd.DataFrame, fields: dict[Field, str], request: Request
) -> pd.DataFrame:
    [first, *others] = fields
    head = [] if others else _cell_items(table[:HEAD_ROWS], first)
    is_list = request.label and _roles.is_list(table, fields)
    if is_list or any(isinstance(cell, dict) for cell in head):  # keys for columns
        cells = _exploded(table, first, _cell_items(table, first), request)
        return cells[cells["value"] != ""]
    if not request.label:
        spell = partial(as_text, allow_several=True)
        sample = _melted(table[:HEAD_ROWS], fields, spell)
        sample = sample[~are_missing(sample["value"], request.missing)]
        _checks.require_alike(sample, request.layout)
    has_ticks = request.question == BY_CLASS
    cells = _melted(table, fields, lambda c: _as_labels(c, request), has_ticks)
    if has_ticks and (n_empty := (cells["value"] == "").sum()):
        warn(
            f"The {n_empty:,} empty cells of {table.attrs['path']} count as answers "
            "that tick nothing. Where a worker did not see a task, "
            + cure("write a mark, and name it with {missing}.")
        )
    return cells


def _counts(table: pd.DataFrame, cells: pd.DataFrame) -> np.ndarray:
    def number(text: str) -> float | None:
        # In 1.000, the point may set off the thousands.
        return None if _THOUSANDS.fullmatch(text) else _cells.as_number(text)

    texts = cells["value"].cat
    counts = np.array(list(map(number, texts.categories)), dtype=float)[texts.codes]
    if len(wrong := cells[~((counts >= 0) & (counts == counts.round()))]):
        raise ShapeError(
            f"Row {_cell(table, wrong)}, which is not a number of votes. Write whole "
            "numbers such as 1200, and no shares; or name the columns of counts "
            + cure("with {label}, or a mark for no count with {missing}.")
        )
    if counts.sum() > MAX_ANSWERS or counts.max(initial=0) > MAX_COUNT:
        raise ValueError(
            f"It is over the limit of {MAX_COUNT:,} votes in a cell or {MAX_ANSWERS:,} "
            f"in all: row {_cell(table, cells[counts == counts.max()])}. "
            + cure("If that column holds no votes, name those that do with {label}.")
        )
    return counts.astype(np.int64)


def _nested(table: pd.DataFrame, request: Request) -> Part:
    """Read a row per task, or per worker, with all its answers in one cell."""
    tasks, workers, label = _roles.nested_fields(table, request)
    labels = _cell_items(table, label)
    cells = _exploded(table, label, labels, request)
    rows = cells.set_axis(["worker", "label"], axis=1)
    part = Part(table, rows, {"worker": "its keys", "label": label.name})
    if not any(isinstance(cell, dict) for cell in labels):
        part.fill("worker", ANONYMOUS)
        part.columns["worker"] = ANONYMOUS
    questions = list(require_fields(table, request.question_columns))
    for role, fields in ("task", tasks), ("question", questions), ("worker", workers):
        # Beside one task, even a single worker, or text with commas, is a list.
        are_workers = role == "worker" and fields and not _roles.is_list(table, tasks)
        if are_workers or _roles.is_list(table, fields):
            lists = _paired(table, label, labels, fields[0])
            ids = _chained(lists, table.index[rows.index], fields[0])
            rows[role], part.columns[role] = as_text(ids).array, fields[0].name
        else:
            part.take(role, fields)
    return part


def _paired(
    table: pd.DataFrame, label: Field, cells: list[Any], field: Field
) -> Iterator[Any]:
    """Give the ids that stand beside the labels of each row, one for each."""
    separator = label.separator(table)
    lists = each(field.cells(table), lambda cell: _cells.items_of(cell, separator))
    for row, labels, ids in zip(table.index, cells, lists, strict=True):
        if isinstance(labels, dict) and not isinstance(ids, dict):
            yield labels.keys()  # a list need not be in the order of the keys
        elif len(labels) == len(ids):
            yield values_of(ids)
        elif labels:
            raise ValueError(
                f"Row {some([row])} has {len(labels):,} under {label.name!r} but "
                f"{len(ids):,} under {field.name!r}. Give each label its id, in the "
                "same order."
            )


def _cell_items(table: pd.DataFrame, field: Field) -> list[Any]:
    """Give the list or the object in each cell, with ``w1:cat;w2:dog`` as an object."""
    separator = field.separator(table)
    cells = list(each(field.cells(table), lambda c: _cells.items_of(c, separator)))
    several = [one for one in cells[:HEAD_ROWS] if isinstance(one, list) and one[1:]]
    for mark in ":=":
        # In classes such as animal:cat, the first part recurs when workers agree.
        n_paired = sum(len(_as_pairs(cell, mark) or ()) > 1 for cell in several)
        if n_paired > 0.8 * len(several):
            paired = [_as_pairs(cell, mark) for cell in cells]
            if None in paired:
                raise ValueError(
                    f"The cells under {field.name!r} hold pairs such as w1{mark}cat, "
                    f"but in row {table.index[paired.index(None)]} a name is missing "
                    "or comes twice. Correct that cell."
                )
            return paired
    return cells


def _as_pairs(items: Any, mark: str) -> dict[str, str] | None:
    """Read items such as ``w1:cat`` as an object, if each has a key of its own."""
    parts = [str(item).partition(mark) for item in items if item and str(item).strip()]
    pairs = {
        key.strip(): value
        for key, found, value in parts
        if found and key.strip() and key[0] not in "[{"  # a record is no pair
    }
    return pairs if len(pairs) == len(parts) else None


def _exploded(
    table: pd.DataFrame, field: Field, cells: list[Any], request: Request
) -> pd.DataFrame:
    """Give the `key`, or the position, and the `value` of each item of the `cells`."""
    positions = np.repeat(np.arange(len(cells)), list(map(len, cells)))
    index = table.index[positions]
    names = (c if isinstance(c, dict) else map(str, range(len(c))) for c in cells)
    keys = as_text(_chained(names, index, field))
    values = _as_labels(_chained(map(values_of, cells), index, field), request)
    return pd.DataFrame({"key": keys.array, "value": values.array}, positions)


def _chained(lists: Iterator[Any], index: pd.Index, field: Field) -> pd.Series:
    return pd.Series(objects(chain.from_iterable(lists)), index, object, field.name)


def yes_or_no(rows: pd.DataFrame, request: Request) -> pd.DataFrame:
    """Turn each question whose answers tick classes into a question per class."""
    rows = rows.assign(order=np.arange(len(rows)))
    if request.question == BY_CLASS:
        groups = [("", rows)]
    else:
        groups = list(rows.groupby("question", observed=True, sort=False))
    parts, n_answers = [], 0
    for question, group in groups:
        labels = _cells.distinct(group["label"])
        if question and not any(TICKS in label for label in labels):
            parts.append(group[group["label"] != ""])
            continue
        ticked = {one for label in labels for one in label.split(TICKS)}
        classes = sorted({*ticked, *request.boxes} - {""})
        if (n_answers := n_answers + len(group) * len(classes)) > MAX_ANSWERS:
            raise ValueError(
                f"The {len(classes):,} classes, such as {some(classes)}, would make "
                f"over {MAX_ANSWERS:,} answers, which is the limit. "
                + cure("If they are free text, name other columns with {label}.")
            )
        part = group.iloc[np.repeat(np.arange(len(group)), len(classes))].copy()
        which = np.tile(np.arange(len(classes)), len(group))
        names = [f"{question}.{one}" if question else one for one in classes]
        part["question"] = categorical(which, names)
        for role in part.columns.intersection(["label", "gold"]):
            texts = part[role].cat
            ticks = [text.split(TICKS) for text in texts.categories]
            table = np.array([np.isin(classes, one) for one in ticks], int)
            if role == "gold":  # where an empty cell is not known, and no "no"
                table[texts.categories == ""] = 2
            part[role] = categorical(table[texts.codes, which], ["no", "yes", ""])
        parts.append(part)
    return _cells.stacked(parts or [rows]).sort_values("order", kind="stable")
