"""Turn a fit into the tables that the command writes."""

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
from .._utils._spreadsheets import guarded
from ._feedback import label_key
from ._task_data import TaskData

MAX_CLASS_COLUMNS = 100
_N_LIKELIEST = 5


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
