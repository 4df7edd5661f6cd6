"""Choose the tasks to prune, and how many if `alpha` is "auto"."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._data._answers import Answers
from .._data._votes import Votes
from .._label_models._vote import weighted_vote
from .._reports._findings import CLEAR_GAIN, AlphaTrial
from .._utils._arrays import softmax_in_place
from .._utils._messages import cure, some, warn
from ._cross_fit import fit_and_predict, stratified_folds
from ._parameters import Setup
from ._scores import score_tasks

_FEWEST_LOST = 3  # a class may lose fewer tasks by chance
_ALPHAS = (0.0, 0.05, 0.1, 0.25)
_N_FOLDS = 3
_FEWEST_TASKS = 30
_LOG_SPREAD = 4.0  # the standard deviation that held-out logits are scaled to


class Ranking:
    """Tasks in the order of their WAUM, each with its class before any pruning."""

    def __init__(
        self, votes: Votes, labels: np.ndarray, waum: np.ndarray, tie_break: np.ndarray
    ) -> None:
        self.votes, self.labels, self.waum = votes, labels, waum
        tasks = np.flatnonzero((votes.n_answers > 0) & ~votes.is_gold)
        self.tasks = tasks[np.lexsort((tie_break[tasks], waum[tasks]))]
        self.class_sizes = self.count(votes.is_labelled)

    def count(self, tasks: np.ndarray) -> np.ndarray:
        """Count some tasks by class."""
        return np.bincount(self.labels[tasks], minlength=self.votes.n_classes)

    def prune(self, alpha: float, by: str) -> tuple[np.ndarray, float | np.ndarray]:
        """Give the mask of the pruned tasks, and the quantiles that cut them."""
        if alpha > 0 and len(self.tasks) == np.count_nonzero(self.votes.n_answers) == 1:
            raise ValueError(
                "Only 1 task has answers, and pruning it would leave nothing to learn "
                "from. " + cure("Add tasks, or set {}.", alpha=0)
            )
        pruned = np.zeros(self.votes.n_tasks, dtype=bool)

        def cut(tasks: np.ndarray) -> float:
            if alpha == 0 or len(tasks) < 2:
                return -np.inf
            quantile = np.quantile(self.waum[tasks], alpha)
            size = math.floor(alpha * (len(tasks) - 1)) + 1
            if by == "auto":
                labels = self.labels[tasks]
                rank_in_class = pd.Series(tasks).groupby(labels).cumcount().to_numpy()
                tasks = tasks[rank_in_class < self._most_to_lose(size)[labels]]
            pruned[tasks[:size]] = True
            return float(self.waum[tasks[:size]].max(initial=quantile))

        if by != "class":
            return pruned, cut(self.tasks)
        by_class = self.tasks[np.argsort(self.labels[self.tasks], kind="stable")]
        parts = np.split(by_class, self.count(self.tasks).cumsum()[:-1])
        return pruned, np.array([cut(part) for part in parts])

    def _most_to_lose(self, n_pruned: int) -> np.ndarray:
        """Give how many tasks each class may lose, before it is far over its share.

        That is a tenth of them, or five times the overall rate, but never over half
        unless the overall rate is.
        """
        sizes = self.class_sizes
        rate = n_pruned / sizes.sum()
        most = np.maximum(sizes * max(0.1, 5 * rate), _FEWEST_LOST - 1)
        return np.minimum(most, sizes * max(0.5, rate)).astype(int)

    def takes_most_of_a_class(self, alpha: float, by: str) -> bool:
        """Tell whether a cut falls on over half of the tasks of some class."""
        n_lost = self.count(self.prune(alpha, by)[0])
        return bool(((n_lost >= _FEWEST_LOST) & (2 * n_lost > self.class_sizes)).any())

    def warn_of_lost_classes(self, classes: np.ndarray, pruned: np.ndarray) -> None:
        """Warn when one cut for all the classes falls on a few of them."""
        n_lost = self.count(pruned)
        if (hit := n_lost > self._most_to_lose(pruned.sum())).any():
            warn(
                "Pruning took far more than their share of the tasks of the classes "
                f"{some(classes[hit])}: {n_lost[hit].sum():,} of their "
                f"{self.class_sizes[hit].sum():,}. "
                + cure("Set {} to spare them, ", prune_by="auto")
                + cure("or prune less with {alpha}.")
            )


def try_alphas(setup: Setup, ranking: Ranking) -> AlphaTrial:
    """Run the method briefly on folds of the tasks, and score each cut on the rest."""
    params, votes, alphas = setup.params, ranking.votes, np.array(_ALPHAS)
    is_answered = votes.n_answers > 0
    if is_answered.sum() < _FEWEST_TASKS:
        warn(
            f"Choosing how much to prune needs {_FEWEST_TASKS} answered tasks, and "
            f"there are {is_answered.sum()}, so nothing is pruned. "
            + cure("Give a share with {alpha}.")
        )
        return AlphaTrial(alphas, *np.full((2, len(alphas)), np.nan))
    # Giving up a rare class can raise the score, and is never what the user wants.
    by = params["prune_by"]
    alphas = alphas[[not ranking.takes_most_of_a_class(alpha, by) for alpha in alphas]]
    if len(alphas) == 1:
        warn(
            f"Pruning even {_ALPHAS[1]:.0%} of the tasks would take most of a class, "
            "so nothing is pruned. "
            + cure("Set {} to prune the same share of each class.", prune_by="class")
        )
        return AlphaTrial(alphas, *np.full((2, 1), np.nan))
    rng = np.random.default_rng(setup.seed)
    folds = stratified_folds(votes, is_answered, votes.majority(), _N_FOLDS, rng)
    results = Parallel(params["n_jobs"], return_as="generator")(
        delayed(_held_out_scores)(setup, fold, alphas, setup.seed + k)
        for k, fold in enumerate(folds, start=1)
    )
    is_silent = not params["verbose"]
    bar = tqdm(results, "Choosing alpha", len(folds), unit="fold", disable=is_silent)
    scores = np.hstack(list(bar))
    trial = AlphaTrial(alphas, scores.mean(axis=1), _standard_error(scores, 0))
    # A few true labels are far weaker evidence than all the answers, so they decide
    # only where they show that the answers mislead.
    known = scores[:, votes.is_gold[np.concatenate(folds)]]
    if known.shape[1] >= _FEWEST_TASKS:
        chosen = alphas.tolist().index(trial.best())
        gain = (known - known[chosen]).mean(axis=1)
        if (gain > CLEAR_GAIN * _standard_error(known, chosen)).any():
            error = _standard_error(known, 0)
            return AlphaTrial(alphas, known.mean(axis=1), error, by_truth=True)
    return trial


def _standard_error(scores: np.ndarray, baseline: int) -> np.ndarray:
    """Give the standard error of each row's mean difference from row `baseline`."""
    return (scores - scores[baseline]).std(axis=1, ddof=1) / np.sqrt(scores.shape[1])


