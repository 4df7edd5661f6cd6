"""Fit any of our estimators once per question."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ._data._alignment import align_questions, row_ids
from ._data._answers import Answers, find_classes, sorted_classes
from ._data._crowd_labels import CrowdLabels, to_answers, to_questions
from ._data._questions import Questions, each_question, stack
from ._data._table import in_memory, is_in
from ._reports._summary import FitSummary, ReportsMixin, summarize
from ._reports._tasks import stack_tasks
from ._storage._format import Stored, public
from ._utils._messages import some, warn
from ._utils._parameters import require


@public
class MultiOutputAggregator(Stored, MetaEstimatorMixin, BaseEstimator):
    """Aggregate the answers to several questions, with one estimator for each.

    Each question has its own classes, order, workers and pruned tasks. One on which
    nobody varied gets its only answer as the label, with a warning.

    Parameters
    ----------
    estimator : estimator
        A label model such as `Consensus`, a `WAUMAggregator`, or a Pipeline that ends
        in one. It is cloned for each question. Its `order`, `groups` and `reference`
        apply to the questions that have those classes or workers.
    n_jobs : int, default=None
        The number of joblib workers that fit the questions.

    Attributes
    ----------
    questions_ : ndarray of shape (n_questions,)
        The sorted questions.
    estimators_ : dict
        The fitted estimator of each question.
    tasks_ : ndarray of shape (n_tasks,)
        The task ids: in the order of `X` or of a `CrowdLabels`, and else sorted.

    Examples
    --------
    >>> import pandas as pd
    >>> from waum_sklearn import Consensus, MultiOutputAggregator
    >>> from waum_sklearn.datasets import make_crowd
    >>> truth = {"animal": ["cat", "dog"] * 50, "stars": [1, 2, 3, 4] * 25}
    >>> answers = pd.concat(
    ...     make_crowd(labels, random_state=0).assign(question=question)
    ...     for question, labels in truth.items()
    ... )
    >>> labels = MultiOutputAggregator(Consensus()).fit_predict(answers)
    >>> labels.shape, labels.columns.tolist()
    ((100, 2), ['animal', 'stars'])
    """

    __metadata_request__predict: ClassVar = {"answers": True}
    __metadata_request__predict_proba: ClassVar = {"answers": True}

    def __init__(self, estimator: Any, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        proba: pd.DataFrame | None = None,
        gold: Any = None,
        audit: Any = None,
    ) -> Self:
        """Fit a clone of the estimator to each question.

        Parameters
        ----------
        X : features, or answers
            What the estimator's `fit` takes first: the features, with one row per
            task, or for a label model the answers.
        y : DataFrame or CrowdLabels, default=None
            Beside features, the answers: a DataFrame with the columns `task`,
            `question`, `worker` and `label`, or a `CrowdLabels` of one.
        proba : DataFrame, default=None
            For a label model that takes them, a model's out-of-fold probabilities,
            with the columns (question, class). Questions may be absent.
        gold, audit : Series or dict, default=None
            True labels, keyed by (task, question), as in `CrowdLabels`.

        Returns
        -------
        self : MultiOutputAggregator
            The fitted estimator.
        """
        is_ours = isinstance(_last_step(self.estimator), ReportsMixin)
        expected = "a label model, a WAUMAggregator, or a Pipeline that ends in one"
        require(is_ours, "estimator", self.estimator, expected)
        if is_classifier(self.estimator):
            X = in_memory(X)
            questions = align_questions(X, y)
        else:  # a label model's arguments are the answers, and then proba
            X, questions = None, to_questions(X)
            proba = proba if y is None else y
        questions = questions.with_truth(gold, audit)
        estimators = dict.fromkeys(questions.names, self.estimator)
        answers = questions.by_name()
        self.estimators_ = fit_questions(estimators, X, answers, proba, self.n_jobs)
        named = proba.columns.unique(0) if isinstance(proba, pd.DataFrame) else []
        if unknown := [question for question in named if question not in answers]:
            warn(
                f"Ignored proba for the questions {some(unknown)}, which are not among "
                f"those of the answers, {some(questions.names)}. Spell them alike."
            )
        self.questions_ = pd.Index(list(self.estimators_)).to_numpy()
        self._tasks, self._has_features = questions.tasks, X is not None
        self.tasks_ = questions.tasks.to_numpy(copy=True)
        return self

    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> pd.DataFrame:
        """Fit, and give the hard labels aggregated from the answers.

        Parameters
        ----------
        X, y, **params
            As in `fit`.

        Returns
        -------
        DataFrame
            One row per task, and one column per question.
        """
        return self.fit(X, y, **params).predict()

    def predict(
        self, X: Any = None, *, answers: Any = None, proba: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Give hard labels.

        Parameters
        ----------
        X, answers, proba
            As in `predict_proba`.

        Returns
        -------
        DataFrame
            One row per task, and one column per question. Without features, a label
            is missing where the task has no answer to the question.
        """
        tasks, labels = self._apply("predict", X, answers, proba)
        for question, column in labels.items():
            if len(column) < len(tasks):  # a gap must not turn integers into floats
                nullable = pd.Series(pd.array(column.to_numpy()), column.index)
                labels[question] = _for_all(tasks, nullable)
        return pd.concat(labels, axis=1, names=["question"])

    def predict_proba(
        self, X: Any = None, *, answers: Any = None, proba: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Give soft labels.

        Parameters
        ----------
        X : features, or answers, default=None
            The features of any tasks or, for a label model, their answers. None gives
            the labels of the fitted tasks.
        answers : DataFrame or CrowdLabels, default=None
            Beside features, answers about their tasks, to be aggregated with the
            fitted workers.
        proba : DataFrame, default=None
            As in `fit`, for these tasks.

        Returns
        -------
        DataFrame
            One row per task, with the columns (question, class).
        """
        tasks, probas = self._apply("predict_proba", X, answers, proba)
        probas = {q: _for_all(tasks, table) for q, table in probas.items()}
        return pd.concat(probas, axis=1, names=["question", "class"])

    def _apply(
        self, method: str, X: Any, answers: Any, proba: Any
    ) -> tuple[pd.Index, dict[Any, Any]]:
        """Give the tasks, and each question's result for those that it can label."""
        check_is_fitted(self)
        given: dict[Any, Answers] = {}
        if X is None and answers is None:
            tasks = self._tasks
        elif self._has_features and answers is None:
            tasks = row_ids(X := in_memory(X))
        else:
            questions = self._later_batch(X := in_memory(X), answers)
            tasks, given = questions.tasks, questions.by_name()
        tasks = tasks.rename("task") if tasks.nlevels == 1 else tasks

        def apply(question: Hashable) -> Any:
            estimator, one = self.estimators_[question], given.get(question)
            last, predict = _last_step(estimator), getattr(estimator, method)
            rows, classes = tasks, last.classes_
            if X is None and not given:
                values = last.labels_ if method == "predict" else last.probas_
                rows = tasks[is_in(tasks.to_flat_index(), last.tasks_)]
            elif self._has_features:
                y = None if one is None else _as_labels(one, classes)
                values = predict(X, answers=y)
            elif one is not None and one.votes.is_labelled.any():
                y = _as_labels(one.where(one.votes.is_labelled), classes)
                rows = tasks[one.votes.is_labelled]
                values = predict(y, **_proba_of(proba, question))
            else:
                rows, shape = tasks[:0], (0, len(classes))
                values = classes[:0] if method == "predict" else np.empty(shape)
            if isinstance(last, Unanimous) and one is not None:
                classes = with_sole_class(one, classes).classes
            if method == "predict":
                return pd.Series(values, rows, copy=True)
            return pd.DataFrame(values, rows, classes, copy=True)

        return tasks, each_question(apply, self.estimators_)

    def _later_batch(self, X: Any, answers: Any) -> Questions:
        if self._has_features:
            questions = align_questions(X, answers)
        else:
            questions = to_questions(answers if X is None else X)
        if unknown := [
            question
            for question, one in questions.by_name().items()
            if question not in self.estimators_ and len(one.votes)
        ]:
            warn(
                f"Ignored the answers to the questions {some(unknown)}, which had none "
                "in fit. To label them, fit again with these answers."
            )
        return questions

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure how well the predictions from features agree with the answers.

        Parameters
        ----------
        X, y
            The features and the answers, as in `fit`.
        sample_weight : array-like of shape (n_tasks,), default=None
            Weights of the tasks.

        Returns
        -------
        float
            The mean of the estimators' scores, over the questions that have answers.
        """
        check_is_fitted(self)
        if not self._has_features:
            raise TypeError("A label model predicts nothing from features to score.")
        given = self._later_batch(X := in_memory(X), y).by_name()
        scores = each_question(
            lambda q: self.estimators_[q].score(
                X, CrowdLabels.__of__(given[q]), sample_weight=sample_weight
            ),
            [q for q in self.estimators_ if q in given and len(given[q].votes)],
        )
        return float(np.mean(list(scores.values())))

    def task_report(self) -> pd.DataFrame:
        """Describe each fitted task, for each of its questions.

        Returns
        -------
        DataFrame
            The columns of the estimator's `task_report`, indexed by (task, question).
        """
        summaries = self.__fit_summaries__().items()
        return stack_tasks({q: one.tasks() for q, one in summaries}, self._tasks)

    def worker_report(self) -> pd.DataFrame:
        """Describe each worker, for each question that they answered.

        Returns
        -------
        DataFrame
            The columns of the estimator's `worker_report`, indexed by (worker,
            question).
        """
        summaries = self.__fit_summaries__()
        return stack({q: one.workers() for q, one in summaries.items()}).sort_index()

    def __fit_summaries__(self) -> dict[Any, FitSummary]:
        check_is_fitted(self)
        return {q: summarize(_last_step(one)) for q, one in self.estimators_.items()}

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "estimators_" in state:  # a pickle names no private class
            state["estimators_"] = {
                q: CrowdLabels.__of__(one.answers) if type(one) is Unanimous else one
                for q, one in self.estimators_.items()
            }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "estimators_" in state:
            self.estimators_ = {
                q: Unanimous().fit(one) if isinstance(one, CrowdLabels) else one
                for q, one in self.estimators_.items()
            }

    def __sklearn_tags__(self) -> Tags:
        inputs = get_tags(self.estimator).input_tags
        return replace(super().__sklearn_tags__(), input_tags=inputs)


class Unanimous(ReportsMixin, BaseEstimator):
    """Stands in for the estimator of a question whose answers are all the same."""

    def fit(self, answers: Any) -> Self:
        """Note the only class."""
        self.answers = to_answers(answers).without_unused_classes()
        self.classes_, self.tasks_ = self.answers.classes, self.answers.tasks.to_numpy()
        self.probas_ = np.ones((len(self.tasks_), 1))
        self.labels_ = self.classes_.repeat(len(self.tasks_))
        return self

    def predict_proba(self, X: Any, answers: Any = None) -> np.ndarray:
        """Give the vote, which may bring new classes, or else the only class."""
        if (answers := X if isinstance(X, CrowdLabels) else answers) is None:
            return np.ones((len(row_ids(X)), 1))
        return vote_or_sole_class(to_answers(answers), self.classes_)

    def predict(self, X: Any, answers: Any = None) -> np.ndarray:
        """Give the most probable classes."""
        y = X if isinstance(X, CrowdLabels) else answers
        classes = self.classes_ if y is None else y.classes
        return classes[self.predict_proba(X, answers).argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the mean share of a task's answers that are the only class."""
        answers = with_sole_class(to_answers(y), self.classes_)
        shares = vote_or_sole_class(answers, self.classes_)
        weights = 1 if sample_weight is None else np.asarray(sample_weight)
        weights = answers.votes.is_labelled * weights
        [only] = find_classes(self.classes_, answers.classes)
        return float(np.average(shares[:, only], weights=weights))

    def __fitted_models__(self) -> tuple[None, None, list[Any]]:
        return None, None, []

    def __fit_summary__(self) -> FitSummary:
        probas, is_labelled = self.probas_, self.answers.votes.is_labelled
        # Laplace's rule: a few equal labels say little about the tasks that have none.
        precision = np.array([(is_labelled.sum() + 1) / (is_labelled.sum() + 2)])
        posterior = np.where(is_labelled[:, None], probas, precision)
        return FitSummary(
            self.answers, probas, posterior, lambda _: np.eye(1), precision=precision
        )


