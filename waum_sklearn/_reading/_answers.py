"""Read the answers of one file or several, so that each counts once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from io import IOBase
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._data._spelling import MARKS_CHECKED
from .._data._table import ANONYMOUS, COLUMNS
from .._utils._messages import Message, message_of, some, warn
from . import _cells, _checks, _tools
from ._cells import as_text, distinct, respelled, tidy_label
from ._checks import ROW_NUMBERS, Origin, common_inputs
from ._columns import INPUT, Field, bare, find, spelled_like, starting
from ._files import is_keyed, read_table, reading, unpacked_name, without_empty_rows
from ._layouts import Part, read_layout, yes_or_no
from ._overview import LAYOUT_LINES, describe_columns
from ._roles import FILE, Request, ShapeError, recognised
from ._tools import LABEL_STUDIO, flattened, is_label_studio

AnyPath = str | PathLike[str]
Columns = str | Iterable[str] | None

_REJECTED = "rejected answers"
_VOID = {
    "prediction": "predictions of a model that were turned into annotations",
    "draft": "answers that were never submitted",
    "skipped": "skipped tasks",
}


def read_answers(
    path: AnyPath | Iterable[AnyPath],
    *,
    task: Columns = None,
    worker: Columns = None,
    label: Columns = None,
    question: Columns = None,
    layout: str = "long",
    missing: Any = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    r"""Read a long table of answers from one file, or from several.

    The exports of MTurk, Toloka, Label Studio, CrowdFlower/Appen, Prodigy,
    Zooniverse and Argilla are recognised, as are ordinary names for a task and a
    worker. Where a column is in doubt, the error shows the columns and asks for its
    name. Rejected answers, rows with no label and assignments that were exported twice
    are left out, each kind with a warning that counts them. Answers that do not look
    like a crowd's give a warning.

    Parameters
    ----------
    path : path-like or list of path-like
        CSV, TSV, Parquet, Excel, OpenDocument, JSON or JSON Lines, told apart by
        their extension. Text may be compressed, as in ``answers.csv.gz``.
    task : str or list of str, default=None
        The column of task ids, or several that are joined with ``|``. None finds
        the column if there is one candidate. Where a row is a task and there is no
        such column, the ids are the JSON keys, or the row numbers from 0.
    worker : str, default=None
        The column of worker ids, or ``"@file"`` for each file's name without its
        extension. Counts, and lists with no workers beside them, come from one
        worker, ``"anonymous"``.
    label : str or list of str, default=None
        Where the answers are; see `layout`. Several columns are given as a list, or
        as a pattern with ``*``. The same pattern in `task` or `worker` pairs the
        columns of a row. In any name, a dot reaches into JSON.
    question : str, default=None
        What tells apart several questions about one task.

        - The name of a column: its values.
        - "@column": the columns that `label` names or, with no `label`, all the
          questions of a known tool.
        - "@class": the classes in a cell that holds a list, or text joined by ``|``.
          Each answer gives every class "yes" or "no", and an empty cell is all "no".
    layout : {"long", "wide", "survey", "counts", "nested"}, default="long"
        What a row is, and what `label` names.

        - "long": an answer; its column, or several of which one is ticked.
        - "wide": a task; the workers' columns. By default they are all but the
          task, if those are plainly alike.
        - "survey": a worker; the tasks' columns.
        - "counts": a task; the classes' columns, which hold numbers of votes.
        - "nested": a task; a cell with a list, comma-joined text, a
          ``{worker: label}`` object or a list of records.
    missing : str or list of str, default=None
        What the file has in place of an answer, such as ``"NA"`` or ``"-1"``. An
        empty cell is never an answer.
    encoding : str, default="utf-8"
        The encoding of a text file, such as ``"cp1252"``.

    Returns
    -------
    DataFrame
        The columns `task`, `worker` and `label`, and `question` if that was given, in
        the order of the files. All are text, whatever the format, so that ``007``
        stays ``007``.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from waum_sklearn import read_answers
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "pets.csv")
    ...     _ = path.write_text("item,rater 1,rater 2\n007,cat,None\n008,cat,")
    ...     read_answers(path, layout="wide")
      task   worker label
    0  007  rater 1   cat
    1  007  rater 2  None
    2  008  rater 1   cat
    """
    if isinstance(path, IOBase | pd.DataFrame):  # their items would pass for paths
        raise TypeError(
            f"path is a {type(path).__name__}. Give the path of a file, or a list of "
            "paths."
        )
    given = [path] if isinstance(path, str | PathLike) else path
    paths = [Path(expanduser(one)) for one in given]
    names = {"task": task, "worker": worker, "label": label, "question": question}
    request = Request.checked(layout, encoding, missing=missing, **names)
    rows, _ = _read(open_exports(paths, request), request)
    # Without pandas' own type for text, astype would pad each cell to the longest.
    return _decoded(rows.filter([*COLUMNS, "question"]), pd.Series([""]).dtype)


@dataclass(frozen=True, eq=False)
class Exports:
    """The answers that count, with what else the files say about their tasks."""

    rows: pd.DataFrame  # task, worker, label, and perhaps question, gold and text
    columns: dict[str, str]  # where each is in the first file
    shown: pd.DataFrame = field(default_factory=pd.DataFrame)  # the inputs, by task


def open_exports(
    paths: list[Path], request: Request, max_bytes: int | None = None
) -> Iterator[pd.DataFrame]:
    """Read each file into a flat table, one at a time."""
    if not paths:
        raise ValueError("The list of files is empty. Give at least one export.")
    named = [*request.task, *request.worker, *request.label, *request.question]
    known = [*_tools.KNOWN, *named, *(name.partition(".")[0] for name in named)]
    pieces = []
    for path in paths:
        with reading(path):
            table = read_table(path, known, request.encoding, max_bytes=max_bytes)
            if table.empty:
                raise ValueError("It has no rows of data under a header. Fill it in.")
            # A storage of Label Studio has a file for each task or annotation, and
            # one of them may show neither the questions nor any answer.
            if len(table) == 1 and is_label_studio(table) and request.worker != FILE:
                pieces.append(table)
                continue
            table = flattened(table, request.layout, named)
        yield table
    if pieces:
        table = pd.concat(pieces).set_axis(pd.RangeIndex(1, len(pieces) + 1))
        others = f" and {len(pieces) - 1:,} more files" if len(pieces) > 1 else ""
        table.attrs = {"path": pieces[0].attrs["path"] + others, "is_cut": False}
        with reading(table.attrs["path"]):
            table = flattened(table, request.layout, named)
        yield table


def read_exports(tables: Iterable[pd.DataFrame], request: Request) -> Exports:
    """Read the answers in `tables`, and warn of whatever may have gone wrong."""
    rows, columns = _read(tables, request)
    tasks = rows[~rows["task"].duplicated()].filter(regex="^task$|^shown:")
    shown = _decoded(tasks, object).set_index("task").rename(columns=columns)
    rows = _decoded(rows.filter([*COLUMNS, "question", "gold", "text"]), object)
    return Exports(rows, columns, shown)


def _read(
    tables: Iterable[pd.DataFrame], request: Request
) -> tuple[pd.DataFrame, dict[str, str]]:
    files, origins = [], []
    for number, table in enumerate(tables):
        with reading(table.attrs["path"]):
            rows, origin = _answers_of(table, recognised(table, request))
        files.append(rows.assign(file=number))
        origins.append(origin)
    rows, columns = _one_name_each(_cells.stacked(files), origins), origins[0].columns
    _checks.check_file_names(rows, origins)
    _checks.check_items(rows, origins)
    rows = _without_void(_without_repeats(rows, origins))
    if request.allows_ticks:
        rows = yes_or_no(rows, request)
    if rows.empty:
        names = [Path(origin.path).name for origin in origins]
        raise ValueError(
            f"There is no answer in {some(names)}: every row is rejected, or has "
            f"nothing under {columns['label']!r}. Check that this is the label column."
        )
    if "asked" in rows:
        _checks.check_one_question(rows, origins[0])
    _checks.check_answers(rows, origins)
    return rows, columns


def _decoded(rows: pd.DataFrame, dtype: Any) -> pd.DataFrame:
    columns = {
        name: texts.cat.categories.astype(dtype).array.take(texts.cat.codes.to_numpy())
        for name, texts in rows.items()
    }
    table = pd.DataFrame(columns, dtype=dtype)
    table.attrs[MARKS_CHECKED] = True
    return table


def _answers_of(table: pd.DataFrame, request: Request) -> tuple[pd.DataFrame, Origin]:
    """Give a row per answer, under the number or the key of its row in `table`."""
    try:
        part = read_layout(table, request)
    except ShapeError as error:
        lines = [message_of(error), *describe_columns(table), *LAYOUT_LINES]
        raise ShapeError(Message.of(lines, "\n")) from None
    _add_ids(part, request)
    _add_context(part, request)
    origin = Origin(table.attrs["path"], request, part.columns)
    rows = _tidied(part.rows.set_axis(table.index[part.rows.index]), origin)
    if request.layout == "long":
        _checks.check_headers(rows, table.columns)
    rows = _without_totals(_without_blanks(rows, origin), origin)
    for role in ("task", "worker", *(["question"] if request.question_columns else [])):
        _cells.check_ids(rows[role], role)
    return rows, origin


def _add_ids(part: Part, request: Request) -> None:
    """Name the tasks and the workers that no column names."""
    table, rows, columns = part
    if request.worker == FILE:
        name = unpacked_name(Path(table.attrs["path"])).stem
        part.fill("worker", _cells.to_text(name))
        columns["worker"] = "the file's name"
    for role in {"task", "worker"} - {*rows}:
        ids = table.index if is_keyed(table) else np.arange(len(table))
        rows[role] = as_text(pd.Series(ids)).array[rows.index]
        columns[role] = "its keys" if is_keyed(table) else ROW_NUMBERS
    if ROW_NUMBERS in columns.values() and "has_unused_index" in table.attrs:
        warn(
            f"The ids of {table.attrs['path']} are its row numbers from 0, and not its "
            "unnamed index. If that holds the ids, name it with rename_axis before you "
            "save the file; if not, save it with index=False."
        )
    if columns["task"] == ROW_NUMBERS and len(without_empty_rows(table)) < len(table):
        warn(
            f"The tasks of {table.attrs['path']} are its row numbers from 0, and each "
            "row of empty cells took a number. If those rows are no tasks, delete them."
        )


def _add_context(part: Part, request: Request) -> None:
    """Add what else a row says: its question, its submission, and what was shown."""
    (table, rows, columns), tool = part, request.tool
    used = [name for role in COLUMNS for name in columns[role].split("|")]
    found = {}
    if not request.question_columns:
        asked = find(table, *tool.question, "question")
        found["asked"] = None if asked in used else asked
    if request.layout in ("long", "survey"):  # a row is someone's submission
        found["assignment"] = find(table, *tool.assignment, *_tools.ASSIGNMENT)
        found["status"] = find(table, *tool.status)
    # The inputs tell tasks apart, unless they are the ids themselves.
    shown = starting(table, INPUT) or spelled_like(table, *_tools.SHOWN)
    keys = [f"{name}." for name in columns["task"].split("|") if name != "Input.id"]
    is_key = any(key.startswith(f"{name}.") for key in keys for name in shown)
    is_one_task = request.layout != "survey" and not rows["item"].any()
    if is_one_task and not is_key and table.columns.is_unique:
        found |= {f"shown:{_cells.column_key(bare(name))}": name for name in shown}
    for role, name in found.items():
        if name:
            part.take(role, [Field(name)], partial(as_text, allow_several=True))


def _tidied(rows: pd.DataFrame, origin: Origin) -> pd.DataFrame:
    """Give one spelling to what means the same, and drop the marks for no answer."""
    request, tool, columns = origin.request, origin.request.tool, origin.columns
    rows["label"] = labels = respelled(rows["label"], tidy_label)
    # pandas writes 1.0 for 1 in the columns that have gaps.
    is_one_column = request.layout == "long" and not rows["item"].any()
    if not is_one_column and any(map(str.isdecimal, labels.cat.categories)):
        rows["label"] = respelled(labels, _cells.as_integer)
    if "gold" in rows:  # Appen lists on several lines the answers that it accepts
        single = respelled(rows["gold"], lambda text: "" if "\n" in text else text)
        rows["gold"] = respelled(single, tidy_label)
    if "status" in rows:
        # Where Prodigy's buttons are the answer, "reject" means "no".
        void = tool.void[:1] if columns["status"] == columns["label"] else tool.void
        status = respelled(rows["status"], str.lower)
        rows["status"] = respelled(status, lambda text: text if text in void else "")
    uploads = common_inputs([origin]) if tool is LABEL_STUDIO else []
    for key in [*uploads, "task"] if request.worker == FILE else uploads:
        rows[key] = respelled(rows[key], _tools.without_upload)
    if request.layout == "counts" or not request.missing:
        return rows
    return rows[~_cells.are_missing(rows["label"], request.missing)]


def _without_blanks(rows: pd.DataFrame, origin: Origin) -> pd.DataFrame:
    """Leave out the rows with no label, and Label Studio's with no author."""
    request = origin.request
    if (is_blank := rows["label"] == "").any():
        has_task, has_worker = rows["task"] != "", rows["worker"] != ""
        # A row may have fewer items than there are columns for.
        has_items = rows["item"].any()
        is_asked = has_task & has_worker if has_items else has_task | has_worker
        if request.allows_ticks:  # a blank may tick nothing
            is_blank &= ~(has_task & has_worker)
        elif request.layout == "long" and (is_gap := is_blank & is_asked).any():
            warn(
                f"Skipped {is_gap.sum():,} of the {(is_gap | ~is_blank).sum():,} "
                f"{'items' if has_items else 'rows'} of {origin.path} because they "
                f"have no label: rows {some(rows.index[is_gap].unique())}."
            )
        rows = rows[~is_blank]
    by_author = request.tool is LABEL_STUDIO and origin.columns["worker"] == "annotator"
    if by_author and (by_model := rows["worker"].isin(["", "None"])).any():
        warn(
            f"Left out {by_model.sum():,} annotations of {origin.path} that have no "
            "author, which is how Label Studio imports those of a model."
        )
        return rows[~by_model]
    return rows


