"""Take a last look at the answers, for signs that they are not a crowd's."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._data._missing import like_missing
from .._data._table import ANONYMOUS, COLUMNS
from .._utils._messages import Message, cure, some, warn
from ._cells import PACKED, SPREADSHEET_ERRORS, column_key, distinct, look_alikes
from ._columns import FILE, Request, bare
from ._tools import LABEL_STUDIO, LIKE_WORKER, MTURK

ROW_NUMBERS = "row numbers"

_FEW_ANSWERS = 4  # fewer have no shape to judge
_MANY_REPEATS = 1 / 3
_LIKE_TASK = re.compile(
    r"(q|task|item|img|image|doc|question|sent\w*)[\W_]?\d+|.+\.(jpe?g|png|wav|mp.)|.+\?$",
    re.I,
)


class Origin(NamedTuple):
    """How the answers of one file were read."""

    path: str
    request: Request  # with its tool and its layout
    columns: dict[str, str]  # where each role is from
    inputs: dict[str, str]  # the file's name for each column of what workers were shown


def common_inputs(origins: list[Origin]) -> list[str]:
    """List the columns of what workers were shown that all the files have."""
    return [key for key in origins[0].inputs if all(key in o.inputs for o in origins)]


def check_items(rows: pd.DataFrame, origins: list[Origin], request: Request) -> None:
    """Notice several items under one id, and one item under several."""
    tool, keys = origins[0].request.tool, common_inputs(origins)
    if not keys or (len(origins) == 1 and tool is not MTURK):
        return
    shown = rows.groupby(keys, observed=True).ngroup().to_numpy()
    rows = rows[["task", "file"]].assign(shown=shown)[rows["task"] != ""]
    names = tuple(origins[0].inputs[key] for key in keys)
    advice = cure("To match the tasks by what was shown, give {}.", task=names)
    if len(
        tasks := _with_several(rows.drop_duplicates(["task", "file"]), "task", "shown")
    ):
        cause = f"The ids {some(tasks)} stand for different items in different files"
        # A few may be texts that were corrected between two exports.
        n_shared = len(_with_several(rows, "task", "file"))
        if not request.task and 2 * len(tasks) > n_shared:
            raise ValueError(f"{cause}, as when each file numbers its own. " + advice)
        warn(f"{cause}, whose answers were pooled. " + advice)
    # MTurk gives an item a new id each time, and so does each install of Label Studio.
    if request.task or tool not in (MTURK, LABEL_STUDIO) or not shown.any():
        return
    if len(again := _with_several(rows, "shown", "task")):
        ids = distinct(rows["task"][rows["shown"] == again[0]])
        warn(
            f"{len(again):,} items have the same inputs under several ids, such as "
            f"{some(ids)}, and count as several tasks. They may have been sent out "
            "again. " + advice
        )


def check_one_question(rows: pd.DataFrame, origin: Origin) -> None:
    """Refuse to pool the answers to different questions about a task."""
    asked = rows[rows["asked"] != ""]
    if len(tasks := _with_several(asked, "task", "asked")):
        column = origin.columns.get("asked", "question")
        raise ValueError(
            f"The tasks {some(tasks)} have answers to several questions, under "
            f"{column!r}. "
            + cure(
                "To keep them apart, give {}, or list it in {task}.", question=column
            )
        )


def _with_several(rows: pd.DataFrame, key: str, column: str) -> list:
    """List the values of `key` that go with more than one value of `column`."""
    keys = rows[[key, column]].drop_duplicates()[key]
    return keys[keys.duplicated()].unique().tolist()


def last_look(
    rows: pd.DataFrame, origins: list[Origin], request: Request
) -> Iterator[str]:
    """Say what suggests that columns were taken for the wrong things, or are faulty."""
    names = tasks, workers, classes = [distinct(rows[role]) for role in COLUMNS]
    if len(rows) >= _FEW_ANSWERS:
        signs = list(_about_size(rows, tasks, classes))
        if workers != [ANONYMOUS]:
            signs[:0] = _about_workers(rows, workers, classes, origins[0])
        if origins[0].request.layout != "long":
            signs += _about_layout(rows, tasks, workers, classes, origins[0])
        if signs:
            yield Message.of(signs, " ")
    for role, texts in zip(COLUMNS, names, strict=True):
        yield from _about_spelling(role, texts)
    yield from _about_classes(classes, request)
    yield from _about_files(rows, origins, request)


def _about_workers(
    rows: pd.DataFrame, workers: list[str], classes: list[str], origin: Origin
) -> Iterator[str]:
    if len(workers) == 1:
        advice = (
            "Give each worker's file a name of its own, and read them together."
            if origin.request.worker == FILE
            else cure(
                "If the workers are in another column, name it with {worker}; if each "
                "has a file, read them together with {}.",
                worker="@file",
            )
        )
        yield f"Every answer is from one worker, {some(workers)}. " + advice
        return
    # Numbers are common both as ids and as classes.
    named = [name for name in {*workers} & {*classes} if re.search(r"[^-\d.]", name)]
    if 2 * len(named) >= len(workers):
        yield (
            f"The workers are named like the labels: {some(sorted(named))}. "
            + cure("If each worker has a column, say so with {layout}.")
        )
    key = rows.columns.intersection(["task", "worker", "question"])
    repeats = rows.duplicated(key) & (rows["worker"] != ANONYMOUS)
    if repeats.mean() > _MANY_REPEATS:
        task, worker = rows.loc[repeats, ["task", "worker"]].iloc[0]
        yield (
            f"In {repeats.sum():,} of the {len(rows):,} answers, a worker answers a "
            f"task again, as {worker[:60]!r} does {task[:60]!r}. All of them count. If "
            f"{origin.columns['task']!r} alone does not tell the tasks apart, "
            + cure(
                "list the columns that do with {task}, or name one of questions with "
                "{question}."
            )
        )


def _about_size(
    rows: pd.DataFrame, tasks: list[str], classes: list[str]
) -> Iterator[str]:
    if len(tasks) == 1:
        yield (
            f"Every answer is about one task, {some(tasks)}. "
            + cure("If the tasks are in another column, name it with {task}.")
        )
    if len(tasks) == len(rows):
        yield (
            "No task was answered twice. "
            + cure(
                "If the ids number the answers, name the column of the tasks with "
                "{task}; if a row holds several answers, give its {layout}."
            )
        )
    if "question" in rows:
        sizes = rows.groupby("question", observed=True)["label"].agg(
            ["size", "nunique"]
        )
        if len(free := sizes.index[sizes["nunique"] > (sizes["size"] // 2).clip(20)]):
            yield (
                f"Most answers to {some(free)} are given only once. "
                + cure("If they are free text, name the other questions with {label}.")
            )
    elif len(classes) > max(20, len(rows) // 2):
        yield (
            f"The {len(rows):,} answers have {len(classes):,} different labels, such "
            f"as {some(classes[:3])}. "
            + cure(
                "If these are texts or ids, name the column of the classes with "
                "{label}."
            )
        )


def _about_layout(
    rows: pd.DataFrame,
    tasks: list[str],
    workers: list[str],
    classes: list[str],
    origin: Origin,
) -> Iterator[str]:
    layout, columns = origin.request.layout, origin.columns["label"]
    if layout == "counts" and LIKE_WORKER.match(columns.lstrip("'")):
        yield (
            f"The columns {columns} are named like workers. "
            + cure("If each worker has a column, give {}.", layout="wide")
        )
    # Users may be what is labelled, and then counts do not say who voted.
    are_workers = _are_like(LIKE_WORKER, tasks) and workers != [ANONYMOUS]
    is_swapped = _are_like(_LIKE_TASK, workers) or (
        are_workers and not _are_like(LIKE_WORKER, workers)
    )
    if is_swapped and not _are_like(_LIKE_TASK, tasks):
        yield (
            f"The tasks are {some(tasks[:3])} and the workers {some(workers[:3])}. "
            + cure(
                "If it is the other way round, give {}.",
                layout="wide" if layout == "survey" else "survey",
            )
        )
    are_numbers = all(re.fullmatch(r"\d+(\.\d+)?", name) for name in classes)
    if are_numbers and len(tasks) >= _FEW_ANSWERS and len(classes) > 1:
        numbers = rows["label"].astype(object).astype(float)
        sums = numbers.groupby(rows["task"].cat.codes.to_numpy()).sum()
        is_even = np.allclose(sums, sums.iloc[0], rtol=0.02, atol=0)
        if is_even and layout != "counts" and not _are_like(LIKE_WORKER, workers):
            yield (
                f"The labels of each task add up to {sums.iloc[0]:g}, as if "
                f"{some(workers)} were classes with their votes. "
                + cure("If they are, give {}.", layout="counts")
            )


def _are_like(pattern: re.Pattern[str], names: list[str]) -> bool:
    """Tell whether most of the `names` start as `pattern` does."""
    sample = names[:100]
    # A sentence may start with any word.
    names = [name for name in sample if name.count(" ") < 2 or name.endswith("?")]
    n_alike = sum(bool(pattern.match(name)) for name in names)
    return 2 * n_alike > len(sample)


def _about_spelling(role: str, texts: list[str]) -> Iterator[str]:
    if groups := look_alikes(texts):
        yield (
            f"Some {role}s differ only in letter case or spelling, and were kept "
            f"apart: {some(groups)}. If they are the same, correct the file."
        )
    if errors := sorted(set(SPREADSHEET_ERRORS).intersection(texts)):
        yield (
            f"{some(errors)} counts as a {role}, but looks like a formula that "
            "failed. If it is one, correct the file."
        )


def _about_classes(classes: list[str], request: Request) -> Iterator[str]:
    marks = [mark for mark in like_missing(classes) if mark not in request.classes]
    if marks and "" not in request.missing and request.layout != "counts":
        yield (
            f"{some(marks)} counts as a class, but looks like a missing value. "
            + cure("If it is one, give {}; ", missing=(*request.missing, *marks))
            + cure("if it is a class, say so with {}.", missing=(*request.missing, ""))
        )
    advice = cure(
        "If they do, read each box as a question of yes or no, with {}.",
        question="@class",
    )
    known = set(classes)
    if packed := list(filter(PACKED.match, classes)):
        yield (
            f"The labels {some(packed)} each count as one class, but look like JSON "
            "of answers that tick several boxes. " + advice
        )
    elif joined := [text for text in classes if _joins(text, known)]:
        yield (
            f"The labels {some(joined)} each count as one class, but look like "
            "answers that tick several boxes. " + advice
        )


def _joins(label: str, classes: set[str]) -> bool:
    parts = [part.strip() for part in re.split("[|,;]", label)]
    # A comma may be part of a class, as in "Yes, mostly" and "2,5".
    are_classes = classes.issuperset(parts) and not re.fullmatch(r"\d+,\d+", label)
    return len(parts) > 1 and ("|" in label or are_classes)


def _about_files(
    rows: pd.DataFrame, origins: list[Origin], request: Request
) -> Iterator[str]:
    labels = [origin.columns["label"] for origin in origins]
    questions = {column_key(bare(name)): name for name in labels}
    questions.pop("label", None)  # it may hold the answers to any question
    is_named = (
        origins[0].request.layout in ("long", "nested") and not request.allows_ticks
    )
    if len(questions) > 1 and is_named:
        yield (
            f"The files have their labels under {some(list(questions.values()))}, and "
            "these were pooled. If they are different questions, read them apart."
        )
    for role in ("task", "worker"):
        if sum(origin.columns[role] == ROW_NUMBERS for origin in origins) > 1:
            yield (
                f"The files have no column of {role} ids, so rows with the same number "
                f"count as one {role}. "
                + cure("If they are not, name a column with {}.", **{role: None})
            )
    if origins[0].columns["worker"] == ANONYMOUS and not request.question:
        places = rows[["task", "file"]].assign(row=rows.index).drop_duplicates()
        again = places["task"][places.duplicated(["task", "file"])]
        if len(again) > _MANY_REPEATS * len(places):
            yield (
                f"The tasks {some(distinct(again))} have several rows, which were "
                "pooled. "
                + cure("If other columns tell them apart, list those with {task}.")
            )
