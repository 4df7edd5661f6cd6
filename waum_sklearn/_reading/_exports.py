"""Read the answers out of the exports of labelling tools."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import IOBase
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any

import pandas as pd

from .._data._missing import MARKS_CHECKED
from .._data._table import COLUMNS
from .._utils._messages import some, warn
from ._adapters import is_label_studio
from ._answer_rows import FileAnswers, read_table
from ._blocks import Records
from ._doubts import doubts_about_shape, remarks
from ._guesses import MAX_FILES_TRIED, advice
from ._merging import merged
from ._request import FILE, Request
from ._tables import ShapeError, Table, open_table
from ._tools import KNOWN

AnyPath = str | PathLike[str]
Columns = str | Iterable[str] | None


def read_answers(
    path: AnyPath | Iterable[AnyPath],
    *,
    task: Columns = None,
    worker: Columns = None,
    label: Columns = None,
    layout: str = "long",
    missing: Any = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    r"""Read a long table of answers from one file, or from several.

    The exports of MTurk, Toloka, Label Studio, CrowdFlower/Appen, Prodigy and
    Zooniverse are recognised. Rejected answers, rows with no label and assignments
    that were exported twice are left out, each kind with a warning that counts them.
    Answers that do not look like a crowd's give a warning with the likely cure.

    Parameters
    ----------
    path : path-like or list of path-like
        CSV, TSV, Parquet, Excel, OpenDocument, JSON or JSON Lines, told apart by
        their extension.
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
    layout : {"long", "wide", "survey", "counts", "nested"}, default="long"
        What a row is, and what `label` names.

        - "long": an answer; its column, or several of which one is ticked.
        - "wide": a task; the workers' columns, by default all but the task.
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
        The columns `task`, `worker` and `label`, in the order of the files. All
        three are text, whatever the format, so that ``007`` stays ``007``.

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
    request = Request.checked(
        layout, encoding, task=task, worker=worker, label=label, missing=missing
    )
    rows = read_exports(paths, request).rows
    # Without pandas' own type for text, astype would pad each cell to the longest.
    return rows[COLUMNS].astype(pd.Series([""]).dtype)


@dataclass(frozen=True, eq=False)
class Exports:
    """The answers that count, with what else the files say about their tasks."""

    rows: pd.DataFrame  # task, worker, label, and perhaps gold and text
    columns: dict[str, str]  # where each is in the first file


def read_exports(paths: list[Path], request: Request) -> Exports:
    """Read `paths` as one table, and warn of whatever may have gone wrong."""
    if not paths:
        raise ValueError("The list of files is empty. Give at least one export.")
    heads: list[Table] = []
    try:
        with _no_garbage_collection():
            files = list(_read_files(paths, request, heads))
        rows, notes = merged(files)
        for note in [*(note for file in files for note in file.notes), *notes]:
            warn(note)
        if rows.empty:
            raise ShapeError(
                f"There is no answer in {some(list(map(str, paths)))}: every row is "
                f"rejected, or has nothing under {files[0].columns['label']!r}.",
                "Check that this is the label column.",
            )
    except ShapeError as error:
        cure = advice(heads, request) or error.cure
        raise ValueError(f"{error.cause} {cure}") from None

    doubts = [doubt for file in files for doubt in file.doubts]
    if signs := doubts_about_shape(rows, files, request):
        causes = " ".join(sign.cause for sign in signs)
        doubts.append(f"{causes} {advice(heads, request) or signs[0].cure}")
    for message in dict.fromkeys([*doubts, *remarks(rows, files, request)]):
        warn(message)
    kept = rows.columns.intersection([*COLUMNS, "gold", "text"])
    rows = rows[kept].reset_index(drop=True)
    rows.attrs[MARKS_CHECKED] = True
    return Exports(rows, files[0].columns)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Spare the search for cycles among millions of records, which has none to find."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_files(
    paths: list[Path], request: Request, heads: list[Table]
) -> Iterator[FileAnswers]:
    """Read each file, and leave the first rows of some in `heads`, to try others on."""
    named = [*request.task, *request.worker, *request.label]
    known = [*KNOWN, *named, *(name.partition(".")[0] for name in named)]
    pieces: list[Table] = []
    for number, path in enumerate(paths):
        with open_table(path, known, request.encoding) as table:
            # A storage of Label Studio has a file for each task or annotation, and
            # one of them may show neither the questions nor any answer.
            is_piece = len(table.first) == 1 and is_label_studio(table)
            if is_piece and request.worker != FILE:
                pieces.append(table)
                continue
            try:
                yield _read_with_head(table, request, heads)
            except ShapeError:
                # The cure may need the other files, as when each is a worker's.
                for other in paths[number + 1 :][: MAX_FILES_TRIED - 1]:
                    with (
                        suppress(ValueError, OSError),
                        open_table(other, known, request.encoding) as table,
                    ):
                        heads.append(table.shortened())
                raise
    if pieces:
        records = Records.of([piece.first.cells[0] for piece in pieces])
        others = f" and {len(pieces) - 1:,} more files" * (len(pieces) > 1)
        path = Path(f"{pieces[0].path}{others}")
        yield _read_with_head(Table(path, records), request, heads)


def _read_with_head(table: Table, request: Request, heads: list[Table]) -> FileAnswers:
    gc.collect(0)  # what pandas left of the last file
    heads[MAX_FILES_TRIED - 1 :] = [table.shortened()]
    return read_table(table, request)
