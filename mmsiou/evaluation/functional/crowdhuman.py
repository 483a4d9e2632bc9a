"""CrowdHuman's matching and log-average miss rate."""

import numpy as np
from numpy import ndarray

from ...ops import polygons
from ...ops.formulas import ROUNDING_TOLERANCE
from ...ops.polygons import Polygons
from ...structures.boxes import Detections, GroundTruth
from .voc import FALSE_POSITIVE, IGNORED, TRUE_POSITIVE, PrecisionRecallCurve

FPPI_LEVELS = np.logspace(-2, 0, 9)  # false positives per image


def match_detections(
    detections: Detections, ground_truth: GroundTruth, threshold: float
) -> ndarray:
    """Classify detections by the Caltech protocol, which CrowdHuman uses.

    Unlike in VOC, a detection matches the *unmatched* ground-truth box with the highest IoU. A
    detection without a match is ignored if it lies inside an ignore region.

    Args:
        detections: N detections, sorted by descending score.
        ground_truth: The boxes marked as difficult are the ignore regions.
        threshold: The IoU with a box, or the IoF with a region, must be strictly above this.

    Returns:
        (N,) int8 outcomes: `TRUE_POSITIVE`, `FALSE_POSITIVE` or `IGNORED`.
    """
    boxes = Polygons.from_qboxes(detections.qboxes, detections.group_ids)
    all_gt_boxes = Polygons.from_qboxes(ground_truth.qboxes, ground_truth.group_ids)
    gt_boxes = all_gt_boxes.take(np.flatnonzero(ground_truth.difficult == 0))
    ignore_regions = all_gt_boxes.take(np.flatnonzero(ground_truth.difficult))
    outcomes = np.full(len(detections), FALSE_POSITIVE, np.int8)
    outcomes[_find_ignored_indices(boxes, ignore_regions, threshold)] = IGNORED
    outcomes[_find_matched_indices(boxes, gt_boxes, threshold)] = TRUE_POSITIVE
    return outcomes


def compute_log_average_miss_rate(curve: PrecisionRecallCurve, image_count: int) -> float:
    """Return the geometric mean of the miss rates at the nine `FPPI_LEVELS`, from 0 to 1."""
    if not len(curve.recall):
        return 1.0
    false_positives = np.arange(1, len(curve.recall) + 1) - np.rint(curve.recall * curve.gt_count)
    levels = FPPI_LEVELS * (1 - ROUNDING_TOLERANCE)
    indices = np.searchsorted(false_positives / image_count, levels).clip(max=len(curve.recall) - 1)
    return float(np.prod(1 - curve.recall[indices]) ** (1 / len(indices)))


def _find_ignored_indices(boxes: Polygons, ignore_regions: Polygons, threshold: float) -> ndarray:
    pairs = polygons.find_overlaps(boxes, ignore_regions, 0)
    intersections = polygons.compute_intersection_areas(boxes, ignore_regions, pairs)
    return pairs.first[intersections > (threshold + ROUNDING_TOLERANCE) * boxes.areas[pairs.first]]


def _find_matched_indices(boxes: Polygons, gt_boxes: Polygons, threshold: float) -> list[int]:
    indices, gt_indices, ious = polygons.find_overlaps(boxes, gt_boxes, threshold)
    order = np.lexsort((gt_indices, -ious, indices))
    index_by_gt: dict[int, int] = {}
    last_matched_index = -1
    for index, gt_index in zip(indices[order].tolist(), gt_indices[order].tolist(), strict=True):
        if index != last_matched_index and gt_index not in index_by_gt:
            index_by_gt[gt_index] = last_matched_index = index
    return list(index_by_gt.values())
