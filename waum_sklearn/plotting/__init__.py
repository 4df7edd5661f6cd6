"""Displays of a fit, in scikit-learn's style. Drawing needs the `plot` extra."""

from ._confusion import WorkerConfusionDisplay
from ._distribution import WAUMDistributionDisplay
from ._gallery import AmbiguousImagesDisplay
from ._workers import WorkerAccuracyDisplay

__all__ = [
    "AmbiguousImagesDisplay",
    "WAUMDistributionDisplay",
    "WorkerAccuracyDisplay",
    "WorkerConfusionDisplay",
]
