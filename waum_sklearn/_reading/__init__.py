"""Read the files that users bring: exports of answers, and tables about tasks."""

from ._exports import Exports, read_answers, read_exports

__all__ = ["Exports", "read_answers", "read_exports"]
