"""The grid of tiles over a scene, and the objects that each tile contains."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..errors import InputError
from ..io.bands import BandConfig
from ..ops import neighbors, polygons
from ..ops.formulas import ROUNDING_TOLERANCE
from ..structures.tiles import MAX_TILE_SIZE, MIN_TILE_SIZE, Tile

MAX_TILES_PER_SCENE = 100_000
MIN_IOF = 0.7  # the fraction of an object's area that a tile must contain to keep it


@dataclass(frozen=True)
class Tiling(BandConfig):
    """The settings with which scenes are cut into square tiles.

    Tiles are not resampled: at scale s a tile covers `size / s` scene pixels, and the config's
    `Resize` transform scales it to `size`.

    Args:
        size: Tile size in pixels at scale 1.
        overlap: Overlap of adjacent tiles in pixels at scale 1.
        scales: One grid is cut for each scale. They are stored sorted, without duplicates.
        jpeg_quality: From 1 to 100, or None for PNG.
    """

    size: int = 1024
    overlap: int = 200
    scales: tuple[float, ...] = (1.0,)
    jpeg_quality: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "scales", tuple(sorted(set(self.scales))))
        for scale in self.scales:
            if not (scale > 0 and MIN_TILE_SIZE <= self.size / scale <= MAX_TILE_SIZE):
                raise InputError(
                    f"size={self.size} at scale {scale:g} is out of range. Use values for which "
                    f"size / scale is from {MIN_TILE_SIZE} to {MAX_TILE_SIZE:,} px."
                )
        if self.overlap < 0 or min(self._compute_strides().values()) < 1:
            raise InputError(
                f"overlap={self.overlap} is not valid. Use a value from 0 to below "
                f"size={self.size}."
            )
        if self.jpeg_quality is not None and not 1 <= self.jpeg_quality <= 100:
            raise InputError(
                f"jpeg_quality={self.jpeg_quality} is not valid. Use a value from 1 to 100."
            )

    def __str__(self) -> str:
        """Return the settings as options of `mmsiou prepare`."""
        jpeg = [self.jpeg_quality] if self.jpeg_quality else None
        options = dict(scales=self.scales, jpeg=jpeg, bands=self.bands, range=self.value_range)
        flags = (
            f" --{name} {' '.join(f'{value:g}' for value in values)}"
            for name, values in options.items()
            if values
        )
        text = f"--size {self.size} --overlap {self.overlap}{''.join(flags)}"
        if self.normalization != BandConfig.normalization:
            text += f" --normalization {self.normalization}"
        return text

    def list_tiles(self, width: int, height: int) -> list[Tile]:
        """Return the tiles that cover a scene of `width` × `height` pixels, by scale, x and y.

        The last tile on each axis ends at the scene's edge, unless the scene is smaller than it.

        Raises:
            InputError: The scene would have more than `MAX_TILES_PER_SCENE` tiles.
        """
        grids = [
            (_list_offsets(width, size, stride), _list_offsets(height, size, stride), [size])
            for size, stride in self._compute_strides().items()
        ]
        if (count := sum(len(xs) * len(ys) for xs, ys, _ in grids)) > MAX_TILES_PER_SCENE:
            raise InputError(
                f"{self} gives {count:,} tiles of a {width} × {height} px scene, and the limit is "
                f"{MAX_TILES_PER_SCENE:,}. Use a larger size or a smaller overlap."
            )
        return [Tile(*values) for grid in grids for values in product(*grid)]

    def _compute_strides(self) -> dict[int, int]:
        """Return the stride for each tile size, both in scene pixels."""
        overlaps = {int(self.size / scale): int(self.overlap / scale) for scale in self.scales}
        return {size: size - overlap for size, overlap in overlaps.items()}


def _list_offsets(length: int, tile_size: int, stride: int) -> list[int]:
    last_offset = max(length - tile_size, 0)
    return [*range(0, last_offset, stride), last_offset]


class TileObjects(NamedTuple):
    """The K objects that one tile keeps.

    Attributes:
        indices: (K,) ascending indices into the scene's objects.
        qboxes: (K, 8) vertices in tile pixels, not clipped to the tile.
        is_truncated: (K,) bool, true if a tile boundary crosses the object.
    """

    indices: ndarray
    qboxes: ndarray
    is_truncated: ndarray


def assign_objects_to_tiles(qboxes: ndarray, tiles: Sequence[Tile]) -> list[TileObjects]:
    """Assign each object to every tile that contains at least `MIN_IOF` of its area.

    Args:
        qboxes: (N, 8) objects in scene pixels.
        tiles: The scene's tiles.

    Returns:
        The objects of each tile, in the order of `tiles`.
    """
    xs, ys, sizes = np.array(tiles, float).T
    tile_hboxes = np.array([xs, ys, xs + sizes, ys + sizes])
    hboxes = polygons.convert_to_hboxes(qboxes).T
    neighbor_pairs = neighbors.find_pairs_between(
        hboxes, np.zeros(len(qboxes), int), tile_hboxes, np.zeros(len(tiles), int)
    )
    object_indices, tile_indices = np.hstack([np.zeros((2, 0), int), *neighbor_pairs])
    iofs = polygons.compute_iofs(qboxes[object_indices], tile_hboxes[:, tile_indices])
    order = np.lexsort((object_indices, tile_indices))
    order = order[iofs[order] >= MIN_IOF - ROUNDING_TOLERANCE]
    object_indices, tile_indices = object_indices[order], tile_indices[order]
    is_truncated = iofs[order] < 1 - ROUNDING_TOLERANCE
    tile_qboxes = qboxes[object_indices] - np.tile(tile_hboxes[:2, tile_indices].T, 4)
    offsets = tile_indices.searchsorted(np.arange(len(tiles) + 1)).tolist()
    return [
        TileObjects(object_indices[start:stop], tile_qboxes[start:stop], is_truncated[start:stop])
        for start, stop in pairwise(offsets)
    ]