def _without_totals(rows: pd.DataFrame, origin: Origin) -> pd.DataFrame:
    role = "worker" if origin.request.layout == "survey" else "task"
    while len(rows) and origin.request.layout != "long":
        is_sum = origin.request.layout == "counts" and _checks.ends_with_sums(rows)
        last = rows[role].iloc[-1]
        if not (is_sum or _cells.SUMMARY_ROW.fullmatch(last)):
            break
        warn(
            f"Left out row {rows.index[-1]} of {origin.path}, {last!r}, which seems to "
            "sum up the others. If it does not, move it up."
        )
        rows = rows[rows.index != rows.index[-1]]
    return rows


def _one_name_each(rows: pd.DataFrame, origins: list[Origin]) -> pd.DataFrame:
    """Unite the ids by which Label Studio's formats name a task or an annotator."""
    if len(origins) == 1 or any(o.request.tool is not LABEL_STUDIO for o in origins):
        return rows
    if "assignment" not in rows or origins[0].request.worker == FILE:
        return rows
    shown = common_inputs(origins)
    annotation = _group_numbers(rows, ["assignment", *shown])
    for role in ("worker", "task") if shown else ("worker",):
        names = rows[role].astype(object)
        last = names.groupby(annotation).transform("last")
        differs = (last != names) & (rows["assignment"] != "")
        if role == "worker":  # JSON has a number where CSV has an address
            differs &= last.str.isdecimal() != names.str.isdecimal()
        by_name = last.where(differs).groupby(_group_numbers(rows, ["file", role]))
        new = by_name.transform("first")
        rows[role] = as_text(new.where(new.notna(), names)).array
    return rows


