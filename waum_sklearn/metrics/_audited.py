"""What an audit shows about the labels, the classes and other models."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._data._answers import type_hint
from .._data._gold import labels_by_task
from .._data._questions import each_question, split_labels
from .._reports._summary import FitSummary, ReportsMixin, summarize
from .._utils._arrays import divide
from .._utils._messages import some, warn
from ._audit import Audit, warn_of_row_numbers, with_classes
from ._intervals import CONFIDENCE, Estimate, estimate_counts, estimates_by_question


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

    def measure(summary: FitSummary, audit: Any, _: Any = None) -> Estimate:
        return fit_accuracy(_checked(summary, audit, confidence), summary, confidence)

    if hasattr(fitted, "__fit_summaries__"):
        return estimates_by_question(_each_audited(measure, fitted, audit))
    return measure(summarize(fitted), audit)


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

    def measure(summary: FitSummary, audit: Any, _: Any = None) -> pd.DataFrame:
        return shares(_checked(summary, audit, confidence), confidence)

    if hasattr(fitted, "__fit_summaries__"):
        return pd.concat(_each_audited(measure, fitted, audit), names=["question"])
    return measure(summarize(fitted), audit)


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

    def measure(summary: FitSummary, audit: Any, question: Any = None) -> pd.DataFrame:
        known = _checked(summary, audit, confidence)
        labels = _encode_predictions(predictions, summary, known.classes, question)
        names = pd.Index(list(predictions), name="model", tupleize_cols=False)
        return comparison(known, labels, confidence).set_axis(names)

    if hasattr(fitted, "__fit_summaries__"):
        return pd.concat(_each_audited(measure, fitted, audit), names=["question"])
    return measure(summarize(fitted), audit)


def _each_audited(
    measure: Callable[[FitSummary, Any, Any], Any], fitted: Any, audit: Any
) -> dict[Any, Any]:
    """Measure the questions that `audit` covers, or else the fit's own audit."""
    summaries = fitted.__fit_summaries__()
    audits = split_labels(audit, "the audit", pd.Index(list(summaries)))
    if audit is None:
        own = [q for q, one in summaries.items() if one.answers.votes.is_audited.any()]
        audits = dict.fromkeys(own)
    # With no audit at all, the first question raises the error.
    audited = [question for question in summaries if question in audits or not audits]
    return each_question(
        lambda q: measure(summaries[q], audits.get(q, audit), q), audited
    )


def fit_accuracy(audit: Audit, summary: FitSummary, confidence: float) -> Estimate:
    """Estimate the share of the fit's labels that are right."""
    estimate = accuracy(audit, audit.label, confidence)
    # Audited tasks that reached the fit have been put right.
    mended = audit.is_covered & (summary.label != audit.label)
    gain = mended.sum() / audit.is_covered.sum()
    return Estimate(*(min(float(figure + gain), 1.0) for figure in estimate))


def accuracy(audit: Audit, label: np.ndarray, confidence: float) -> Estimate:
    """Estimate the share of the tasks whose class is their `label`."""
    is_right, chance = label == audit.truth, _chance(audit, label)
    return _mean(audit, is_right, chance, np.ones_like(is_right), confidence, lowest=0)


def shares(audit: Audit, confidence: float) -> pd.DataFrame:
    """Estimate the share of each class."""
    rest, n_classes = audit.is_unknown, len(audit.classes)
    new = 0, n_classes - audit.probas.shape[1]
    counts = estimate_counts(
        audit.truth[audit.is_sampled, None] == np.arange(n_classes),
        np.pad(audit.probas[audit.is_sampled], [(0, 0), new]),
        np.pad(audit.probas.sum(axis=0, dtype=float, where=rest[:, None]), new),
        int(rest.sum()),
        confidence,
    )
    # Each class has a weight of its own, so the counts add up only roughly.
    counts[0] = divide(counts[0] * rest.sum(), counts[0].sum())
    known = np.bincount(audit.truth[audit.is_covered & ~rest], minlength=n_classes)
    value, low, high = (known + counts) / audit.is_covered.sum()
    return pd.DataFrame(
        {
            "value": value,
            "low": np.minimum(low, value),
            "high": np.maximum(high, value),
        },
        index=pd.Index(audit.classes, name="class"),
    )


def comparison(
    audit: Audit, labels: list[np.ndarray], confidence: float
) -> pd.DataFrame:
    """Estimate the accuracy of each of `labels`, and its gain over the first."""
    value, low, high = np.transpose([accuracy(audit, y, confidence) for y in labels])
    _, least, most = np.transpose(
        [_gain(audit, y, labels[0], confidence) for y in labels]
    )
    return pd.DataFrame(
        {
            "value": value,
            "low": low,
            "high": high,
            # What a reader gets by subtracting, unless the pairs rule that out.
            "difference": np.clip(value - value[0], least, most),
            "difference_low": least,
            "difference_high": most,
        }
    )


def _gain(
    audit: Audit, label: np.ndarray, baseline: np.ndarray, confidence: float
) -> Estimate:
    """Estimate by how much `label` is more accurate than `baseline`."""
    gain = (label == audit.truth).astype(int) - (baseline == audit.truth)
    guess = _chance(audit, label) - _chance(audit, baseline)
    # Where two models agree, neither gains, whatever the truth.
    return _mean(audit, gain, guess, label != baseline, confidence, lowest=-1)


def _mean(
    audit: Audit,
    outcome: np.ndarray,
    guess: np.ndarray,
    matters: np.ndarray,
    confidence: float,
    lowest: int,
) -> Estimate:
    """Estimate the mean of an outcome, which is 0 except where a task `matters`."""
    sample, rest = audit.is_sampled & matters, audit.is_unknown & matters
    of_rest = estimate_counts(
        outcome[sample, None],
        guess[sample, None],
        guess[rest, None].sum(axis=0),
        int(rest.sum()),
        confidence,
        lowest,
    )
    total = outcome[audit.is_covered & (audit.truth >= 0)].sum() + of_rest[:, 0]
    return Estimate(*(total / audit.is_covered.sum()).tolist())


def _chance(audit: Audit, label: np.ndarray) -> np.ndarray:
    """Give the probability that the fit puts on each task's `label`."""
    in_fit = label < audit.probas.shape[1]
    return (in_fit * audit.probas[np.arange(len(label)), in_fit * label]).astype(float)


def _checked(summary: FitSummary, audit: Any, confidence: float) -> Audit:
    CONFIDENCE.check(confidence=confidence)
    known = Audit.of(summary, audit)
    for remark in filter(None, [known.doubt(summary), known.scope()]):
        warn(remark)
    return known


def _encode_predictions(
    predictions: Any, summary: FitSummary, classes: np.ndarray, question: Any
) -> list[np.ndarray]:
    if not isinstance(predictions, Mapping | pd.DataFrame) or len(predictions) == 0:
        raise ValueError(
            "predictions must be a dict with at least one model, such as "
            "{'forest': pd.Series(forest.predict(X), index=X.index)}."
        )
    tasks, encoded = summary.answers.tasks.to_flat_index(), []
    for name, predicted in predictions.items():
        source = f"the predictions of {name!r}"
        if question is not None:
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
            warn_of_row_numbers(ids, label, summary.label, source)
        encoded.append(label)
    return encoded
