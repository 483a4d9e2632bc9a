import cv2
import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal
from PIL import Image
from rasterio.enums import ColorInterp

from mmsiou.errors import InputError
from mmsiou.io import scenes
from mmsiou.io.bands import BandConfig
from mmsiou.io.rasters import open_scene
from mmsiou.structures.tiles import Tile
from mmsiou.tiling.grid import Tiling

ROUNDING_TOLERANCE = 0.501


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def write_raster(path, values, band_colors=(), **profile):
    """Write (C, H, W) `values`, and return `path`."""
    shape = dict(zip(("count", "height", "width"), values.shape, strict=True))
    with rasterio.open(path, "w", **shape, dtype=values.dtype, **profile) as raster:
        if band_colors:
            raster.colorinterp = [ColorInterp[name] for name in band_colors]
        raster.write(values)
    return path


def read_scene(path, **band_options):
    """Return the whole scene as (3, H, W) uint8."""
    with open_scene(path, BandConfig(**band_options)) as scene:
        _, pixels, _ = next(scene.read_tiles([Tile(0, 0, 4000)]))
        return pixels.transpose(2, 0, 1).copy()


def normalize_values(values, valid_mask=...):
    """Apply the documented normalization, in floating point."""
    low, high = np.percentile(values[:, valid_mask].astype(float), (0.1, 99.9))
    return np.interp(values, (low, high), (0, 255))


@pytest.mark.parametrize(
    "profile",
    [
        dict(),
        dict(tiled=True, blockxsize=48, blockysize=32),
        dict(driver="COG"),
        dict(interleave="band", compress="lzw"),
    ],
)
def test_tiles_equal_the_source_for_every_block_layout(tmp_path, rng, profile, monkeypatch):
    monkeypatch.setattr(scenes, "_CHUNK_PIXELS", 3000)
    values = rng.integers(256, size=(3, 150, 210), dtype=np.uint8)
    tiles = Tiling(64, 20, (0.35, 1)).list_tiles(210, 150)
    with open_scene(write_raster(tmp_path / "a.tif", values, **profile), BandConfig()) as scene:
        actual = {
            tile: pixels.transpose(2, 0, 1).copy() for tile, pixels, _ in scene.read_tiles(tiles)
        }
    assert {size for _, _, size in actual} == {64, 182}
    for x, y, size in tiles:
        assert_array_equal(actual[x, y, size], values[:, y : y + size, x : x + size])


def test_bands_come_from_the_metadata_unless_specified(tmp_path, rng):
    values = rng.integers(256, size=(5, 20, 30), dtype=np.uint8)
    band_colors = "undefined", "blue", "green", "red", "undefined"
    path = write_raster(tmp_path / "a.tif", values, band_colors)
    assert_array_equal(read_scene(path), values[[3, 2, 1]])
    assert_array_equal(read_scene(path, bands=[5, 1, 2]), values[[4, 0, 1]])
    assert_array_equal(read_scene(path, bands=[2]), values[[1, 1, 1]])


def test_palette_indices_are_converted_to_colors(tmp_path, rng):
    indices = rng.integers(2, size=(1, 20, 30), dtype=np.uint8)
    path = write_raster(tmp_path / "a.tif", indices, photometric="palette")
    with rasterio.open(path, "r+") as raster:
        raster.write_colormap(1, {0: (1, 2, 3), 1: (200, 100, 50)})
    assert_array_equal(read_scene(path)[1], np.where(indices[0] == 0, 2, 100))


@pytest.mark.parametrize(
    ("dtype", "band_count", "margin_value", "nodata"),
    [
        ("uint16", 3, 65535, 65535),
        ("uint16", 3, 0, None),
        ("int16", 3, -9999, -9999),
        ("float32", 1, np.nan, None),
        ("float32", 1, -3e38, -3e38),
    ],
)
def test_high_bit_depth_normalization_excludes_no_data(
    tmp_path, rng, dtype, band_count, margin_value, nodata
):
    values = (rng.uniform(300, 900, (band_count, 90, 120)) + 8 * np.arange(120)).astype(dtype)
    valid_mask = np.tri(90, 120, 30, bool)
    expected = np.where(valid_mask, normalize_values(values, valid_mask), 0)
    values[:, ~valid_mask] = margin_value
    actual = read_scene(write_raster(tmp_path / "a.tif", values, nodata=nodata))
    assert np.abs(actual - expected).max() <= ROUNDING_TOLERANCE


def test_complex_values_use_their_magnitude_and_the_given_range(tmp_path, rng):
    values = (rng.normal(size=(1, 40, 40)) + 1j * rng.normal(size=(1, 40, 40))).astype("complex64")
    actual = read_scene(write_raster(tmp_path / "a.tif", values), value_range=(0, 2))
    assert np.abs(actual - np.abs(values).clip(max=2) * 127.5).max() <= ROUNDING_TOLERANCE


def test_value_range_includes_data_between_the_sampled_patches(tmp_path, rng):
    values = np.zeros((1, 3000, 3000), np.uint16)
    values[:, 70:120] = rng.integers(500, 1500, (50, 3000))
    actual = read_scene(write_raster(tmp_path / "a.tif", values))
    assert actual[:, 70:120].mean() == pytest.approx(127.5, abs=2)


