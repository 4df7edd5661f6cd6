"""One worker's confusion matrix."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.metrics import ConfusionMatrixDisplay

from .._reports import _layout, _selection
from .._reports._summary import ReportsMixin, summarize
from .._utils._parameters import COUNT
from ._style import VERBATIM, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CLASSES_WITH_VALUES = 12  # on axes whose size is not ours to choose
_MAX_CLASSES_IN_FULL = 20
_CELL_INCHES, _LETTER_INCHES = 0.36, 0.08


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
        estimator : WAUMAggregator, Consensus or DawidSkene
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
        shown = _selection.most_confused_classes(matrix, max_classes, order)
        short = _layout.short_names(classes, 24)
        names = [short[classes[position]] for position in shown]
        longest = max(map(len, names))
        most = _MAX_CLASSES_IN_FULL if ax is None else _MAX_CLASSES_WITH_VALUES
        self.ax_ = ax = axes_or_new(ax, _figure_size(len(shown), longest))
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
            if "values_format" not in kwargs:
                _shorten_values(drawn)
            if not {"c", "color"} & set(kwargs.get("text_kw") or {}):
                _contrast_values(drawn)
        ax.set_xticklabels(names, **VERBATIM)
        ax.set_yticklabels(names, **VERBATIM)
        ax.set(xlabel="Answer", ylabel="Estimated true class")
        title = f"Worker {_layout.shorten(self.worker, 32)}"
        if len(shown) < len(matrix):
            title += f" ({len(shown)} of {len(matrix):,} classes)"
        ax.set_title(title, **VERBATIM)
        return self


def _figure_size(n_classes: int, longest_name: int) -> tuple[float, float]:
    """Give each cell room for its number, beside the names and the colour bar."""
    side = max(3.2, _CELL_INCHES * min(n_classes, _MAX_CLASSES_IN_FULL))
    side += _LETTER_INCHES * longest_name
    return side + 2.2, side + 1


def _shorten_values(drawn: ConfusionMatrixDisplay) -> None:
    """Write 0.75 as .75 and 1.00 as 1, and leave out the zeros, which hide the rest."""
    for text in drawn.text_.flat:
        text.set_text(text.get_text().removesuffix(".00").removeprefix("0"))


def _contrast_values(drawn: ConfusionMatrixDisplay) -> None:
    """Write in black or white. scikit-learn's choice ignores our fixed colour scale."""
    rgb = drawn.im_.to_rgba(drawn.confusion_matrix)[..., :3]
    luminance = rgb**2.2 @ [0.2126, 0.7152, 0.0722]
    # At this luminance, black and white have the same contrast.
    for text, is_dark in zip(drawn.text_.flat, (luminance < 0.179).flat, strict=True):
        text.set_color("white" if is_dark else "black")
