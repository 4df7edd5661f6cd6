"""Read what goes with tasks and workers: features, texts, images, ids, labels."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pandas as pd

from .._data._table import label_key
from .._utils._messages import some, warn
from . import _cells
from ._cells import as_text, check_ids, column_key, to_text
from ._columns import INPUT, bare, find, no_column, require
from ._files import read_table, reading, without_empty_rows
from ._tools import TASK_NAMES, WORKER

# As features, these would give the answer away, or the order of the rows.
_NOT_FEATURES = re.compile(
    r"(true|gold)?label|target|gold|(ground)?truth|split|unnamed:\d+|"
)
_VERDICT = re.compile(
    r"(gold|(ground)?truth)(label)?|(true|correct(ed)?|reviewed)(label|answer|class)"
)
_LOCAL_NUMBER = re.compile(r"[-+]?\d[\d.,'\s]*([eE][-+]?\d+)?")
# What R, pandas, databases and spreadsheets write for a missing number.
_EMPTY = ["", "na", "nan", "n/a", "#n/a", "null"]
_IMAGES = {".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio adds it to a file's name

_Parts = tuple[str, ...]  # the folders of a path, then its name


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Features by column name, each part indexed by task."""

    numbers: pd.DataFrame  # NaN where a cell is empty
    categories: pd.DataFrame  # text


def read_texts(path: Path, task_column: str) -> pd.Series:
    """Read the `text` column, keyed by task."""
    names = _task_names(task_column)
    with reading(path):
        table = _filled_table(path, [*names, "text"])
        task = as_text(table[require(table, *names)])
        text = as_text(table[require(table, "text", *(p + "text" for p in INPUT))])
        check_ids(task, "task")
    rows = pd.DataFrame({"task": task, "text": text}, dtype=object)
    return one_per_key(rows, ["task"], "text", str(path))


def read_gold(path: Path, task_column: str, by_question: bool = False) -> pd.Series:
    """Read the `label` column. A blank is a task not yet reviewed.

    The labels are keyed by task or, with `by_question`, by task and question.
    """
    names = _task_names(task_column)
    with reading(path):
        table = without_empty_rows(read_table(path, [*names, "gold", "label"]))
        task, label = require(table, *names), require(table, "label", "gold")
        others = table.columns.drop(label)
        if rivals := [name for name in others if _VERDICT.fullmatch(column_key(name))]:
            raise ValueError(
                f"It has both {label!r} and {some(rivals)}. Keep the reviewed column "
                "alone, under the name 'label'."
            )
        rows = as_text(table[task]).to_frame("task")
        if by_question:
            rows["question"] = as_text(table[require(table, "question")])
        rows["label"] = _cells.respelled(as_text(table[label]), _cells.tidy_label)
        if len(rows) and (rows["label"] == "").all():
            raise ValueError("It has no label yet. Fill in the reviewed ones.")
        rows = rows[rows["label"] != ""]
        for role in rows.columns.drop("label"):
            check_ids(rows[role], role)
    return one_per_key(rows.astype(object), label_key(rows), "label", str(path))


def read_workers(path: Path, worker_column: str) -> pd.Series:
    """Read worker ids: a table's worker column, or a plain list."""
    with reading(path):
        return _read_ids(path, "worker", ["worker", worker_column, *WORKER])


def read_groups(path: Path, worker_column: str) -> pd.Series:
    """Read the `group` column, keyed by worker. A blank is a worker in no group."""
    names = ["worker", worker_column, *WORKER]
    with reading(path):
        table = _filled_table(path, [*names, "group"])
        rows = as_text(table[require(table, *names)]).to_frame("worker")
        rows["group"] = as_text(table[require(table, "group")])
        rows = rows[rows["group"] != ""]
        check_ids(rows["worker"], "worker")
    _cells.warn_of_look_alikes(_cells.distinct(rows["group"]), f"groups in {path}")
    return one_per_key(rows.astype(object), ["worker"], "group", str(path))


def read_array(
    path: Path, ids_path: Path, task_column: str
) -> tuple[pd.Index, np.ndarray]:
    """Read a ``.npy`` file of features, and the ids of its rows."""
    with reading(ids_path):
        tasks = _unique_tasks(_read_ids(ids_path, "task", _task_names(task_column)))
    try:
        features = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(
            f"{path} is not an array of numbers ({error}). Write it with numpy.save."
        ) from error
    if features.ndim < 2 or features.dtype.kind not in "biuf":
        raise ValueError(
            f"{path} holds {features.dtype} values in the shape {features.shape}. "
            "Save a matrix of numbers, with one row per task."
        )
    if len(features) != len(tasks):
        raise ValueError(
            f"{path} has {len(features):,} rows, but {ids_path} has {len(tasks):,} "
            "ids. Give one id per row, in the same order, under the header 'task'."
        )
    return tasks, np.array(features, dtype=np.float32)


