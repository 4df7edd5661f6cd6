"""The steps of EM for Dawid-Skene."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from .._data._answers import Answers
from .._data._counts import Counts, Pairs
from .._data._shards import Shards
from .._data._votes import Votes
from .._storage._format import stored_as
from .._utils._arrays import softmax_in_place
from ._confusion import Matrices, Shrinkage
from ._em import Run, distance, run_em
from ._unvoted import hold_back_unvoted


@stored_as("dawid_skene")
@dataclass(frozen=True, eq=False)
class DawidSkeneModel:
    """The class prior and the confusion matrices, as a `LabelModel`."""

    class_prior: np.ndarray
    matrices: Matrices
    checks_unvoted: bool  # which the textbook model does not

    def predict(
        self,
        answers: Answers,
        fitted_worker: np.ndarray,
        proba: np.ndarray | None = None,
    ) -> np.ndarray:
        """Give the posteriors of new answers. The published model uses no `proba`."""
        pairs = Pairs(answers.votes)
        probas = self.posterior(answers.votes, pairs, fitted_worker)
        return self.checked(probas, answers.votes, fitted_worker[answers.votes.worker])

    def checked(
        self, probas: np.ndarray, votes: Votes, worker: np.ndarray
    ) -> np.ndarray:
        """Hold back labels that nobody gave. Answer `a` is by ``worker[a]``."""
        if self.checks_unvoted:
            hold_back_unvoted(
                probas, votes.task, worker, votes.label, [self.matrices.counts]
            )
        return votes.fix_gold(probas)

    def confusion(self, worker: int) -> np.ndarray:
        """Give one worker's matrix, true x given."""
        return self.matrices.confusion(worker)

    def findings(self) -> None:
        """Add nothing to the reports."""

    def posterior(self, votes: Votes, pairs: Pairs, worker: np.ndarray) -> np.ndarray:
        """Apply Bayes' rule, where worker `j` is ``worker[j]`` of the fit."""
        likelihood = self.matrices.likelihood
        with np.errstate(divide="ignore", invalid="ignore"):
            joint = pairs.sum_by_task(lambda w, k: np.log(likelihood(worker[w], k)))
            posterior = softmax_in_place(joint, np.log(self.class_prior))
        # Without smoothing, new answers can rule out every class.
        if (impossible := np.isnan(posterior[:, 0])).any():
            posterior[impossible] = votes.shares()[impossible]
        return votes.fix_gold(posterior)


def fit_dawid_skene(votes: Shards, smoothing: float, max_iter: int, tol: float) -> Run:
    """Run EM on shards of `Votes`."""
    steps = _Steps(votes.map(_Shard, smoothing), smoothing)
    del votes  # a cluster would count them twice
    model, last, n_iter, converged = run_em(steps, max_iter, tol)
    probas = steps.shards.map(_Shard.soft_labels, model, last)
    return Run(model, probas, n_iter, converged)


class _Shard:
    """Tasks whose posteriors start from their vote shares."""

    def __init__(self, votes: Votes, smoothing: float) -> None:
        self.votes, self.pairs = votes, Pairs(votes)
        self.everyone = np.arange(votes.n_workers)
        # A lone answer cannot show who errs, and smoothed EM would drift until it
        # explained the rarer classes as errors. So it is counted as right.
        is_lone = votes.is_lone & (smoothing > 0)
        self.lone_answers = np.flatnonzero(is_lone[votes.task])
        self.is_fitted = (votes.n_answers > 0) & ~is_lone

    def start(self) -> np.ndarray:
        return self.votes.fix_gold(self.votes.shares())

    def count(self, posterior: np.ndarray) -> tuple[Counts, np.ndarray, int]:
        """Count the answers, the classes and the answered tasks."""
        answered = self.votes.n_answers > 0
        counts = Counts.expected(self.pairs, posterior)
        return counts, answered @ posterior, answered.sum()

    def expect(self, model: DawidSkeneModel) -> np.ndarray:
        posterior = model.posterior(self.votes, self.pairs, self.everyone)
        lone_task = self.votes.task[self.lone_answers]
        posterior[lone_task] = 0
        posterior[lone_task, self.votes.label[self.lone_answers]] = 1
        return posterior

    def soft_labels(self, model: DawidSkeneModel, last: np.ndarray) -> np.ndarray:
        if len(self.lone_answers):  # EM took them for right
            posterior = model.posterior(self.votes, self.pairs, self.everyone)
        else:
            posterior = last.copy()
        return model.checked(posterior, self.votes, self.votes.worker)


class _Steps:
    """The `Steps` of Dawid-Skene."""

    def __init__(self, shards: Shards, smoothing: float) -> None:
        self.shards, self.smoothing = shards, smoothing
        self.is_fitted = shards.map(attrgetter("is_fitted"))
        self.n_fitted = max(1, self.is_fitted.total(np.count_nonzero))
        self.targets: tuple[Shrinkage, np.ndarray] | None = None

    def start(self) -> Shards:
        return self.shards.map(_Shard.start)

    def estimate(self, posteriors: Shards) -> DawidSkeneModel:
        counts, by_class, n_tasks = self.shards.total(_Shard.count, posteriors)
        smoothing = self.smoothing
        # Targets that stay fixed keep the iteration a true EM for one Dirichlet prior.
        if self.targets is None:
            self.targets = Shrinkage.from_counts(counts, smoothing), by_class / n_tasks
        shrinkage, vote_shares = self.targets
        # Without pseudo-counts, a class with few votes would dwindle to nothing.
        prior = (by_class + smoothing * vote_shares) / (n_tasks + smoothing)
        return DawidSkeneModel(prior, Matrices(counts, shrinkage), smoothing > 0)

    def expect(self, model: DawidSkeneModel) -> Shards:
        return self.shards.map(_Shard.expect, model)

    def distance(self, before: Shards, after: Shards) -> float:
        return after.total(distance, before, self.is_fitted) / self.n_fitted
