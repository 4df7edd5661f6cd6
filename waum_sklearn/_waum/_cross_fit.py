"""Label tasks from answers and features, with networks that never saw the task."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._data._answers import Answers
from .._data._features import Features
from .._data._shards import ShardedAnswers, Shards
from .._data._votes import Votes
from .._label_models._base import Labelling, LabelModel
from .._networks._classifier import Classifier
from .._networks._net import CrowdNet
from .._networks._network import Network
from .._storage._format import stored_as
from .._utils._devices import seeded
from .._utils._messages import cure, some, warn
from ._parameters import Setup

Predictor = CrowdNet | Classifier

# The folds of each round. The last one decides, so its networks see more tasks.
_N_FOLDS = (5, 5, 10)
_N_STORED = 5  # of the last round's models, to label later tasks


@stored_as("cross_fitted")
@dataclass(frozen=True, eq=False)
class CrossFitted:
    """A label model, with the predictors that its features' weight was fitted to."""

    model: LabelModel
    predictors: list[Predictor]

    def predict(
        self, answers: Answers, fitted_worker: np.ndarray, X: Features, device: Any
    ) -> np.ndarray:
        """Give the posteriors of new tasks."""
        votes = answers.votes
        rows, n_stored = np.arange(votes.n_tasks), len(self.predictors)
        proba = np.full((votes.n_tasks, votes.n_classes), 0.0 if n_stored else 1.0)
        for predictor in self.predictors:
            proba += predictor.predict_rows(X, rows, device) / n_stored
        return self.model.predict(answers, fitted_worker, proba)


def fit_and_predict(
    model: Network | Classifier,
    X: Features,
    labels: np.ndarray,
    kept: np.ndarray,
    held_out: np.ndarray,
    seed: int,
    device: Any,
) -> tuple[Predictor, np.ndarray]:
    """Learn the soft labels of the `kept` tasks but `held_out`, and predict those."""
    rows = np.setdiff1d(np.flatnonzero(kept), held_out, assume_unique=True)
    predictor = model.fit(X, rows, labels, seed)
    with seeded(seed, device):
        return predictor, predictor.predict_rows(X, held_out, device)


def cross_fit(setup: Setup, kept: np.ndarray) -> tuple[Labelling, list[Predictor]]:
    """Label the tasks from their answers and features. Give the folds' models too."""
    rng, votes = np.random.default_rng(setup.seed), setup.answers.votes
    method, answers = setup.label_method, ShardedAnswers.of(setup.answers)
    fit = method.fit(answers, correct=False)
    proba = np.full((votes.n_tasks, votes.n_classes), 1 / votes.n_classes, np.float32)
    is_silent = setup.params["verbose"] != 1
    with Parallel(setup.params["n_jobs"]) as parallel:
        for n_folds in tqdm(_N_FOLDS, "Cross-fitting", unit="round", disable=is_silent):
            labels = method.targets(votes, fit)
            folds = stratified_folds(votes, kept, labels.argmax(axis=1), n_folds, rng)
            predict = partial(fit_and_predict, setup.fold, setup.X, labels, kept)
            results = parallel(
                delayed(predict)(fold, int(rng.integers(2**31)), setup.device)
                for fold in folds
            )
            for fold, (_, predicted) in zip(folds, results, strict=True):
                proba[fold] = predicted
            fit = method.fit(answers, Shards([proba]), correct=False)
            if fit.model.feature_weight == 0:
                # More rounds could only feed on a pattern found by chance.
                warn(
                    "The features carry no signal about the answers, so the labels "
                    "come from the answers alone. Check that their rows are in the "
                    "order of the tasks; if they are, use more telling features or "
                    "more tasks."
                )
                return method.fit(answers), []
            if not method.gains_from_rounds(fit):
                break
    predictors = [predictor for predictor, _ in results[:_N_STORED]]
    return method.fit(answers, Shards([proba])), predictors


def warn_of_overruled_classes(answers: Answers, probas: np.ndarray) -> None:
    """Warn when a class that wins votes is left with no task."""
    votes = answers.votes
    voted, labelled = votes.majority(), probas.argmax(axis=1)
    lost = np.setdiff1d(voted[votes.is_labelled], labelled[votes.is_labelled])
    if len(lost):
        warn(
            f"The classes {some(answers.classes[lost])} win some votes, but the "
            "posterior explains all of those as errors. "
            + cure(
                "If the classes are real, pass true labels of random tasks as "
                "{audit}, or use {}.",
                aggregation="weighted",
            )
        )


def stratified_folds(
    votes: Votes,
    kept: np.ndarray,
    labels: np.ndarray,
    n_folds: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Split the tasks, so that each fold gets its share of each kept class."""
    n_folds = min(n_folds, kept.sum())
    tasks = rng.permutation(np.flatnonzero(votes.is_labelled))
    tasks = tasks[np.lexsort((labels[tasks], ~kept[tasks]))]
    return [np.sort(tasks[k::n_folds]) for k in range(n_folds)] if n_folds > 1 else []
