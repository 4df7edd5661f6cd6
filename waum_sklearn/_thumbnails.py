"""Small copies of users' images, from files or arrays."""

import base64
import io
import math
import os
import struct
import zlib
from collections.abc import Hashable
from typing import Any

import numpy as np

from ._extras import import_extra
from ._review import look_up

_SIZE = 256


def thumbnail(images: Any, task: Hashable) -> np.ndarray | None:
    """Give the RGB bytes of a task's image, if it has one, at most `_SIZE` a side."""
    if (image := look_up(images, task)) is None:
        return None
    return _read(image, task) if _is_path(image) else _shrink(image, task)


def data_url(images: Any, task: Hashable) -> str | None:
    """Give a task's thumbnail, if it has one, in a form that a page can hold."""
    if (pixels := thumbnail(images, task)) is None:
        return None
    kind, encode = ("jpeg", _jpeg) if _is_path(look_up(images, task)) else ("png", _png)
    return f"data:image/{kind};base64,{base64.b64encode(encode(pixels)).decode()}"


def _is_path(image: Any) -> bool:
    return isinstance(image, str | os.PathLike)


def _shrink(image: Any, task: Hashable) -> np.ndarray:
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
    step = math.ceil(max(pixels.shape[:2]) / _SIZE)
    pixels = _to_bytes(pixels[::step, ::step, :3])
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))


def _read(path: str | os.PathLike, task: Hashable) -> np.ndarray:
    Image = import_extra("PIL.Image", "plot")
    ImageOps = import_extra("PIL.ImageOps", "plot")
    try:
        with Image.open(path) as file:
            file.thumbnail((_SIZE, _SIZE))
            image = ImageOps.exif_transpose(file)
    except OSError as error:
        raise ValueError(
            f"The image of task {task!r}, {os.fspath(path)!r}, cannot be read "
            f"({error}). Replace the file, or leave this task out of images."
        ) from error
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255.
        return _shrink(image, task)
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image.convert("RGBA")))[:, :, :3]


def _to_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    pixels = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
    pixels -= min(pixels.min(), 0)
    return np.rint(255 * pixels / max(pixels.max(), 1)).astype(np.uint8)


def _jpeg(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    import_extra("PIL.Image", "plot").fromarray(pixels).save(file, "JPEG", quality=85)
    return file.getvalue()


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
