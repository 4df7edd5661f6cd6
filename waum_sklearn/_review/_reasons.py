"""Why each flagged worker should be checked, for the report and the workers' table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._data._answers import Answers
from ._selection import flag_workers

_EXCESS_SHARE = 0.3  # of one class, over the crowd's, that makes it a habit


def with_reasons(
    answers: Answers, workers: pd.DataFrame, spell: Callable[[Any], str] = str
) -> pd.DataFrame:
    """Add to a worker report whom to check, and the `reason` for each of them.

    `spell` writes a class into a reason.
    """
    votes, workers = answers.votes, flag_workers(workers)
    flagged = workers.query("to_check")
    given = sparse.csr_array(
        (np.ones(len(votes)), (votes.worker, votes.label)),
        (votes.n_workers, votes.n_classes),
    )
    usual = given.sum(axis=0) / len(votes)
    given = given[answers.workers.to_flat_index().get_indexer(flagged.index)]
    reasons = []
    for position, worker in enumerate(flagged.itertuples()):
        shares = given[[position]].toarray()[0] / worker.n_answers
        top = shares.argmax()
        if shares[top] - usual[top] > _EXCESS_SHARE:
            reason = (
                f"Gives {spell(answers.classes[top])} in {shares[top]:.0%} of answers "
                f"(crowd: {usual[top]:.0%})"
            )
        elif worker.is_spam:
            reason = "Answers say little about the class"
        elif pd.isna(worker.confused_class):
            reason = "Clearly less accurate than the crowd"
        else:
            true, given_as = spell(worker.confused_class), spell(worker.confused_with)
            reason = f"Most often mistakes {true} for {given_as}"
        reasons.append(reason)
    return workers.assign(reason=pd.Series(reasons, flagged.index, dtype=object))
