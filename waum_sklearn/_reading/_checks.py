"""Look for signs that columns were taken for the wrong things, or are faulty."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._data._spelling import like_missing, plain_spelling
from .._data._table import ANONYMOUS, COLUMNS
from .._utils._messages import Message, cure, some, warn
from . import _cells, _tools
from ._cells import column_key, distinct
from ._columns import bare, is_unnamed
from ._roles import BY_CLASS, FEW_ROWS, FILE, Request, ShapeError
from ._tools import LABEL_STUDIO, LIKE_WORKER, MTURK, TRUTH

ROW_NUMBERS = "row numbers"
READ_TICKS = cure(
    "To read each box as a question of yes or no, give {}.", question="@class"
)

_ROWS_OF_A_SUM = 4  # with fewer, a row or a column may add up the others by chance
_FEW_ANSWERS = 4  # fewer have no shape to judge
_MANY_REPEATS = 1 / 3
_FAILED_FORMULAS = {"#DIV/0!", "#N/A", "#NAME?", "#NUM!", "#REF!", "#VALUE!"}
_LIKE_TASK = re.compile(
    r"(q|task|item|img|image|doc|question|sent\w*)[\W_]?\d+|.+\.(jpe?g|png|wav|mp.)|.+\?$",
    re.I,
)
# Words that say of a column that it is neither a worker, nor a task, nor a class.
_SUMMARY = re.compile(
    r"^(n|sum|count|votes?|label|class)$|^(n|num|number)[ _]?(of|ann|vot|rat|ans|word)"
    r"|majority|consensus|aggregate|entropy|(^|[\W_])(total|fold|split)($|[\W_])",
    re.I,
)
_REMARK = re.compile(
    r"adjudicat|final|agree|comment|confidence|explanation|rationale|seconds|duration"
    r"|expected|resolved|difficulty|(^|[\W_])(batch|key|correct|notes?|reason|time"
    r"|mean|median|average|avg|year|age|gender|length)($|[\W_])",
    re.I,
)
_OTHER_ROLES = (*_tools.TASK_NAMES, *_tools.CONTENT, *_tools.REMARKS, "id")
_OTHER_KEYS = set(map(column_key, _OTHER_ROLES))


class Origin(NamedTuple):
    """How the answers of one file were read."""

    path: str
    request: Request  # with its tool and its layout
    columns: dict[str, str]  # where each column of the answers is from


def require_alike(cells: pd.DataFrame, layout: str) -> None:
    """Ask for the columns, unless those of the `key` and `value` cells are alike."""
    series = {name: re.sub(r"\d+", "*", name) for name in distinct(cells["key"])}
    odd = [name for name in series if _is_named_apart(name, layout)]
    if layout == "counts":
        odd = odd or _unlike_votes(cells)
    elif not odd and len(set(series.values())) > 1:
        odd = _outside_series(series, layout) or _with_own_values(cells, layout)
    if odd:
        what = {"wide": "workers", "survey": "tasks", "counts": "classes"}[layout]
        raise ShapeError(
            f"The columns are not plainly alike: see {some(odd)}. Name those of the "
            f"{what} " + cure("with {label}, as a list or as a pattern with *.")
        )


def _outside_series(series: dict[str, str], layout: str) -> list[str]:
    """List the columns that are not named as most others are, but for a number."""
    names, n_series = list(series), len(set(series.values()))
    # Workers' own ids may or may not hold a digit, and form no series.
    is_numbered = 2 * n_series <= len(names) + 2 or layout == "survey"
    unnumbered = [name for name in names if series[name] == name and is_numbered]
    no_workers = [name for name in names if not LIKE_WORKER.search(name)]
    for few in (unnumbered, no_workers):
        if 0 < 2 * len(few) < len(names):
            return few
    if 2 * n_series > len(names):
        return []
    return [n for n in names if series[n] != series[names[0]]]  # worker_1, label_1


def _with_own_values(cells: pd.DataFrame, layout: str) -> list[str]:
    """List the columns in which most values are in no other column."""
    spelled = _cells.respelled(cells["value"], plain_spelling)
    pairs = cells.assign(value=spelled.array).astype(object)
    is_own = pairs.groupby("value")["key"].transform("nunique") == 1
    own = pairs[is_own.to_numpy()].groupby("key")["value"].agg(["size", "nunique"])
    is_apart = 2 * own["size"] > pairs["key"].value_counts()[own.index]
    # All the workers may give a task a class that no other task has.
    is_varied = own["nunique"] > 1 if layout == "survey" else own["size"] > 2
    return own.index[is_apart & is_varied].tolist()


def _is_named_apart(name: str, layout: str) -> bool:
    if layout == "survey" and (name.count(" ") > 1 or re.search(r"[?.\d]", name)):
        return is_unnamed(name)  # the wording of a question may hold any word
    if is_unnamed(name) or TRUTH.search(name) or _SUMMARY.search(name):
        return True
    is_remark = column_key(name) in _OTHER_KEYS or _REMARK.search(name) is not None
    return is_remark and layout != "counts"  # a class may have nearly any name


def _unlike_votes(cells: pd.DataFrame) -> list[str]:
    """List the columns that hold other things than numbers of votes."""
    numbers = cells["value"].astype(object).map(_cells.as_number).astype(float)
    keys = cells["key"].to_numpy()
    share_wrong = (~((numbers >= 0) & (numbers % 1 == 0))).groupby(keys).mean()
    if share_wrong.any():  # a stray cell is reported later, with its row
        return share_wrong.index[share_wrong > 0.5].tolist() if len(keys) > 2 else []
    votes = numbers.groupby([cells.index, keys]).sum().unstack(fill_value=0)
    votes = votes.iloc[:-1]  # the last row may hold totals
    totals = votes.sum(axis=1)
    if votes.shape[1] < 3:
        return []
    rest = votes.rsub(totals, axis=0)
    is_sum = (votes == rest).all() & (len(votes) >= _ROWS_OF_A_SUM)
    if is_sum.any() or totals.nunique() < 2:
        return votes.columns[is_sum].tolist()
    # Without such a column, every task has as many votes.
    spoils_totals = (rest.nunique() == 1) & ((votes.nunique() > 1).sum() > 1)
    is_id = (votes.diff().iloc[1:] > 0).all()
    is_huge = (votes.min() > 100 * rest.max()) & (rest.min() > 0)
    is_remark = (votes.min() > 0) & np.array([bool(_REMARK.search(n)) for n in votes])
    is_odd = is_huge | is_remark | ((spoils_totals | is_id) & (len(votes) >= FEW_ROWS))
    return votes.columns[is_odd].tolist()


def ends_with_sums(votes: pd.DataFrame) -> bool:
    """Tell whether the last row of counts adds up the others, class by class."""
    is_last = votes.index == votes.index[-1]
    last = votes["label"][is_last].value_counts(sort=False)
    rest = votes["label"][~is_last].value_counts(sort=False)
    return last.equals(rest) and votes.index.nunique() > _ROWS_OF_A_SUM


def common_inputs(origins: list[Origin]) -> list[str]:
    """List the columns of what workers were shown that all the files have."""
    keys = [key for key in origins[0].columns if key.startswith("shown:")]
    return [key for key in keys if all(key in origin.columns for origin in origins)]


def check_headers(rows: pd.DataFrame, columns: pd.Index) -> None:
    """Refuse another header among the answers: the rows under it would be misread."""
    names = {column_key(name) for name in columns if _cells.as_number(name) is None}
    for role in reversed(COLUMNS):  # labels are few, and leave few ids to look at
        found = [text for text in distinct(rows[role]) if column_key(text) in names]
        rows = rows[rows[role].isin(found)]
    if len(rows):
        raise ValueError(
            f"Row {some(rows.index[:1])} is another header, unlike the first. If files "
            "were joined into this one, give them as separate files."
        )


def check_file_names(rows: pd.DataFrame, origins: list[Origin]) -> None:
    """Refuse to take files for one worker's, if they all have one name and overlap."""
    if origins[0].request.worker != FILE or len(distinct(rows["worker"])) > 1:
        return
    if len(origins) > 1 and _with_several(rows, "task", "file"):
        raise ValueError(
            f"All the files are named {some(distinct(rows['worker']))}, so they would "
            "count as one worker's. Name each file after its worker."
        )


