"""Turn the tasks' data into a matrix, by a recipe that serves for later tasks too.

A recipe is a dict of builtins and arrays: what the transformers learned, and not the
transformers. It is stored with the model, so a change to its keys, or to what is done
with them, needs a new `FORMAT_VERSION`.
"""

import os
import unicodedata
from argparse import Namespace
from collections.abc import Iterable
from functools import cache
from itertools import chain, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, normalize

from .._data._features import require_finite
from .._reading._task_files import FeatureTable
from .._utils._arrays import divide
from .._utils._messages import some, warn
from ._familiarity import fit_gaussian, mahalanobis
from ._inputs import TaskData

MAX_CATEGORIES = 200
_N_OUTSIDE = 5  # fewer new values may fall outside a column's range by chance
MAX_TERMS = 20_000
_MIN_TEXTS = 2
_N_HASHES = 2**20

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no space between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_JOINERS = "\u200c\u200d"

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
    if data.table is not None:
        _note_drift(data.table, recipe)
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
        X = _encode_table(data.table, recipe)
    elif data.array is not None:
        X = data.array
        if X.shape[1:] != recipe.setdefault("shape", X.shape[1:]):
            raise ValueError(
                f"The rows of {flags.features} have the shape {X.shape[1:]}, and the "
                f"model learned from {recipe['shape']}. Make them as in the run."
            )
    else:
        X = _embed(recipe, data, flags)
    require_finite(X, data.tasks)
    return X


def learn_terms(texts: Iterable[str]) -> tuple[Recipe, Any, np.ndarray]:
    """Fit TF-IDF. Give its recipe, the matrix, and each text's held-out distance.

    A term is a word or a pair of words. To keep the texts private, it is stored only
    as a hash of 20 bits, and only if two texts have it.
    """
    counts = _count_hashes(texts)
    n_texts = np.bincount(counts.indices, minlength=_N_HASHES)
    frequent = np.argsort(-n_texts, kind="stable")[:MAX_TERMS]
    hashes = np.sort(frequent[n_texts[frequent] >= _MIN_TEXTS]).astype(np.int32)
    if len(hashes) == 0:
        hashes = np.zeros(1, np.int32)  # a model needs a column, even an empty one
    idf = np.log((1 + counts.shape[0]) / (1 + n_texts[hashes])) + 1
    terms = {"hashes": hashes, "idf": idf.astype(np.float32)}
    # Leave each text out without a refit: a term of n texts is then kept as often as
    # the terms of n - 1 texts are now.
    is_kept = np.bincount(hashes, minlength=_N_HASHES)
    share_kept = divide(np.bincount(n_texts, is_kept), np.bincount(n_texts))
    share_kept[:_MIN_TEXTS] = 0
    share_kept[max(_MIN_TEXTS, n_texts[hashes].min() + 1) :] = 1
    distances = _unknown_share(counts, share_kept[(n_texts - 1).clip(min=0)])
    return terms, _weigh(counts[:, hashes], terms["idf"]), distances


def apply_terms(terms: Recipe, texts: Iterable[str]) -> tuple[Any, np.ndarray | None]:
    """Give the matrix of later texts, and their distances from those of the run."""
    if counter := terms.get("counter"):  # a converted model has words, and no hashes
        return _weigh(counter.transform(texts), terms["idf"]), None
    counts, hashes = _count_hashes(texts), terms["hashes"]
    distances = _unknown_share(counts, np.bincount(hashes, minlength=_N_HASHES))
    return _weigh(counts[:, hashes], terms["idf"]), distances


def _count_hashes(texts: Iterable[str]) -> Any:
    return HashingVectorizer(
        preprocessor=lambda text: unicodedata.normalize("NFC", text).lower(),
        token_pattern=token_pattern(),
        ngram_range=(1, 2),
        n_features=_N_HASHES,
        norm=None,
        alternate_sign=False,
        dtype=np.float32,
    ).transform(texts)


@cache
def token_pattern() -> str:
    """Match a word or any other character, each with its combining marks."""
    # Python's patterns have no class for marks. Planes 0, 1 and 14 hold them all.
    characters = map(chr, chain(range(0x20000), range(0xE0000, 0xE0200)))
    runs = groupby(characters, lambda c: unicodedata.category(c).startswith("M"))
    spans = [list(run) for is_mark, run in runs if is_mark]
    mark = f"[{''.join(f'{span[0]}-{span[-1]}' for span in spans)}{_JOINERS}]"
    letter = rf"[^\W{_UNSPACED}]"
    return rf"{letter}+(?:{mark}+{letter}*)*|\S{mark}*"


def _weigh(counts: Any, idf: np.ndarray) -> Any:
    counts.data = (1 + np.log(counts.data)) * idf[counts.indices].astype(np.float32)
    return sparse.csr_array(normalize(counts))


def _unknown_share(counts: Any, is_known: np.ndarray) -> np.ndarray:
    """Give the share of each text's terms that are unknown; 1 if it has none."""
    return 1 - divide(counts.sign() @ is_known, np.diff(counts.indptr))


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

    # The weights are not stored, so an encoder is recognised by one fixed embedding.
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
