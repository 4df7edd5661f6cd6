"""The WAUM estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._data._answers import Answers, find_classes
from .._data._features import Features, Fingerprint, FrameLayout, Scaling
from .._data._table import in_memory
from .._label_models._base import LabelModel, fit_confidence, warn_of_findings
from .._label_models._consensus._estimator import Consensus
from .._label_models._dawid_skene import DawidSkene
from .._label_models._vote import DiagonalVote, published_labels, weighted_vote
from .._networks._batches import Stacked
from .._networks._classifier import Classifier
from .._networks._copies import copied
from .._networks._inputs import take_rows
from .._reports._findings import Checks, Cut
from .._reports._summary import FitSummary, ReportsMixin
from .._reports._tasks import discounted, label_precision
from .._storage._format import public
from .._utils._arrays import divide
from .._utils._messages import warn
from .._utils._parameters import check_rules
from . import _validation
from ._cross_fit import CrossFitted, cross_fit, warn_of_overruled_classes
from ._parameters import CROSS_FITTED, RULES, NetParamsEstimator, Setup
from ._pruning import Ranking, try_alphas
from ._scores import Trust, score_tasks


@public
class WAUMAggregator(ReportsMixin, ClassifierMixin, NetParamsEstimator):
    """Aggregate crowd answers, and prune the most ambiguous tasks, with WAUM.

    A network trains on every answer while the answers' margins are recorded. A
    task's WAUM (Lefort et al., TMLR 2024) averages them, weighted by the trust in
    each worker. The tasks with the lowest WAUM are pruned, the labels come from a
    vote weighted by Dawid-Skene, and a final network learns them.

    Parameters
    ----------
    module : torch.nn.Module class or instance, default=None
        Maps features to logits. None is an MLP that standardises its input, with
        the settings `module__hidden` (128) and `module__dropout` (0.25). A class
        is built anew at each fit, and is given `n_features` and `n_classes` if it
        takes them. An instance is copied, and its weights are the starting point.
        Floats reach a module in its own dtype, and integers unchanged. Its output
        may also hold the logits as `logits`, as in transformers.
    alpha : float or "auto", default=0.01
        The share of the answered tasks to prune, in [0, 1). "auto" takes 0.05, 0.1
        or 0.25 if held-out answers clearly show a gain, and 0 otherwise. It tries
        no cut that would take most of a class. Thirty true labels or more decide
        instead, if they show that another value is clearly better.
    prune_by : {"auto", "global", "class"}, default="auto"
        "global" is the paper's single cut. "auto" is the same, except that it passes
        over the tasks of a class that would lose far more than its share. "class"
        cuts at the `alpha` quantile of each class, which then loses at least one
        task, unless it has only one.
    aggregation : str, default="weighted"
        "weighted" is the paper's vote. "posterior" combines the answers, the
        workers' skill and the features: it is more accurate, its probabilities
        are calibrated, and it takes about twice as long. "distribution"
        estimates from the same how a large crowd would split, which
        ``predict_proba(X)`` then predicts. "majority" (one-hot), "soft" (the vote
        shares) and "dawid_skene" (its posterior) are the paper's baselines.
    stacked : bool, default=True
        Whether one network records all the margins. False is the paper's worker-wise
        WAUM: one network per worker, each from the same initial weights.
    margin : {"yang", "pleiss"}, default="yang"
        From the probability of the given label, "yang" subtracts the
        (`top_k` + 1)-th largest probability, and "pleiss" the largest other one.
    top_k : int, default=1
        The rank of the "yang" margin, less than the number of classes.
    trust : callable, default=None
        ``trust(proba, diagonal)`` gives one weight per answer, from the last
        epoch's probabilities and the diagonal of the worker's confusion matrix,
        both of shape (n_answers, n_classes). None is their row-wise dot product.
        ``trust(proba, confusion)``, with that name, is called once per worker, with
        the probabilities of their answers and their matrix, true x given.
    criterion : torch loss class or instance, default=torch.nn.CrossEntropyLoss
        The loss. The final network needs one that takes probabilities as targets.
    optimizer : torch optimizer class, default=None
        None is Adam, to which the final network adds a cosine decay of `lr` and,
        for the default module, weight decay. A class is used as it is.
    lr : float or "auto", default="auto"
        The learning rate. "auto" is 0.003, halved as often as the module needs: a
        pretrained transformer gets about 1e-5 to 2e-4.
    shuffle : bool, default=True
        Whether to shuffle before each epoch.
    max_epochs : int or "auto", default="auto"
        The number of epochs. "auto" follows the size of the data.
    batch_size : int or "auto", default="auto"
        The size of a batch; -1 is a single batch. "auto" is 64 to 1,024.
    batch_by : {"task", "answer"}, default="task"
        Whether a batch is `batch_size` tasks with all their answers, which share
        one forward pass, or `batch_size` answers, as in the paper.
    net_params : dict, default=None
        Other skorch settings, such as `module__*`, `optimizer__*` and `callbacks`.
        `set_params` takes these names too, and stores them here.
    dawid_skene : DawidSkene, default=None
        Cloned to estimate the workers. None is ``DawidSkene()``.
    consensus : Consensus, default=None
        The label model of "posterior". Under the other aggregations, it gives the
        confidence of the reports. None is ``Consensus()``.
    feature_model : scikit-learn classifier, default=None
        Stands in for every network but the one that records the margins: in the folds
        of "posterior", in the choice of `alpha` and in ``predict(X)``. It needs
        `predict_proba`, and learns the hard labels, weighted by their confidence if
        it takes `sample_weight`; under "distribution", the soft labels.
    classes : array-like, default=None
        All the classes, when some may get no answer.
    train_final : bool, default=True
        If False, the network that recorded the margins is the one that predicts.
    final_params : dict, default=None
        Settings that differ for the final network: `criterion`, `optimizer`, `lr`,
        `shuffle`, `max_epochs`, `batch_size` and those of `net_params`.
    device : str or torch.device, default="auto"
        "cpu" or a CUDA device. "auto" takes a GPU when there is one.
    n_jobs : int, default=None
        The number of joblib workers that train the folds of "posterior" and of
        ``alpha="auto"``, and the workers' networks.
    random_state : int, RandomState instance or None, default=None
        Seeds the initial weights, the shuffling and dropout.
    verbose : int, default=0
        1 shows progress bars, and 2 shows skorch's table of epochs instead.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.
    tasks_ : ndarray of shape (n_tasks,)
        The task ids, in the order of `X`.
    workers_ : ndarray of shape (n_workers,)
        The sorted worker ids.
    waum_ : ndarray of shape (n_tasks,)
        Low means ambiguous. NaN for a task with no answer.
    pruned_, kept_ : ndarray of bool, of shape (n_tasks,)
        Each answered task is one of the two, and a task with no answer is neither.
        A gold task is always kept.
    alpha_ : float
        The share that was pruned: `alpha`, or the value that "auto" chose. It is 0
        if the network that recorded the margins learned nothing.
    lr_ : float
        The learning rate of the network that recorded the margins.
    alpha_scores_ : DataFrame or None
        The evidence of "auto", by alpha tried. `score` is the share of held-out
        answers that the features predict after that cut, and `standard_error` is that
        of its difference from the score of 0.
    threshold_ : float or ndarray of shape (n_classes,)
        The `alpha` quantile of the WAUM, or the highest pruned WAUM if a class was
        spared; ``-inf`` if `alpha` is 0. With ``prune_by="class"``, one per class.
    feature_weight_ : float
        The exponent on the network's probabilities in the labels: 0 ignores them,
        as "weighted" always does, 1 takes them as they are, and more sharpens them.
    probas_ : ndarray of shape (n_tasks, n_classes)
        The soft labels, for pruned tasks too. A task with no answer has the
        network's prediction.
    labels_ : ndarray of shape (n_tasks,)
        The most probable classes; on a tie, the first in `classes_`.
    initial_dawid_skene_, dawid_skene_ : DawidSkene
        Fitted on the answered tasks, and on the kept tasks.
    net_ : skorch.NeuralNetClassifier or None
        The network that predicts from features, stored on the CPU. Beside a
        `feature_model_`, it is the one that recorded the margins, if one alone did.
    feature_model_ : classifier or None
        The fitted clone of `feature_model`, unless ``train_final=False``.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, when they are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from waum_sklearn import WAUMAggregator
    >>> from waum_sklearn.datasets import make_crowd
    >>> X, truth = load_iris(return_X_y=True)
    >>> answers = make_crowd(truth, random_state=0)
    >>> est = WAUMAggregator(alpha=0.05, random_state=0).fit(X, answers)
    >>> est.predict_proba().shape, int(est.pruned_.sum())
    ((150, 3), 8)
    """

    _numbered: np.ndarray | None  # the classes that feature_model_ has as codes
    _checks: Checks | None
    _cross_fitted: CrossFitted | None
    _consensus: LabelModel | None  # gives a published method's labels their confidence
    _beliefs: np.ndarray | None  # the posteriors, if `probas_` are not those

    __metadata_request__predict: ClassVar = {"answers": True}
    __metadata_request__predict_proba: ClassVar = {"answers": True}

    def __init__(
        self,
        module: Any = None,
        *,
        alpha: float | str = 0.01,
        prune_by: str = "auto",
        aggregation: str = "weighted",
        stacked: bool = True,
        margin: str = "yang",
        top_k: int = 1,
        trust: Trust | None = None,
        criterion: Any = torch.nn.CrossEntropyLoss,
        optimizer: Any = None,
        lr: float | str = "auto",
        shuffle: bool = True,
        max_epochs: int | str = "auto",
        batch_size: int | str = "auto",
        batch_by: str = "task",
        net_params: dict[str, Any] | None = None,
        dawid_skene: DawidSkene | None = None,
        consensus: Consensus | None = None,
        feature_model: Any = None,
        classes: Any = None,
        train_final: bool = True,
        final_params: dict[str, Any] | None = None,
        device: Any = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.module = module
        self.alpha = alpha
        self.prune_by = prune_by
        self.aggregation = aggregation
        self.stacked = stacked
        self.margin = margin
        self.top_k = top_k
        self.trust = trust
        self.criterion = criterion
        self.optimizer = optimizer
        self.lr = lr
        self.shuffle = shuffle
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.batch_by = batch_by
        self.net_params = net_params
        self.dawid_skene = dawid_skene
        self.consensus = consensus
        self.feature_model = feature_model
        self.classes = classes
        self.train_final = train_final
        self.final_params = final_params
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Score the tasks, prune, aggregate the answers and train the final network.

        Parameters
        ----------
        X : array, DataFrame, sparse matrix, tensor, dict or torch Dataset
            The features, of shape (n_rows, ...), with one row per task or one per
            answer. A Dataset's items are inputs, or tuples that start with one. A
            dict of arrays, such as a tokenizer gives, reaches the module as keywords.
        y : DataFrame, tuple, dict, CrowdLabels or array-like of shape (n_rows,)
            The answers: a long table (a DataFrame with the columns `task`,
            `worker` and `label`, a tuple of three such arrays, or
            ``{task: {worker: label}}``), a `CrowdLabels`, or one worker's labels.
            A long table meets `X` by its index, by position if the ids are 0 to
            ``n_rows - 1``, or row by row.

        Returns
        -------
        self : WAUMAggregator
            The fitted estimator.
        """
        with self._unchanged_on_error():
            params = self.get_params(deep=False)
            check_rules(params, RULES)
            X = in_memory(X)
            self._layout = None if self.feature_model is None else FrameLayout.of(X)
            X, self._aligned = _validation.check_fit_data(self, X, y)
            self._fitted_params = copied(params)
            # For None, scikit-learn would draw from NumPy's global generator.
            is_seeded = self.random_state is not None
            rng = self.random_state if is_seeded else np.random.RandomState()
            self._seed = int(check_random_state(rng).randint(2**31 - 1))
            answers = self._aligned.answers
            self.classes_ = answers.classes.copy()
            self.tasks_ = answers.tasks.to_numpy(copy=True)
            self.workers_ = answers.workers.to_numpy(copy=True)
            self._stray_classes = _validation.stray_classes(answers, y, self.classes)

            scaling = Scaling.measure(X, roughly=self.module is not None)
            self._fingerprint = Fingerprint.take(X, scaling)
            X = self._aligned.one_row_per_task(X)
            setup = Setup(params, self._aligned, X, self._layout, self._seed, scaling)
            self._score_tasks(setup)
            self._prune(setup)
            self._label(setup)
        return self

    @contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        """Keep a failed or interrupted fit from leaving half of its results."""
        state = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = state
            raise

    def _score_tasks(self, setup: Setup) -> None:
        """Run the steps that need no `alpha`."""
        scores = score_tasks(setup, setup.margins, setup.answers, self._seed)
        self.initial_dawid_skene_, self.net_ = scores.dawid_skene, scores.net
        self._aum, self._trust = scores.aum, scores.trust
        self.waum_, self._tie_break = scores.waum, scores.tie_break
        self.lr_ = setup.margins.settings["lr"]
        self._has_learned = scores.has_learned
        if not (self.stacked or self.train_final):  # no worker's network can predict
            dataset = Stacked(setup.X, setup.answers.votes, self.batch_by)
            self.net_ = setup.margins.train(dataset, self._seed)

    def _prune(self, setup: Setup) -> None:
        """Settle `alpha`, and cut the tasks of lowest WAUM."""
        votes, alpha = setup.answers.votes, self.alpha
        diagonals = self.initial_dawid_skene_.__diagonals__()
        self._cut_class = weighted_vote(votes, diagonals).argmax(axis=1)
        ranking = Ranking(votes, self._cut_class, self.waum_, self._tie_break)
        if not self._has_learned and alpha != 0:
            advice = (
                "Use more telling features, or train for longer."
                if self.module is None
                else "Lower lr if the module is pretrained, or else train for longer."
            )
            warn(
                "The network learned nothing: it agrees with the answers no more than "
                "a constant would, so the WAUM says nothing and no task is pruned. "
                + advice
            )
            alpha = 0
        trial = try_alphas(setup, ranking) if alpha == "auto" else None
        self._alpha_trial, self.alpha_ = trial, trial.best() if trial else float(alpha)
        self.pruned_, self.threshold_ = ranking.prune(self.alpha_, self.prune_by)
        self.kept_ = votes.is_labelled & ~self.pruned_
        if self.prune_by == "global":
            ranking.warn_of_lost_classes(self.classes_, self.pruned_)

    @property
    def alpha_scores_(self) -> pd.DataFrame | None:
        """The evidence of ``alpha="auto"``, by alpha."""
        check_is_fitted(self)
        return self._alpha_trial.to_frame() if self._alpha_trial else None

    def _label(self, setup: Setup) -> None:
        """Estimate the workers on the kept tasks, aggregate, and learn the labels."""
        answers, X, kept = setup.answers, setup.X, self.kept_
        if self.aggregation in CROSS_FITTED:
            probas, targets = self._label_with_features(setup)
        else:
            probas = targets = self._label_as_published(setup)
        self.feature_model_ = None
        if self.train_final:
            final = setup.final.fit(X, np.flatnonzero(kept), targets, self._seed)
            if isinstance(final, Classifier):
                self.feature_model_, self._numbered = final.estimator, final.numbered
            else:
                self.net_ = final
        self.probas_ = self._fill_unanswered(probas, answers, X)
        self.labels_ = self.classes_[self.probas_.argmax(axis=1)]

    def _label_with_features(self, setup: Setup) -> tuple[np.ndarray, np.ndarray]:
        """Give the soft labels, and the targets of the final network."""
        fit, predictors = cross_fit(setup, self.kept_)
        self._cross_fitted = CrossFitted(fit.model, predictors)
        self._checks, self.feature_weight_ = fit.checks, fit.model.feature_weight
        self._consensus, self._beliefs = None, None
        warn_of_findings(fit.model)
        [probas] = fit.probas.collect()
        if fit.posteriors is None:
            warn_of_overruled_classes(setup.answers, probas)
        else:
            [self._beliefs] = fit.posteriors.collect()
        self.dawid_skene_ = self._fit_dawid_skene(setup.answers)
        return probas, setup.label_method.targets(setup.answers.votes, fit)

    def _label_as_published(self, setup: Setup) -> np.ndarray:
        """Give the soft labels of one of the paper's methods."""

        def label(answers: Answers) -> np.ndarray:
            model = self._fit_dawid_skene(answers)
            return published_labels(self.aggregation, model, answers)

        # This takes the most memory, so it runs before the other results exist.
        fit = fit_confidence(setup.label_method, setup.answers, label)
        self._cross_fitted, self._consensus = None, fit.model
        self._checks, self.feature_weight_ = fit.checks, 0.0
        [self._beliefs] = fit.probas.collect()
        self.dawid_skene_ = self._fit_dawid_skene(setup.answers)
        return published_labels(self.aggregation, self.dawid_skene_, setup.answers)

    def _fit_dawid_skene(self, answers: Answers) -> DawidSkene:
        kept = answers.where(self.kept_ & (answers.votes.n_answers > 0))
        return clone(self.initial_dawid_skene_).fit(kept)

    def _fill_unanswered(
        self, probas: np.ndarray, answers: Answers, X: Features
    ) -> np.ndarray:
        if len(rows := np.flatnonzero(~answers.votes.is_labelled)):
            probas[rows] = self._feature_proba(X, rows)
        return probas

    def _feature_proba(self, X: Features, rows: np.ndarray | None = None) -> np.ndarray:
        """Predict some rows, or all, from their features alone."""
        rows = np.arange(X.shape[0]) if rows is None else rows
        return self._final_predictor().predict_rows(X, rows, self.device)

    def _final_predictor(self) -> Any:
        if self.feature_model_ is None:
            return self.net_
        return Classifier(
            self.feature_model_, self.classes_, self._layout, self._numbered
        )

    def with_alpha(self, alpha: float | str, X: Any) -> Self:
        """Cut at another `alpha`, without recording the margins again.

        Parameters
        ----------
        alpha : float or "auto"
            The share of the answered tasks to prune, in [0, 1).
        X : array, DataFrame, sparse matrix, tensor, dict or Dataset
            The features that `fit` received, which the estimator does not keep.

        Returns
        -------
        WAUMAggregator
            A new fitted estimator, equal to a fresh fit with this `alpha`.
        """
        check_is_fitted(self)
        return copied(self)._cut_again(alpha, X)  # noqa: SLF001

    def _cut_again(self, alpha: float | str, X: Any) -> Self:
        # The margins belong to the parameters of the fit, whatever was set since.
        self._fitted_params.update(
            alpha=alpha, device=self.device, n_jobs=self.n_jobs, verbose=self.verbose
        )
        self.set_params(**copied(self._fitted_params))
        params = self.get_params(deep=False)
        check_rules(params, RULES)
        X = _validation.check_features(self, X)
        if not self._fingerprint.matches(X):
            raise ValueError(
                "X is not the X that fit received. Pass the same rows in the same "
                "order; after a Pipeline, that is pipeline[:-1].transform(X)."
            )
        X = self._aligned.one_row_per_task(X)
        setup = Setup(params, self._aligned, X, self._layout, self._seed)
        self._prune(setup)
        self._label(setup)
        return self

    def predict_proba(self, X: Any = None, *, answers: Any = None) -> np.ndarray:
        """Give soft labels; with `X` alone, the network's, which sees no votes.

        Parameters
        ----------
        X : array, DataFrame, sparse matrix, tensor, dict or Dataset, default=None
            The features of any tasks. None gives the fitted tasks' `probas_`.
        answers : any form of `y`, default=None
            Answers about the tasks of `X`, to be aggregated with the fitted workers.
            An unknown worker counts as an average one, with a warning, and a task
            with no answer gets the network's prediction.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Rows that sum to 1, with columns in the order of `classes_`.
        """
        probas = self._predict_proba(X, answers)
        if X is not None and answers is None:
            _validation.warn_of_stray_classes(self._stray_classes)
        return probas

    def _predict_proba(self, X: Any, answers: Any) -> np.ndarray:
        check_is_fitted(self)
        if X is None and answers is None:
            return self.probas_.copy()
        if X is None:
            raise ValueError(
                "answers needs X, which sets the tasks and their order: call "
                "predict_proba(X, answers=answers). Without features, use "
                "dawid_skene_.predict_proba(answers)."
            )
        if answers is None:
            return self._feature_proba(_validation.check_features(self, X))

        X, aligned = _validation.check_data(self, X, answers)
        answers = aligned.answers.with_classes(self.classes_)
        X = aligned.one_row_per_task(X)
        if self._cross_fitted is None:
            aggregation = self._fitted_params["aggregation"]
            probas = published_labels(aggregation, self.dawid_skene_, answers)
        else:
            fitted_worker = answers.find_workers(self._aligned.answers.workers)
            probas = self._cross_fitted.predict(answers, fitted_worker, X, self.device)
        return self._fill_unanswered(probas, answers, X)[aligned.task_of_row]

    def predict(self, X: Any = None, *, answers: Any = None) -> np.ndarray:
        """Give hard labels; with `X` alone, the network's, which sees no votes.

        Parameters
        ----------
        X : array, DataFrame, sparse matrix, tensor, dict or Dataset, default=None
            The features of any tasks. None gives the fitted tasks' `labels_`.
        answers : any form of `y`, default=None
            Answers about the tasks of `X`, as in `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows,)
            The most probable classes; on a tie, the first in `classes_`.
        """
        probas = self._predict_proba(X, answers)
        return self.classes_[probas.argmax(axis=1)]

    def fit_predict(self, X: Any, y: Any) -> np.ndarray:
        """Fit, and give the hard labels aggregated from the answers.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            One label per row of `X`.
        """
        return self.fit(X, y).labels_[self._aligned.task_of_row]

    def fit_predict_proba(self, X: Any, y: Any) -> np.ndarray:
        """Fit, and give the soft labels aggregated from the answers.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One soft label per row of `X`.
        """
        return self.fit(X, y).probas_[self._aligned.task_of_row]

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Fit, and give a training set without the pruned and unanswered tasks.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        X_kept : the type of `X`
            The rows of the kept tasks. A sparse matrix comes back as CSR.
        labels : ndarray or Series
            Their hard labels; a Series with the same index if `X` is a DataFrame.
        """
        X = in_memory(X)
        labels = self.fit_predict(X, y)
        rows = np.flatnonzero(self.kept_[self._aligned.task_of_row])
        X_kept = take_rows(X, rows)
        if isinstance(X, pd.DataFrame):
            return X_kept, pd.Series(labels[rows], X_kept.index, name="label")
        return X_kept, labels[rows]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure how well the prediction from features agrees with the answers.

        Parameters
        ----------
        X, y
            As in `fit`.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights of the rows. A task with several rows takes their mean.

        Returns
        -------
        float
            The mean, over the answered tasks, of the share of their answers that
            equal ``predict(X)``. With plain labels, this is the accuracy. A gold
            label stands in for its task's answers.
        """
        check_is_fitted(self)
        X, aligned = _validation.check_data(self, X, y)
        _validation.check_scored(aligned.answers, self.classes_)
        weights = _validation.task_weights(sample_weight, aligned.task_of_row)
        proba = self._feature_proba(aligned.one_row_per_task(X))
        # An answer outside `classes_`, such as one that a fold lacked, never agrees.
        votes, classes = aligned.answers.votes, aligned.answers.classes
        predicted = find_classes(self.classes_, classes)[proba.argmax(axis=1)]
        n_equal = votes.sum_by_task(votes.label == predicted[votes.task])
        shares = divide(n_equal, votes.n_answers)
        shares = np.where(votes.is_gold, votes.truth == predicted, shares)
        scored = votes.is_labelled
        return float(np.average(shares[scored], weights=weights[scored]))

    def answer_report(self) -> pd.DataFrame:
        """Describe each answer.

        Returns
        -------
        DataFrame
            `task`, `worker`, `label`, `aum` and `trust`, with the rows in the
            order and under the index that they came with.
        """
        check_is_fitted(self)
        table = self._aligned.answers.to_frame()
        return table.assign(aum=self._aum.copy(), trust=self._trust.copy())

    def __fitted_models__(self) -> tuple[Any, Any, list[Any]]:
        """Give all that labels new tasks: the label model, final model and folds."""
        if fitted := self._cross_fitted:
            return fitted.model, self._final_predictor(), fitted.predictors
        vote = DiagonalVote(self.dawid_skene_.__diagonals__(), self._consensus)
        return vote, self._final_predictor(), []

    def __fit_summary__(self) -> FitSummary:
        answers, probas, checks = self._aligned.answers, self.probas_, self._checks
        fitted, trial = self._cross_fitted, self._alpha_trial
        is_answered, posterior, precision = answers.votes.n_answers > 0, probas, None
        if self._beliefs is not None:
            of_answered = self._beliefs[is_answered]
            if checks:  # the network is no more right than the labels that it learned
                precision = label_precision(probas[is_answered], of_answered)
            posterior = answers.votes.fix_gold(discounted(probas, precision).copy())
            posterior[is_answered] = of_answered
        worker_posterior = None
        if not (fitted or checks):  # workers are then judged as in the paper's step 1
            worker_posterior = probas.copy()
            worker_posterior[is_answered] = self.initial_dawid_skene_.probas_
        return FitSummary(
            answers,
            probas,
            posterior,
            self.dawid_skene_.confusion_matrix,
            Cut(self.waum_, self.pruned_, self.threshold_, self._cut_class, trial),
            fitted.model.findings() if fitted else None,
            checks,
            worker_posterior,
            precision,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(tags.input_tags, sparse=True, three_d_array=True)
        return tags
