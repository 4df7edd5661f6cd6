"""Check the data that `WAUMAggregator` is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import DataLoader

from .._data._alignment import Aligned, align
from .._data._answers import Answers, find_classes, sorted_classes
from .._data._crowd_labels import CrowdLabels
from .._data._features import Features, require_finite
from .._data._spelling import report_doubtful_classes
from .._data._table import in_memory
from .._networks._inputs import DatasetRows, from_tensor, is_dataset
from .._utils._messages import some, warn
from .._utils._parameters import require

_ANSWERS_PER_CLASS = 5  # that a worker's own network needs
_MAX_INPUTS = 10  # a longer list of arrays is taken for rows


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
        report_doubtful_classes(y, aligned.answers.classes)
    # A network that has seen one class predicts it for everything.
    aligned.answers.without_unused_classes().require_fittable()
    votes = aligned.answers.votes
    if estimator.margin == "yang":
        expected = f"less than the number of classes, {votes.n_classes}"
        require(estimator.top_k < votes.n_classes, "top_k", estimator.top_k, expected)
    if not estimator.stacked:
        needed = _ANSWERS_PER_CLASS * votes.n_classes
        if (share := np.mean(np.bincount(votes.worker)[votes.worker] < needed)) > 0.5:
            warn(
                f"{share:.0%} of the answers come from workers who gave fewer than "
                f"{needed:,}. A network trained on so few learns them by heart, so "
                "with stacked=False the WAUM says little about the tasks. Use "
                "stacked=True."
            )
    return features, aligned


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


@contextmanager
def _explained_features(X: Any) -> Iterator[None]:
    """Refuse skorch's other forms of `X`, and explain a failure to read the rest."""
    if isinstance(X, DataLoader):
        raise ValueError("X is a DataLoader. Pass its Dataset, X.dataset.")
    if isinstance(X, PackedSequence):
        raise ValueError("X is a PackedSequence. Pad it, and pack it in the module.")
    try:
        yield
    except (ValueError, TypeError) as error:
        is_short = isinstance(X, list | tuple) and 0 < len(X) <= _MAX_INPUTS
        if is_short and all(getattr(part, "shape", ()) for part in X):
            raise ValueError(
                f"X is a {type(X).__name__} of {len(X)} arrays, which were read as its "
                "rows. If they are several inputs, give them as a dict, under the "
                "names that the module's forward takes, or join them with np.hstack. "
                f"({error})"
            ) from error
        # For other objects in an array, scikit-learn promises its own TypeError.
        is_ours = isinstance(error, ValueError) or isinstance(X, pd.DataFrame)
        if is_ours and (columns := _columns_without_numbers(X)):
            raise ValueError(
                f"X must hold numbers, but its columns {some(columns)} do not. Encode "
                "them in an earlier step of a Pipeline, with a ColumnTransformer for "
                "some columns: OneHotEncoder for categories, TfidfVectorizer or "
                "TextEncoder for texts. If they are ids, move them to the index."
            ) from error
        raise


def _columns_without_numbers(X: Any) -> list[Any]:
    if isinstance(X, list | tuple) and all(isinstance(x, str | list) for x in X):
        X = np.array(X, dtype=object)
    is_text = isinstance(X, np.ndarray) and X.dtype.kind in "OSU" and X.ndim in (1, 2)
    if not (is_text or isinstance(X, pd.DataFrame | pd.Series)):
        return []
    return [
        name
        for name, column in pd.DataFrame(X).items()
        if column.dtype.kind not in "biufc"
        and pd.to_numeric(column.dropna().astype(object), errors="coerce").hasnans
    ]


def check_scored(answers: Answers, classes: np.ndarray) -> None:
    """Refuse answers with which no prediction of the `classes` could agree."""
    if not answers.votes.is_gold.any():
        answers.require_an_answer()
    if isinstance(answers.classes[0], str) != isinstance(classes[0], str):
        raise ValueError(
            f"The labels {some(answers.classes)} are not of the type of the classes "
            f"{some(classes)}. Convert them with astype."
        )


def task_weights(sample_weight: Any, task_of_row: np.ndarray) -> np.ndarray:
    """Give each task the mean weight of its rows."""
    weights = None
    if sample_weight is not None:
        weights = check_array(
            sample_weight, ensure_2d=False, input_name="sample_weight"
        )
        if weights.shape != task_of_row.shape:
            raise ValueError(
                f"sample_weight has shape {weights.shape}. Give one weight for each of "
                f"the {len(task_of_row):,} rows of X."
            )
    return np.bincount(task_of_row, weights) / np.bincount(task_of_row)


def stray_classes(answers: Answers, y: Any, classes: Any) -> list[Any]:
    """List the classes that a scorer would miss, since it sees the majority vote."""
    if not isinstance(y, CrowdLabels) or classes is not None:
        return []  # other forms of y reach no scorer, and listed classes are meant
    winners = answers.votes.majority()[answers.votes.is_labelled]
    return np.delete(answers.classes, winners).tolist()


def warn_of_stray_classes(classes: list[Any]) -> None:
    """Say why scorers of probabilities fail, since their own error cannot."""
    if classes:
        warn(
            f"The classes {some(classes)} are no task's majority vote, but have a "
            "column in predict_proba. Scorers such as 'neg_log_loss' and 'roc_auc' "
            "then give NaN, and a search picks its first candidate. Drop these answers "
            "if they are strays. If the classes are real, list them all in classes=, "
            "and use the default scoring, or make_scorer(log_loss, labels=classes, "
            "response_method='predict_proba', greater_is_better=False)."
        )