def with_sole_class(answers: Answers, only: np.ndarray) -> Answers:
    """Give `answers` the classes that they use, and the `only` one of a fit."""
    used = answers.without_unused_classes().classes
    return answers.with_classes(sorted_classes([*only.tolist(), *used.tolist()]))


def vote_or_sole_class(answers: Answers, only: np.ndarray) -> np.ndarray:
    """Give the vote shares, and the `only` class of a fit where there is no vote."""
    votes = answers.votes
    probas = votes.fix_gold(votes.shares())
    probas[~votes.is_labelled, find_classes(only, answers.classes)[0]] = 1
    return probas


def fit_questions(
    estimators: Mapping[Any, Any],
    X: Any,
    answers: Mapping[Any, Answers],
    proba: Any = None,
    n_jobs: int | None = 1,
) -> dict[Any, Any]:
    """Fit a clone of each question's estimator. `X` is None for label models."""
    if unanswered := [q for q, one in answers.items() if not len(one.votes)]:
        if len(unanswered) == len(answers):
            answers[unanswered[0]].require_an_answer()
        warn(f"Left out the questions {some(unanswered)}, which have no answer.")
    answered = [question for question in answers if question not in unanswered]
    clones = {q: _clone_for(estimators[q], q, answers) for q in answered}

    def fit(question: Hashable) -> Any:
        one = answers[question]
        y = CrowdLabels.__of__(one.where(one.votes.is_labelled) if X is None else one)
        if len(one.without_unused_classes().classes) == 1:
            warn("Every answer is the same, so every label is too.")
            return Unanimous().fit(y)
        if X is None:
            return clones[question].fit(y, **_proba_of(proba, question))
        return clones[question].fit(X, y, **_proba_of(proba, question))

    return each_question(fit, clones, n_jobs)


