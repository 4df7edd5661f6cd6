"""Check what `WAUMAggregator` is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import DataLoader

from .._data._alignment import Aligned, align
from .._data._answers import find_classes, sorted_classes
from .._data._features import Features, require_finite
from .._data._missing import report_missing_marks
from .._data._table import in_memory
from .._data._votes import Votes
from .._label_models._consensus._estimator import Consensus
from .._label_models._dawid_skene import DawidSkene
from .._networks._feature_model import predicts_probabilities
from .._networks._inputs import DatasetRows, from_tensor, is_dataset
from .._utils._messages import some, warn
from .._utils._parameters import (
    BOOLEAN,
    CALLABLE,
    COUNT,
    SHARE,
    Rule,
    check_rules,
    is_count,
    one_of,
    require,
)

_ANSWERS_PER_CLASS = 5  # that a worker's own network needs


_MAX_INPUTS = 10
_ENCODE = (
    "Encode them in an earlier step of a Pipeline, with a ColumnTransformer for some "
    "columns: OneHotEncoder for categories, TfidfVectorizer or TextEncoder for texts. "
    "If they are ids, move them to the index."
)


def check_parameters(estimator: Any) -> None:
    """Check the parameters of the method. Those of the networks are checked apart."""
    check_rules(estimator.get_params(deep=False), _RULES)


def draw_seed(random_state: Any) -> int:
    """Draw the seed of a fit, but never from NumPy's global generator."""
    if random_state is None:
        random_state = np.random.RandomState()
    return int(check_random_state(random_state).randint(2**31 - 1))


def check_features(estimator: Any, X: Any) -> Features:
    """Check features that come without answers."""
    with _explained_features(X):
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
    with _explained_features(X):
        features, index = _features_and_index(estimator, X, reset=reset)
        return features, align(features, index, from_tensor(y))


def check_fit_data(estimator: Any, X: Any, y: Any) -> tuple[Features, Aligned]:
    """Check the data of a fit, and settle the classes."""
    features, aligned = check_data(estimator, X, y, reset=True)
    if estimator.classes is not None:
        classes = sorted_classes(estimator.classes)
        _refuse_recoded_labels(y, aligned.answers.classes, classes)
        aligned = replace(aligned, answers=aligned.answers.with_classes(classes))
    else:
        report_missing_marks(y, aligned.answers.classes)
    # A network that has seen one class predicts it for everything.
    aligned.answers.without_unused_classes().require_fittable()
    n_classes = aligned.answers.votes.n_classes
    require(
        estimator.margin != "yang" or estimator.top_k < n_classes,
        "top_k",
        estimator.top_k,
        f"less than the number of classes, {n_classes}",
    )
    if not estimator.stacked:
        _warn_of_brief_workers(aligned.answers.votes)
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


def _warn_of_brief_workers(votes: Votes) -> None:
    """Warn when most of the margins would come from networks with too little data."""
    needed = _ANSWERS_PER_CLASS * votes.n_classes
    share = np.mean(np.bincount(votes.worker)[votes.worker] < needed)
    if share > 0.5:
        warn(
            f"{share:.0%} of the answers come from workers who gave fewer than "
            f"{needed:,}. A network trained on so few learns them by heart, so with "
            "stacked=False the WAUM says little about the tasks. Use stacked=True."
        )


def _refuse_recoded_labels(y: Any, labels: np.ndarray, classes: np.ndarray) -> None:
    """Explain labels that a meta-estimator has replaced by their numbers."""
    is_numbered = isinstance(y, np.ndarray) and labels.dtype.kind == "i"
    if not is_numbered or labels[0] < 0 or labels[-1] >= len(classes):
        return
    if (unknown := find_classes(labels, classes) < 0).any():
        raise ValueError(
            f"The labels {some(labels[unknown])} are not among the classes "
            f"{some(classes)}. They look like class numbers, which cross_val_predict "
            "and scikit-learn's ensembles put in place of y: leave classes=None there. "
            "They also pass on only the majority vote; cross_validate with "
            "return_estimator=True keeps all the answers."
        )


