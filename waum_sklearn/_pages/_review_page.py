"""The page on which a person checks doubtful labels, and audits a random sample."""

import json
import os
import re
import zlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, Self

import numpy as np
import pandas as pd

from .._reports._layout import class_order
from .._reports._selection import look_up
from .._reports._summary import FitSummary
from .._reports._thumbnails import data_url
from .._utils._spreadsheets import guard
from ._project import Project, stable_hashes

_PAGE_BYTES = 19_000_000
_EARLIER_BYTES = 3_000_000  # for the labels of each flag's files
_N_TASKS = 1_000  # in each queue
_N_IMAGES = 300  # likewise; each takes time to read
_TEXT_LENGTH = 20_000
_IMAGE_SIZE = 640
_IMAGE_BYTES = 28_000
_BYTES_HASHED = 2**16  # of an image
_SCRIPTS = ["decisions", "format-2", "queue", "classes", "view"]

# Each row of a download names its project and its time, whatever the file is renamed.
_STAMP = re.compile(rb"waum-([0-9a-f]{10})-(\d{13})")
_NAME = re.compile(r"(?:reviewed|audit)-.*-([0-9a-f]{10})\b")

_BY_CHANCE = 1e-4


@dataclass(frozen=True, eq=False)
class LabelFile:
    """A file of true labels, which may be a download of the page."""

    name: str
    labels: pd.Series  # by task, also for tasks that are not in the run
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
    summary: FitSummary,
    project: Project,
    *,
    texts: pd.Series | None = None,
    images: Any = None,
    reviewed: Sequence[LabelFile] = (),
    audit: Sequence[LabelFile] = (),
) -> str:
    """Give the HTML. `reviewed` and `audit` are the files of --gold and --audit.

    A task has a list of `questions`, each of which points into the page's list.
    """
    tasks, classes = summary.answers.tasks, summary.answers.classes.tolist()
    in_order = [_named(classes[k]) | {"index": k} for k in class_order(summary)]
    data: dict[str, Any] = {
        "project": vars(project),
        "renamed": [[guard(old), guard(new)] for old, new in project.renamed.items()],
        "questions": [{"name": "", "classes": in_order}],
        "check": _repeated(reviewed),
        "audit": _repeated(audit),
    }
    room = (_PAGE_BYTES - _size(data)) // 2
    n_tasks = _N_TASKS if images is None else _N_IMAGES
    checked, audited = (latest_labels(f.labels for f in fs) for fs in (reviewed, audit))
    is_audited = tasks.isin(audited.index)

    def shown(position: int, question: dict[str, Any]) -> dict[str, Any]:
        task = tasks[position]
        # An audited task holds its place in Check, but is not shown there.
        if is_audited[position]:
            return _named(task) | {"questions": [{"audited": guard(audited[task])}]}
        return _named(task) | _content(task, texts, images) | {"questions": [question]}

    to_check = _check_order(summary)
    to_check = to_check[~tasks.isin(checked.index)[to_check]]
    # The audit never looks at Check, or it would no longer be random.
    to_audit = audit_order(tasks)
    to_audit = to_audit[~is_audited[to_audit]]
    queues = [("check", to_check, _verdicts), ("audit", to_audit, _places)]
    for name, positions, describe in queues:
        is_open = ~is_audited[positions]
        first = positions[is_open.cumsum() <= n_tasks]
        queue = _fitting(map(shown, first, describe(summary, first)), room)
        data[name] |= {"tasks": queue, "nOpen": int(is_open.sum())}
    data["audit"]["nPassed"] = int(np.sum(~audit_reach(tasks, audited.index)))
    data["run"] = zlib.crc32(_json(data).encode())
    return Template(_source("review.html")).substitute(
        project=project,
        style=_source("review.css"),
        script="\n".join(_source(f"review-{name}.js") for name in _SCRIPTS),
        data=_json(data),
    )


def latest_labels(sources: Iterable[pd.Series]) -> pd.Series:
    """Join labels that are keyed by task. The later source wins."""
    labels = pd.concat([*filter(len, sources)] or [pd.Series(dtype=object)])
    return labels[~labels.index.duplicated(keep="last")]


def _check_order(summary: FitSummary) -> np.ndarray:
    """Give the positions of all but the gold tasks, the likeliest errors first.

    Tasks with no answer come last: their labels are not trained on.
    """
    votes = summary.answers.votes
    belief = summary.beliefs[np.arange(votes.n_tasks), summary.probas.argmax(axis=1)]
    order = np.lexsort((belief, votes.n_answers == 0))
    return order[~votes.is_gold[order]]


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
        rows = _fitting(([guard(task), guard(label)] for task, label in items), room)
        if len(rows) == len(file.labels):
            room -= _size(rows)
            repeated[file] = vars(file) | {"labels": rows}
    return {
        "files": [repeated[file] for file in passed if file in repeated],
        "tooLarge": [file.name for file in passed if file not in repeated],
    }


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


def _verdicts(summary: FitSummary, positions: np.ndarray) -> Iterator[dict[str, Any]]:
    """Give the votes and our label, with each class as its position."""
    tallies = summary.answers.take(positions).votes.tally()
    for position, tally in zip(positions, tallies, strict=True):
        label = int(summary.probas[position].argmax())
        yield {
            "label": label,
            "confidence": round(float(summary.beliefs[position, label]), 3),
            "votes": {int(k): int(tally[k]) for k in np.flatnonzero(tally)},
            "pruned": bool(summary.cut and summary.cut.pruned[position]),
        }


def _places(summary: FitSummary, positions: np.ndarray) -> Iterator[dict[str, Any]]:
    """Give each task's place in the audit's order, which holds for every run."""
    hashes = stable_hashes(summary.answers.tasks[positions])
    return ({"place": place} for place in (hashes / 2.0**64).tolist())


def _fitting(items: Iterable[Any], n_bytes: int) -> list[Any]:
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


def _source(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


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