def one_per_key(rows: pd.DataFrame, key: list[str], name: str, file: str) -> pd.Series:
    """Index the column `name` by the `key`, if the rows with one key agree."""
    rows = rows[[*key, name]].drop_duplicates()
    if (repeated := rows.duplicated(key)).any():
        raise ValueError(
            f"The {key[0]}s {some(rows[key[0]][repeated].unique())} have more than one "
            f"{name} in {file}. Keep one for each {' and '.join(key)}."
        )
    return rows.set_index(key)[name]


def _task_names(task_column: str) -> list[str]:
    """Give the names that a column of task ids may have, the likeliest first."""
    return ["task", task_column, bare(task_column), *TASK_NAMES]


def _filled_table(
    path: Path, known: list[str], as_numbers: bool = False
) -> pd.DataFrame:
    """Read the rows that are not empty, of which there must be some."""
    table = without_empty_rows(read_table(path, known, as_numbers=as_numbers))
    if table.empty:
        raise ValueError("It has no rows of data under a header. Fill it in.")
    return table


def _read_ids(path: Path, role: str, names: list[str]) -> pd.Series:
    table = _filled_table(path, names)
    ids = as_text(table["" if list(table) == [""] else require(table, *names)])
    check_ids(ids, role)
    return ids.astype(object)


def _unique_tasks(ids: pd.Series) -> pd.Index:
    """Make an index of the `ids`, if none is repeated."""
    if len(repeated := ids[ids.duplicated()].unique()):
        raise ValueError(
            f"The tasks {some(repeated)} are there more than once. Keep one row each."
        )
    return pd.Index(ids, name="task")


def read_features(
    path: Path,
    task_column: str,
    categorical: Sequence[str] = (),
    numeric: Sequence[str] | None = None,
) -> FeatureTable:
    """Read the named columns. By default, the `numeric` are all that hold numbers."""
    known = _task_names(task_column)
    with reading(path):
        table = _filled_table(path, [*known, *categorical], as_numbers=True)
        task = require(table, *known)
        named = [*categorical, *(numeric or [])]
        if absent := [name for name in named if find(table, name) is None]:
            raise no_column(table, absent)
        categories = [require(table, name) for name in categorical]
        used = [require(table, name) for name in numeric or []]
        if (columns := pd.Index([task, *categories, *used])).has_duplicates:
            raise ValueError(
                f"The column {columns[columns.duplicated()][0]!r} would be used twice. "
                "Give the task ids and each feature a column of their own."
            )
        # Sorted by name, so that the order of the columns does not change the fit.
        others = sorted(sorted(set(table) - {task, *categories}), key=column_key)
        if numeric is None:
            used = [n for n in others if not _NOT_FEATURES.fullmatch(column_key(n))]
        check_ids(ids := as_text(table[task]), "task")
        tasks = _unique_tasks(ids.astype(object))
        values = _numbers(table[used], are_required=numeric is not None)
        texts = {name: as_text(table[name]).astype(object) for name in categories}
    if values.shape[1] == 0 and not categories:
        raise ValueError(
            f"{path} has no column of numbers. Give each feature a named column; for "
            "texts, use --texts, and for categories, --categorical."
        )
    unused = [name or "(no name)" for name in others if name not in values]
    if unused and numeric is None:
        warn(
            f"The columns {some(unused)} of {path} were not used as features: they "
            "hold no plain number, or their name says that they are none. Name a "
            "column of categories with --categorical, unless it gives the label away."
        )
    # pandas writes 1.0 for 1 in the columns that have gaps.
    spelled = pd.DataFrame(texts, table.index).map(_cells.as_integer)
    for name, cells in spelled.items():
        what = f"categories under {name!r} in {path}"
        _cells.warn_of_look_alikes(cells.unique().tolist(), what)
    if _cells.SUMMARY_ROW.fullmatch(tasks[-1]):
        warn(
            f"The last row of {path}, {tasks[-1]!r}, counts as a task. If it sums up "
            "the others, delete it."
        )
    return FeatureTable(values.set_axis(tasks), spelled.set_axis(tasks))


def _numbers(table: pd.DataFrame, are_required: bool) -> pd.DataFrame:
    """Convert the columns. Unless required, those with no number are left out."""
    values = np.empty(table.shape, np.float32, order="F")
    for column, (name, cells) in enumerate(table.items()):
        numbers = _as_floats(cells)
        is_fault = np.abs(numbers) > np.finfo(np.float32).max
        values[:, column] = np.where(is_fault, np.nan, numbers)
        if not is_fault.any():
            continue
        cell = to_text(cells.iloc[row := is_fault.argmax()])
        has_numbers = not np.isnan(values[:, column]).all()
        if are_required or has_numbers or _LOCAL_NUMBER.fullmatch(cell):
            other = "" if are_required else ", delete the column, or use --categorical"
            raise ValueError(
                f"Row {table.index[row]} has {cell[:60]!r} under {name!r}. Features "
                "must be finite numbers, written like 1234.5: correct or empty the "
                f"cell{other}."
            )
    is_used = ~np.isnan(values).all(axis=0) | are_required
    values = np.ascontiguousarray(values if is_used.all() else values[:, is_used])
    return pd.DataFrame(values, columns=table.columns[is_used], copy=False)


