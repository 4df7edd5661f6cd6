"""Read what the tasks are made of: their answers, and features, texts or images."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import _reading
from .._data._table import COLUMNS
from .._utils._messages import some, warn
from ._options import Options, ReadOptions


@dataclass(frozen=True, eq=False)
class TaskData:
    """The ids of all the tasks, and at most one kind of data in their order."""

    tasks: pd.Index
    table: _reading.FeatureTable | None = None
    array: np.ndarray | None = None
    texts: pd.Series | None = None
    images: pd.Series | None = None

    @property
    def shown(self) -> dict[str, pd.Series]:
        """The column that goes beside the ids in a result, if any."""
        if self.images is not None:
            return {"image": self.images.map(str)}
        return {} if self.texts is None else {"text": self.texts}


def request_of(options: ReadOptions, **more: Any) -> _reading.Request:
    """Give the reader's arguments that the flags stand for."""
    roles = ("task", "worker", "label", "question", "missing")
    names = {role: getattr(options, role) for role in roles}
    return _reading.Request.checked(options.layout, options.encoding, **names, **more)


def read_exports(
    options: Options, classes: Sequence[str], boxes: Sequence[str] = ()
) -> _reading.Exports:
    """Read the answers. None of the `classes` is taken for a missing value."""
    request = request_of(
        options, text=_text_column(options), classes=classes, boxes=boxes
    )
    return _reading.read_exports(
        _reading.open_exports(options.answers, request), request
    )


def describe_exports(exports: _reading.Exports, options: ReadOptions) -> str:
    """Say what was read, and from which columns."""
    files = some([path.name for path in options.answers])
    roles = [r for r in (*COLUMNS, "question", "text", "gold") if r in exports.rows]
    columns = ", ".join(
        f"{r}: {exports.columns[r]}" for r in roles if r in exports.columns
    )
    return f"Read {len(exports.rows):,} answers from {files} ({columns})."


def _text_column(options: Options) -> str | None:
    """Give the column of the export that --texts names, unless it names a file."""
    if options.texts is None or os.path.isfile(options.texts):
        return None
    return None if _reading.is_table_name(options.texts) else options.texts


def read_task_data(
    options: Options,
    exports: _reading.Exports,
    answered: pd.Index,
    categorical: Sequence[str] = (),
    numeric: Sequence[str] | None = None,
) -> TaskData:
    """Read the tasks' data, and make sure that each `answered` task has its own."""
    task_column, path = exports.columns["task"], options.features
    if options.images is not None:
        images = _reading.match_images(options.images, answered)
        return TaskData(images.index, images=images)
    if path is not None and options.task_ids is not None:
        tasks, array = _reading.read_array(path, options.task_ids, task_column)
        _require_rows(answered, tasks, options.task_ids)
        return TaskData(tasks, array=array)
    if path is not None:
        table = _reading.read_features(path, task_column, categorical, numeric)
        _require_rows(answered, table.numbers.index, path)
        return TaskData(table.numbers.index, table=table)
    if options.texts is None:
        return TaskData(answered)

    if "text" in exports.rows:
        texts = _reading.one_per_task(exports.rows, "text", "the export")
    else:
        texts = _reading.read_texts(Path(options.texts), task_column)
        _require_rows(answered, texts.index, options.texts)
        _require_same_texts(texts, exports, options.texts)
    if (empty := texts == "").all():
        raise ValueError(f"Every text in {options.texts} is empty. Check the column.")
    if empty.any():
        warn(f"The text is empty for the tasks {some(texts.index[empty])}.")
    return TaskData(texts.index, texts=texts)


def _require_same_texts(texts: pd.Series, exports: _reading.Exports, path: str) -> None:
    """Refuse a table that gives tasks other texts than their workers were shown."""

    def plain(cells: pd.Series) -> pd.Series:  # markup and spacing may differ
        return cells.str.replace(r"<[^<>]*>|&#?\w+;|\W", "", regex=True).str.casefold()

    shown = exports.shown[exports.shown.index.isin(texts.index)]
    given, faults = plain(texts) if shown.size else texts, []
    for name, cells in shown.items():
        own = plain(cells[cells != ""])
        differs = own != given[own.index]
        if len(own) and not differs.any():
            return
        is_named = (
            name.casefold().removeprefix("input.").removeprefix("input:") == "text"
        )
        if len(own) and (is_named or own.isin(given).mean() > 0.5):
            faults.append((name, own.index[differs]))
    for name, tasks in faults:
        raise ValueError(
            f"{len(tasks):,} tasks have another text in {path} than in the export: "
            f"{tasks[0]!r} has {texts[tasks[0]][:40]!r} there, but its workers saw "
            f"{shown.at[tasks[0], name][:40]!r}. If the ids differ, name the export's "
            f"column with those of {path} with --task. To use the export's own texts, "
            f"give --texts {name!r}."
        )


def _require_rows(answered: pd.Index, tasks: pd.Index, path: Path | str) -> None:
    if len(missing := answered[~answered.isin(tasks)]):
        raise ValueError(
            f"{len(missing):,} of the {len(answered):,} answered tasks are not in "
            f"{path}: {some(missing)}. Its ids are {some(tasks)}. Add the tasks, or "
            "choose the export's column with the same ids with --task."
        )