def test_prepare_normalizes_high_bit_depth_files(run, tmp_path, rng):
    values = rng.integers(1, 2048, (3, 100, 100), dtype=np.uint16)
    (image_directory := tmp_path / "raw/images").mkdir(parents=True)
    write_raster(image_directory / "a.tif", values)
    write_raster(image_directory / "b.png", values)
    command = "prepare", tmp_path / "raw", tmp_path / "tiles", "--size", 64, "--overlap", 8
    status, _ = run(*command, "--bands", 3, 2, 1)
    assert status == 0
    expected = normalize_values(values)[:, :64, 36:]
    for stem in "ab":
        bgr_tile = cv2.imread(str(tmp_path / f"tiles/images/{stem}__64__36___0.png"))
        assert np.abs(bgr_tile.transpose(2, 0, 1) - expected).max() <= ROUNDING_TOLERANCE
    status, output = run(*command)
    assert status == 1
    assert "--size 64 --overlap 8 --scales 1 --bands 3 2 1" in output


def test_truncated_16_bit_png_is_rejected(tmp_path, rng):
    path = write_raster(tmp_path / "a.png", rng.integers(2048, size=(3, 200, 200), dtype=np.uint16))
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(InputError, match="cannot be read"):
        read_scene(path)


@pytest.mark.parametrize(
    ("dtype", "band_count", "fill_value"),
    [("uint16", 5, 65535), ("float32", 4, -9999), ("uint8", 5, 255), ("int16", 2, 700)],
)
def test_any_alpha_band_masks_pixels(tmp_path, rng, dtype, band_count, fill_value):
    values = rng.uniform(20, 200, (band_count, 90, 120)).astype(dtype)
    valid_mask = np.tri(90, 120, 30, bool)
    colors = values[: 3 if band_count > 2 else 1]
    expected = (colors if dtype == "uint8" else normalize_values(colors, valid_mask)) * valid_mask
    values[:, ~valid_mask], values[-1] = fill_value, valid_mask * 255
    band_colors = ["gray", *["undefined"] * (band_count - 2), "alpha"]
    path = write_raster(tmp_path / "a.tif", values, band_colors)
    actual = read_scene(path, normalization="percentile")
    assert np.abs(actual - expected).max() <= ROUNDING_TOLERANCE


def test_a_selected_alpha_band_is_data(tmp_path, rng):
    values = rng.integers(4, size=(4, 20, 30), dtype=np.uint8)
    path = write_raster(tmp_path / "a.tif", values, ("red", "green", "blue", "alpha"))
    assert_array_equal(read_scene(path, bands=[4, 1, 2]), values[[3, 0, 1]])


def test_a_rounded_floating_point_no_data_value_matches(tmp_path, rng):
    values = rng.uniform(300, 900, (1, 90, 120)).astype("float32")
    valid_mask = np.tri(90, 120, 30, bool)
    expected = normalize_values(values, valid_mask) * valid_mask
    values[:, ~valid_mask] = np.finfo("float32").min
    path = write_raster(tmp_path / "a.tif", values, nodata=-3.40282e38)
    actual = read_scene(path, normalization="percentile")
    assert np.abs(actual - expected).max() <= ROUNDING_TOLERANCE


@pytest.mark.parametrize(
    "source", ["nodata.tif", "mask.tif", "alpha.tif", "alpha.png", "color.png", "palette.png"]
)
def test_8_bit_no_data_is_black(tmp_path, source):
    valid_mask = np.tri(20, 30, 5, bool)
    values = np.where(valid_mask, np.reshape([255, 90, 40], (3, 1, 1)), 255).astype(np.uint8)
    path, alpha = tmp_path / source, valid_mask.astype(np.uint8) * 255
    if path.stem == "alpha":
        Image.fromarray(np.dstack([*values, alpha])).save(path)
    elif path.stem == "color":
        Image.fromarray(np.dstack(values)).save(path, transparency=(255, 255, 255))
    elif path.stem == "palette":
        image = Image.fromarray(valid_mask.astype(np.uint8))
        image.putpalette([255, 255, 255, 255, 90, 40])
        image.save(path, transparency=0)
    elif path.stem == "mask":
        with rasterio.open(write_raster(path, values), "r+") as raster:
            raster.write_mask(alpha)
    else:
        write_raster(path, values, nodata=255)
    assert_array_equal(read_scene(path), values * valid_mask)


@pytest.mark.parametrize("photometric", ["MINISBLACK", "MINISWHITE"])
@pytest.mark.parametrize("bit_depth", [1, 2, 4, 8, 12, 16])
def test_grayscale_tiffs_of_any_bit_depth_and_polarity(tmp_path, rng, bit_depth, photometric):
    max_value = 2**bit_depth - 1
    values = rng.integers(max_value + 1, size=(1, 20, 32)).astype("u1" if bit_depth <= 8 else "u2")
    stored_values = max_value - values if photometric == "MINISWHITE" else values
    path = write_raster(tmp_path / "a.tif", stored_values, nbits=bit_depth, photometric=photometric)
    actual = read_scene(path, value_range=(0, max_value) if bit_depth > 8 else None)
    assert np.abs(actual - values / max_value * 255).max() <= ROUNDING_TOLERANCE
