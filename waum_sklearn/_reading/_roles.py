"""Find the columns that a user did not name. Where that is in doubt, ask."""

import re
from collections.abc import Collection
from itertools import chain

import numpy as np
import pandas as pd

from ._cells import as_integer, as_number, column_key, plain_spelling, to_text
from ._columns import (
    HEAD_ROWS,
    INPUT,
    OUTPUT,
    Field,
    Request,
    find,
    is_unnamed,
    spelled_like,
    starting,
)
from ._records import is_keyed
from ._tools import (
    CONTENT,
    KNOWN,
    LABEL_STUDIO,
    LIKE_ID,
    LIKE_WORKER,
    OTHER_TASKS,
    OTHER_WORKERS,
    REMARKS,
    TASK,
    TASK_NAMES,
    TRUTH,
    WORKER,
    Tool,
)
from ._values import unpacked, values_of

# Words that say of a column that it is neither a worker, nor a task, nor a class.
_SUMMARY = re.compile(
    r"^(n|sum|count|votes?|label|class)$|^(n|num|number)[ _]?(of|ann|vot|rat|ans|word)"
    r"|majority|consensus|aggregate|entropy|(^|[\W_])(total|fold|split)($|[\W_])",
    re.I,
)
_REMARK = re.compile(
    r"adjudicat|final|agree|comment|confidence|explanation|rationale|seconds|duration"
    r"|(^|[\W_])(notes?|reason|time|mean|median|average|avg|year|age|gender|length)"
    r"($|[\W_])",
    re.I,
)
_LISTS_OF_LABELS = re.compile(
    r"(^|[\W_])(label|annotation|answer|vote|rating|judge?ment|response|score)s$", re.I
)
_WORKER_IDS = re.compile(rf"_?({LIKE_WORKER.pattern})s?[\W_]*(id|name)?s?", re.I)
_OTHER_ROLES = set(map(column_key, (*TASK_NAMES, *CONTENT, *REMARKS, "id")))
_FEW_ROWS = 8  # fewer may fit any rule by chance


def worker_columns(table: pd.DataFrame, tool: Tool) -> list[str]:
    """List the columns whose name says that they have the worker of a row."""
    if sure := find(table, *tool.worker, *WORKER):
        return [sure]
    return next(filter(None, (spelled_like(table, *one) for one in OTHER_WORKERS)), [])


def task_columns(table: pd.DataFrame, tool: Tool) -> list[str]:
    """List the columns whose name says that they have the task of an answer."""
    if own := find(table, *tool.task):  # elsewhere, "id" may well number the answers
        if tool is LABEL_STUDIO and _are_uploaded_ids(table):
            own = "Input.id"
        return [own, *(spelled_like(table, "task") if tool.bare_inputs else [])]
    if sure := find(table, *TASK):
        return [sure]
    inputs = [name for name in starting(table, INPUT) if not TRUTH.search(name)]
    ranks = (spelled_like(table, *names) for names in OTHER_TASKS)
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
    named = spelled_like(table, *own_names, *KNOWN, *CONTENT, *REMARKS)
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


def id_columns(
    table: pd.DataFrame, tool: Tool, answers: Collection[str] = ()
) -> list[str]:
    """List the column, if any, that is named as the id of a row that is a task."""
    known = spelled_like(table, *tool.task, *TASK_NAMES, "id")
    alike = [n for n in table if LIKE_ID.search(n) and not LIKE_WORKER.search(n)]
    known = [name for name in known if name not in answers]
    return (
        _first_unique(table, [*known, *alike], answers) or known[: not is_keyed(table)]
    )


def _first_unique(
    table: pd.DataFrame, names: list[str], answers: Collection[str]
) -> list[str]:
    free = (name for name in names if name not in answers)
    return next(([name] for name in free if _is_unique(table, name)), [])


def row_ids(
    table: pd.DataFrame, tool: Tool, request: Request, answers: Collection[str]
) -> list[str]:
    """List the column, if any, that names the task or the worker of a whole row.

    Any column that differs in every row would serve, so little can go wrong here.
    """
    if request.layout == "survey":
        like = re.compile(rf"{_WORKER_IDS.pattern}|name|id|e-?mail.*", re.I)
        alike = [name for name in table if like.fullmatch(name)]
        found = worker_columns(table, tool) or _first_unique(table, alike, answers)
    else:
        found = id_columns(table, tool, answers)
    if found or is_keyed(table):
        return found

    unnamed = [name for name in table.columns[:1] if is_unnamed(name)]
    skipped = {*unnamed, *own_columns(table, tool)}
    named = [name for name in table if name not in skipped]
    for name in (*named[:1], *spelled_like(table, *CONTENT)):
        texts = _texts(table, name)
        if name in answers or not _is_unique(table, name):
            continue
        if request.layout != "survey" and LIKE_WORKER.search(name):
            continue
        if answers:  # beside named columns, a text is no id
            are_ids = not any(re.search(r"\s|^[\[{]", text) for text in texts)
        elif request.layout == "counts":
            are_ids = None in map(as_number, texts)
        else:
            others = (_texts(table, other) for other in named[:100] if other != name)
            n_shared = len(
                {*map(as_integer, texts)} & {*map(as_integer, {*chain(*others)})}
            )
            # The first few of the ids 1, 2, 3... are also ratings.
            are_ids = not n_shared or (len(texts) >= _FEW_ROWS and _count_up(texts))
        if are_ids:
            return [name]
    return _first_unique(table, unnamed, answers)