def check_items(rows: pd.DataFrame, origins: list[Origin]) -> None:
    """Notice several items under one id, and one item under several."""
    request, keys = origins[0].request, common_inputs(origins)
    if not keys or (len(origins) == 1 and request.tool is not MTURK):
        return
    shown = rows.groupby(keys, observed=True).ngroup().to_numpy()
    rows = rows[["task", "file"]].assign(shown=shown)[rows["task"] != ""]
    names = tuple(origins[0].columns[key] for key in keys)
    advice = cure("To match the tasks by what was shown, give {}.", task=names)
    if tasks := _with_several(rows.drop_duplicates(["task", "file"]), "task", "shown"):
        cause = f"The ids {some(tasks)} stand for different items in different files"
        # A few may be texts that were corrected between two exports.
        n_shared = len(_with_several(rows, "task", "file"))
        if not request.task and 2 * len(tasks) > n_shared:
            raise ValueError(f"{cause}, as when each file numbers its own. " + advice)
        warn(f"{cause}, whose answers were pooled. " + advice)
    # MTurk gives an item a new id each time, and so does each install of Label Studio.
    if request.task or request.tool not in (MTURK, LABEL_STUDIO) or not shown.any():
        return
    if again := _with_several(rows, "shown", "task"):
        ids = distinct(rows["task"][rows["shown"] == again[0]])
        warn(
            f"{len(again):,} items have the same inputs under several ids, such as "
            f"{some(ids)}, and count as several tasks. They may have been sent out "
            "again. " + advice
        )


