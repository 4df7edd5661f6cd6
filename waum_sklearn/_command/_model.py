"""The model that `waum run` stores and `waum predict` applies, without torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._data._answers import Answers
from .._data._features import flat_rows, rows_within
from .._data._votes import Votes
from .._label_models import _distribution, _vote  # noqa: F401 (they register tags)
from .._multi_output import vote_or_sole_class, with_sole_class
from .._reports._summary import summarize
from .._reports._tasks import discounted, prediction_report
from .._storage._archive import MODEL, MODEL_FILES, read_archive
from .._storage._format import LaterFormatError, stored_as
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
        if hasattr(predictor, "module_"):
            return cls(*predictor.module_.plain_layers())
        # Predict each unit vector, and then zeros. Unlike the coefficients, this gives
        # a column to every class, even to one that the classifier has not met.
        probes = sparse.eye_array(n_features + 1, n_features, format="csr")
        proba = predictor.predict_rows(probes, np.arange(n_features + 1), "cpu")
        logits = np.log(proba.clip(min=1e-30))
        return cls([(logits[:-1] - logits[-1]).astype(np.float32)], [logits[-1]])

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
    folds: list[Layers]  # their mean prediction is the `proba` of the label model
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
            summary.ratings,
            answers.workers,
            label_model,
            None if final is None else Layers.of(final, n_features),
            [Layers.of(fold, n_features) for fold in folds],
            is_cross_fitted and not folds,
            None if distances is None else Limits.measure(distances, probas),
            summary.precision,
        )

    def label(
        self,
        tasks: pd.Index,
        X: Any,
        distances: np.ndarray | None,
        answers: Answers | None,
    ) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Give the task report, the soft labels and their classes."""
        if answers is None:
            empty = np.empty(0, np.int32)
            votes = Votes(empty, empty, empty, len(tasks), 0, len(self.classes))
        else:
            tasks, votes = answers.tasks, answers.votes
        classes, has_answers = self.classes, votes.is_labelled[:, None]

        familiarity = np.ones(len(tasks))
        probas = posterior = np.ones((len(tasks), 1))
        if self.final is not None:
            probas = self.final.predict_proba(X)
            if self.limits is not None and distances is not None:
                familiarity = self.limits.familiarity(distances, probas.argmax(axis=1))
                probas = _mix(probas, self.class_shares, familiarity)
            posterior = discounted(probas, self.precision)
        if len(classes) == 1:  # nobody varied in the run, so answers are a plain vote
            if answers is not None:
                answers = with_sole_class(answers, classes)
                probas, classes = vote_or_sole_class(answers, classes), answers.classes
            assert self.precision is not None
            posterior = probas * np.where(has_answers, 1, self.precision)
        elif answers is not None:
            crowd_probas, crowd_posterior = self._aggregate(answers, X, familiarity)
            by_crowd = has_answers | (self.final is None)
            probas = np.where(by_crowd, crowd_probas, probas)
            posterior = np.where(by_crowd, crowd_posterior, posterior)

        ratings = self.ratings
        report = prediction_report(tasks, classes, votes, probas, posterior, ratings)
        if self.limits is not None:
            report["unfamiliar"] = familiarity < 1
        return report, probas, classes

    def _aggregate(
        self, answers: Answers, X: Any, familiarity: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give soft labels and posteriors. Unfamiliar features count for less."""
        answers = answers.with_classes(self.classes)
        batch = answers, answers.find_workers(self.workers)
        probas = self.label_model.predict(*batch, None)
        if self.folds:
            proba = sum(fold.predict_proba(X) for fold in self.folds) / len(self.folds)
            probas = _mix(self.label_model.predict(*batch, proba), probas, familiarity)
        of_truth = getattr(self.label_model, "confidence_model", None)
        return probas, of_truth.predict(*batch, None) if of_truth else probas


def _mix(probas: np.ndarray, fallback: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return fallback + weights[:, None] * (probas - fallback)


@stored_as("model")
@dataclass(frozen=True, eq=False)
class Model:
    """What labels new tasks. It holds no answer, task id or word of a text."""

    labellers: list[Labeller]  # one per question, over the same features
    recipe: dict[str, Any]  # of the features
    task_column: str
    excluded_workers: list[str]
    questions: list[str]


def load_model(results: Path) -> Model:
    """Load the model of a folder of results, or the file itself."""
    paths = [results / name for name in MODEL_FILES] if results.is_dir() else [results]
    path = next(filter(Path.is_file, paths), None)
    if path is None or path.suffix not in (Path(name).suffix for name in MODEL_FILES):
        raise FileNotFoundError(
            f"{results} is no folder with a {MODEL}. The first argument is the --out "
            "of a waum run, and exports come after it. If this is one, it was written "
            "before models were stored: repeat that run."
        )
    try:
        return Model(**vars(read_archive(path)))  # which fails on any other part
    except (MemoryError, PermissionError, LaterFormatError):
        raise
    except Exception as error:  # a damaged file can raise anything
        raise ValueError(
            f"{path} cannot be loaded ({error}). It is damaged, or waum run did not "
            "write it: repeat the run."
        ) from error
