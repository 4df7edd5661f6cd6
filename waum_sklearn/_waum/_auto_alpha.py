"""``alpha="auto"``: prune as much as held-out answers show to help."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._data._answers import Answers
from .._data._features import Features
from .._label_models._vote import weighted_vote
from .._storage._format import stored_as
from .._utils._arrays import softmax_in_place
from .._utils._devices import seeded
from .._utils._messages import cure, warn
from ._cross_fit import deal
from ._net_params import Learners
from ._pruning import prune, takes_most_of_a_class

_ALPHAS = (0.0, 0.05, 0.1, 0.25)
_N_FOLDS = 3
_FEWEST_TASKS = 30
_N_ERRORS = 2  # a gain must be this many standard errors to count
_LOG_SPREAD = 4.0


@stored_as("alpha_trial")
@dataclass(frozen=True, eq=False)
class AlphaTrial:
    """How well held-out answers were predicted after each cut. The first is none."""

    alphas: np.ndarray
    score: np.ndarray
    standard_error: np.ndarray  # of the difference from the first score
    by_truth: bool = False  # whether only true labels were scored

    @classmethod
    def of(cls, alphas: np.ndarray, scores: np.ndarray, by_truth: bool = False) -> Self:
        """Summarise the `scores`, which are alphas x tasks."""
        return cls(alphas, scores.mean(axis=1), _standard_error(scores, 0), by_truth)

    def best(self) -> float:
        """Give the smallest alpha with a clear gain, and close to the best; else 0."""
        is_clear = self.score - self.score[0] > _N_ERRORS * self.standard_error
        if not is_clear.any():
            return 0.0
        top = np.where(is_clear, self.score, -np.inf).argmax()
        is_close = self.score >= self.score[top] - self.standard_error[top]
        return float(self.alphas[is_clear & is_close][0])

    def to_frame(self) -> pd.DataFrame:
        """Give one row per alpha."""
        columns = {"score": self.score, "standard_error": self.standard_error}
        return pd.DataFrame(columns, pd.Index(self.alphas, name="alpha"))


def try_alphas(
    learners: Learners,
    answers: Answers,
    X: Features,
    ranking: tuple[np.ndarray, np.ndarray, np.ndarray],
    prune_by: str,
    seed: int,
) -> AlphaTrial:
    """Run the method briefly on folds of the tasks, and score each cut on the rest."""
    votes, alphas = answers.votes, np.array(_ALPHAS)
    is_answered = votes.n_answers > 0
    if is_answered.sum() < _FEWEST_TASKS:
        warn(
            f"Choosing how much to prune needs {_FEWEST_TASKS} answered tasks, and "
            f"there are {is_answered.sum()}, so nothing is pruned. "
            + cure("Give a share with {alpha}.")
        )
        return AlphaTrial(alphas, *np.full((2, len(alphas)), np.nan))
    # Giving up a rare class can raise the score, and is never what the user wants.
    cuts = (prune(votes, *ranking, alpha, prune_by)[0] for alpha in alphas)
    alphas = alphas[[not takes_most_of_a_class(votes, ranking[0], cut) for cut in cuts]]
    if len(alphas) == 1:
        warn(
            f"Pruning even {_ALPHAS[1]:.0%} of the tasks would take most of a class, "
            "so nothing is pruned. "
            + cure("Set {} to prune the same share of each class.", prune_by="class")
        )
        return AlphaTrial(alphas, *np.full((2, 1), np.nan))
    rng = np.random.default_rng(seed)
    parts = deal(votes, is_answered, votes.majority(), _N_FOLDS, rng)
    results = Parallel(learners.scorer.n_jobs, return_as="generator")(
        delayed(_held_out_scores)(
            learners, answers, X, part, alphas, prune_by, seed + k
        )
        for k, part in enumerate(parts, start=1)
    )
    is_silent = not learners.scorer.network.verbose
    bar = tqdm(results, "Choosing alpha", len(parts), unit="fold", disable=is_silent)
    scores = np.hstack(list(bar))
    trial = AlphaTrial.of(alphas, scores)
    # A few true labels are far weaker evidence than all the answers, so they decide
    # only where they show that the answers mislead.
    known = scores[:, votes.is_gold[np.concatenate(parts)]]
    if known.shape[1] >= _FEWEST_TASKS:
        chosen = alphas.tolist().index(trial.best())
        gain = (known - known[chosen]).mean(axis=1)
        if (gain > _N_ERRORS * _standard_error(known, chosen)).any():
            return AlphaTrial.of(alphas, known, by_truth=True)
    return trial


def _standard_error(scores: np.ndarray, baseline: int) -> np.ndarray:
    """Give that of each row's mean difference from the row `baseline`."""
    return (scores - scores[baseline]).std(axis=1, ddof=1) / np.sqrt(scores.shape[1])


def _held_out_scores(
    learners: Learners,
    answers: Answers,
    X: Features,
    held_out: np.ndarray,
    alphas: np.ndarray,
    prune_by: str,
    seed: int,
) -> np.ndarray:
    """Give alphas x tasks: the share of a task's answers that the model expects."""
    targets = answers.take(held_out).votes
    shares = targets.fix_gold(targets.shares())
    # Margins from all the tasks would know which cut suits the held-out answers.
    known = _without(answers, held_out)
    network = learners.scorer.network.one_of_many(brief=True)
    scores = replace(learners.scorer, network=network).score(known, X, seed)
    labels = weighted_vote(known.votes, scores.dawid_skene.__diagonals__())
    ranking = labels.argmax(axis=1), scores.waum, scores.tie_break
    agreement = []
    for alpha in alphas:
        pruned, _ = prune(known.votes, *ranking, alpha, prune_by)
        rows = np.flatnonzero(known.votes.is_labelled & ~pruned)
        predictor = learners.trial.fit(X, rows, labels, seed)
        with seeded(seed, learners.device):
            proba = predictor.predict_rows(X, held_out, learners.device)
        agreement.append(np.einsum("tk,tk->t", shares, _equally_sharp(proba)))
    return np.array(agreement)


def _without(answers: Answers, tasks: np.ndarray) -> Answers:
    """Forget the answers and the gold of some tasks, which keep their rows."""
    votes = answers.votes
    is_hidden = np.zeros(votes.n_tasks, dtype=bool)
    is_hidden[tasks] = True
    shown = ~is_hidden[votes.task]
    votes = votes.take(shown, votes.task[shown], np.arange(votes.n_tasks))
    if votes.gold is not None:
        votes.gold[tasks] = -1
    return replace(answers, votes=votes, rows=pd.RangeIndex(len(votes)))


def _equally_sharp(proba: np.ndarray) -> np.ndarray:
    """Give the log-probabilities a fixed spread.

    Pruning makes a model surer of itself, which a plain score would take for a change
    in skill. Hard predictions would be fair too, but need far more tasks.
    """
    logits = np.log(proba.clip(min=1e-6))
    logits -= logits.mean(axis=1, keepdims=True)
    return softmax_in_place(logits * (_LOG_SPREAD / (logits.std() or 1)))
