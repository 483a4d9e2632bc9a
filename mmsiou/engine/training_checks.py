"""Detects common configuration and data errors before training starts."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmdet.models import BBoxHead, RPNHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmengine.runner import Runner

from ..errors import InputError
from ..io.rasters import has_high_bit_depth, read_image_size
from ..ops import polygons
from ..structures.classes import validate_classes
from ..structures.tiles import is_tile_name
from ..utils.config import get_resize_scale, iter_dataset_configs
from ..utils.pipelines import get_transform_name
from .training_record import sample_evenly

# Downscaling by this factor or more is an error if it leaves the median object's short side below
# MIN_OBJECT_SIZE pixels.
LARGE_DOWNSCALE_FACTOR = 3
MIN_OBJECT_SIZE = 8


class _ImageSample(NamedTuple):
    path: Path
    long_side: int  # in pixels
    gt_bboxes: np.ndarray  # (N, 4), (N, 5) or (N, 8), in pixels


def check_training(runner: Runner) -> None:
    """Check a runner's training set against its model and pipeline.

    Images are checked on an evenly spaced sample. A dataset without `get_data_info` is skipped.

    Raises:
        InputError: If the training set is empty, a head's `num_classes` differs from the number
            of classes, images have more than 8 bits, or resizing would
            make the objects too small to detect.
    """
    dataset = runner.train_dataloader.dataset
    if not hasattr(dataset, "get_data_info"):
        return
    if not len(dataset):
        raise InputError("The training set is empty. Set data_root to labeled images.")
    if classes := dataset.metainfo.get("classes"):
        _check_num_classes(runner.model, len(validate_classes(classes)))
    dataset_cfg = next(iter_dataset_configs(runner.cfg, "train"))
    samples = _sample_images(dataset)
    check_bit_depth(dataset_cfg, [sample.path for sample in samples])
    transforms = map(get_transform_name, dataset_cfg.get("pipeline", ()))
    if (scale := get_resize_scale(dataset_cfg)) and not any("Crop" in name for name in transforms):
        untiled_samples = [sample for sample in samples if not is_tile_name(sample.path.stem)]
        _check_downscaling(untiled_samples, int(np.max(scale)))


def check_bit_depth(dataset_cfg: dict, image_paths: Iterable[Path]) -> None:
    """Raise `InputError` if the pipeline would truncate an image to 8 bits, unlike `predict`."""
    if not any(
        get_transform_name(transform) == "LoadImageFromFile" and "color_type" not in transform
        for transform in dataset_cfg.get("pipeline", ())
    ):
        return
    for path in image_paths:
        is_truncated = False
        with suppress(InputError):  # the pipeline reports an unreadable image
            is_truncated = has_high_bit_depth(path)
        if is_truncated:
            raise InputError(
                f"{path} has more than 8 bits, which LoadImageFromFile would truncate or fail to "
                "read: convert the images first with `mmsiou prepare`."
            )


def _sample_images(dataset: Any) -> list[_ImageSample]:
    samples = []
    for index in sample_evenly(range(len(dataset))):
        data_info = dataset.get_data_info(index)
        if data_info.get("instances"):
            with suppress(InputError):  # the config's pipeline may read formats that we cannot
                path = Path(data_info.get("img_path", ""))
                gt_bboxes = [instance["bbox"] for instance in data_info["instances"]]
                samples.append(_ImageSample(path, max(read_image_size(path)), np.array(gt_bboxes)))
    return samples


def _check_num_classes(model: Any, class_count: int) -> None:
    for module in model.modules():
        is_head = isinstance(module, BaseDenseHead | BBoxHead) and not isinstance(module, RPNHead)
        if is_head and getattr(module, "num_classes", class_count) != class_count:
            raise InputError(
                f"{type(module).__name__} has num_classes={module.num_classes}, but the dataset "
                f"has {class_count}: set num_classes={class_count}, or set data_classes."
            )


def _check_downscaling(samples: list[_ImageSample], input_size: int) -> None:
    if not samples:
        return
    image_size = np.median([sample.long_side for sample in samples])
    if image_size < LARGE_DOWNSCALE_FACTOR * input_size:
        return
    resized_qboxes = [
        polygons.convert_to_qboxes(sample.gt_bboxes) * input_size / sample.long_side
        for sample in samples
    ]
    object_size = np.median(polygons.compute_short_sides(np.concatenate(resized_qboxes)))
    if object_size < MIN_OBJECT_SIZE:
        raise InputError(
            f"Images of {image_size:,.0f} px would be resized to {input_size:,} px, which leaves "
            f"the median object {object_size:.1f} px wide: tile them first with `mmsiou prepare`."
        )
