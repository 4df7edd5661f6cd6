"""The `Consensus` estimator."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from pandas.api.types import is_hashable, is_list_like

from ..._data._shards import ShardedAnswers
from ..._storage._format import public
from ..._utils._parameters import Rule, check_rules
from .._base import FeatureLabelEstimator, Labelling
from ._groups import Groups
from ._order import ORDER, find_scale
from ._pipeline import ConsensusMethod, CorrectedModel


@public
class Consensus(FeatureLabelEstimator):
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

    _model: CorrectedModel

    def __init__(
        self, order: Any = "auto", groups: Any = None, reference: Any = None
    ) -> None:
        self.order = order
        self.groups = groups
        self.reference = reference

    def __settings__(self, answers: ShardedAnswers) -> ConsensusMethod:
        """Check the parameters, and apply them to the `answers`."""
        check_rules(self.get_params(), _RULES)
        groups = Groups.fit(answers, self.groups, self.reference)
        return ConsensusMethod(groups, find_scale(self.order, answers))

    def _keep(self, answers: ShardedAnswers, fit: Labelling) -> None:
        super()._keep(answers, fit)
        self.order_ = self._model.scale and self._model.scale.in_order(self.classes_)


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
