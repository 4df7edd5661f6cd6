"""`waum inspect`: show the columns of an export, and what is read from it."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from .._data._table import label_key
from .._reading._answers import Exports, open_exports, read_exports
from .._reading._overview import LAYOUT_LINES, describe_columns, quoted
from .._reading._roles import ShapeError
from .._utils._messages import in_flags, some, warnings_as_notes
from ._inputs import request_of

MAX_BYTES = 2**25  # of each file of lines, so that the answer comes at once
_MAX_COLUMNS, _MAX_QUESTIONS, _MAX_CLASSES = 200, 20, 12


@warnings_as_notes()
def inspect(flags: Namespace) -> None:
    """Print the columns and, if the flags give a reading, a digest of the answers."""
    request, cut = request_of(flags), []

    def tables() -> Iterator[pd.DataFrame]:
        shown = None
        for table in open_exports(flags.answers, request, MAX_BYTES):
            if set(table) != shown:
                lines = describe_columns(table, _MAX_COLUMNS)
                print(table.attrs["path"], *lines, "", sep="\n", flush=True)
            shown = set(table)
            if table.attrs["is_cut"]:
                cut.append(f"the first {len(table):,} rows of {table.attrs['path']}")
            yield table

    try:
        exports = read_exports(tables(), request)
    except ShapeError as error:
        cause = in_flags(error).partition("\n")[0]  # the columns are shown already
        print(cause, *map(in_flags, LAYOUT_LINES), sep="\n")
        return
    print(describe_exports(exports, flags.answers), *digest(exports.rows), sep="\n")
    if cut:
        print(f"This counts only {', and '.join(cut)}. waum run reads them all.")


def describe_exports(exports: Exports, paths: list[Path]) -> str:
    """Say what was read, and from which columns."""
    files = some([path.name for path in paths])
    columns = ", ".join(
        f"{role}: {exports.columns[role]}"
        for role in ("task", "worker", "label", "question", "text", "gold")
        if role in exports.rows and role in exports.columns
    )
    return f"Read {len(exports.rows):,} answers from {files} ({columns})."


def digest(rows: pd.DataFrame) -> Iterator[str]:
    """Show enough of the answers for a user to see a wrong reading."""
    key = label_key(rows)
    sizes = rows.groupby(key, sort=False).size()
    low, high = sizes.min(), sizes.max()
    spread = f" to {high:,} (median {sizes.median():g})" if low < high else ""
    yield (
        f"  {len(sizes.index.unique(0)):,} tasks, {rows['worker'].nunique():,} "
        f"workers; answers per {' and '.join(key)}: {low:,}{spread}"
    )
    if "question" in rows:
        questions = list(rows.groupby("question", sort=False)["label"])
        yield f"  {len(questions):,} questions:"
        for question, labels in questions[:_MAX_QUESTIONS]:
            yield f"    {quoted(question, 40)}, {_count_classes(labels)}"
        if questions[_MAX_QUESTIONS:]:
            yield f"    and {len(questions) - _MAX_QUESTIONS:,} more"
    else:
        yield f"  {_count_classes(rows['label'])}"
    first = rows[:3][[*key, "worker", "label"]].map(quoted)
    widths = [max(map(len, [role, *cells])) for role, cells in first.items()]
    for row in [first.columns, *first.to_numpy()]:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _count_classes(labels: pd.Series) -> str:
    counts = labels.value_counts()
    items = [f"{quoted(name)} {n:,}" for name, n in counts[:_MAX_CLASSES].items()]
    rest = f" and {len(counts) - len(items):,} more" * (len(counts) > len(items))
    return f"{len(counts):,} classes: {', '.join(items)}{rest}"
