"""Find the columns that a user did not name. Where that is in doubt, ask."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from .._utils._messages import Message, cure, some
from . import _cells, _tools
from ._cells import as_integer, as_number, column_key, to_text, unpacked, values_of
from ._columns import (
    HEAD_ROWS,
    INPUT,
    OUTPUT,
    Field,
    Names,
    find,
    find_fields,
    is_pattern,
    is_unnamed,
    require,
    require_fields,
    spelled_like,
    starting,
)
from ._files import is_keyed
from ._tools import ANY_OTHER, LIKE_ID, LIKE_WORKER, TASK_NAMES, TRUTH, Tool

LAYOUTS = ("long", "wide", "survey", "counts", "nested")
FILE = ("@file",)  # as the worker: the name of each file
BY_COLUMN, BY_CLASS = ("@column",), ("@class",)  # as the question
FEW_ROWS = 8  # fewer may fit any rule by chance

_LISTS_OF_LABELS = re.compile(
    r"(^|[\W_])(label|annotation|answer|vote|rating|judge?ment|response|score)s$", re.I
)
_WORKER_IDS = re.compile(rf"_?({LIKE_WORKER.pattern})s?[\W_]*(id|name)?s?", re.I)
_MAX_DEPTH = 6


@dataclass(frozen=True)
class Request:
    """The arguments of `read_answers`. No names for a role means "find it"."""

    layout: str = "long"
    task: Names = ()
    worker: Names = ()
    label: Names = ()
    question: Names = ()
    missing: Names = ()
    encoding: str = "utf-8"
    text: Names = ()  # the command's column of texts
    classes: Names = ()  # those that the command's scale lists
    boxes: Names = ()  # classes that could be ticked, even if nobody did
    tool: Tool = ANY_OTHER  # that wrote the file at hand, once it is recognised

    @classmethod
    def checked(cls, layout: str, encoding: str, **names: Any) -> "Request":
        """Build from a user's arguments, where `names` are single or in lists."""
        if layout not in LAYOUTS:
            raise ValueError(
                f"There is no layout {layout!r}. Choose among {', '.join(LAYOUTS)}."
            )
        try:
            "".encode(encoding)
        except (LookupError, TypeError) as error:
            raise ValueError(
                f"There is no encoding {encoding!r}. "
                + cure("Give a name such as {}.", encoding="cp1252")
            ) from error
        for role, value in names.items():
            listed = value if is_list_like(value) else [] if value is None else [value]
            names[role] = tuple(dict.fromkeys(map(to_text, listed)))
        return cls(layout=layout, encoding=encoding, **names)

    @property
    def allows_ticks(self) -> bool:
        """Whether an answer may hold several classes."""
        return self.question in (BY_COLUMN, BY_CLASS)

    @property
    def question_columns(self) -> Names:
        """The columns whose values are the questions."""
        return () if self.allows_ticks else self.question


class ShapeError(ValueError):
    """The arguments do not say how to read a table, so its columns are shown."""


def recognised(table: pd.DataFrame, request: Request) -> Request:
    """Add the tool that wrote `table`, and the layout of JSON that allows only one."""
    request = replace(request, tool=_tools.tool_of(table, request.layout))
    if request.layout == "wide" and request.label and "*" in "".join(request.worker):
        return replace(request, layout="long")  # pairs of columns, in either
    if request.layout not in ("long", "nested") or request.worker or request.label:
        return request
    if request.tool is not ANY_OTHER or _worker_columns(table, ANY_OTHER):
        return request
    if len(records := _records_with_workers(table)) == 1:
        keys = _record_keys(table, records[0])
        names = [records[0].name, *(f"{key}s" for key in keys)]
        has_tasks = {*map(column_key, keys)} & {*map(column_key, TASK_NAMES)}
        if any(map(_LISTS_OF_LABELS.search, names)) and not has_tasks:
            return replace(request, layout="nested")
    if is_keyed(table) and not (request.task or table.attrs.get("by_column")):
        is_one_cell = list(table) == ["label"] and Field("label").keys(table)
        if (is_one_cell and not records) or not _lists_of_labels(table):
            return replace(request, layout="wide")  # {task: {worker: label}}
    return request


