"""The tables that the command writes: of the fit, of a budget, and of what changed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from .._data._questions import of_question, stack
from .._multi_output import stack_tasks
from .._reports._selection import with_reasons
from .._reports._summary import FitSummary
from .._utils._extras import import_extra
from .._utils._messages import warn
from .._utils._spreadsheets import guarded, unguarded
from ._feedback import label_key
from ._result_folder import written_files
from ._task_data import TaskData

MAX_CLASS_COLUMNS = 100
_N_LIKELIEST = 5

# Each further answer to a task is taken to gain this share of the one before, as the
# second does for a toss-up between two classes, from workers who are 80% right.
_DECAY = 0.5

_EARLIER_COLUMNS = ["task", "question", "label", "confidence", "source"]


def result_tables(
    summaries: dict[str, FitSummary], data: TaskData, excluded: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Give the tables of every run, by name. `excluded` has the answers left out."""
    tasks = task_table(
        {q: (s.tasks(), s.probas, s.answers.classes) for q, s in summaries.items()},
        data,
    )
    is_kept = (tasks["source"] != "model") & ~tasks.get("pruned", np.False_)
    trained_on = tasks.filter(regex=r"^(label$|text$|image$|proba_|top\d)")
    excluded = excluded.set_index(label_key(excluded))
    workers = stack(
        {
            question: _worker_table(summary, of_question(excluded["worker"], question))
            for question, summary in summaries.items()
        }
    )
    return {
        "tasks": tasks,
        "train": trained_on[is_kept],
        "workers": workers if workers.index.nlevels == 1 else workers.sort_index(),
    }


def task_table(
    questions: dict[str, tuple[pd.DataFrame, np.ndarray, np.ndarray]], data: TaskData
) -> pd.DataFrame:
    """Join each question's task report, soft labels and classes, and add the texts."""
    reports, soft = {}, {}
    is_wide = len(set().union(*(q[2] for q in questions.values()))) > MAX_CLASS_COLUMNS
    for question, (report, probas, classes) in questions.items():
        reports[question] = report
        soft[question] = (
            pd.DataFrame(_likeliest(probas, classes), report.index)
            if is_wide
            else pd.DataFrame(probas, report.index, [f"proba_{k}" for k in classes])
        )
    table = stack_tasks(reports, data.tasks)
    tasks = table.index.get_level_values(0)
    shown = {name: column.reindex(tasks).array for name, column in data.shown.items()}
    return pd.concat([table.assign(**shown), stack(soft, data.tasks)], axis=1)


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


def describe_labels(tasks: pd.DataFrame, n_workers: int, n_classes: int) -> str:
    """Count the labels of a task report by their source."""
    n_from = tasks["source"].value_counts()
    origins = {
        "crowd": f"from the answers of {n_workers:,} workers",
        "gold": "from gold",
        "model": "from features alone",
    }
    counts = ", ".join(f"{n_from[k]:,} {origins[k]}" for k in origins if k in n_from)
    if tasks.index.nlevels > 1:
        n_tasks, n_questions = (len(tasks.index.unique(level)) for level in (0, 1))
        return f"Labelled {n_tasks:,} tasks on {n_questions:,} questions: {counts}."
    return f"Labelled {len(tasks):,} tasks in {n_classes:,} classes: {counts}."


def check_format(suffix: str) -> None:
    """Refuse now, and not after the fit, a format that cannot be written."""
    if suffix == "parquet":
        import_extra("pyarrow", "files")


def table_files(
    tables: dict[str, pd.DataFrame], suffix: str
) -> dict[str, Callable[[Path], object]]:
    """Give what writes each table to a path, by file name."""
    return {f"{name}.{suffix}": partial(_write, tables[name]) for name in tables}


def _write(table: pd.DataFrame, path: Path) -> None:
    table = table.reset_index()
    if path.suffix == ".csv":
        # Without a byte order mark, Excel on Windows does not read UTF-8.
        guarded(table).to_csv(
            path, index=False, float_format="%.6g", encoding="utf-8-sig"
        )
        return
    # A column of text keeps its type in a week when it is empty.
    texts = [name for name in table if table[name].dtype == object or name == "group"]
    table.astype(dict.fromkeys(texts, "string")).to_parquet(path, index=False)


def relabel_table(tasks: pd.DataFrame, budget: int) -> pd.DataFrame:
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
    """Give each answer in turn to the task where it gains most, without that loop."""
    if len(gain) == 0:
        return np.zeros(0, dtype=int)
    # On this scale each answer lowers its task by 1, so the budget is spent in rounds:
    # a task joins in the round of its whole part, and its fraction is its turn there.
    level = np.log(np.maximum(gain, np.finfo(float).eps)) / -np.log(_DECAY)
    first_round, turn = np.divmod(level.max() - level, 1)
    first_round = first_round.astype(int)
    n_taking_part = np.bincount(first_round).cumsum()
    n_rounds = np.searchsorted(n_taking_part.cumsum(), budget, side="right")
    if n_rounds == len(n_taking_part):  # from here on, every task is in every round
        n_rounds += (budget - n_taking_part.sum()) // len(gain)
    n_more = np.maximum(n_rounds - first_round, 0)
    last = np.flatnonzero(first_round <= n_rounds)
    n_more[last[np.argsort(turn[last], kind="stable")][: budget - n_more.sum()]] += 1
    return n_more


def earlier_labels(out: Path) -> pd.Series | None:
    """Read the labels of the earlier results, if there are any."""
    ours = written_files(out)
    for name in sorted(["tasks.csv", "tasks.parquet"], key=lambda n: n not in ours):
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
    if path.suffix == ".parquet":
        table = pd.read_parquet(path).filter(_EARLIER_COLUMNS).astype(str)
    else:
        table = pd.read_csv(
            path, usecols=_EARLIER_COLUMNS.__contains__, dtype=str, na_filter=False
        )
        for name in table.columns.intersection(["task", "question", "label"]):
            table[name] = unguarded(table[name])
    key = ["task", "question"] if "question" in table else ["task"]
    labels = table.set_index(key)[_EARLIER_COLUMNS[2:]][
        "label"
    ]  # a run writes all of them
    if not labels.index.is_unique:
        raise ValueError("A task is repeated.")
    return labels


def changes_table(tasks: pd.DataFrame, earlier: pd.Series) -> pd.DataFrame:
    """Select from a table of tasks those whose label is not the `earlier` one."""
    previous = earlier.reindex(tasks.index)
    table = tasks[["label", "confidence", "source"]]
    table.insert(0, "previous_label", previous)
    return table[previous.notna() & (previous != tasks["label"])]


def describe_changes(tasks: pd.Index, earlier: pd.Series, n_changed: int) -> str:
    """Count the labels that changed, and the tasks that came and went."""
    n_shared = tasks.isin(earlier.index).sum()
    counts = {
        "new tasks" if tasks.nlevels == 1 else "new": len(tasks) - n_shared,
        "gone": len(earlier) - n_shared,
    }
    others = "".join(f"; {what}: {n:,}" for what, n in counts.items() if n)
    return (
        f"Since the earlier results, {n_changed:,} of {n_shared:,} labels "
        f"changed{others}."
    )
