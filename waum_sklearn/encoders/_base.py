"""What the text and the image encoder share: loading, batches and the cache."""

import hashlib
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import torch
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from .._storage._format import Stored
from .._utils._devices import checked_device, cpu_by_default, resolve_device
from .._utils._extras import import_extra
from .._utils._messages import some, warn
from .._utils._parameters import COUNT, Rule
from ._models import ImageModel, TextModel, quietly


class Embedder(Protocol):
    """A loaded model."""

    @property
    def network(self) -> torch.nn.Module:
        """All of its layers."""

    @property
    def body(self) -> torch.nn.Module:
        """The part that users know as `model_`."""

    def embed(self, items: list[Any]) -> np.ndarray:
        """Embed one batch."""


class BaseEncoder(
    Stored, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC
):
    """Load a model, and embed in batches whatever is not in the cache."""

    _item_types: tuple[type, ...]
    _items_are: str
    _library: str
    _model_class: type[TextModel | ImageModel]

    def __init__(
        self,
        model: str | PathLike[str],
        batch_size: int,
        cache_dir: str | PathLike[str] | None,
        device: Any,
        verbose: int,
    ) -> None:
        self.model = model
        self.batch_size = batch_size
        self.cache_dir = cache_dir
        self.device = device
        self.verbose = verbose

    @cpu_by_default()
    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the model. Nothing is learned from the data.

        Parameters
        ----------
        X, y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted encoder.
        """
        Rule(_is_path, "a model's name or a folder").check(model=self.model)
        COUNT.check(batch_size=self.batch_size)
        Rule(_is_path, "a folder").or_none().check(cache_dir=self.cache_dir)
        checked_device(self.device)
        import_extra(self._library, "embed")
        self.__dict__.pop("_model_digest", None)  # a failed load leaves us unfitted
        try:
            with quietly():
                model, untrained = self._model_class.load(fspath(self.model))
                self._n_features_out = model.embed([self._example()]).shape[1]
        except (OSError, ValueError, TypeError, AttributeError, ImportError) as error:
            raise ValueError(
                f"{fspath(self.model)!r} could not be loaded as an encoder of "
                f"{self._items_are}. Check the name and the connection, or give a "
                f"folder that holds such a model. The cause: {str(error).strip()}"
            ) from error
        # These weights are drawn at random, as is the pooler of a classifier's ViT.
        if essential := sorted(name for name in untrained if "pooler" not in name):
            essential = [name.removeprefix("0.model.") for name in essential]
            warn(
                f"{fspath(self.model)!r} lacks the weights {some(essential)}, so its "
                "embeddings are partly random. Choose another model."
            )
        # Weights identify a model, whereas a name or a folder may come to hold others.
        digest = hashlib.sha256(model.recipe().encode())
        for name, weights in model.network.state_dict().items():
            if name not in untrained:
                digest.update(weights.contiguous().numpy())
        self._embedder: Embedder = model
        self._model_digest = digest.digest()
        return self

    @property
    def model_(self) -> torch.nn.Module:
        """The network."""
        return self._embedder.body

    def transform(self, X: Any) -> np.ndarray:
        """Embed each item.

        Parameters
        ----------
        X : array-like of shape (n_items,) or (n_items, 1)
            Texts for a `TextEncoder`, paths of files for an `ImageEncoder`.

        Returns
        -------
        ndarray of float32, of shape (n_items, n_features)
            One embedding per item.
        """
        check_is_fitted(self)
        items = self._checked_items(X)
        digests = [
            hashlib.sha256(self._model_digest + self._content(item)).digest()
            for item in items
        ]
        vectors = np.empty((len(items), self._n_features_out), dtype=np.float32)
        with open_cache(self.cache_dir) as cache, cpu_by_default():
            new = {
                digest: item
                for digest, item in zip(digests, items, strict=True)
                if cache.get(digest) is None
            }
            for batch, embedded in self._embedded_batches(new):
                cache.add(batch, embedded)
            for row, digest in enumerate(digests):
                vectors[row] = cache.get(digest)
        return vectors

    def _embedded_batches(
        self, items: dict[bytes, Any]
    ) -> Iterator[tuple[list[bytes], np.ndarray]]:
        # Texts of about the same length need little padding.
        digests = sorted(items, key=lambda digest: len(str(items[digest])))
        hidden = not (self.verbose and items)
        self._embedder.network.to(resolve_device(self.device))
        try:
            with tqdm(desc="Embedding", total=len(items), disable=hidden) as bar:
                for start in range(0, len(digests), self.batch_size):
                    batch = digests[start : start + self.batch_size]
                    yield (
                        batch,
                        self._embedder.embed([items[digest] for digest in batch]),
                    )
                    bar.update(len(batch))
        finally:
            self._embedder.network.cpu()

    def _checked_items(self, X: Any) -> list[Any]:
        items = np.asarray(X, dtype=object)
        if items.ndim == 0 or items.shape[1:] not in [(), (1,)]:
            raise ValueError(
                f"X must be a list or a single column of {self._items_are}, but has "
                f"shape {items.shape}. Select the column, for example with a "
                "ColumnTransformer."
            )
        items = items.ravel()
        rows = [i for i, x in enumerate(items) if not isinstance(x, self._item_types)]
        if rows:
            raise ValueError(
                f"X must hold {self._items_are}, but its rows {some(rows)} are "
                f"{some(items[rows])}. Fill them in, or drop them."
            )
        return items.tolist()

    @abstractmethod
    def _example(self) -> Any:
        """Give an item on which to try the model."""

    @abstractmethod
    def _content(self, item: Any) -> bytes:
        """Give the bytes that identify an item."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model_digest")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags


def _is_path(value: Any) -> bool:
    return isinstance(value, str | PathLike)


class VectorCache:
    """Float32 vectors under the digest of what they were computed from."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute(
            "CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB)"
        )

    def get(self, digest: bytes) -> np.ndarray | None:
        """Give a stored vector, or None."""
        query = "SELECT vector FROM vectors WHERE digest = ?"
        row = self._database.execute(query, [digest]).fetchone()
        return None if row is None else np.frombuffer(row[0], dtype="<f4")

    def add(self, digests: Sequence[bytes], vectors: np.ndarray) -> None:
        """Store vectors at once, so that an interrupted run keeps what it has done."""
        rows = zip(digests, map(np.ndarray.tobytes, vectors.astype("<f4")), strict=True)
        with self._database:
            self._database.executemany("REPLACE INTO vectors VALUES (?, ?)", rows)


@contextmanager
def open_cache(folder: str | PathLike[str] | None) -> Iterator[VectorCache]:
    """Open the cache in `folder`; with None, one that is gone once it is closed."""
    path = ""
    if folder is not None:
        Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
        path = str(Path(folder, "embeddings.sqlite").expanduser())
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            yield VectorCache(database)
    except sqlite3.DatabaseError as error:
        raise OSError(
            f"The cache {path} cannot be used ({error}). Delete it, or choose another "
            "folder."
        ) from error
