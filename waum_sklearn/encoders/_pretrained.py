"""The encoders of texts and of images."""

from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

from .._storage._format import public
from ._base import BaseEncoder
from ._models import ImageModel, TextModel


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
