"""Bring a table in each layout, with one question or several, to a row per answer."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data._table import ANONYMOUS
from .._utils._messages import cure, some, warn
from . import _cells, _roles
from ._cells import (
    TICKS,
    are_missing,
    as_text,
    categorical,
    constant,
    distinct,
    each,
    objects,
    values_of,
)
from ._columns import (
    BY_CLASS,
    FILE,
    HEAD_ROWS,
    INPUT,
    OUTPUT,
    Field,
    Request,
    ShapeError,
    bare,
    find_field,
    is_pattern,
    keyed_fields,
    matching,
)

MAX_ANSWERS = 50_000_000  # of those that are made from counts or from ticks
MAX_COUNT = 1_000_000

_BOXES = {
    **dict.fromkeys(["1", "true", "x", "y", "yes", "on", "checked", "✓", "✔"], True),
    **dict.fromkeys(["0", "false", "-", "n", "no", "off", "unchecked"], False),
}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")


class Part(NamedTuple):
    """The answers to one question, or about one item of each row."""

    rows: pd.DataFrame  # a column per role, by the position of the table's row
    columns: dict[str, str]  # where each role is from

    def add(self, role: str, table: pd.DataFrame, fields: Collection[Field]) -> None:
        """Take a role from the row of each answer. Several fields make one key."""
        if not fields:
            return
        [texts, *others] = [as_text(field.cells(table)) for field in fields]
        if others:  # if one is blank, so is the key
            keys = ("|".join(k) * all(k) for k in zip(texts, *others, strict=True))
            texts = as_text(pd.Series(objects(keys)))
        self.rows[role] = texts.array[self.rows.index]
        self.columns[role] = "|".join(field.name for field in fields)


def read_parts(table: pd.DataFrame, request: Request) -> list[Part]:
    """Read the answers of `table`: one part, or one for each item that a row has."""
    if request.layout == "nested":
        return [_nested(table, request)]
    if request.layout != "long":
        return [_spread(table, request)]
    patterns = [n for n in request.task + request.worker if is_pattern(table, n)]
    if patterns and len(request.label) == 1 and "*" in request.label[0]:
        items = _items(table, request, patterns[0])
        return [_long(table, item, is_item=True) for item in items]
    return [_long(table, request)]


def as_labels(cells: pd.Series, request: Request) -> pd.Series:
    """Spell each answer as text. Where it may tick several classes, join them."""
    if request.allows_ticks:
        joint = request.tool.joint or ("|" if request.question == BY_CLASS else TICKS)
        return as_text(each(cells, lambda cell: _cells.joined_ticks(cell, joint)))
    try:
        return as_text(cells)
    except _cells.SeveralValuesError as error:
        raise ValueError(
            f"{error} "
            + cure(
                "If an answer may tick several classes, give {}. To pick one value, "
                "name its key or its position after a dot in {label}.",
                question="@class",
            )
        ) from None


def _items(table: pd.DataFrame, request: Request, pattern: str) -> list[Request]:
    """Give a request for each text that ``*`` stands for in both ids and labels."""

    def item(star: str) -> Request:
        changes: dict[str, Any] = {
            role: tuple(name.replace("*", star, 1) for name in getattr(request, role))
            for role in ("task", "worker", "label", "question", "text")
        }
        return replace(request, **changes)

    def labels(name: str) -> list[Field]:
        field = find_field(table, name, OUTPUT)
        return [field] if field else [*matching(table, f"{name}.*", OUTPUT).values()]

    ids = matching(table, pattern, INPUT + OUTPUT)
    if not (items := [one for one in map(item, ids) if labels(one.label[0])]):
        raise ShapeError(
            f"No column {request.label[0]!r} goes with a column {pattern!r}. Give "
            "patterns in which * stands for the same text."
        )
    used = {*ids.values(), *(field for one in items for field in labels(one.label[0]))}
    answers = matching(table, request.label[0], OUTPUT).values()
    if alone := [field.name for field in answers if field not in used]:
        warn(
            f"Left out the columns {some(alone)} of {table.attrs['path']}, since no "
            f"column {pattern!r} goes with them. If they hold answers, read them apart."
        )
    return items


def _long(table: pd.DataFrame, request: Request, is_item: bool = False) -> Part:
    """Read a row per answer."""
    task, worker, boxes = _roles.long_fields(table, request, is_item)
    [first, *others] = boxes
    if others:
        labels = _ticked(table, boxes, request)
        question = first.name.removesuffix(f".{boxes[first]}")
        name = question if question != first.name else ", ".join(request.label)
    else:
        cells, name = first.cells(table), first.name
        labels = as_labels(cells, request).reset_index(drop=True)
        if request.tool.omits_unasked:
            labels = labels[cells.notna().to_numpy()]
        _warn_of_one_button(table, first, request)
    part = Part(labels.to_frame("label"), {"label": name})
    part.add("task", table, task)
    part.add("worker", table, worker)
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
    plain = _cells.respelled(cells["value"], _cells.plain_spelling).cat
    mark = objects(map(_BOXES.get, plain.categories))[plain.codes]
    # Survey tools write the class as its tick, and nothing for no tick.
    is_own_name = cells["value"].to_numpy() == cells["key"].to_numpy()
    is_ticked = mark.astype(bool) | (is_own_name & (is_own_name.all() | pd.isna(mark)))
    if len(other := cells[pd.isna(mark) & ~is_own_name]):
        raise ShapeError(
            "Several label columns are boxes to tick, but row "
            f"{some(table.index[other.index[:1]])} has {some(other['value'].iloc[:1])} "
            f"for {other['key'].iloc[0]!r}. Write 1 for a tick, and 0 or nothing for "
            "none. "
            + cure("If the columns are questions, give {}.", question="@column")
        )
    ticked = cells["key"][is_ticked]
    if len(again := ticked.index[ticked.index.duplicated()]):
        if not request.allows_ticks:
            raise ValueError(
                f"Rows {some(table.index[again.unique()])} tick several boxes, such as "
                f"{some(ticked.loc[again[0]].tolist())}. "
                + cure(
                    "To read each as a question of yes or no, give {}.",
                    question="@class",
                )
            )
        ticked = ticked.astype(object).groupby(level=0).agg(TICKS.join)
    return as_text(ticked.astype(object).reindex(range(len(table))))


def _warn_of_one_button(table: pd.DataFrame, label: Field, request: Request) -> None:
    if request.allows_ticks or not _roles.is_radio_button(table, label.name):
        return
    question = label.name.rpartition(".")[0]
    options = keyed_fields(table, [f"{question}.*"], OUTPUT)
    cells = _melted(table[:HEAD_ROWS], options, as_text)
    # Boxes, of which several may be ticked, are rightly read one at a time.
    if len(options) > 1 and cells.index[cells["value"].str.lower() == "true"].is_unique:
        warn(
            f"{label.name!r} says only whether one of the radio buttons of "
            f"{question!r} was chosen. "
            + cure("To read which one was, give {}.", label=question)
        )


def _melted(
    table: pd.DataFrame,
    fields: dict[Field, str],
    spell: Callable[[pd.Series], pd.Series],
    with_empty: bool = False,
) -> pd.DataFrame:
    """Give the `key` and the `value` of each filled cell, row by row."""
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
    values = pd.Series(grid[rows, columns], table.index[rows], object, name)
    keys = _cells.categorical(columns, fields.values(), rows)
    cells = pd.DataFrame({"key": keys.array, "value": spell(values).array}, rows)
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
    [first, *others] = fields
    head = [] if others else _cell_items(table[:HEAD_ROWS], first)
    is_list = request.label and not others and first.holds_several(table)
    if is_list or any(isinstance(cell, dict) for cell in head):  # keys for columns
        cells = _exploded(table, first, _cell_items(table, first), request)
        cells = cells[cells["value"] != ""]
    else:
        if not request.label:
            sample = _melted(table[:HEAD_ROWS], fields, _cells.as_any_text)
            sample = sample[~are_missing(sample["value"], request.missing)]
            _roles.require_alike(sample, layout)
        has_ticks = request.question == BY_CLASS
        cells = _melted(table, fields, lambda c: as_labels(c, request), has_ticks)
        if has_ticks and (n_empty := (cells["value"] == "").sum()):
            warn(
                f"The {n_empty:,} empty cells of {table.attrs['path']} count as "
                "answers that tick nothing. "
                + cure(
                    "Where a worker did not see a task, write a mark, and name it "
                    "with {missing}."
                )
            )
    source = ", ".join(request.label) or some([field.name for field in fields])
    if layout == "counts":
        cells = cells[~are_missing(cells["value"], request.missing)]
        rows = cells["key"].repeat(_counts(table, cells)).to_frame("label")
        rows["worker"] = constant(ANONYMOUS, len(rows))
    else:
        rows = cells.set_axis([across, "label"], axis=1)
    part = Part(
        rows,
        {across: ANONYMOUS if layout == "counts" else "the columns", "label": source},
    )
    part.add(down, table, ids)
    return part


def _counts(table: pd.DataFrame, cells: pd.DataFrame) -> np.ndarray:
    def number(text: str) -> float | None:
        # In 1.000, the point may set off the thousands.
        return None if _THOUSANDS.fullmatch(text) else _cells.as_number(text)

    texts = cells["value"].cat
    counts = np.array(list(map(number, texts.categories)), dtype=float)[texts.codes]
    if len(wrong := cells[~((counts >= 0) & (counts == counts.round()))]):
        key, value = wrong.iloc[0]
        raise ShapeError(
            f"Row {some(table.index[wrong.index[:1]])} has {value[:60]!r} under "
            f"{key!r}, which is not a number of votes. "
            + cure(
                "Write whole numbers such as 1200, and no shares; or name the columns "
                "of counts with {label}, or a mark for no count with {missing}."
            )
        )
    if counts.sum() > MAX_ANSWERS or counts.max(initial=0) > MAX_COUNT:
        raise ValueError(
            f"It is over the limit of {MAX_COUNT:,} votes in a cell or {MAX_ANSWERS:,} "
            f"in all, with {counts.max():,.0f} under "
            f"{cells['key'].iloc[counts.argmax()]!r}. "
            + cure("If that column holds no votes, name those that do with {label}.")
        )
    return counts.astype(np.int64)


def _nested(table: pd.DataFrame, request: Request) -> Part:
    """Read a row per task, with all its answers in one cell."""
    label = _roles.nested_label(table, request)
    labels, separator = _cell_items(table, label), label.separator(table)
    rows = _exploded(table, label, labels, request)
    rows = rows.set_axis(["worker", "label"], axis=1)
    part = Part(rows, {"worker": "its keys", "label": label.name})
    if not any(isinstance(cell, dict) for cell in labels):
        rows["worker"], part.columns["worker"] = (
            constant(ANONYMOUS, len(rows)),
            ANONYMOUS,
        )

    workers = _roles.nested_workers(table, label, request)
    tasks = _roles.row_ids(table, request, "task", [label, *workers])
    questions = list(keyed_fields(table, request.question_columns))
    is_by_worker = len(tasks) == 1 and tasks[0].holds_several(table)
    if is_by_worker and not workers and request.worker != FILE:
        workers = list(map(Field, _roles.worker_columns(table, request.tool)))
    for role, fields in {
        "task": tasks,
        "question": questions,
        "worker": workers,
    }.items():
        is_list = len(fields) == 1 and fields[0].holds_several(table)
        if not (is_list or (role == "worker" and fields and not is_by_worker)):
            part.add(role, table, fields)
            continue
        ids = each(fields[0].cells(table), lambda c: _cells.items_of(c, separator))
        paired = map(_paired, table.index, labels, ids, repeat((label, fields[0])))
        items = pd.Series(
            objects(chain.from_iterable(paired)),
            table.index[rows.index],
            object,
            fields[0].name,
        )
        rows[role], part.columns[role] = as_text(items).array, fields[0].name
    return part


def _paired(row: Any, labels: Any, ids: Any, fields: tuple[Field, Field]) -> Any:
    """Give the ids that stand beside the labels of a row, one for each."""
    if isinstance(labels, dict) and not isinstance(ids, dict):
        return labels.keys()  # a list need not be in the order of the keys
    if labels and len(labels) != len(ids):
        raise ValueError(
            f"Row {some([row])} has {len(labels):,} under {fields[0].name!r} but "
            f"{len(ids):,} under {fields[1].name!r}. Give each label its id, in the "
            "same order."
        )
    return values_of(ids) if labels else ()


def _cell_items(table: pd.DataFrame, field: Field) -> list[Any]:
    """Give the list or the object in each cell, with ``w1:cat;w2:dog`` as an object."""
    separator = field.separator(table)
    cells = each(
        field.cells(table), lambda cell: _cells.items_of(cell, separator)
    ).tolist()
    several = [one for one in cells[:HEAD_ROWS] if isinstance(one, list) and one[1:]]
    for mark in ":=":
        # In classes such as animal:cat, the first part recurs when workers agree.
        n_paired = sum(len(_cells.as_pairs(cell, mark) or ()) > 1 for cell in several)
        if n_paired > 0.8 * len(several):
            paired = [_cells.as_pairs(cell, mark) for cell in cells]
            if None in paired:
                raise ValueError(
                    f"The cells under {field.name!r} hold pairs such as w1{mark}cat, "
                    f"but in row {table.index[paired.index(None)]} a name is missing "
                    "or comes twice. Correct that cell."
                )
            return paired
    return cells


def _exploded(
    table: pd.DataFrame, field: Field, cells: list[Any], request: Request
) -> pd.DataFrame:
    """Give the `key`, or the position, and the `value` of each item of the `cells`."""
    positions = np.repeat(np.arange(len(cells)), list(map(len, cells)))

    def flat(parts: Iterator[Any]) -> pd.Series:
        items = objects(chain.from_iterable(parts))
        return pd.Series(items, table.index[positions], object, field.name)

    keys = flat(c if isinstance(c, dict) else map(str, range(len(c))) for c in cells)
    values = as_labels(flat(map(values_of, cells)), request)
    return pd.DataFrame({"key": as_text(keys).array, "value": values.array}, positions)


def read_each_question(table: pd.DataFrame, request: Request) -> list[Part]:
    """Read each column of questions as if it were the only one."""
    if request.layout not in ("long", "nested"):
        raise ValueError(
            cure(
                "With {}, the columns are no questions. Name a column of questions "
                "with {question}.",
                layout=request.layout,
            )
        )
    parts, unread = [], []
    for name in (names := _question_columns(table, request)):
        try:
            found = read_parts(table, replace(request, label=(name,)))
        except _cells.SeveralValuesError:
            unread.append(name)
            if request.label or unread == names:
                raise
            continue
        for part in found:
            question = bare(name if "*" in name else part.columns["label"])
            part.rows["question"] = _cells.constant(question, len(part.rows))
        parts += found
    if unread:
        warn(f"Left out the questions {some(unread)}, whose answers are no classes.")
    return parts


def _question_columns(table: pd.DataFrame, request: Request) -> list[str]:
    tool, ids = request.tool, [n for n in request.task + request.worker if n != "@file"]
    if request.label and any(is_pattern(table, name) for name in ids):
        return list(request.label)  # each is a pattern, which pairs columns
    taken = [field.name for field in keyed_fields(table, [*ids, *request.text])]
    taken += [] if request.worker else _roles.worker_columns(table, tool)
    taken += [] if request.task else _roles.task_columns(table, tool)
    names = []
    for name in request.label:
        fields = keyed_fields(table, [name], OUTPUT) if is_pattern(table, name) else {}
        names += [field.name for field in fields if field.name not in taken] or [name]
    if not names and _roles.is_export(table, tool):
        names = _roles.label_columns(table, tool, taken)
    if not names:
        raise ShapeError(cure("Name the columns of the questions with {label}."))
    return list(dict.fromkeys(names))


def yes_or_no(rows: pd.DataFrame, request: Request) -> pd.DataFrame:
    """Turn each question whose answers tick classes into a question per class."""
    rows = rows.assign(order=np.arange(len(rows)))
    if request.question == BY_CLASS:
        groups = [("", rows)]
    else:
        groups = list(rows.groupby("question", observed=True, sort=False))
    parts, n_answers = [], 0
    for question, group in groups:
        labels = distinct(group["label"])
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
        part["question"] = categorical(which, names, None).array
        for role in part.columns.intersection(["label", "gold"]):
            texts = part[role].cat
            ticks = [text.split(TICKS) for text in texts.categories]
            table = np.array([np.isin(classes, one) for one in ticks], int)
            if role == "gold":  # where an empty cell is not known, and no "no"
                table[texts.categories == ""] = 2
            codes = table[texts.codes, which]
            part[role] = categorical(codes, ["no", "yes", ""], None).array
        parts.append(part)
    return _cells.stacked(parts or [rows]).sort_values("order", kind="stable")
