"""Keep a class that nobody gave from winning a task on a guess."""

from collections.abc import Sequence

import numpy as np

from .._data._counts import Counts
from .._utils._arrays import row_blocks

_SEEN = 5
_NEAR_TIE = 0.999


def hold_back_unvoted(
    probas: np.ndarray,
    task: np.ndarray,
    worker: np.ndarray,
    label: np.ndarray,
    counts: Sequence[Counts],
) -> None:
    """Lower each such winner, in place, to just under the best class that was given.

    It may stay if `counts` show that one of the task's workers usually means it by
    their answer, as one who swaps two classes does.
    """
    winner = probas.argmax(axis=1)[task]
    is_voted = np.bincount(task, winner == label, len(probas)) > 0
    answers = np.flatnonzero(~is_voted[task])
    is_meant = np.zeros(len(answers), dtype=bool)
    for block in row_blocks(len(answers), probas.shape[1]):
        rows, each = answers[block], np.arange(block.stop - block.start)
        meant = np.zeros((len(rows), probas.shape[1]))
        for part in counts:
            meant += part.look_up(worker[rows], label[rows])
        is_meant[block] = meant[each, winner[rows]] >= meant[each, label[rows]] + _SEEN
    answers = answers[~np.isin(task[answers], task[answers[is_meant]])]

    tasks, place = np.unique(task[answers], return_inverse=True)
    given = np.zeros((len(tasks), probas.shape[1]))
    given[place, label[answers]] = probas[task[answers], label[answers]] + 1e-300
    ceiling = _NEAR_TIE * given.max(axis=1, keepdims=True)
    lowered = np.maximum(given, np.minimum(probas[tasks], ceiling))
    probas[tasks] = lowered / lowered.sum(axis=1, keepdims=True)
