"""Check what `WAUMAggregator` is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from ._alignment import Aligned, align
from ._answers import sorted_classes
from ._dawid_skene import DawidSkene
from ._features import Features, require_finite
from ._parameters import is_bool, is_count, is_in_range, is_one_of, require, require_in
from ._training import DatasetRows, from_tensor, is_dataset


def check_parameters(estimator: Any) -> None:
    """Check the parameters of the method. The trainer checks those of the network."""
    check = partial(require_in, estimator.get_params(deep=False))
    check("alpha", lambda v: is_in_range(v, 0, 1), "a number in [0, 1)")
    check("prune_by", lambda v: is_one_of(v, "global", "class"), "'global' or 'class'")
    check(
        "aggregation",
        lambda v: is_one_of(v, "weighted", "posterior"),
        "'weighted' or 'posterior'",
    )
    check(
        "n_jobs",
        lambda v: v is None or (isinstance(v, Integral) and v != 0),
        "None or an integer other than 0",
    )
    check("margin", lambda v: is_one_of(v, "yang", "pleiss"), "'yang' or 'pleiss'")
    check("top_k", is_count, "an integer >= 1")
    check("trust", lambda v: v is None or callable(v), "a callable or None")
    check("batch_by", lambda v: is_one_of(v, "task", "answer"), "'task' or 'answer'")
    check(
        "dawid_skene",
        lambda v: v is None or isinstance(v, DawidSkene),
        "a DawidSkene or None",
    )
    check(
        "classes",
        lambda v: v is None or _lists_classes(v),
        "None, or a list of strings, of integers or of booleans",
    )
    check("train_final", is_bool, "True or False")
    check("verbose", lambda v: is_bool(v) or is_count(v, 0), "an integer >= 0")
    check(
        "random_state",
        lambda v: (
            v is None
            or isinstance(v, np.random.RandomState)
            or (is_count(v, 0) and v < 2**32)
        ),
        "an integer in [0, 2**32), a RandomState or None",
    )


def draw_seed(random_state: Any) -> int:
    """Draw the seed of a fit, but never from NumPy's global generator."""
    if random_state is None:
        random_state = np.random.RandomState()
    return int(check_random_state(random_state).randint(2**31 - 1))


def check_features(estimator: Any, X: Any) -> Features:
    """Check features that come without answers."""
    features, index = _features_and_index(estimator, X, reset=False)
    require_finite(features, np.arange(features.shape[0]) if index is None else index)
    return features


def check_data(
    estimator: Any, X: Any, y: Any, *, reset: bool = False
) -> tuple[Features, Aligned]:
    """Check features and answers, and match them."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is "
            "None. Give the answers."
        )
    features, index = _features_and_index(estimator, X, reset=reset)
    return features, align(features, index, from_tensor(y))


def check_fit_data(estimator: Any, X: Any, y: Any) -> tuple[Features, Aligned]:
    """Check the data of a fit, and settle the classes."""
    features, aligned = check_data(estimator, X, y, reset=True)
    if estimator.classes is not None:
        answers = aligned.answers.with_classes(sorted_classes(estimator.classes))
        aligned = replace(aligned, answers=answers)
    aligned.answers.require_fittable()
    n_classes = aligned.answers.votes.n_classes
    require(
        estimator.margin != "yang" or estimator.top_k < n_classes,
        "top_k",
        estimator.top_k,
        f"less than the number of classes, {n_classes}",
    )
    return features, aligned


@contextmanager
def unchanged_on_error(estimator: Any) -> Iterator[None]:
    """Keep a failed or interrupted fit from leaving half of its results."""
    state = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(state)
        raise


def _features_and_index(
    estimator: Any, X: Any, *, reset: bool
) -> tuple[Features, pd.Index | None]:
    if is_dataset(X):
        rows = DatasetRows(X)
        return validate_data(estimator, rows, reset=reset, skip_check_array=True), None
    if isinstance(X, pd.DataFrame) and _holds_nullable_integers(X):
        X = X.astype(np.int64)  # scikit-learn would make floats of them
    features = validate_data(
        estimator,
        from_tensor(X),
        reset=reset,
        accept_sparse="csr",
        allow_nd=True,
        order=None if isinstance(X, np.memmap) else "C",  # a change would copy it
        ensure_all_finite=False,  # checked later, when the rows have names
    )
    if sparse.issparse(features):
        features = sparse.csr_array(features)
    return features, X.index if isinstance(X, pd.DataFrame) else None


def _holds_nullable_integers(X: pd.DataFrame) -> bool:
    dtypes = set(X.dtypes)
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return False
    return all(dtype.kind in "iu" for dtype in dtypes) and not X.isna().any(axis=None)


def _lists_classes(classes: Any) -> bool:
    if not is_list_like(classes):
        return False
    values = pd.Series(list(classes))
    kinds = ("string", "integer", "floating", "boolean")
    return infer_dtype(values) in kinds and not values.hasnans
