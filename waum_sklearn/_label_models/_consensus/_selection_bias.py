"""Test whether the tasks with true labels could be a random sample, rightly labelled.

People often check the tasks that look doubtful, or record only the labels that were
wrong. A correction that was fitted to those would be biased on all the others, and
one that was fitted to labels on the wrong tasks would replace the others by guesses.
"""

import numpy as np
from scipy import stats

from ._groups import WeightedVotes

_N_BINS = 1_000  # of confidence
# The level of the tests is the larger of these, the second over the sample's size: to
# set aside a few labels by mistake costs little.
_LEVEL, _SMALL_SAMPLE_LEVEL = 1e-3, 0.2
_LEAST_SHIFT = 0.05  # in a share or a mean rank; less does no harm, even if significant
# In log likelihood: how much worse than class shares a posterior must be, and how much
# better its correction may be by luck, for true labels to seem shuffled.
_LEAST_LOSS, _LUCKY_GAIN = 2.0, 3.0


def histogram(answers: WeightedVotes, posterior: np.ndarray) -> np.ndarray:
    """Count the answered tasks by label and by bin of confidence."""
    label, number = _bins(posterior)
    size = posterior.shape[1] * _N_BINS
    counts = np.bincount(label * _N_BINS + number, answers.n_effective > 0, size)
    return counts.reshape(-1, _N_BINS)


def find_biased(
    known: WeightedVotes, posterior: np.ndarray, population: np.ndarray
) -> np.ndarray:
    """Mark the tasks with a true label that are no random sample of the `population`.

    An audit is random. Other gold, and the reference workers' tasks, are tested apart.
    """
    is_gold, is_biased = known.votes.is_gold, np.zeros(len(posterior), bool)
    is_plain_gold = is_gold & ~known.votes.is_audited
    for kind in (is_plain_gold, ~is_gold):
        is_biased[kind] = _is_unrepresentative(posterior[kind], population)
    is_biased[is_plain_gold] |= _lists_only_errors(known, posterior, is_plain_gold)
    return is_biased


def _is_unrepresentative(posterior: np.ndarray, population: np.ndarray) -> bool:
    """Compare some tasks with the `histogram` of all, in label and in confidence."""
    if (n := len(posterior)) == 0:
        return False
    level = max(_LEVEL, _SMALL_SAMPLE_LEVEL / n)
    (label, number), shares = _bins(posterior), population / population.sum()
    by_label, by_confidence = shares.sum(axis=1).clip(max=1), shares.sum(axis=0)

    # A binomial test of each label's share, with Bonferroni's correction.
    counts = np.bincount(label, minlength=len(by_label))
    tail = np.minimum(
        stats.binom.cdf(counts, n, by_label), stats.binom.sf(counts - 1, n, by_label)
    )
    is_shifted = np.abs(counts / n - by_label) > _LEAST_SHIFT
    if np.any(is_shifted & (len(tail) * tail < level)):
        return True

    # A z-test of the confidence's mean rank, which is 0 in the population.
    rank = by_confidence.cumsum() - by_confidence / 2 - 0.5
    shift, error = abs(rank[number].mean()), np.sqrt(by_confidence @ rank**2 / n)
    return bool(shift > max(_LEAST_SHIFT, stats.norm.isf(level) * error))


def _lists_only_errors(
    answers: WeightedVotes, posterior: np.ndarray, is_gold: np.ndarray
) -> bool:
    """Tell whether the gold tasks were chosen because their label was wrong.

    Even a useless crowd is right by chance. On such tasks, it is right less often.
    """
    votes, label = answers.votes, posterior.argmax(axis=1)
    # Which label the reviewer saw is unknown, so the votes and the model must agree.
    clear = np.flatnonzero(is_gold)
    for tally in (votes.tally(), votes.tally(answers.weight)):
        is_top = tally == tally.max(axis=1, keepdims=True)
        clear = clear[(is_top[clear].sum(axis=1) == 1) & is_top[clear, label[clear]]]
    if (n := len(clear)) == 0:
        return False
    truth, label = votes.truth[clear], label[clear]
    chance = np.bincount(truth, minlength=votes.n_classes)[label].mean() / n
    n_right = np.sum(truth == label)
    return bool(n_right <= 0.02 * n or stats.binom.cdf(n_right, n, chance) < 0.01)


def seems_shuffled(
    truth: np.ndarray,
    posterior: np.ndarray,
    held_out: np.ndarray,
    population: np.ndarray,
) -> bool:
    """Tell whether `truth` looks like a right crowd's labels, on the wrong tasks."""
    shares, true_shares = population.sum(axis=1) / population.sum(), truth.mean(axis=0)
    # Shuffling keeps the shares. A crowd that overlooks the commonest class does not.
    n, common = len(truth), true_shares.argmax()
    tail = stats.binom.sf(truth[:, common].sum() - 1, n, shares[common])
    if 1 - true_shares[common] < (1 - shares[common]) / 2 and tail < _LEVEL:
        return False

    # A permutation test of the agreement, by its normal approximation.
    centred = posterior - posterior.mean(axis=0)
    variance = np.sum(centred**2 @ true_shares - (centred @ true_shares) ** 2)
    if np.sum(centred * truth) > stats.norm.isf(_LEVEL) * np.sqrt(max(variance, 1e-12)):
        return False

    def score(probas: np.ndarray) -> float:
        return float(np.sum(truth * np.log(probas + 1e-4)))

    is_refuted = score(posterior) < score(shares) - _LEAST_LOSS
    return is_refuted and score(held_out) < score(true_shares) + _LUCKY_GAIN


def _bins(posterior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    number = (posterior.max(axis=1) * _N_BINS).astype(int).clip(max=_N_BINS - 1)
    return posterior.argmax(axis=1), number
