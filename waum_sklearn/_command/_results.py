"""The tables that the command writes: of the fit, of a budget, and of what changed."""

from argparse import Namespace
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from .._data._questions import of_question, stack
from .._data._table import label_key
from .._reports._summary import FitSummary
from .._reports._tasks import stack_tasks
from .._reports._workers import with_reasons
from .._utils._messages import warn
from .._utils._spreadsheets import unguarded
from ._inputs import TaskData
from ._result_folder import is_input, written_files

MAX_CLASS_COLUMNS = 100
_N_LIKELIEST = 5

# Each further answer to a task is taken to gain this share of the one before, as the
# second does for a toss-up between two classes, from workers who are 80% right.
_DECAY = 0.5


def run_tables(
    flags: Namespace,
    summaries: dict[str, FitSummary],
    data: TaskData,
    excluded: pd.DataFrame,
    earlier: pd.Series | None,
) -> dict[str, pd.DataFrame]:
    """Give the tables of a run, by name. `excluded` has the answers left out."""
    tasks = task_table(
        {q: (s.tasks(), s.probas, s.answers.classes) for q, s in summaries.items()},
        data,
    )
    is_kept = (tasks["source"] != "model") & ~tasks.get("pruned", np.False_)
    train = tasks.filter(regex=r"^(label$|text$|image$|proba_|top\d)")[is_kept]
    left_out = excluded.set_index(label_key(excluded))["worker"]
    workers = stack(
        {q: _worker_table(s, of_question(left_out, q)) for q, s in summaries.items()}
    )
    workers = workers.sort_index() if "question" in excluded else workers
    tables = {"tasks": tasks, "train": train, "workers": workers}
    if flags.budget is not None:
        tables["relabel"] = _relabel_table(tasks, flags.budget)
    if earlier is not None:
        path = flags.out / f"changes.{flags.format}"
        if is_input(path, flags) or path.is_dir():
            warn(f"{path} is your own, so the changed labels are not written there.")
        else:
            previous = earlier.reindex(tasks.index)
            changes = tasks[["label", "confidence", "source"]]
            changes.insert(0, "previous_label", previous)
            tables["changes"] = changes[previous.notna() & (previous != tasks["label"])]
    return tables


def task_table(
    questions: dict[str, tuple[pd.DataFrame, np.ndarray, np.ndarray]], data: TaskData
) -> pd.DataFrame:
    """Join each question's task report, soft labels and classes, and add the texts."""
    reports, soft = {}, {}
    all_classes = {name for *_, classes in questions.values() for name in classes}
    for question, (report, probas, classes) in questions.items():
        reports[question] = report
        if len(all_classes) > MAX_CLASS_COLUMNS:
            soft[question] = pd.DataFrame(_likeliest(probas, classes), report.index)
        else:
            names = [f"proba_{name}" for name in classes]
            soft[question] = pd.DataFrame(probas, report.index, names)
    table = stack_tasks(reports, data.tasks)
    tasks = table.index.get_level_values(0)
    if data.texts is not None:
        table["text"] = data.texts.reindex(tasks).array
    if data.images is not None:
        table["image"] = data.images.map(str).reindex(tasks).array
    return pd.concat([table, stack(soft, data.tasks)], axis=1)


