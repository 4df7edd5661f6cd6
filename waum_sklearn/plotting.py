"""Displays of a fit, in scikit-learn's style. Drawing needs the `plot` extra."""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.metrics import ConfusionMatrixDisplay

from ._reports import _layout
from ._reports._content import check_keyed_by_task, thumbnail
from ._reports._summary import ReportsMixin, summarize
from ._reports._workers import flag_workers, mean_accuracy
from ._utils._extras import import_extra
from ._utils._parameters import COUNT, is_count, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "AmbiguousImagesDisplay",
    "WAUMDistributionDisplay",
    "WorkerAccuracyDisplay",
    "WorkerConfusionDisplay",
]

_MAIN, _ALERT, _INK = "#3f76b5", "#c9501c", "#1c2530"
_DASHED: dict[str, Any] = {"color": _INK, "linestyle": "--", "linewidth": 1}
# Text properties under which a user's dollar signs and backslashes stay as they are.
_VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}

_ROW_HEIGHT = 0.85  # of a class's histogram
_N_VOTE_LINES = 3  # under an image
_MAX_CLASSES_WITH_VALUES = 12  # in a matrix, on axes whose size is not ours to choose
_MAX_CLASSES_IN_FULL = 20
_CELL_INCHES, _LETTER_INCHES = 0.36, 0.08


def _axes_or_new(ax: "Axes | None", size: tuple[float, float] | None = None) -> "Axes":
    if ax is not None:
        return ax
    pyplot = import_extra("matplotlib.pyplot", "plot")
    return pyplot.subplots(figsize=size, layout="constrained")[1]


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
        self.ax_ = ax = _axes_or_new(ax)
        self.figure_ = ax.figure
        edges, cut = _layout.waum_bins(self.tasks["waum"], self.threshold)
        if by_class:
            self._draw_classes(edges, max_classes)
        else:
            self._draw_bars(edges, _layout.count_in_bins(self.tasks, edges))
            ax.set_ylabel("Tasks")
            ax.locator_params(axis="y", integer=True)
        if cut is not None:
            ax.axvline(cut, label="Cut", **_DASHED)
        ax.set_xlabel("WAUM (lower is more ambiguous)")
        handles, labels = ax.get_legend_handles_labels()
        once = dict(zip(labels, handles, strict=True))
        ax.legend(once.values(), once, ncols=3, frameon=False, loc=(0, 1))
        return self

    def _draw_classes(self, edges: np.ndarray, max_classes: int) -> None:
        ax, groups = self.ax_, self.tasks.groupby("label")
        sizes = groups["pruned"].agg(["sum", "size"])
        shown = sizes.nlargest(max_classes, ["sum", "size"]).index
        shown = shown[_layout.natural_order(shown)]
        short = _layout.short_names(sizes.index, 24)
        for row, name in enumerate(shown):
            counts = _layout.count_in_bins(groups.get_group(name), edges)
            heights = _ROW_HEIGHT / counts.sum(axis=0).max() * counts
            self._draw_bars(edges, heights, -row)
            ax.axhline(-row, color="lightgray", linewidth=0.8, zorder=0)
            if isinstance(self.threshold, pd.Series):
                cut = self.threshold.loc[name]
                ax.plot([cut, cut], [-row, _ROW_HEIGHT - row], label="Cut", **_DASHED)
        middles = _ROW_HEIGHT / 2 - np.arange(len(shown))
        ax.set_yticks(middles, [short[name] for name in shown], **_VERBATIM)
        is_cut = len(shown) < len(sizes)
        ax.set_ylabel(f"Class ({len(shown)} of {len(sizes):,})" if is_cut else "Class")

    def _draw_bars(self, edges: np.ndarray, counts: np.ndarray, base: int = 0) -> None:
        kept, pruned = counts
        low, high = base + pruned, base + pruned + kept
        stairs = partial(self.ax_.stairs, edges=edges, fill=True, linewidth=0)
        stairs(high, baseline=low, color=_MAIN, label="Kept")
        stairs(low, baseline=base, color=_ALERT, label="Pruned")


