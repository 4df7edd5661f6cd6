"""What a fitted estimator needs to label new tasks, as arrays that NumPy can apply."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._data._answers import Answers
from .._data._features import flat_rows, rows_within
from .._reports._diagnostics import discounted
from .._reports._summary import summarize
from .._storage._format import stored_as
from .._utils._arrays import row_blocks, softmax_in_place
from ._familiarity import Limits


@stored_as("layers")
@dataclass(frozen=True, eq=False)
class Layers:
    """A trained network of linear layers with ReLU between them, or a single one."""

    weights: list[np.ndarray]  # inputs x outputs
    biases: list[np.ndarray]
    mean: np.ndarray | None = None  # the first input is ``(x - mean) * factor``
    factor: np.ndarray | None = None

    @classmethod
    def of(cls, predictor: Any, n_features: int) -> "Layers":
        """Copy the default network, or else a logistic regression."""
        if not hasattr(predictor, "module_"):
            # Each feature alone, and then none: this gives a column to every class,
            # even to one that the classifier has not met.
            probes = sparse.eye_array(n_features + 1, n_features, format="csr")
            proba = predictor.predict_rows(probes, np.arange(n_features + 1), "cpu")
            logits = np.log(proba.clip(min=1e-30))
            return cls([(logits[:-1] - logits[-1]).astype(np.float32)], [logits[-1]])
        module, n_columns = predictor.module_, len(predictor.module_.slot)
        weight, bias, last_weight, last_bias = (
            values.detach().float().numpy() for values in module.parameters()
        )
        mean, factor = np.zeros((2, n_columns))
        first = np.zeros((n_columns, len(bias)), np.float32)
        used = module.columns.numpy()  # a constant column has no weights
        mean[used], factor[used] = module.mean.numpy(), module.factor.numpy()
        first[used] = weight
        return cls([first, last_weight.T], [bias, last_bias], mean, factor)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the probabilities of the classes."""
        rows, (first, *others) = np.arange(X.shape[0]), self.weights
        first, bias, centre = first.astype(np.float64), self.biases[0], None
        if self.mean is not None and self.factor is not None:
            first *= self.factor[:, None]
            if sparse.issparse(X):  # centring would fill it
                bias = bias - self.mean @ first
            else:
                centre = self.mean
        proba = np.empty((len(rows), len(self.biases[-1])))
        for block in row_blocks(len(rows), 1, min(rows_within(X, 2**22), 2**14)):
            inputs = flat_rows(X, rows[block])
            values = (inputs if centre is None else inputs - centre) @ first + bias
            for weight, next_bias in zip(others, self.biases[1:], strict=True):
                values = values.clip(min=0) @ weight + next_bias
            proba[block] = values
        return softmax_in_place(proba)


@stored_as("labeller")
@dataclass(frozen=True, eq=False)
class Labeller:
    """Answers one question about new tasks, from their features, answers or both."""

    classes: np.ndarray
    class_shares: np.ndarray
    ratings: np.ndarray | None  # each ordered class as a number
    workers: pd.Index
    label_model: Any  # has the `predict` of a `LabelModel`
    final: Layers | None  # labels a task from its features alone
    folds: list[Layers]  # what the label model has learned to weigh beside the answers
    found_no_signal: bool  # in the features
    limits: Limits | None  # of the familiar inputs
    precision: np.ndarray | None  # by class, of the labels that `final` learned

    @classmethod
    def of(cls, estimator: Any, distances: np.ndarray | None) -> "Labeller":
        """Take from a fit, whose inputs lay at these held-out `distances`."""
        summary = summarize(estimator)
        answers, probas = summary.answers, summary.probas
        label_model, final, folds = estimator.__fitted_models__()
        n_features = getattr(estimator, "n_features_in_", 0)
        is_cross_fitted = final is not None and summary.findings is not None
        return cls(
            answers.classes,
            probas[answers.votes.is_labelled].mean(axis=0),
            summary.findings.ratings if summary.findings else None,
            answers.workers,
            label_model,
            None if final is None else Layers.of(final, n_features),
            [Layers.of(fold, n_features) for fold in folds],
            is_cross_fitted and not folds,
            None if distances is None else Limits.measure(distances, probas),
            summary.precision,
        )

    def predict(
        self, X: Any, distances: np.ndarray | None, answers: Answers | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Give the soft labels, the classes' chances, and the unfamiliar inputs."""
        if self.final is None:
            assert answers is not None
            return *self._aggregate(answers, X, None), None
        probas, familiarity = self.final.predict_proba(X), None
        if self.limits is not None and distances is not None:
            familiarity = self.limits.familiarity(distances, probas.argmax(axis=1))
            probas = _mix(probas, self.class_shares, familiarity)
        beliefs = discounted(probas, self.precision)
        if answers is not None:
            rows = answers.votes.is_labelled[:, None]
            soft, chances = self._aggregate(answers, X, familiarity)
            probas, beliefs = (
                np.where(rows, soft, probas),
                np.where(rows, chances, beliefs),
            )
        return probas, beliefs, None if familiarity is None else familiarity < 1

    def _aggregate(
        self, answers: Answers, X: Any, familiarity: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weigh the answers, with the features as far as they are familiar."""
        answers = answers.with_classes(self.classes)
        batch = answers, answers.find_workers(self.workers)
        probas = self.label_model.predict(*batch, None)
        if self.folds:
            proba = sum(fold.predict_proba(X) for fold in self.folds) / len(self.folds)
            heard = self.label_model.predict(*batch, proba)
            probas = heard if familiarity is None else _mix(heard, probas, familiarity)
        judge = getattr(self.label_model, "confidence_model", None)
        return probas, judge.predict(*batch, None) if judge else probas


def _mix(probas: np.ndarray, fallback: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return fallback + weights[:, None] * (probas - fallback)
