"""The page on which a person checks doubtful labels, and audits a random sample."""

import json
import os
import re
import zlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from string import Template
from typing import Any, Self

import numpy as np
import pandas as pd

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
_SCRIPTS = ["decisions", "format-2", "queue", "classes", "view"]

# Each row of a download names its project and its time, whatever the file is renamed.
_STAMP = re.compile(rb"waum-([0-9a-f]{10})-(\d{13})")
_NAME = re.compile(r"(?:reviewed|audit)-.*-([0-9a-f]{10})\b")

_BY_CHANCE = 1e-4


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

    A task has a list of `questions`, each of which points into the page's list.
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
    items = pd.concat(
        [
            _items(summary, of_question(checked, q), of_question(audited, q)).assign(
                question=k
            )
            for k, (q, summary) in enumerate(summaries.items())
        ],
        ignore_index=True,
    )
    items["number"], tasks = pd.factorize(items["task"])

    def shown(asked: pd.DataFrame, describe: Any) -> Iterator[dict[str, Any]]:
        described: dict[int, dict[str, Any]] = {}
        for k, summary in enumerate(summaries.values()):
            rows = asked["position"][asked["question"] == k]
            described |= dict(
                zip(rows.index, describe(summary, rows.to_numpy()), strict=True)
            )
        for task, group in groupby(asked.itertuples(), attrgetter("task")):
            # An audited question holds its place in Check, but is not shown there.
            questions = [
                {"question": item.question}
                | (
                    described[item.Index]
                    if item.is_open
                    else {"audited": guard(item.audited)}
                )
                for item in group
            ]
            is_open = not all("audited" in question for question in questions)
            content = _content(task, texts, images) if is_open else {}
            yield _named(task) | content | {"questions": questions}

    # A task comes up once, for the likeliest error among its questions.
    to_check = items[items["needs_check"]]
    lowest = to_check.groupby("number")["belief"].transform("min")
    to_check = to_check.iloc[np.lexsort((to_check["number"], lowest))]
    # The audit never looks at Check, or it would no longer be random.
    to_audit = items[items["is_open"]]
    place = audit_order(tasks).argsort()[to_audit["number"]]
    to_audit = to_audit.iloc[place.argsort(kind="stable")]
    queues = [("check", to_check, _verdicts), ("audit", to_audit, _places)]
    for name, asked, describe in queues:
        is_open = asked["is_open"]
        opens_a_task = is_open & ~asked.duplicated(["number", "is_open"])
        queue = _fitting(shown(asked[opens_a_task.cumsum() <= n_tasks], describe), room)
        data[name] |= {"tasks": queue, "nOpen": int(is_open.sum())}
    data["audit"]["nPassed"] = sum(
        int(np.sum(~audit_reach(summary.answers.tasks, of_question(audited, q).index)))
        for q, summary in summaries.items()
    )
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


def _items(summary: FitSummary, checked: pd.Series, audited: pd.Series) -> pd.DataFrame:
    """Give a row for each task of one question."""
    tasks, votes = summary.answers.tasks, summary.answers.votes
    return pd.DataFrame(
        {
            "task": tasks,
            "position": np.arange(len(tasks)),
            # Tasks with no answer come last: their labels are not trained on.
            "belief": summary.confidence + 2 * (votes.n_answers == 0),
            "needs_check": ~votes.is_gold & ~tasks.isin(checked.index),
            "is_open": ~tasks.isin(audited.index),
            "audited": audited.reindex(tasks).to_numpy(),
        }
    )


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
        rows = _fitting((_row(key, label) for key, label in items), room)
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


def _verdicts(summary: FitSummary, positions: np.ndarray) -> Iterator[dict[str, Any]]:
    """Give the votes and our label, with each class as its position."""
    tallies = summary.answers.take(positions).votes.tally()
    for position, tally in zip(positions, tallies, strict=True):
        label = int(summary.probas[position].argmax())
        yield {
            "label": label,
            "confidence": round(float(summary.posterior[position, label]), 3),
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
