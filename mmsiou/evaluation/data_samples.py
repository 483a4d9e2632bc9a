"""Converts MMDetection's data samples to NumPy containers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mmdet.structures.bbox import get_box_tensor
from numpy import ndarray

from ..errors import InputError
from ..ops import polygons
from ..ops.formulas import MAX_COORDINATE
from ..structures.instances import ImageDetections, ImageGroundTruth


def extract_detections(sample: dict, classes: Sequence[str]) -> ImageDetections:
    """Return a sample's `pred_instances` as float64 qboxes, rounded to 0.001 px.

    Args:
        sample: A `DetDataSample` as a dict. Its boxes have 4, 5 or 8 columns.
        classes: The data set's class names.

    Raises:
        InputError: A box or score is not finite, or a label is not an index into `classes`.
    """
    image_path = Path(sample.get("img_path", ""))
    class_ids, qboxes = _extract_labels_and_qboxes(sample["pred_instances"])
    scores = sample["pred_instances"]["scores"].cpu().double().numpy()
    if not (np.abs(qboxes).max(initial=0) < MAX_COORDINATE and np.isfinite(scores).all()):
        raise InputError(f"A detection in {image_path} is not finite. Lower the learning rate.")
    if class_ids.max(initial=0) >= len(classes):
        raise InputError(
            f"The model detects more classes than the data set's {len(classes)}. List all classes "
            "in the data set's config, or correct the head's num_classes."
        )
    # 0.001 px is about the precision of float32, and fewer digits make submissions smaller.
    return ImageDetections(image_path, class_ids, qboxes.round(3), scores)


def extract_ground_truth(sample: dict) -> ImageGroundTruth:
    """Return a sample's `gt_instances`, then its `ignored_instances` marked as difficult."""
    gt_class_ids, gt_qboxes = _extract_labels_and_qboxes(sample["gt_instances"])
    ignored_class_ids, ignored_qboxes = _extract_labels_and_qboxes(sample["ignored_instances"])
    class_ids = np.concatenate([gt_class_ids, ignored_class_ids])
    qboxes = np.concatenate([gt_qboxes, ignored_qboxes])
    difficult = np.arange(len(class_ids)) >= len(gt_class_ids)
    return ImageGroundTruth(Path(sample.get("img_path", "")), class_ids, qboxes, difficult)


def _extract_labels_and_qboxes(instances: dict) -> tuple[ndarray, ndarray]:
    boxes = get_box_tensor(instances["bboxes"]).cpu().double().numpy()
    return instances["labels"].cpu().numpy(), polygons.convert_to_qboxes(boxes)
