"""Turn the tasks' data into a matrix, by a recipe that serves for later tasks too.

A recipe is a dict of builtins and arrays: what the transformers learned, and not the
transformers. It is stored with the model, so a change to its keys, or to what is done
with them, needs a new `FORMAT_VERSION`.
"""

import os
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from .._data._features import require_finite
from .._reading import FeatureTable
from .._utils._messages import some, warn
from ._familiarity import fit_gaussian, mahalanobis
from ._inputs import TaskData
from ._terms import apply_terms, learn_terms

MAX_CATEGORIES = 200
_N_OUTSIDE = 5  # fewer new values may fall outside a column's range by chance
_NO_FEATURES = (
    "No features were given, so the labels come from the answers alone and nothing was "
    "pruned. To find ambiguous tasks, add --features, --texts or --images."
)

Recipe = dict[str, Any]


def learn_features(
    data: TaskData, flags: Namespace
) -> tuple[Any, np.ndarray | None, Recipe, str]:
    """Give a run's features, their held-out distances, the recipe and a description."""
    recipe: Recipe = {"kind": flags.kind}
    if flags.kind == "none":
        return None, None, recipe, _NO_FEATURES
    if data.texts is not None and flags.encoder is None:
        terms, X, distances = learn_terms(data.texts)
        description = f"Features: TF-IDF of the texts, with {X.shape[1]:,} terms."
        return X, distances, recipe | terms, description
    X, distances = _dense_features(recipe, data, flags), np.zeros(len(data.tasks))
    if (numbers := _numbers(X, recipe)).size:
        recipe["gaussian"], distances = fit_gaussian(numbers)
    origin = f"{X[0].size:,} per task, from {flags.features}"
    if "encoder" in recipe:
        origin = f"embeddings by {flags.encoder or recipe['encoder']}"
    return X, distances, recipe, f"Features: {origin}."


def apply_recipe(
    recipe: Recipe, data: TaskData, flags: Namespace
) -> tuple[Any, np.ndarray | None]:
    """Give the features of later tasks, and their distances from those of the run."""
    if flags.kind == "none":
        return None, None
    if data.texts is not None and "idf" in recipe:
        X, distances = apply_terms(recipe, data.texts)
        if len(unknown := data.tasks[np.diff(X.indptr) == 0]):
            warn(
                f"The texts of the tasks {some(unknown)} have no word that the model "
                "knows, so they say nothing about their labels."
            )
        return X, distances
    X = _dense_features(recipe, data, flags)
    if "gaussian" not in recipe:
        return X, np.zeros(len(X))
    return X, mahalanobis(recipe["gaussian"], _numbers(X, recipe), np.arange(len(X)))


def _numbers(X: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Leave out a table's categories, in which no task can lie far from the rest."""
    return X[:, : len(recipe["numeric"])] if "numeric" in recipe else X


def _dense_features(recipe: Recipe, data: TaskData, flags: Namespace) -> np.ndarray:
    """Follow the `recipe`. In a run it is still blank, and is filled in on the way."""
    if data.table is not None:
        if "numeric" not in recipe:
            recipe |= _learn_table(data.table)
        _note_drift(data.table, recipe)
        X = _encode_table(data.table, recipe)
    elif data.array is not None:
        X = data.array
        if X.shape[1:] != recipe.setdefault("shape", X.shape[1:]):
            raise ValueError(
                f"The rows of {flags.features} have the shape {X.shape[1:]}, and the "
                f"model learned from {recipe['shape']}. Make them as the run's were."
            )
    else:
        X = _embed(recipe, data, flags)
    require_finite(X, data.tasks)
    return X


def _learn_table(table: FeatureTable) -> Recipe:
    categories = {}
    for name, cells in table.categories.items():
        counts = cells.value_counts().sort_index()
        categories[name] = sorted(counts.nlargest(MAX_CATEGORIES).index.tolist())
    return {
        "numeric": table.numbers.columns.tolist(),
        "medians": [float(np.nanmedian(cells)) for _, cells in table.numbers.items()],
        "lows": table.numbers.min().tolist(),
        "highs": table.numbers.max().tolist(),
        "categories": categories,
    }


def _note_drift(table: FeatureTable, recipe: Recipe) -> None:
    """Name the columns that lie mostly where the model has never been."""
    X = table.numbers.to_numpy()
    n_outside = (np.less(X, recipe["lows"]) | np.greater(X, recipe["highs"])).sum(0)
    is_far = (n_outside >= _N_OUTSIDE) & (2 * n_outside > np.isfinite(X).sum(axis=0))
    if is_far.any():
        warn(
            f"Most values under {some(table.numbers.columns[is_far])} are outside the "
            "range that the model learned from, so it can say little of these tasks. "
            "Check the units, or make a new model with waum run."
        )


def _encode_table(table: FeatureTable, recipe: Recipe) -> np.ndarray:
    X = table.numbers.to_numpy()
    if (n_empty := np.isnan(X).sum(axis=0)).any():
        warn(
            f"Filled {n_empty.sum():,} empty cells under "
            f"{some(table.numbers.columns[n_empty > 0])} with their column's median."
        )
        X = SimpleImputer().fit([recipe["medians"]]).transform(X)
    if not (known := list(recipe["categories"].values())):
        return X
    for (name, cells), categories in zip(table.categories.items(), known, strict=True):
        if len(others := cells[~cells.isin(categories)]):
            warn(
                f"{len(others):,} tasks have a category under {name!r} that is not "
                f"among the model's {len(categories):,}: {some(others.unique())}. They "
                "count as in none."
            )
    one_hot = OneHotEncoder(
        categories=known, handle_unknown="ignore", sparse_output=False, dtype=X.dtype
    )
    return np.hstack([X, one_hot.fit_transform(table.categories.to_numpy(object))])


def _embed(recipe: Recipe, data: TaskData, flags: Namespace) -> np.ndarray:
    from ..encoders import ImageEncoder, TextEncoder

    encoder: Any = (ImageEncoder if flags.images else TextEncoder)(
        cache_dir=flags.cache_dir, device=flags.device
    )
    name = flags.encoder or recipe.get("encoder", encoder.model)
    encoder.set_params(model=name).fit()
    recipe.setdefault("encoder", os.path.abspath(name) if os.path.isdir(name) else name)

    # The embedding of a fixed item tells the encoder, whose weights are not stored.
    with TemporaryDirectory() as folder:
        image = Path(folder, "ramp.pgm")
        image.write_bytes(b"P5 16 16 255 " + bytes(range(256)))
        item = image if flags.images else "A good film, and not a bad one."
        [now] = encoder.transform([item])
    then = np.array(recipe.setdefault("probe", now.tolist()))
    # Another device rounds differently, and another model does much more.
    tolerance = 0.02 * np.linalg.norm(then)
    if now.shape != then.shape or np.linalg.norm(now - then) > tolerance:
        raise ValueError(
            f"The encoder {name} does not give the embeddings that the model learned "
            f"from, which {recipe['encoder']} gave. Name a copy of that one with "
            "--encoder, or make a new model with waum run."
        )
    encoder.set_params(verbose=flags.verbose)
    return encoder.transform(data.images if flags.images else data.texts)
