"""The page on which a person checks uncertain labels, and audits a random sample."""

import json
import os
import re
import zlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from string import Template
from typing import Any, Self

import numpy as np
import pandas as pd

from .. import _storage
from .._data._questions import of_question
from .._reports._content import data_url, look_up
from .._reports._summary import FitSummary
from .._utils._spreadsheets import guard
from ._project import Project, stable_hashes

_PAGE_BYTES = 19_000_000
_EARLIER_BYTES = 3_000_000  # for the labels of each flag's files
_N_TASKS = 1_000  # in each queue
_N_IMAGES = 300  # likewise; each takes time to read
_N_DECISIONS = 4_000  # likewise, unless that leaves too few tasks for an audit
_FEWEST_TASKS = 200
_TEXT_LENGTH = 20_000
_IMAGE_SIZE = 640
_IMAGE_BYTES = 28_000
_BYTES_HASHED = 2**16  # of an image
_BY_CHANCE = 1e-4  # the level of the test that an audit followed `audit_order`

_FOLDER = files(__package__) / "templates"
_SCRIPTS = [
    files(_storage) / "review-format-2.js",
    *(_FOLDER / f"review-{x}.js" for x in ["decisions", "queue", "classes", "view"]),
]

# Each row of a download names its project and its time, whatever the file is renamed.
_STAMP = re.compile(rb"waum-([0-9a-f]{10})-(\d{13})")
_NAME = re.compile(r"(?:reviewed|audit)-.*-([0-9a-f]{10})\b")


@dataclass(frozen=True, eq=False)
class LabelFile:
    """A file of true labels, which may be a download of the page."""

    name: str
    labels: pd.Series  # by task, and perhaps by question; also of other runs' tasks
    time: int = 0  # of the download, or else of the last edit, in milliseconds
    downloads: Sequence[int] = ()  # the times of those that its rows are from
    projects: Sequence[str] = ()  # and their ids

    @classmethod
    def of(cls, path: Path, labels: pd.Series) -> Self:
        """Note where the `labels` that were read from `path` come from."""
        stamps = set(_STAMP.findall(path.read_bytes()))
        downloads = sorted(int(time) for _, time in stamps)
        projects = {id_.decode() for id_, _ in stamps} or _NAME.findall(path.name)
        time = downloads[-1] if downloads else path.stat().st_mtime_ns // 10**6
        return cls(path.name, labels, time, downloads, sorted(projects))


