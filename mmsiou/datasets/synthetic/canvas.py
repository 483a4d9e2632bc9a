"""Draws synthetic scenes.

Shapes are (K, 2) vertices in an rbox's local frame: x is along `w`, y is along `h`, and the box
spans [-1, 1] on both axes.
"""

import numpy as np
from numpy import ndarray
from PIL import Image, ImageDraw

from ...structures.labels import compute_rbox_vertices

HULL = np.array([[-1, -0.8], [-0.9, -1], [0.6, -1], [1, 0], [0.6, 1], [-0.9, 1], [-1, 0.8]])
SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
_SUPERSAMPLING = 2  # for antialiasing


class Canvas:
    """A square image of water with random ellipses as distractors, on which objects are drawn.

    Args:
        rng: The random generator for the background and the noise.
        size: The width and height of the rendered image, in pixels.
    """

    def __init__(self, rng: np.random.Generator, size: int) -> None:
        self._rng = rng
        buffer_size = size * _SUPERSAMPLING
        water = rng.uniform((20, 50, 70), (50, 90, 120)) + rng.normal(0, 7, (6, 6, 1))
        background = Image.fromarray(water.clip(0, 255).astype(np.uint8))
        self._image = background.resize((buffer_size, buffer_size))
        self._draw = ImageDraw.Draw(self._image)
        for _ in range(rng.integers(2, 8)):
            top_left = rng.uniform(0, buffer_size, 2)
            bottom_right = top_left + rng.uniform(6, 50) * rng.uniform(0.8, 1.2, 2)
            color = rng.integers((70, 90, 50), (190, 180, 130))
            self._draw.ellipse([*top_left, *bottom_right], _convert_color(color))

    def draw_polygon(
        self, vertices: ndarray, rbox: ndarray, color: ndarray, edge_color: ndarray | None = None
    ) -> None:
        """Draw a filled polygon.

        Args:
            vertices: (K, 2) vertices in the local frame of `rbox`.
            rbox: (5,) box in pixels of the rendered image.
            color: (3,) RGB fill color, from 0 to 255.
            edge_color: (3,) RGB color of a 1 px edge, or None for no edge.
        """
        origin, x_corner, _, y_corner = np.reshape(compute_rbox_vertices(*rbox), (4, 2))
        axes = np.array([x_corner - origin, y_corner - origin]) / 2
        coordinates = ((rbox[:2] + vertices @ axes) * _SUPERSAMPLING).ravel().tolist()
        self._draw.polygon(coordinates, _convert_color(color))
        if edge_color is not None:
            closed_path = coordinates + coordinates[:2]
            self._draw.line(closed_path, _convert_color(edge_color), _SUPERSAMPLING)

    def render_image(self) -> Image.Image:
        """Return the RGB image at its final size, with Gaussian noise added."""
        pixels = np.asarray(self._image.reduce(_SUPERSAMPLING))
        noisy_pixels = pixels + self._rng.normal(0, 4, (*pixels.shape[:2], 1))
        return Image.fromarray(noisy_pixels.clip(0, 255).astype(np.uint8))


def _convert_color(color: ndarray) -> tuple[int, ...]:
    return tuple(color.astype(int).tolist())
