"""Draws an object's positive anchors on a crop of its image."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from PIL import Image, ImageDraw

from .. import ops
from ..io.bands import BandConfig
from ..io.rasters import open_scene
from ..ops import polygons
from ..structures.tiles import Tile
from ..visualization.drawing import draw_box, draw_center_marker
from .anchor_setup import AnchorSetup
from .resized_samples import ResizedSample

CROP_SIZE = 320  # pixels
ANCHOR_COLOR = 255, 165, 0, 150  # translucent orange


class AnchorCrop(NamedTuple):
    """An RGB image of one object, in white, and its positive anchors under `metric`, in orange."""

    metric: ops.Metric
    positive_count: int
    image: Image.Image


def draw_anchor_crops(
    setup: AnchorSetup, sample: ResizedSample, gt_index: int
) -> Iterator[AnchorCrop]:
    """Yield a crop of one object for each of the paper's six metrics.

    The order is IoU and then SIoU, each with no constraint, the hard one and the soft one. All
    use the config's λ and IoU's thresholds.

    Args:
        setup: Gives the anchors.
        sample: Must have an image file.
        gt_index: The object's index in `sample.boxes`.
    """
    anchors, _ = setup.get_anchors(sample.size)
    crop = _ObjectCrop(sample, gt_index)
    for overlap, constraint in product(("iou", "siou"), (None, "hard", "soft")):
        metric = ops.Metric(overlap, constraint, setup.metric.lam)
        positives = anchors[setup.assign(sample, metric, setup.iou_rules).gt_inds == gt_index + 1]
        yield AnchorCrop(metric, len(positives), crop.draw_anchors(positives.numpy()))


class _ObjectCrop:
    """A square region centered on one object, resampled to `CROP_SIZE` pixels."""

    def __init__(self, sample: ResizedSample, gt_index: int) -> None:
        rbox = sample.boxes[gt_index].double().numpy()
        half_size = max(0.9 * rbox[2:4].max(), 32)
        self.origin, self.scale = rbox[:2] - half_size, CROP_SIZE / (2 * half_size)
        self.qbox = polygons.convert_to_qboxes(rbox[None])[0]
        x, y, width, height = sample.source.window
        # The crop's bounds in the window's pixels, which are not resized.
        bounds = np.array([self.origin, self.origin + 2 * half_size]) * width / sample.size[0]
        assert sample.source.image_path is not None
        with open_scene(sample.source.image_path, BandConfig()) as scene:
            _, pixels, _ = next(scene.read_tiles([Tile(x, y, max(width, height))]))
        self.image = Image.fromarray(pixels).transform(
            (CROP_SIZE, CROP_SIZE),
            Image.Transform.EXTENT,
            bounds.ravel().tolist(),
            Image.Resampling.BICUBIC,
        )

    def draw_anchors(self, anchors: ndarray) -> Image.Image:
        """Return a copy of the crop with the object and `anchors`, (N, 4) in resized pixels."""
        image = self.image.copy()
        canvas = ImageDraw.Draw(image, "RGBA")
        hboxes = [self._convert_to_crop_pixels(anchor) for anchor in anchors]
        for hbox in hboxes:
            draw_box(canvas, hbox, ANCHOR_COLOR)
        draw_box(canvas, self._convert_to_crop_pixels(self.qbox), "white", width=2, inset=True)
        for hbox in hboxes:
            draw_center_marker(canvas, hbox, "orange")
        return image

    def _convert_to_crop_pixels(self, box: ndarray) -> list[float]:
        return ((box.reshape(-1, 2) - self.origin) * self.scale).ravel().tolist()