def review_page(
    summaries: dict[str, FitSummary],
    project: Project,
    *,
    texts: pd.Series | None = None,
    images: Any = None,
    reviewed: Sequence[LabelFile] = (),
    audit: Sequence[LabelFile] = (),
) -> str:
    """Give the HTML. `reviewed` and `audit` are the files of --gold and --audit.

    A queued task refers to its questions by their position in ``data["questions"]``.
    """
    data: dict[str, Any] = {
        "project": vars(project),
        "renamed": [[guard(old), guard(new)] for old, new in project.renamed.items()],
        "questions": list(_questions(summaries)),
        "check": _repeated(reviewed),
        "audit": _repeated(audit),
    }
    room = (_PAGE_BYTES - _size(data)) // 2
    n_tasks = _N_TASKS if images is None else _N_IMAGES
    n_tasks = min(n_tasks, max(_N_DECISIONS // len(summaries), _FEWEST_TASKS))
    checked, audited = (latest_labels(f.labels for f in fs) for fs in (reviewed, audit))
    items = _items(summaries, checked, audited)
    to_check, to_audit = items[items["needs_check"]], items[items["is_open"]]
    for name, asked, queue in [
        ("check", to_check, _check_queue(to_check, n_tasks, list(summaries.values()))),
        ("audit", to_audit, _audit_queue(to_audit, n_tasks)),
    ]:
        data[name]["tasks"] = _within_bytes(_by_task(queue, texts, images), room)
        data[name]["nOpen"] = int(asked["is_open"].sum())
    data["audit"]["nPassed"] = sum(
        int(np.sum(~audit_reach(summary.answers.tasks, of_question(audited, q).index)))
        for q, summary in summaries.items()
    )
    data["run"] = zlib.crc32(_json(data).encode())
    return Template((_FOLDER / "review.html").read_text("utf-8")).substitute(
        project=project,
        style=(_FOLDER / "review.css").read_text("utf-8"),
        script="\n".join(script.read_text("utf-8") for script in _SCRIPTS),
        data=_json(data),
    )


def latest_labels(sources: Iterable[pd.Series]) -> pd.Series:
    """Join labels that are keyed by task. The later source wins."""
    labels = pd.concat([*filter(len, sources)] or [pd.Series(dtype=object)])
    return labels[~labels.index.duplicated(keep="last")]


def _questions(summaries: dict[str, FitSummary]) -> Iterator[dict[str, Any]]:
    """Give each question with its classes, each with its `index` in the fit."""
    ordered = [s.answers.classes[s.class_order()].tolist() for s in summaries.values()]
    for (name, summary), classes in zip(summaries.items(), ordered, strict=True):
        if len(classes) == 1:
            # Nobody ticked this box, but a reviewer may: offer what others offer.
            alike = [one for one in ordered if len(one) > 1 and classes[0] in one]
            classes = min(alike, key=len, default=classes)
        index = {one: k for k, one in enumerate(summary.answers.classes.tolist())}
        offered = [_named(one) | {"index": index.get(one, -1)} for one in classes]
        yield _named(name) | {"classes": offered}


def _items(
    summaries: dict[str, FitSummary], checked: pd.Series, audited: pd.Series
) -> pd.DataFrame:
    """Give a row for each question about each task."""
    tables = {}
    for k, (question, summary) in enumerate(summaries.items()):
        tasks, votes = summary.answers.tasks, summary.answers.votes
        is_checked = votes.is_gold | tasks.isin(of_question(checked, question).index)
        tables[k] = pd.DataFrame(
            {
                "task": tasks,
                "label": summary.label,
                "confidence": summary.confidence,
                "pruned": summary.pruned,
                "is_answered": votes.n_answers > 0,
                "needs_check": ~is_checked,
                "audited": of_question(audited, question).reindex(tasks).to_numpy(),
            }
        )
    items = pd.concat(tables, names=["question", "position"]).reset_index()
    number, tasks = pd.factorize(items["task"])
    hashes = stable_hashes(tasks.tolist())[number]
    return items.assign(number=number, hash=hashes, is_open=items["audited"].isna())


def _check_queue(
    items: pd.DataFrame, n_tasks: int, summaries: list[FitSummary]
) -> Iterator[tuple[Hashable, dict[str, Any]]]:
    """Order the tasks by their likeliest error. Classes are given by position."""
    # Tasks with no answer come last: their labels are not trained on.
    rank = items["confidence"] + 2 * ~items["is_answered"]
    lowest = rank.groupby(items["number"]).transform("min")
    items = _first(items.iloc[np.lexsort((items["number"], lowest))], n_tasks)
    positions = items[items["is_open"]].groupby("question")["position"]
    votes = {k: summaries[k].votes_on(rows.to_numpy()) for k, rows in positions}
    for item in items.itertuples():
        if item.is_open:
            shown = {
                "label": item.label,
                "confidence": round(item.confidence, 3),
                "votes": next(votes[item.question]),
                "pruned": item.pruned,
            }
        else:  # it holds its place, for the download, but is not asked
            shown = {"audited": guard(item.audited)}
        yield item.task, {"question": item.question} | shown


def _audit_queue(
    items: pd.DataFrame, n_tasks: int
) -> Iterator[tuple[Hashable, dict[str, Any]]]:
    """Follow `audit_order`. It ignores Check, so that the sample stays random."""
    for item in _first(items.sort_values("hash", kind="stable"), n_tasks).itertuples():
        yield item.task, {"question": item.question, "place": item.hash / 2.0**64}


def _first(items: pd.DataFrame, n_tasks: int) -> pd.DataFrame:
    """Cut a queue after `n_tasks` tasks that have an open question."""
    opens_a_task = items["is_open"] & ~items.duplicated(["number", "is_open"])
    return items[opens_a_task.cumsum() <= n_tasks]


def _by_task(
    queue: Iterable[tuple[Hashable, dict[str, Any]]], texts: Any, images: Any
) -> Iterator[dict[str, Any]]:
    """Give each task once, with its questions and, if any is asked, its content."""
    for task, group in groupby(queue, itemgetter(0)):
        questions = [question for _, question in group]
        is_open = not all("audited" in question for question in questions)
        content = _content(task, texts, images) if is_open else {}
        yield _named(task) | content | {"questions": questions}


def _named(value: Hashable) -> dict[str, Any]:
    """Give an id or a class as it is shown and, if that differs, as it is saved."""
    name, cell = str(value), guard(value)
    return {"name": name} if cell == name else {"name": name, "cell": cell}


def _repeated(passed: Sequence[LabelFile]) -> dict[str, Any]:
    """Give the files that each download repeats, and name those that are too large."""
    labels = latest_labels(file.labels for file in passed)
    repeated, room = {}, _EARLIER_BYTES
    for file in sorted(passed, key=lambda file: len(file.labels)):
        items = labels[file.labels.index].items()
        rows = _within_bytes((_row(key, label) for key, label in items), room)
        if len(rows) == len(file.labels):
            room -= _size(rows)
            repeated[file] = vars(file) | {"labels": rows}
    return {
        "files": [repeated[file] for file in passed if file in repeated],
        "tooLarge": [file.name for file in passed if file not in repeated],
    }


def _row(key: Any, label: str) -> list[str]:
    """Give a label as its cells: the task, itself, and the question if there is one."""
    task, *question = key if isinstance(key, tuple) else [key]
    return [guard(cell) for cell in (task, label, *question)]


def _content(task: Hashable, texts: Any, images: Any) -> dict[str, Any]:
    """Give a task's text and image, with the hashes that tell if either changes."""
    content: dict[str, Any] = {"hashes": {}}
    if (text := look_up(texts, task)) is not None:
        content["hashes"]["text"] = zlib.crc32(" ".join(str(text).split()).encode())
        content["text"] = str(text)[:_TEXT_LENGTH]
        content["nCut"] = max(len(str(text)) - _TEXT_LENGTH, 0)
    if (image := look_up(images, task)) is not None:
        content["image"] = data_url(images, task, _IMAGE_SIZE, _IMAGE_BYTES)
        content["hashes"]["image"] = zlib.crc32(_image_bytes(image))
    return content


def _image_bytes(image: Any) -> bytes:
    if not isinstance(image, str | os.PathLike):
        return np.asarray(image).tobytes()
    with open(image, "rb") as file:
        return b"%d" % os.path.getsize(image) + file.read(_BYTES_HASHED)


def _within_bytes(items: Iterable[Any], n_bytes: int) -> list[Any]:
    """Take items from the start for as long as they fit."""
    taken = []
    for item in items:
        n_bytes -= _size(item) + 1
        if n_bytes < 0:
            break
        taken.append(item)
    return taken


def _size(value: Any) -> int:
    return len(_json(value).encode())


def _json(value: Any) -> str:
    """Spell a value so that no text in it can end its script element."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.replace("<", r"\u003c")


def audit_order(tasks: pd.Index) -> np.ndarray:
    """Give the positions of the tasks, in an order of which any start is random.

    It rests on the ids alone, so later tasks slot in and move no other.
    """
    return np.argsort(stable_hashes(tasks.tolist()), kind="stable")


def audit_reach(tasks: pd.Index, audited: pd.Index) -> np.ndarray:
    """Tell which tasks were audited, along `audit_order` up to the last that was.

    A False is a task that was skipped, or that came after the audit: the sample is
    then not quite random. A sample that was drawn in another way gives no entry.
    """
    is_audited = tasks.isin(audited)[audit_order(tasks)]
    reached = np.trim_zeros(is_audited, "b")
    chance = (len(reached) / len(tasks)) ** int(reached.sum())
    return reached if chance < _BY_CHANCE or reached.all() else reached[:0]
