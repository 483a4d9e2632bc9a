"""Estimates the disk space of tiles before they are cut."""

import io
import shutil
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..io.decoding import MAX_DECODED_PIXELS
from ..io.rasters import open_scene, read_image_size
from ..io.tile_images import pad_tile, save_tile
from .grid import Tiling

MAX_BYTES_PER_PIXEL = 3.1  # noise, which no encoder compresses
OVERHEAD_BYTES_PER_TILE = 6144  # a label file's block, and half a block after the image
MIN_SAMPLED_BYTES = 10**9  # a smaller job of few scenes gets an upper bound, which is faster
SCENES_PER_SAMPLE, MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT = 32, 3, 32
TILES_PER_SAMPLE = 6
SAFETY_FACTOR = 1.15  # covers the sampling error of an estimate


class SpaceEstimate(NamedTuple):
    """The disk space that a job's tiles need, and the free space, in bytes.

    `required_bytes` is either an upper bound or an estimate from a sample of tiles.
    """

    tile_count: int
    required_bytes: int
    is_upper_bound: bool
    free_bytes: int

    @property
    def fits(self) -> bool:
        """Whether the tiles fit in the free space, with a safety margin for an estimate."""
        margin = 1 if self.is_upper_bound else SAFETY_FACTOR
        return self.required_bytes * margin <= self.free_bytes

    def __str__(self) -> str:
        return (
            f"{self.tile_count:,} tiles need {'at most' if self.is_upper_bound else 'about'} "
            f"{_format_bytes(self.required_bytes)}, and {_format_bytes(self.free_bytes)} is free"
        )


def get_free_bytes(directory: Path) -> int:
    """Return the free space of the file system on which `directory` is, or would be created."""
    path = directory.resolve()
    return shutil.disk_usage(next(filter(Path.exists, (path, *path.parents)))).free


def estimate_space(
    scene_paths: Sequence[Path], tiling: Tiling, free_bytes: int, pool: Executor
) -> SpaceEstimate:
    """Estimate the disk space of the scenes' tiles from image headers and a sample of tiles.

    Scenes that cannot be read count as empty: cutting reports them.

    Args:
        scene_paths: The image files to cut.
        tiling: The tile settings.
        free_bytes: The available disk space.
        pool: Encodes the sampled tiles.

    Returns:
        An upper bound for a small job that certainly fits, or else an estimate.
    """
    counts = np.array([_count_tiles_and_pixels(path, tiling) for path in scene_paths], np.int64)
    tile_count, pixel_count = counts.reshape(-1, 2).sum(0).tolist()
    overhead = tile_count * OVERHEAD_BYTES_PER_TILE
    upper_bound = round(pixel_count * MAX_BYTES_PER_PIXEL) + overhead
    is_sampling_cheap = len(scene_paths) >= SCENES_PER_SAMPLE * MIN_SAMPLE_COUNT
    if is_sampling_cheap or upper_bound > min(MIN_SAMPLED_BYTES, free_bytes):
        # Each scene's probability of being sampled is in proportion to its tiles' pixels.
        sample_count = len(scene_paths) // SCENES_PER_SAMPLE
        sample_count = min(max(sample_count, MIN_SAMPLE_COUNT), MAX_SAMPLE_COUNT)
        quantiles = (np.arange(sample_count) + 0.5) / sample_count
        indices = counts[:, 1].cumsum().searchsorted(quantiles * pixel_count)
        indices, weights = np.unique(indices, return_counts=True)
        rates = pool.map(
            lambda index: _measure_bytes_per_pixel(scene_paths[index], tiling), indices
        )
        if (rate := np.ma.average(np.ma.masked_invalid(list(rates)), weights=weights)) > 0:
            return SpaceEstimate(
                tile_count, round(pixel_count * rate) + overhead, False, free_bytes
            )
    return SpaceEstimate(tile_count, upper_bound, True, free_bytes)


def _count_tiles_and_pixels(path: Path, tiling: Tiling) -> tuple[int, int]:
    """Return the tile count and the pixel count. Padding compresses well, so it is excluded."""
    try:
        width, height = read_image_size(path)
        tiles = tiling.list_tiles(width, height)
    except InputError:
        return 0, 0
    if width * min(max(tile.size for tile in tiles), height) > MAX_DECODED_PIXELS:
        return 0, 0  # cutting refuses the scene, whatever the free space
    return len(tiles), sum(min(tile.size, width) * min(tile.size, height) for tile in tiles)


def _measure_bytes_per_pixel(path: Path, tiling: Tiling) -> float:
    """Return the bytes per pixel of a few encoded tiles, or NaN if the scene cannot be read."""
    encoded, pixel_count = io.BytesIO(), 0
    try:
        with open_scene(path, tiling) as scene:
            tiles = tiling.list_tiles(scene.width, scene.height)
            indices = np.random.default_rng(0).permutation(len(tiles))[:TILES_PER_SAMPLE]
            for tile, pixels, _ in scene.read_tiles([tiles[index] for index in indices]):
                save_tile(pad_tile(pixels, tile.size), tiling.jpeg_quality, encoded)
                pixel_count += pixels.shape[0] * pixels.shape[1]
    except InputError:
        return np.nan
    return encoded.tell() / pixel_count


def _format_bytes(byte_count: int) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:,.1f} MB"
