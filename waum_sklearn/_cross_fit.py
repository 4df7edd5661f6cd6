"""``aggregation="posterior"``: networks and labels improve each other in rounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from . import _posterior, _training
from ._answers import Answers
from ._features import Features
from ._messages import some, warn
from ._votes import Votes

# The folds of each round. The last one decides, so its networks see more tasks.
_N_FOLDS = (5, 5, 5, 5, 10)
_N_STORED = 5


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """The posterior model, with the networks that its feature weight was fitted to."""

    model: _posterior.Posterior
    nets: list[Any]

    def predict(
        self, votes: Votes, fitted_worker: np.ndarray, X: Features, device: Any
    ) -> np.ndarray:
        """Give the posteriors of new tasks."""
        proba = np.full((votes.n_tasks, votes.n_classes), 0.0 if self.nets else 1.0)
        for net in self.nets:
            proba += _training.predict_proba(net, X, device) / len(self.nets)
        return self.model.predict(votes, fitted_worker, proba)


def cross_fit(
    trainer: _training.Trainer, kept: np.ndarray, labels: np.ndarray, n_jobs: int | None
) -> tuple[CrossFitted, np.ndarray]:
    """Improve on the soft `labels`. Only the `kept` tasks are trained on."""
    votes = trainer.votes
    rng = np.random.default_rng(trainer.seed)
    proba = np.full(labels.shape, 1 / votes.n_classes, dtype=np.float32)
    with Parallel(n_jobs) as parallel:
        for n_folds in trainer.progress(_N_FOLDS, "Cross-fitting", "round"):
            folds = _folds(votes, kept, labels.argmax(axis=1), n_folds, rng)
            results = parallel(
                delayed(trainer.train_fold)(
                    kept, labels, fold, int(rng.integers(2**31))
                )
                for fold in folds
            )
            for fold, (_, held_out) in zip(folds, results, strict=True):
                proba[fold] = held_out
            model, labels = _posterior.fit(votes, proba)
            if model.prior.weight == 0:
                break  # more rounds could only feed on a pattern found by chance
    model, probas = _posterior.calibrate(model, votes, proba, labels)
    if model.prior.weight > 0:
        return CrossFitted(model, [net for net, _ in results[:_N_STORED]]), probas
    warn(
        "The features carry no signal about the answers, so the labels come from the "
        "answers alone. Check that their rows are in the order of the tasks; if "
        "they are, use more telling features or more tasks."
    )
    return CrossFitted(model, []), probas


def warn_of_overruled_classes(answers: Answers, probas: np.ndarray) -> None:
    """Warn when a class that wins votes is left with no task."""
    votes = answers.votes
    voted, labelled = votes.majority(), probas.argmax(axis=1)
    lost = np.setdiff1d(voted[votes.is_labelled], labelled[votes.is_labelled])
    if len(lost):
        warn(
            f"The classes {some(answers.classes[lost])} win some votes, but the "
            "posterior explains all of those as errors. If the classes are real, "
            "add gold tasks for them, or use aggregation='weighted'."
        )


def _folds(
    votes: Votes,
    kept: np.ndarray,
    labels: np.ndarray,
    n_folds: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Deal out the tasks, so that each fold gets its share of each kept class."""
    n_folds = min(n_folds, kept.sum())
    tasks = rng.permutation(np.flatnonzero(votes.is_labelled))
    tasks = tasks[np.lexsort((labels[tasks], ~kept[tasks]))]
    return [np.sort(tasks[k::n_folds]) for k in range(n_folds)] if n_folds > 1 else []
