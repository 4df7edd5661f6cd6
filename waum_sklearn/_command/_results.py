"""Turn a fit into the tables that the command writes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from .._reports._selection import with_reasons
from .._reports._summary import FitSummary
from .._utils._extras import import_extra
from .._utils._spreadsheets import guarded
from ._task_data import TaskData

MAX_CLASS_COLUMNS = 100
_N_LIKELIEST = 5


def result_tables(
    summary: FitSummary, data: TaskData, excluded: pd.Series
) -> dict[str, pd.DataFrame]:
    """Give the tables of every run, by name. `excluded` counts workers' answers."""
    report = summary.tasks()
    tasks = task_table(report, summary.probas, summary.answers.classes, data)
    is_kept = (report["source"] != "model") & ~report.get("pruned", np.False_)
    return {
        "tasks": tasks,
        "train": tasks.loc[is_kept, ["label", *tasks.columns[report.shape[1] :]]],
        "workers": _worker_table(summary, excluded),
    }


def task_table(
    report: pd.DataFrame, probas: np.ndarray, classes: np.ndarray, data: TaskData
) -> pd.DataFrame:
    """Add to a task report the texts or images, and the soft labels."""
    if len(classes) > MAX_CLASS_COLUMNS:
        soft = pd.DataFrame(_likeliest(probas, classes), report.index)
    else:
        soft = pd.DataFrame(probas, report.index, [f"proba_{name}" for name in classes])
    return pd.concat([report.assign(**data.shown), soft], axis=1)


def _likeliest(probas: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    """Give the columns of each task's likeliest classes; on a tie, the first."""
    ranking = np.argsort(-probas, axis=1, kind="stable")[:, :_N_LIKELIEST]
    columns = {}
    for rank, chosen in enumerate(ranking.T, start=1):
        columns[f"top{rank}_class"] = classes[chosen]
        columns[f"top{rank}_proba"] = probas[np.arange(len(probas)), chosen]
    return columns


def _worker_table(summary: FitSummary, excluded: pd.Series) -> pd.DataFrame:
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
