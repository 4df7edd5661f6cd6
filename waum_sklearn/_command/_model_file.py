"""The model that `waum run` stores, and that only `waum predict` loads."""

import pkgutil
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from .. import _label_models
from .._data._questions import UNNAMED
from .._storage._archive import read_archive, write_archive
from .._storage._format import LaterFormatError, stored_as
from ._labeller import Labeller

MODEL = "waum-model.npz"
PICKLED_MODEL = "waum-model.pkl"  # as earlier releases wrote it


@stored_as("model")
@dataclass(frozen=True, eq=False)
class Model:
    """What labels new tasks. It holds no answer, task id or word of a text."""

    labellers: list[Labeller]  # one per question, over the same features
    recipe: dict[str, Any]  # of the features
    task_column: str
    excluded_workers: list[str]
    questions: list[str] = field(default_factory=lambda: [UNNAMED])

    def save(self, path: Path) -> None:
        """Write the file."""
        write_archive(path, self)


def load_model(results: Path) -> Model:
    """Load the model of a folder of results, or the file itself."""
    path = _find(results)
    # A stored part is found by its tag, which its module registers.
    prefix = f"{_label_models.__name__}."
    for module in pkgutil.walk_packages(_label_models.__path__, prefix):
        import_module(module.name)
    try:
        if path.suffix == ".pkl":
            from .._storage._format_2_model import read_pickled_model

            old = read_pickled_model(path)
            labeller = Labeller.of(old["estimator"], distances=None)
            return Model(
                [labeller], old["recipe"], old["task_column"], old["excluded_workers"]
            )
        return Model(**vars(read_archive(path)))
    except (MemoryError, PermissionError, LaterFormatError):
        raise
    except Exception as error:  # a damaged file can raise anything
        raise ValueError(
            f"{path} cannot be loaded ({error}). It is damaged, or waum run did not "
            "write it: repeat the run."
        ) from error


def _find(results: Path) -> Path:
    if results.is_file() and results.suffix in (".npz", ".pkl"):
        return results
    if not results.is_dir():
        raise FileNotFoundError(
            f"There is no folder {results}. The first argument is the --out of a waum "
            "run, and exports come after it."
        )
    for path in (results / MODEL, results / PICKLED_MODEL):
        if path.is_file():
            return path
    raise FileNotFoundError(
        f"{results} has no {MODEL}. Give the --out of a waum run. If this is one, it "
        "was written before models were stored: repeat that run."
    )
