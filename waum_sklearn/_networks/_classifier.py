"""Any scikit-learn classifier, in the place of a network."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .._data._answers import find_classes
from .._data._features import Features, FrameLayout, n_values, rows_within
from .._storage._format import stored_as
from .._utils._arrays import row_blocks
from .._utils._messages import some

_N_DRAWS = 10


@stored_as("classifier")
@dataclass(frozen=True, eq=False)
class Classifier:
    """A classifier that takes rows and classes as the user knows them.

    It is fitted as a `Network` is, and then predicts as a `CrowdNet` does.
    """

    estimator: Any
    classes: np.ndarray
    layout: FrameLayout | None
    numbered: np.ndarray | None = None  # the classes that it knows as 0, 1, ...
    learns_shares: bool = False  # the whole of a soft label, not only its first class

    def fit(
        self, X: Features, rows: np.ndarray, probas: np.ndarray, seed: int
    ) -> "Classifier":
        """Learn each row's most probable class, weighted by its probability."""
        labels, weights = probas.argmax(axis=1)[rows], probas.max(axis=1)[rows]
        # A total of 1 per row keeps the meaning of a penalty such as C.
        weights = weights / weights.mean()
        if self.learns_shares:
            n_draws = _N_DRAWS if _weight_argument(self.estimator) else 1
            place, labels, weights = _draw_classes(probas[rows], n_draws, seed)
            rows = rows[place]
        # Most classifiers refuse a single class.
        estimator = clone(self.estimator) if np.ptp(labels) else DummyClassifier()
        estimator.set_params(**dict.fromkeys(_unset(estimator, "random_state"), seed))
        name = _weight_argument(estimator)
        arguments = {name: weights} if name else {}
        features = self._rows(X, rows)
        with config_context(enable_metadata_routing=False):
            try:
                # Its own settings, such as class_weight, may name the classes.
                estimator.fit(features, self.classes[labels], **arguments)
            except ValueError as error:
                present, codes = np.unique(labels, return_inverse=True)
                with suppress(ValueError):  # XGBoost takes only such codes
                    estimator = clone(estimator).fit(features, codes, **arguments)
                    return replace(self, estimator=estimator, numbered=present)
                counts = np.bincount(codes)
                rarest = self.classes[present[[counts.argmin()]]]
                error.add_note(
                    f"feature_model was being fitted to {len(labels):,} tasks, of "
                    f"which {counts.min():,} had the class {some(rarest)}. Folds and "
                    "cuts leave fewer tasks than X has, which its settings must allow."
                )
                raise
        own = np.asarray(estimator.classes_)
        if (find_classes(own, self.classes) < 0).any():
            raise ValueError(
                f"feature_model has the classes {some(own)} after its fit, and the "
                f"answers have {some(self.classes)}. Give a classifier that learns its "
                "classes from y, or rename the answers' labels to match."
            )
        return Classifier(estimator, self.classes, self.layout)

    def predict_rows(self, X: Features, rows: np.ndarray, device: Any) -> np.ndarray:
        """Give the probabilities of all the classes; 0 for one that it never saw."""
        proba = np.zeros((len(rows), len(self.classes)))
        seen = self.numbered
        if seen is None:
            seen = find_classes(np.asarray(self.estimator.classes_), self.classes)
        for block in row_blocks(len(rows), 1, rows_within(X, 2**24)):
            features = self._rows(X, rows[block])
            proba[block, seen] = self.estimator.predict_proba(features)
        totals = proba.sum(axis=1, keepdims=True)
        if not (np.isfinite(totals) & (totals > 0)).all():
            raise ValueError(
                "feature_model predicts NaN, or no class at all, for some rows. Check "
                "its settings, and that the features have the scale of those in fit."
            )
        return proba / totals

    def _rows(self, X: Features, rows: np.ndarray) -> Any:
        features = X[rows]
        if sparse.issparse(features):
            return features
        features = features.reshape(len(rows), n_values(X))
        return self.layout.frame(features) if self.layout else features


def _draw_classes(
    probas: np.ndarray, n_draws: int, seed: int
) -> tuple[np.ndarray, ...]:
    """Stand in for soft labels by systematic sampling: rows, classes and weights."""
    start = np.random.default_rng(seed).random((len(probas), 1))
    reached = np.floor(n_draws * probas.cumsum(axis=1) + start)
    counts = np.diff(reached, prepend=0)
    rows, classes = counts.nonzero()
    return rows, classes, counts[rows, classes] / n_draws


def predicts_probabilities(estimator: Any) -> bool:
    """Tell whether `estimator` is an instance that `Classifier` can use."""
    if not _is_classifier(estimator):
        return False
    # A stack has the method only once it has built its default final estimator.
    is_default_stack = bool(_unset(estimator, "final_estimator"))
    return is_default_stack or hasattr(estimator, "predict_proba")


def _unset(estimator: Any, parameter: str) -> list[str]:
    """List the parameters of this name, at any depth, that are None."""
    return [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == parameter and value is None
    ]


def _weight_argument(estimator: Any) -> str | None:
    """Name the argument by which `fit` takes weights, if it does."""
    if isinstance(estimator, Pipeline):
        if any(hasattr(step, "fit_resample") for _, step in estimator.steps[:-1]):
            return None  # a sampler would change the rows, and not their weights
        step, last = estimator.steps[-1]
        return (name := _weight_argument(last)) and f"{step}__{name}"
    # An ensemble takes weights, and then fails on a member that does not.
    members = filter(_is_classifier, estimator.get_params().values())
    parts = (estimator, *members)
    takes_weights = all(has_fit_parameter(part, "sample_weight") for part in parts)
    return "sample_weight" if takes_weights else None


def _is_classifier(value: Any) -> bool:
    is_estimator = hasattr(value, "__sklearn_tags__") and not isinstance(value, type)
    return is_estimator and is_classifier(value)
