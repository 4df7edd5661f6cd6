"""Find the columns that a user did not name. Where that is in doubt, ask."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from .._utils._messages import Message, cure, some
from . import _cells, _tools
from ._cells import as_integer, as_number, column_key, to_text, unpacked, values_of
from ._columns import (
    ANY_OTHER,
    FILE,
    HEAD_ROWS,
    INPUT,
    OUTPUT,
    Field,
    NoColumnError,
    Request,
    ShapeError,
    Tool,
    find,
    find_field,
    is_pattern,
    is_unnamed,
    keyed_fields,
    matching,
    spelled_like,
    starting,
)
from ._records import is_keyed
from ._tools import CONTENT, LIKE_ID, LIKE_WORKER, REMARKS, TASK_NAMES, TRUTH

# Words that say of a column that it is neither a worker, nor a task, nor a class.
_SUMMARY = re.compile(
    r"^(n|sum|count|votes?|label|class)$|^(n|num|number)[ _]?(of|ann|vot|rat|ans|word)"
    r"|majority|consensus|aggregate|entropy|(^|[\W_])(total|fold|split)($|[\W_])",
    re.I,
)
_REMARK = re.compile(
    r"adjudicat|final|agree|comment|confidence|explanation|rationale|seconds|duration"
    r"|expected|resolved|difficulty|(^|[\W_])(batch|key|correct)($|[\W_])"
    r"|(^|[\W_])(notes?|reason|time|mean|median|average|avg|year|age|gender|length)"
    r"($|[\W_])",
    re.I,
)
_LISTS_OF_LABELS = re.compile(
    r"(^|[\W_])(label|annotation|answer|vote|rating|judge?ment|response|score)s$", re.I
)
_WORKER_IDS = re.compile(rf"_?({LIKE_WORKER.pattern})s?[\W_]*(id|name)?s?", re.I)
_OTHER_ROLES = set(map(column_key, (*TASK_NAMES, *CONTENT, *REMARKS, "id")))
_MAX_DEPTH = 6
_FEW_ROWS = 8  # fewer may fit any rule by chance


def recognised(table: pd.DataFrame, request: Request) -> Request:
    """Add the tool that wrote `table`, and the layout of JSON that allows only one."""
    request = replace(request, tool=_tools.tool_of(table, request.layout))
    if request.layout == "wide" and request.label and "*" in "".join(request.worker):
        return replace(request, layout="long")  # pairs of columns, in either
    if request.layout not in ("long", "nested") or request.worker or request.label:
        return request
    if request.tool is not ANY_OTHER or worker_columns(table, ANY_OTHER):
        return request
    if len(signed := _signed_records(table)) == 1:
        keys = _record_keys(table, signed[0])
        names = [signed[0].name, *(f"{key}s" for key in keys)]
        has_tasks = {*map(column_key, keys)} & {*map(column_key, TASK_NAMES)}
        if any(map(_LISTS_OF_LABELS.search, names)) and not has_tasks:
            return replace(request, layout="nested")
    if is_keyed(table) and not (request.task or table.attrs.get("by_column")):
        is_one_cell = (
            list(table) == ["label"] and not signed and Field("label").keys(table)
        )
        if is_one_cell or not _lists_of_labels(table):  # {task: {worker: label}}
            return replace(request, layout="wide")
    return request


def long_fields(
    table: pd.DataFrame, request: Request, is_item: bool
) -> tuple[list[Field], list[Field], dict[Field, str]]:
    """Find the task, the worker and the label, or name all that are missing at once.

    Several fields for the label are boxes, each with its class.
    """
    gaps: dict[str, list[str]] = {}
    absent: list[str] = []

    def fields(role: str, candidates: list[str]) -> dict[Field, str]:
        names = getattr(request, role) or candidates
        if names is candidates and len(names) != 1:
            gaps[role] = candidates
            return {}
        if role == "label" and len(names) == 1 and not is_pattern(table, names[0]):
            options = [f"{names[0]}.*"]  # the radio buttons of a question
            if not find_field(table, names[0], OUTPUT) and matching(
                table, options[0], OUTPUT
            ):
                names = options
        try:
            return keyed_fields(
                table, names, OUTPUT if role == "label" else INPUT + OUTPUT
            )
        except NoColumnError as error:
            absent.extend(error.names)
            return {}

    tool, tasks = request.tool, task_columns(table, request.tool)
    # In one worker's file a row is a task, so that its number or its id will do.
    has_ids = is_keyed(table) or find(table, "id") or table.shape[1] == 1
    is_own_file = request.worker == FILE and has_ids and not tasks
    if not request.task and (is_item or is_own_file):
        task = list(map(Field, _id_columns(table, tool)))
    else:
        task = list(fields("task", tasks))
    worker = (
        []
        if request.worker == FILE
        else [*fields("worker", worker_columns(table, tool))]
    )
    taken = [field.name for field in task + worker]
    labels = fields("label", [] if request.label else label_columns(table, tool, taken))
    if gaps:
        unknown = f"There is no column {some(absent)}. " if absent else ""
        raise ShapeError(unknown + _describe_gaps(table, tool, gaps))
    if absent:
        raise NoColumnError(table, absent)
    boxes = {field: name for field, name in labels.items() if field.name not in taken}
    if not boxes or set(task) & set(worker):
        raise ShapeError(
            "The task, the worker and the label need a column each, but they would "
            f"be {some([*taken, *labels.values()])}."
        )
    return task, worker, boxes


def _describe_gaps(table: pd.DataFrame, tool: Tool, gaps: dict[str, list[str]]) -> str:
    """Say of each role that no column, or that several, could have it."""
    labels = gaps.get("label", [])
    if labels and len(gaps) > 1 and not is_export(table, tool):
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
    if is_export(table, tool) and not all(are_items):
        said.append(cure("To read them all as questions, give {}.", question="@column"))
    return Message.of(said, " ")


def is_export(table: pd.DataFrame, tool: Tool) -> bool:
    """Tell whether a tool has set the questions apart from the other columns."""
    return tool is not ANY_OTHER or bool(starting(table, OUTPUT))


def worker_columns(table: pd.DataFrame, tool: Tool) -> list[str]:
    """List the columns whose name says that they have the worker of a row."""
    if sure := find(table, *tool.worker, *_tools.WORKER):
        return [sure]
    return next(
        filter(None, (spelled_like(table, *one) for one in _tools.OTHER_WORKERS)), []
    )


def task_columns(table: pd.DataFrame, tool: Tool) -> list[str]:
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


def label_columns(table: pd.DataFrame, tool: Tool, taken: Collection[str]) -> list[str]:
    """List the questions that a row may answer."""
    if list(table) == [""]:  # a plain list
        return [""]
    if own := find(table, *tool.label):
        return [own]
    own_names = (*tool.own, *tool.status, *tool.question, *tool.worker, *tool.task)
    named = spelled_like(table, *own_names, *_tools.KNOWN, *CONTENT, *REMARKS)
    claimed = {*taken, *named, *starting(table, (*INPUT, "GOLDEN:", "_"))}
    others = [
        name
        for name in table
        if name not in claimed and not is_unnamed(name) and not TRUTH.search(name)
    ]
    # MTurk's Answer.tree.oak is one option of the question Answer.tree.
    prefixed = [
        name.rpartition(".")[0] if is_radio_button(table, name) else name
        for name in starting(table, OUTPUT)
    ]
    # Appen gives each question a twin column, for the answers to test questions.
    twinned = [name for name in others if spelled_like(table, f"{name}_gold")]
    candidates = list(dict.fromkeys(prefixed)) or twinned or others
    if label := find(table, "label"):
        may_be_input = tool.bare_inputs and find(table, *tool.task)
        is_sure = not may_be_input or (find(table, "label_gold") and not twinned)
        return [label] if is_sure else [label, *candidates]
    return candidates


def is_radio_button(table: pd.DataFrame, name: str) -> bool:
    """Recognise the column that MTurk writes for each option of a question."""
    if name.count(".") < 2 or not column_key(name).startswith("answer."):
        return False
    values = {to_text(cell).lower() for cell in Field(name).sample(table)}
    return bool(values) and values <= {"true", "false"} and not name.endswith(".on")


def spread_fields(
    table: pd.DataFrame, request: Request, role: str
) -> tuple[list[Field], dict[Field, str]]:
    """Find the `role` of each row, and the columns of answers with their names."""
    named = keyed_fields(table, request.label, OUTPUT)
    ids = row_ids(table, request, role, [] if request.label == ("*",) else named)
    taken = {*ids, *keyed_fields(table, request.text + request.question_columns)}
    if not request.label:
        skipped = {*own_columns(table, request.tool)}
        skipped.update(filter(is_unnamed, table.columns[:1] if ids else []))
        columns = [n for n in starting(table, OUTPUT) or table if n not in skipped]
        named = {Field(find(table, name) or name): name for name in columns}
    if not (fields := [field for field in named if field not in taken]):
        raise ShapeError("There is no column of answers beside the ids.")
    return ids, {f: named[f] if request.layout == "counts" else f.name for f in fields}


def row_ids(
    table: pd.DataFrame, request: Request, role: str, answers: Collection[Field]
) -> list[Field]:
    """Give the fields that name each row; none, if its key or its number serves."""
    if names := getattr(request, role):
        return [] if names == FILE else list(keyed_fields(table, names))
    taken = {field.column for field in answers}
    if role == "worker":
        like = re.compile(rf"{_WORKER_IDS.pattern}|name|id|e-?mail.*", re.I)
        alike = [name for name in table if like.fullmatch(name)]
        found = worker_columns(table, request.tool) or _unique(table, alike, taken)
    else:
        found = _id_columns(table, request.tool, taken)
    if len(found) > 1:
        raise ShapeError(_describe_gaps(table, request.tool, {role: found}))
    if not (found or is_keyed(table)):
        found = _first_column_of_ids(table, request, taken)
    return list(map(Field, found))


def _id_columns(
    table: pd.DataFrame, tool: Tool, taken: Collection[str] = ()
) -> list[str]:
    """List the column, if any, that is named as the id of a row that is a task."""
    known = spelled_like(table, *tool.task, *TASK_NAMES, "id")
    known = [name for name in known if name not in taken]
    alike = [n for n in table if LIKE_ID.search(n) and not LIKE_WORKER.search(n)]
    return _unique(table, known + alike, taken) or (
        [] if is_keyed(table) else known[:1]
    )


def _first_column_of_ids(
    table: pd.DataFrame, request: Request, taken: Collection[str]
) -> list[str]:
    """List a leading column that differs in every row, and holds no answers."""
    unnamed = list(filter(is_unnamed, table.columns[:1]))  # pandas' row numbers
    skipped = {*unnamed, *own_columns(table, request.tool)}
    named = [name for name in table if name not in skipped]
    leading = [
        n for n in named[:1] if request.layout == "survey" or not LIKE_WORKER.search(n)
    ]
    for name in _unique(table, leading + spelled_like(table, *CONTENT), taken):
        texts = _texts(table, name)
        if taken:  # beside named columns, a text is no id
            are_ids = not any(re.search(r"\s|^[\[{]", text) for text in texts)
        elif request.layout == "counts":
            are_ids = None in map(as_number, texts)
        else:
            others = {*chain(*(_texts(table, n) for n in named[:100] if n != name))}
            is_apart = {*map(as_integer, texts)}.isdisjoint(map(as_integer, others))
            numbers = np.array([*map(as_number, texts)], dtype=float)
            # The first few of the ids 1, 2, 3... are also ratings.
            counts_up = len(texts) >= _FEW_ROWS and all(np.diff(numbers) > 0)
            are_ids = (
                (is_apart or counts_up) and len(named) > 2 and not any(numbers % 1 > 0)
            )
        if are_ids:
            return [name]
    return _unique(table, unnamed, taken)


def _unique(table: pd.DataFrame, names: list[str], taken: Collection[str]) -> list[str]:
    """List the first of the `names` that has a value of its own in nearly every row."""
    for name in names:
        texts = [] if name in taken else _texts(table, name)
        if len({*texts}) > 0.9 * len(texts) and 3 * len(texts) >= len(
            table[:HEAD_ROWS]
        ):
            return [name]
    return []


def _texts(table: pd.DataFrame, name: str) -> list[str]:
    find(table, name)  # which refuses a name that two columns have
    return list(filter(None, map(to_text, Field(name).sample(table[:HEAD_ROWS]))))


def own_columns(table: pd.DataFrame, tool: Tool) -> list[str]:
    """List the columns that a tool, or a form, adds to every export."""
    own = (*tool.own, *tool.status, *tool.marks, *tool.assignment, "timestamp")
    return spelled_like(table, *own)


def require_alike(cells: pd.DataFrame, layout: str) -> None:
    """Ask for the columns, unless those of the `key` and `value` cells are alike."""
    names = cells["key"].unique().tolist()
    odd = [name for name in names if _is_named_apart(name, layout)]
    if layout == "counts":
        odd = odd or _unlike_votes(cells)
    elif not odd and len({re.sub(r"\d+", "*", name) for name in names}) > 1:
        odd = _outside_series(names, layout) or _with_own_values(cells, layout)
    if odd:
        what = {"wide": "workers", "survey": "tasks", "counts": "classes"}[layout]
        raise ShapeError(
            f"The columns are not plainly alike: see {some(odd)}. Name those of the "
            f"{what} " + cure("with {label}, as a list or as a pattern with *.")
        )


def _outside_series(names: list[str], layout: str) -> list[str]:
    """List the columns that are not named as most of the others are."""
    series = {name: re.sub(r"\d+", "*", name) for name in names}
    # Workers' own ids may or may not hold a digit, and form no series.
    is_numbered = 2 * len({*series.values()}) <= len(names) + 2 or layout == "survey"
    unnumbered = [name for name in names if series[name] == name and is_numbered]
    no_workers = [name for name in names if not LIKE_WORKER.search(name)]
    for few in (unnumbered, no_workers):
        if 0 < 2 * len(few) < len(names):
            return few
    if 2 * len({*series.values()}) > len(names):
        return []
    return [n for n in names if series[n] != series[names[0]]]  # worker_1, label_1


def _with_own_values(cells: pd.DataFrame, layout: str) -> list[str]:
    spelled = _cells.respelled(cells["value"], _cells.plain_spelling)
    pairs = cells.assign(value=spelled.array).astype(object)
    is_own = pairs.groupby("value")["key"].transform("nunique") == 1
    own = pairs[is_own.to_numpy()].groupby("key")["value"].agg(["size", "nunique"])
    is_apart = 2 * own["size"] > pairs["key"].value_counts()[own.index]
    # All the workers may give a task a class that no other task has.
    is_varied = own["nunique"] > 1 if layout == "survey" else own["size"] > 2
    return own.index[is_apart & is_varied].tolist()


def _is_named_apart(name: str, layout: str) -> bool:
    if layout == "counts":  # a class may have nearly any name
        return bool(is_unnamed(name) or TRUTH.search(name) or _SUMMARY.search(name))
    if layout == "survey" and (name.count(" ") > 1 or re.search(r"[?.\d]", name)):
        return is_unnamed(name)  # the wording of a question may hold any word
    signs = (TRUTH, _SUMMARY, _REMARK)
    return (
        is_unnamed(name)
        or column_key(name) in _OTHER_ROLES
        or any(sign.search(name) for sign in signs)
    )


def _unlike_votes(cells: pd.DataFrame) -> list[str]:
    numbers = cells["value"].astype(object).map(as_number).astype(float)
    keys = cells["key"].astype(object)
    is_wrong = (~((numbers >= 0) & (numbers % 1 == 0))).groupby(keys.to_numpy()).mean()
    if is_wrong.any():  # a stray cell is reported with its row
        return is_wrong.index[is_wrong > 0.5].tolist() if len(numbers) > 2 else []
    by_key = numbers.groupby([cells.index, keys.to_numpy()]).sum()
    votes = by_key.unstack(fill_value=0).iloc[:-1]  # the last row may hold totals
    totals = votes.sum(axis=1)
    if votes.shape[1] < 3 or totals.nunique() < 2:
        return []
    rest = votes.rsub(totals, axis=0)
    spoils_totals = (rest.nunique() == 1) & ((votes.nunique() > 1).sum() > 1)
    is_id = votes.apply(lambda column: (column.diff()[1:] > 0).all())
    dwarfs = (votes.min() > 100 * rest.max()) & (rest.min() > 0)
    is_named = (votes.min() > 0) & np.array([bool(_REMARK.search(n)) for n in votes])
    is_odd = dwarfs | is_named | ((spoils_totals | is_id) & (len(votes) >= _FEW_ROWS))
    return votes.columns[is_odd].tolist()


def nested_label(table: pd.DataFrame, request: Request) -> Field:
    """Find the cell with a task's answers, and the labels inside its records."""
    fields = [*keyed_fields(table, request.label, OUTPUT)] or _lists_of_labels(table)
    if len(fields) != 1:
        raise ShapeError(
            cure("Name the one cell that has a row's answers with {label}.")
        )
    [field] = fields
    while len(field.path) < _MAX_DEPTH and (keys := _record_keys(table, field)):
        others = [
            key
            for key in keys
            if not (LIKE_WORKER.search(key) or LIKE_ID.search(key) or key in REMARKS)
        ]
        candidates = [key for key in keys if column_key(key) == "label"] or others
        if len(candidates) != 1:
            raise ShapeError(
                f"The records under {field.name!r} have the keys {some(keys)}. "
                + cure("Name that of the answers after a dot, with {label}.")
            )
        field = field.inside(*candidates)
    return field


