"""The EM of Dawid-Skene."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ._blocks import row_blocks
from ._confusion import Counts, Matrices, Pairs, Shrinkage
from ._votes import Votes


@dataclass(frozen=True, eq=False)
class Model:
    """The parameters of Dawid-Skene."""

    class_prior: np.ndarray
    matrices: Matrices


def fit(
    votes: Votes, *, smoothing: float, max_iter: int, tol: float
) -> tuple[Model, np.ndarray, int, bool]:
    """Run EM: give the model, the posteriors, the iterations and if it converged."""
    pairs = Pairs(votes)
    posterior = votes.fix_gold(votes.shares())
    # Targets that stay fixed keep the iteration a true EM for one Dirichlet prior.
    shrinkage = Shrinkage.from_counts(Counts(pairs, posterior), smoothing)
    # A lone answer cannot show who errs, and smoothed EM would drift until it explained
    # the rarer classes as errors. So such votes inform only the class prior.
    is_lone = votes.is_lone & (smoothing > 0)
    is_fitted = (votes.n_answers > 0) & ~is_lone
    lone_shares = is_lone @ posterior / np.count_nonzero(votes.n_answers)
    n_iter, converged = 0, False
    while n_iter < max_iter and not converged:
        posterior[is_lone] = 0
        class_prior = class_shares(votes, posterior) + lone_shares
        model = Model(class_prior, Matrices(Counts(pairs, posterior), shrinkage))
        previous, posterior = posterior, _e_step(model, votes, pairs, pairs.worker)
        n_iter += 1
        converged = tol > 0 and _mean_change(is_fitted, previous, posterior) < tol
        del previous  # or three such arrays would be alive in the next E step
    return model, posterior, n_iter, converged


def predict(model: Model, votes: Votes, fitted_worker: np.ndarray) -> np.ndarray:
    """Give the posteriors of new votes, whose worker `j` is `fitted_worker[j]`."""
    pairs = Pairs(votes)
    return _e_step(model, votes, pairs, fitted_worker[pairs.worker])


def _e_step(model: Model, votes: Votes, pairs: Pairs, worker: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        joint = log_likelihood(model.matrices, pairs, worker)
        posterior = softmax_in_place(joint, np.log(model.class_prior))
    # Without smoothing, new answers can rule out every class.
    if (impossible := np.isnan(posterior[:, 0])).any():
        posterior[impossible] = votes.shares()[impossible]
    return votes.fix_gold(posterior)


def log_likelihood(matrices: Matrices, pairs: Pairs, worker: np.ndarray) -> np.ndarray:
    """Give log P(a task's answers | true class); pair `p` is by ``worker[p]``."""
    if pairs.are_few:
        return pairs.by_task @ np.log(matrices.likelihood(worker, pairs.label))
    n_tasks, n_classes = pairs.by_task.shape[0], len(matrices.counts.pooled)
    total = np.empty((n_tasks, n_classes))
    width = n_classes * pairs.by_task.nnz // n_tasks
    for tasks in row_blocks(n_tasks, width):
        block = pairs.by_task[tasks]
        table = matrices.likelihood(worker[block.indices], pairs.label[block.indices])
        by_entry = (block.data, np.arange(block.nnz), block.indptr)
        by_entry = sparse.csr_array(by_entry, shape=(block.shape[0], block.nnz))
        total[tasks] = by_entry @ np.log(table, out=table)
    return total


def softmax_in_place(joint: np.ndarray, offset: np.ndarray | float = 0.0) -> np.ndarray:
    """Turn each row of ``joint + offset`` into probabilities."""
    for rows in row_blocks(len(joint), joint.shape[1], 2**15):
        # NumPy is slow along a short last axis, so the classes go first.
        block = np.add(joint[rows].T, np.reshape(offset, (-1, 1)), order="C")
        block -= block.max(axis=0)
        np.exp(block, out=block)
        block *= 1 / block.sum(axis=0)
        joint[rows] = block.T
    return joint


def class_shares(votes: Votes, posterior: np.ndarray) -> np.ndarray:
    """Give the mean posterior of the answered tasks."""
    answered = votes.n_answers > 0
    return answered @ posterior / answered.sum()


def _mean_change(tasks: np.ndarray, before: np.ndarray, after: np.ndarray) -> float:
    """Give the L1 distance between posteriors, averaged over a mask of tasks."""
    total = sum(
        (tasks[rows] @ np.abs(after[rows] - before[rows])).sum()
        for rows in row_blocks(*after.shape)
    )
    return float(total / max(1, tasks.sum()))
