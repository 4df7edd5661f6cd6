"""Read the answers of one file or several, so that each counts once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from io import IOBase
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from .._data._missing import MARKS_CHECKED
from .._data._table import ANONYMOUS, COLUMNS
from .._utils._messages import some, warn
from ._cells import (
    SUMMARY_ROW,
    TICKS,
    are_missing,
    as_integer,
    as_text,
    categorical,
    check_ids,
    column_key,
    distinct,
    each,
    printed,
    respelled,
    tidy_label,
    to_text,
)
from ._checks import (
    ROW_NUMBERS,
    Origin,
    check_items,
    check_one_question,
    common_inputs,
    last_look,
)
from ._columns import (
    BY_CLASS,
    FILE,
    INPUT,
    Field,
    Request,
    ShapeError,
    bare,
    find,
    named_fields,
    spelled_like,
    starting,
)
from ._layouts import MAX_ANSWERS, Part, evident_layout, read_parts, spell_labels
from ._overview import LAYOUT_LINES, describe_columns
from ._records import is_keyed
from ._tables import file_stem, read_table, reading, without_empty_rows
from ._tools import (
    ASSIGNMENT,
    KNOWN,
    LABEL_STUDIO,
    SHOWN,
    UPLOAD,
    Tool,
    flattened,
    is_label_studio,
    tool_of,
)

AnyPath = str | PathLike[str]
Columns = str | Iterable[str] | None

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
    known, pieces = [*KNOWN, *request.names], []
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
            table = flattened(table, request)
        yield table
    if pieces:
        table = pd.concat(pieces).set_axis(pd.RangeIndex(1, len(pieces) + 1))
        others = f" and {len(pieces) - 1:,} more files" * (len(pieces) > 1)
        table.attrs = {"path": pieces[0].attrs["path"] + others, "is_cut": False}
        with reading(table.attrs["path"]):
            table = flattened(table, request)
        yield table


def read_exports(tables: Iterable[pd.DataFrame], request: Request) -> Exports:
    """Read the answers in `tables`, and warn of whatever may have gone wrong."""
    rows, origin = _read(tables, request)
    shown = rows.filter(regex="^shown:").assign(task=rows["task"])
    shown = _decoded(shown[~rows["task"].duplicated()], object).set_index("task")
    return Exports(
        _decoded(rows.filter([*COLUMNS, "question", "gold", "text"]), object),
        origin.columns,
        shown.rename(columns=lambda name: origin.inputs.get(name, name)),
    )


def _read(
    tables: Iterable[pd.DataFrame], request: Request
) -> tuple[pd.DataFrame, Origin]:
    files, origins = [], []
    for number, table in enumerate(tables):
        with reading(table.attrs["path"]):
            try:
                rows, origin = _answers_of(table, request)
            except ShapeError as error:
                lines = [str(error), *describe_columns(table), *LAYOUT_LINES]
                raise ShapeError("\n".join(lines)) from None
        files.append(rows.assign(file=number))
        origins.append(origin)
    rows = _stacked(files)
    if len(files) > 1 and all(origin.tool is LABEL_STUDIO for origin in origins):
        rows = _one_name_each(rows, origins, request)
    check_items(rows, origins, request)
    rows = _without_void(_without_repeats(rows, origins))
    if request.allows_ticks:
        rows = _yes_or_no(rows, request)
    if rows.empty:
        raise ValueError(
            f"There is no answer in {some([origin.path for origin in origins])}: every "
            f"row is rejected, or has nothing under {origins[0].columns['label']!r}. "
            "Check that this is the label column."
        )
    if not request.question and "question" in rows:
        check_one_question(rows, origins[0])
        rows = rows.drop(columns="question")
    for message in dict.fromkeys(last_look(rows, origins, request)):
        warn(message)
    return rows, origins[0]


def _decoded(rows: pd.DataFrame, dtype: Any) -> pd.DataFrame:
    columns = {
        name: texts.cat.categories.astype(dtype).array.take(texts.cat.codes.to_numpy())
        for name, texts in rows.items()
    }
    table = pd.DataFrame(columns, dtype=dtype)
    table.attrs[MARKS_CHECKED] = True
    return table


def _stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join frames of categorical texts. A column that one lacks is empty there."""
    if len(frames) == 1:
        return frames[0]
    columns = {}
    for name in dict.fromkeys(name for frame in frames for name in frame):
        parts = [
            one[name]
            if name in one
            else categorical(np.zeros(len(one), int), [""], None)
            for one in frames
        ]
        if isinstance(parts[0].dtype, pd.CategoricalDtype):
            joined = union_categoricals(parts)
            columns[name] = categorical(joined.codes, joined.categories, None).array
        else:
            columns[name] = np.concatenate(parts)
    return pd.DataFrame(columns, frames[0].index.append([f.index for f in frames[1:]]))