class AmbiguousImagesDisplay:
    """A gallery of the most ambiguous tasks' images, with their votes.

    Create it with `from_estimator`. Tasks are ranked by WAUM, or by the confidence
    of their label without features. Above an image are its id, in colour if the
    task was pruned, and its label; below it are the votes.

    Parameters
    ----------
    images : list of ndarray or None
        The images in order, as `imshow` takes them. None leaves an empty frame.
    tasks : DataFrame
        One row per image, indexed by task: its `label`, whether it was `pruned`,
        and its `votes`, a dict from class to count.

    Attributes
    ----------
    axes_ : ndarray of matplotlib Axes, of shape (n_tasks,)
        The axes of each image.
    bounding_ax_ : matplotlib Axes
        The hidden axes whose place the gallery takes.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from waum_sklearn import DawidSkene
    >>> from waum_sklearn.datasets import make_crowd
    >>> from waum_sklearn.plotting import AmbiguousImagesDisplay
    >>> digits = load_digits()
    >>> est = DawidSkene().fit(make_crowd(digits.target, random_state=0))
    >>> images = dict(enumerate(digits.images))
    >>> AmbiguousImagesDisplay.from_estimator(est, images, n_tasks=4).axes_.shape
    (4,)
    """

    def __init__(
        self, images: Sequence[np.ndarray | None], *, tasks: pd.DataFrame
    ) -> None:
        self.images = images
        self.tasks = tasks

    @classmethod
    def from_estimator(
        cls,
        estimator: ReportsMixin,
        images: pd.Series | Mapping[Hashable, Any],
        *,
        n_tasks: int = 12,
        n_cols: int = 6,
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot the images of an estimator's most ambiguous tasks.

        Parameters
        ----------
        estimator : WAUMAggregator or label model
            A fitted estimator.
        images : Series or dict
            Keyed by task: paths, or arrays of shape (height, width) or (height,
            width, channels). Only the images that are shown are read.
        n_tasks : int, default=12
            The number of tasks. Those with a gold label are left out.
        n_cols : int, default=6
            The largest number of images in a row.
        ax : matplotlib Axes, default=None
            A subplot, whose place the gallery takes. None makes a new figure.

        Returns
        -------
        AmbiguousImagesDisplay
            The display, which holds the thumbnails.
        """
        summary = summarize(estimator)
        check_keyed_by_task(images, "images", summary.answers)
        COUNT.check(n_tasks=n_tasks)
        tasks = summary.most_ambiguous(n_tasks)
        thumbnails = [thumbnail(images, task) for task in tasks.index]
        return cls(thumbnails, tasks=tasks).plot(ax, n_cols=n_cols)

    def plot(self, ax: "Axes | None" = None, *, n_cols: int = 6) -> Self:
        """Draw the stored images.

        Parameters
        ----------
        ax, n_cols
            As in `from_estimator`.

        Returns
        -------
        self : AmbiguousImagesDisplay
            The display.
        """
        COUNT.check(n_cols=n_cols)
        if (n_tasks := len(self.tasks)) == 0:
            raise ValueError(
                "There is no task to show: every answered task has a gold label. Fit "
                "without gold to see which tasks the crowd finds ambiguous."
            )
        n_rows, n_cols = math.ceil(n_tasks / n_cols), min(n_cols, n_tasks)
        self.bounding_ax_ = ax = _axes_or_new(ax, (1.7 * n_cols, 2.7 * n_rows))
        self.figure_ = ax.figure
        if (place := ax.get_subplotspec()) is None:
            raise ValueError(
                "The gallery needs a place in a grid. Make ax with plt.subplots."
            )
        ax.set_axis_off()
        grid = place.subgridspec(n_rows, n_cols, hspace=0.08)
        self.axes_ = np.array([ax.figure.add_subplot(grid[i]) for i in range(n_tasks)])
        given = [name for votes in self.tasks["votes"] for name in votes]
        classes = _layout.short_names([*self.tasks["label"], *given], 14)
        ids = _layout.short_names(self.tasks.index, 22)
        for cell, image, task in zip(
            self.axes_, self.images, self.tasks.itertuples(), strict=True
        ):
            _draw_task(cell, image, task, ids[task.Index], classes)
        return self


def _draw_task(
    ax: "Axes", image: np.ndarray | None, task: Any, name: str, classes: dict[Any, str]
) -> None:
    if image is None:
        ax.text(0.5, 0.5, "no image", color="gray", ha="center", va="center")
    else:
        ax.imshow(image)
    ax.set(xticks=[], yticks=[], box_aspect=1, adjustable="datalim")
    name = name if isinstance(task.Index, str) else f"task {name}"
    ax.set_title(
        f"{name}\nlabel: {classes[task.label]}",
        color=_ALERT if task.pruned else _INK,
        fontsize="small",
        **_VERBATIM,
    )
    lines = [
        f"{classes[label]} ({count} vote{'' if count == 1 else 's'})"
        for label, count in task.votes.items()
    ]
    if len(lines) > _N_VOTE_LINES:
        lines[_N_VOTE_LINES - 1 :] = [f"{len(lines) - _N_VOTE_LINES + 1} other classes"]
    ax.set_xlabel("\n".join(lines), fontsize="small", **_VERBATIM)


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
        estimator : WAUMAggregator or label model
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
        self.ax_ = ax = _axes_or_new(ax)
        self.figure_ = ax.figure
        workers = flag_workers(self.workers)
        flagged, others = workers.query("to_check"), workers.query("not to_check")
        point = "n_answers", "estimated_accuracy"
        ax.scatter(*point, data=others, s=20, color=_MAIN, alpha=0.6, label="Worker")
        ax.scatter(*point, data=flagged, s=20, color=_ALERT, label="To check")
        interval = flagged["accuracy_low"], flagged["accuracy_high"]
        ax.vlines(flagged["n_answers"], *interval, color=_ALERT, alpha=0.35)
        ax.axhline(mean_accuracy(workers), label="Crowd", **_DASHED)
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
                **_VERBATIM,
            )
        ax.set(xlabel="Number of answers", ylabel="Estimated accuracy", ylim=(0, 1.02))
        if _layout.needs_log_scale(workers["n_answers"]):
            ax.set_xscale("log")
        else:
            ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.yaxis.set_major_formatter(lambda share, _: f"{share:.0%}")
        ax.legend(ncols=3, frameon=False, loc=(0, 1))
        return self


class WorkerConfusionDisplay:
    """How one worker answers the tasks of each class.

    Create it with `from_estimator`.

    Parameters
    ----------
    confusion_matrix : ndarray of shape (n_classes, n_classes)
        The probability of each answer (columns) given the true class (rows).
    classes : array-like of shape (n_classes,)
        The names of the rows and columns.
    worker : hashable
        The id in the title.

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
    >>> from waum_sklearn.plotting import WorkerConfusionDisplay
    >>> answers = make_crowd(["ant", "bee", "cat"] * 100, random_state=0)
    >>> est = DawidSkene().fit(answers)
    >>> WorkerConfusionDisplay.from_estimator(est, "w03").confusion_matrix.shape
    (3, 3)
    """

    def __init__(
        self, confusion_matrix: np.ndarray, *, classes: Any, worker: Hashable
    ) -> None:
        self.confusion_matrix = confusion_matrix
        self.classes = classes
        self.worker = worker

    @classmethod
    def from_estimator(
        cls,
        estimator: ReportsMixin,
        worker: Hashable,
        *,
        max_classes: int = 20,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Plot a worker's estimated confusion matrix.

        Parameters
        ----------
        estimator : WAUMAggregator or label model
            A fitted estimator. For a `WAUMAggregator`, the matrix is that of
            `dawid_skene_`, estimated on the kept tasks.
        worker : hashable
            An id from `workers_`.
        max_classes : int, default=20
            With more classes, those that the worker confuses most are drawn.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs
            Passed to scikit-learn's `ConfusionMatrixDisplay.plot`, such as `cmap`,
            `colorbar` and `include_values`.

        Returns
        -------
        WorkerConfusionDisplay
            The display, which holds the whole matrix.
        """
        summary = summarize(estimator)
        matrix = summary.confusion_matrix(worker)
        display = cls(matrix, classes=summary.answers.classes, worker=worker)
        return display.plot(ax, max_classes=max_classes, **kwargs)

    def plot(
        self, ax: "Axes | None" = None, *, max_classes: int = 20, **kwargs: Any
    ) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax, max_classes, **kwargs
            As in `from_estimator`.

        Returns
        -------
        self : WorkerConfusionDisplay
            The display.
        """
        COUNT.check(max_classes=max_classes)
        matrix = np.asarray(self.confusion_matrix)
        classes = np.asarray(self.classes).tolist()
        order = _layout.natural_order(classes)
        shown = _layout.most_confused_classes(matrix, max_classes, order)
        short = _layout.short_names(classes, 24)
        names = [short[classes[position]] for position in shown]
        longest = max(map(len, names))
        most = _MAX_CLASSES_IN_FULL if ax is None else _MAX_CLASSES_WITH_VALUES
        # Each cell gets room for its number, beside the names and the colour bar.
        side = max(3.2, _CELL_INCHES * min(len(shown), _MAX_CLASSES_IN_FULL))
        side += _LETTER_INCHES * longest
        self.ax_ = ax = _axes_or_new(ax, (side + 2.2, side + 1))
        self.figure_ = ax.figure
        defaults = {
            "cmap": "Blues",
            "include_values": len(shown) <= most,
            "values_format": ".2f",
            "im_kw": {"vmin": 0, "vmax": 1},
            "text_kw": {"fontsize": "medium" if len(shown) <= 5 else "small"},
            "xticks_rotation": 90 if longest > 3 and longest * len(shown) > 36 else 0,
        }
        drawn = ConfusionMatrixDisplay(matrix[np.ix_(shown, shown)])
        drawn.plot(ax=ax, **defaults | kwargs)
        if drawn.text_ is not None:
            _restyle_values(drawn, kwargs)
        ax.set_xticklabels(names, **_VERBATIM)
        ax.set_yticklabels(names, **_VERBATIM)
        ax.set(xlabel="Answer", ylabel="Estimated true class")
        title = f"Worker {_layout.shorten(self.worker, 32)}"
        if len(shown) < len(matrix):
            title += f" ({len(shown)} of {len(matrix):,} classes)"
        ax.set_title(title, **_VERBATIM)
        return self


def _restyle_values(drawn: ConfusionMatrixDisplay, options: dict[str, Any]) -> None:
    """Make the cells' numbers easy to read, except where the user's `options` rule."""
    rgb = drawn.im_.to_rgba(drawn.confusion_matrix)[..., :3]
    # Black and white have the same contrast at this luminance.
    is_dark = rgb**2.2 @ [0.2126, 0.7152, 0.0722] < 0.179
    for text, needs_white in zip(drawn.text_.flat, is_dark.flat, strict=True):
        if "values_format" not in options:  # .75 for 0.75, 1 for 1.00, and no zeros
            text.set_text(text.get_text().removesuffix(".00").removeprefix("0"))
        # scikit-learn's choice of colour ignores our fixed colour scale.
        if not {"c", "color"} & set(options.get("text_kw") or {}):
            text.set_color("white" if needs_white else "black")
