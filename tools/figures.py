"""Draws the manual's images from generated scenes. Run `make demo` first."""

import tempfile
from pathlib import Path

import numpy as np
import rasterio
from PIL import ImageDraw
from torch import Tensor

from mmsiou.utils.stack import import_stack
from mmsiou.visualization import drawing

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "docs/images"


def write_anchor_figure() -> None:
    """Write `anchors.jpg`: one ship's positive anchors under IoU and under constrained-SIoU."""
    from mmsiou.analysis.anchor_crops import draw_anchor_crops
    from mmsiou.analysis.anchor_setup import AnchorSetup
    from mmsiou.analysis.resized_samples import read_resized_samples
    from mmsiou.utils.config import load_config

    options = {
        "data_root": "work_dirs/demo/scenes",
        "model.bbox_head.anchor_generator.scales_per_octave": 3,
    }
    cfg = load_config("demo", options)
    candidates = [
        (_compute_priority(rbox), sample, gt_index)
        for sample in read_resized_samples(cfg).samples[:9]
        for gt_index, rbox in enumerate(sample.boxes)
    ]
    _, sample, gt_index = max(candidates, key=lambda candidate: candidate[0])
    iou_crop, *_, constrained_siou_crop = draw_anchor_crops(AnchorSetup(cfg), sample, gt_index)
    images = {"IoU": iou_crop.image, "Constrained-SIoU": constrained_siou_crop.image}
    for title, image in images.items():
        drawing.draw_caption(ImageDraw.Draw(image), (8, 6), title)
    grid = drawing.make_image_grid(list(images.values()), 2)
    grid.save(OUTPUT_DIRECTORY / "anchors.jpg", quality=90, subsampling=0)


def _compute_priority(rbox: Tensor) -> float:
    """Return a score that favors a long, diagonal ship near the center of its 256 px scene."""
    return float(rbox[2:4].max() * (2 * rbox[4]).sin().abs() - (rbox[:2] - 128).abs().max() / 4)


def write_prediction_figure() -> None:
    """Write `predict.jpg`: the preview of a 16-bit raster with a no-data corner."""
    from benchmarks.predicting import CHECKPOINT, generate_mosaic

    from mmsiou.inference import Predictor

    pixels = generate_mosaic(1024)[:512].transpose(2, 0, 1).astype(np.uint16) * 8
    pixels *= np.tri(512, 1024, 800, bool)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "scene.tif")
        profile = dict(width=1024, height=512, count=3, dtype="uint16", nodata=0)
        with rasterio.open(path, "w", **profile) as raster:
            raster.write(pixels)
        preview = Predictor("demo", CHECKPOINT, score_thr=0.5)(path, preview=True).preview
    assert preview is not None
    preview.save(OUTPUT_DIRECTORY / "predict.jpg", quality=80)


if __name__ == "__main__":
    import_stack()
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    write_anchor_figure()
    write_prediction_figure()
