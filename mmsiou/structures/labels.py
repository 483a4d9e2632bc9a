"""One labeled object."""

import math
from typing import NamedTuple

from ..ops.formulas import compute_vertices


class Label(NamedTuple):
    """An object in a label file.

    Attributes:
        qbox: `x1, y1, ..., x4, y4` in pixels.
        name: The class name.
        difficulty: 0 for an ordinary object. Any higher value marks it as difficult.
    """

    qbox: list[float]
    name: str
    difficulty: int


def compute_rbox_vertices(cx: float, cy: float, w: float, h: float, angle: float) -> list[float]:
    """Return the 8 qbox coordinates of one rbox. See `mmsiou.structures` for the conventions."""
    return list(compute_vertices(cx, cy, w, h, math.cos(angle), math.sin(angle)))