def _clone_for(
    estimator: Any, question: Hashable, answers: Mapping[Any, Answers]
) -> Any:
    """Clone the estimator, without the settings that are about other questions."""
    estimator = clone(estimator)
    own, last = answers[question], _last_step(estimator)
    if is_classifier(estimator) and last.classes is None:
        last.set_params(classes=own.classes)
    if is_classifier(estimator) and np.count_nonzero(own.votes.n_answers) == 1:
        last.set_params(alpha=0)  # a cut would leave nothing
    for name, value in estimator.get_params().items():
        setting = name.rpartition("__")[2]
        if setting not in ("order", "groups", "reference") or value is None:
            continue
        # A setting that suits no question stays, so that the estimator refuses it.
        if not _concerns(setting, value, own) and any(
            _concerns(setting, value, other) for other in answers.values()
        ):
            estimator.set_params(**{name: "auto" if setting == "order" else None})
    return estimator


def _concerns(setting: str, value: Any, answers: Answers) -> bool:
    """Tell whether a setting is about the classes or workers of these `answers`."""
    if isinstance(value, str) and value == "numeric":
        return bool(pd.notna(pd.to_numeric(answers.classes, errors="coerce")).any())
    if not pd.api.types.is_list_like(value):
        return True
    is_mapping = setting == "groups" and hasattr(value, "keys")
    names = list(value.keys() if is_mapping else value)
    own = answers.classes if setting == "order" else answers.workers.to_flat_index()
    is_named = pd.Index(own, tupleize_cols=False).isin(names)
    # Another scale may share a class, while a misspelt class is one among many.
    return bool(is_named.mean() > 0.5 if setting == "order" else is_named.any())


def _for_all(tasks: pd.Index, table: Any) -> Any:
    """Give a row for each of the `tasks`, which a resample may repeat."""
    if len(table) == len(tasks):
        return table
    return table[~table.index.duplicated()].reindex(tasks)


def _as_labels(answers: Answers, classes: np.ndarray) -> CrowdLabels:
    """Wrap a later batch for an estimator that was fitted with these `classes`."""
    if len(classes) == 1:
        answers = with_sole_class(answers, classes)
    return CrowdLabels.__of__(answers)


def _proba_of(proba: Any, question: Hashable) -> dict[str, pd.DataFrame]:
    """Give a question's part of `proba` as a keyword, if it has one."""
    if proba is None:
        return {}
    if not isinstance(proba, pd.DataFrame) or proba.columns.nlevels != 2:
        raise ValueError(
            "proba must be a DataFrame with the columns (question, class). A label "
            "model takes the answers first, and no features."
        )
    return {"proba": proba[question].dropna(how="all")} if question in proba else {}


def _last_step(estimator: Any) -> Any:
    return _last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator
