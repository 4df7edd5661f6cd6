"""Read the files that users bring: exports of answers, and tables about tasks."""

from ._answers import Exports, open_exports, read_answers, read_exports
from ._cells import to_text
from ._files import is_table_name
from ._overview import LAYOUT_LINES, describe_columns, quoted
from ._roles import Request, ShapeError
from ._task_files import (
    FeatureTable,
    match_images,
    one_per_task,
    read_array,
    read_features,
    read_gold,
    read_groups,
    read_texts,
    read_workers,
)

__all__ = [
    "LAYOUT_LINES",
    "Exports",
    "FeatureTable",
    "Request",
    "ShapeError",
    "describe_columns",
    "is_table_name",
    "match_images",
    "one_per_task",
    "open_exports",
    "quoted",
    "read_answers",
    "read_array",
    "read_exports",
    "read_features",
    "read_gold",
    "read_groups",
    "read_texts",
    "read_workers",
    "to_text",
]
