"""The format version of pickles.

A pickle names the private classes inside an estimator and holds their attributes.
To rename or reshape any of them, raise `FORMAT_VERSION` and convert the older
states in `Versioned.__setstate__`.
"""

from typing import Any

FORMAT_VERSION = 1


class Versioned:
    """Writes the format version into a pickle, and refuses a later one."""

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {**state, "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("_format_version")) > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, and this "
                f"waum-sklearn reads formats up to {FORMAT_VERSION}. Upgrade it."
            )
        getattr(super(), "__setstate__", vars(self).update)(state)
