"""Split answers by their question, work on each, and join the results."""

import re
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from .._storage._format import stored_as
from .._utils._messages import message_of, some, warn
from ._answers import Answers, factorize, type_hint
from ._gold import with_truth
from ._shards import ShardedAnswers
from ._spelling import report_doubtful_classes
from ._table import is_missing, labelled_rows, refuse_dask, select_columns

MAX_QUESTIONS = 1_000
UNNAMED = ""  # stands for the question, where there is only one
# What differs between two warnings of one kind: numbers, and lists of ids.
_DETAILS = re.compile(
    r"""((?<!\w)('[^']*'|"[^"]*")(, )?|\d[\d,.]* ?)+(and \S+ more)?"""
)

_Result = TypeVar("_Result")


@stored_as("questions")
@dataclass(frozen=True, eq=False)
class Questions:
    """The answers to each of several questions, all over the same tasks."""

    names: pd.Index  # sorted
    answers: list[Answers]

    @classmethod
    def encode(
        cls, table: Any, tasks: pd.Index | None, gold: Any = None, audit: Any = None
    ) -> "Questions":
        """Encode a long table against unique `tasks`; by default its own, sorted."""
        parts = split_table(table)
        if tasks is None:
            tasks = factorize(pd.concat([part["task"] for part in parts.values()]))[1]

        def encode(question: Hashable) -> Answers:
            answers = Answers.encode(parts[question], tasks)
            report_doubtful_classes(parts[question], answers.classes)
            return answers

        names = pd.Index(list(parts), name="question", tupleize_cols=False)
        self = cls(names, list(each_question(encode, parts).values()))
        return self.with_truth(gold, audit)

    @property
    def tasks(self) -> pd.Index:
        """The ids of the tasks, whichever questions they have."""
        return self.answers[0].tasks

    def by_name(self) -> dict[Any, Answers]:
        """Give each question's answers."""
        return dict(zip(self.names, self.answers, strict=True))

    def with_truth(self, gold: Any, audit: Any) -> "Questions":
        """Fix the labels that `gold` or `audit` gives by task and question."""
        answers = self.by_name()
        gold = split_labels(gold, "gold", self.names)
        audit = split_labels(audit, "audit", self.names)

        def fix(question: Hashable) -> Answers:
            sharded = ShardedAnswers.of(answers[question])
            return with_truth(sharded, gold.get(question), audit.get(question)).meta

        return replace(self, answers=list(each_question(fix, answers).values()))

    def take(self, tasks: np.ndarray) -> "Questions":
        """Select tasks by position. All questions and classes stay."""
        taken = [one.take(tasks).without_idle_workers() for one in self.answers]
        return replace(self, answers=taken)

    def to_frame(self) -> pd.DataFrame:
        """Give the long table, with its rows in the order of their index."""
        parts = [one.to_frame() for one in self.answers]
        if len({part["label"].dtype for part in parts}) > 1:
            parts = [part.astype({"label": object}) for part in parts]
        table = pd.concat(parts)
        table.insert(1, "question", self.names.repeat(list(map(len, parts))))
        return table.sort_index(kind="stable")


def split_table(table: Any) -> dict[Any, pd.DataFrame]:
    """Give the long table of each question, in sorted order."""
    refuse_dask(table, "the answers")
    if not isinstance(table, pd.DataFrame) or "question" not in table:
        raise ValueError(
            "The answers have no column 'question'. Give a DataFrame with the columns "
            "task, question, worker and label, as read_answers(question=) makes. For "
            "a single question, use the estimator by itself."
        )
    table = labelled_rows(select_columns(table, "question"))
    if (missing := is_missing(table["question"])).any():
        raise ValueError(
            f"The question is missing in rows {some(table.index[missing])} of the "
            "answers. Fill it in, or drop the rows."
        )
    codes, names = factorize(table["question"])
    if len(names) > MAX_QUESTIONS:
        raise ValueError(
            f"The answers hold {len(names):,} questions ({some(names)}), and the limit "
            f"is {MAX_QUESTIONS:,}. A question is one that many tasks share. If each "
            "task has its own, make it part of the task's id."
        )
    parts = table.drop(columns="question").groupby(codes)
    return dict(zip(names, (part for _, part in parts), strict=True))


