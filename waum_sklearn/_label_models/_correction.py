"""Learn from true labels how a label model errs.

The corrected log posterior is the label model's, plus terms that are linear in its
inputs. Ridge penalties pull them all to zero, and cross-validation averages over
penalties, so a few true labels change little.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from .._data._votes import Votes
from .._storage._format import stored_as
from .._utils._arrays import divide, softmax_in_place

_N_FOLDS = 5
_MOST_CLASSES = 30  # with more, a few hundred labels cannot show which pairs are mixed
_MOST_FUNCTIONS = 12  # in the smooth basis of a rating scale
_MOST_WORKERS, _FEWEST_ANSWERS = 200, 3  # for a worker to have terms of their own
_FLOOR = 1e-4  # of a probability, so that no error is beyond correction
# The priors' standard deviations: for the weights of the posterior, the vote and the
# features; for the terms of the classes; and for those of the workers.
_PRIORS = (
    (0.0, 0.0, 0.0),
    (0.5, 0.0, 0.0),
    (0.5, 0.3, 0.0),
    (0.5, 0.3, 0.5),
    (0.5, 1.0, 0.0),
    (0.5, 1.0, 1.5),
    (0.5, 0.3, 3.0),
    (0.5, 2.5, 0.5),
)
_AVERAGING_POWER = 0.5  # a prior's weight is its held-out likelihood to this power
_NULL_BONUS = 4.0  # in log likelihood, for the prior that makes no correction


class Covariates(NamedTuple):
    """A label model's inputs for some tasks, and its posteriors."""

    votes: Votes
    weight: np.ndarray  # of each answer
    worker: np.ndarray  # each worker's number in the fit, or -1
    posterior: np.ndarray
    lift: np.ndarray | None  # a model's probabilities over their mean

    def of_tasks(self, tasks: np.ndarray) -> "Covariates":
        """Select some tasks, by their positions in rising order."""
        weight = self.weight[np.isin(self.votes.task, tasks)]
        lift = None if self.lift is None else self.lift[tasks]
        votes = self.votes.of_tasks(tasks)
        return Covariates(votes, weight, self.worker, self.posterior[tasks], lift)


@stored_as("correction")
@dataclass(frozen=True, eq=False)
class Correction:
    """A multinomial regression, with the log posterior as its offset."""

    basis: np.ndarray  # classes x functions of a class
    slot: np.ndarray  # each worker's place among those with terms of their own, or -1
    weights: np.ndarray

    def apply(self, inputs: Covariates) -> np.ndarray:
        """Give the corrected posteriors."""
        return softmax_in_place(_Design.of(inputs, self).logits(self.weights))


def fit_correction(
    inputs: Covariates, truth: np.ndarray, levels: np.ndarray | None
) -> tuple[Correction, np.ndarray]:
    """Learn `truth`, tasks x classes. Also predict each task from the other folds."""
    n_tasks, n_classes = truth.shape
    blank = Correction(_basis(n_classes, levels), _slots(inputs), np.empty(0))
    design = _Design.of(inputs, blank)
    fold = np.random.default_rng(0).permutation(n_tasks) % _N_FOLDS
    scales = [design.scale(*prior) for prior in _PRIORS]
    # With many classes or no busy worker, some priors are the same.
    scales = list({scale.tobytes(): scale for scale in scales}.values())
    weights = [design.fit(truth, scale) for scale in scales]
    held_out = np.empty((len(scales), n_tasks, n_classes))
    for number in np.unique(fold):
        own = fold == number
        train, test = design.take(~own), design.take(own)
        for scale, logits in zip(scales, held_out, strict=True):
            logits[own] = test.logits(train.fit(truth[~own], scale))
    scores = (special.log_softmax(held_out, axis=2) * truth).sum(axis=2)
    total = scores.sum(axis=1)
    total[0] += _NULL_BONUS
    correction = replace(
        blank, weights=special.softmax(_AVERAGING_POWER * total) @ weights
    )
    # A held-out prediction also averages the priors without its own task's score.
    shares = special.softmax(_AVERAGING_POWER * (total[:, None] - scores), axis=0)
    return correction, softmax_in_place(np.einsum("pt,ptk->tk", shares, held_out))


def fit_temperature(inputs: Covariates, truth: np.ndarray) -> Correction:
    """Give the correction that only lowers the confidence, and so changes no label."""
    log_posterior = np.log(inputs.posterior + _FLOOR)
    power = optimize.minimize_scalar(
        lambda power: -np.sum(truth * special.log_softmax(power * log_posterior, 1)),
        bounds=(0.01, 1),
    ).x
    no_basis = np.empty((truth.shape[1], 0))
    no_slots = np.full(inputs.votes.n_workers + 1, -1)
    return Correction(no_basis, no_slots, np.array([power - 1, 0, 0]))


def _basis(n_classes: int, levels: np.ndarray | None) -> np.ndarray:
    """Give indicators of the classes or, on a scale, the eigenvectors of a kernel."""
    if levels is None:
        return np.eye(n_classes, n_classes if n_classes <= _MOST_CLASSES else 0)
    distance = (levels - levels[:, None]) / np.ptp(levels)
    covariance = 2 * np.exp(-((2.5 * distance) ** 2)) + 0.3 * np.eye(n_classes)
    variance, functions = np.linalg.eigh(covariance)
    return (functions * np.sqrt(variance))[:, -_MOST_FUNCTIONS:]


