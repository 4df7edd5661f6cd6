"""Pieces shared by errors and warnings."""

import inspect
import json
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from string import Formatter
from typing import Any

_N_SHOWN = 5

Arguments = dict[str, Any]  # by name; None leaves the value to the user


class Message(str):
    """Text that advises arguments. It reads as Python, and `worded` says it otherwise.

    Build one with `cure` and ``+``. An f-string would keep only the text.
    """

    parts: tuple[str | Arguments, ...]

    @classmethod
    def of(cls, parts: Iterable[str | Arguments], joint: str = "") -> "Message":
        """Join texts, arguments and other messages."""
        flat: list[str | Arguments] = []
        for part in parts:
            flat += [joint, *(part.parts if isinstance(part, Message) else [part])]
        self = cls(
            "".join(p if isinstance(p, str) else _in_python(p) for p in flat[1:])
        )
        self.parts = tuple(flat[1:])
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


def worded(message: str, write: Callable[[Arguments], str]) -> str:
    """Give `message` with its arguments as `write` spells them."""
    parts = message.parts if isinstance(message, Message) else [message]
    return "".join(part if isinstance(part, str) else write(part) for part in parts)


def _in_python(arguments: Arguments) -> str:
    return ", ".join(
        f"{name}={'' if value is None else _literal(value)}"
        for name, value in arguments.items()
    )


def _literal(value: Any) -> str:
    is_single = isinstance(value, tuple) and len(value) == 1
    return json.dumps(value[0] if is_single else value, ensure_ascii=False)


@dataclass(frozen=True)
class Examples:
    """As much of a list as `some` shows. Two add up as their lists would."""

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


def some(values: Any) -> str:
    """List the first few of `values`, and count the rest."""
    import numpy as np  # `waum --help` does without it

    shown = ", ".join(
        repr(value.item() if isinstance(value, np.generic) else value)[:60]
        for value in values[:_N_SHOWN]
    )
    n_hidden = len(values) - _N_SHOWN
    return f"{shown} and {n_hidden:,} more" if n_hidden > 0 else shown


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the caller's line, however deep in this package we are."""
    frame, level = inspect.currentframe(), 1
    inside = __name__.partition(".")[0] + "."
    while frame is not None and frame.f_globals.get("__name__", "").startswith(inside):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
