"""Show the library's errors and warnings to someone who types flags, not Python."""

import re
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._utils._messages import Arguments, message_of, worded


@contextmanager
def warnings_as_notes() -> Iterator[list[str]]:
    """Print each warning as it comes, since it may explain an error, and list it."""
    notes: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (note := in_flags(message)) not in notes:
            notes.append(note)
            print(f"waum: note: {note}", file=sys.stderr)

    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = show
        yield notes


def in_flags(message: str | Exception) -> str:
    """Write what a message advises, such as ``layout="wide"``, as ``--layout wide``."""
    text = message if isinstance(message, str) else message_of(message)
    return worded(text, lambda arguments: " ".join(_flags(arguments)))


def _flags(arguments: Arguments) -> Iterator[str]:
    for name, value in arguments.items():
        flag = "--" + name.replace("_", "-")
        if value is None:
            yield flag
            continue
        for text in map(str, value if isinstance(value, list | tuple) else [value]):
            # After a space, a value such as -x would pass for a flag.
            yield flag + ("=" if re.match(r"-(?!\d+$).", text) else " ") + _quoted(text)


def _quoted(text: str) -> str:
    if shlex.quote(text) == text:
        return text
    # Windows' cmd knows only double quotes, in which other shells expand some signs.
    return shlex.quote(text) if re.search(r'["$`!\\]', text) else f'"{text}"'
