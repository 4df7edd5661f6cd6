"""Read the files that users bring: exports of answers, and tables about tasks."""

from ._answers import Exports, open_exports, read_answers, read_exports
from ._cells import plain_spelling, to_text
from ._columns import Request, ShapeError
from ._image_folder import match_images
from ._overview import LAYOUT_LINES, describe_columns, quoted
from ._tables import is_table_name
from ._task_tables import (
    FeatureTable,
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
    "plain_spelling",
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
