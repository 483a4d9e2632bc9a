"""Converts a scene of any size, band count and bit depth to 8-bit RGB tiles."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby, product
from typing import Any

import numpy as np
from numpy import ndarray

from ..errors import InputError
from ..structures.tiles import Tile
from .bands import BandConfig
from .decoding import MAX_DECODED_PIXELS
from .georeference import Georeference
from .normalization import Normalizer, estimate_normalizer

Window = tuple[slice, slice]  # along y, then along x

_CHUNK_PIXELS = 1 << 21  # per read
# The value range is estimated from a grid of square patches. If they contain fewer than
# _MIN_SAMPLE_COUNT valid values, the whole scene is sampled instead.
_PATCH_SIZE = 64
_PATCHES_PER_AXIS = 24
_MIN_SAMPLE_COUNT = 10_000


class Scene:
    """A multiband image that is read as 8-bit RGB tiles.

    This class reads from an (H, W, C) array, which may be masked. A subclass reads from another
    source by overriding `dtype` and `_read_window`.

    Args:
        source: The pixel values.
        shape: `(height, width)` in pixels.
        band_tags: For each band of `source`, its tags, such as "red" or "alpha".
        band_config: The bands and the value range to use.

    Attributes:
        name: The name of the source in error messages.
        block_shape: `(height, width)` of the blocks in which the source is stored.
        georeference: The mapping from pixels to the Earth, if the source has one.
        bands: The 1-based indices of the bands that are read.
    """

    name: object = "The array"
    block_shape: tuple[int, int] = 1, _CHUNK_PIXELS
    georeference: Georeference | None = None

    def __init__(
        self,
        source: Any,
        shape: Sequence[int],
        band_tags: Sequence[set[str]],
        band_config: BandConfig,
    ) -> None:
        self.source = source
        self.height, self.width = shape
        self.bands = band_config.select_bands(self.name, band_tags)
        self.has_high_bit_depth = self.dtype != np.uint8
        self._band_config = band_config

    @property
    def dtype(self) -> np.dtype:
        """The data type of the values before normalization."""
        return self.source.dtype

    @cached_property
    def normalizer(self) -> Normalizer | None:
        """The mapping of values to 8 bits, or None if they are used unchanged."""
        if bounds := self._band_config.value_range:
            return Normalizer(bounds[0], bounds[1], self.dtype)
        if self.has_high_bit_depth:
            return estimate_normalizer(*self._read_sample(), self._band_config.normalization)
        return None

    def format_summary(self) -> str:
        """Return a one-line summary of the size, the bands and the value range."""
        summary = f"{self.width:,} × {self.height:,} px, bands {' '.join(map(str, self.bands))}"
        if self.normalizer:
            summary += f", {self.normalizer.low:g} to {self.normalizer.high:g} stretched"
            summary += " in decibels" if self.normalizer.in_decibels else ""
        return summary

    def read_tiles(self, tiles: Sequence[Tile]) -> Iterator[tuple[Tile, ndarray, bool]]:
        """Read `tiles`, not necessarily in the given order.

        The source is read once for each tile size, from top to bottom, with one row of tiles in
        memory at a time.

        Yields:
            The tile; its unpadded (H, W, 3) uint8 RGB pixels, as a view that the next iteration
            may overwrite; and whether any of its pixels is valid data.

        Raises:
            InputError: If a row of tiles or a storage block exceeds `MAX_DECODED_PIXELS`.
        """
        sorted_tiles = sorted(tiles, key=lambda tile: (tile.size, tile.y, tile.x))
        for size, same_size_tiles in groupby(sorted_tiles, lambda tile: tile.size):
            strip_height = min(size, self.height)
            if max(strip_height * self.width, math.prod(self.block_shape)) > MAX_DECODED_PIXELS:
                raise InputError(
                    f"{self.name} would have over {MAX_DECODED_PIXELS:,} pixels decoded at once. "
                    "Split it, or save it as a tiled GeoTIFF."
                )
            pixels = np.empty((strip_height, self.width, 3), np.uint8)
            valid_mask = np.empty((strip_height, self.width), bool)
            previous_y = -strip_height
            for y, tile_row in groupby(same_size_tiles, lambda tile: tile.y):
                # Rows that overlap the previous strip are moved up, and not read again.
                overlap = max(previous_y + strip_height - y, 0)
                for buffer in (pixels, valid_mask):
                    buffer[:overlap] = buffer[strip_height - overlap :]
                for y_slice, x_slice in self._iterate_chunks(y + overlap, y + strip_height):
                    target = slice(y_slice.start - y, y_slice.stop - y), x_slice
                    valid_mask[target] = self._read_rgb((y_slice, x_slice), pixels[target])
                previous_y = y
                for tile in tile_row:
                    x_slice = slice(tile.x, tile.x + size)
                    yield tile, pixels[:, x_slice], bool(valid_mask[:, x_slice].any())

    def _read_window(self, window: Window) -> tuple[ndarray, ndarray | bool]:
        """Return the (C, H, W) values, and the source's validity mask, broadcastable to (H, W)."""
        values = self.source[window].transpose(2, 0, 1)[np.subtract(self.bands, 1)]
        return np.ma.getdata(values), ~np.ma.getmaskarray(values).all(0)

    def _read_real_values(self, window: Window) -> tuple[ndarray, ndarray]:
        """Return the (C, H, W) values, with magnitudes for complex ones, and an (H, W) mask."""
        values, source_mask = self._read_window(window)
        values = np.abs(values) if values.dtype.kind == "c" else values
        valid_mask = np.full(values.shape[1:], source_mask)
        if values.dtype.kind == "f":
            valid_mask = valid_mask & np.isfinite(values).all(0)
        if self.has_high_bit_depth:  # such imagery often has undeclared margins of zeros
            valid_mask = valid_mask & values.any(0)
        return values, valid_mask

    def _read_rgb(self, window: Window, out: ndarray) -> ndarray:
        """Write the window's RGB pixels to the (H, W, 3) `out`, and return the (H, W) mask."""
        values, valid_mask = self._read_real_values(window)
        if self.normalizer:
            values = self.normalizer(values)
        if not valid_mask.all():
            values = values * valid_mask
        for channel in range(3):
            out[..., channel] = values[channel % len(values)]
        return valid_mask

    def _iterate_chunks(self, top: int, bottom: int) -> Iterator[Window]:
        """Yield windows, aligned to storage blocks, that cover rows `top` to `bottom - 1`."""
        block_height, block_width = self.block_shape
        width = min(max(_CHUNK_PIXELS // block_height // block_width, 1) * block_width, self.width)
        height = max(_CHUNK_PIXELS // block_height // width, 1) * block_height
        for y, x in product(range(top - top % height, bottom, height), range(0, self.width, width)):
            yield slice(max(y, top), min(y + height, bottom)), slice(x, min(x + width, self.width))

    def _read_sample(self) -> tuple[ndarray, ndarray]:
        """Return the (C, H, W) values and the (H, W) mask of a mosaic of patches."""
        patches = [
            [
                self._read_real_values((y_slice, x_slice))
                for x_slice in _make_patch_slices(self.width)
            ]
            for y_slice in _make_patch_slices(self.height)
        ]
        values, valid_mask = (
            np.block([[patch[index] for patch in row] for row in patches]) for index in (0, 1)
        )
        is_complete = valid_mask.shape == (self.height, self.width)
        if is_complete or np.count_nonzero(valid_mask) * len(values) >= _MIN_SAMPLE_COUNT:
            return values, valid_mask
        chunks = self._iterate_chunks(0, self.height)
        values = np.hstack([self._sample_valid_pixels(chunk) for chunk in chunks])[:, None]
        return values, np.ones(values.shape[1:], bool)

    def _sample_valid_pixels(self, window: Window) -> ndarray:
        """Return the (C, N) values of about `_MIN_SAMPLE_COUNT` of the window's valid pixels."""
        values, valid_mask = self._read_real_values(window)
        step = max(np.count_nonzero(valid_mask) // _MIN_SAMPLE_COUNT, 1)
        return values[:, valid_mask][:, ::step].copy()


class UnmaskedArrayScene(Scene):
    """A scene in an (H, W, C) array without a mask. 8-bit RGB tiles are views of that array."""

    def read_tiles(self, tiles: Sequence[Tile]) -> Iterator[tuple[Tile, ndarray, bool]]:
        """See `Scene.read_tiles`."""
        if self.normalizer or self.bands != (1, 2, 3):
            return super().read_tiles(tiles)
        return (
            (tile, self.source[tile.y : tile.y + tile.size, tile.x : tile.x + tile.size, :3], True)
            for tile in tiles
        )


def _make_patch_slices(length: int) -> list[slice]:
    """Return evenly spaced patches along an axis of `length` pixels, or all of a short axis."""
    if length <= _PATCH_SIZE * _PATCHES_PER_AXIS:
        return [slice(0, length)]
    starts = np.linspace(0, length - _PATCH_SIZE, _PATCHES_PER_AXIS).astype(int).tolist()
    return [slice(start, start + _PATCH_SIZE) for start in starts]
