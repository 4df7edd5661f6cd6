"""Errors and warnings, whose advice is worded for Python or for the command."""

import inspect
import json
import re
import shlex
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from string import Formatter
from typing import Any

_N_SHOWN = 5
_IN_PYTHON = {"audit": "CrowdLabels(audit=)"}  # this reaches every estimator

Arguments = dict[str, Any]  # by name; None leaves the value to the user


class Message(str):
    """Text that advises arguments. It reads as Python, and `in_flags` rewords it.

    Build one with `cure` and ``+``. An f-string would keep only the text.
    """

    parts: tuple[str | Arguments, ...]

    @classmethod
    def of(cls, parts: Iterable[str | Arguments], separator: str = "") -> "Message":
        """Join texts, arguments and other messages."""
        flat: list[str | Arguments] = []
        for part in parts:
            flat += [separator, *_parts_of(part)]
        del flat[:1]
        self = cls("".join(p if isinstance(p, str) else _in_python(p) for p in flat))
        self.parts = tuple(flat)
        return self

    def __add__(self, other: str) -> "Message":
        return Message.of([self, other])

    def __radd__(self, other: str) -> "Message":
        return Message.of([other, self])


def cure(template: str, /, **arguments: Any) -> Message:
    """Advise the `arguments` where `template` has ``{}``, and name one by ``{name}``.

    >>> cure("Give {}, or name a column with {task}.", layout="wide")
    'Give layout="wide", or name a column with task=.'
    """
    parts: list[str | Arguments] = []
    for text, name, _, _ in Formatter().parse(template):
        parts += [text] if name is None else [text, {name: None} if name else arguments]
    return Message.of(parts)


def message_of(error: Exception) -> str:
    """Give the text of an error or a warning, with the arguments that it advises."""
    is_ours = len(error.args) == 1 and isinstance(error.args[0], Message)
    return error.args[0] if is_ours else str(error)


def in_flags(message: str | Exception) -> str:
    """Write what a message advises, such as ``layout="wide"``, as ``--layout wide``."""
    parts = _parts_of(message if isinstance(message, str) else message_of(message))
    return "".join(p if isinstance(p, str) else " ".join(_as_flags(p)) for p in parts)


def _parts_of(part: str | Arguments) -> tuple[str | Arguments, ...]:
    return part.parts if isinstance(part, Message) else (part,)


def _in_python(arguments: Arguments) -> str:
    return ", ".join(
        _IN_PYTHON.get(name) or f"{name}={'' if value is None else _literal(value)}"
        for name, value in arguments.items()
    )


def _literal(value: Any) -> str:
    is_single = isinstance(value, tuple) and len(value) == 1
    return json.dumps(value[0] if is_single else value, ensure_ascii=False)


def _as_flags(arguments: Arguments) -> Iterator[str]:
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


@dataclass(frozen=True)
class Examples:
    """The length of a list, and the items that `some` shows. ``+`` joins two."""

    first: list[Any]
    size: int

    @classmethod
    def of(cls, values: Any) -> "Examples":
        """Keep the first few of `values`, and their number."""
        return cls(list(values[:_N_SHOWN]), len(values))

    def __add__(self, other: "Examples") -> "Examples":
        return Examples((self.first + other.first)[:_N_SHOWN], self.size + other.size)

    def __getitem__(self, key: slice) -> list[Any]:
        return self.first[key]

    def __len__(self) -> int:
        return self.size


def some(values: Any, n_shown: int = _N_SHOWN) -> str:
    """List the first few of `values`, and count the rest."""
    import numpy as np  # `waum --help` does without it

    shown = ", ".join(
        repr(value.item() if isinstance(value, np.generic) else value)[:60]
        for value in values[:n_shown]
    )
    n_hidden = len(values) - n_shown
    return f"{shown} and {n_hidden:,} more" if n_hidden > 0 else shown


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the caller's line, however deep in this package we are."""
    frame, level = inspect.currentframe(), 1
    inside = __name__.partition(".")[0] + "."
    while frame is not None and frame.f_globals.get("__name__", "").startswith(inside):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def warnings_as_notes() -> Iterator[list[str]]:
    """Print and list the command's warnings at once, as one may explain an error."""
    notes: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (note := in_flags(message)) not in notes:
            notes.append(note)
            print(f"waum: note: {note}", file=sys.stderr)

    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = show
        yield notes
