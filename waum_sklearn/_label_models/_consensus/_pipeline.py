"""The stages of `Consensus`: the label model, its correction, then the known labels."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np

from ..._data._answers import Answers
from ..._data._counts import Pairs
from ..._data._shards import ShardedAnswers, Shards, draw_tasks, gather_votes
from ..._data._votes import Votes
from ..._reports._findings import Checks, Findings
from ..._storage._format import stored_as
from ..._utils._arrays import restrict_argmax
from .._base import ENOUGH_CHECKS, Labelling
from .._correction import Correction, Covariates, fit_correction, fit_temperature
from ._fit import fit_consensus
from ._groups import Groups, Roles, WeightedVotes
from ._likelihoods import ConfusionMatrices
from ._model import ConsensusModel
from ._order import Scale
from ._selection_bias import find_biased, histogram, seems_shuffled

_MOST_CHECKS, _MOST_CHECKED_VALUES = 3_000, 10**6  # tasks, and tasks x classes
# The prior on how often reference workers agree, and the tasks that it counts for.
_REFERENCE_AGREEMENT, _REFERENCE_PSEUDO_TASKS = 0.85, 10
# Tempered posteriors would make every worker look worse than they are.
_SHARPNESS = 3.0
_FEWEST_TO_DOUBT = 20  # fewer true labels cannot tell wrong ids from a biased crowd
_SHUFFLED = (
    "The answers predict the true labels no better than chance. Check that each true "
    "label has its task's id, and not a row number: wrong ids spoil the whole fit. If "
    "they are right, the answers say little, or it takes more true labels to read them."
)


@stored_as("label_pipeline")
@dataclass(frozen=True, eq=False)
class CorrectedModel:
    """All that `Consensus` has learned, as a `LabelModel`."""

    groups: Groups
    scale: Scale | None
    model: ConsensusModel
    found: Findings
    correction: Correction | None = None
    reference_odds: float = 1.0  # by which a reference answer favours its class
    observed: ConfusionMatrices | None = None  # against the final labels

    def predict(
        self, answers: Answers, worker: np.ndarray, proba: np.ndarray | None = None
    ) -> np.ndarray:
        """Give the posteriors of new answers."""
        weighted = WeightedVotes(answers.votes, self.groups.roles(answers.workers))
        posterior = self.model.posterior(weighted, worker, proba)
        return self.corrected(weighted, worker, posterior, proba)

    def corrected(
        self,
        answers: WeightedVotes,
        worker: np.ndarray,
        posterior: np.ndarray,
        proba: np.ndarray | None,
    ) -> np.ndarray:
        """Apply the correction, the reference workers and the gold, in that order."""
        probas = posterior.copy()
        if self.correction:
            rows = answers.n_effective > 0
            votes, lift = answers.votes, self.lift(proba)
            inputs = Covariates(votes, answers.weight, worker, posterior, lift)
            probas[rows] = self.correction.apply(inputs)[rows]
        return answers.votes.fix_gold(self.follow_reference(probas, answers))

    def lift(self, proba: np.ndarray | None) -> np.ndarray | None:
        """Give a model's probabilities over their mean, unless they are ignored."""
        features = self.model.features
        return proba / features.mean_proba if features and proba is not None else None

    def follow_reference(
        self, probas: np.ndarray, answers: WeightedVotes
    ) -> np.ndarray:
        """Let the reference workers decide, in place. The others only break ties."""
        if not answers.roles.is_reference.any():
            return probas
        tally, verdict = _reference_verdict(answers, self.scale)
        probas *= self.reference_odds ** (tally - tally.max(axis=1, keepdims=True))
        probas /= probas.sum(axis=1, keepdims=True)
        return restrict_argmax(probas, verdict)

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
        """The exponent on a model's probabilities; 0 if they are ignored."""
        return self.model.features.weight if self.model.features else 0.0


@dataclass(frozen=True, eq=False)
class ConsensusMethod:
    """The `LabelMethod` of `Consensus`."""

    groups: Groups
    scale: Scale | None

    def fit(
        self, answers: ShardedAnswers, proba: Shards | None = None, correct: bool = True
    ) -> Labelling:
        """Label the `answers`. Unless `correct`, a true label only fixes its task."""
        votes, workers, scale = answers.votes(), answers.meta.workers, self.scale
        roles, everyone = self.groups.roles(workers), np.arange(len(workers))
        weighted = votes.map(WeightedVotes, roles)
        levels = scale.rating_levels if scale else None
        fit = fit_consensus(weighted, roles, levels, proba)
        features = fit.model.features
        findings = Findings(
            self.groups.of(workers.to_flat_index()),
            scale.values if scale else None,
            fit.warnings,
            sharpness=_SHARPNESS,
            checks_lone_answers=bool(features and features.may_overrule),
        )
        model, checks = CorrectedModel(self.groups, scale, fit.model, findings), None
        if roles.is_reference.any():
            model = replace(model, reference_odds=_reference_odds(votes, roles))
        if correct:
            model, checks = _with_correction(
                model, weighted, roles, fit.posteriors, proba
            )
        probas = weighted.map(model.corrected, everyone, fit.posteriors, proba)
        counts = weighted.total(_count, probas, model.found)
        model = replace(model, observed=ConfusionMatrices(counts, 1.0))
        return Labelling(model, probas, fit.n_iter, checks)

    def targets(self, votes: Votes, fit: Labelling) -> np.ndarray:
        """Sharpen the posteriors: networks learn less from tempered ones."""
        assert isinstance(fit.model, CorrectedModel)
        return fit.model.found.sharpened(fit.probas.collect()[0])

    def gains_from_rounds(self, fit: Labelling) -> bool:
        """Say no if the features cannot overrule the answers, and so change little."""
        assert isinstance(fit.model, CorrectedModel)
        return fit.model.found.checks_lone_answers


