"""The report page: a section for each question, and a table of them if several."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from .._data._questions import UNNAMED, each_question, merge_warnings
from .._reports._content import check_keyed_by_task
from .._reports._layout import shorten
from .._reports._summary import FitSummary, ReportsMixin, summarize_questions
from .._reports._workers import ACCURACY_GAP, flag_workers
from .._utils._messages import in_flags
from ._quality import Quality, tenths
from ._section import Names, describe_fit

_N_TASKS, _N_PER_QUESTION = 36, 12  # of the most ambiguous
_N_QUESTIONS = 30  # that get a section and a column of their own
_N_WEAKEST = 3
_N_GRID_WORKERS = 30
_TITLE = "Crowd label report"


@dataclass(frozen=True)
class Command:
    """What the page of `waum run` says that the page of `html_report` does not."""

    project: str
    suffix: str  # of the tables beside the page
    warnings: list[str]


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
    summaries, audits = summarize_questions(estimator, audit)
    qualities = each_question(
        lambda q: Quality.measure(summaries[q], audits.get(q)), summaries
    )
    return report_page(
        summaries, qualities, texts=texts, images=images, notes=notes, title=title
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
            check_keyed_by_task(values, kind, widest.answers)
    templates = _templates(in_flags if command else str)
    templates.globals.update(
        title=f"{title}: {command.project}" if command else title,
        date=datetime.now().astimezone().date(),
        command=command,
        notes=[notes] if isinstance(notes, str) else list(notes),
        is_pruned=any(summary.cut for summary in summaries.values()),
        is_consensus=any(summary.findings for summary in summaries.values()),
        accuracy_gap=ACCURACY_GAP,
        prefix="",
    )
    warned = command.warnings if command else []
    if UNNAMED in summaries:
        fit = describe_fit(widest, qualities[UNNAMED], texts, images, _N_TASKS)
        fit["warnings"] += warned
        return templates.get_template("page.html").render(fit)

    sections, section = {}, templates.get_template("fit.html")
    for k, q in enumerate(list(summaries)[:_N_QUESTIONS], start=1):
        fit = describe_fit(summaries[q], qualities[q], texts, images, _N_PER_QUESTION)
        sections[q] = Markup(section.render(fit, notes=[], prefix=f"q{k}-"))
    warnings = [(q, text) for q in qualities for text in qualities[q].warnings]
    if command is None:  # the command has caught those of the fits
        warnings += [(q, text) for q in summaries for text in summaries[q].warnings]
    return templates.get_template("questions.html").render(
        _describe_questions(summaries),
        qualities=qualities,
        warnings=[*merge_warnings(warnings), *warned],
        sections=sections,
    )


def _describe_questions(summaries: dict[Any, FitSummary]) -> dict[str, Any]:
    """Give what the page says about the questions side by side."""
    answers = {question: summary.answers for question, summary in summaries.items()}
    answered = {q: one.tasks[one.votes.n_answers > 0] for q, one in answers.items()}
    workers = {
        question: flag_workers(summary.workers())
        for question, summary in summaries.items()
        if len(summary.answers.classes) > 1
    }
    weakest = {question: _weakest(table) for question, table in workers.items()}
    columns = list(workers)[:_N_QUESTIONS]
    grid = _worker_grid({q: workers[q] for q in columns}) if columns else {}
    return {
        "questions": answers,
        "answered": answered,
        "weakest": weakest,
        "columns": columns,
        "grid": grid,
        "totals": {
            "workers": len(set().union(*(one.workers for one in answers.values()))),
            "answers": sum(len(one.votes) for one in answers.values()),
            "answered": len(set().union(*answered.values())),
        },
        "question_name": Names(summaries, 40, {}),
        "worker_name": Names(chain(grid, *weakest.values()), 24, {}),
    }


def _weakest(workers: pd.DataFrame) -> dict[Any, Any]:
    """Give the few workers who cost the most errors, of those below the crowd."""
    below = workers.query("measured_against != 'nothing' and extra_errors >= 1")
    weakest = below.sort_values(["to_check", "extra_errors"], ascending=False)
    return weakest[:_N_WEAKEST].to_dict("index")


def _worker_grid(workers: dict[Any, pd.DataFrame]) -> dict[Any, dict[Any, Any]]:
    """Give each of the busiest workers' figures by question, where they were judged."""
    n_answers = pd.concat([one["n_answers"] for one in workers.values()])
    busiest = n_answers.groupby(level=0).sum().nlargest(_N_GRID_WORKERS).index
    grid: dict[Any, dict[Any, Any]] = {worker: {} for worker in busiest}
    for question, table in workers.items():
        is_shown = table.index.isin(busiest) & (table["measured_against"] != "nothing")
        for worker, row in table[is_shown].to_dict("index").items():
            grid[worker][question] = row
    return grid


def _templates(worded: Callable[[str], str]) -> jinja2.Environment:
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
        worded=worded,
    )
    return templates


def _percent(share: float) -> str:
    """Round a share, but never to none or all when it is neither."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"