def _without_repeats(rows: pd.DataFrame, origins: list[Origin]) -> pd.DataFrame:
    """Keep the last version of an answer that was exported again."""
    is_anonymous = any(origin.columns["worker"] == ANONYMOUS for origin in origins)
    key = ["task", "worker", *rows.columns.intersection(["question", "asked"])]
    if "assignment" in rows and not is_anonymous and (rows["assignment"] != "").all():
        answer = _group_numbers(rows, [*key, "assignment", "item"])
    elif len(origins) > 1:
        # Within one file, a worker may really have given the same answer twice, and
        # anonymous answers are the same only if their file is.
        key += ["label", *common_inputs(origins)]
        paths = np.array([hash(Path(origin.path).resolve()) for origin in origins])
        numbered = rows.assign(
            repeat=rows.groupby([*key, "file"], observed=True).cumcount().to_numpy(),
            source=(rows["worker"] == ANONYMOUS).to_numpy() * paths[rows["file"]],
        )
        answer = _group_numbers(numbered, [*key, "source", "repeat"])
    else:
        return rows
    if not (repeated := pd.Index(answer).duplicated(keep="last")).any():
        return rows
    # An export from before the review must not bring a rejected answer back, nor may
    # a flat export lose the gold of a full one.
    for role in rows.columns.intersection(["status", "gold"]):
        given = rows[role].astype(object).where(rows[role] != "")
        last = given.groupby(answer).transform("last")
        rows = rows.assign(**{role: as_text(last).array})
    warn(f"Left out {repeated.sum():,} repeats of answers that were exported twice.")
    return rows[~repeated]


def _group_numbers(rows: pd.DataFrame, key: list[str]) -> np.ndarray:
    return rows.groupby(key, observed=True, sort=False).ngroup().to_numpy()


def _without_void(rows: pd.DataFrame) -> pd.DataFrame:
    if "status" not in rows or not (is_void := rows["status"] != "").any():
        return rows
    kinds = respelled(rows["status"][is_void], lambda s: _VOID.get(s, _REJECTED))
    for kind in distinct(kinds):
        warn(f"Left out {(kinds == kind).sum():,} {kind}, of {len(rows):,}.")
    return rows[~is_void]
