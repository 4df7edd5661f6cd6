"""Large image files are shrunk as they are read, or refused unread."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageFile, ImageOps

from waum_sklearn._utils import _image_files
from waum_sklearn._utils._image_files import open_rgb


@pytest.mark.parametrize("size", [(13_000, 13_000), (1, 200_000)])
def test_image_past_the_limits_is_not_decoded(tmp_path, monkeypatch, size):
    Image.new("1", size).save(tmp_path / "huge.png")
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("decoded"))
    with pytest.raises(ValueError, match="huge.png.*120 megapixels.*shrink it"):
        open_rgb(tmp_path / "huge.png", 256)


def test_limit_is_on_what_a_jpeg_decodes(tmp_path, monkeypatch):
    Image.new("L", (800, 400), 99).save(tmp_path / "photo.jpg")
    monkeypatch.setattr(_image_files, "MAX_PIXELS", 100 * 50)
    assert_array_equal(open_rgb(tmp_path / "photo.jpg", 50), np.full((25, 50, 3), 99))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mode", ["RGB", "P", "L"])
def test_strips_join_into_the_upright_image(tmp_path, monkeypatch, mode, suffix):
    pixels = np.random.default_rng(0).integers(256, size=(60, 90, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).convert(mode).save(
        path := tmp_path / f"a.{suffix}", exif=exif
    )
    with Image.open(path) as file:
        expected = ImageOps.exif_transpose(file).convert("RGB")
    monkeypatch.setattr(_image_files, "_STRIP_PIXELS", 700)
    monkeypatch.setattr(_image_files, "WORKING_SIDE", 30)
    assert_array_equal(open_rgb(path), expected)
    assert_allclose(open_rgb(path, 30), np.asarray(expected.reduce(3), int), atol=1)


@pytest.mark.parametrize("suffix", ["png", "webp", "jpg"])
def test_broken_exif_leaves_the_pixels_readable(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112], exif[0x010F] = 1, "maker"
    whole, rng = exif.tobytes(), np.random.default_rng(0)
    cut_short = [whole[:size] for size in range(7, len(whole))]
    garbled = [whole[:size] + rng.bytes(20) for size in range(6, len(whole))]
    for block in cut_short + garbled:
        Image.new("RGB", (4, 4), "white").save(path, exif=block)
        assert_array_equal(open_rgb(path), 255)
