"""Stored parts in a file that holds only data: NumPy's .npz, without pickles.

Its first array is the text of a JSON tree, which refers to the others by number. In
the tree, an object has one key, which says what its value is to become.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .._version import __version__
from ._format import FORMAT_VERSION, Stored, check_format

MODEL = "waum-model.npz"  # what `waum run` writes
MODEL_FILES = (MODEL, "waum-model.pkl")  # what `read_archive` reads, the newest first


def write_archive(path: Path, part: Any) -> None:
    """Write an instance of a `stored_as` class, with all that it holds."""
    # As the state of a `Stored`, it is converted by later releases as pickles are.
    holder = Stored()
    vars(holder)["part"] = part
    arrays: list[np.ndarray] = []
    tree = {
        "format": FORMAT_VERSION,
        "release": __version__,
        "state": _to_json(holder.__getstate__(), arrays),
    }
    text = np.frombuffer(json.dumps(tree).encode("ascii"), np.uint8)
    with path.open("wb") as file:
        np.savez_compressed(file, text, *arrays)


def read_archive(path: Path) -> Any:
    """Read what `write_archive` wrote. The classes of its parts must be imported."""
    if path.suffix == ".pkl":
        from ._format_2_model import read_pickled_model

        return read_pickled_model(path)
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        text, *arrays = (archive[f"arr_{n}"] for n in range(len(archive)))
    tree = json.loads(text.tobytes())
    check_format(str(path), tree["format"], tree["release"])
    holder = Stored()
    holder.__setstate__(_from_json(tree["state"], arrays))
    return vars(holder)["part"]


def _to_json(value: Any, arrays: list[np.ndarray]) -> Any:
    def each(values: Any) -> list[Any]:
        return [_to_json(one, arrays) for one in values]

    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return each(value)
        case tuple():
            return {"tuple": each(value)}
        case range():
            return {"range": [value.start, value.stop, value.step]}
        case dict():
            return {"dict": [each(item) for item in value.items()]}
        case np.ndarray() if value.dtype == object:
            return {"objects": [list(value.shape), *each(value.flat)]}
        case np.ndarray():
            arrays.append(value)
            return {"array": [len(arrays) - 1]}
    raise TypeError(f"A {type(value).__name__} cannot be stored as data.")


def _from_json(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_from_json(one, arrays) for one in value]
    if not isinstance(value, dict):
        return value
    builders: dict[str, Callable[[list[Any]], Any]] = {
        "tuple": tuple,
        "range": lambda bounds: range(*bounds),
        "dict": dict,
        "objects": lambda items: np.fromiter(items[1:], object).reshape(items[0]),
        "array": lambda items: arrays[items[0]],
    }
    [(kind, items)] = value.items()
    return builders[kind](_from_json(items, arrays))
