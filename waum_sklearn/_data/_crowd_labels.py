"""Answers in a form that scikit-learn can split."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator, KeysView, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from .._storage._format import Stored, public
from .._utils._messages import some, warn
from ._answers import Answers, check_task_ids, to_index
from ._gold import with_truth
from ._questions import UNNAMED, Questions, is_keyed_by_question, stack
from ._shards import ShardedAnswers
from ._spelling import MARKS_CHECKED, missing_marks, report_doubtful_classes
from ._table import (
    SEVERAL_QUESTIONS,
    has_several_questions,
    is_missing,
    refuse_dask,
    to_frame,
    with_integer_keys,
)

_CELLS_JUDGED = 20_000
_ID_NAME = re.compile(r"(^|[\W_])(id|task|item|index)$", re.IGNORECASE)


@public
class CrowdLabels(Stored):
    """All the answers of a crowd, as one entry per row of `X`.

    This is the form of `y` for Pipelines and searches. It is indexed like an
    array, so a splitter keeps each task's answers together, and it needs no index
    on `X`. Converted to an array, it is the majority vote; a tie goes to the
    first of the tied classes in sorted order.

    Parameters
    ----------
    answers : DataFrame, tuple or dict
        A DataFrame with the columns `task`, `worker` and `label`, a tuple of three
        such arrays, or ``{task: {worker: label}}``. For a `MultiOutputAggregator`,
        the DataFrame also has a column `question`, and `gold` and `audit` are keyed
        by (task, question).
    tasks : array-like of shape (n_tasks,)
        The task id of each row of `X`, usually ``X.index``. It may hold tasks
        with no answer.
    gold : Series or dict, default=None
        The known labels of some tasks, keyed by task; a missing value is no label.
        They replace the votes on their tasks, and teach how the crowd errs on the
        others. A gold task is never pruned.
    audit : Series or dict, default=None
        The true labels of a random sample of the tasks. They count as gold, and also
        let `metrics.label_accuracy` measure the fit.

    Examples
    --------
    >>> import numpy as np
    >>> from waum_sklearn import CrowdLabels
    >>> answers = {"a": {"w1": "cat", "w2": "cat", "w3": "dog"}, "b": {"w1": "dog"}}
    >>> y = CrowdLabels(answers, tasks=["b", "a"])
    >>> np.asarray(y).tolist()
    ['dog', 'cat']
    >>> y[1:]
    CrowdLabels(1 tasks, 3 answers, 3 workers, 2 classes)
    """

    _answers: Answers | Questions
    _asked: np.ndarray | None = None  # each task's question, if it has only one

    def __init__(
        self, answers: Any, tasks: Any, gold: Any = None, audit: Any = None
    ) -> None:
        is_list = is_list_like(tasks, allow_sets=False) or isinstance(tasks, KeysView)
        if not is_list or getattr(tasks, "ndim", 1) != 1:
            raise ValueError(
                "tasks must list the task id of each row of X, in order, as X.index "
                f"does. Got a {type(tasks).__name__}."
            )
        tasks = to_index(tasks)
        check_task_ids(tasks, "tasks")
        has_questions = isinstance(answers, pd.DataFrame) and "question" in answers
        if has_questions and (
            has_several_questions(answers)
            or (tasks.nlevels == 1 and any(map(is_keyed_by_question, (gold, audit))))
        ):
            self._answers = Questions.encode(answers, tasks, gold, audit)
            return
        encoded = Answers.encode(to_frame(with_integer_keys(answers, tasks)), tasks)
        report_doubtful_classes(answers, encoded.classes)
        self._answers = with_truth(ShardedAnswers.of(encoded), gold, audit).meta
        if has_questions:
            asked = answers.groupby("task", observed=True)["question"].first()
            self._asked = asked.reindex(tasks).to_numpy()

    @classmethod
    def from_wide(
        cls, table: Any, missing: Any = None, gold: Any = None, audit: Any = None
    ) -> "CrowdLabels":
        """Build from a table with one row per task and one column per worker.

        Parameters
        ----------
        table : DataFrame or array-like of shape (n_tasks, n_workers)
            The labels, in the row order of `X`. A DataFrame's index and columns
            name the tasks and the workers, so a column of ids belongs in the index.
        missing : scalar, default=None
            The value that marks "no answer", such as -1. NaN, None and the empty
            string always do, as does the "nan" of a NumPy array of strings. If
            nothing is given, a class such as -1 or "NA" gets a warning; ``np.nan``
            says that it is a class.
        gold : Series or dict, default=None
            The known labels of some tasks, keyed by task. `missing` applies here too.
        audit : Series or dict, default=None
            The true labels of a random sample of the tasks.

        Returns
        -------
        CrowdLabels
            One entry per row of `table`.
        """
        refuse_dask(table, "the table")
        marks = [missing]
        # Beside strings, NumPy has turned NaN into text.
        is_text_array = isinstance(table, np.ndarray) and table.dtype.kind in "UT"
        if is_text_array or (isinstance(missing, float) and np.isnan(missing)):
            marks.append("nan")
        if is_text_array and missing is not None:
            marks.append(str(missing))
        table = pd.DataFrame(table)
        check_task_ids(table.index, "the table's index")
        # As objects, integer columns do not turn to floats beside an empty column.
        cells = pd.Series(table.to_numpy(dtype=object).ravel(), dtype=object)
        given = np.flatnonzero(~(is_missing(cells) | cells.isin(marks)))
        row, column = np.unravel_index(given, table.shape)
        tasks = table.index.to_flat_index()[row]
        workers = table.columns.to_flat_index()[column]
        if isinstance(gold, pd.Series | Mapping):
            gold = pd.Series(gold, dtype=object)
            gold = gold[~gold.isin(marks)]
        _report_id_columns(table)
        answers = to_frame((tasks, workers, cells.iloc[given]))
        answers.attrs[MARKS_CHECKED] = True
        self = cls(answers, table.index, gold, audit)
        if missing is None and (marks := missing_marks(self.classes)):
            warn(
                f"{some(marks)} counts as a class, but looks like a missing answer. If "
                f"it is one, give missing={marks[0]!r}; if it is a class, say so with "
                "missing=np.nan."
            )
        return self

    @property
    def tasks(self) -> pd.Index:
        """The task id of each entry."""
        return self._answers.tasks

    @property
    def classes(self) -> np.ndarray:
        """The sorted classes of a single question. A slice keeps all its parent's."""
        return to_answers(self).classes.copy()

    @property
    def n_answers(self) -> np.ndarray:
        """The number of answers of each entry, to all its questions."""
        return np.sum([one.votes.n_answers for one in self._parts()], axis=0)

    @property
    def gold(self) -> pd.Series:
        """The known labels outside the audit, indexed by task. It may be empty."""
        return self._known("gold")

    @property
    def audit(self) -> pd.Series:
        """The labels of the audit, indexed by task. It may be empty."""
        return self._known("audit")

    def _parts(self) -> list[Answers]:
        answers = self._answers
        return answers.answers if isinstance(answers, Questions) else [answers]

    def _known(self, name: str) -> pd.Series:
        def known(answers: Answers) -> pd.Series:
            votes = answers.votes
            is_audit = name == "audit"
            rows = np.flatnonzero(votes.is_gold & (votes.is_audited == is_audit))
            labels = answers.classes[votes.truth[rows]]
            return pd.Series(labels, answers.tasks[rows], name=name)

        if isinstance(self._answers, Answers):
            return known(self._answers)
        parts = self._answers.by_name().items()
        return stack({q: known(one).astype(object) for q, one in parts}, self.tasks)

    @property
    def shape(self) -> tuple[int]:
        """The number of tasks, as the shape of a 1-D array."""
        return (len(self),)

    def to_frame(self) -> pd.DataFrame:
        """Give the answers as a long table.

        Returns
        -------
        DataFrame
            The columns `task`, `worker` and `label`, with the rows in the order
            and under the index that they came with. With several questions, it has
            a column `question`, and is sorted by that index.
        """
        return self._answers.to_frame()

    def __len__(self) -> int:
        return len(self.tasks)

    def __getitem__(self, key: Any) -> Any:
        positions = np.arange(len(self))[key]
        if positions.ndim == 0:
            return np.asarray(self[[positions]])[0]
        if positions.ndim > 1:
            raise IndexError("CrowdLabels has one dimension, with one entry per task.")
        taken = self._answers.take(positions)
        if isinstance(taken, Answers):
            taken = taken.without_idle_workers()
        asked = None if self._asked is None else self._asked[positions]
        return self.__of__(taken, asked)

    @classmethod
    def __of__(
        cls, answers: Answers | Questions, asked: np.ndarray | None = None
    ) -> Self:
        """Wrap answers that are already encoded."""
        self = object.__new__(cls)
        self._answers, self._asked = answers, asked
        return self

    def __encoded_answers__(self) -> Answers | Questions:
        return self._answers

    def __questions__(self) -> Questions:
        if isinstance(self._answers, Questions):
            return self._answers
        table, truth = self.to_frame(), [self.gold, self.audit]
        if self._asked is not None:
            table["question"] = self._asked[self._answers.votes.task]
            asked = pd.Series(self._asked, self.tasks)
            truth = [one.set_axis([one.index, asked[one.index]]) for one in truth]
        table.attrs[MARKS_CHECKED] = True
        return Questions.encode(table, self.tasks, *truth)

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        _refuse_samplers()
        votes = to_answers(self).votes
        if (unanswered := ~votes.is_labelled).any():
            raise ValueError(
                f"The tasks {some(self.tasks[unanswered])} have no answer, so there is "
                "no majority vote for them. Select the answered tasks first: "
                "answered = y.n_answers > 0; X, y = X[answered], y[answered]."
            )
        return np.asarray(self.classes[votes.majority()], dtype=dtype)

    def __repr__(self) -> str:
        parts = self._parts()
        workers = set().union(*(one.workers for one in parts))
        sizes = {
            "tasks": len(self),
            "answers": self.n_answers.sum(),
            "workers": len(workers),
        }
        if isinstance(self._answers, Questions):
            sizes["questions"] = len(parts)
        else:
            sizes["classes"] = len(self.classes)
        truth = {"gold": len(self.gold), "audited": len(self.audit)}
        sizes |= {name: n for name, n in truth.items() if n}
        return f"CrowdLabels({', '.join(f'{n:,} {k}' for k, n in sizes.items())})"