def _held_out_scores(
    setup: Setup, held_out: np.ndarray, alphas: np.ndarray, seed: int
) -> np.ndarray:
    """Give alphas x tasks: the share of a task's answers that the model expects."""
    targets = setup.answers.take(held_out).votes
    shares = targets.fix_gold(targets.shares())
    # Margins from all the tasks would know which cut suits the held-out answers.
    known = _without(setup.answers, held_out)
    scores = score_tasks(setup, setup.margins.silenced(brief=True), known, seed)
    labels = weighted_vote(known.votes, scores.dawid_skene.__diagonals__())
    ranking = Ranking(known.votes, labels.argmax(axis=1), scores.waum, scores.tie_break)
    agreement = []
    for alpha in alphas:
        pruned, _ = ranking.prune(alpha, setup.params["prune_by"])
        kept = known.votes.is_labelled & ~pruned
        _, proba = fit_and_predict(
            setup.trial, setup.X, labels, kept, held_out, seed, setup.device
        )
        agreement.append(np.einsum("tk,tk->t", shares, _equally_sharp(proba)))
    return np.array(agreement)


def _without(answers: Answers, tasks: np.ndarray) -> Answers:
    """Forget the answers and the gold of some tasks, which keep their rows."""
    votes = answers.without_truth(tasks).votes
    shown = ~np.isin(votes.task, tasks)
    votes = votes.take(shown, votes.task[shown], np.arange(votes.n_tasks))
    return replace(answers, votes=votes, rows=pd.RangeIndex(len(votes)))


def _equally_sharp(proba: np.ndarray) -> np.ndarray:
    """Give the log-probabilities a fixed spread.

    Pruning makes a model surer of itself, which a plain score would take for a change
    in skill. Hard predictions would be fair too, but need far more tasks.
    """
    logits = np.log(proba.clip(min=1e-6))
    logits -= logits.mean(axis=1, keepdims=True)
    return softmax_in_place(logits * (_LOG_SPREAD / (logits.std() or 1)))
