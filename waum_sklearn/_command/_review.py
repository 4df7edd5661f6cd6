"""The true labels that a review feeds back: read them, and join them to the answers."""

from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._data._answers import Answers
from .._data._crowd_labels import CrowdLabels, to_answers
from .._data._questions import UNNAMED, Questions, of_question
from .._data._spelling import misspelt
from .._data._table import COLUMNS, is_in, label_key
from .._pages._project import Project
from .._pages._quality import Quality
from .._pages._review_page import LabelFile, audit_reach, latest_labels
from .._reading._answers import Exports
from .._reading._task_files import one_per_key, read_gold
from .._reports._summary import FitSummary
from .._utils._messages import some, warn
from .._utils._spreadsheets import unguarded
from ._inputs import are_among

_SMALL_SHARE = 0.05  # of the tasks, about as much as an interval leaves open anyway
_UNLIKELY = 0.001


@dataclass(frozen=True, eq=False)
class Review:
    """Labels that are known to be true, each keyed by task, or by task and question."""

    project: Project
    files: dict[str, Any]  # those of each flag, as the review page takes them
    gold: pd.Series
    audit: pd.Series  # may repeat some of the gold
    exported: pd.Series  # the task of each answer, in order of arrival

    def measure(
        self, question: str, summary: FitSummary, earlier: pd.Series | None
    ) -> Quality:
        """Measure the labels of a question, and point out what the audit missed."""
        quality, tasks = Quality.measure(summary), summary.answers.tasks
        if quality.accuracy is None:
            return quality
        gaps = describe_gaps(
            of_question(self.audit, question).index,
            tasks,
            pd.Index(self.exported.unique()).intersection(tasks),
            None if earlier is None else of_question(earlier, question),
        )
        return replace(quality, warnings=[gaps, *quality.warnings]) if gaps else quality


def read_review(
    flags: Namespace, exports: Exports, answers: pd.DataFrame, tasks: pd.Index
) -> Review:
    """Read the files of --gold, which overrule the export's own, and --audit."""
    rows = exports.rows
    known = {role: rows[role].unique() for role in rows.filter(["question", "label"])}
    known["task"] = tasks
    files = {p: _read_file(p, exports, known) for p in [*flags.gold, *flags.audit]}
    project = Project.of(
        rows,
        flags.answers[0].stem,
        [f"{path.resolve()} {exports.columns['label']}" for path in flags.answers],
        Project.read(flags.out / "review.html"),
        [id_ for file in files.values() for id_ in file.projects],
    )
    files = {path: _in_project(file, path, project) for path, file in files.items()}
    reviewed, audit = (
        _labels_in_run([(path, files[path].labels) for path in paths], known)
        for paths in (flags.gold, flags.audit)
    )
    gold = latest_labels([exported_gold(rows, tasks), reviewed])
    if flags.kind == "none" and len(audit):  # no answer means no label to measure
        answered = answers.set_index(label_key(answers)).index
        unanswered = audit.index.difference(answered, sort=False)
        if len(lost := unanswered[~unanswered.isin(gold.index)]):
            warn(f"Ignored the audited tasks {some(lost)}, which have no answer left.")
            audit = audit.drop(lost)
    passed = {
        "reviewed": [files[path] for path in flags.gold],
        "audit": [files[path] for path in flags.audit],
    }
    return Review(project, passed, gold, audit, rows["task"])


def _read_file(path: Path, exports: Exports, known: dict[str, Any]) -> LabelFile:
    labels = read_gold(path, exports.columns["task"], "question" in known)
    table = labels.reset_index()
    cells = {role: unguarded(table[role], known[role]) for role in table}
    table = pd.DataFrame(cells, dtype=object)
    return LabelFile.of(path, table.set_index(labels.index.names)["label"])


def _in_project(file: LabelFile, path: Path, project: Project) -> LabelFile:
    """Point out a file of another project, and follow classes that were renamed."""
    if others := [id_ for id_ in file.projects if id_ != project.id]:
        warn(
            f"{path} is a download of another project, {others[0]}, and this run's "
            f"is {project}. Its labels are taken as true here. If they are about "
            "other data with the same ids, run again without it."
        )
    labels, renamed = file.labels, project.renamed
    if old := labels[labels.isin(renamed)].unique().tolist():
        warn(
            f"Read the labels {some(old)} of {file.name} as "
            f"{some([renamed[name] for name in old])}, which the answers now call them."
        )
        labels = labels.map(lambda name: renamed.get(name, name))
    return replace(file, labels=labels)


def _labels_in_run(
    files: list[tuple[Path, pd.Series]], known: dict[str, pd.Index]
) -> pd.Series:
    """Join the files of --gold, or those of --audit."""
    # One file of several may be all about a batch that is no longer in the run.
    is_related = any(is_in(x.index.unique(0), known["task"]).any() for _, x in files)
    may_be_none, found = {"task": is_related, "question": len(files) > 1}, []
    for path, labels in files:
        is_in_run = np.ones(len(labels), bool)
        for role in labels.index.names:
            ids = labels.index.get_level_values(role)
            is_in_run &= are_among(ids, known[role], role, path, may_be_none[role])
        found.append(labels[is_in_run])
        if typos := misspelt(found[-1].unique(), known["label"]):
            [(label, meant), *_] = typos.items()
            raise ValueError(
                f"The label {label!r} is spelled {meant!r} in the answers. Spell it "
                f"that way in {path} too, as text."
            )
    return latest_labels(found)


def exported_gold(rows: pd.DataFrame, tasks: pd.Index) -> pd.Series:
    """Give the labels of the export's gold column, if it has one."""
    if "gold" not in rows:
        return pd.Series(dtype=object)
    given = rows[rows["gold"] != ""]
    gold = one_per_key(given, label_key(rows), "gold", "the export")
    gold = gold[is_in(gold.index.get_level_values(0), tasks)]
    if meant := misspelt(gold.unique(), rows["label"].unique()):
        warn(
            f"Left out the export's gold {some(list(meant))}, which the answers spell "
            f"{some(list(meant.values()))}. To use it, spell it that way too."
        )
    return gold[~gold.isin(meant)]


def encode_answers(
    rows: pd.DataFrame, tasks: pd.Index, gold: pd.Series, audit: pd.Series
) -> dict[str, Answers]:
    """Give the answers to each question, or to the only one, which has no name."""
    # The audit stands for the tasks that nobody chose, so a chosen one is gold.
    is_chosen = audit.index.isin(gold.index)
    gold, audit = latest_labels([gold, audit[is_chosen]]), audit[~is_chosen]
    if "question" not in rows:
        return {UNNAMED: to_answers(CrowdLabels(rows[COLUMNS], tasks, gold, audit))}
    asked = rows["question"].unique()  # all the workers of a question may be excluded
    gold, audit = (x[x.index.isin(asked, level=-1)] for x in (gold, audit))
    return Questions.encode(rows, tasks, gold, audit).by_name()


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
        (tasks.difference(known, sort=False), "that are new since the earlier results"),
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
