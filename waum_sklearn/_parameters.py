"""Check the value of a parameter."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np


def require(is_valid: bool, name: str, value: Any, expected: str) -> None:
    """Refuse the parameter `name` unless it is valid."""
    if not is_valid:
        raise ValueError(f"The {name!r} parameter must be {expected}. Got {value!r}.")


def require_in(
    params: Mapping[str, Any], name: str, is_valid: Callable[[Any], Any], expected: str
) -> None:
    """Refuse ``params[name]`` unless it passes `is_valid`."""
    require(is_valid(params[name]), name, params[name], expected)


def is_bool(value: Any) -> bool:
    """Tell whether `value` is True or False."""
    return isinstance(value, bool | np.bool_)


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
