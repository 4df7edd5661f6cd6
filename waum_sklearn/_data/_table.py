"""Bring every form of answers to one checked long table."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like

from .._utils._messages import Examples, some, warn

COLUMNS = ["task", "worker", "label"]
ANONYMOUS = "anonymous"  # the worker behind counts of votes, who is really many
SEVERAL_QUESTIONS = (
    "The answers ask several questions about one task, and these must not be pooled. "
    "Fit one estimator per question with MultiOutputAggregator(estimator), and search "
    "with its own score and no scoring. Or select one question: "
    "answers[answers['question'] == ...]."
)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def is_dask_frame(table: Any) -> bool:
    """Tell a Dask DataFrame, without importing Dask."""
    return _is_dask(table) and table.ndim == 2


def refuse_dask(table: Any, name: str) -> None:
    """Refuse a Dask DataFrame or Series where all the rows are needed in memory."""
    if _is_dask(table):
        raise ValueError(
            f"This works in memory, and got {name} as a Dask {type(table).__name__}. "
            "If the rows fit in memory, pass what its .compute() gives. If not, use "
            "Consensus or DawidSkene, with the answers as a Dask DataFrame."
        )


def in_memory(X: Any) -> Any:
    """Collect features that come as a Dask DataFrame, and leave any others."""
    if not is_dask_frame(X):
        return X
    X = X.compute()
    # Dask's readers number the rows of each partition from 0. Those are no ids.
    is_numbered = X.index.name is None and X.index.dtype.kind == "i"
    restarts = is_numbered and not X.index.is_unique
    return X.reset_index(drop=True) if restarts else X


def _is_dask(table: Any) -> bool:
    return hasattr(type(table), "__dask_graph__") and hasattr(type(table), "index")


def is_long_table(y: Any) -> bool:
    """Tell a long table, in any of its forms, from plain labels."""
    if isinstance(y, pd.DataFrame) or is_dask_frame(y):
        return len(y.columns) > 1
    if isinstance(y, tuple):
        return len(y) > 0 and all(map(is_list_like, y))
    return isinstance(y, Mapping)


def with_integer_keys(answers: Any, tasks: pd.Index) -> Any:
    """Read a dict's keys "0", "1", ... as integer `tasks`: JSON has only text keys."""
    if not isinstance(answers, Mapping) or infer_dtype(tasks) != "integer":
        return answers
    # "07" and "7" would become one task.
    if all(isinstance(key, str) and _INTEGER.fullmatch(key) for key in answers):
        return {int(key): given for key, given in answers.items()}
    return answers


def to_frame(answers: Any) -> pd.DataFrame:
    """Give the three columns of a long table, with all its rows in their order."""
    refuse_dask(answers, "the answers")
    if isinstance(answers, pd.DataFrame):
        table = select_columns(answers)
        if has_several_questions(answers):
            raise ValueError(SEVERAL_QUESTIONS)
        return table
    if isinstance(answers, Mapping):
        return _from_mapping(answers)
    if is_long_table(answers):
        return _from_tuple(answers)
    raise ValueError(
        f"The answers are a {type(answers).__name__}. Give a pandas DataFrame with "
        "the columns task, worker and label, a tuple of three such arrays, or a "
        "dict {task: {worker: label}}."
    )


def label_key(table: pd.DataFrame) -> list[str]:
    """Name the columns that tell which rows are about one label."""
    return ["task", "question"] if "question" in table else ["task"]


def has_several_questions(table: Any) -> bool:
    """Tell whether a long table, in memory or not, asks any task several questions."""
    columns = list(getattr(table, "columns", []))
    if columns.count("question") != 1 or columns.count("task") != 1:
        return False
    tasks = table[["task", "question"]].dropna().drop_duplicates()["task"]
    return len(tasks) > len(tasks.drop_duplicates())


def plain_labels_to_frame(y: Any) -> pd.DataFrame:
    """Turn 1-D labels into the answers of one worker, with row numbers as tasks."""
    if not isinstance(y, pd.Series | list | tuple):
        y = np.asarray(y)
    elif not isinstance(y, pd.Series):
        # NumPy would turn a mix of numbers and strings into strings.
        y = np.array(y, dtype=object)
    if y.ndim != 1 and y.shape[1:] != (1,):
        raise ValueError(
            f"y should be a 1d array of labels, but has shape {y.shape}. For rows of "
            "answers, give a pandas DataFrame with the columns task, worker and "
            "label; for one column per worker, use CrowdLabels.from_wide(y)."
        )
    labels = y.array if isinstance(y, pd.Series) else y
    if y.ndim == 2:
        # Imported late, since the reader needs this module and must start quickly.
        from sklearn.utils.validation import column_or_1d

        labels = column_or_1d(y, warn=True)
    return pd.DataFrame({"task": np.arange(len(y)), "worker": 0, "label": labels})


