"""Read what a run and a prediction share: answers, workers, and the tasks' data."""

import os
from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._data._table import is_in
from .._reading import _answers, _task_files
from .._reading._answers import Exports
from .._reading._cells import to_text
from .._reading._files import is_table_name
from .._reading._roles import Request
from .._utils._messages import some, warn
from .._utils._spreadsheets import unguarded


def request_of(flags: Namespace, **more: Any) -> Request:
    """Give the reader's arguments that the flags stand for."""
    roles = ("task", "worker", "label", "question", "missing")
    names = {role: getattr(flags, role) for role in roles}
    return Request.checked(flags.layout, flags.encoding, **names, **more)


def read_exports(
    flags: Namespace, classes: Sequence[str], boxes: Sequence[str] = ()
) -> Exports:
    """Read the answers. None of the `classes` is taken for a missing value."""
    text = flags.texts  # a file, or else a column of the export
    if text is not None and (os.path.isfile(text) or is_table_name(text)):
        text = None
    request = request_of(flags, text=text, classes=classes, boxes=boxes)
    return _answers.read_exports(_answers.open_exports(flags.answers, request), request)


def are_among(
    ids: pd.Index,
    known: Collection[str],
    role: str,
    path: Path,
    may_be_none: bool = False,
) -> np.ndarray:
    """Mark the `known` ids. A file may serve several batches, so others only warn."""
    found = is_in(ids, known)
    if len(ids) and not (found.any() or may_be_none):
        raise ValueError(
            f"None of the {role}s in {path} ({some(ids.unique())}) is in this run, "
            f"which has {some(sorted(known))}. Check that the ids are spelled alike."
        )
    if len(others := ids[~found].unique()):
        warn(
            f"Ignored {len(others):,} {role}s of {path} that are not in this run: "
            f"{some(others)}."
        )
    return found


def named_workers(
    exports: Exports, given: list[str], flag: str = "--exclude-workers"
) -> set[str]:
    """Give the workers that a flag names: by id, or in files of ids."""
    workers = set(exports.rows["worker"].unique())
    named = workers.intersection(given)
    for entry in (entry for entry in given if entry not in workers):
        if os.path.isfile(entry):
            listed = _task_files.read_workers(Path(entry), exports.columns["worker"])
            ids = unguarded(listed, workers)
            # The others are kept too, since they may turn up in a later batch.
            are_among(pd.Index(ids), sorted(workers), "worker", Path(entry))
        else:
            typed = filter(None, map(to_text, entry.split(",")))
            ids = unguarded(typed, workers) or [entry]
            if unknown := [worker for worker in ids if worker not in workers]:
                raise ValueError(
                    f"{flag} got {some(unknown)}, which is neither a file nor a "
                    f"worker. The workers are {some(sorted(workers))}."
                )
        named.update(ids)
    return named


def without_workers(answers: pd.DataFrame, excluded: set[str]) -> pd.DataFrame:
    """Give the answers of all but the `excluded` workers."""
    if not (is_excluded := answers["worker"].isin(excluded)).any():
        return answers
    found = sorted(answers["worker"][is_excluded].unique())
    if is_excluded.all():
        raise ValueError(
            f"--exclude-workers names all {len(found):,} workers of the export. List "
            "only those to leave out."
        )
    warn(
        f"Left out the {is_excluded.sum():,} answers of the excluded workers "
        f"{some(found)}."
    )
    kept = answers[~is_excluded]
    if len(lost := answers["task"][~is_in(answers["task"], kept["task"])].unique()):
        warn(f"Only excluded workers answered the tasks {some(lost)}.")
    return kept


@dataclass(frozen=True, eq=False)
class TaskData:
    """The ids of all the tasks, and at most one kind of data in their order."""

    tasks: pd.Index
    table: _task_files.FeatureTable | None = None
    array: np.ndarray | None = None
    texts: pd.Series | None = None
    images: pd.Series | None = None


def read_task_data(
    flags: Namespace,
    exports: Exports,
    answered: pd.Index,
    categorical: Sequence[str] = (),
    numeric: Sequence[str] | None = None,
) -> TaskData:
    """Read the tasks' data, and make sure that each `answered` task has its own."""
    column = exports.columns["task"]
    if flags.kind == "none":
        return TaskData(answered)
    if flags.kind == "images":
        if (images := _task_files.match_images(flags.images, answered)).empty:
            raise ValueError(f"{flags.images} holds no image. Check the path.")
        return TaskData(images.index, images=images)
    if flags.kind == "array":
        tasks, array = _task_files.read_array(flags.features, flags.task_ids, column)
        _require_rows(answered, tasks, flags.task_ids)
        return TaskData(tasks, array=array)
    if flags.kind == "table":
        table = _task_files.read_features(flags.features, column, categorical, numeric)
        _require_rows(answered, table.numbers.index, flags.features)
        return TaskData(table.numbers.index, table=table)

    if "text" in exports.rows:
        texts = _task_files.one_per_key(exports.rows, ["task"], "text", "the export")
    else:
        texts = _task_files.read_texts(Path(flags.texts), column)
        _require_rows(answered, texts.index, flags.texts)
        _require_same_texts(texts, exports.shown, flags.texts)
    if (empty := texts == "").all():
        raise ValueError(f"Every text in {flags.texts} is empty. Check the column.")
    if empty.any():
        warn(f"The text is empty for the tasks {some(texts.index[empty])}.")
    return TaskData(texts.index, texts=texts)


def _require_rows(answered: pd.Index, tasks: pd.Index, path: Path | str) -> None:
    if len(missing := answered.difference(tasks, sort=False)):
        raise ValueError(
            f"{len(missing):,} of the {len(answered):,} answered tasks are not in "
            f"{path}: {some(missing)}. Its ids are {some(tasks)}. Add the tasks, or "
            "choose the export's column with the same ids with --task."
        )


def _require_same_texts(texts: pd.Series, shown: pd.DataFrame, path: str) -> None:
    """Refuse a table that gives tasks other texts than their workers were `shown`."""

    def plain(cells: pd.Series) -> pd.Series:  # markup and spacing may differ
        return cells.str.replace(r"<[^<>]*>|&#?\w+;|\W", "", regex=True).str.casefold()

    given, faults = plain(texts) if shown.size else texts, []
    for name, cells in shown.items():
        if (seen := plain(cells[cells != ""])).empty:
            continue
        if not (differs := seen != given[seen.index]).any():
            return
        # The column holds the texts if its name or most of its cells say so.
        is_named = name.casefold() in ("text", "input.text", "input:text")
        if is_named or is_in(seen, given).mean() > 0.5:
            faults.append((name, seen.index[differs]))
    if faults:
        name, tasks = faults[0]
        raise ValueError(
            f"{len(tasks):,} tasks have another text in {path} than in the export: "
            f"{tasks[0]!r} has {texts[tasks[0]][:40]!r} there, but its workers saw "
            f"{shown.at[tasks[0], name][:40]!r}. If the ids differ, name the export's "
            f"column with those of {path} with --task. To use the export's own texts, "
            f"give --texts {name!r}."
        )