def _texts(table: pd.DataFrame, name: str) -> list[str]:
    find(table, name)  # which refuses a name that two columns have
    return list(filter(None, map(to_text, Field(name).sample(table[:HEAD_ROWS]))))


def _is_unique(table: pd.DataFrame, name: str) -> bool:
    texts = _texts(table, name)
    return len(set(texts)) > 0.9 * len(texts) and 3 * len(texts) >= len(
        table[:HEAD_ROWS]
    )


def _count_up(texts: list[str]) -> bool:
    return all(map(str.isdecimal, texts)) and all(np.diff([*map(float, texts)]) > 0)


def own_columns(table: pd.DataFrame, tool: Tool) -> list[str]:
    """List the columns that a tool, or a form, adds to every export."""
    own = (*tool.own, *tool.status, *tool.marks, *tool.assignment, "timestamp")
    return spelled_like(table, *own)


def unlike_the_others(cells: pd.DataFrame, layout: str) -> list[str]:
    """List the columns that keep the others from being plainly alike.

    `cells` has the `key`, or column, and the `value` of each filled cell.
    """
    names = cells["key"].unique().tolist()
    if odd := [name for name in names if _is_named_apart(name, layout)]:
        return odd
    if layout == "counts":
        return _unlike_votes(cells)
    series = [re.sub(r"\d+", "*", name) for name in names]
    if len(set(series)) == 1:
        return []
    unnumbered = [name for name in names if not re.search(r"\d", name)]
    if 0 < 2 * len(unnumbered) < len(names):
        return unnumbered
    if 2 * len(set(series)) <= len(names):  # as worker_1 is beside label_1
        return [n for n, one in zip(names, series, strict=True) if one != series[0]]

    spelled = cells["value"].map(lambda text: plain_spelling(as_integer(text)))
    pairs = pd.DataFrame({"key": cells["key"], "value": spelled}).astype(object)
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


def record_keys(table: pd.DataFrame, field: Field) -> list[str]:
    """List the keys of the records in a field, if each item of its cells is one."""
    cells = [cell for cell in field.sample(table) if isinstance(cell, list | dict)]
    items = [unpacked(v) for cell in cells for v in values_of(cell) if v is not None]
    if not all(isinstance(item, dict) for item in items):
        return []
    if all(len(i) > 1 and all(type(v) is bool for v in i.values()) for i in items):
        return []  # radio buttons
    return list(dict.fromkeys(str(key) for item in items for key in item))


def signed_records(table: pd.DataFrame) -> list[Field]:
    """List the columns whose cells hold records that each name a worker."""
    fields = (Field(name) for name in table.columns.drop_duplicates(keep=False)[:100])
    head = table[:100]
    return [f for f in fields if any(map(_WORKER_IDS.fullmatch, record_keys(head, f)))]


def lists_of_labels(table: pd.DataFrame) -> list[Field]:
    """List the columns whose name or records say that they hold a task's answers."""
    named = [Field(name) for name in table if _LISTS_OF_LABELS.search(name)]
    fields = dict.fromkeys([*signed_records(table), *named])
    found = [field for field in fields if not TRUTH.search(field.name)]
    return found or [Field(name) for name in spelled_like(table, "label")]


def label_key(keys: list[str]) -> str | None:
    """Give the key of a record's label: "label", or the only one that is left."""
    remarks = set(map(column_key, REMARKS))
    others = [
        key
        for key in keys
        if not (LIKE_WORKER.search(key) or LIKE_ID.search(key))
        and column_key(key) not in remarks
    ]
    candidates = [key for key in keys if column_key(key) == "label"] or others
    return candidates[0] if len(candidates) == 1 else None


def lists_of_workers(table: pd.DataFrame, label: Field) -> list[Field]:
    """List the fields that are named as workers: near `label`, or else columns."""
    near = [
        outer.inside(key)
        for outer in outer_fields(label)
        for key in dict.fromkeys([*outer.keys(table), *record_keys(table, outer)])
    ]
    for fields in (near, [Field(name) for name in table if name != label.column]):
        if found := [
            field
            for field in fields
            if _WORKER_IDS.fullmatch((field.column, *field.path)[-1])
            and not f"{label.name}.".startswith(f"{field.name}.")
        ]:
            return found
    return []


def outer_fields(field: Field) -> list[Field]:
    """List the fields that `field` is inside of, the nearest first."""
    return [Field(field.column, field.path[:n]) for n in range(len(field.path))][::-1]
