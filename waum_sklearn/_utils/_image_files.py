"""Read an image file as a person would see it, in little more than its own memory."""

import math
import os
import struct
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from ._extras import import_extra
from ._messages import warn

if TYPE_CHECKING:
    from PIL.Image import Image as PillowImage

MAX_PIXELS = 120_000_000
MAX_SIDE = 100_000
# A larger image is shrunk to this as it is converted.
WORKING_SIDE = 4_096
_STRIP_PIXELS = 2**20
_ORIENTATION, _BITS, _SAMPLE_FORMAT, _SIGNED = 274, 258, 339, 2  # TIFF's numbers


def open_rgb(
    path: str | os.PathLike, max_size: int | None = None, *, stretch: bool = True
) -> "PillowImage":
    """Give the image upright, on white, and at most `max_size` pixels on a side.

    With more than 8 bits, white is the brightest pixel if `stretch`, which suits the
    eye. If not, it is the top of the type's range, so that images can be compared.
    """
    Image = import_extra("PIL.Image", "plot")
    try:
        with warnings.catch_warnings():  # we have a limit of our own
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # of EXIF
            with Image.open(path) as file:
                if max_size is not None:
                    file.draft(None, (max_size, max_size))  # decodes less of a JPEG
                _check_size(*file.size)
                file.load()
                factor = math.ceil(max(file.size) / WORKING_SIDE) if max_size else 1
                image = _to_rgb(file, factor, stretch)
                orientation = _orientation(file)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(
            f"The image {path} cannot be read ({error}). Replace the file, or remove "
            "it and its task."
        ) from error
    if max_size is not None:
        image.thumbnail((max_size, max_size))
    image.getexif()[_ORIENTATION] = orientation
    return import_extra("PIL.ImageOps", "plot").exif_transpose(image)


def _orientation(file: "PillowImage") -> int:
    """Give the EXIF orientation. As in viewers, a broken one is ignored."""
    try:
        return int(file.getexif().get(_ORIENTATION, 1))
    except (struct.error, OSError, SyntaxError, TypeError, ValueError):
        return 1


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise ValueError(
            f"it has {width:,} x {height:,} pixels, and the limits are "
            f"{MAX_PIXELS // 10**6} megapixels and {MAX_SIDE:,} on a side: shrink it"
        )


def _to_rgb(file: "PillowImage", factor: int, stretch: bool) -> "PillowImage":
    """Convert a strip at a time, and shrink by `factor`."""
    Image = import_extra("PIL.Image", "plot")
    width, height = file.size
    step = factor * math.ceil(_STRIP_PIXELS / width / factor)
    boxes = [(0, top, width, min(top + step, height)) for top in range(0, height, step)]
    is_deep = file.mode.startswith(("I", "F"))  # converting would clip these at 255
    if is_deep:
        ends = np.array([(s.min(), s.max()) for s in (_levels(file, b) for b in boxes)])
        darkest, brightest = ends.min(), ends.max()
        black, white = (0, max(brightest, 0) or 1) if stretch else _type_range(file)
        if not stretch:
            _warn_if_lost(np.array([darkest, brightest]), black, white)
    image = Image.new("RGB", (math.ceil(width / factor), math.ceil(height / factor)))
    for box in boxes:
        if is_deep:
            strip = Image.fromarray(_to_bytes(_levels(file, box), black, white))
        else:
            strip = file.crop(box)
        paper = Image.new("RGBA", strip.size, "white")
        strip = Image.alpha_composite(paper, strip.convert("RGBA")).convert("RGB")
        image.paste(strip.reduce(factor), (0, box[1] // factor))
    return image


def _levels(file: "PillowImage", box: tuple[int, int, int, int]) -> np.ndarray:
    return np.nan_to_num(np.asarray(file.crop(box), dtype=float))


def _to_bytes(levels: np.ndarray, black: float, white: float) -> np.ndarray:
    shifted = levels.clip(black, white) - black
    return (255 * shifted / (white - black)).astype(np.uint8)


def _type_range(file: Any) -> tuple[float, float]:
    """Give the values of black and white. Pillow's mode does not tell the depth."""
    if file.mode == "F":
        return 0, 1
    tags = getattr(file, "tag_v2", {})  # only TIFF has other depths than 16 bits
    n_levels = 2 ** tags.get(_BITS, [16])[0]
    black = -n_levels // 2 if tags.get(_SAMPLE_FORMAT, [1])[0] == _SIGNED else 0
    return black, black + n_levels - 1


def _warn_if_lost(ends: np.ndarray, black: float, white: float) -> None:
    """Warn if the darkest and the brightest pixel are clipped, or become the same."""
    span = np.ptp(ends) / (white - black)
    if 0 < span < 1 / 255 or ends[0] < black or ends[1] > white:
        warn(
            f"Images are scaled by the range of their type, here {black:,} to "
            f"{white:,}, and some come out blank or clipped. Rescale them all by one "
            "factor to fill that range, or save them with 8 bits."
        )
