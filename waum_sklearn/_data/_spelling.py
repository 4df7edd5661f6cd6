"""Recognise labels that are no classes: misspellings, and marks for no answer."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from .._utils._messages import some, warn
from ._table import is_dask_frame, is_long_table, to_frame

# A key in the attrs of a long table whose doubtful classes are already reported.
MARKS_CHECKED = "waum_marks_checked"

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")
_NO_ANSWER = re.compile(
    r"(?i:n/?a|nan|null|<na>|\\n)|\?|\.|-+|\{\}|[-\u2212](1|9+)(\.0)?"
)


def plain_spelling(text: str) -> str:
    """Drop letter case, character width, and a final "." or ".0".

    Several texts can be spelled at once, if they are joined by null characters.
    """
    return re.sub(r"\.0*(?=\0|\Z)", "", unicodedata.normalize("NFKC", text).casefold())


def _without_spelling(name: Any) -> str:
    return plain_spelling("".join(str(name).split()))


def misspelt(labels: Iterable[Any], classes: Iterable[Any]) -> dict[Hashable, Hashable]:
    """Give the class that is meant by each label which differs only in spelling."""
    known = set(classes)
    by_spelling = {_without_spelling(name): name for name in known}
    return {
        label: by_spelling[plain]
        for label in labels
        if label not in known and (plain := _without_spelling(label)) in by_spelling
    }


def like_missing(classes: Collection[str]) -> list[str]:
    """List the classes that other programs write for no answer."""
    numbers = {name: float(name) for name in classes if _NUMBER.fullmatch(name)}
    others = [numbers[name] for name in numbers if not _NO_ANSWER.fullmatch(name)]
    negative = [number for number in others if number < 0]

    def is_answer(name: str) -> bool:
        if name not in numbers:
            return name == "-" and "+" in classes
        if (mark := numbers[name]) == -1:  # on a scale from -2 to 2, or beside 1 alone
            return bool(negative) or {*map(numbers.get, classes)} == {-1, 1}
        # A scale from -100 to 100 has -99. Codes such as -9 and -8 stand apart from it.
        is_spread = any(not 0.5 <= number / mark <= 2 for number in negative)
        return is_spread and -mark <= max(numbers.values())

    return [n for n in classes if _NO_ANSWER.fullmatch(n) and not is_answer(n)]


def missing_marks(classes: np.ndarray) -> list[Any]:
    """List the classes of a table from Python that look like no answer."""
    # "None" is what astype(str) makes of None.
    spelled = {str(name).replace("None", "null"): name for name in classes.tolist()}
    return [spelled[text] for text in like_missing(spelled)]


def report_doubtful_classes(answers: Any, classes: np.ndarray) -> None:
    """Warn of `classes` that look alike or like no answer, unless they are declared."""
    if not is_long_table(answers):
        return
    marks = missing_marks(classes)
    alike = classes[pd.Index(map(_without_spelling, classes)).duplicated(keep=False)]
    if not (marks or len(alike)):
        return
    table = answers if is_dask_frame(answers) else to_frame(answers)
    is_declared = isinstance(table.dtypes["label"], pd.CategoricalDtype)
    if is_declared or MARKS_CHECKED in getattr(table, "attrs", {}):
        return
    declare = "say so with answers.astype({'label': 'category'})."
    if marks:
        warn(
            f"{some(marks)} counts as a class, but looks like a missing answer. If it "
            f"is one, drop its rows: answers[~answers['label'].isin({marks!r})]. If it "
            f"is a class, {declare}"
        )
    if len(alike):
        warn(
            f"Some of the classes {some(alike)} differ only in letter case, spaces or "
            f"a final '.0'. If they are the same, spell them alike. If not, {declare}"
        )
