"""`waum inspect`: show the columns of an export, and what is read from it."""

from collections.abc import Iterator

import pandas as pd

from .. import _reading
from ._notes import warnings_as_notes
from ._options import ReadOptions
from ._task_data import digest, request_of
from ._wording import in_flags

MAX_BYTES = 2**25  # of each file of lines, so that the answer comes at once

_MAX_COLUMNS = 200


def inspect(options: ReadOptions) -> None:
    """Print the columns and, if the flags give a reading, a digest of the answers."""
    request, cut = request_of(options), []

    def tables() -> Iterator[pd.DataFrame]:
        shown = None
        for table in _reading.open_exports(options.answers, request, MAX_BYTES):
            if set(table) != shown:
                lines = _reading.describe_columns(table, _MAX_COLUMNS)
                print(table.attrs["path"], *lines, "", sep="\n", flush=True)
            shown = set(table)
            if table.attrs["is_cut"]:
                cut.append(f"the first {len(table):,} rows of {table.attrs['path']}")
            yield table

    with warnings_as_notes():
        try:
            exports = _reading.read_exports(tables(), request)
        except _reading.ShapeError as error:
            cause = str(error).partition("\n")[0]  # the columns are shown already
            print(*map(in_flags, [cause, *_reading.LAYOUT_LINES]), sep="\n")
            return
    print(digest(exports, options))
    if cut:
        print(f"This counts only {', and '.join(cut)}. waum run reads them all.")