def _report_id_columns(table: pd.DataFrame) -> None:
    """Notice a column with a value of its own in each row, unlike any worker's."""
    head = table.iloc[: max(20, _CELLS_JUDGED // max(1, table.shape[1]))]
    if len(head) < 3:
        return
    columns = head.to_numpy(object).T
    values = [set(map(str, cells[pd.notna(cells)])) for cells in columns]
    n_columns = Counter(text.removesuffix(".0") for own in values for text in own)
    for name, own in zip(table.columns, values, strict=True):
        if len(own) < len(head) or len(values) == 1:
            continue
        n_shared = sum(n_columns[text.removesuffix(".0")] > 1 for text in own)
        if _ID_NAME.search(str(name)) or 2 * n_shared < len(own):
            warn(
                f"The column {some([name])} has another value in each row, as ids do, "
                "but counts as a worker. If it has the task ids, give "
                f"table.set_index({some([name])}); in an array, leave it out."
            )


def _refuse_samplers() -> None:
    """Stop a sampler from passing on the majority vote as if it were the answers.

    A sampler's output cannot be told from plain labels, so this inspects the caller.
    """
    frame, callers = inspect.currentframe(), (__name__, "numpy.", "sklearn.")
    while frame and frame.f_globals.get("__name__", "").startswith(callers):
        frame = frame.f_back
    if frame and frame.f_globals.get("__name__") == "imblearn.base":
        raise ValueError(
            "A sampler would keep only each task's majority vote, and lose the "
            "answers. Let it resample the aggregated labels instead: WAUMAggregator("
            "feature_model=imblearn.pipeline.make_pipeline(sampler, classifier)). If "
            "the majority vote is what you want, pass np.asarray(y)."
        )


def to_answers(answers: Any) -> Answers:
    """Encode answers that come without features."""
    if isinstance(answers, CrowdLabels):
        answers = answers.__encoded_answers__()
    if isinstance(answers, Questions):
        raise ValueError(SEVERAL_QUESTIONS)
    if isinstance(answers, Answers):
        return answers
    return Answers.encode(to_frame(answers))


def to_questions(answers: Any) -> Questions:
    """Encode answers to several questions that come without features."""
    if isinstance(answers, CrowdLabels):
        return answers.__questions__()
    return Questions.encode(answers, None)


def by_question(answers: CrowdLabels) -> dict[Any, Answers]:
    """Give the answers to each question, or to the only one, which has no name."""
    encoded = answers.__encoded_answers__()
    return encoded.by_name() if isinstance(encoded, Questions) else {UNNAMED: encoded}