def _count(answers: WeightedVotes, probas: np.ndarray, findings: Findings) -> Any:
    """Count all the answers by the final labels, the reference workers' too."""
    pairs = Pairs(answers.votes) if answers.roles.is_reference.any() else answers.pairs
    return pairs.counts(findings.sharpened(probas))


def _reference_verdict(
    answers: WeightedVotes, scale: Scale | None
) -> tuple[np.ndarray, np.ndarray]:
    """Tally the reference answers, and mark their majority or their median."""
    tally = answers.votes.tally(answers.roles.is_reference[answers.votes.worker])
    if scale is None:
        return tally, (tally == tally.max(axis=1, keepdims=True)) & (tally > 0)
    is_below = scale.levels[:, None] < scale.levels
    most = np.maximum(tally @ is_below, tally @ is_below.T)
    return tally, (2 * most <= tally.sum(axis=1, keepdims=True)) & (tally > 0)


def _reference_odds(votes: Shards, roles: Roles) -> float:
    """Give the likelihood ratio of a reference answer, from how often those agree."""
    only_them = replace(roles, is_reference=~roles.is_reference)
    weighted = votes.map(WeightedVotes, only_them)
    n_tasks, total, _, by_class = weighted.total(WeightedVotes.agreement)
    total += _REFERENCE_PSEUDO_TASKS * _REFERENCE_AGREEMENT
    agreement, n_classes = total / (n_tasks + _REFERENCE_PSEUDO_TASKS), len(by_class)
    skill = np.sqrt(max((agreement * n_classes - 1) / (n_classes - 1), 0.04))
    return float(1 + n_classes * skill / (1 - skill))


def _with_correction(
    model: CorrectedModel,
    weighted: Shards,
    roles: Roles,
    posteriors: Shards,
    proba: Shards | None,
) -> tuple[CorrectedModel, Checks | None]:
    """Fit the correction on the tasks whose truth is known, if there are any."""
    votes = weighted.map(attrgetter("votes"))
    most = min(_MOST_CHECKS, _MOST_CHECKED_VALUES // len(model.model.class_shares))
    audited = draw_tasks(votes.map(lambda one: one.is_audited & (one.n_answers > 0)))
    tasks = np.union1d(draw_tasks(weighted.map(_is_known), most), audited)
    if len(tasks) == 0:
        return model, None
    known = WeightedVotes(gather_votes(votes, tasks), roles)
    posterior, everyone = posteriors.rows(tasks), np.arange(len(roles.group))
    lift = model.lift(None if proba is None else proba.rows(tasks))
    _, verdict = _reference_verdict(known, model.scale)
    truth, is_gold = known.votes.fix_gold(verdict.astype(float)), known.votes.is_gold
    truth /= truth.sum(axis=1, keepdims=True)
    population = weighted.total(histogram, posteriors)
    is_biased = find_biased(known, posterior, population)

    findings, correction, held_out = model.found, None, posterior.copy()
    if len(random := np.flatnonzero(~is_biased)):
        inputs = Covariates(known.votes, known.weight, everyone, posterior, lift)
        levels = model.scale.rating_levels if model.scale else None
        sample = inputs.of_tasks(random)
        correction, by_folds = fit_correction(sample, truth[random], levels)
        warnings = findings.warnings if len(random) < ENOUGH_CHECKS else ()
        # Reference answers are rows of the table, and cannot be on other tasks.
        if is_gold[random].any() and seems_shuffled(
            truth[random], sample.posterior, by_folds, population
        ):
            warnings += (_SHUFFLED,)
            # Wrong ids and a useless crowd fit equally well, so its labels stay.
            if len(random) >= _FEWEST_TO_DOUBT:
                correction = fit_temperature(sample, truth[random])
                by_folds = correction.apply(sample)
        held_out = correction.apply(inputs)
        held_out[random] = by_folds
        findings = replace(
            findings, warnings=warnings, sharpness=1.0, checks_lone_answers=True
        )
    held_out[is_gold] = model.follow_reference(held_out.copy(), known)[is_gold]

    # Biased gold measures nothing either. The reference workers' tasks still do, since
    # nobody chose them by what those workers would answer.
    kept, checks = np.flatnonzero(~(is_biased & is_gold)), None
    if len(kept):
        before, after = posterior[kept], held_out[kept]
        checks = Checks(
            tasks[kept],
            known.votes.of_tasks(kept),
            truth[kept],
            roles.is_reference,
            first_label=before.argmax(axis=1),
            first_confidence=before.max(axis=1),
            label=after.argmax(axis=1),
            beliefs=after,
        )
    findings = replace(findings, is_gold_chosen=len(kept) < len(tasks))
    return replace(model, correction=correction, found=findings), checks


def _is_known(answers: WeightedVotes) -> np.ndarray:
    """Mark the tasks that have both a true label and answers to compare with it."""
    votes = answers.votes
    has_reference = votes.sum_by_task(answers.roles.is_reference[votes.worker]) > 0
    return (votes.is_gold | has_reference) & (answers.n_effective > 0)