def _answers_of(table: pd.DataFrame, request: Request) -> tuple[pd.DataFrame, Origin]:
    """Give a row per answer, under the number or the key of its row in `table`."""
    tool = tool_of(table, request.layout)
    request = evident_layout(table, tool, request)
    parts = [
        _completed(table, tool, part, request)
        for part in read_parts(table, tool, request)
    ]
    shared = parts[0].shared
    ids = "its keys" if is_keyed(table) else ROW_NUMBERS
    columns = {"task": ids, "worker": ids} | parts[0].sources
    if request.worker == FILE:
        columns["worker"] = "the file's name"
    columns |= {r: "|".join(f.name for f in shared[r]) for r in shared if shared[r]}
    if len(parts) > 1:
        named = {role: "|".join(getattr(request, role)) for role in COLUMNS}
        columns |= {role: name for role, name in named.items() if "*" in name}
    if request.allows_ticks:
        columns["question"] = (
            "the classes" if request.question == BY_CLASS else "the columns"
        )
        columns["label"] = some(list(dict.fromkeys(p.sources["label"] for p in parts)))

    if columns["task"] == ROW_NUMBERS and len(without_empty_rows(table)) < len(table):
        warn(
            f"The tasks of {table.attrs['path']} are its row numbers from 0, and each "
            "row of empty cells took a number. If those rows are no tasks, delete them."
        )

    inputs = {}
    if all(part.shared.get("task") == shared.get("task", "") for part in parts):
        shown = starting(table, INPUT) or spelled_like(table, *SHOWN)
        if not {field.column for field in shared["task"]} & {*shown} - {"Input.id"}:
            inputs = {f"shown:{column_key(bare(name))}": name for name in shown}
    frames = [_rows_of(table, tool, part, request) for part in parts]
    rows = _stacked([frame.assign(place=n) for n, frame in enumerate(frames)])
    if len(parts) > 1:
        rows = rows.sort_index(kind="stable")
    if "question" in parts[0].answers and len({*distinct(rows["question"])}) == len(
        parts
    ):
        rows["place"] = 0  # the question tells the answers apart, in any file
    for key, name in inputs.items():
        cells = as_text(each(table.iloc[:, list(table).index(name)], printed))
        rows[key] = respelled(cells, _without_upload).array[rows.index]
    rows.index = table.index[rows.index]
    origin = Origin(table.attrs["path"], request.layout, tool, columns, inputs)
    return _cleaned(rows, origin, request), origin


def _completed(table: pd.DataFrame, tool: Tool, part: Part, request: Request) -> Part:
    """Add the columns that say more of an answer than its task, worker and label."""
    shared = {"text": named_fields(table, request.text, INPUT)} | part.shared
    if "question" not in part.answers and request.question_columns:
        shared["question"] = named_fields(table, request.question_columns, INPUT)
    names = {} if request.question else {"question": (*tool.question, "question")}
    if "worker" in shared:  # a row is someone's submission
        names["assignment"] = (*tool.assignment, *ASSIGNMENT)
        names["status"] = tool.status
        names["gold"] = (tool.gold.format(bare(part.sources["label"])),)
    used = {field.name for fields in shared.values() for field in fields}
    for role, candidates in names.items():
        name = find(table, *candidates)
        if name and (role != "question" or name not in {*used, part.sources["label"]}):
            shared[role] = [Field(name)]
    return part._replace(shared=shared)


def _rows_of(
    table: pd.DataFrame, tool: Tool, part: Part, request: Request
) -> pd.DataFrame:
    rows = part.answers.copy(deep=False)
    for role, fields in part.shared.items():
        if not fields:
            continue
        if role == "gold":
            # Appen lists on several lines the answers that it accepts.
            gold = spell_labels(fields[0].cells(table), tool, request)
            texts = respelled(
                gold, lambda text: "" if "\n" in text else tidy_label(text)
            )
        elif role == "question" and not request.question:
            texts = as_text(each(fields[0].cells(table), printed))
        else:
            texts = _joined([as_text(field.cells(table)) for field in fields])
        rows[role] = texts.array[rows.index]
    if request.worker == FILE:
        name = to_text(file_stem(Path(table.attrs["path"])))
        rows["worker"] = categorical(np.zeros(len(rows), int), [name], None).array
    for role in {"task", "worker"} - {*rows}:
        ids = table.index if is_keyed(table) else np.arange(len(table))
        rows[role] = as_text(pd.Series(ids)).array[rows.index]
    return rows


def _joined(parts: list[pd.Series]) -> pd.Series:
    """Make one key of several columns. If one is blank, so is the key."""
    if len(parts) == 1:
        return parts[0]
    rows = zip(*(part.tolist() for part in parts), strict=True)
    return as_text(
        pd.Series(["|".join(r) if all(r) else "" for r in rows], dtype=object)
    )


def _without_upload(text: str) -> str:
    return UPLOAD.sub("", text) if "upload/" in text else text