def long_fields(
    table: pd.DataFrame, request: Request, is_item: bool
) -> tuple[list[Field], list[Field], dict[Field, str]]:
    """Find the task, the worker and the label, or name all that are missing at once.

    Several fields for the label are boxes, each with its class.
    """
    tool = request.tool
    task = request.task or _task_columns(table, tool)
    worker = request.worker or _worker_columns(table, tool)
    # In one worker's file a row is a task, so that its number or its id will do.
    has_ids = is_keyed(table) or find(table, "id") or table.shape[1] == 1
    is_by_row = is_item or (worker == FILE and has_ids and not task)
    if is_by_row:
        task = request.task or _id_columns(table, tool)
    ids = {n: find_fields(table, n, INPUT + OUTPUT) for n in (*task, *worker)}
    taken = [field.name for fields in ids.values() for field in fields]
    label = request.label or _label_columns(table, tool, taken)
    found = {"worker": worker, "label": label}
    found = found if is_by_row else {"task": task, **found}
    gaps = {r: n for r, n in found.items() if len(n) != 1 and not getattr(request, r)}
    if gaps:
        absent = [name for name in ids if not ids[name] and name not in FILE]
        absent += [name for name in request.label if not answer_fields(table, name)]
        unknown = f"There is no column {some(absent)}. " if absent else ""
        raise ShapeError(unknown + _describe_gaps(table, tool, gaps))

    tasks = list(require_fields(table, task))
    workers = [] if worker == FILE else list(require_fields(table, worker))
    labels = answer_fields(table, label[0]) if len(label) == 1 else {}
    labels = labels or require_fields(table, label, OUTPUT)
    boxes = {field: name for field, name in labels.items() if field.name not in taken}
    if not boxes or set(tasks) & set(workers):
        raise ShapeError(
            "The task, the worker and the label need a column each, but they would "
            f"be {some([*taken, *labels.values()])}."
        )
    return tasks, workers, boxes


def answer_fields(table: pd.DataFrame, name: str) -> dict[Field, str]:
    """Give the field of a question, or else those of its radio buttons."""
    for one in (name, f"{name}.*"):
        if find_fields(table, one, OUTPUT):
            return require_fields(table, [one], OUTPUT)
    return {}


def _describe_gaps(table: pd.DataFrame, tool: Tool, gaps: dict[str, Any]) -> str:
    """Say of each role that no column, or that several, could have it."""
    labels = gaps.get("label", [])
    if labels and len(gaps) > 1 and not _is_export(table, tool):
        gaps["label"] = labels = []  # any column could be
    absent = ", nor like the ".join(role for role in gaps if not gaps[role])
    said = [f"There is no column that looks like the {absent}."] if absent else []
    for role in filter(gaps.get, gaps):
        said.append(
            f"Several columns could be the {role}: {some(gaps[role])}. "
            + cure("Name one with {}.", **{role: None})
        )
    inputs = " ".join(starting(table, INPUT))
    numbers = (re.search(r"\d+", name) for name in labels)
    are_items = [bool(number and number[0] in inputs) for number in numbers]
    if any(are_items):
        said.append(
            cure("If a row has several items, pair them with * in {task} and {label}.")
        )
    if _is_export(table, tool) and not all(are_items):
        said.append(cure("To read them all as questions, give {}.", question="@column"))
    return Message.of(said, " ")


def _is_export(table: pd.DataFrame, tool: Tool) -> bool:
    """Tell whether a tool has set the questions apart from the other columns."""
    return tool is not ANY_OTHER or bool(starting(table, OUTPUT))


def _worker_columns(table: pd.DataFrame, tool: Tool) -> list[str]:
    """List the columns whose name says that they have the worker of a row."""
    if sure := find(table, *tool.worker, *_tools.WORKER):
        return [sure]
    ranks = (spelled_like(table, *names) for names in _tools.OTHER_WORKERS)
    return next(filter(None, ranks), [])