def nested_workers(table: pd.DataFrame, label: Field, request: Request) -> list[Field]:
    """Give the field with the workers beside the labels, if there is one."""
    outer = [Field(label.column, label.path[:n]) for n in range(len(label.path))][::-1]
    if request.worker == FILE:
        return []
    if len(request.worker) > 1:
        raise ShapeError(
            cure("Name the one cell that has a row's workers with {worker}.")
        )
    for name in request.worker:
        names = (name, *(f"{field.name}.{name}" for field in outer))
        found = [*filter(None, (find_field(table, one, INPUT) for one in names))]
        return found[:1] or list(keyed_fields(table, request.worker))
    separator = label.separator(table)

    def most(field: Field) -> int:
        cells = (_cells.items_of(cell, separator) for cell in field.sample(table))
        return max(map(len, cells), default=0)

    def has_workers(field: Field) -> bool:
        is_named = _WORKER_IDS.fullmatch((field.column, *field.path)[-1])
        return (
            bool(is_named)
            and field not in (label, *outer)
            and most(field) > (most(label) > 1)
        )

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


def _signed_records(table: pd.DataFrame) -> list[Field]:
    """List the columns whose cells hold records that each name a worker."""
    fields = (Field(name) for name in table.columns.drop_duplicates(keep=False)[:100])
    head = table[:100]
    return [f for f in fields if any(map(_WORKER_IDS.fullmatch, _record_keys(head, f)))]


def _lists_of_labels(table: pd.DataFrame) -> list[Field]:
    """List the columns whose name or records say that they hold a task's answers."""
    named = [Field(name) for name in table if _LISTS_OF_LABELS.search(name)]
    fields = dict.fromkeys([*_signed_records(table), *named])
    found = [field for field in fields if not TRUTH.search(field.name)]
    return found or [Field(name) for name in spelled_like(table, "label")]
