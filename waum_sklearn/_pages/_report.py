"""Fill the page's templates."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from .._data._questions import UNNAMED, each_question, said_once, split_labels
from .._reports import _selection
from .._reports._layout import short_names, shorten
from .._reports._summary import FitSummary, ReportsMixin, summarize
from .._reports._thumbnails import data_url
from . import _charts, _tables
from ._quality import Quality, tenths
from ._tables import describe_truth

_N_TASKS = 36
_N_TASKS_PER_QUESTION = 12
_N_QUESTIONS = 30  # that get a section and a column of their own
_N_SHARES = 12
_TITLE = "Crowd label report"
_NAME_WIDTH = 40
_WHOLE_WIDTH = 1_000
# A name wraps after punctuation, and within a word only if that is over 16 letters:
# two such fit side by side on a phone.
_WORD_WIDTH = 16
_WORD = re.compile(r"\s*(?:\S{1,16}?(?:[_./…-]|(?!\S))|\S{1,16}|$)")


@dataclass(frozen=True)
class Command:
    """What the page of `waum run` says that the page of `html_report` does not."""

    project: str
    suffix: str  # of the tables beside the page
    warnings: list[str]
    in_flags: Callable[[str], str]


def html_report(
    estimator: ReportsMixin,
    *,
    texts: pd.Series | Mapping[Hashable, str] | None = None,
    images: pd.Series | Mapping[Hashable, Any] | None = None,
    notes: Iterable[str] = (),
    title: str = _TITLE,
    audit: pd.Series | None = None,
) -> str:
    """Describe a fit in one self-contained web page.

    The page shows how good the labels are, what was read and what was pruned, the
    most ambiguous tasks with their votes, the classes that get confused and the
    workers to check. It runs no script and loads nothing, and stays small however
    large the data.

    Parameters
    ----------
    estimator : WAUMAggregator, label model or MultiOutputAggregator
        A fitted estimator. A label model prunes nothing, and its most ambiguous
        tasks are those with the least confident labels. With several questions, the
        page opens with a table of them, and `audit` is indexed by (task, question).
    texts : Series or dict, default=None
        The tasks' texts, keyed by task. Tasks may be missing.
    images : Series or dict, default=None
        The tasks' images, keyed by task: paths, which need the `plot` extra, or
        arrays of shape (height, width) or (height, width, channels). Only the
        images that are shown are read.
    notes : list of str, default=()
        Sentences for the section "What was read", such as where the data is from.
    title : str, default="Crowd label report"
        The page's heading.
    audit : Series, default=None
        The true labels, indexed by task, of a random sample of the tasks that the
        fit did not receive as gold. With it, the page begins with the labels'
        accuracy and the classes' shares, as `waum_sklearn.metrics` gives them. None
        takes the audit of the fit, if it had one.

    Returns
    -------
    str
        The HTML, to be saved as UTF-8. Ids, classes, texts and notes are escaped.

    Examples
    --------
    >>> from waum_sklearn import DawidSkene
    >>> from waum_sklearn import html_report
    >>> answers = {"a": {"w1": "pos", "w2": "neg"}, "b": {"w1": "neg", "w2": "neg"}}
    >>> texts = {"a": "Not bad at all", "b": "Dull"}
    >>> page = html_report(DawidSkene().fit(answers), texts=texts)
    >>> "Not bad at all" in page
    True
    """
    if hasattr(estimator, "__fit_summaries__"):
        summaries = estimator.__fit_summaries__()
        audits = split_labels(audit, "the audit", pd.Index(list(summaries)))
    else:
        summaries, audits = {UNNAMED: summarize(estimator)}, {UNNAMED: audit}
    return report_page(
        summaries,
        each_question(
            lambda q: Quality.measure(summaries[q], audits.get(q)), summaries
        ),
        texts=texts,
        images=images,
        notes=notes,
        title=title,
    )


def report_page(
    summaries: dict[Any, FitSummary],
    qualities: dict[Any, Quality],
    *,
    texts: pd.Series | Mapping[Hashable, str] | None = None,
    images: pd.Series | Mapping[Hashable, Any] | None = None,
    notes: Iterable[str] = (),
    title: str = _TITLE,
    command: Command | None = None,
) -> str:
    """Give the page of `html_report`, with its advice in flags or in Python."""
    widest = max(summaries.values(), key=lambda summary: summary.answers.votes.n_tasks)
    for kind, values in {"texts": texts, "images": images}.items():
        if values is not None:
            _selection.check_keyed_by_task(values, kind, widest.answers)
    templates, word = _templates(), command.in_flags if command else str
    warnings = command.warnings if command else []
    page: dict[str, Any] = {
        "title": f"{title}: {command.project}" if command else title,
        "date": datetime.now().astimezone().date(),
        "command": command,
        "notes": [notes] if isinstance(notes, str) else list(notes),
        "is_pruned": any(summary.cut for summary in summaries.values()),
        "is_consensus": any(summary.findings for summary in summaries.values()),
    }
    if UNNAMED in summaries:
        fit = _fit(widest, qualities[UNNAMED], word, texts, images, _N_TASKS)
        fit["doubts"] = list(dict.fromkeys([*fit["doubts"], *warnings]))
        return templates.get_template("page.html").render(page | fit, prefix="")

    sections = {}
    for number, question in enumerate(list(summaries)[:_N_QUESTIONS], start=1):
        summary, quality = summaries[question], qualities[question]
        fit = _fit(summary, quality, word, texts, images, _N_TASKS_PER_QUESTION)
        sections[question] = Markup(
            templates.get_template("fit.html").render(
                page | fit, notes=[], prefix=f"q{number}-"
            )
        )
    doubts = [
        (q, doubt) for q, quality in qualities.items() for doubt in quality.doubts
    ]
    if command is None:  # the command has the fits' doubts among its warnings
        found = {
            q: one.findings.warnings for q, one in summaries.items() if one.findings
        }
        doubts += [(question, doubt) for question in found for doubt in found[question]]
    return templates.get_template("questions.html").render(
        page | _questions(summaries, qualities),
        doubts=[*map(word, said_once(doubts)), *warnings],
        sections=sections,
        prefix="",
    )


def _questions(
    summaries: dict[Any, FitSummary], qualities: dict[Any, Quality]
) -> dict[str, Any]:
    """Give what the page says about the questions side by side."""
    workers = {
        question: _selection.flag_workers(summary.workers())
        for question, summary in summaries.items()
        if len(summary.answers.classes) > 1
    }
    rows = [
        {
            "name": question,
            "n_tasks": np.count_nonzero(summary.answers.votes.n_answers),
            "n_classes": len(summary.answers.classes),
            "quality": qualities[question],
            "weakest": _tables.weakest_workers(workers[question])
            if question in workers
            else [],
        }
        for question, summary in summaries.items()
    ]
    columns = list(workers)[:_N_QUESTIONS]
    grid = _tables.worker_grid({q: workers[q] for q in columns}) if columns else {}
    named = {*grid, *(worker["worker"] for row in rows for worker in row["weakest"])}
    answers = [summary.answers for summary in summaries.values()]
    return {
        "questions": rows,
        "columns": columns,
        "grid": grid,
        "totals": {
            "workers": len(set().union(*(one.workers for one in answers))),
            "answers": sum(len(one.votes) for one in answers),
            "answered": len(
                set().union(*(one.tasks[one.votes.n_answers > 0] for one in answers))
            ),
        },
        "question_name": _Names(summaries, _NAME_WIDTH, {}),
        "worker_name": _Names(named, 24, {}),
    }


def _fit(
    summary: FitSummary,
    quality: Quality,
    word: Callable[[str], str],
    texts: Any,
    images: Any,
    n_tasks: int,
) -> dict[str, Any]:
    """Give what the page says about one question."""
    answers = summary.answers
    tasks = summary.tasks()
    workers = _selection.flag_workers(summary.workers())
    label = summary.label
    confusion = _tables.count_confusion(answers, label)
    ambiguous = _selection.most_ambiguous(summary.answers, tasks, n_tasks)
    whole_names: dict[str, str] = {}
    name = _Names(answers.classes.tolist(), _NAME_WIDTH, whole_names)
    to_check = _tables.workers_to_check(answers, workers, lambda c: f"<b>{name(c)}</b>")
    matrix = _tables.confusion_matrix(summary, confusion)
    shares = quality.shares
    if shares is not None:
        shares = shares.head(_N_SHARES)
        shares = _tables.in_class_order(shares, shares.index, summary)
    doubts = [*(summary.findings.warnings if summary.findings else ()), *quality.doubts]
    doubts = list(dict.fromkeys(map(word, doubts)))
    truth = describe_truth(summary)
    checked = [row["worker"] for row in truth["workers"]] if truth else []
    return {
        "doubts": doubts,
        "quality": quality,
        "shares": shares,
        "totals": _tables.totals(answers, tasks),
        "remarks": [
            text for text in map(word, summary.remarks()) if text not in doubts
        ],
        "classes": _tables.classes(summary, tasks, label, confusion),
        "pruning": summary.cut and _charts.waum_histogram(tasks, summary.cut.threshold),
        "choice": summary.cut and summary.cut.choice,
        "cards": _cards(ambiguous, texts, images),
        "pairs": _tables.confused_pairs(answers, confusion),
        "matrix": matrix,
        "workers": to_check,
        "scatter": _charts.worker_scatter(workers),
        "crowd_accuracy": _selection.crowd_accuracy(workers),
        "accuracy_gap": _selection.ACCURACY_GAP,
        "name": name,
        "brief_name": _Names(answers.classes.tolist(), 24, whole_names),
        "task_name": _Names(ambiguous.index, 60, {}),
        "worker_name": _Names(
            [row["worker"] for row in to_check["rows"]], _NAME_WIDTH, whole_names
        ),
        "truth": truth,
        "checked_name": _Names(checked, _NAME_WIDTH, whole_names),
        "n_judged": (workers["measured_against"] != "nothing").sum(),
        "whole_names": whole_names,
    }


class _Names:
    """Writes ids or classes as HTML, short but distinct, and notes those it cuts."""

    def __init__(self, names: Iterable[Any], width: int, cut: dict[str, str]) -> None:
        self.short, self.width, self.cut = short_names(names, width), width, cut

    def __call__(self, name: Any) -> Markup:
        # <bdi> keeps a right-to-left name from reordering its sentence.
        short = self.short.get(name) or shorten(name, self.width)
        if len(short) <= _WORD_WIDTH:
            return Markup("<bdi>{}</bdi>").format(short)
        whole = shorten(name, _WHOLE_WIDTH)
        if short != whole:
            self.cut[short] = whole
        parts = Markup("<wbr>").join(_WORD.findall(short))
        return Markup('<bdi title="{}">{}</bdi>').format(whole, parts)


def _cards(tasks: pd.DataFrame, texts: Any, images: Any) -> list[dict[str, Any]]:
    return [
        row
        | {
            "id": task,
            "text": _selection.look_up(texts, task),
            "image": data_url(images, task),
        }
        for task, row in tasks.to_dict("index").items()
    ]


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        number="{:,.0f}".format,
        percent=_percent,
        tenths=tenths,
        hundredths="{:z.2f}".format,
        score="{:z.3f}".format,
        of=lambda n, noun, plural="s": f"{n:,} {noun}{'' if n == 1 else plural}",
        shorten=shorten,
    )
    return templates


def _percent(share: float) -> str:
    """Round a share, but never to none or all when it is neither."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"
