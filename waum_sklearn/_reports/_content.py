"""The users' texts and images: found by task, and made small enough to show."""

import base64
import io
import math
import os
import struct
import zlib
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._data._answers import Answers, type_hint
from .._utils._image_files import open_rgb
from .._utils._messages import some

_SIZE = 256
_PNG_SIZE = 128  # A photograph weighs several times more as PNG than as JPEG.


def check_keyed_by_task(values: Any, name: str, answers: Answers) -> None:
    """Refuse texts or images that cannot be looked up by the fitted tasks' ids."""
    if not isinstance(values, pd.Series | Mapping):
        raise TypeError(
            f"{name} must be a Series or a dict keyed by task, and this is a "
            f"{type(values).__name__}. If it is in the order of estimator.tasks_, "
            f"pass dict(zip(estimator.tasks_, {name}))."
        )
    keys = values.index if isinstance(values, pd.Series) else pd.Index(list(values))
    if not keys.is_unique:
        raise ValueError(
            f"{name} has several entries for {some(keys[keys.duplicated()].unique())}. "
            f"Keep one per task, for example with {name}[~{name}.index.duplicated()]."
        )
    tasks = answers.tasks.to_flat_index()
    if (keys.to_flat_index().get_indexer(tasks) < 0).all():
        raise ValueError(
            f"{name} has no entry for any fitted task. Key it by the task ids, "
            f"{some(tasks)}." + (type_hint(tasks, keys) if len(keys) else "")
        )


def look_up(values: Any, task: Hashable) -> Any:
    """Give a task's text or image, or None if it has none."""
    value = None if values is None else values.get(task)
    return None if pd.api.types.is_scalar(value) and pd.isna(value) else value


def thumbnail(images: Any, task: Hashable) -> np.ndarray | None:
    """Give a task's image, if it has one, as RGB bytes."""
    if (image := look_up(images, task)) is None:
        return None
    if isinstance(image, str | os.PathLike):
        return np.asarray(open_rgb(image, _SIZE))
    return _shrink(image, task, _SIZE)


def data_url(
    images: Any, task: Hashable, size: int = _SIZE, max_bytes: float = math.inf
) -> str | None:
    """Give a task's image, if it has one, in a form that a page can hold."""
    if (image := look_up(images, task)) is None:
        return None
    if isinstance(image, str | os.PathLike):
        kind, content = "jpeg", _jpeg(image, size, max_bytes)
    else:
        kind, content = "png", _png(_shrink(image, task, _PNG_SIZE))
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _jpeg(path: str | os.PathLike, size: int, max_bytes: float) -> bytes:
    """Give up some quality, and then size, until the image fits."""
    image = open_rgb(path, size)
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    while file.tell() > max_bytes and size >= _SIZE:
        image.thumbnail((size, size))
        image.save(file := io.BytesIO(), "JPEG", quality=60, optimize=True)
        size = size * 4 // 5
    return file.getvalue()


def _shrink(image: Any, task: Hashable, size: int) -> np.ndarray:
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    is_image = pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4) and pixels.size > 0
    if not is_image or pixels.dtype.kind not in "buif":
        raise ValueError(
            f"The image of task {task!r} has shape {np.shape(image)} and type "
            f"{pixels.dtype}. Pass a path, or numbers of shape (height, width) or "
            "(height, width, channels) with 1, 3 or 4 channels."
        )
    step = math.ceil(max(pixels.shape[:2]) / size)
    pixels = _to_bytes(pixels[::step, ::step, :3])
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))


def _to_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    pixels = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
    pixels -= min(pixels.min(), 0)
    return np.rint(255 * pixels / max(pixels.max(), 1)).astype(np.uint8)


def _png(pixels: np.ndarray) -> bytes:
    """Encode RGB bytes without Pillow, which a core install lacks."""
    height, width, _ = pixels.shape
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
