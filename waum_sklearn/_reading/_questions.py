"""Read several questions per task, and several ticks per answer."""

from dataclasses import replace

import numpy as np
import pandas as pd

from .._utils._messages import cure, some, warn
from . import _cells, _roles
from ._cells import TICKS, categorical, distinct
from ._columns import (
    BY_CLASS,
    OUTPUT,
    Request,
    ShapeError,
    bare,
    is_pattern,
    keyed_fields,
)
from ._layouts import MAX_ANSWERS, Part, read_parts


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
        classes = sorted({one for label in labels for one in label.split(TICKS)} - {""})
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
