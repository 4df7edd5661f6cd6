"""The most ambiguous images, with their votes."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .._reports import _selection
from .._reports._layout import short_names
from .._reports._summary import ReportsMixin, summarize
from .._reports._thumbnails import thumbnail
from .._utils._parameters import COUNT
from ._style import ALERT, INK, VERBATIM, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_LINES = 3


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
        estimator : WAUMAggregator, Consensus or DawidSkene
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
        _selection.check_keyed_by_task(images, "images", summary.answers)
        COUNT.check(n_tasks=n_tasks)
        tasks = _selection.most_ambiguous(summary.answers, summary.tasks(), n_tasks)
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
        self.bounding_ax_ = ax = axes_or_new(ax, (1.7 * n_cols, 2.7 * n_rows))
        self.figure_ = ax.figure
        if (place := ax.get_subplotspec()) is None:
            raise ValueError(
                "The gallery needs a place in a grid. Make ax with plt.subplots."
            )
        ax.set_axis_off()
        grid = place.subgridspec(n_rows, n_cols, hspace=0.08)
        self.axes_ = np.array([ax.figure.add_subplot(grid[i]) for i in range(n_tasks)])
        given = [name for votes in self.tasks["votes"] for name in votes]
        classes = short_names([*self.tasks["label"], *given], 14)
        ids = short_names(self.tasks.index, 22)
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
        color=ALERT if task.pruned else INK,
        fontsize="small",
        **VERBATIM,
    )
    ax.set_xlabel(_list_votes(task.votes, classes), fontsize="small", **VERBATIM)


def _list_votes(votes: dict[Any, int], classes: dict[Any, str]) -> str:
    lines = [
        f"{classes[name]} ({count} vote{'' if count == 1 else 's'})"
        for name, count in votes.items()
    ]
    if len(lines) > _N_LINES:
        lines[_N_LINES - 1 :] = [f"{len(lines) - _N_LINES + 1} other classes"]
    return "\n".join(lines)
