"""The model that `waum run` stores and `waum predict` applies, without torch."""

import pkgutil
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .. import _label_models
from .._data._answers import Answers
from .._data._features import flat_rows, rows_within
from .._data._questions import UNNAMED
from .._multi_output import vote_or_class, with_class
from .._reports._summary import summarize
from .._reports._tasks import discounted, prediction_report
from .._storage._archive import read_archive, write_archive
from .._storage._format import LaterFormatError, stored_as
from .._utils._arrays import row_blocks, softmax_in_place
from ._familiarity import Limits

MODEL = "waum-model.npz"
PICKLED_MODEL = "waum-model.pkl"  # as earlier releases wrote it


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

    def label(
        self,
        tasks: pd.Index,
        X: Any,
        distances: np.ndarray | None,
        answers: Answers | None,
    ) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Give the task report, the soft labels and their classes."""
        classes, familiarity = self.classes, np.ones(len(tasks))
        n_answers, is_gold = np.zeros(len(tasks), int), np.zeros(len(tasks), bool)
        if answers is not None:
            tasks, votes = answers.tasks, answers.votes
            n_answers, is_gold = votes.n_answers, votes.is_gold
        has_answers = ((n_answers > 0) | is_gold)[:, None]

        # `probas` are the soft labels, and `chances` how likely each class is true.
        probas = chances = np.ones((len(tasks), 1))
        if self.final is not None:
            probas = self.final.predict_proba(X)
            if self.limits is not None and distances is not None:
                familiarity = self.limits.familiarity(distances, probas.argmax(axis=1))
                probas = _mix(probas, self.class_shares, familiarity)
            chances = discounted(probas, self.precision)
        if len(classes) == 1:  # nobody varied in the run, so answers are a plain vote
            if answers is not None:
                answers = with_class(answers, classes)
                probas, classes = vote_or_class(answers, classes), answers.classes
            assert self.precision is not None
            chances = probas * np.where(has_answers, 1, self.precision)
        elif answers is not None and self.final is None:
            probas, chances = self._aggregate(answers, X, familiarity)
        elif answers is not None:
            soft, right = self._aggregate(answers, X, familiarity)
            probas = np.where(has_answers, soft, probas)
            chances = np.where(has_answers, right, chances)

        report = prediction_report(tasks, classes, probas, chances, n_answers, is_gold)
        if self.ratings is not None:
            report["expected"] = probas @ self.ratings
        if self.limits is not None:
            report["unfamiliar"] = familiarity < 1
        return report, probas, classes

    def _aggregate(
        self, answers: Answers, X: Any, familiarity: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weigh the answers, with the features as far as they are familiar."""
        answers = answers.with_classes(self.classes)
        batch = answers, answers.find_workers(self.workers)
        probas = self.label_model.predict(*batch, None)
        if self.folds:
            proba = sum(fold.predict_proba(X) for fold in self.folds) / len(self.folds)
            probas = _mix(self.label_model.predict(*batch, proba), probas, familiarity)
        judge = getattr(self.label_model, "confidence_model", None)
        return probas, judge.predict(*batch, None) if judge else probas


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
    questions: list[str] = field(default_factory=lambda: [UNNAMED])

    def save(self, path: Path) -> None:
        """Write the file."""
        write_archive(path, self)


def load_model(results: Path) -> Model:
    """Load the model of a folder of results, or the file itself."""
    path = results
    if results.is_dir():
        path = results / (MODEL if (results / MODEL).is_file() else PICKLED_MODEL)
    if not path.is_file() or path.suffix not in (".npz", ".pkl"):
        raise FileNotFoundError(
            f"{results} is no folder with a {MODEL}. The first argument is the --out "
            "of a waum run, and exports come after it. If this is one, it was written "
            "before models were stored: repeat that run."
        )
    # A stored part is found by its tag, which its module registers.
    prefix = f"{_label_models.__name__}."
    for module in pkgutil.walk_packages(_label_models.__path__, prefix):
        import_module(module.name)
    try:
        if path.suffix == ".pkl":
            from .._storage._format_2_model import read_pickled_model

            return read_pickled_model(path)
        return Model(**vars(read_archive(path)))
    except (MemoryError, PermissionError, LaterFormatError):
        raise
    except Exception as error:  # a damaged file can raise anything
        raise ValueError(
            f"{path} cannot be loaded ({error}). It is damaged, or waum run did not "
            "write it: repeat the run."
        ) from error