def _as_floats(cells: pd.Series) -> np.ndarray:
    """Give NaN for an empty cell, and infinity for text."""
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(dtype=float, na_value=np.nan)
    texts = as_text(cells, allow_several=True).astype(object)
    values = pd.to_numeric(texts, errors="coerce").to_numpy(dtype=float, copy=True)
    words = texts[is_word := np.isnan(values)].str.lower()
    meanings = [words == "true", words == "false", words.isin(_EMPTY)]
    values[is_word] = np.select(meanings, [1, 0, np.nan], np.inf)
    return values


def match_images(folder: Path, tasks: pd.Index) -> pd.Series:
    """Give the path of each task's image, then those of the images with no task."""
    if not folder.is_dir():
        raise NotADirectoryError(f"There is no folder {folder}. Check the path.")
    files = {_parts(str(path.relative_to(folder))): path for path in _walk(folder)}
    by_ending = defaultdict(list)
    for file in files:
        without_suffix = (*file[:-1], Path(file[-1]).stem)
        for ending in (*_endings(file), *_endings(without_suffix)):
            by_ending[ending].append(file)

    matches = {task: _best_files(task, by_ending) for task in tasks}
    if missing := [task for task, found in matches.items() if not found]:
        names = [file[-1] for file in files]
        raise ValueError(
            f"{len(missing):,} of {len(tasks):,} tasks have no image in {folder}: "
            f"{some(missing)}. It holds {some(names) or 'no image'}. Add the files, or "
            "name the column of file names or URLs with --task."
        )
    _require_one_to_one(matches)
    _report_other_folders(matches, {file[-2:-1] for file in files} - {()})

    paths = {task: files[file] for task, [file] in matches.items()}
    used = set(paths.values())
    for file, path in files.items():
        if path not in used:
            is_unique = len(by_ending[file[-1].casefold()]) == 1
            paths.setdefault(file[-1] if is_unique else "/".join(file), path)
    return pd.Series(paths, dtype=object).rename_axis("task")


def _walk(folder: Path) -> Iterator[Path]:
    """List the images in sorted order, without the hidden files that systems leave."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != ".")
        for name in sorted(names):
            if name[0] != "." and Path(name).suffix.lower() in _IMAGES:
                yield Path(parent, name)


def _parts(path: str) -> _Parts:
    return tuple(re.split(r"[/\\]", to_text(path)))


def _spellings(task: str) -> Iterator[_Parts]:
    """Read an id as a path, as a URL, then as the URL of a Label Studio upload."""
    yield _parts(task)
    url = urlsplit(task)
    # Label Studio serves local files as /data/local-files/?d=<path>.
    [path, *_] = parse_qs(url.query).get("d", [unquote(url.path)])
    *folders, name = _parts(path)
    yield (*folders, name)
    yield (*folders, _UPLOAD_PREFIX.sub("", name))


def _endings(parts: _Parts) -> list[str]:
    """Give "a/b/c.jpg", "b/c.jpg" and "c.jpg", in lower case."""
    return ["/".join(parts[start:]).casefold() for start in range(len(parts))]


def _best_files(task: str, by_ending: dict[str, list[_Parts]]) -> list[_Parts]:
    """Give the files of this name that share the most folders with the id."""
    for wanted in _spellings(task):
        for ending in _endings(wanted):
            if files := by_ending.get(ending):
                return [wanted] if wanted in files else files
    return []


def _report_other_folders(
    matches: dict[str, list[_Parts]], folders: set[_Parts]
) -> None:
    """Warn if cats/1.jpg, missing from the folder cats, was given dogs/1.jpg."""
    strays = [
        task
        for task, [file] in matches.items()
        if (named := _parts(task)[-2:-1]) in folders and named != file[-2:-1]
    ]
    if strays:
        warn(
            f"The tasks {some(strays)} have no image in the subfolder that they name, "
            "and got the file of that name from another. Check that it is theirs."
        )


def _require_one_to_one(matches: dict[str, list[_Parts]]) -> None:
    task_of: dict[_Parts, str] = {}
    for task, files in matches.items():
        names = ["/".join(file) for file in files]
        if len(files) > 1:
            raise ValueError(
                f"The task {task!r} matches several images: {some(names)}. Keep one, "
                "or put the subfolder in the task ids."
            )
        if (other := task_of.setdefault(files[0], task)) != task:
            raise ValueError(
                f"The tasks {other!r} and {task!r} match the same image, {names[0]!r}. "
                "Give them one id, or put their images in subfolders named as in the "
                "ids."
            )
