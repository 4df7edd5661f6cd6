"""What an audit shows about the labels, the classes and other models."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._data._answers import type_hint
from .._data._gold import labels_by_task
from .._data._questions import UNNAMED, each_question
from .._reports._summary import ReportsMixin, summarize_questions
from .._utils._messages import some, warn
from ._audit import Audit, warn_of_row_numbers, with_classes
from ._intervals import CONFIDENCE, Estimate, join_questions


def label_accuracy(
    fitted: ReportsMixin, audit: pd.Series | None = None, *, confidence: float = 0.9
) -> Estimate | pd.DataFrame:
    """Estimate the share of a fit's labels that are right.

    Parameters
    ----------
    fitted : WAUMAggregator, Consensus or DawidSkene
        A fitted estimator. True labels that it received count as right.
    audit : Series, default=None
        The true labels, indexed by task, of a random sample of the tasks that the
        fit did not receive as gold. None takes the `audit` of the fit's `CrowdLabels`,
        and speaks for the answered tasks.
    confidence : float, default=0.9
        The share of random audits whose interval should hold the truth.

    Returns
    -------
    Estimate or DataFrame
        The accuracy of `labels_`, with its interval. A `MultiOutputAggregator` takes
        an audit by (task, question), and gives a row for each audited question, with
        the columns `value`, `low` and `high`.

    Examples
    --------
    >>> import pandas as pd
    >>> from waum_sklearn import Consensus
    >>> from waum_sklearn.datasets import make_crowd
    >>> truth = pd.Series(["cat", "dog"] * 500)
    >>> fitted = Consensus().fit(make_crowd(truth, random_state=0))
    >>> value, low, high = label_accuracy(fitted, truth.sample(100, random_state=0))
    >>> bool(low < (fitted.labels_ == truth).mean() < high)
    True
    """
    return _measure(fitted, audit, confidence, lambda known, _: known.label_accuracy())


def class_shares(
    fitted: ReportsMixin, audit: pd.Series | None = None, *, confidence: float = 0.9
) -> pd.DataFrame:
    """Estimate the share of a fit's tasks that truly belong to each class.

    Parameters
    ----------
    fitted : WAUMAggregator, Consensus or DawidSkene
        A fitted estimator. The better its soft labels, the narrower the intervals.
    audit : Series, default=None
        The true labels, indexed by task, of a random sample of the tasks that the
        fit did not receive as gold. None takes the `audit` of the fit's `CrowdLabels`,
        and speaks for the answered tasks.
    confidence : float, default=0.9
        The share of random audits whose interval should hold a class's true share.

    Returns
    -------
    DataFrame
        Indexed by class, with the columns `value`, `low` and `high`. The values
        add up to 1. Classes that only the audit has come after `classes_`. For a
        `MultiOutputAggregator`, the index is (question, class).
    """
    return _measure(fitted, audit, confidence, lambda known, _: known.class_shares())


def compare_models(
    fitted: ReportsMixin,
    predictions: Mapping[Hashable, pd.Series],
    audit: pd.Series,
    *,
    confidence: float = 0.9,
) -> pd.DataFrame:
    """Estimate the true accuracy of classifiers on a fit's tasks, and compare them.

    Scoring against the fit's labels favours a model that shares their errors. Here
    the labels only narrow the intervals, and the audit corrects their bias.

    Parameters
    ----------
    fitted : WAUMAggregator, Consensus or DawidSkene
        A fitted estimator.
    predictions : dict of Series
        Under each model's name, its labels for all the fit's tasks, indexed by
        task. Further tasks do not count. No model may have learned from the
        audit.
    audit : Series
        The true labels, indexed by task, of a random sample of the tasks that the
        fit did not receive as gold.
    confidence : float, default=0.9
        The share of random audits whose interval should hold the truth.

    Returns
    -------
    DataFrame
        Indexed by model. `value`, `low` and `high` give its accuracy, and
        `difference`, `difference_low` and `difference_high` how far that exceeds
        the first model's. The difference is paired, so its interval is narrow for
        models that mostly agree. A `MultiOutputAggregator` takes each model's labels
        as a DataFrame of tasks x questions, and the index is (question, model).
    """
    if not isinstance(predictions, Mapping | pd.DataFrame) or len(predictions) == 0:
        raise ValueError(
            "predictions must be a dict with at least one model, such as "
            "{'forest': pd.Series(forest.predict(X), index=X.index)}."
        )
    names = pd.Index(list(predictions), name="model", tupleize_cols=False)

    def compare(known: Audit, question: Any) -> pd.DataFrame:
        return known.compare(_encode(predictions, known, question)).set_axis(names)

    return _measure(fitted, audit, confidence, compare)


def _measure(
    fitted: Any, audit: Any, confidence: float, estimate: Callable[[Audit, Any], Any]
) -> Any:
    """Estimate for each question that `audit` covers, or else the fit's own audit."""
    CONFIDENCE.check(confidence=confidence)
    summaries, audits = summarize_questions(fitted, audit)
    if audit is None:
        audited = [q for q in summaries if summaries[q].answers.votes.is_audited.any()]
    else:
        audited = [question for question in summaries if question in audits]

    def measure(question: Any) -> Any:
        known = Audit.of(summaries[question], audits.get(question, audit), confidence)
        for text in known.warnings():
            warn(text)
        return estimate(known, question)

    # With no audit at all, the first question raises the error.
    return join_questions(each_question(measure, audited or summaries))


def _encode(predictions: Any, known: Audit, question: Any) -> list[np.ndarray]:
    """Give each model's labels as positions of classes, in the order of the tasks."""
    tasks = known.summary.answers.tasks.to_flat_index()
    classes, encoded = known.classes, []
    for name, predicted in predictions.items():
        source = f"the predictions of {name!r}"
        if question != UNNAMED:
            if not isinstance(predicted, pd.DataFrame) or question not in predicted:
                raise ValueError(f"Give {source} as a DataFrame of tasks x questions.")
            predicted = predicted[question]
        labels = labels_by_task(predicted, source, tasks)
        position = labels.index.get_indexer(tasks)
        if (absent := tasks[position < 0]).size:
            raise ValueError(
                f"The tasks {some(absent)} are missing from {source}. Give a label "
                "for every task of the fit, not only for the audited ones."
                + type_hint(labels.index, tasks)
            )
        label, classes = with_classes(labels.iloc[position], classes, source)
        if not labels.index.equals(tasks):
            ids = pd.Index(list(predicted.keys()), tupleize_cols=False)
            warn_of_row_numbers(ids, label, known.summary.label, source)
        encoded.append(label)
    return encoded
