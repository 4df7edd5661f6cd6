"""The Dawid-Skene estimator."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from .._dask._mixin import to_shards
from .._data._gold import with_truth
from .._data._shards import ShardedAnswers
from .._data._table import is_dask_frame
from .._reports._summary import FitSummary
from .._storage._format import public
from .._utils._messages import warn
from .._utils._parameters import COUNT, NON_NEGATIVE
from ._base import LabelEstimator, Labelling, fit_confidence
from ._consensus._estimator import Consensus
from ._dawid_skene_em import DawidSkeneModel, fit_dawid_skene


@public
class DawidSkene(LabelEstimator):
    r"""Estimate true labels and each worker's confusion matrix from answers alone.

    In the model of Dawid and Skene (1979), worker :math:`j` answers :math:`l` to a
    task of class :math:`k` with probability :math:`\pi_j[k, l]`. EM starts from
    the vote shares. An iteration is an M step, which estimates the class prior
    :math:`\rho` and the matrices, then an E step, which gives task :math:`i` the
    posterior :math:`T_{ik} \propto \rho_k \prod_j \pi_j[k, y_{ij}]`.

    The answers may be a Dask DataFrame, and the fit then runs on the cluster.

    Parameters
    ----------
    max_iter : int, default=500
        The largest number of iterations.
    tol : float, default=1e-4
        EM stops when an iteration moves the posteriors by less than this, as an
        L1 distance averaged over the tasks. With 0, it runs `max_iter` iterations.
    smoothing : float, default=3.0
        The number of pseudo-counts added to each row of each matrix. They are
        right as often as the worker is overall, and wrong in the way the whole
        crowd is. 0 gives the textbook estimator, in which a row with no mass is
        all zeros. Later answers that then rule out every class give their vote shares.

    Attributes
    ----------
    tasks_ : ndarray of shape (n_tasks,)
        The task ids: sorted for a long table, in its own order for a `CrowdLabels`.
    workers_ : ndarray of shape (n_workers,)
        The sorted worker ids.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.
    probas_ : ndarray of shape (n_tasks, n_classes)
        The posteriors. A task with no answer has the class prior.
    labels_ : ndarray of shape (n_tasks,)
        The most probable classes; on a tie, the first in `classes_`.
    class_prior_ : ndarray of shape (n_classes,)
        The estimated share of each class.
    n_iter_ : int
        The number of iterations that ran.
    converged_ : bool
        Whether `tol` was reached.

    Examples
    --------
    >>> from waum_sklearn import DawidSkene
    >>> answers = {
    ...     "a": {"w1": "cat", "w2": "cat", "w3": "dog"},
    ...     "b": {"w1": "dog", "w2": "dog", "w3": "dog"},
    ... }
    >>> DawidSkene().fit(answers).labels_.tolist()
    ['cat', 'dog']
    """

    _model: DawidSkeneModel

    def __init__(
        self, max_iter: int = 500, tol: float = 1e-4, smoothing: float = 3.0
    ) -> None:
        self.max_iter = max_iter
        self.tol = tol
        self.smoothing = smoothing

    def fit(self, answers: Any, *, gold: Any = None, audit: Any = None) -> Self:
        """Estimate the workers' matrices and the tasks' posteriors.

        Parameters
        ----------
        answers : DataFrame, tuple, dict or CrowdLabels
            A DataFrame with the columns `task`, `worker` and `label`, a tuple of
            three such arrays, ``{task: {worker: label}}``, or a `CrowdLabels`.
            With a Dask DataFrame, the results per task stay on the cluster, and
            `tasks_`, `probas_` and `labels_` are collected when they are read.
        gold, audit : Series or dict, default=None
            True labels, as in `CrowdLabels`, for answers in another form in memory.

        Returns
        -------
        self : DawidSkene
            The fitted estimator.
        """
        COUNT.check(max_iter=self.max_iter)
        NON_NEGATIVE.check(tol=self.tol, smoothing=self.smoothing)
        if is_dask_frame(answers) and (gold is not None or audit is not None):
            raise ValueError(
                "DawidSkene takes true labels only beside answers in memory. Pass what "
                "the Dask DataFrame's .compute() gives, or use Consensus."
            )
        answers = with_truth(to_shards(answers), gold, audit)
        answers.meta.require_fittable()

        run = fit_dawid_skene(
            answers.votes(), float(self.smoothing), self.max_iter, self.tol
        )
        self._keep(answers, Labelling(run.model, run.posteriors, run.n_iter))
        self.class_prior_, self.converged_ = run.model.class_prior, run.converged
        if not self.converged_:
            warn(
                f"Dawid-Skene did not converge in {self.max_iter} iterations, so the "
                "labels of close calls may not be final. In Python, raise its max_iter "
                "or tol.",
                ConvergenceWarning,
            )
        return self

    def __fit_summary__(self) -> FitSummary:
        # The correction by gold is fitted at the first report: WAUM never asks for one.
        answers = self._answers
        if self._beliefs is None and answers.votes.is_gold.any():
            method = Consensus().__settings__(ShardedAnswers.of(answers))
            again = clone(self)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fit = fit_confidence(method, answers, lambda y: again.fit(y).probas_)
            self._checks = fit.checks
            [self._beliefs] = fit.probas.collect() if fit.checks else [self.probas_]
        return super().__fit_summary__()

    def __diagonals__(self) -> np.ndarray:
        """Give the matrices' diagonals, with the average worker's as the last row."""
        return self._model.matrices.diagonals()
