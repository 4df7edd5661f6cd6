"""Bring a table in each layout to a row per answer."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data._table import ANONYMOUS
from .._utils._messages import some, warn
from . import _roles
from ._cells import (
    TICKS,
    SeveralValuesError,
    are_missing,
    as_integer,
    as_number,
    as_text,
    categorical,
    each,
    objects,
    plain_spelling,
    printed,
    tidy_label,
    to_text,
)
from ._columns import (
    BY_CLASS,
    BY_COLUMN,
    FILE,
    HEAD_ROWS,
    INPUT,
    OUTPUT,
    Field,
    Names,
    NoColumnError,
    Request,
    ShapeError,
    bare,
    find,
    find_field,
    is_pattern,
    is_unnamed,
    listed,
    matching,
    named_fields,
    require_field,
    starting,
)
from ._records import is_keyed
from ._tools import ANY_OTHER, Tool, tool_of
from ._values import as_pairs, items_of, unpacked, unwrapped, values_of

MAX_ANSWERS = 50_000_000  # of those that are made from counts or from ticks
MAX_COUNT = 1_000_000

_MAX_DEPTH = 6
_BOXES = {
    **dict.fromkeys(["1", "true", "x", "y", "yes", "on", "checked", "✓", "✔"], True),
    **dict.fromkeys(["0", "false", "-", "n", "no", "off", "unchecked"], False),
}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")


class Part(NamedTuple):
    """The answers to one question, or about one item of each row."""

    answers: pd.DataFrame  # `label` and perhaps other roles, by position of the row
    shared: dict[str, list[Field]]  # by role, what a row's answers have in common
    sources: dict[str, str]  # in words, where the other roles are from


def evident_layout(table: pd.DataFrame, tool: Tool, request: Request) -> Request:
    """Give JSON that allows one reading the layout that it has."""
    if request.layout == "wide" and request.label and "*" in "".join(request.worker):
        return replace(request, layout="long")  # pairs of columns, in either
    if request.layout not in ("long", "nested") or request.worker or request.label:
        return request
    if tool is not ANY_OTHER or _roles.worker_columns(table, tool):
        return request
    if len(_roles.signed_records(table)) == 1:
        return replace(request, layout="nested")
    if is_keyed(table) and not (request.task or table.attrs.get("by_column")):
        fields = [Field(name) for name in table]
        if list(table) == ["label"]:
            is_by_worker = bool(fields[0].keys(table))
        else:
            is_by_worker = not _roles.lists_of_labels(table)
        if is_by_worker:  # {task: {worker: label}}
            return replace(request, layout="wide")
    return request


def read_parts(table: pd.DataFrame, tool: Tool, request: Request) -> Iterator[Part]:
    """Read each question, and each item that a row has."""
    read = _LAYOUTS[request.layout]
    if request.question != BY_COLUMN:
        yield from (read(table, tool, item) for item in _items(table, request))
        return
    if request.layout not in ("long", "nested"):
        raise ValueError(
            f'With layout="{request.layout}", the columns are no questions. Name a '
            "column of questions with question=."
        )
    unread: list[str] = []
    for name in (names := _questions(table, tool, request)):
        try:
            items = _items(table, replace(request, label=(name,)))
            parts = [read(table, tool, item) for item in items]
        except SeveralValuesError:
            if request.label or len(unread) + 1 == len(names):
                raise
            unread.append(name)
            continue
        for part in parts:
            question = bare(name if "*" in name else part.sources["label"])
            texts = _constant(question, part.answers.index)
            yield part._replace(answers=part.answers.assign(question=texts))
    if unread:
        warn(f"Left out the questions {some(unread)}, whose answers are no classes.")


def _questions(table: pd.DataFrame, tool: Tool, request: Request) -> list[str]:
    if any(is_pattern(table, name) for name in request.task + request.worker):
        return list(request.label)  # each is a pattern, which pairs columns
    ids = [name for name in request.task + request.worker if name != FILE[0]]
    taken = [f.name for f in named_fields(table, (*ids, *request.text), INPUT + OUTPUT)]
    if not request.label:
        if tool is ANY_OTHER and not starting(table, OUTPUT):
            raise ShapeError("Name the columns of the questions with label=.")
        return _roles.label_columns(table, tool, taken) or ["label"]
    found = (
        [field.name for field in named_fields(table, (name,), OUTPUT)]
        if is_pattern(table, name)
        else [name]
        for name in request.label
    )
    taken += _roles.worker_columns(table, tool) if not request.worker else []
    taken += _roles.task_columns(table, tool) if not request.task else []
    return [n for n in dict.fromkeys(chain.from_iterable(found)) if n not in taken]


def _items(table: pd.DataFrame, request: Request) -> list[Request]:
    """Give a request for each text that ``*`` stands for in both ids and labels."""
    patterns = [n for n in request.task + request.worker if is_pattern(table, n)]
    is_paired = patterns and len(request.label) == 1 and "*" in request.label[0]
    if not is_paired or request.layout != "long":
        return [request]
    if not (stars := list(matching(table, patterns[0], INPUT + OUTPUT))):
        raise NoColumnError(table, patterns[:1])

    def item(star: str) -> Request:
        def filled(names: Names) -> Names:
            return tuple(name.replace("*", star, 1) for name in names)

        roles = ("task", "worker", "label", "question", "text")
        changes: dict[str, Any] = {r: filled(getattr(request, r)) for r in roles}
        return replace(request, **changes)

    def labels(name: str) -> list[Field]:
        field = find_field(table, name, OUTPUT)
        return [field] if field else [*matching(table, f"{name}.*", OUTPUT).values()]

    items = [one for one in map(item, stars) if labels(one.label[0])]
    if not items:
        raise ShapeError(
            f"No column {request.label[0]!r} goes with a column {patterns[0]!r}, where "
            f"* is {some(stars)}. Give patterns in which * stands for the same text."
        )
    used = {field for one in items for field in labels(one.label[0])}
    used.update(matching(table, patterns[0], INPUT + OUTPUT).values())
    answers = matching(table, request.label[0], OUTPUT).values()
    if alone := [field.name for field in answers if field not in used]:
        warn(
            f"Left out the columns {some(alone)} of {table.attrs['path']}, since no "
            f"column {patterns[0]!r} goes with them. If they hold answers, read them "
            "apart."
        )
    return [replace(one, is_item=True) for one in items]


def _long(table: pd.DataFrame, tool: Tool, request: Request) -> Part:
    """Read a row per answer."""
    roles = _long_roles(table, tool, request)
    boxes = dict(roles.pop("label"))
    shared = {role: list(fields) for role, fields in roles.items()}
    taken = [field.name for field in shared["task"] + shared["worker"]]
    [first, *others] = boxes
    if first.name in taken or set(shared["task"]) & set(shared["worker"]):
        raise ShapeError(
            "The task, the worker and the label need a column each, but they would "
            f"be {some([*taken, first.name])}."
        )
    if others:
        labels = _ticked(table, boxes, request)
        question = first.name.removesuffix(f".{boxes[first]}")
        name = question if question != first.name else ", ".join(request.label)
    else:
        cells, name = first.cells(table), first.name
        labels = spell_labels(cells, tool, request).reset_index(drop=True)
        labels = labels[cells.notna().to_numpy()] if tool.omits_unasked else labels
        _doubt_one_button(table, first, request)
    return Part(labels.to_frame("label"), shared, {"label": name})


def _long_roles(
    table: pd.DataFrame, tool: Tool, request: Request
) -> dict[str, dict[Field, str]]:
    """Find the fields of each role, or name all that are missing at once."""
    found: dict[str, dict[Field, str]] = {"task": {}, "worker": {}}
    gaps, misspelt = {}, []
    for role in ("task", "worker", "label"):
        taken = [field.name for fields in found.values() for field in fields]
        if not (names := getattr(request, role)):
            if role == "task":
                names = _roles.task_columns(table, tool)
                # In one worker's file a row is a task, so its number or id will do.
                has_ids = is_keyed(table) or find(table, "id") or table.shape[1] == 1
                is_own_file = request.worker == FILE and has_ids and not names
                if request.is_item or is_own_file:
                    ids = _roles.id_columns(table, tool)
                    found[role] = dict.fromkeys(map(Field, ids), "")
                    continue
            elif role == "worker":
                names = _roles.worker_columns(table, tool)
            else:
                names = _roles.label_columns(table, tool, taken)
            if len(names) != 1:
                gaps[role] = names
                continue
        try:
            if role == "label":
                found[role] = _label_fields(table, tuple(names), taken)
            elif names != FILE:
                fields = named_fields(table, tuple(names), INPUT + OUTPUT)
                found[role] = dict.fromkeys(fields, "")
        except NoColumnError as error:
            misspelt += error.names
    if gaps:
        unknown = f"There is no column {listed(misspelt)}. " if misspelt else ""
        raise ShapeError(unknown + _describe_gaps(table, gaps))
    if misspelt:
        raise NoColumnError(table, misspelt)
    return found


def _describe_gaps(table: pd.DataFrame, gaps: dict[str, list[str]]) -> str:
    """Say of each role that no column, or that several, could have it."""
    labels = gaps.get("label", [])
    is_export = tool_of(table, "long") is not ANY_OTHER or starting(table, OUTPUT)
    if labels and len(gaps) > 1 and not is_export:
        gaps["label"] = labels = []  # any column could be
    absent = ", nor like the ".join(role for role in gaps if not gaps[role])
    said = [f"There is no column that looks like the {absent}."] if absent else []
    for role in filter(gaps.get, gaps):
        said.append(
            f"Several columns could be the {role}: {some(gaps[role])}. Name one with "
            f"{role}=."
        )
    inputs = " ".join(starting(table, INPUT))
    numbers = (re.search(r"\d+", name) for name in labels)
    are_items = [bool(number and number[0] in inputs) for number in numbers]
    if any(are_items):
        said.append("If a row has several items, pair them with * in task= and label=.")
    if is_export and not all(are_items):
        said.append('To read them all as questions, give question="@column".')
    return " ".join(said)


def _label_fields(
    table: pd.DataFrame, names: Names, taken: list[str]
) -> dict[Field, str]:
    """Give the field that has the label, or the boxes with their classes."""
    [name, *others] = names
    if not others and not is_pattern(table, name):
        if field := find_field(table, name, OUTPUT):
            return {field: name}
        if matching(table, f"{name}.*", OUTPUT):  # the options of a question
            names = (f"{name}.*",)
    return _keyed_fields(table, names, taken, by_star=True)


def _keyed_fields(
    table: pd.DataFrame, names: Names, taken: Collection[str], by_star: bool
) -> dict[Field, str]:
    """Give the named fields under their names or, with `by_star`, their classes."""
    fields: dict[Field, str] = {}
    for name in names:
        found = matching(table, name, OUTPUT) if is_pattern(table, name) else {}
        for star, field in found.items():
            if field.name not in taken:
                fields[field] = to_text(star) if by_star and star else field.name
        if not found:
            field = require_field(table, name, OUTPUT)
            is_prefixed = len(field.name) > len(name) and by_star
            fields[field] = name if is_prefixed else field.name
    if not fields:
        raise ShapeError(f"{listed(list(names))} matches no column of answers.")
    return fields


def spell_labels(cells: pd.Series, tool: Tool, request: Request) -> pd.Series:
    """Spell each answer as text. Where it may tick several classes, join them."""
    if not request.allows_ticks:
        try:
            return as_text(cells)
        except SeveralValuesError as error:
            raise ValueError(
                f"{error} If an answer may tick several classes, give "
                'question="@class". To pick one value, name its key or its position '
                "after a dot in label=."
            ) from None
    joint = tool.joint or ("|" if request.question == BY_CLASS else TICKS)

    def joined(cell: Any) -> Any:
        value = unwrapped(unpacked(cell))
        items = value.split(joint) if isinstance(value, str) else value
        if not isinstance(items, list):
            return value
        if any(isinstance(one, list | dict) for one in map(unwrapped, items)):
            return value
        classes = {tidy_label(to_text(unwrapped(i))) for i in items if i is not None}
        return TICKS.join(sorted(classes - {""}))

    return as_text(each(cells, joined))


def _ticked(
    table: pd.DataFrame, boxes: dict[Field, str], request: Request
) -> pd.Series:
    """Give the class, or the joined classes, whose box each row ticks."""
    cells = _melted(table, boxes, as_text)
    is_missing = are_missing(cells["value"], request.missing)
    if request.allows_ticks and is_missing.any():
        raise ValueError(
            "Some boxes are marked as missing, so that not ticked is not always no. "
            'Read each box as a question, with question="@column".'
        )
    cells = cells[~is_missing]
    marks = [
        _BOXES.get(plain_spelling(as_integer(t))) for t in cells["value"].cat.categories
    ]
    mark = objects(marks)[cells["value"].cat.codes]
    # Survey tools write the class as its tick, and nothing for no tick.
    is_own_name = cells["value"].to_numpy() == cells["key"].to_numpy()
    is_ticked = mark.astype(bool) | (is_own_name & (is_own_name.all() | pd.isna(mark)))
    if len(other := cells[pd.isna(mark) & ~is_own_name]):
        raise ShapeError(
            f"Several label columns are boxes to tick, but row "
            f"{some(table.index[other.index[:1]])} has {some(other['value'].iloc[:1])} "
            f"for {other['key'].iloc[0]!r}. Write 1 for a tick, and 0 or nothing for "
            'none. If the columns are questions, give question="@column".'
        )
    ticked = cells["key"][is_ticked]
    if len(again := ticked.index[ticked.index.duplicated()]):
        if not request.allows_ticks:
            raise ValueError(
                f"Rows {some(table.index[again.unique()])} tick several boxes, such as "
                f"{some(ticked.loc[again[0]].tolist())}. To read each as a question of "
                'yes or no, give question="@class".'
            )
        ticked = ticked.astype(object).groupby(level=0).agg(TICKS.join)
    return as_text(ticked.astype(object).reindex(range(len(table))))


def _doubt_one_button(table: pd.DataFrame, label: Field, request: Request) -> None:
    if request.allows_ticks or not _roles.is_radio_button(table, label.name):
        return
    question = label.name.rpartition(".")[0]
    options = _keyed_fields(table, (f"{question}.*",), [], by_star=True)
    cells = _melted(table[:HEAD_ROWS], options, as_text)
    # Boxes, of which several may be ticked, are rightly read one at a time.
    if len(options) > 1 and cells.index[cells["value"].str.lower() == "true"].is_unique:
        warn(
            f"{label.name!r} says only whether one of the radio buttons of "
            f"{question!r} was chosen. To read which one was, give "
            f"{Request(label=(question,))}."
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
    keys = categorical(columns, fields.values(), rows)
    cells = pd.DataFrame({"key": keys.array, "value": spell(values).array}, rows)
    return cells if with_empty else cells[cells["value"] != ""]


def _spread(table: pd.DataFrame, tool: Tool, request: Request) -> Part:
    """Read a column for each worker, each task or each class."""
    layout = request.layout
    row_role, column_role = (
        ("worker", "task") if layout == "survey" else ("task", "worker")
    )
    what = {"wide": "workers", "survey": "tasks", "counts": "classes"}[layout]
    if getattr(request, column_role) or (request.text and layout == "survey"):
        given = f"{column_role}=" if getattr(request, column_role) else "A text"
        raise ValueError(
            f'{given} has no use with layout="{layout}", where the columns are the '
            f"{what}. Leave it out, and name those columns with label=."
        )
    is_open = request.label in ((), ("*",))
    named = {} if is_open else _keyed_fields(table, request.label, [], False)
    ids = _row_ids(table, tool, request, row_role, named)
    others = named_fields(table, request.text + request.question_columns, INPUT)
    taken = [field.name for field in ids + others]
    if request.label:
        fields = _keyed_fields(table, request.label, taken, layout == "counts")
    else:
        skipped = {*taken, *_roles.own_columns(table, tool)}
        skipped.update(filter(is_unnamed, table.columns[:1] if ids else []))
        columns = [n for n in starting(table, OUTPUT) or table if n not in skipped]
        fields = {Field(find(table, name) or name): name for name in columns}
    if twice := [field.name for field in fields if field in ids]:
        raise ShapeError(f"The column {twice[0]!r} would hold both ids and answers.")
    if not fields:
        raise ShapeError(f"There is no column for the {what}.")

    [first, *rest] = fields
    if not rest and _is_one_cell(table, first, request):
        cells = _exploded(table, first, _cell_items(table, first), tool, request)
        cells = cells[cells["value"] != ""]
    else:
        if not request.label:
            _require_alike(table, fields, request, what)
        has_ticks = request.question == BY_CLASS
        cells = _melted(
            table, fields, lambda c: spell_labels(c, tool, request), has_ticks
        )
        if has_ticks and (n_empty := (cells["value"] == "").sum()):
            warn(
                f"The {n_empty:,} empty cells of {table.attrs['path']} count as "
                "answers that tick nothing. Where a worker did not see a task, write a "
                "mark, and name it with missing=."
            )
    source = ", ".join(request.label) or some([field.name for field in fields])
    if layout != "counts":
        answers = cells.set_axis([column_role, "label"], axis=1)
        return Part(
            answers, {row_role: ids}, {column_role: "the columns", "label": source}
        )
    cells = cells[~are_missing(cells["value"], request.missing)]
    labels = cells["key"].repeat(_counts(table, cells))
    answers = labels.to_frame("label").assign(worker=_constant(ANONYMOUS, labels.index))
    return Part(answers, {"task": ids}, {"worker": ANONYMOUS, "label": source})


def _is_one_cell(table: pd.DataFrame, field: Field, request: Request) -> bool:
    """Tell whether the keys inside a field stand for what columns otherwise do."""
    cells = _cell_items(table[:HEAD_ROWS], field)
    is_list = bool(request.label) and field.holds_several(table)
    return is_list or any(isinstance(one, dict) for one in cells)


def _row_ids(
    table: pd.DataFrame,
    tool: Tool,
    request: Request,
    role: str,
    answers: Collection[Field],
) -> list[Field]:
    """Give the fields that name each row; none, if its key or its number serves."""
    if names := getattr(request, role):
        return [] if names == FILE else named_fields(table, names, INPUT + OUTPUT)
    columns = _roles.row_ids(table, tool, request, {field.column for field in answers})
    if len(columns) > 1:
        raise ShapeError(_describe_gaps(table, {role: columns}))
    return list(map(Field, columns))


def _require_alike(
    table: pd.DataFrame, fields: dict[Field, str], request: Request, what: str
) -> None:
    head = _melted(table[:HEAD_ROWS], fields, lambda c: as_text(each(c, printed)))
    head = head[~are_missing(head["value"], request.missing)]
    if odd := _roles.unlike_the_others(head, request.layout):
        raise ShapeError(
            f"The columns are not plainly alike: see {some(odd)}. Name those of the "
            f"{what} with label=, as a list or as a pattern with *."
        )


def _counts(table: pd.DataFrame, cells: pd.DataFrame) -> np.ndarray:
    # In 1.000, the point may set off the thousands.
    texts = cells["value"].cat
    numbers = [
        None if _THOUSANDS.fullmatch(t) else as_number(t) for t in texts.categories
    ]
    counts = np.array(numbers, dtype=float)[texts.codes]
    if len(wrong := cells[~((counts >= 0) & (counts == counts.round()))]):
        key, value = wrong.iloc[0]
        raise ShapeError(
            f"Row {some(table.index[wrong.index[:1]])} has {value[:60]!r} under "
            f"{key!r}, which is not a number of votes. Write whole numbers such as "
            "1200, and no shares; or name the columns of counts with label=, or a mark "
            "for no count with missing=."
        )
    if counts.sum() > MAX_ANSWERS or counts.max(initial=0) > MAX_COUNT:
        raise ValueError(
            f"It is over the limit of {MAX_COUNT:,} votes in a cell or {MAX_ANSWERS:,} "
            f"in all, with {counts.max():,.0f} under "
            f"{cells['key'].iloc[counts.argmax()]!r}. If that column holds no votes, "
            "name those that do with label=."
        )
    return counts.astype(np.int64)


def _nested(table: pd.DataFrame, tool: Tool, request: Request) -> Part:
    """Read a row per task, with all its answers in one cell."""
    label = _nested_label(table, request)
    labels = _cell_items(table, label)
    has_keys = any(isinstance(cell, dict) for cell in labels)
    answers = _exploded(table, label, labels, tool, request)
    answers = answers.set_axis(["worker", "label"], axis=1)
    if not has_keys:
        answers["worker"] = _constant(ANONYMOUS, answers.index)
    sources = {"worker": "its keys" if has_keys else ANONYMOUS, "label": label.name}

    workers = _nested_workers(table, label, request)
    shared = {"task": _row_ids(table, tool, request, "task", [label, *workers])}
    shared["question"] = named_fields(table, request.question_columns, INPUT)
    beside = {"worker": workers[0]} if workers else {}
    for role, fields in list(shared.items()):
        if len(fields) == 1 and fields[0].holds_several(table):  # each answer has one
            beside[role] = shared.pop(role)[0]
    if workers and "task" in beside and not workers[0].holds_several(table):
        shared["worker"] = [beside.pop("worker")]
        del answers["worker"]
    for role, field in beside.items():
        ids = _cell_items(table, field, _separator(table, label), as_objects=False)
        paired = map(_paired, table.index, labels, ids, repeat((label, field)))
        items = objects(chain.from_iterable(paired))
        rows = table.index[answers.index]
        answers[role] = as_text(pd.Series(items, rows, object, field.name)).array
        sources[role] = field.name
    return Part(answers, shared, sources)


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


def _nested_label(table: pd.DataFrame, request: Request) -> Field:
    fields = named_fields(table, request.label, OUTPUT) or _roles.lists_of_labels(table)
    if len(fields) != 1:
        raise ShapeError(
            'With layout="nested", one cell of each row has the answers. Name it with '
            "label=."
        )
    [field] = fields
    # Go from records to their labels, for as long as there is one way.
    while len(field.path) < _MAX_DEPTH and (keys := _roles.record_keys(table, field)):
        if (key := _roles.label_key(keys)) is None:
            raise ShapeError(
                f"The records under {field.name!r} have the keys {some(keys)}. Name "
                "that of the answers after a dot, with label=."
            )
        field = field.inside(key)
    return field


def _nested_workers(table: pd.DataFrame, label: Field, request: Request) -> list[Field]:
    """Give the field with the workers beside the labels, if there is one."""
    if request.worker == FILE:
        return []
    found = []
    for name in request.worker:
        names = (name, *(f"{f.name}.{name}" for f in _roles.outer_fields(label)))
        fields = filter(None, (find_field(table, one, INPUT) for one in names))
        found.append(next(fields, None) or require_field(table, name))
    if not found:
        head, mark = table[:HEAD_ROWS], _separator(table, label)

        def most(field: Field) -> int:
            return max(map(len, _cell_items(head, field, mark, as_objects=False)))

        named = _roles.lists_of_workers(table, label)
        found = [field for field in named if most(field) > 1 or most(label) == 1]
    if len(found) > 1:
        raise ShapeError(_describe_gaps(table, {"worker": [f.name for f in found]}))
    return found


def _separator(table: pd.DataFrame, field: Field) -> str:
    """Give the mark that joins the items in the text of a field."""
    texts = "".join(cell for cell in field.sample(table) if isinstance(cell, str))
    return next((mark for mark in ",;|" if mark in texts), ",")


def _cell_items(
    table: pd.DataFrame, field: Field, separator: str = "", as_objects: bool = True
) -> list[Any]:
    """Give the list or the object in each cell, with ``w1:cat;w2:dog`` as an object."""
    separator = separator or _separator(table, field)
    cells = each(field.cells(table), lambda cell: items_of(cell, separator)).tolist()
    several = [one for one in cells[:HEAD_ROWS] if isinstance(one, list) and one[1:]]
    for mark in ":=" if as_objects else "":
        # In classes such as animal:cat, the first part recurs when workers agree.
        n_paired = sum(len(as_pairs(cell, mark) or ()) > 1 for cell in several)
        if n_paired > 0.8 * len(several):
            paired = [as_pairs(cell, mark) for cell in cells]
            if None in paired:
                raise ValueError(
                    f"The cells under {field.name!r} hold pairs such as w1{mark}cat, "
                    f"but in row {table.index[paired.index(None)]} a name is missing "
                    "or comes twice. Correct that cell."
                )
            return paired
    return cells


def _exploded(
    table: pd.DataFrame, field: Field, cells: list[Any], tool: Tool, request: Request
) -> pd.DataFrame:
    """Give the `key`, or the position, and the `value` of each item of the `cells`."""
    positions = np.repeat(np.arange(len(cells)), list(map(len, cells)))

    def flat(parts: Iterator[Any]) -> pd.Series:
        items = objects(chain.from_iterable(parts))
        return pd.Series(items, table.index[positions], object, field.name)

    keys = flat(c if isinstance(c, dict) else map(str, range(len(c))) for c in cells)
    values = spell_labels(flat(map(values_of, cells)), tool, request)
    return pd.DataFrame({"key": as_text(keys).array, "value": values.array}, positions)


def _constant(text: str, index: pd.Index) -> pd.Categorical:
    return categorical(np.zeros(len(index), int), [text], index).array


_LAYOUTS = {
    "long": _long,
    "wide": _spread,
    "survey": _spread,
    "counts": _spread,
    "nested": _nested,
}
