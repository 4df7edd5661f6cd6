"""Prediction-powered intervals that hold for small samples and rare outcomes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._data._questions import UNNAMED
from .._utils._parameters import Rule, is_in_range

CONFIDENCE = Rule(
    lambda v: is_in_range(v, 0, 1) and v > 0, "a number between 0 and 1, such as 0.9"
)


class Estimate(NamedTuple):
    """A value, and its confidence interval from `low` to `high`."""

    value: float
    low: float
    high: float


def join_questions(results: dict[Any, Any]) -> Any:
    """Join the questions' estimates or tables, unless there is just the unnamed one."""
    if UNNAMED in results:
        return results[UNNAMED]
    if all(isinstance(result, Estimate) for result in results.values()):
        return pd.DataFrame(results.values(), pd.Index(list(results), name="question"))
    return pd.concat(results, names=["question"])


def estimate_counts(
    outcomes: np.ndarray,
    predictions: np.ndarray,
    predicted_rest: np.ndarray,
    n_rest: int,
    confidence: float,
    lowest: int = 0,
) -> np.ndarray:
    """Estimate the sum of each outcome over the `n_rest` tasks outside a sample.

    `outcomes` are integers from `lowest` to 1, sample x quantities. `predictions` are
    a model's expectations of them, and `predicted_rest` their sums over the rest.
    The rows of the result are the values, and the low and high ends.
    """
    n, bounds = len(outcomes), (lowest * n_rest, n_rest)
    if n == 0 or n_rest == 0:
        return np.array(np.broadcast_arrays(np.clip(predicted_rest, *bounds), *bounds))
    weight = _weight(outcomes, predictions)
    errors = outcomes - weight * predictions
    bias = errors.mean(axis=0)
    value = weight * predicted_rest + n_rest * bias

    # A sample may hold no large error by luck. So each end allows for z**2 unseen
    # errors of the largest size on its side, much as Wilson's interval does.
    z = -ndtri((1 - confidence) / 2)
    largest = np.array([bias + weight - lowest, 1 - weight * lowest - bias])
    unseen = z**2 * np.minimum(largest, 1 - lowest) ** 2 / n
    # The sample also gave the bias, the weight and this variance. That costs about
    # 4 / n, as in Student's interval with two fitted parameters.
    variance = errors.var(axis=0) * (1 + 4 / n) + unseen
    below, above = n_rest * z * np.sqrt(variance * (1 / n + 1 / n_rest))
    # The sum is an integer, which matters when few tasks are left.
    low = np.minimum(np.round(value - below), value)
    high = np.maximum(np.round(value + above), value)
    return np.clip([value, low, high], *bounds)


def _weight(outcomes: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Give the predictions' weight that leaves the least variance: 0 if useless.

    This is the slope of PPI++ (Angelopoulos, Duchi and Zrnic, 2023). It starts from
    one right prediction, so that it is 1 where those of the sample do not vary.
    """
    centred = predictions - predictions.mean(axis=0)
    covariation = (centred * outcomes).sum(axis=0) + 0.5
    return np.clip(covariation / ((centred**2).sum(axis=0) + 0.5), 0, 1)
