"""How good the labels are, for the top of the report and the command's summary."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from .._data._questions import merge_warnings
from .._reports._layout import short_names
from .._reports._summary import FitSummary
from ..metrics._agreement import UndefinedAgreementError, agreement
from ..metrics._audit import Audit
from ..metrics._intervals import Estimate

_N_CLASSES_SAID = 5
_N_QUESTIONS_SAID = 30
_UNMEASURED = (
    "Confidence is the model's own estimate, and can be far off. To measure the "
    "accuracy, label about 100 tasks in the Audit queue of review.html, then run again "
    "with its download as --audit."
)


@dataclass(frozen=True, eq=False)
class Quality:
    """The workers' agreement, and what an audit shows. Intervals are at 90%."""

    level: str
    agreement: Estimate | None
    mean_confidence: float
    warnings: list[str]  # why a figure is absent, or may mislead
    n_audited: int = 0
    accuracy: Estimate | None = None
    shares: pd.DataFrame | None = None  # largest first

    @classmethod
    def measure(cls, summary: FitSummary, audit: pd.Series | None = None) -> Self:
        """Measure a fit, by a separate `audit` or else by its own."""
        answers, votes, scale = summary.answers, summary.answers.votes, summary.scale
        level = "nominal" if scale is None else "ordinal"
        numbers = pd.to_numeric(answers.classes, errors="coerce")
        if summary.ratings is not None and np.array_equal(summary.ratings, numbers):
            level = "interval"
        try:
            workers = answers.workers.to_flat_index()
            alpha, warnings = agreement(votes, workers, scale, level), []
        except UndefinedAgreementError as error:
            alpha, warnings = None, [str(error)]
        if audit is None and not (votes.is_audited & (votes.n_answers > 0)).any():
            return cls(level, alpha, summary.confidence.mean(), warnings)
        known = Audit.of(summary, audit)
        return cls(
            level,
            alpha,
            summary.confidence[known.is_covered].mean(),
            [*warnings, *known.warnings()],
            int(known.is_sampled.sum()),
            known.label_accuracy(),
            known.class_shares().sort_values("value", ascending=False, kind="stable"),
        )

    def sentences(self) -> Iterator[str]:
        """Say it all in a few lines, for someone who uses the command."""
        if self.agreement:
            value, low, high = (f"{figure:z.2f}" for figure in self.agreement)
            yield (
                f"The workers' agreement is {value} (Krippendorff's alpha, "
                f"{self.level}; 90% interval {low} to {high})."
            )
        if self.accuracy is None or self.shares is None:
            yield from self.warnings
            yield _UNMEASURED
            return
        yield (
            f"By an audit of {self.n_audited:,} task{'s' * (self.n_audited != 1)}, the "
            f"labels' accuracy is {_with_interval(self.accuracy)}."
        )
        names = short_names(self.shares.index, 40)
        said = ", ".join(
            f"{names[name]!r} {tenths(value)} ({tenths(low)} to {tenths(high)})"
            for name, value, low, high in self.shares[:_N_CLASSES_SAID].itertuples()
        )
        n_more = len(self.shares) - _N_CLASSES_SAID
        more = f", and {n_more:,} more" if n_more > 0 else ""
        yield f"Class shares, with 90% intervals: {said}{more}."
        yield from self.warnings


def describe_questions(qualities: dict[str, Quality]) -> Iterator[str]:
    """Give a line per question, for someone who uses the command."""
    yield "The workers' agreement (Krippendorff's alpha), and the labels' accuracy:"
    names = short_names(list(qualities)[:_N_QUESTIONS_SAID], 40)
    width = max(map(len, names.values()))
    for question, name in names.items():
        quality = qualities[question]
        accuracy = quality.accuracy and _with_interval(quality.accuracy)
        alpha = f"{quality.agreement.value:z.2f}" if quality.agreement else "-"
        yield f"  {name:{width}}  {alpha:>5}  {accuracy or 'not measured'}"
    if len(qualities) > len(names):
        yield f"  and {len(qualities) - len(names):,} more, in report.html"
    yield from merge_warnings(
        (q, x) for q, one in qualities.items() for x in one.warnings
    )
    if not any(quality.accuracy for quality in qualities.values()):
        yield _UNMEASURED


def tenths(share: float) -> str:
    """Give a share to a tenth of a percent, but never as none or all if neither."""
    return f"{np.clip(share, 0.001, 0.999) if 0 < share < 1 else share:.1%}"


def _with_interval(accuracy: Estimate) -> str:
    return "{} (90% interval {} to {})".format(*map(tenths, accuracy))
