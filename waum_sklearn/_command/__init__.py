"""`waum run`: from an export to labels on disk."""

from ._run import run

__all__ = ["run"]
