"""Open the waum-model.pkl of format 2, without running what it may name."""

import pickle
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from .._command._model import Labeller, Model
from .._data._questions import UNNAMED

_ADMITTED = {
    ("builtins", "range"),
    ("builtins", "slice"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
    ("torch.nn.modules.loss", "CrossEntropyLoss"),
    ("waum_sklearn", "Consensus"),
    ("waum_sklearn", "DawidSkene"),
    ("waum_sklearn", "WAUMAggregator"),
}


class _Ignored:
    """Stands for an object that prediction does not need, and does nothing."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _ADMITTED:
            return getattr(import_module(module), name)
        # An array starts empty, and its state fills it. The class itself could lay
        # objects over any bytes.
        if (module, name) == ("numpy._core.multiarray", "_reconstruct"):
            return lambda *arguments: np.empty(0)
        if (module, name) == ("numpy", "ndarray"):
            return _Ignored
        # The parameter that held --groups is a Series. The fitted model has a copy.
        if module.partition(".")[0] in ("pandas", "pyarrow"):
            return _Ignored
        raise pickle.UnpicklingError(f"it names {module}.{name}, which no model does")


def read_pickled_model(path: Path) -> Model:
    """Convert the fitted estimator, and what else the run stored."""
    with path.open("rb") as file:
        old = _Unpickler(file).load()
    recipe = old["recipe"]
    if "terms" in recipe:  # TF-IDF listed its words, and split texts by this rule
        recipe["idf"] = np.array(recipe["idf"])
        recipe["counter"] = CountVectorizer(
            token_pattern=r"[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+|\S",
            ngram_range=(1, 2),
            vocabulary=recipe.pop("terms"),
            dtype=np.float32,
        )
    labeller = Labeller.of(old["estimator"], distances=None)
    column, excluded = old["task_column"], old["excluded_workers"]
    return Model([labeller], recipe, column, excluded, [UNNAMED])
