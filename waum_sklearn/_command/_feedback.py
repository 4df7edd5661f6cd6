"""What a review feeds back: known labels, an audit, and workers to leave out."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from .. import _reading
from .._data._answers import Answers
from .._data._crowd_labels import CrowdLabels, to_answers
from .._data._gold import misspelt
from .._data._questions import UNNAMED, Questions
from .._data._table import COLUMNS
from .._pages._project import Project
from .._pages._review_page import LabelFile, audit_reach, latest_labels
from .._utils._messages import some, warn
from .._utils._spreadsheets import unguarded
from ._options import RunOptions

_SMALL_SHARE = 0.05  # of the tasks, about as much as an interval leaves open anyway
_UNLIKELY = 0.001


@dataclass(frozen=True, eq=False)
class Review:
    """Labels that are known to be true, each keyed by task, or by task and question."""

    project: Project
    gold_files: list[LabelFile]
    audit_files: list[LabelFile]
    audit: pd.Series
    gold: pd.Series
    drawn: pd.Index  # all the audited tasks, whether or not they are gold

    @classmethod
    def read(
        cls, options: RunOptions, exports: _reading.Exports, tasks: pd.Index
    ) -> Self:
        """Read the files of --gold, which overrule the export's own, and --audit."""
        files = {
            path: _read_file(path, exports, tasks)
            for path in [*options.gold, *options.audit]
        }
        project = _find_project(options, exports, files)
        files = {path: _renamed(file, project) for path, file in files.items()}
        reviewed, audit = (
            _labels_in_run([(path, files[path]) for path in paths], exports, tasks)
            for paths in (options.gold, options.audit)
        )
        gold = latest_labels([exported_gold(exports, tasks), reviewed])
        # The audit stands for the tasks that nobody chose, so a chosen one is gold.
        is_chosen = audit.index.isin(gold.index)
        return cls(
            project,
            [files[path] for path in options.gold],
            [files[path] for path in options.audit],
            audit[~is_chosen],
            latest_labels([gold, audit[is_chosen]]),
            audit.index,
        )

    def within(self, answers: pd.DataFrame) -> Self:
        """Leave out of the audit what has no answer, and so gets no label."""
        answered = answers.set_index(label_key(answers)).index.unique()
        if not (is_kept := self.audit.index.isin(answered)).all():
            warn(
                f"Ignored the audited tasks {some(self.audit.index[~is_kept])}, which "
                "have no answer left."
            )
        drawn = self.drawn[~self.drawn.isin(self.audit.index[~is_kept])]
        return replace(self, audit=self.audit[is_kept], drawn=drawn)


def label_key(answers: pd.DataFrame) -> list[str]:
    """Give the columns that tell which answers lead to one label."""
    return ["task", "question"] if "question" in answers else ["task"]


def tasks_of(labels: pd.Series) -> pd.Index:
    """Give the task of each label, whether or not it has a question."""
    return labels.index.get_level_values(0)


def named_workers(
    exports: _reading.Exports, given: list[str], flag: str = "--exclude-workers"
) -> set[str]:
    """Give the workers that a flag names: by id, or in files of ids."""
    workers = set(exports.rows["worker"].unique())
    return {
        worker
        for entry in given
        for worker in _named_workers(entry, workers, exports.columns["worker"], flag)
    }


def without_workers(exports: _reading.Exports, excluded: set[str]) -> pd.DataFrame:
    """Give the answers of all but the `excluded` workers."""
    answers = exports.rows
    if not (is_excluded := answers["worker"].isin(excluded)).any():
        return answers
    found = sorted(answers["worker"][is_excluded].unique())
    if is_excluded.all():
        raise ValueError(
            f"--exclude-workers names all {len(found):,} workers of the export. List "
            "only those to leave out."
        )
    warn(
        f"Left out the {is_excluded.sum():,} answers of the excluded workers "
        f"{some(found)}."
    )
    kept = answers[~is_excluded]
    if len(lost := answers["task"][~answers["task"].isin(kept["task"])].unique()):
        warn(f"Only excluded workers answered the tasks {some(lost)}.")
    return kept


def encode_answers(
    rows: pd.DataFrame, tasks: pd.Index, gold: pd.Series, audit: pd.Series | None = None
) -> dict[str, Answers]:
    """Give the answers to each question, or to the only one, which has no name."""
    if "question" in rows:
        return Questions.encode(rows, tasks, gold, audit).by_name()
    return {UNNAMED: to_answers(CrowdLabels(rows[COLUMNS], tasks, gold, audit))}


def exported_gold(exports: _reading.Exports, tasks: pd.Index) -> pd.Series:
    """Give the labels of the export's gold column, if it has one."""
    rows = exports.rows
    if "gold" not in rows:
        return pd.Series(dtype=object)
    given = rows[rows["gold"] != ""]
    gold = _reading.one_per_task(given, "gold", "the export", "question" in rows)
    gold = gold[tasks_of(gold).isin(tasks)]
    if meant := misspelt(gold.unique(), rows["label"].unique()):
        warn(
            f"Left out the export's gold {some(list(meant))}, which the answers spell "
            f"{some(list(meant.values()))}. To use it, spell it that way too."
        )
    return gold[~gold.isin(meant)]


