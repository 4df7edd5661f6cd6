"""Turn the tasks' data into a matrix, by a recipe that serves for later tasks too.

A recipe is a dict of builtins and arrays: what the transformers learned, and not the
transformers. It is stored with the model, so a change to its keys, or to what is done
with them, needs a new `FORMAT_VERSION`.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from .._data._features import require_finite
from .._data._votes import Votes
from .._reading import FeatureTable
from .._utils._messages import some, warn
from ._familiarity import fit_gaussian, mahalanobis
from ._options import Options
from ._task_data import TaskData
from ._terms import apply_terms, learn_terms

MAX_CATEGORIES = 200
_N_OUTSIDE = 5  # fewer new values may fall outside a column's range by chance
_MAX_HIDDEN = 128  # with more classes, a network is smaller than a linear model
_NO_FEATURES = (
    "No features were given, so the labels come from the answers alone and nothing was "
    "pruned. To find ambiguous tasks, add --features, --texts or --images."
)

Recipe = dict[str, Any]


@dataclass(frozen=True, eq=False)
class LearnedFeatures:
    """The features of a run's tasks, and how to make those of later ones."""

    X: Any  # None, for answers alone
    recipe: Recipe
    distances: np.ndarray | None  # of each task's input from the others
    description: str

    def settings(self, votes: Votes, aggregation: str) -> dict[str, Any]:
        """Give the parameters of a `WAUMAggregator` that suit these features."""
        if "hashes" not in self.recipe:
            return {}
        n_classes = votes.n_classes
        # Classes are nearly linear in words, and a wide layer only takes longer.
        narrow = {"net_params": {"module__hidden": min(4 * n_classes, _MAX_HIDDEN)}}
        # A classifier learns hard labels, which do not say how people would split.
        if n_classes > _MAX_HIDDEN or aggregation == "distribution":
            return narrow
        return narrow | {
            "feature_model": LogisticRegression(C=10, solver="newton-cg"),
            # A step costs the whole vocabulary, and margins need only 20 an epoch.
            "batch_size": int(
                np.clip(np.count_nonzero(votes.n_answers) // 20, 64, 1024)
            ),
        }


def learn_features(data: TaskData, options: Options) -> LearnedFeatures:
    """Turn the data of a run into features."""
    recipe: Recipe = {"kind": options.kind}
    if options.kind == "none":
        return LearnedFeatures(None, recipe, None, _NO_FEATURES)
    if data.texts is not None and options.encoder is None:
        terms, X, distances = learn_terms(data.texts)
        description = f"Features: TF-IDF of the texts, with {X.shape[1]:,} terms."
        return LearnedFeatures(X, recipe | terms, distances, description)

    if data.table is not None:
        recipe |= _learn_table(data.table)
        X = _encode_table(data.table, recipe)
        origin = f"{X.shape[1]:,} per task, from {options.features}"
    elif data.array is not None:
        X, recipe["shape"] = data.array, data.array.shape[1:]
        origin = f"{X[0].size:,} per task, from {options.features}"
    else:
        encoder = _fitted_encoder(options.encoder, options)
        name = encoder.model
        recipe["encoder"] = os.path.abspath(name) if os.path.isdir(name) else name
        recipe["probe"] = _embed_probe(encoder, options).tolist()
        X, origin = _embed(encoder, data), f"embeddings by {name}"
    require_finite(X, data.tasks)
    distances = np.zeros(len(X))
    if (numbers := _numbers(X, recipe)).size:
        recipe["gaussian"], distances = fit_gaussian(numbers)
    return LearnedFeatures(X, recipe, distances, f"Features: {origin}.")


def apply_recipe(
    recipe: Recipe, data: TaskData, options: Options
) -> tuple[Any, np.ndarray | None]:
    """Give the features of later tasks, and their distances from those of the run."""
    if data.texts is not None and "idf" in recipe:
        X, distances = apply_terms(recipe, data.texts)
        if len(unknown := data.tasks[np.diff(X.indptr) == 0]):
            warn(
                f"The texts of the tasks {some(unknown)} have no word that the model "
                "knows, so they say nothing about their labels."
            )
        return X, distances
    X = _dense_features(recipe, data, options)
    require_finite(X, data.tasks)
    if "gaussian" not in recipe:
        return X, np.zeros(len(X))
    return X, mahalanobis(recipe["gaussian"], _numbers(X, recipe), np.arange(len(X)))


def _numbers(X: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Leave out a table's categories, in which no task can lie far from the rest."""
    return X[:, : len(recipe["numeric"])] if "numeric" in recipe else X


def _dense_features(recipe: Recipe, data: TaskData, options: Options) -> np.ndarray:
    if data.table is not None:
        _note_drift(data.table, recipe)
        return _encode_table(data.table, recipe)
    if data.array is not None:
        if data.array.shape[1:] != recipe["shape"]:
            raise ValueError(
                f"The rows of {options.features} have the shape "
                f"{data.array.shape[1:]}, and the model learned from "
                f"{recipe['shape']}. Make them as those of the run were made."
            )
        return data.array
    encoder = _fitted_encoder(options.encoder or recipe["encoder"], options)
    now, then = _embed_probe(encoder, options), np.array(recipe["probe"])
    # Another device rounds differently, and another model does much more.
    tolerance = 0.02 * np.linalg.norm(then)
    if now.shape != then.shape or np.linalg.norm(now - then) > tolerance:
        raise ValueError(
            f"The encoder {encoder.model} does not give the embeddings that the model "
            f"learned from, which {recipe['encoder']} gave. Name a copy of that one "
            "with --encoder, or make a new model with waum run."
        )
    return _embed(encoder, data)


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


def _fitted_encoder(model: str | None, options: Options) -> Any:
    from ..encoders import ImageEncoder, TextEncoder

    encoder = (ImageEncoder if options.images else TextEncoder)(
        cache_dir=options.cache_dir, device=options.device, verbose=options.verbose
    )
    return (encoder if model is None else encoder.set_params(model=model)).fit()


def _embed(encoder: Any, data: TaskData) -> np.ndarray:
    return encoder.transform(data.texts if data.images is None else data.images)


def _embed_probe(encoder: Any, options: Options) -> np.ndarray:
    """Embed a fixed item, by which the encoder is recognised without its weights."""
    with TemporaryDirectory() as folder:
        (image := Path(folder, "ramp.pgm")).write_bytes(
            b"P5 16 16 255 " + bytes(range(256))
        )
        item = image if options.images else "A good film, and not a bad one."
        vector = encoder.set_params(verbose=0).transform([item])[0]
    encoder.set_params(verbose=options.verbose)
    return vector
