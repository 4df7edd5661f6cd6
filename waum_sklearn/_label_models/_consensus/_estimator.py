"""The `Consensus` estimator."""

from collections.abc import Mapping
from typing import Any, Self

import pandas as pd
from pandas.api.types import is_hashable, is_list_like

from ..._data._gold import with_truth
from ..._data._proba import match_proba
from ..._data._shards import ShardedAnswers, Shards
from ..._storage._format import public
from ..._utils._messages import warn
from ..._utils._parameters import Rule, check_rules
from .._base import LabelEstimator, to_shards
from ._groups import Groups
from ._labelling import Settings
from ._order import ORDER, find_scale


@public
class Consensus(LabelEstimator):
    """Estimate true labels from answers, with as much structure as they support.

    The labels start from the vote, and leave it only as far as the workers are shown
    to differ. True labels, where there are some, then correct the result. There is
    nothing to tune.

    The answers may be a Dask DataFrame, and the fit then runs on the cluster.

    Parameters
    ----------
    order : "auto", "numeric", list or None, default="auto"
        For ratings: the classes from low to high, or "numeric" if they are numbers
        or spell them. "auto" takes the order of an ordered Categorical, and that of
        numbers if the answers behave like ratings. None is no order.
    groups : dict or Series, default=None
        ``{worker: group}`` for workers who may share errors, such as runs of one
        language model. The more alike they answer, the more they count as one.
    reference : list, default=None
        The workers whose judgement is the standard, such as people beside language
        models. Their majority, or their median rating, labels the tasks that they
        answered, and teaches how the other workers err.

    Attributes
    ----------
    tasks_ : ndarray of shape (n_tasks,)
        The task ids: sorted for a long table, in its own order for a `CrowdLabels`.
    workers_ : ndarray of shape (n_workers,)
        The sorted worker ids.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes, whatever `order` is.
    probas_ : ndarray of shape (n_tasks, n_classes)
        The chance of each class.
    labels_ : ndarray of shape (n_tasks,)
        The most probable classes; on a tie, the first in `classes_`.
    order_ : list or None
        The classes from low to high, if they were taken for ratings.
    n_iter_ : int
        The number of iterations of EM.

    See Also
    --------
    DawidSkene : The published model, with one matrix per worker.

    Examples
    --------
    >>> from waum_sklearn import Consensus
    >>> answers = {
    ...     "a": {"w1": "low", "w2": "low", "w3": "medium"},
    ...     "b": {"w1": "high", "w2": "high", "w3": "high"},
    ... }
    >>> Consensus(order=["low", "medium", "high"]).fit_predict(answers).tolist()
    ['low', 'high']
    """

    def __init__(
        self, order: Any = "auto", groups: Any = None, reference: Any = None
    ) -> None:
        self.order = order
        self.groups = groups
        self.reference = reference

    def fit(
        self,
        answers: Any,
        proba: pd.DataFrame | None = None,
        *,
        gold: Any = None,
        audit: Any = None,
    ) -> Self:
        """Estimate the workers and the tasks' classes.

        Parameters
        ----------
        answers : DataFrame, tuple, dict or CrowdLabels
            A DataFrame with the columns `task`, `worker` and `label`, a tuple of
            three such arrays, ``{task: {worker: label}}``, or a `CrowdLabels`.
            With a Dask DataFrame, the results per task stay on the cluster, and
            `tasks_`, `probas_` and `labels_` are collected when they are read.
        proba : DataFrame, default=None
            Any model's out-of-fold probabilities, indexed by task, with one column
            per class. Their weight is fitted. Beside answers in a Dask DataFrame, it
            may be one too.
        gold, audit : Series or dict, default=None
            True labels, as in `CrowdLabels`, for answers that come in another form.

        Returns
        -------
        self : Consensus
            The fitted estimator.
        """
        answers = with_truth(to_shards(answers), gold, audit)
        answers.roster.require_fittable()
        settings = self.__settings__(answers)
        matched = None if proba is None else match_proba(proba, answers)
        model, probas, checks, n_iter = settings.fit(answers, matched)
        self._keep(answers, model, probas, checks)
        self._saw_proba, self.n_iter_ = proba is not None, n_iter
        self.order_ = settings.scale and settings.scale.in_order(self.classes_)
        for doubt in model.found.doubts:
            warn(doubt)
        if proba is not None and model.feature_weight == 0:
            warn(
                "proba carries no signal about the answers beyond their own labels, so "
                "the labels come from the answers alone. Check that its index and "
                "columns name the right tasks and classes, and that it is out of fold."
            )
        return self

    def __settings__(self, answers: ShardedAnswers) -> Settings:
        """Check the parameters, and apply them to the `answers`."""
        check_rules(self.get_params(), _RULES)
        groups = Groups.fit(answers, self.groups, self.reference)
        return Settings(groups, find_scale(self.order, answers))

    def fit_predict(self, answers: Any, proba: pd.DataFrame | None = None) -> Any:
        """Fit, and give the hard labels.

        Parameters
        ----------
        answers, proba
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_tasks,)
            The labels, in the order of `tasks_`. A Dask DataFrame gives a Dask Series,
            indexed by task.
        """
        self.fit(answers, proba)
        return self._fitted_labels()

    def predict_proba(self, answers: Any, proba: pd.DataFrame | None = None) -> Any:
        """Give the soft labels of a later batch, with the fitted workers.

        Parameters
        ----------
        answers : DataFrame, tuple, dict or CrowdLabels
            As in `fit`. An unknown worker counts as an average one, with a warning.
        proba : DataFrame, default=None
            The probabilities of these tasks, from the model that `fit` heard.

        Returns
        -------
        ndarray of shape (n_tasks, n_classes)
            One row per task: by sorted id for a long table, in its own order for a
            `CrowdLabels`. A Dask DataFrame gives a Dask DataFrame, indexed by task,
            with a column per class.
        """
        batch = self._later_batch(answers)
        return batch.soft_labels(self._posteriors(batch, self._match(proba, batch)))

    def predict(self, answers: Any, proba: pd.DataFrame | None = None) -> Any:
        """Give the hard labels of a later batch, with the fitted workers.

        Parameters
        ----------
        answers, proba
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (n_tasks,)
            The most probable classes; on a tie, the first in `classes_`. A Dask
            DataFrame gives a Dask Series, indexed by task.
        """
        batch = self._later_batch(answers)
        return batch.hard_labels(self._posteriors(batch, self._match(proba, batch)))

    def _match(self, proba: Any, batch: ShardedAnswers) -> Shards | None:
        if proba is None:
            return None
        if not self._saw_proba:
            raise ValueError(
                "fit received no proba, so what it is worth is unknown. Fit with the "
                "same model's out-of-fold probabilities, or leave it out here."
            )
        return match_proba(proba, batch)


_RULES = {
    "order": ORDER,
    "groups": Rule(
        lambda v: (
            isinstance(v, Mapping | pd.Series)
            and pd.Series(v, dtype=object).map(is_hashable).all()
        ),
        "a dict {worker: group}",
    ).or_none(),
    "reference": Rule(
        lambda v: is_list_like(v) and all(map(is_hashable, v)), "a list of workers"
    ).or_none(),
}