def _read_file(path: Path, exports: _reading.Exports, tasks: pd.Index) -> LabelFile:
    rows = exports.rows
    labels = _reading.read_gold(path, exports.columns["task"], "question" in rows)
    ids = pd.Index(unguarded(tasks_of(labels), tasks), dtype=object)
    if "question" in rows:
        asked = unguarded(labels.index.get_level_values(1), rows["question"].unique())
        ids = pd.MultiIndex.from_arrays([ids, asked])
    classes = rows["label"].unique()
    return LabelFile.of(path, pd.Series(unguarded(labels, classes), ids, dtype=object))


def _find_project(
    options: RunOptions, exports: _reading.Exports, files: dict[Path, LabelFile]
) -> Project:
    project = Project.of(
        exports.rows,
        options.answers[0].stem,
        [f"{path.resolve()} {exports.columns['label']}" for path in options.answers],
        Project.read(options.out / "review.html"),
        [id_ for file in files.values() for id_ in file.projects],
    )
    for path, file in files.items():
        if others := [id_ for id_ in file.projects if id_ != project.id]:
            warn(
                f"{path} is a download of another project, {others[0]}, and this run's "
                f"is {project}. Its labels are taken as true here. If they are about "
                "other data with the same ids, run again without it."
            )
    return project


def _renamed(file: LabelFile, project: Project) -> LabelFile:
    """Follow the classes that the answers have renamed since the file was made."""
    labels, renamed = file.labels, project.renamed
    if old := labels[labels.isin(renamed)].unique().tolist():
        warn(
            f"Read the labels {some(old)} of {file.name} as "
            f"{some([renamed[name] for name in old])}, which the answers now call them."
        )
        labels = labels.map(lambda name: renamed.get(name, name))
    return replace(file, labels=labels)


def _labels_in_run(
    files: list[tuple[Path, LabelFile]], exports: _reading.Exports, tasks: pd.Index
) -> pd.Series:
    """Join the files of --gold, or those of --audit."""
    # One file of several may be all about a batch that is no longer in the run.
    is_related = any(tasks_of(file.labels).isin(tasks).any() for _, file in files)
    found = []
    for path, file in files:
        is_in_run = are_among(tasks_of(file.labels), tasks, "task", path, is_related)
        if "question" in exports.rows:
            asked = file.labels.index.get_level_values(1)
            known = exports.rows["question"].unique()
            is_in_run &= are_among(asked, known, "question", path, len(files) > 1)
        found.append(file.labels[is_in_run])
        _check_spelling(found[-1], exports.rows["label"].unique(), path)
    return latest_labels(found)


def _named_workers(
    entry: str, workers: set[str], column: str, flag: str
) -> Iterable[str]:
    if entry in workers:
        return [entry]
    if os.path.isfile(entry):
        ids = pd.Index(unguarded(_reading.read_workers(Path(entry), column), workers))
        are_among(ids, workers, "worker", Path(entry))
        return ids  # the others may turn up in a later batch
    names = [name for name in map(_reading.to_text, entry.split(",")) if name]
    names = unguarded(names, workers)
    if unknown := [name for name in names or [entry] if name not in workers]:
        raise ValueError(
            f"{flag} got {some(unknown)}, which is neither a file nor a "
            f"worker. The workers are {some(sorted(workers))}."
        )
    return names


def are_among(
    ids: pd.Index,
    known: Collection[str],
    role: str,
    path: Path,
    may_be_none: bool = False,
) -> np.ndarray:
    """Mark the `known` ids. A file may serve several batches, so others only warn."""
    found = ids.isin(known)
    if len(ids) and not (found.any() or may_be_none):
        raise ValueError(
            f"None of the {role}s in {path} ({some(ids.unique())}) is in this run, "
            f"which has {some(sorted(known))}. Check that the ids are spelled alike."
        )
    if len(others := ids[~found].unique()):
        warn(
            f"Ignored {len(others):,} {role}s of {path} that are not in this run: "
            f"{some(others)}."
        )
    return found


def _check_spelling(labels: pd.Series, classes: Collection[str], path: Path) -> None:
    for label, meant in misspelt(labels.unique(), classes).items():
        raise ValueError(
            f"The label {label!r} is spelled {meant!r} in the answers. Spell it that "
            f"way in {path} too."
        )


def describe_gaps(
    audited: pd.Index, tasks: pd.Index, exported: pd.Index, earlier: pd.Series | None
) -> str | None:
    """Say which `tasks` the audit has missed. `exported` is in order of arrival."""
    # review.html takes the tasks in a fixed order, into which new ones slot.
    if n_passed := len(audit_reach(tasks, audited)):
        if (n_gaps := n_passed - len(audited)) <= _SMALL_SHARE * n_passed:
            return None
        return (
            f"The audit lacks {n_gaps:,} of the first {n_passed:,} tasks in the random "
            "order: they arrived after it, or were skipped. So it says nothing about "
            f"some {n_gaps / n_passed:.0%} of the tasks, and its intervals may not "
            "hold for the whole. Those tasks come first in the Audit queue of "
            "review.html."
        )
    known = tasks if earlier is None else earlier.index
    last = np.flatnonzero(exported.isin(audited)).max(initial=-1)
    for late, which in [
        (tasks[~tasks.isin(known)], "that are new since the earlier results"),
        (exported[last + 1 :], "at the end of the export"),
    ]:
        share = len(late) / len(tasks)
        is_missed = share > _SMALL_SHARE and not late.isin(audited).any()
        if is_missed and (1 - share) ** len(audited) < _UNLIKELY:
            return (
                f"The audit has none of the {len(late):,} tasks {which}. It says "
                "nothing about them, and its intervals may not hold for the whole. "
                "Audit the same share of them as of the others."
            )
    return None