def check_one_question(rows: pd.DataFrame, origin: Origin) -> None:
    """Refuse to pool the answers to different questions about a task."""
    if tasks := _with_several(rows[rows["asked"] != ""], "task", "asked"):
        column = origin.columns.get("asked", "question")
        raise ValueError(
            f"The tasks {some(tasks)} have answers to several questions, under "
            + f"{column!r}. To keep them apart, "
            + cure("give {}, or list it in {task}.", question=column)
        )


def _with_several(rows: pd.DataFrame, key: str, column: str) -> list:
    """List the values of `key` that go with more than one value of `column`."""
    keys = rows[[key, column]].drop_duplicates()[key]
    return keys[keys.duplicated()].unique().tolist()


def check_answers(rows: pd.DataFrame, origins: list[Origin]) -> None:
    """Warn if the finished answers do not look like a crowd's."""
    roles = [role for role in (*COLUMNS, "question") if role in rows]
    names = {role: distinct(rows[role]) for role in roles}
    tasks, workers, classes = (names[role] for role in COLUMNS)
    signs = [
        *_about_workers(rows, workers, classes, origins[0]),
        *_about_size(rows, tasks, classes),
        *_about_layout(rows, [tasks, workers, classes], origins[0]),
    ]
    if signs and len(rows) >= _FEW_ANSWERS:
        warn(Message.of(signs, " "))
    for role, texts in names.items():
        _cells.warn_of_look_alikes(texts, f"{role}s")
        if errors := sorted(_FAILED_FORMULAS.intersection(texts)):
            warn(
                f"{some(errors)} counts as a {role}, but looks like a formula that "
                "failed. If it is one, correct the file."
            )
    request = origins[0].request
    ticked = names["question"] if request.question == BY_CLASS else []
    _check_classes(ticked or classes, request)
    _check_pooling(rows, origins)


def _about_workers(
    rows: pd.DataFrame, workers: list[str], classes: list[str], origin: Origin
) -> Iterator[str]:
    if workers == [ANONYMOUS]:
        return
    if len(workers) == 1:
        advice: str = cure(
            "If the workers are in another column, name it with {worker}; if each has "
            "a file, read them together with {}.",
            worker=FILE,
        )
        if origin.request.worker == FILE:
            advice = "Give each worker's file its own name, and read them together."
        yield f"Every answer is from one worker, {some(workers)}. " + advice
        return
    # Numbers are common both as ids and as classes.
    named = [name for name in {*workers} & {*classes} if re.search(r"[^-\d.]", name)]
    if 2 * len(named) >= len(workers):
        cause = f"The workers are named like the labels: {some(sorted(named))}. "
        yield cause + cure("If each worker has a column, say so with {layout}.")
    key = rows.columns.intersection(["task", "worker", "question"])
    repeats = rows.duplicated(key) & (rows["worker"] != ANONYMOUS)
    if repeats.mean() > _MANY_REPEATS:
        task, worker = rows.loc[repeats, ["task", "worker"]].iloc[0]
        yield (
            f"In {repeats.sum():,} of the {len(rows):,} answers, a worker answers a "
            f"task again, as {worker[:60]!r} does {task[:60]!r}. All of them count. If "
            f"{origin.columns['task']!r} alone does not tell the tasks apart, list the "
            + cure("columns that do with {task}, or one of questions with {question}.")
        )


