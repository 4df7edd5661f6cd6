"""Pieces shared by errors and warnings."""

import inspect
import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np

_N_SHOWN = 5


def some(values: Any) -> str:
    """List the first few of `values`, and count the rest."""
    shown = ", ".join(
        repr(value.item() if isinstance(value, np.generic) else value)[:60]
        for value in values[:_N_SHOWN]
    )
    n_hidden = len(values) - _N_SHOWN
    return f"{shown} and {n_hidden:,} more" if n_hidden > 0 else shown


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the caller's line, however deep in this package we are."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def require(is_valid: bool, name: str, value: Any, expected: str) -> None:
    """Refuse the parameter `name` unless it is valid."""
    if not is_valid:
        raise ValueError(f"The {name!r} parameter must be {expected}. Got {value!r}.")


def is_count(value: Any, minimum: int = 1) -> bool:
    """Tell whether `value` is an integer of at least `minimum`."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    return is_integer and bool(value >= minimum)


def is_in_range(value: Any, low: float, high: float = np.inf) -> bool:
    """Tell whether `value` is a number in [low, high)."""
    return isinstance(value, Real) and low <= float(value) < high


def is_one_of(value: Any, *options: str) -> bool:
    """Tell whether `value` is one of the strings `options`."""
    return isinstance(value, str) and value in options
