"""Turn --order, --groups and --reference into a `Consensus`."""

from typing import Any

import pandas as pd

from .. import _reading
from .._data._answers import Answers
from .._data._questions import each_question
from .._data._shards import ShardedAnswers
from .._label_models._consensus._estimator import Consensus
from .._label_models._consensus._order import ORDER, find_scale
from .._multi_output import suited
from .._utils._spreadsheets import unguarded
from ._feedback import are_among, named_workers
from ._options import RunOptions


def listed_order(options: RunOptions) -> list[str] | None:
    """Give the words of --order, which may be typed as low,medium,high."""
    if (order := options.order) is None:
        return None
    words = order[0].split(",") if len(order) == 1 else order
    return list(map(_reading.to_text, words))


def read_consensus(
    options: RunOptions, exports: _reading.Exports, questions: dict[str, Answers]
) -> Consensus:
    """Give the label model, once its settings are known to suit the answers."""
    order: Any = listed_order(options) or ["auto"]
    if len(order) == 1:
        words = {"auto": "auto", "numeric": "numeric", "none": None}
        order = words.get(order[0].lower(), order)
    groups = None
    if options.groups is not None:
        workers = exports.rows["worker"].unique()
        groups = _reading.read_groups(options.groups, exports.columns["worker"])
        groups.index = pd.Index(unguarded(groups.index, workers))
        groups = groups[are_among(groups.index, workers, "worker", options.groups)]
    ORDER.check(order=order)
    reference = named_workers(exports, options.reference, "--reference")
    consensus = Consensus(order, groups, sorted(reference) or None)
    # Refuse now, and not after the embedding.
    each_question(
        lambda q: find_scale(
            suited(consensus, q, questions).order, ShardedAnswers.of(questions[q])
        ),
        [q for q, answers in questions.items() if len(answers.classes) > 1],
    )
    return consensus
