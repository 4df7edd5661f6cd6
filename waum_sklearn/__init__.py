"""Aggregate crowd labels and prune ambiguous tasks with WAUM."""

import importlib as _importlib
import typing as _typing

from ._storage import _format_1
from ._version import __version__ as __version__

__all__ = [
    "AnswerDistribution",
    "Consensus",
    "CrowdLabels",
    "DawidSkene",
    "MultiOutputAggregator",
    "WAUMAggregator",
    "datasets",
    "encoders",
    "html_report",
    "metrics",
    "plotting",
    "read_answers",
]
_format_1.install_old_modules()

# Names are imported on first use: torch takes seconds, and `waum --help` needs none.
_MODULE_OF = {
    "AnswerDistribution": "._label_models._distribution",
    "Consensus": "._label_models._consensus._estimator",
    "CrowdLabels": "._data._crowd_labels",
    "DawidSkene": "._label_models._dawid_skene",
    "MultiOutputAggregator": "._multi_output",
    "WAUMAggregator": "._waum._aggregator",
    "html_report": "._pages._report",
    "read_answers": "._reading._answers",
}


def _blank_instance(path: str) -> object:
    """Make a public class's instance for a pickle to fill. Pickles name this function.

    They do not name the class, whose module is private, and may move.
    """
    module, _, name = f"{__name__}.{path}".rpartition(".")
    if path.partition(".")[0] not in __all__ or "._" in path or path.count(".") > 1:
        raise ValueError(f"{path} is no public class of {__name__}. Upgrade it.")
    return object.__new__(getattr(_importlib.import_module(module), name))


if _typing.TYPE_CHECKING:
    from . import datasets, encoders, metrics, plotting
    from ._data._crowd_labels import CrowdLabels
    from ._label_models._consensus._estimator import Consensus
    from ._label_models._dawid_skene import DawidSkene
    from ._label_models._distribution import AnswerDistribution
    from ._multi_output import MultiOutputAggregator
    from ._pages._report import html_report
    from ._reading._answers import read_answers
    from ._waum._aggregator import WAUMAggregator
else:

    def __getattr__(name: str) -> object:
        if name in _MODULE_OF:
            return getattr(_importlib.import_module(_MODULE_OF[name], __name__), name)
        if name in __all__:
            return _importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