class Gaps(NamedTuple):
    """The rows that lack a label, and the others that lack an id. Its fields add up."""

    n_rows: int
    label: Examples
    task: Examples
    worker: Examples

    @classmethod
    def find(cls, table: pd.DataFrame) -> "Gaps":
        """Look through a long table."""
        unlabelled = is_missing(table["label"])
        no_id = (is_missing(table[name]) & ~unlabelled for name in ("task", "worker"))
        rows = (Examples.of(table.index[mask]) for mask in (unlabelled, *no_id))
        return cls(len(table), *rows)

    def report(self) -> None:
        """Warn of the rows with no label, and refuse those with no id."""
        if len(self.label) == self.n_rows:
            raise ValueError(
                f"There is no answer: none of the {self.n_rows:,} rows has a label. "
                "Check that the labels were read from the right column."
            )
        if self.label:
            warn(
                f"Skipped {len(self.label):,} of {self.n_rows:,} rows because they "
                f"have no label: rows {some(self.label)}."
            )
        for column, rows in [("task", self.task), ("worker", self.worker)]:
            if rows:
                raise ValueError(
                    f"The {column} id is missing in rows {some(rows)} of the answers. "
                    "Fill in these ids, or drop the rows."
                )


def labelled_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Skip the rows with no label, and refuse the others if they lack an id."""
    gaps = Gaps.find(table)
    gaps.report()
    return table[~is_missing(table["label"])] if gaps.label else table


def is_missing(values: pd.Series) -> np.ndarray:
    """Mark the values that are NaN, None or the empty string."""
    missing = values.isna()
    if values.dtype.kind in "OU":
        missing |= values.isin([""])
    return missing.to_numpy()


def is_in(ids: Any, others: Any) -> np.ndarray:
    """Mark the `ids` among many `others`. On text, pandas' `isin` is far slower."""
    return pd.Index(others, tupleize_cols=False).unique().get_indexer(ids) >= 0


def checked_labels(table: pd.DataFrame) -> pd.Series:
    """Give the labels, once sure that they are classes of a single type."""
    labels = table["label"]
    if isinstance(labels.dtype, pd.CategoricalDtype):
        labels = labels.astype(object)
    kind = infer_dtype(labels)
    if kind in ("floating", "mixed-integer-float"):
        labels = labels.infer_objects()
        numbers = labels.to_numpy(dtype=float)
        # Ratings may have half points, or a slider's two decimals.
        is_round = np.isclose(numbers, numbers.round(2), rtol=1e-7, atol=0)
        if (invalid := np.isinf(numbers) | ~is_round).any():
            raise ValueError(
                f"The labels are continuous or infinite: {some(numbers[invalid])}, on "
                f"tasks {some(table['task'][invalid].unique())}. WAUM needs classes: "
                "round them to two decimals, or bin them with pd.cut(labels=False)."
            )
    elif kind not in ("string", "integer", "boolean"):
        if (invalid := labels.map(is_list_like).to_numpy()).any():
            raise ValueError(
                f"The labels of tasks {some(table['task'][invalid].unique())} are "
                "lists, but an answer is one class. Give each its own row with "
                "answers.explode('label'), or fit once per class."
            )
        examples = labels[~labels.map(type).duplicated().to_numpy()].to_numpy()
        raise ValueError(
            f"Unknown label type: labels such as {some(examples)} are not all "
            "strings, all integers or all booleans. Convert them, for example with "
            "astype('string'), which leaves the missing ones missing."
        )
    return labels.infer_objects()


def select_columns(answers: pd.DataFrame, *more: str) -> pd.DataFrame:
    """Give the three columns of a long table, and `more`."""
    present, needed = list(answers.columns), [*COLUMNS, *more]
    if missing := [name for name in needed if name not in present]:
        raise ValueError(
            f"The answers have no column {some(missing)}; their columns are "
            f"{some(present)}. Name them task, worker and label with "
            f"answers.rename(columns={{...: {missing[0]!r}}}), or call reset_index() "
            "if one is in the index. For one column per worker, use "
            "CrowdLabels.from_wide(answers)."
        )
    if repeated := [name for name in needed if present.count(name) > 1]:
        raise ValueError(
            f"The answers have several columns named {some(repeated)}. Keep one."
        )
    return answers[needed]


def _from_tuple(columns: tuple[Any, ...]) -> pd.DataFrame:
    lengths = [len(column) for column in columns]
    if len(columns) != len(COLUMNS) or len(set(lengths)) > 1:
        raise ValueError(
            "A tuple of answers must be three arrays of one length, (task, worker, "
            f"label). Got arrays of lengths {some(lengths)}."
        )
    # Pair the arrays by position: pandas would pair Series by their index.
    arrays = (pd.Series(column).array for column in columns)
    return pd.DataFrame(dict(zip(COLUMNS, arrays, strict=True)))


def _from_mapping(answers: Mapping[Any, Any]) -> pd.DataFrame:
    if invalid := [key for key in answers if not isinstance(answers[key], Mapping)]:
        raise ValueError(
            "A dict of answers must be {task: {worker: label}}, but the values of "
            f"{some(invalid)} are not dicts. For a dict of columns, pass "
            "pd.DataFrame(answers)."
        )
    by_task = answers.values()
    tasks = pd.Series(list(answers)).repeat(list(map(len, by_task)))
    workers = list(chain.from_iterable(by_task))
    labels = list(chain.from_iterable(given.values() for given in by_task))
    return _from_tuple((tasks, workers, pd.Series(labels, dtype=object)))
