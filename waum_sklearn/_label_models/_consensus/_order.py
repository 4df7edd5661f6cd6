"""Place the classes on a scale: the user's, or one that the answers show."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from ..._data._answers import find_classes
from ..._data._shards import ShardedAnswers
from ..._data._votes import Votes
from ..._storage._format import stored_as
from ..._utils._messages import cure, some
from ..._utils._parameters import Rule

MAX_LEVELS = 256  # the time of a fit grows with their square
_MOST_BINS = 11  # in which to look for an order


@stored_as("scale")
@dataclass(frozen=True, eq=False)
class Scale:
    """Where each class lies."""

    levels: np.ndarray  # in steps of about 1
    values: np.ndarray  # the class as a number, or else its rank

    @property
    def rating_levels(self) -> np.ndarray | None:
        """The levels, unless two classes leave nothing for an order to add."""
        return self.levels if len(self.levels) > 2 else None

    def in_order(self, classes: np.ndarray) -> list[Any]:
        """List the `classes` from low to high."""
        return classes[np.argsort(self.levels)].tolist()


def find_scale(order: Any, answers: ShardedAnswers) -> Scale | None:
    """Read the parameter `order`. None if the classes have no order."""
    classes = answers.meta.classes
    if isinstance(order, str) and order == "auto":
        order = answers.meta.order or ("numeric" if _are_ratings(answers) else None)
    if order is None:
        return None
    if len(classes) > MAX_LEVELS:
        raise ValueError(
            f"The ratings take {len(classes):,} values, and the limit for ordered "
            f"classes is {MAX_LEVELS}. Round them to a coarser scale."
        )
    if isinstance(order, str):
        values = _as_numbers(classes)
        if (invalid := ~np.isfinite(values) | pd.Index(values).duplicated(False)).any():
            raise ValueError(
                f"The classes {some(classes[invalid])} are not distinct numbers, "
                + cure(
                    "which {} needs. Correct or drop these answers, or list the "
                    "classes from low to high in {order}.",
                    order="numeric",
                )
            )
        return Scale(values / np.median(np.diff(np.sort(values))), values)
    order = np.array(list(order), dtype=object)
    rank = find_classes(classes, order)
    if (absent := rank < 0).any():
        raise ValueError(
            f"The classes {some(classes[absent])} are not in the order {some(order)}. "
            + cure(
                "Add them to {order}, spelled and typed as in the answers, or drop "
                "these answers."
            )
        )
    values = _as_numbers(order)
    is_rising = (np.diff(values) > 0).all()
    return Scale(rank.astype(float), values[rank] if is_rising else rank)


def _are_ratings(answers: ShardedAnswers) -> bool:
    """Tell ratings from numbers that are only the codes of classes."""
    values = _as_numbers(answers.meta.classes)
    is_scale = np.isfinite(values).all() and len(np.unique(values)) == len(values)
    if not is_scale or not 3 <= len(values) <= MAX_LEVELS:
        return False
    if ((values % 0.5 == 0).all() and (values % 1).any()) or np.ptp(values) <= 1:
        return True  # half points, or numbers in a range of 1, are no codes
    rank, votes = values.argsort().argsort(), answers.votes()
    if len(values) > _MOST_BINS:
        sizes = votes.total(lambda one: np.bincount(rank[one.label], None, len(rank)))
        middles = (sizes.cumsum() - sizes / 2) / sizes.sum() * (_MOST_BINS - 1)
        rank = np.unique(middles.astype(int), return_inverse=True)[1][rank]
    if rank.max() + 1 < 4:  # three classes fit some order by chance
        return False
    return _confuses_neighbours(votes.total(_coincidences, rank))


def _confuses_neighbours(observed: np.ndarray) -> bool:
    """Test that, at each cut, the two neighbours are confused more than other pairs."""
    n_bins, margins = len(observed), observed.sum(axis=1)
    by_chance = np.outer(margins, margins) / max(observed.sum(), 1)
    near, near_by_chance = observed.diagonal(1), by_chance.diagonal(1)
    far, far_by_chance = (
        [table[:cut, cut:].sum() for cut in range(1, n_bins)] - table.diagonal(1)
        for table in (observed, by_chance)
    )
    expected = near_by_chance * (far + 1) / (far_by_chance + 1)
    lift = near.sum() / (expected.sum() + 1)
    if lift < 1.25 or (near - expected).sum() < 3 * np.sqrt((near + expected).sum()):
        return False
    # Codes may form a ring, whose ends are confused as neighbours are.
    as_far = by_chance[0, -1] * (far.sum() + 1) / (far_by_chance.sum() + 1)
    if observed[0, -1] > 1 + as_far * max(1, lift / 1.8):
        return False
    # Or they come in similar pairs, between which nothing is confused.
    return bool(np.min((near + 2 * np.sqrt(near) + 1) / (expected + 1)) > lift**0.25)


def _coincidences(votes: Votes, rank: np.ndarray) -> np.ndarray:
    """Count the pairs of answers to one task. Each answer's pairs add up to 1."""
    n_others = votes.n_answers[:, None] - 1
    ranked = replace(votes, label=rank[votes.label], n_classes=rank.max() + 1)
    tally = ranked.tally() * (n_others > 0)
    shares = tally / n_others.clip(min=1)
    return tally.T @ shares - np.diag(shares.sum(axis=0))


def _is_order(order: Any) -> bool:
    """Tell whether `order` is "auto", "numeric", or a sequence without repeats."""
    if isinstance(order, str):
        return order in ("auto", "numeric")
    is_sequence = is_list_like(order, allow_sets=False) and hasattr(order, "__len__")
    return is_sequence and not isinstance(order, Mapping) and pd.Index(order).is_unique


def _as_numbers(classes: np.ndarray) -> np.ndarray:
    return pd.to_numeric(classes, errors="coerce").astype(float)


ORDER = Rule(_is_order, "'auto', 'numeric', a list of distinct classes").or_none()