def _task_columns(table: pd.DataFrame, tool: Tool) -> list[str]:
    """List the columns whose name says that they have the task of an answer."""
    if own := find(table, *tool.task):  # elsewhere, "id" may well number the answers
        if tool is _tools.LABEL_STUDIO and _are_uploaded_ids(table):
            own = "Input.id"
        return [own, *(spelled_like(table, "task") if tool.bare_inputs else [])]
    if sure := find(table, *_tools.TASK):
        return [sure]
    inputs = [name for name in starting(table, INPUT) if not TRUTH.search(name)]
    ranks = (spelled_like(table, *names) for names in _tools.OTHER_TASKS)
    return next(filter(None, ranks), inputs)


def _are_uploaded_ids(table: pd.DataFrame) -> bool:
    """Tell whether each task came with an id, which the CSV export has as its own."""
    if "Input.id" not in table or table["Input.id"].isna().any():
        return False
    return table["Input.id"].map(str).nunique() == table["id"].nunique()


def _label_columns(table: pd.DataFrame, tool: Tool, taken: list[str]) -> list[str]:
    """List the questions that a row may answer."""
    if list(table) == [""]:  # a plain list
        return [""]
    if own := find(table, *tool.label):
        return [own]
    own_names = (*tool.own, *tool.status, *tool.question, *tool.worker, *tool.task)
    known = (*own_names, *_tools.KNOWN, *_tools.CONTENT, *_tools.REMARKS)
    claimed = {*taken, *spelled_like(table, *known)}
    claimed.update(starting(table, (*INPUT, "GOLDEN:", "_")))
    unclaimed = (name for name in table if name not in claimed)
    others = [n for n in unclaimed if not (is_unnamed(n) or TRUTH.search(n))]
    prefixed = [radio_question(table, n) or n for n in starting(table, OUTPUT)]
    # Appen gives each question a twin column, for the answers to test questions.
    twinned = [name for name in others if spelled_like(table, f"{name}_gold")]
    candidates = list(dict.fromkeys(prefixed)) or twinned or others
    if label := find(table, "label"):
        may_be_input = tool.bare_inputs and find(table, *tool.task)
        is_sure = not may_be_input or (find(table, "label_gold") and not twinned)
        return [label] if is_sure else [label, *candidates]
    return candidates


def radio_question(table: pd.DataFrame, name: str) -> str | None:
    """Give ``Answer.tree`` if ``Answer.tree.oak`` is one of MTurk's radio buttons."""
    question, _, option = name.rpartition(".")
    if name not in table or option == "on" or not re.match(r"(?i)answer\.", question):
        return None
    values = {to_text(cell).lower() for cell in Field(name).sample(table)}
    return question if values and values <= {"true", "false"} else None


def question_names(table: pd.DataFrame, request: Request) -> list[str]:
    """List the questions that `label` names, or else all those of a tool."""
    tool, named = request.tool, request.task + request.worker
    ids = [name for name in named if name not in FILE]
    if request.label and any(is_pattern(table, name) for name in ids):
        return list(request.label)  # each is a pattern, which pairs columns
    taken = [field.name for field in require_fields(table, [*ids, *request.text])]
    taken += [] if request.worker else _worker_columns(table, tool)
    taken += [] if request.task else _task_columns(table, tool)
    names = []
    for name in request.label:
        fields = find_fields(table, name, OUTPUT) if is_pattern(table, name) else {}
        names += [field.name for field in fields if field.name not in taken] or [name]
    if not names and _is_export(table, tool):
        names = _label_columns(table, tool, taken)
    if not names:
        raise ShapeError(cure("Name the columns of the questions with {label}."))
    return list(dict.fromkeys(names))


def spread_fields(
    table: pd.DataFrame, request: Request, role: str
) -> tuple[list[Field], dict[Field, str]]:
    """Find the `role` of each row, and the columns of answers with their names."""
    named = require_fields(table, request.label, OUTPUT)
    ids = _row_ids(table, request, role, [] if request.label == ("*",) else named)
    taken = {*ids, *require_fields(table, request.text + request.question_columns)}
    if not request.label:
        skipped = set(_tools.own_columns(table, request.tool))
        skipped.update(filter(is_unnamed, table.columns[:1] if ids else []))
        columns = [n for n in starting(table, OUTPUT) or table if n not in skipped]
        named = {Field(require(table, name)): name for name in columns}
    if not (fields := [field for field in named if field not in taken]):
        raise ShapeError("There is no column of answers beside the ids.")
    is_class = request.layout == "counts"
    return ids, {f: to_text(named[f] if is_class else f.name) for f in fields}


