"""Pads and encodes tile images."""

from typing import BinaryIO

import numpy as np
from numpy import ndarray
from PIL import Image

from .png import write_png

PADDING_COLOR = (124, 116, 104)  # ImageNet's mean RGB, which is 0 after normalization


def pad_tile(pixels: ndarray, size: int) -> ndarray:
    """Pad (H, W, 3) uint8 `pixels` on the right and bottom with `PADDING_COLOR`.

    Returns:
        A (size, size, 3) array, which is `pixels` itself if that needs no padding.
    """
    if pixels.shape[:2] == (size, size):
        return pixels
    padded = np.tile(np.array(PADDING_COLOR * size, np.uint8), (size, 1)).reshape(size, size, 3)
    padded[: pixels.shape[0], : pixels.shape[1]] = pixels
    return padded


def save_tile(pixels: ndarray, jpeg_quality: int | None, file: BinaryIO) -> None:
    """Write (H, W, 3) uint8 RGB `pixels` as a JPEG, or as a PNG if `jpeg_quality` is None."""
    if jpeg_quality is None:
        write_png(pixels, file)
    else:
        Image.fromarray(pixels).save(file, "JPEG", quality=jpeg_quality)
