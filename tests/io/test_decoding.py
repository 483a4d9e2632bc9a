import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from mmsiou.errors import InputError
from mmsiou.io.bands import BandConfig
from mmsiou.io.rasters import open_scene, read_image_size
from mmsiou.structures.tiles import Tile

EXIF_ORIENTATION_TAG = 274
# Imports every module of mmsiou.io and reads the files in argv, with warnings as errors.
SCRIPT = """
import pkgutil, sys, warnings
from importlib import import_module
from pathlib import Path
import numpy, rasterio, shapely
from PIL import Image

warnings.simplefilter("error")
expected = Image.MAX_IMAGE_PIXELS, warnings.filters[:]
import mmsiou.io
for module in pkgutil.walk_packages(mmsiou.io.__path__, "mmsiou.io."):
    import_module(module.name)
assert (Image.MAX_IMAGE_PIXELS, warnings.filters) == expected
for path in sys.argv[1:]:
    with mmsiou.io.rasters.open_scene(Path(path), mmsiou.io.bands.BandConfig()) as scene:
        print(scene.width, scene.height)
assert (Image.MAX_IMAGE_PIXELS, warnings.filters) == expected
"""


def read_pixels(path):
    with open_scene(path, BandConfig()) as scene:
        _, pixels, _ = next(scene.read_tiles([Tile(0, 0, 1000)]))
        return pixels.copy()


def test_importing_and_reading_leave_global_settings_unchanged(tmp_path):
    Image.new("RGB", (30, 20), "red").save(tmp_path / "small.png")
    Image.new("L", (10_000, 9_000)).save(tmp_path / "large.jpg")
    assert Image.MAX_IMAGE_PIXELS < 10_000 * 9_000
    command = [sys.executable, "-c", SCRIPT, tmp_path / "small.png", tmp_path / "large.jpg"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr == ""
    assert result.returncode == 0
    assert result.stdout.splitlines() == ["30 20", "10000 9000"]


@pytest.mark.parametrize("pillow_limit", [100, 2000, None])  # an error, a warning, and no check
@pytest.mark.parametrize(
    ("suffix", "orientation"),
    [("png", 1), ("png", 6), ("jpg", 1), ("jpg", 6), ("tif", 1), ("tif", 6), ("bmp", 1)],
)
def test_threads_read_images_above_pillows_limit_and_restore_it(
    tmp_path, monkeypatch, pillow_limit, suffix, orientation
):
    pixels = np.broadcast_to(np.arange(0, 240, 4, np.uint8)[:, None], (40, 60, 3))
    exif = Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = orientation
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(pixels).save(path, **(dict(exif=exif) if orientation > 1 else {}))
    expected = np.rot90(pixels, -1) if orientation == 6 else pixels
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillow_limit)
    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(4) as pool:
        results = np.stack(list(pool.map(read_pixels, [path] * 16)))
        assert read_image_size(path) == (expected.shape[1], expected.shape[0])
    assert np.abs(results.astype(int) - expected).max() <= (2 if suffix == "jpg" else 0)
    assert pillow_limit == Image.MAX_IMAGE_PIXELS


def test_pillows_limit_is_restored_after_a_decoding_error(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(100, 100, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert_array_equal(read_pixels(path), pixels)
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(InputError, match=r"a\.png cannot be read"):
        read_pixels(path)
    assert Image.MAX_IMAGE_PIXELS == 100