def _row_ids(
    table: pd.DataFrame, request: Request, role: str, answers: Collection[Field]
) -> list[Field]:
    """Give the fields that name each row; none, if its key or its number serves."""
    if names := getattr(request, role):
        return [] if names == FILE else list(require_fields(table, names))
    taken = {field.column for field in answers}
    if role == "worker":
        like = re.compile(rf"{_WORKER_IDS.pattern}|name|id|e-?mail.*", re.I)
        alike = [name for name in table if like.fullmatch(name) and name not in taken]
        found = _worker_columns(table, request.tool) or _first_unique(table, alike)
    else:
        found = _id_columns(table, request.tool, taken)
    if len(found) > 1:
        raise ShapeError(_describe_gaps(table, request.tool, {role: found}))
    if not (found or is_keyed(table)):
        found = _leading_ids(table, request, taken)
    return list(map(Field, found))


def _id_columns(table: pd.DataFrame, tool: Tool, taken: Collection = ()) -> list[str]:
    """List the column, if any, that is named as the id of a row that is a task."""
    known = spelled_like(table, *tool.task, *TASK_NAMES, "id")
    alike = [n for n in table if LIKE_ID.search(n) and not LIKE_WORKER.search(n)]
    unique = _first_unique(table, [name for name in known + alike if name not in taken])
    if unique or is_keyed(table):
        return unique
    return [name for name in known if name not in taken][:1]


def _leading_ids(table: pd.DataFrame, request: Request, taken: set[str]) -> list[str]:
    """List a leading column that differs in every row, and holds no answers."""
    unnamed = list(filter(is_unnamed, table.columns[:1]))  # pandas' row numbers
    skipped = {*unnamed, *_tools.own_columns(table, request.tool)}
    named = [name for name in table if name not in skipped]
    is_survey = request.layout == "survey"
    names = [name for name in named[:1] if is_survey or not LIKE_WORKER.search(name)]
    names += spelled_like(table, *_tools.CONTENT)
    for name in _first_unique(table, [name for name in names if name not in taken]):
        texts = _texts(table, name)
        numbers = np.array(list(map(as_number, texts)), dtype=float)
        if taken:  # beside named columns, a text is no id
            are_ids = not any(re.search(r"\s|^[\[{]", text) for text in texts)
        elif request.layout == "counts":
            are_ids = np.isnan(numbers).any()
        else:
            others = {*chain(*(_texts(table, n) for n in named[:100] if n != name))}
            is_apart = {*map(as_integer, texts)}.isdisjoint(map(as_integer, others))
            # The first few of the ids 1, 2, 3... are also ratings.
            counts_up = len(texts) >= FEW_ROWS and all(np.diff(numbers) > 0)
            may_be_ids = len(named) > 2 and not any(numbers % 1 > 0)
            are_ids = may_be_ids and (is_apart or counts_up)
        if are_ids:
            return [name]
    return _first_unique(table, [name for name in unnamed if name not in taken])


def _first_unique(table: pd.DataFrame, names: list[str]) -> list[str]:
    """List the first of the `names` that has a value of its own in nearly every row."""
    for name in names:
        texts = _texts(table, name)
        is_filled = 3 * len(texts) >= min(len(table), HEAD_ROWS)
        if is_filled and len(set(texts)) > 0.9 * len(texts):
            return [name]
    return []


def _texts(table: pd.DataFrame, name: str) -> list[str]:
    cells = Field(require(table, name)).sample(table[:HEAD_ROWS])
    return list(filter(None, map(to_text, cells)))


def nested_fields(
    table: pd.DataFrame, request: Request
) -> tuple[list[Field], list[Field], Field]:
    """Find the task, the workers if they are given, and the cell with the labels."""
    label = _nested_label(table, request)
    workers = [] if request.worker == FILE else _nested_workers(table, label, request)
    tasks = _row_ids(table, request, "task", [label, *workers])
    if is_list(table, tasks) and not (workers or request.worker):  # a row per worker
        workers = list(map(Field, _worker_columns(table, request.tool)))
    return tasks, workers, label


