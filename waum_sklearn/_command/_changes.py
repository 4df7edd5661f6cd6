"""Compare the labels with those that an earlier run left in the folder."""

from pathlib import Path

import pandas as pd

from .._utils._messages import warn
from .._utils._spreadsheets import unguarded
from ._result_folder import written_files

_COLUMNS = ["task", "question", "label", "confidence", "source"]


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
        table = pd.read_parquet(path).filter(_COLUMNS).astype(str)
    else:
        table = pd.read_csv(
            path, usecols=_COLUMNS.__contains__, dtype=str, na_filter=False
        )
        for name in table.columns.intersection(["task", "question", "label"]):
            table[name] = unguarded(table[name])
    key = ["task", "question"] if "question" in table else ["task"]
    labels = table.set_index(key)[_COLUMNS[2:]]["label"]  # a run writes all of them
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
