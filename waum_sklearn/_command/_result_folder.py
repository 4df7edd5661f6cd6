"""Write the results, without harm to earlier ones or to the input."""

import hashlib
import json
import os
import shutil
from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from secrets import token_hex
from typing import Any

from filelock import FileLock

from .._storage._archive import MODEL_FILES
from .._utils._extras import import_extra
from .._utils._messages import some, warn
from .._utils._spreadsheets import guarded

# Lists the files that we wrote, with their digests, to tell them from the user's own.
RECORD = ".waum.json"
LOCK = ".waum.lock"

_TABLES = ("tasks", "train", "workers", "relabel", "changes")
_RESULTS = {"report.html", "review.html", *MODEL_FILES}.union(
    f"{table}.{suffix}" for table in _TABLES for suffix in ("csv", "parquet")
)
_ASIDE = ".waum-"
_EARLIER = "earlier-"
_MARKER = "INCOMPLETE.txt"


def written_files(out: Path) -> dict[str, str | None]:
    """Give the results that are in `out`, with their digests where those are known."""
    try:
        record = dict(json.loads((out / RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        # A copy of the folder may have lost the record, which is hidden.
        record = dict.fromkeys(_RESULTS if _looks_like_a_run(out) else [])
    return {n: record[n] for n in sorted(_RESULTS & {*record}) if (out / n).is_file()}


def _looks_like_a_run(out: Path) -> bool:
    has_model = any((out / name).exists() for name in MODEL_FILES)
    others = ("tasks.csv", "train.csv", "workers.csv", "report.html")
    return has_model or all((out / name).is_file() for name in others)


def refuse_to_replace_a_run(out: Path, by: str) -> None:
    """Keep the other commands from writing over the results of `waum run`."""
    if _looks_like_a_run(out) or "report.html" in written_files(out):
        raise FileExistsError(
            f"{out} holds the results of a run, which {by} would replace. Choose "
            "another --out."
        )


def is_input(path: Path, flags: Namespace) -> bool:
    """Tell whether a flag names the file at `path`, under any name."""
    given = vars(flags)
    names = [given.get(flag) for flag in ("features", "task_ids", "texts", "groups")]
    for flag in ("answers", "gold", "audit", "exclude_workers", "reference"):
        names += given.get(flag, [])
    files = [name for name in names if name and os.path.isfile(name)]
    return path.exists() and any(map(path.samefile, files))


def check_folder(
    flags: Namespace, tables: list[str], others: Iterable[str] = ()
) -> None:
    """Refuse now what would otherwise fail, or lose data, after a long fit."""
    if flags.format == "parquet":
        import_extra("pyarrow", "files")
    out, names = flags.out, [f"{table}.{flags.format}" for table in tables]
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise NotADirectoryError(
            f"{nearest} is not a folder that can be written to. Choose another --out."
        )
    for result in (out / name for name in [*names, *others, *written_files(out)]):
        if result.is_dir():
            raise IsADirectoryError(f"{result} is a folder. Choose another --out.")
        if is_input(result, flags):
            raise ValueError(
                f"{result} is an input of this run, and the results would replace it. "
                "Give it another name, or choose another --out."
            )


def write_results(out: Path, files: dict[str, Any]) -> None:
    """Write each of the `files` aside, and only then move them all to `out`."""
    out.mkdir(parents=True, exist_ok=True)
    # A second run, of any user, waits here. The system lifts a killed run's lock.
    with FileLock(out / LOCK, mode=0o666):
        # Not a temporary folder, whose files would stay private on Windows.
        (aside := out / f"{_ASIDE}{token_hex(4)}").mkdir()
        try:
            for name, content in files.items():
                _write(content, aside / name)
            record = {name: _digest(aside / name) for name in files}
            _write(json.dumps(record, indent=0), aside / RECORD)
        except BaseException:
            shutil.rmtree(aside, ignore_errors=True)
            raise
        try:
            _swap(aside, out, list(files))
        except OSError as error:
            with suppress(OSError):  # to where users see it, and no run clears it away
                aside = aside.rename(_free_name(out, "new-results"))
            raise OSError(
                f"The results could not be moved into {out} ({error}), and are in "
                f"{aside}. If a program has the earlier ones open, close it, and move "
                "the new ones yourself."
            ) from error
        _remove_leftovers(out)


def _write(content: Any, path: Path) -> None:
    """Write a text or a table, or call the function that writes `path`."""
    if callable(content):
        content(path)
    elif isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    elif path.suffix == ".csv":
        table = guarded(content.reset_index())
        # Without a byte order mark, Excel on Windows does not read UTF-8.
        table.to_csv(path, index=False, float_format="%.6g", encoding="utf-8-sig")
    else:
        table = content.reset_index()
        # A column of text keeps its type in a week when it is empty.
        texts = [n for n in table if table[n].dtype == object or n == "group"]
        table.astype(dict.fromkeys(texts, "string")).to_parquet(path, index=False)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _swap(aside: Path, out: Path, names: list[str]) -> None:
    """Move all the earlier files out before any new one in, so that two never mix."""
    written, keep = written_files(out), _free_name(out, "kept")
    ours = [name for name in written if written[name] == _digest(out / name)]
    in_the_way = [n for n in sorted({*written, *names}) if os.path.lexists(out / n)]
    if theirs := [name for name in in_the_way if name not in ours]:
        keep.mkdir()
    # The record leaves last and comes first, so it covers whatever is in the folder.
    ours += [RECORD] if os.path.lexists(out / RECORD) else []
    moves = [(out / name, keep / name) for name in theirs]
    moves += [(out / name, aside / f"{_EARLIER}{name}") for name in ours]
    moves += [(aside / name, out / name) for name in [RECORD, *names]]
    try:
        _move_all_or_none(moves, out / _MARKER)
    finally:
        with suppress(OSError):
            keep.rmdir()  # if the moves were undone
    if theirs:
        warn(
            f"The files {some(theirs)} in {out} were edited, or are not on record as "
            f"results. They are now in {keep}."
        )


def _move_all_or_none(moves: list[tuple[Path, Path]], marker: Path) -> None:
    was_whole, done = not marker.exists(), []
    marker.write_text(
        "waum stopped while it replaced the results in this folder, so some are "
        "missing. Run it again.\n",
        encoding="utf-8",
    )
    try:
        for source, target in moves:
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        if was_whole:
            marker.unlink()
        raise
    marker.unlink()


def _free_name(out: Path, stem: str) -> Path:
    folders = (out / f"{stem}-{number}" for number in count(1))
    return next(path for path in folders if not os.path.lexists(path))


def _remove_leftovers(out: Path) -> None:
    """Clear away this run's folder, and those of runs that were killed."""
    for folder in out.glob(f"{_ASIDE}*"):
        with suppress(OSError):
            names = {path.name.removeprefix(_EARLIER) for path in folder.iterdir()}
            if names <= {*_RESULTS, RECORD}:
                shutil.rmtree(folder)
