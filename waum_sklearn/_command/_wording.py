"""Show the library's errors and warnings to someone who types flags, not Python."""

import ast
import re
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# The arguments that the command has under the same name.
_FLAGS = (
    *("task", "worker", "label", "question", "layout", "missing", "encoding"),
    *("gold", "alpha", "aggregation", "order", "groups", "reference", "device"),
    *("audit", "margin", "prune_by"),
)
# Advice that names a setting in passing, or one that only Python has.
_PHRASES = {
    r"(or lower|Give) alpha\b": r"\1 --alpha",
    r"add gold tasks for them": "label some of their tasks in a file for --gold",
    r"Raise its max_iter or tol": "The labels of close calls may not be final",
    r"\w+\((X, )?(classes|answers)=\.{3}\)": r"\g<0> in Python",
}

_TEXT = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_NAME = "|".join(_FLAGS)
_ARGUMENT_OR_QUOTE = re.compile(
    rf"(?<![\w/\\])(?P<name>{_NAME})="
    rf"(?P<value>{_TEXT}|\[{_TEXT}(?:, {_TEXT})*\]|(?=[ ,;]|\.(?:\s|$)|$))"
    rf"(?P<comma>,(?= (?:{_NAME})=))?"
    rf"|(?<!\w){_TEXT}"  # users' own text is quoted, and stays as it is
)


@contextmanager
def warnings_as_notes() -> Iterator[list[str]]:
    """Print each warning as it comes, since it may explain an error, and list it."""
    notes: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (note := in_flags(str(message))) not in notes:
            notes.append(note)
            print(f"waum: note: {note}", file=sys.stderr)

    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = show
        yield notes


def in_flags(message: str) -> str:
    """Write ``layout="wide"`` as ``--layout wide``."""
    for phrase, reworded in _PHRASES.items():
        message = re.sub(phrase, reworded, message)
    return _ARGUMENT_OR_QUOTE.sub(_as_flags, message)


def _as_flags(match: re.Match[str]) -> str:
    if match["name"] is None:
        return match[0]
    flag = "--" + match["name"].replace("_", "-")
    if not match["value"]:
        return flag
    value = ast.literal_eval(match["value"])
    return " ".join(
        # After a space, a value such as -x would pass for a flag.
        flag + ("=" if re.match(r"-(?!\d+$).", text) else " ") + _quoted(text)
        for text in ([value] if isinstance(value, str) else value)
    )


def _quoted(text: str) -> str:
    if shlex.quote(text) == text:
        return text
    # Windows' cmd knows only double quotes, in which other shells expand some signs.
    return shlex.quote(text) if re.search(r'["$`!\\]', text) else f'"{text}"'