def _about_size(
    rows: pd.DataFrame, tasks: list[str], classes: list[str]
) -> Iterator[str]:
    if len(tasks) == 1:
        cause = f"Every answer is about one task, {some(tasks)}. "
        yield cause + cure("If the tasks are in another column, name it with {task}.")
    if len(tasks) == len(rows):
        yield cure(
            "No task was answered twice. If the ids number the answers, name the "
            "tasks' column with {task}; if a row holds several, give its {layout}."
        )
    advice = cure("If these are texts or ids, name only the classes with {label}.")
    if "question" in rows:
        labels = rows.groupby("question", observed=True)["label"]
        if (is_free := labels.nunique() > (labels.size() // 2).clip(20)).any():
            questions = some(is_free.index[is_free])
            yield f"Most answers to {questions} are given only once. " + advice
    elif len(classes) > max(20, len(rows) // 2):
        yield (
            f"The {len(rows):,} answers have {len(classes):,} different labels, such "
            f"as {some(classes[:3])}. " + advice
        )


def _about_layout(
    rows: pd.DataFrame, names: list[list[str]], origin: Origin
) -> Iterator[str]:
    tasks, workers, classes = names
    layout, columns = origin.request.layout, origin.columns["label"]
    if layout == "long":
        return
    if layout == "counts" and LIKE_WORKER.match(columns.lstrip("'")):
        cause = f"The columns {columns} are named like workers. "
        yield cause + cure("If each worker has a column, give {}.", layout="wide")
    has_workers = _are_like(LIKE_WORKER, workers)
    # Users may be what is labelled, and then counts do not say who voted.
    are_workers = _are_like(LIKE_WORKER, tasks) and workers != [ANONYMOUS]
    is_swapped = _are_like(_LIKE_TASK, workers) or (are_workers and not has_workers)
    if is_swapped and not _are_like(_LIKE_TASK, tasks):
        cause = f"The tasks are {some(tasks[:3])} and the workers {some(workers[:3])}. "
        other = "wide" if layout == "survey" else "survey"
        yield cause + cure("If it is the other way round, give {}.", layout=other)
    if layout == "counts" or has_workers or len(tasks) < _FEW_ANSWERS:
        return
    if len(classes) > 1 and all(re.fullmatch(r"\d+(\.\d+)?", one) for one in classes):
        numbers = rows["label"].astype(object).astype(float)
        sums = numbers.groupby(rows["task"].cat.codes.to_numpy()).sum()
        if np.allclose(sums, sums.iloc[0], rtol=0.02, atol=0):
            yield (
                f"The labels of each task add up to {sums.iloc[0]:g}, as if "
                f"{some(workers)} were classes with their votes. "
                + cure("If they are, give {}.", layout="counts")
            )


def _are_like(pattern: re.Pattern[str], names: list[str]) -> bool:
    """Tell whether most of the `names` start as `pattern` does."""
    sample = names[:100]
    # A sentence may start with any word.
    names = [name for name in sample if name.count(" ") < 2 or name.endswith("?")]
    n_alike = sum(bool(pattern.match(name)) for name in names)
    return 2 * n_alike > len(sample)


def _check_classes(classes: list[str], request: Request) -> None:
    marks = [mark for mark in like_missing(classes) if mark not in request.classes]
    if marks and "" not in request.missing and request.layout != "counts":
        warn(
            f"{some(marks)} counts as a class, but looks like a missing value. "
            + cure("If it is one, give {}; ", missing=(*request.missing, *marks))
            + cure("if it is a class, say so with {}.", missing=(*request.missing, ""))
        )
    known = set(classes)
    if joined := [label for label in classes if _joins(label, known)]:
        advice = "Join ticks with |." if request.question == BY_CLASS else READ_TICKS
        warn(
            f"The labels {some(joined)} each count as one class, but look like JSON or "
            "lists, from answers that tick several boxes. " + advice
        )


def _joins(label: str, classes: set[str]) -> bool:
    if "|" in label or _cells.PACKED.match(label):
        return True
    # A comma may be part of a class, as in "Yes, mostly" and "2,5".
    parts = [part.strip() for part in re.split("[,;]", label)]
    is_decimal = re.fullmatch(r"\d+,\d+", label)
    return len(parts) > 1 and classes.issuperset(parts) and not is_decimal


def _check_pooling(rows: pd.DataFrame, origins: list[Origin]) -> None:
    request, labels = origins[0].request, [one.columns["label"] for one in origins]
    questions = {column_key(bare(name)): name for name in labels}
    questions.pop("label", None)  # it may hold the answers to any question
    is_named = request.layout in ("long", "nested") and not request.allows_ticks
    if len(questions) > 1 and is_named:
        warn(
            f"The files have their labels under {some(list(questions.values()))}, and "
            "these were pooled. If they are different questions, read them apart."
        )
    for role in ("task", "worker"):
        if sum(origin.columns[role] == ROW_NUMBERS for origin in origins) > 1:
            warn(
                f"The files have no column of {role} ids, so rows with the same number "
                f"count as one {role}. "
                + cure("If they are not, name a column with {}.", **{role: None})
            )
    if origins[0].columns["worker"] == ANONYMOUS and not request.question:
        places = rows[["task", "file"]].assign(row=rows.index).drop_duplicates()
        again = places["task"][places.duplicated(["task", "file"])]
        if len(again) > _MANY_REPEATS * len(places):
            warn(
                f"The several rows of the tasks {some(distinct(again))} were pooled. "
                + cure("If other columns tell them apart, list those with {task}.")
            )
