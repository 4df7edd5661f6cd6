"""Real crowds to download, and simulated ones."""

from ._real import fetch_crowd
from ._simulated import make_crowd

__all__ = ["fetch_crowd", "make_crowd"]
