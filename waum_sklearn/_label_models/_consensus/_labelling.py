"""From answers to labels: the label model, its correction, then what is known."""

from dataclasses import dataclass, replace
from operator import getitem

import numpy as np
from scipy import stats

from ..._data._answers import Answers
from ..._data._shards import ShardedAnswers, Shards, draw_tasks, gather_votes
from ..._data._votes import Votes
from ..._reports._diagnostics import Checks
from ..._reports._summary import Findings
from ..._storage._format import stored_as
from .._correction import Correction, Seen, fit_correction
from .._em import Labelling
from ._fit import fit_consensus
from ._groups import Groups, Roles, WeightedVotes
from ._likelihoods import ConfusionMatrices
from ._model import ConsensusModel, keep_among
from ._order import Scale

_MOST_CHECKS, _MOST_CHECKED_VALUES = 3_000, 10**6  # tasks, and tasks x classes
_ENOUGH_CHECKS = 30
_N_BINS = 1_000  # of confidence
# The chance of taking random gold for chosen: the first, or for a few labels, which are
# worth little, the second over their number.
_FALSE_ALARMS = (1e-3, 0.2)
_LEAST_SHIFT = 0.05  # of a share: less does no harm, however sure it is
# A reference worker is taken to agree with the others this often, for so many answers.
_REFERENCE_AGREEMENT, _REFERENCE_PSEUDO_ANSWERS = 0.85, 10
# Hedged posteriors would make every worker look worse than they are.
_SHARPNESS = 3.0


@stored_as("label_pipeline")
@dataclass(frozen=True, eq=False)
class Pipeline:
    """All that `Consensus` has learned, as a `LabelModel`. It holds no answer."""

    groups: Groups
    scale: Scale | None
    model: ConsensusModel
    found: Findings
    correction: Correction | None = None
    reference_odds: float = 1.0  # by which a reference answer favours its class
    observed: ConfusionMatrices | None = None  # against the final labels

    def predict(
        self,
        answers: Answers,
        fitted_worker: np.ndarray,
        proba: np.ndarray | None = None,
    ) -> np.ndarray:
        """Give the posteriors of new answers."""
        weighted = WeightedVotes(answers.votes, self.groups.roles(answers.workers))
        posterior = self.model.posterior(weighted, fitted_worker, proba)
        return _corrected(weighted, posterior, proba, self, fitted_worker)

    def confusion(self, worker: int) -> np.ndarray:
        """Give one worker's matrix, true x given."""
        assert self.observed is not None
        labels = np.arange(len(self.model.class_shares))
        return self.observed.likelihood(np.full_like(labels, worker), labels).T

    def findings(self) -> Findings:
        """Give what the reports show beside the posteriors."""
        return self.found

    @property
    def feature_weight(self) -> float:
        """The exponent on a model's probabilities; 0 if they are not heard."""
        return self.model.features.weight if self.model.features else 0.0


@dataclass(frozen=True, eq=False)
class Settings:
    """The `LabelMethod` of `Consensus`."""

    groups: Groups
    scale: Scale | None

    def fit(
        self, answers: ShardedAnswers, proba: Shards | None = None, correct: bool = True
    ) -> Labelling:
        """Label the `answers`. Unless `correct`, truth only fixes its own tasks."""
        votes, workers, scale = answers.votes(), answers.roster.workers, self.scale
        roles, everyone = self.groups.roles(workers), np.arange(len(workers))
        weighted = votes.map(WeightedVotes, roles)
        fit = fit_consensus(
            weighted, roles, scale.rating_levels if scale else None, proba
        )
        features = fit.model.features
        proba = proba if features else None
        found = Findings(
            self.groups.of(workers.to_flat_index()),
            scale.values if scale else None,
            fit.warnings,
            sharpness=_SHARPNESS,
            checks_lone_answers=bool(features and features.may_overrule),
        )
        model, checks = Pipeline(self.groups, scale, fit.model, found), None
        if roles.is_reference.any():
            model = replace(model, reference_odds=_reference_odds(votes, roles))
        if correct:
            model, checks = _learn(model, weighted, roles, fit.probas, proba)
        probas = weighted.map(_corrected, fit.probas, proba, model, everyone)
        counts = weighted.total(_count, probas, model.found)
        model = replace(model, observed=ConfusionMatrices(counts, 1.0))
        return Labelling(model, probas, checks, fit.n_iter)

    def targets(self, votes: Votes, fit: Labelling) -> np.ndarray:
        """Sharpen the posteriors: networks learn less from labels that are hedged."""
        return fit.model.findings().sharpened(fit.probas.collect()[0])

    def gains_from_rounds(self, fit: Labelling) -> bool:
        """Say no if the labels stay the answers, since the networks would too."""
        return fit.model.findings().checks_lone_answers


