"""The distribution of WAUM, with the cut."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .._reports import _layout
from .._reports._summary import ReportsMixin, summarize
from .._utils._parameters import COUNT
from ._style import ALERT, INK, MAIN, VERBATIM, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CUT: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 1, "label": "Cut"}
_ROW_HEIGHT = 0.85


class WAUMDistributionDisplay:
    """The WAUM of the answered tasks and the cut, overall or by class.

    Create it with `from_estimator`.

    Parameters
    ----------
    tasks : DataFrame
        One row per answered task, with the columns `waum`, `pruned` and `label`.
    threshold : float or Series
        The cut, or each class's cut, keyed by class. ``-inf`` is not drawn.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes with the plot.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from waum_sklearn import WAUMAggregator
    >>> from waum_sklearn.datasets import make_crowd
    >>> from waum_sklearn.plotting import WAUMDistributionDisplay
    >>> X, truth = load_iris(return_X_y=True)
    >>> answers = make_crowd(truth, random_state=0)
    >>> est = WAUMAggregator(alpha=0.05, random_state=0).fit(X, answers)
    >>> display = WAUMDistributionDisplay.from_estimator(est, by_class=True)
    >>> display.ax_.get_ylabel()
    'Class'
    """

    def __init__(self, tasks: pd.DataFrame, *, threshold: float | pd.Series) -> None:
        self.tasks = tasks
        self.threshold = threshold

    @classmethod
    def from_estimator(
        cls,
        estimator: ReportsMixin,
        *,
        by_class: bool = False,
        max_classes: int = 20,
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot the WAUM of an estimator's tasks.

        Parameters
        ----------
        estimator : WAUMAggregator
            A fitted estimator.
        by_class : bool, default=False
            Whether to draw one histogram per class, each scaled to its own peak.
            A task's class is its label. With ``prune_by="class"``, it is the class
            that it was ranked in, from the weighted vote before pruning.
        max_classes : int, default=20
            With more classes, those that lost the most tasks are drawn.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        WAUMDistributionDisplay
            The display, which holds the plotted values.
        """
        summary = summarize(estimator)
        if summary.cut is None:
            raise TypeError(
                f"{type(estimator).__name__} computes no WAUM. Fit a WAUMAggregator on "
                "the tasks' features and answers."
            )
        tasks = summary.tasks()[["waum", "pruned", "label"]]
        threshold = summary.cut.threshold
        if np.ndim(threshold) == 1:
            threshold = pd.Series(threshold, summary.answers.classes)
            tasks = tasks.assign(label=summary.answers.classes[summary.cut.ranked_in])
        display = cls(tasks.dropna(subset="waum"), threshold=threshold)
        return display.plot(ax, by_class=by_class, max_classes=max_classes)

    def plot(
        self, ax: "Axes | None" = None, *, by_class: bool = False, max_classes: int = 20
    ) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax, by_class, max_classes
            As in `from_estimator`.

        Returns
        -------
        self : WAUMDistributionDisplay
            The display.
        """
        COUNT.check(max_classes=max_classes)
        self.ax_ = ax = axes_or_new(ax)
        self.figure_ = ax.figure
        bins = _layout.Histogram.of(self.tasks["waum"], self.threshold)
        if by_class:
            self._draw_classes(bins, max_classes)
        else:
            self._draw_bars(bins.edges, *bins.count(self.tasks))
            ax.set_ylabel("Tasks")
            ax.locator_params(axis="y", integer=True)
        if bins.cut is not None:
            ax.axvline(bins.cut, **_CUT)
        ax.set_xlabel("WAUM (lower is more ambiguous)")
        handles, labels = ax.get_legend_handles_labels()
        once = dict(zip(labels, handles, strict=True))
        ax.legend(once.values(), once, ncols=3, frameon=False, loc=(0, 1))
        return self

    def _draw_classes(self, bins: _layout.Histogram, max_classes: int) -> None:
        groups = self.tasks.groupby("label")
        sizes = groups["pruned"].agg(["sum", "size"])
        shown = sizes.nlargest(max_classes, ["sum", "size"]).index
        shown = shown[_layout.natural_order(shown)]
        short = _layout.short_names(sizes.index, 24)
        for row, name in enumerate(shown):
            n_kept, n_pruned = bins.count(groups.get_group(name))
            scale = _ROW_HEIGHT / (n_kept + n_pruned).max()
            self._draw_bars(bins.edges, scale * n_kept, scale * n_pruned, base=-row)
            self.ax_.axhline(-row, color="lightgray", linewidth=0.8, zorder=0)
            if isinstance(self.threshold, pd.Series):
                cut = self.threshold.loc[name]
                self.ax_.plot([cut, cut], [-row, _ROW_HEIGHT - row], **_CUT)
        self.ax_.set_yticks(
            _ROW_HEIGHT / 2 - np.arange(len(shown)),
            [short[name] for name in shown],
            **VERBATIM,
        )
        is_cut = len(shown) < len(sizes)
        self.ax_.set_ylabel(
            f"Class ({len(shown)} of {len(sizes):,})" if is_cut else "Class"
        )

    def _draw_bars(
        self, edges: np.ndarray, kept: np.ndarray, pruned: np.ndarray, base: int = 0
    ) -> None:
        low, high = base + pruned, base + pruned + kept
        style: dict[str, Any] = {"fill": True, "linewidth": 0}
        self.ax_.stairs(high, edges, baseline=low, color=MAIN, label="Kept", **style)
        self.ax_.stairs(low, edges, baseline=base, color=ALERT, label="Pruned", **style)