def _cleaned(rows: pd.DataFrame, origin: Origin, request: Request) -> pd.DataFrame:
    """Leave out what is no answer, and check the ids of the rest."""
    tool, columns = origin.tool, origin.columns
    rows["label"] = labels = respelled(rows["label"], tidy_label)
    # pandas writes 1.0 for 1 in the columns that have gaps.
    is_one_column = request.layout == "long" and not rows["place"].any()
    if not is_one_column and any(map(str.isdecimal, labels.cat.categories)):
        rows["label"] = respelled(labels, as_integer)
    if request.layout != "counts" and request.missing:
        rows = rows[~are_missing(rows["label"], request.missing)]
    if "status" in rows:
        # Where Prodigy's buttons are the answer, "reject" means "no".
        void = tool.void[:1] if columns["status"] == columns["label"] else tool.void
        status = respelled(rows["status"], lambda s: s.lower() * (s.lower() in void))
        rows = rows.assign(status=status.array)

    if (is_blank := rows["label"] == "").any():
        has_task, has_worker = rows["task"] != "", rows["worker"] != ""
        # A row may have fewer items than there are columns for.
        is_asked = has_task | has_worker if is_one_column else has_task & has_worker
        if request.allows_ticks:  # a blank may tick nothing
            is_blank &= ~(has_task & has_worker)
        elif request.layout == "long" and (is_gap := is_blank & is_asked).any():
            warn(
                f"Skipped {is_gap.sum():,} of the {(is_gap | ~is_blank).sum():,} "
                f"{'rows' if is_one_column else 'items'} of {origin.path} because they "
                f"have no label: rows {some(rows.index[is_gap].unique())}."
            )
        rows = rows[~is_blank]
    is_by_author = tool is LABEL_STUDIO and columns["worker"] in tool.worker
    if is_by_author and (by_model := rows["worker"].isin(["", "None"])).any():
        warn(
            f"Left out {by_model.sum():,} annotations of {origin.path} that have no "
            "author, which is how Label Studio imports those of a model."
        )
        rows = rows[~by_model]
    ids = rows["worker" if request.layout == "survey" else "task"]
    if request.layout != "long" and len(ids) and SUMMARY_ROW.fullmatch(ids.iloc[-1]):
        warn(
            f"Left out row {rows.index[-1]} of {origin.path}, {ids.iloc[-1]!r}, which "
            "seems to sum up the others. If it does not, move it up."
        )
        rows = rows[rows.index != rows.index[-1]]
    if request.worker == FILE:
        rows = rows.assign(task=respelled(rows["task"], _without_upload).array)
    for role in ("task", "worker", *["question"] * bool(request.question_columns)):
        check_ids(rows[role], role)
    return rows


def _one_name_each(
    rows: pd.DataFrame, origins: list[Origin], request: Request
) -> pd.DataFrame:
    """Unite the ids by which Label Studio's formats name a task or an annotator."""
    if "assignment" not in rows or request.worker == FILE:
        return rows
    shown = common_inputs(origins)
    same = rows[rows["assignment"] != ""].groupby(["assignment", *shown], observed=True)
    for role in ("worker", "task") if shown else ("worker",):
        names = same[role].agg(["first", "last"]).astype(object).drop_duplicates()
        if role == "worker":  # JSON has a number where CSV has an address
            names = names[
                names["first"].str.isdecimal() != names["last"].str.isdecimal()
            ]
        new = dict(names.to_numpy())
        is_earlier = rows["file"] < len(origins) - 1
        texts = rows[role].astype(object)
        renamed = texts.mask(is_earlier & texts.isin(new), texts.map(new))
        rows = rows.assign(**{role: as_text(renamed).array})
    return rows


def _without_repeats(rows: pd.DataFrame, origins: list[Origin]) -> pd.DataFrame:
    """Keep the last version of an answer that was exported again."""
    is_anonymous = any(origin.columns["worker"] == ANONYMOUS for origin in origins)
    key = ["task", "worker", *rows.columns.intersection(["question"])]
    if "assignment" in rows and not is_anonymous and (rows["assignment"] != "").all():
        answer = _group_numbers(rows, [*key, "assignment", "place"])
    elif len(origins) > 1:
        # Within one file, a worker may really have given the same answer twice, and
        # anonymous answers are the same only if their file is.
        key += ["label", *common_inputs(origins)]
        paths = pd.factorize(pd.Series([str(Path(o.path).resolve()) for o in origins]))[
            0
        ]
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
    kinds = respelled(
        rows["status"][is_void], lambda s: _VOID.get(s, "rejected answers")
    )
    for kind in distinct(kinds):
        warn(f"Left out {(kinds == kind).sum():,} {kind}, of {len(rows):,}.")
    return rows[~is_void]


def _yes_or_no(rows: pd.DataFrame, request: Request) -> pd.DataFrame:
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
                f"over {MAX_ANSWERS:,} answers, which is the limit. If they are free "
                "text, name other columns with label=."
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
    return _stacked(parts or [rows]).sort_values("order", kind="stable")