def _slots(inputs: Covariates) -> np.ndarray:
    """Give the busiest workers a number each, and -1 to the rest and the unknown."""
    n_answers = inputs.votes.sum_by_worker(inputs.weight)
    busiest = np.argsort(-n_answers, kind="stable")[:_MOST_WORKERS]
    busiest = busiest[n_answers[busiest] >= _FEWEST_ANSWERS]
    slot = np.full(len(n_answers) + 1, -1)
    slot[busiest] = np.arange(len(busiest))
    return slot


@dataclass(frozen=True, eq=False)
class _Design:
    """The regression's inputs for some tasks."""

    basis: np.ndarray
    scores: np.ndarray  # inputs x tasks x classes: each has one weight for all classes
    summary: np.ndarray  # tasks x inputs: each has a weight per function of the class
    answers: sparse.csr_array  # tasks x (slot, label)

    @classmethod
    def of(cls, inputs: Covariates, correction: Correction) -> "_Design":
        votes, basis = inputs.votes, correction.basis
        n = votes.sum_by_task(inputs.weight)
        shares = divide(votes.tally(inputs.weight), n[:, None])
        lift = np.ones_like(shares) if inputs.lift is None else inputs.lift
        # The factors put all inputs on the scale of a log posterior.
        scores = np.array(
            [np.log(inputs.posterior + _FLOOR), 3 * shares, np.log(lift + 0.01)]
        )
        favoured = lift / lift.sum(axis=1, keepdims=True) * (inputs.lift is not None)
        summary = np.hstack(
            [np.full((len(n), 1), 1.5)]
            + [p @ basis for p in (inputs.posterior, shares, favoured)]
        )
        slot = correction.slot[inputs.worker][votes.worker]
        has = slot >= 0
        cells = votes.task[has], (slot * np.int64(votes.n_classes) + votes.label)[has]
        shape = len(n), (correction.slot.max() + 1) * votes.n_classes
        size = (inputs.weight / np.sqrt(n.clip(min=1))[votes.task])[has]
        return cls(basis, scores, summary, sparse.csr_array((size, cells), shape))

    def take(self, tasks: np.ndarray) -> "_Design":
        parts = self.scores[:, tasks], self.summary[tasks], self.answers[tasks]
        return _Design(self.basis, *parts)

    def _shapes(self) -> list[tuple[int, ...]]:
        """Give the weights' shapes: of the scores, the classes, trust and matrices."""
        n_classes, width = self.basis.shape
        n_slots = self.answers.shape[1] // n_classes
        by_class = self.summary.shape[1], width
        return [(len(self.scores),), by_class, (n_slots,), (n_slots, width, width)]

    def scale(self, scores: float, classes: float, workers: float) -> np.ndarray:
        """Give each weight's prior standard deviation."""
        sizes = [np.prod(shape) for shape in self._shapes()]
        return np.repeat([scores, classes, workers, workers / 2], sizes)

    def logits(self, weights: np.ndarray) -> np.ndarray:
        shapes, basis = self._shapes(), self.basis
        parts = np.split(weights, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
        by_score, by_class, trust, matrices = map(np.reshape, parts, shapes)
        logits = self.scores[0] + np.tensordot(by_score, self.scores, 1)
        logits += self.summary @ by_class @ basis.T
        task, slot, label, size = self._entries
        np.add.at(logits, (task, label), size * trust[slot])
        if matrices.size:
            by_answer = (basis @ matrices).reshape(-1, basis.shape[1])
            logits += self.answers @ by_answer @ basis.T
        return logits

    def gradient(self, residual: np.ndarray) -> np.ndarray:
        """Give the weights' gradient, from that of the logits."""
        basis, n_slots = self.basis, self._shapes()[2][0]
        task, slot, label, size = self._entries
        by_function = residual @ basis
        by_answer = (self.answers.T @ by_function).reshape(n_slots, *basis.shape)
        parts = [
            np.tensordot(self.scores, residual, 2),
            self.summary.T @ by_function,
            np.bincount(slot, size * residual[task, label], n_slots),
            basis.T @ by_answer,
        ]
        return np.concatenate([part.ravel() for part in parts])

    @cached_property
    def _entries(self) -> tuple[np.ndarray, ...]:
        answers = self.answers
        task = np.arange(answers.shape[0]).repeat(np.diff(answers.indptr))
        return task, *np.divmod(answers.indices, len(self.basis)), answers.data

    def fit(self, truth: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Give the MAP weights, under independent Gaussian priors of this `scale`."""
        free, weights = scale > 0, np.zeros(len(scale))

        def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
            weights[free] = z * scale[free]
            log_proba = special.log_softmax(self.logits(weights), axis=1)
            gradient = (self.gradient(np.exp(log_proba) - truth) * scale)[free]
            return z @ z / 2 - np.sum(truth * log_proba), z + gradient

        if free.any():
            z = weights[free]
            z = optimize.minimize(loss, z, jac=True, method="L-BFGS-B", tol=1e-5).x
            weights[free] = z * scale[free]
        return weights
