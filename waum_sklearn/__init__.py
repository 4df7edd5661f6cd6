"""Aggregate crowd labels and prune ambiguous tasks with WAUM."""

from importlib import metadata as _metadata

from . import datasets
from ._aggregator import WAUMAggregator
from ._crowd_labels import CrowdLabels
from ._dawid_skene import DawidSkene

__all__ = ["CrowdLabels", "DawidSkene", "WAUMAggregator", "datasets"]
__version__ = _metadata.version("waum-sklearn")
