"""Workers by accuracy and number of answers."""

from typing import TYPE_CHECKING, Self

import pandas as pd

from .._reports import _layout, _selection
from .._reports._summary import ReportsMixin, summarize
from .._utils._parameters import is_count, require
from ._style import ALERT, INK, MAIN, VERBATIM, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class WorkerAccuracyDisplay:
    """Each worker's estimated accuracy against their number of answers.

    Create it with `from_estimator`. The workers to check are highlighted, with
    the 90% interval of their accuracy: those clearly below the crowd, and those
    whose answers say little about the class.

    Parameters
    ----------
    workers : DataFrame
        The result of an estimator's `worker_report`.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes with the plot.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from waum_sklearn import DawidSkene
    >>> from waum_sklearn.datasets import make_crowd
    >>> from waum_sklearn.plotting import WorkerAccuracyDisplay
    >>> answers = make_crowd(["ant", "bee", "cat"] * 100, random_state=0)
    >>> display = WorkerAccuracyDisplay.from_estimator(DawidSkene().fit(answers))
    >>> len(display.workers)
    20
    """

    def __init__(self, workers: pd.DataFrame) -> None:
        self.workers = workers

    @classmethod
    def from_estimator(
        cls,
        estimator: ReportsMixin,
        *,
        max_names: int = 3,
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot an estimator's workers.

        Parameters
        ----------
        estimator : WAUMAggregator, Consensus or DawidSkene
            A fitted estimator.
        max_names : int, default=3
            How many of the workers to check have their id written by their dot.
            Those who add the most wrong answers come first.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        WorkerAccuracyDisplay
            The display, which holds the plotted values.
        """
        return cls(summarize(estimator).workers()).plot(ax, max_names=max_names)

    def plot(self, ax: "Axes | None" = None, *, max_names: int = 3) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax, max_names
            As in `from_estimator`.

        Returns
        -------
        self : WorkerAccuracyDisplay
            The display.
        """
        require(is_count(max_names, 0), "max_names", max_names, "an integer >= 0")
        self.ax_ = ax = axes_or_new(ax)
        self.figure_ = ax.figure
        workers = _selection.flag_workers(self.workers)
        flagged, others = workers.query("to_check"), workers.query("not to_check")
        point = "n_answers", "estimated_accuracy"
        ax.scatter(*point, data=others, s=20, color=MAIN, alpha=0.6, label="Worker")
        ax.scatter(*point, data=flagged, s=20, color=ALERT, label="To check")
        interval = flagged["accuracy_low"], flagged["accuracy_high"]
        ax.vlines(flagged["n_answers"], *interval, color=ALERT, alpha=0.35)
        crowd = _selection.crowd_accuracy(workers)
        ax.axhline(crowd, color=INK, linestyle="--", linewidth=1, label="Crowd")
        named = flagged.nlargest(max_names, "extra_errors")
        short = _layout.short_names(named.index, 16)
        for worker in named.itertuples():
            ax.annotate(
                short[worker.Index],
                (worker.n_answers, worker.estimated_accuracy),
                xytext=(-5, 0),
                textcoords="offset points",
                ha="right",
                va="center",
                fontsize="small",
                **VERBATIM,
            )
        self._label_axes(workers["n_answers"])
        return self

    def _label_axes(self, n_answers: pd.Series) -> None:
        ax = self.ax_
        ax.set(xlabel="Number of answers", ylabel="Estimated accuracy", ylim=(0, 1.02))
        if _layout.needs_log_scale(n_answers):
            ax.set_xscale("log")
        else:
            ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.yaxis.set_major_formatter(lambda share, _: f"{share:.0%}")
        ax.legend(ncols=3, frameon=False, loc=(0, 1))
