"""`waum inspect`: show the columns of an export, and what is read from it."""

from collections.abc import Iterator

import pandas as pd

from .. import _reading
from ._options import ReadOptions
from ._task_data import describe_exports, request_of
from ._wording import in_flags, warnings_as_notes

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
            cause = in_flags(error).partition("\n")[0]  # the columns are shown already
            print(cause, *map(in_flags, _reading.LAYOUT_LINES), sep="\n")
            return
    print(digest(exports, options))
    if cut:
        print(f"This counts only {', and '.join(cut)}. waum run reads them all.")


def digest(exports: _reading.Exports, options: ReadOptions) -> str:
    """Say what was read, with enough of it for a user to see a wrong reading."""
    lines = _describe_answers(exports.rows)
    return "\n".join([describe_exports(exports, options), *lines])


def _describe_answers(rows: pd.DataFrame) -> Iterator[str]:
    """Count the tasks, the workers and the classes, and show the first answers."""
    roles = [role for role in ("task", "question", "worker", "label") if role in rows]
    key = roles[:-2]
    sizes = (
        rows.value_counts(key, sort=False) if key[1:] else rows["task"].value_counts()
    )
    low, high = sizes.min(), sizes.max()
    per_task = (
        f"{low:,}"
        if low == high
        else f"{low:,} to {high:,} (median {sizes.median():g})"
    )
    n_tasks = rows["task"].nunique() if key[1:] else len(sizes)
    yield (
        f"  {n_tasks:,} tasks, {rows['worker'].nunique():,} workers; answers per "
        f"{' and '.join(key)}: {per_task}"
    )
    if "question" in rows:
        questions = list(rows.groupby("question", sort=False)["label"])
        yield f"  {len(questions):,} questions:"
        for question, labels in questions[:20]:
            yield _classes(f"    {_reading.quoted(question, 40)}, ", labels)
        yield from [f"    and {len(questions) - 20:,} more"] * (len(questions) > 20)
    else:
        yield _classes("  ", rows["label"])
    first = [
        roles,
        *(
            [_reading.quoted(text) for text in row]
            for row in rows[roles][:3].to_numpy()
        ),
    ]
    widths = [max(map(len, column)) for column in zip(*first, strict=True)]
    for row in first:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _classes(start: str, labels: pd.Series) -> str:
    counts = labels.value_counts()
    items = [
        f"{_reading.quoted(name)} {count:,}" for name, count in counts[:12].items()
    ]
    rest = f" and {len(counts) - 12:,} more" * (len(counts) > 12)
    return f"{start}{len(counts):,} classes: {', '.join(items)}{rest}"