def _count(weighted: WeightedVotes, probas: np.ndarray, found: Findings) -> object:
    pairs = weighted.all_pairs()
    return pairs.counts(found.sharpened(probas))


def _corrected(
    weighted: WeightedVotes,
    posterior: np.ndarray,
    proba: np.ndarray | None,
    model: Pipeline,
    worker: np.ndarray,
) -> np.ndarray:
    """Apply the correction, the reference workers and the gold, in that order."""
    probas = posterior.copy()
    if model.correction:
        rows = weighted.n_effective > 0
        seen = _seen(weighted, posterior, proba, model, worker)
        probas[rows] = model.correction.apply(seen)[rows]
    _follow_reference(probas, weighted, model)
    return weighted.votes.fix_gold(probas)


def _seen(
    weighted: WeightedVotes,
    posterior: np.ndarray,
    proba: np.ndarray | None,
    model: Pipeline,
    worker: np.ndarray,
) -> Seen:
    features = model.model.features
    lift = None if features is None or proba is None else proba / features.mean_proba
    return Seen(weighted.votes, weighted.weight, worker, posterior, lift)


def _standard(weighted: WeightedVotes, scale: Scale | None) -> tuple[np.ndarray, ...]:
    """Tally the reference answers, and mark their majority or their median."""
    tally = weighted.votes.tally(weighted.roles.is_reference[weighted.votes.worker])
    if scale is None:
        return tally, (tally == tally.max(axis=1, keepdims=True)) & (tally > 0)
    is_below = scale.levels[:, None] < scale.levels
    most = np.maximum(tally @ is_below, tally @ is_below.T)
    return tally, (2 * most <= tally.sum(axis=1, keepdims=True)) & (tally > 0)


def _follow_reference(
    probas: np.ndarray, weighted: WeightedVotes, model: Pipeline
) -> None:
    """Give the reference's verdict, in place. The others only break its ties."""
    if weighted.roles.is_reference.any():
        tally, verdict = _standard(weighted, model.scale)
        probas *= model.reference_odds ** (tally - tally.max(axis=1, keepdims=True))
        probas /= probas.sum(axis=1, keepdims=True)
        keep_among(probas, verdict)


def _reference_odds(votes: Shards, roles: Roles) -> float:
    """Measure the reference workers by how often they agree with each other."""
    only_them = votes.map(
        WeightedVotes, replace(roles, is_reference=~roles.is_reference)
    )
    (n_tasks, total, _), by_class = only_them.total(WeightedVotes.agreement)
    total += _REFERENCE_PSEUDO_ANSWERS * _REFERENCE_AGREEMENT
    agreement, n_classes = total / (n_tasks + _REFERENCE_PSEUDO_ANSWERS), len(by_class)
    skill = np.sqrt(max((agreement * n_classes - 1) / (n_classes - 1), 0.04))
    return float(1 + n_classes * skill / (1 - skill))