def _features_and_index(
    estimator: Any, X: Any, *, reset: bool
) -> tuple[Features, pd.Index | None]:
    X = in_memory(X)
    if is_dataset(X):
        rows = DatasetRows(X)
        if rows.is_joined and estimator.module is None:
            raise ValueError(
                "X holds several inputs in a dict, and the default module takes one "
                "array. Give a module whose forward takes them as keywords, or join "
                "them with np.hstack. For a dict of columns, pass pd.DataFrame(X)."
            )
        if reset or not rows.is_joined:  # other texts are padded to another length
            validate_data(estimator, rows, reset=reset, skip_check_array=True)
        return rows, None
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
    elif features.dtype == object:  # scikit-learn lets categorical columns through
        features = features.astype(np.float64)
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


_RULES = {
    "alpha": Rule(
        lambda v: SHARE.accepts(v) or one_of("auto").accepts(v),
        f"{SHARE.expected} or 'auto'",
    ),
    "prune_by": one_of("auto", "global", "class"),
    "aggregation": one_of(
        "weighted", "posterior", "distribution", "majority", "soft", "dawid_skene"
    ),
    "n_jobs": Rule(
        lambda v: isinstance(v, Integral) and v != 0, "an integer other than 0"
    ).or_none(),
    "stacked": BOOLEAN,
    "margin": one_of("yang", "pleiss"),
    "top_k": COUNT,
    "trust": CALLABLE.or_none(),
    "batch_by": one_of("task", "answer"),
    "dawid_skene": Rule(lambda v: isinstance(v, DawidSkene), "a DawidSkene").or_none(),
    "consensus": Rule(lambda v: isinstance(v, Consensus), "a Consensus").or_none(),
    "feature_model": Rule(
        predicts_probabilities,
        "an instance of a classifier with predict_proba (CalibratedClassifierCV adds "
        "it to any)",
    ).or_none(),
    "classes": Rule(
        _lists_classes, "a list of strings, integers or booleans"
    ).or_none(),
    "train_final": BOOLEAN,
    "verbose": Rule(lambda v: BOOLEAN.accepts(v) or is_count(v, 0), "an integer >= 0"),
    "random_state": Rule(
        lambda v: (
            isinstance(v, np.random.RandomState) or (is_count(v, 0) and v < 2**32)
        ),
        "an integer in [0, 2**32), a RandomState",
    ).or_none(),
}


@contextmanager
def _explained_features(X: Any) -> Iterator[None]:
    """Refuse skorch's other forms of `X`, and explain a failure to read the rest."""
    name = type(X).__name__
    if isinstance(X, DataLoader):
        raise ValueError("X is a DataLoader. Pass its Dataset, X.dataset.")
    if isinstance(X, PackedSequence):
        raise ValueError("X is a PackedSequence. Pad it, and pack it in the module.")
    try:
        yield
    except (ValueError, TypeError) as error:
        if _may_be_several_inputs(X):
            raise ValueError(
                f"X is a {name} of {len(X)} arrays, which were read as its rows. If "
                f"they are several inputs, give them as a dict, under the names that "
                f"the module's forward takes, or join them with np.hstack. ({error})"
            ) from error
        # For other objects in an array, scikit-learn promises its own TypeError.
        is_ours = isinstance(error, ValueError) or isinstance(X, pd.DataFrame)
        if is_ours and (columns := _columns_without_numbers(X)):
            raise ValueError(
                f"X must hold numbers, but its columns {some(columns)} do not. "
                f"{_ENCODE}"
            ) from error
        raise


def _may_be_several_inputs(X: Any) -> bool:
    if not isinstance(X, list | tuple) or not 0 < len(X) <= _MAX_INPUTS:
        return False
    return all(len(getattr(part, "shape", ())) > 0 for part in X)


def _columns_without_numbers(X: Any) -> list[Any]:
    if isinstance(X, list | tuple) and all(isinstance(x, str | list) for x in X):
        X = np.array(X, dtype=object)
    is_text = isinstance(X, np.ndarray) and X.dtype.kind in "OSU" and X.ndim in (1, 2)
    if not (is_text or isinstance(X, pd.DataFrame | pd.Series)):
        return []
    return [name for name, column in pd.DataFrame(X).items() if not _is_numeric(column)]


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype.kind in "biufc":
        return True
    try:
        column.dropna().astype(object).astype(float)
    except (ValueError, TypeError):
        return False
    return True