def split_labels(labels: Any, source: str, questions: pd.Index) -> dict[Any, pd.Series]:
    """Give by question, each keyed by task, labels that are keyed by both."""
    if labels is None or len(labels) == 0:
        return {}
    if isinstance(labels, pd.DataFrame) and not {"task", "question"} <= {*labels}:
        parts = {question: column.dropna() for question, column in labels.items()}
    elif is_keyed_by_question(labels):
        labels = pd.Series(labels, dtype=object)
        level = int(labels.index.names[0] != "question")
        groups = labels.groupby(level=level, sort=False, observed=True, dropna=False)
        parts = {question: part.droplevel(level) for question, part in groups}
    else:
        raise ValueError(
            f"The answers have several questions, so {source} must be keyed by task "
            "and question, such as table.set_index(['task', 'question'])['label']."
        )
    if unknown := [question for question in parts if question not in questions]:
        raise ValueError(
            f"The questions {some(unknown)} of {source} are not among those of the "
            f"answers, {some(questions)}. Spell them alike, or leave them out."
            + type_hint(pd.Index(unknown), questions)
        )
    return parts


def of_question(labels: Any, question: Any) -> Any:
    """Select one question of a table that `stack` could have made."""
    if question == UNNAMED:
        return labels
    labels = labels[labels.index.get_level_values(-1) == question]
    return labels.set_axis(labels.index.get_level_values(0))


def is_keyed_by_question(labels: Any) -> bool:
    """Tell whether `labels` are keyed by pairs, such as (task, question)."""
    if isinstance(labels, Mapping):
        labels = pd.Series(labels, dtype=object)
    return isinstance(labels, pd.Series) and labels.index.nlevels == 2


def stack(tables: Mapping[Any, Any], order: pd.Index | None = None) -> Any:
    """Join the questions' tables under an index of (row, question).

    The rows go in the `order` of their ids; by default, in that of the tables.
    """
    if list(tables) == [UNNAMED]:
        return tables[UNNAMED]
    flat = [table.set_axis(table.index.to_flat_index()) for table in tables.values()]
    table = pd.concat(flat)
    if table.ndim == 2:  # the fullest table sets the order of the columns
        fullest = sorted(flat, key=lambda one: -one.shape[1])
        table = table[list(dict.fromkeys(name for one in fullest for name in one))]
    rows = table.index.to_flat_index()
    questions = pd.Index(list(tables)).repeat(list(map(len, flat)))
    table.index = pd.MultiIndex.from_arrays(
        [rows, questions], names=[rows.name or "task", "question"]
    )
    if order is None:
        return table
    rank = order.to_flat_index().unique().get_indexer(rows)
    return table.iloc[np.argsort(rank, stable=True)]


def each_question(
    work: Callable[[Any], _Result], questions: Any, n_jobs: int | None = 1
) -> dict[Any, _Result]:
    """Do the `work` for each question, and name it in any error or warning.

    A warning that several questions raise is given once.
    """
    if (questions := list(questions)) == [UNNAMED]:
        return {UNNAMED: work(UNNAMED)}
    if n_jobs == 1:
        done = [_run_and_record(work, question) for question in questions]
    else:
        from sklearn.utils.parallel import Parallel, delayed  # slow to import

        done = Parallel(n_jobs)(delayed(_run_and_record)(work, q) for q in questions)
    raised: dict[type[Warning], list[tuple[Any, str]]] = {}
    for question, (_, caught) in zip(questions, done, strict=True):
        for category, text in caught:
            raised.setdefault(category, []).append((question, text))
    for category, texts in raised.items():
        for text in merge_warnings(texts):
            warn(text, category)
    return {q: result for q, (result, _) in zip(questions, done, strict=True)}


def merge_warnings(texts: Iterable[tuple[Any, str]]) -> Iterator[str]:
    """Put its question before each warning, and merge those of the same kind."""
    kinds: dict[str, dict[Any, str]] = {}
    for question, text in texts:
        kinds.setdefault(_DETAILS.sub("", text), {}).setdefault(question, text)
    for alike in kinds.values():
        first, *others = alike
        if others and len(set(alike.values())) == 1:
            yield f"Questions {some(list(alike))}: " + alike[first]
        else:
            likewise = f" Likewise for {some(others)}." if others else ""
            yield f"Question {some([first])}: " + alike[first] + likewise


def _run_and_record(
    work: Callable[[Any], _Result], question: Hashable
) -> tuple[_Result, list[tuple[type[Warning], str]]]:
    with warnings.catch_warnings(
        record=True, action="always", category=UserWarning
    ) as caught:
        try:
            result = work(question)
        except ValueError as error:
            raise ValueError(
                *merge_warnings([(question, message_of(error))])
            ) from error
    return result, [
        (one.category, message_of(cast("Warning", one.message))) for one in caught
    ]