def _learn(
    model: Pipeline,
    weighted: Shards,
    roles: Roles,
    posteriors: Shards,
    proba: Shards | None,
) -> tuple[Pipeline, Checks | None]:
    """Fit the correction on the tasks whose truth is known, if there are any."""
    votes, is_known = weighted.map(lambda one: one.votes), weighted.map(_is_known)
    most = min(_MOST_CHECKS, _MOST_CHECKED_VALUES // len(model.model.class_shares))
    tasks = votes.map(_with_audited, draw_tasks(is_known, most))
    if tasks.total(len) == 0:
        return model, None
    places = np.concatenate(tasks.gather(np.add, is_known.offsets(len)))
    known = WeightedVotes(gather_votes(votes, tasks), roles)
    posterior = np.concatenate(posteriors.gather(getitem, tasks))
    rows = None if proba is None else np.concatenate(proba.gather(getitem, tasks))

    truth = known.votes.fix_gold(_standard(known, model.scale)[1].astype(float))
    truth /= truth.sum(axis=1, keepdims=True)
    is_gold, is_chosen = known.votes.is_gold, np.zeros(len(places), bool)
    gold = is_gold & ~known.votes.is_audited
    histogram = weighted.total(_histogram, posteriors)
    for kind in (gold, ~is_gold):
        is_chosen[kind] = _stand_out(posterior[kind], histogram)
    is_chosen[gold] |= _are_corrections(known, posterior, gold)

    # Chosen tasks would teach the chooser's habits, and not the crowd's.
    correction, held_out = None, posterior.copy()
    if len(random := np.flatnonzero(~is_chosen)):
        seen = _seen(known, posterior, rows, model, np.arange(len(roles.group)))
        levels = model.scale.rating_levels if model.scale else None
        correction, by_folds = fit_correction(
            seen.of_tasks(random), truth[random], levels
        )
        held_out = correction.apply(seen)
        held_out[random] = by_folds
    with_reference = held_out.copy()
    _follow_reference(with_reference, known, model)
    held_out[is_gold] = with_reference[is_gold]

    # Nor does chosen gold measure. But nobody can choose by what a reference will say.
    kept = np.flatnonzero(~(is_chosen & gold))
    found, checks = replace(model.found, is_gold_chosen=len(kept) < len(places)), None
    if len(kept):
        first, held_out = posterior[kept], held_out[kept]
        checks = Checks(
            places[kept],
            known.votes.of_tasks(kept),
            truth[kept],
            roles.is_reference,
            first.argmax(axis=1),
            first.max(axis=1),
            held_out.argmax(axis=1),
            held_out,
        )
    if correction:
        found = replace(found, sharpness=1.0, checks_lone_answers=True)
    if len(random) >= _ENOUGH_CHECKS:  # truth is the cure that the warnings name
        found = replace(found, warnings=())
    return replace(model, correction=correction, found=found), checks


def _is_known(weighted: WeightedVotes) -> np.ndarray:
    votes = weighted.votes
    has_reference = votes.sum_by_task(weighted.roles.is_reference[votes.worker]) > 0
    return (votes.is_gold | has_reference) & (weighted.n_effective > 0)


def _with_audited(votes: Votes, tasks: np.ndarray) -> np.ndarray:
    return np.union1d(tasks, np.flatnonzero(votes.is_audited & (votes.n_answers > 0)))


def _are_corrections(
    known: WeightedVotes, posterior: np.ndarray, gold: np.ndarray
) -> bool:
    """Tell whether the `gold` tasks were chosen because their label was wrong.

    A crowd can be useless, but then it is right by chance. Such gold says that it is
    never right, or less often than by chance.
    """
    votes, label = known.votes, posterior.argmax(axis=1)
    # Which labels the reviewer saw is unknown, but on these tasks all methods agree.
    clear = np.flatnonzero(gold)
    for tally in (votes.tally(), votes.tally(known.weight)):
        is_top = tally == tally.max(axis=1, keepdims=True)
        clear = clear[(is_top[clear].sum(axis=1) == 1) & is_top[clear, label[clear]]]
    if votes.gold is None or (n := len(clear)) == 0:
        return False
    truth, label = votes.gold[clear], label[clear]
    chance = np.bincount(truth, minlength=votes.n_classes)[label].mean() / n
    n_right = np.sum(truth == label)
    return bool(n_right <= 0.02 * n or stats.binom.cdf(n_right, n, chance) < 0.01)


def _bins(posterior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    number = (posterior.max(axis=1) * _N_BINS).astype(int).clip(max=_N_BINS - 1)
    return posterior.argmax(axis=1), number


def _histogram(weighted: WeightedVotes, posterior: np.ndarray) -> np.ndarray:
    """Count the answered tasks by label and confidence."""
    label, number = _bins(posterior)
    size = posterior.shape[1] * _N_BINS
    counts = np.bincount(label * _N_BINS + number, weighted.n_effective > 0, size)
    return counts.reshape(-1, _N_BINS)


def _stand_out(posterior: np.ndarray, histogram: np.ndarray) -> bool:
    """Tell whether some tasks differ from a random sample, in label or confidence."""
    if (n := len(posterior)) == 0:
        return False
    unlikely = max(_FALSE_ALARMS[0], _FALSE_ALARMS[1] / n)
    (label, number), shares = _bins(posterior), histogram / histogram.sum()
    by_label, by_confidence = shares.sum(axis=1).clip(max=1), shares.sum(axis=0)
    counts = np.bincount(label, minlength=len(by_label))
    tail = np.minimum(
        stats.binom.cdf(counts, n, by_label), stats.binom.sf(counts - 1, n, by_label)
    )
    if np.any(
        (len(tail) * tail < unlikely) & (np.abs(counts / n - by_label) > _LEAST_SHIFT)
    ):
        return True
    rank = by_confidence.cumsum() - by_confidence / 2 - 0.5  # 0 on average
    shift, error = abs(rank[number].mean()), np.sqrt(by_confidence @ rank**2 / n)
    return bool(shift > max(_LEAST_SHIFT, stats.norm.isf(unlikely) * error))
