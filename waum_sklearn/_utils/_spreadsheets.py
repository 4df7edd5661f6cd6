"""Keep a spreadsheet from running users' text, and undo that on the way back."""

import re
from collections.abc import Iterable

import pandas as pd
from pandas.api.types import is_numeric_dtype

# Text that starts with apostrophes gets one more, so that the guard can be undone.
_FORMULA = re.compile(r"'*[=+@-]")
_HARMLESS = re.compile(r"[-+][-+/]*|[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def guarded(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before each text that would be taken for a formula."""
    texts = [name for name in table if not is_numeric_dtype(table[name])]
    return table.assign(
        **{name: table[name].map(guard, na_action="ignore") for name in texts}
    )


def unguarded(texts: Iterable[str], known: Iterable[str] = ()) -> list[str]:
    """Take the guard off each text, unless only the text as it stands is `known`."""
    formulas = {text for text in known if _FORMULA.match(text)}
    as_typed = {text for text in formulas if text[1:] not in formulas}
    return [
        text[1:]
        if text[:1] == "'" and _FORMULA.match(text) and text not in as_typed
        else text
        for text in texts
    ]


def guard(value: object) -> str:
    """Give one value as it is written in a cell."""
    text = str(value)
    is_formula = _FORMULA.match(text) and not _HARMLESS.fullmatch(text)
    return f"'{text}" if is_formula else text
