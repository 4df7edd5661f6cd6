"""The encoders of texts and of images, with their batches and their cache."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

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

from .._storage._format import Stored, public
from .._utils._devices import checked_device, cpu_by_default, resolve_device
from .._utils._extras import import_extra
from .._utils._messages import some, warn
from .._utils._parameters import COUNT, Rule
from ._models import ImageModel, TextModel, quietly

_PATH = Rule(lambda v: isinstance(v, str | PathLike), "a string or a path")


class BaseEncoder(
    Stored, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Load a model, and embed in batches whatever is not in the cache."""

    _item_types: tuple[type, ...]
    _items_are: str
    _library: str
    _model_class: type[TextModel | ImageModel]
    _example: Callable[..., Any]  # gives an item on which to try the model
    _content: Callable[..., bytes]  # gives the bytes that identify an item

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
        _PATH.check(model=self.model)
        COUNT.check(batch_size=self.batch_size)
        _PATH.or_none().check(cache_dir=self.cache_dir)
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
        self._embedder = model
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
        find = "SELECT vector FROM vectors WHERE digest = ?"
        with _open_cache(self.cache_dir) as cache, cpu_by_default():
            new = {
                digest: item
                for digest, item in zip(digests, items, strict=True)
                if cache.execute(find, [digest]).fetchone() is None
            }
            self._embed(new, cache)
            for row, digest in enumerate(digests):
                (stored,) = cache.execute(find, [digest]).fetchone()
                vectors[row] = np.frombuffer(stored, dtype="<f4")
        return vectors

    def _embed(self, items: dict[bytes, Any], cache: sqlite3.Connection) -> None:
        """Put the vector of each item in the `cache`, under the item's digest."""
        # Texts of about the same length need little padding.
        digests = sorted(items, key=lambda digest: len(str(items[digest])))
        hidden = not (self.verbose and items)
        self._embedder.network.to(resolve_device(self.device))
        try:
            with tqdm(desc="Embedding", total=len(items), disable=hidden) as bar:
                for start in range(0, len(digests), self.batch_size):
                    batch = digests[start : start + self.batch_size]
                    vectors = self._embedder.embed([items[digest] for digest in batch])
                    stored = map(np.ndarray.tobytes, vectors.astype("<f4"))
                    rows = zip(batch, stored, strict=True)
                    with cache:  # commits, so that an interrupted run keeps its work
                        cache.executemany("REPLACE INTO vectors VALUES (?, ?)", rows)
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

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model_digest")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags


@contextmanager
def _open_cache(folder: str | PathLike[str] | None) -> Iterator[sqlite3.Connection]:
    """Open the cache in `folder`; with None, one that is gone once it is closed."""
    path = ""
    if folder is not None:
        Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
        path = str(Path(folder, "embeddings.sqlite").expanduser())
    table = "vectors (digest BLOB PRIMARY KEY, vector BLOB)"
    try:
        with closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            yield cache
    except sqlite3.DatabaseError as error:
        raise OSError(
            f"The cache {path} cannot be used ({error}). Delete it, or choose another "
            "folder."
        ) from error


@public
class TextEncoder(BaseEncoder):
    """Embed texts with a pretrained model.

    The model runs in sentence-transformers, with the pooling, the length, the default
    prompt and the further layers that it states. One that states none gives the mean
    over at most 512 tokens, or the last of them for a causal language model. Vectors
    have unit length, unless the model states another similarity than the cosine.

    Parameters
    ----------
    model : str or path-like, default="sentence-transformers/all-MiniLM-L6-v2"
        A model's name on Hugging Face, or a folder that holds one.
    batch_size : int, default=32
        The number of texts in one forward pass.
    cache_dir : path-like, default=None
        A folder in which embeddings are kept, by model and text, so that no text
        is embedded twice. None keeps nothing.
    device : str or torch.device, default="auto"
        "cpu" or a CUDA device. "auto" takes a GPU when there is one.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    model_ : torch.nn.Module
        The network. It is stored on the CPU.

    See Also
    --------
    ImageEncoder : The same for images.
    """

    _item_types = (str,)
    _items_are = "texts"
    _library, _model_class = "sentence_transformers", TextModel

    def __init__(
        self,
        model: str | PathLike[str] = "sentence-transformers/all-MiniLM-L6-v2",
        *,
        batch_size: int = 32,
        cache_dir: str | PathLike[str] | None = None,
        device: Any = "auto",
        verbose: int = 0,
    ) -> None:
        super().__init__(model, batch_size, cache_dir, device, verbose)

    def _example(self) -> str:
        return "text"

    def _content(self, item: str) -> bytes:
        return item.encode()


@public
class ImageEncoder(BaseEncoder):
    """Embed image files with a pretrained model.

    An embedding is the model's pooled output, or else its class token, or else the
    mean of the patches. A photo is turned upright by its EXIF tag, and transparency
    becomes white. An image of more than 8 bits is scaled by the range of its type,
    which is 0 to 1 for floats.

    Parameters
    ----------
    model : str or path-like, default="facebook/dinov2-small"
        A model's name on Hugging Face, or a folder that holds one.
    batch_size : int, default=16
        The number of images in one forward pass.
    cache_dir : path-like, default=None
        A folder in which embeddings are kept, by model and file content, so that no
        image is embedded twice, even if it is moved. None keeps nothing.
    device : str or torch.device, default="auto"
        "cpu" or a CUDA device. "auto" takes a GPU when there is one.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    model_ : torch.nn.Module
        The network. It is stored on the CPU.

    See Also
    --------
    TextEncoder : The same for texts.
    """

    _item_types = (str, PathLike)
    _items_are = "image files"
    _library, _model_class = "transformers", ImageModel

    def __init__(
        self,
        model: str | PathLike[str] = "facebook/dinov2-small",
        *,
        batch_size: int = 16,
        cache_dir: str | PathLike[str] | None = None,
        device: Any = "auto",
        verbose: int = 0,
    ) -> None:
        super().__init__(model, batch_size, cache_dir, device, verbose)

    def _example(self) -> BytesIO:
        return BytesIO(b"P5 8 8 255 " + bytes(64))  # a black square

    def _content(self, item: str | PathLike[str]) -> bytes:
        return Path(item).read_bytes()
