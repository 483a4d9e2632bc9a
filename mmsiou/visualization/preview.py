"""A downscaled image of a large scene, assembled from its tiles as they are read."""

import numpy as np
from numpy import ndarray
from PIL import Image, ImageDraw

from ..structures.boxes import Detections
from ..structures.tiles import Tile
from .drawing import draw_box, draw_caption

MAX_PREVIEW_SIZE = 2048  # pixels, of the longer side
THICK_LINE_MIN_SCORE = 0.3
PALETTE = "orange", "cyan", "magenta", "lime", "yellow", "red", "deepskyblue", "white", "violet"


class Preview:
    """A preview of a scene of `width` × `height` pixels. It is black until tiles are pasted.

    Attributes:
        scale: Preview pixels per scene pixel, at most 1.
        image: The RGB preview, whose longer side is at most `MAX_PREVIEW_SIZE`.
    """

    def __init__(self, width: int, height: int) -> None:
        self.scale = min(MAX_PREVIEW_SIZE / max(width, height), 1)
        size = max(round(width * self.scale), 1), max(round(height * self.scale), 1)
        self.image = Image.new("RGB", size)

    def paste(self, tile: Tile, pixels: ndarray) -> None:
        """Downscale a tile's (H, W, 3) uint8 RGB `pixels`, and paste them at its position."""
        bounds = tile.x, tile.y, tile.x + pixels.shape[1], tile.y + pixels.shape[0]
        left, top, right, bottom = (round(coordinate * self.scale) for coordinate in bounds)
        size = max(right - left, 1), max(bottom - top, 1)
        self.image.paste(Image.fromarray(pixels).resize(size, Image.Resampling.BOX), (left, top))

    def draw_detections(self, detections: Detections) -> Image.Image:
        """Draw the detections in their classes' colors, and a legend with each class's count.

        Args:
            detections: In scene pixels. They are drawn in reverse order, so the first is on top.
                Those with a score below `THICK_LINE_MIN_SCORE` get a thinner line.

        Returns:
            `self.image`, which is modified in place.
        """
        canvas = ImageDraw.Draw(self.image)
        qboxes = (detections.qboxes * self.scale).tolist()
        for qbox, class_id, score in zip(
            qboxes[::-1], detections.class_ids[::-1], detections.scores[::-1], strict=True
        ):
            line_width = 2 if score >= THICK_LINE_MIN_SCORE else 1
            draw_box(canvas, qbox, _get_class_color(class_id), line_width)
        class_ids, counts = np.unique(detections.class_ids, return_counts=True)
        for index, (class_id, count) in enumerate(zip(class_ids, counts, strict=True)):
            text = f"{detections.classes[class_id]}: {count:,}"
            draw_caption(canvas, (6, 4 + 20 * index), text, _get_class_color(class_id), 16)
        return self.image


def _get_class_color(class_id: int) -> str:
    return PALETTE[class_id % len(PALETTE)]