def _likeliest(probas: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    """Give the columns of each task's likeliest classes; on a tie, the first."""
    ranking = np.argsort(-probas, axis=1, kind="stable")[:, :_N_LIKELIEST]
    columns = {}
    for rank, chosen in enumerate(ranking.T, start=1):
        columns[f"top{rank}_class"] = classes[chosen]
        columns[f"top{rank}_proba"] = probas[np.arange(len(probas)), chosen]
    return columns


def _worker_table(summary: FitSummary, left_out: pd.Series) -> pd.DataFrame:
    excluded = left_out.astype(object).value_counts().sort_index()
    report = summary.workers()
    table = report.join(with_reasons(summary.answers, report)[["to_check", "reason"]])
    table = table.reindex(table.index.append(excluded.index).rename("worker"))
    return table.assign(
        n_answers=np.append(report["n_answers"], excluded),
        to_check=table["to_check"].eq(True),
        excluded=table.index.isin(excluded.index),
    )


def _relabel_table(tasks: pd.DataFrame, budget: int) -> pd.DataFrame:
    """Select from a table of tasks those to send back, the most promising first."""
    tasks = tasks[tasks["source"] != "gold"]
    if tasks.empty:
        warn("Every task has a gold label, so --budget buys no answer.")
    tasks = tasks.sort_values("relabel_priority", ascending=False, kind="stable")
    n_more = allot(tasks["relabel_priority"].to_numpy(), budget)
    table = tasks.filter(["text", "image"])
    table.insert(0, "n_more_answers", n_more)
    return table[n_more > 0]


def allot(gain: np.ndarray, budget: int) -> np.ndarray:
    """Share out the budget greedily: each answer goes where it gains most."""
    if len(gain) == 0:
        return np.zeros(0, dtype=int)
    # On this scale each answer lowers its task by 1, so the budget is spent in rounds:
    # a task joins in the round of its whole part, and its fraction is its turn there.
    level = np.log(np.maximum(gain, np.finfo(float).eps)) / -np.log(_DECAY)
    first_round, turn = np.divmod(level.max() - level, 1)

    def after(n_rounds: int) -> np.ndarray:
        return np.maximum(n_rounds - first_round, 0).astype(int)

    possible = range(1, budget // len(gain) + int(first_round.max()) + 1)
    n_rounds = bisect_right(possible, budget, key=lambda n: after(n).sum())
    n_more, last = after(n_rounds), np.flatnonzero(first_round <= n_rounds)
    n_more[last[np.argsort(turn[last], kind="stable")][: budget - n_more.sum()]] += 1
    return n_more


def earlier_labels(out: Path) -> pd.Series | None:
    """Read the labels of the earlier results, if there are any."""
    ours = written_files(out)
    for name in ("tasks.csv", "tasks.parquet"):
        if (path := out / name).is_file() and (name in ours or not ours):
            try:
                return _read_labels(path)
            except (ValueError, KeyError, OSError, ImportError):
                warn(
                    f"{path} cannot be read as a run's results, so the labels are not "
                    "compared with earlier ones."
                )
    return None


def _read_labels(path: Path) -> pd.Series:
    columns = {"task", "question", "label", "confidence", "source"}
    if path.suffix == ".parquet":
        table = pd.read_parquet(path).filter(columns).astype(str)
    else:
        table = pd.read_csv(
            path, usecols=lambda name: name in columns, dtype=str, na_filter=False
        )
        for name in [*label_key(table), "label"]:
            table[name] = unguarded(table[name])
    labels = table.set_index(label_key(table))["label"]
    if not ({"confidence", "source"} <= set(table) and labels.index.is_unique):
        raise ValueError("A run did not write this table.")
    return labels


def describe_labels(tasks: pd.DataFrame, answers: pd.DataFrame, n_classes: int) -> str:
    """Count the labels of a table of tasks by their source."""
    n_from = tasks["source"].value_counts()
    origins = {
        "crowd": f"from the answers of {answers['worker'].nunique():,} workers",
        "gold": "from gold",
        "model": "from features alone",
    }
    counts = ", ".join(f"{n_from[k]:,} {origins[k]}" for k in origins if k in n_from)
    if tasks.index.nlevels > 1:
        n_tasks, n_questions = (len(tasks.index.unique(level)) for level in (0, 1))
        return f"Labelled {n_tasks:,} tasks on {n_questions:,} questions: {counts}."
    return f"Labelled {len(tasks):,} tasks in {n_classes:,} classes: {counts}."


def describe_tables(
    tables: dict[str, pd.DataFrame], earlier: pd.Series | None
) -> Iterator[str]:
    """Say what a run pruned, what it changed, and what its budget buys."""
    tasks = tables["tasks"]
    if "pruned" in tasks:
        n_pruned, n_kept = tasks["pruned"].sum(), len(tables["train"])
        yield f"Pruned {n_pruned:,} as ambiguous, and kept {n_kept:,} to train on."
    if earlier is not None and "changes" in tables:
        n_shared = len(tasks.index.intersection(earlier.index))
        new = "new tasks" if tasks.index.nlevels == 1 else "new"
        counts = {new: len(tasks) - n_shared, "gone": len(earlier) - n_shared}
        others = "".join(f"; {what}: {n:,}" for what, n in counts.items() if n)
        yield (
            f"Since the earlier results, {len(tables['changes']):,} of {n_shared:,} "
            f"labels changed{others}."
        )
    if "relabel" in tables:
        n_more = tables["relabel"]["n_more_answers"]
        n_tasks = len(n_more.index.unique(0))
        yield f"The budget buys {n_more.sum():,} answers for {n_tasks:,} tasks."
