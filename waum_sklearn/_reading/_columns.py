"""Recognise the columns of an export, by the names that labelling tools use."""

import re

from ._cells import column_key
from ._tables import Table, listed

# Ours, then those of MTurk, Toloka and CrowdFlower/Appen.
TASK = ("task", "HITId", "ASSIGNMENT:task_id", "_unit_id")
WORKER = ("worker", "WorkerId", "ASSIGNMENT:worker_id", "_worker_id")
ASSIGNMENT = ("AssignmentId", "ASSIGNMENT:assignment_id", "_id", "annotation_id")
STATUS = ("AssignmentStatus", "ASSIGNMENT:status", "_tainted")
REJECTED = ("rejected", "true")  # the values of a status that void an answer

# Common in files made by hand, where two of them leave the choice open.
OTHER_TASK = ("task_id", "item", "item_id")
_OTHER_WORKER = ("annotator", "annotator_id", "rater", "rater_id")

KNOWN = (*TASK, *WORKER, *ASSIGNMENT, *OTHER_TASK, *_OTHER_WORKER, "label")

_INPUT = ("Input.", "INPUT:")
_OUTPUT = ("Answer.", "OUTPUT:")
_LABEL_STUDIO = ("annotation_id", "lead_time")
_NEVER_LABELS = (
    *KNOWN,
    *STATUS,
    *_LABEL_STUDIO,
    *("id", "created_at", "updated_at", "agreement", "timestamp", "time", "date"),
    *("text", "image", "audio", "video", "html", "url", "comment", "notes"),
)
_TRUTH = re.compile(
    r"truth\b|gold\b|(true|gold|golden|expected)[ _]?(label|answer)", re.I
)


def find_columns(
    table: Table, task: str | None, worker: str | None, label: str | None
) -> dict[str, str]:
    """Give the column for each role. Those that the user names come first."""
    columns = {
        "worker": _worker(table) if worker is None else table.require(worker),
        "task": _task(table) if task is None else input_column(table, task),
    }
    if label is None:
        columns["label"] = _label(table, taken=list(columns.values()))
    else:
        columns["label"] = table.require(label, *(start + label for start in _OUTPUT))
    if len(set(columns.values())) < len(columns):
        raise ValueError(
            f"The task, the worker and the label need a column each, but in "
            f"{table.path} they would be {columns['task']!r}, {columns['worker']!r} "
            f"and {columns['label']!r}. Name all three."
        )
    question = columns["label"].partition(":")[2]
    optional = {
        "assignment": table.find(*ASSIGNMENT),
        "status": table.find(*STATUS),
        "gold": table.find(f"GOLDEN:{question}"),
    }
    return columns | {role: name for role, name in optional.items() if name}


def input_column(table: Table, name: str) -> str:
    """Find a column of what the workers were shown, with or without its prefix."""
    return table.require(name, *(start + name for start in _INPUT))


def _worker(table: Table) -> str:
    return table.find(*WORKER) or _only(table, "worker", _among(table, _OTHER_WORKER))


def _task(table: Table) -> str:
    if own_id := _id_beside_bare_inputs(table):
        return _only(table, "task", [own_id, *_among(table, ("task",))])
    inputs = [name for name in _starting(table, _INPUT) if not _TRUTH.search(name)]
    return table.find(*TASK) or _only(
        table, "task", _among(table, OTHER_TASK) or inputs
    )


def _label(table: Table, taken: list[str]) -> str:
    excluded = {*taken, *_among(table, _NEVER_LABELS), *_starting(table, _INPUT)}
    others = [
        name
        for name in table.names
        if name and name not in excluded and name[0] != "_" and not _TRUTH.search(name)
    ]
    # Appen gives each question a twin column, for the answers to test questions.
    twinned = [name for name in others if f"{name}_gold" in table.names]
    candidates = _starting(table, _OUTPUT) or twinned or others
    if label := table.find("label"):
        may_be_input = _id_beside_bare_inputs(table) and not table.find("label_gold")
        candidates = [label, *candidates] if may_be_input else [label]
    return _only(table, "label", candidates)


def _id_beside_bare_inputs(table: Table) -> str | None:
    """Give the task id of Appen or Label Studio, where an input may have any name."""
    # Elsewhere, "id" may well number the answers.
    return table.find("_unit_id", *(["id"] if table.find(*_LABEL_STUDIO) else []))


def _among(table: Table, names: tuple[str, ...]) -> list[str]:
    keys = set(map(column_key, names))
    return [name for name in table.names if column_key(name) in keys]


def _starting(table: Table, prefixes: tuple[str, ...]) -> list[str]:
    keys = tuple(map(column_key, prefixes))
    return [name for name in table.names if column_key(name).startswith(keys)]


def _only(table: Table, role: str, candidates: list[str]) -> str:
    if len(candidates) == 1:
        return table.require(candidates[0])
    cause = (
        f"several columns that could be the {role}: {listed(candidates)}"
        if candidates
        else f"no column that looks like the {role}, among {listed(table.names)}"
    )
    raise ValueError(
        f"{table.path} has {cause}. Name one with {role}= (--{role} in the command)."
    )
