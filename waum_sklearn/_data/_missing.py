"""Recognise what other programs write in place of an answer."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from .._utils._messages import some, warn
from ._table import is_dask_frame, is_long_table, to_frame

# In the attrs of a long table: that its maker has looked for marks already.
MARKS_CHECKED = "waum_marks_checked"

_NO_ANSWER = re.compile(r"(?i:n/?a|nan|null|<na>|\\n)|\?|\.|-+|[-\u2212](1|9+)(\.0)?")


def like_missing(classes: Collection[str]) -> list[str]:
    """List the classes that other programs write for no answer."""
    negative = [name for name in classes if re.fullmatch(r"-[\d.]+", name)]
    # On a scale from -2 to 2, or beside 1 alone, -1 is an answer.
    is_scale = any(not _NO_ANSWER.fullmatch(name) for name in negative) or (
        {name.removesuffix(".0").lstrip("+") for name in classes} == {"-1", "1"}
    )
    return [
        name
        for name in classes
        if _NO_ANSWER.fullmatch(name)
        and not (is_scale and name.removesuffix(".0") == "-1")
        and not (name == "-" and "+" in classes)
    ]


def missing_marks(classes: np.ndarray) -> list[Any]:
    """List the classes of a table from Python that look like no answer."""
    # "None" is what astype(str) makes of None.
    spelled = {str(name).replace("None", "null"): name for name in classes.tolist()}
    return [spelled[text] for text in like_missing(spelled)]


def report_missing_marks(answers: Any, classes: np.ndarray) -> None:
    """Warn of such `classes` in a long table, unless it declares them."""
    if not is_long_table(answers) or not (marks := missing_marks(classes)):
        return
    table = answers if is_dask_frame(answers) else to_frame(answers)
    is_declared = isinstance(table.dtypes["label"], pd.CategoricalDtype)
    if not is_declared and MARKS_CHECKED not in getattr(table, "attrs", {}):
        warn(
            f"{some(marks)} counts as a class, but looks like a missing answer. If it "
            f"is one, drop its rows: answers[~answers['label'].isin({marks!r})]. If it "
            "is a class, say so with answers.astype({'label': 'category'})."
        )
