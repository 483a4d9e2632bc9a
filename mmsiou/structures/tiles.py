"""A tile's position in its scene, and the file name that encodes it."""

import re
from typing import NamedTuple

# In pixels. In a tile's name, a number below MIN_TILE_SIZE is a resampling rate and not a size.
MIN_TILE_SIZE = 32
MAX_TILE_SIZE = 16_384

_TILE_NAME_PATTERN = re.compile(r"(.+)__(\d+(?:\.\d*)?)__(\d+)___(\d+)")


class Tile(NamedTuple):
    """A square window of a scene: its top-left corner and its size, in the scene's pixels."""

    x: int
    y: int
    size: int

    def format_name(self, scene: str) -> str:
        """Return the file stem `scene__size__x___y`, which MMRotate uses too."""
        return f"{scene}__{self.size}__{self.x}___{self.y}"


class TilePosition(NamedTuple):
    """The mapping from a tile to its scene: `scene_point = (tile_point + (x, y)) / rate`.

    Attributes:
        scene: The name of the scene.
        rate: The factor by which the scene was resampled before it was tiled.
        x: The tile's left edge, in pixels of the resampled scene.
        y: The tile's top edge, in pixels of the resampled scene.
        size: The tile size in pixels, or 0 if the name does not include it.
    """

    scene: str
    rate: float
    x: int
    y: int
    size: int = 0


def parse_tile_name(image_name: str) -> TilePosition:
    """Parse MMRotate's `scene__size__x___y` or the DOTA devkit's `scene__rate__x___y`.

    Returns:
        The tile's position. Any other name denotes a whole scene, and gives the identity mapping.
    """
    match = _TILE_NAME_PATTERN.fullmatch(image_name)
    if match is None or float(match[2]) == 0:
        return TilePosition(image_name, 1.0, 0, 0)
    rate_or_size = float(match[2])
    rate, size = (rate_or_size, 0) if rate_or_size < MIN_TILE_SIZE else (1.0, int(rate_or_size))
    return TilePosition(match[1], rate, int(match[3]), int(match[4]), size)


def is_tile_name(image_name: str) -> bool:
    """Return whether the name encodes a tile position."""
    return parse_tile_name(image_name).scene != image_name
