"""Notice an audit that was made before some of the tasks arrived."""

import numpy as np
import pandas as pd

from .._pages._review_page import audit_reach

_SMALL_SHARE = 0.05  # of the tasks, about as much as an interval leaves open anyway
_UNLIKELY = 0.001


def describe_gaps(
    audited: pd.Index, tasks: pd.Index, exported: pd.Index, earlier: pd.Series | None
) -> str | None:
    """Say which `tasks` the audit has missed. `exported` is in order of arrival."""
    # review.html takes the tasks in a fixed order, into which new ones slot.
    if n_passed := len(audit_reach(tasks, audited)):
        if (n_gaps := n_passed - len(audited)) <= _SMALL_SHARE * n_passed:
            return None
        return (
            f"The audit lacks {n_gaps:,} of the first {n_passed:,} tasks in the random "
            "order: they arrived after it, or were skipped. So it says nothing about "
            f"some {n_gaps / n_passed:.0%} of the tasks, and its intervals may not "
            "hold for the whole. Those tasks come first in the Audit queue of "
            "review.html."
        )
    known = tasks if earlier is None else earlier.index
    last = np.flatnonzero(exported.isin(audited)).max(initial=-1)
    for late, which in [
        (tasks[~tasks.isin(known)], "that are new since the earlier results"),
        (exported[last + 1 :], "at the end of the export"),
    ]:
        share = len(late) / len(tasks)
        is_missed = share > _SMALL_SHARE and not late.isin(audited).any()
        if is_missed and (1 - share) ** len(audited) < _UNLIKELY:
            return (
                f"The audit has none of the {len(late):,} tasks {which}. It says "
                "nothing about them, and its intervals may not hold for the whole. "
                "Audit the same share of them as of the others."
            )
    return None