def is_list(table: pd.DataFrame, fields: Collection[Field]) -> bool:
    """Tell whether `fields` is one field, which has several values in a cell."""
    values = next(iter(fields)).sample(table) if len(fields) == 1 else []
    return any(isinstance(one, list | dict) and len(one) > 1 for one in values)


def _nested_label(table: pd.DataFrame, request: Request) -> Field:
    """Find the cell with a task's answers, and the labels inside its records."""
    fields = [*require_fields(table, request.label, OUTPUT)] or _lists_of_labels(table)
    if len(fields) != 1 or len(request.worker) > 1:
        role = "label" if len(fields) != 1 else "worker"
        raise ShapeError(
            cure(f"Name the one cell that has a row's {role}s with {{{role}}}.")
        )
    [field] = fields
    while len(field.path) < _MAX_DEPTH and (keys := _record_keys(table, field)):
        others = [k for k in keys if not (LIKE_WORKER.search(k) or LIKE_ID.search(k))]
        candidates = [key for key in keys if column_key(key) == "label"]
        candidates = candidates or [key for key in others if key not in _tools.REMARKS]
        if len(candidates) != 1:
            raise ShapeError(
                f"The records under {field.name!r} have the keys {some(keys)}. "
                + cure("Name that of the answers after a dot, with {label}.")
            )
        field = field.inside(*candidates)
    return field


def _nested_workers(table: pd.DataFrame, label: Field, request: Request) -> list[Field]:
    """Give the field with the workers beside the labels, if there is one."""
    outer = [Field(label.column, label.path[:n]) for n in range(len(label.path))][::-1]
    if request.worker:
        name = request.worker[0]  # it may be a key of the labels' own records
        names = (name, *(f"{field.name}.{name}" for field in outer))
        found = [field for one in names for field in find_fields(table, one, INPUT)]
        return found[:1] or list(require_fields(table, request.worker))
    separator = label.separator(table)

    def most_items(field: Field) -> int:
        cells = (_cells.items_of(cell, separator) for cell in field.sample(table))
        return max(map(len, cells), default=0)

    def has_workers(field: Field) -> bool:
        is_named = _WORKER_IDS.fullmatch((field.column, *field.path)[-1])
        if not is_named or field in (label, *outer):
            return False
        return most_items(field) >= (2 if most_items(label) > 1 else 1)

    near = [f.inside(k) for f in outer for k in _record_keys(table, f) or f.keys(table)]
    found = [*filter(has_workers, near)] or [*filter(has_workers, map(Field, table))]
    if len(found) > 1:
        gaps = {"worker": [field.name for field in found]}
        raise ShapeError(_describe_gaps(table, request.tool, gaps))
    return found


def _record_keys(table: pd.DataFrame, field: Field) -> list[str]:
    """List the keys of the records in a field, if each item of its cells is one."""
    cells = [cell for cell in field.sample(table) if isinstance(cell, list | dict)]
    items = [unpacked(v) for cell in cells for v in values_of(cell) if v is not None]
    if not all(isinstance(item, dict) for item in items):
        return []
    if all(len(i) > 1 and all(type(v) is bool for v in i.values()) for i in items):
        return []  # radio buttons
    return list(dict.fromkeys(str(key) for item in items for key in item))


def _records_with_workers(table: pd.DataFrame) -> list[Field]:
    """List the columns whose cells hold records that each name a worker."""
    fields = (Field(name) for name in table.columns.drop_duplicates(keep=False)[:100])
    head = table[:100]
    return [f for f in fields if any(map(_WORKER_IDS.fullmatch, _record_keys(head, f)))]


def _lists_of_labels(table: pd.DataFrame) -> list[Field]:
    """List the columns whose name or records say that they hold a task's answers."""
    named = [Field(name) for name in table if _LISTS_OF_LABELS.search(name)]
    fields = dict.fromkeys([*_records_with_workers(table), *named])
    found = [field for field in fields if not TRUTH.search(field.name)]
    return found or [Field(name) for name in spelled_like(table, "label")]
