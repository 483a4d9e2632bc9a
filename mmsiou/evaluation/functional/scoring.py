"""Scores detections against ground truth, as the DOTA devkit does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy import ndarray

from ...io.annotations.dota import read_dota_header
from ...io.annotations.reader import read_labels
from ...ops import polygons
from ...ops.polygons import OverlapPairs, Polygons
from ...structures.boxes import Detections, GroundTruth
from ...structures.classes import deduplicate_classes
from ...structures.protocols import Protocol, select_protocol
from . import voc


def read_ground_truth(
    label_files: Mapping[str, Path], protocol: Protocol | None = None
) -> tuple[GroundTruth, Protocol]:
    """Read the ground truth of whole scenes.

    Args:
        label_files: The label file of each scene name.
        protocol: By default `select_protocol` chooses it from the files' classes and headers.

    Returns:
        The ground truth and the protocol. If the protocol counts difficult objects, no box is
        marked as difficult.
    """
    classes = protocol.classes if protocol else None
    labels_by_scene = {scene: read_labels(path, classes) for scene, path in label_files.items()}
    if protocol is None:
        names = {label.name for labels in labels_by_scene.values() for label in labels}
        has_header = any(map(read_dota_header, label_files.values()))
        protocol = select_protocol(deduplicate_classes(names), has_dota_header=has_header)
    ground_truth = GroundTruth.from_labels(labels_by_scene, protocol.classes)
    if protocol.counts_difficult:
        ground_truth = replace(ground_truth, difficult=np.zeros(len(ground_truth), bool))
    return ground_truth, protocol


class DetectionMatcher:
    """Matches detections to the ground truth of their images by the VOC protocol.

    Args:
        detections: Their images and classes are mapped to those of `ground_truth` by name.
        ground_truth: In the same pixel coordinates as `detections`.
        task: DOTA's task: 1 compares quadrilaterals, and 2 their horizontal bounding boxes.

    Attributes:
        detections: Sorted by descending score, with the image and class IDs of `ground_truth`.

    Raises:
        InputError: A detection has an image or class that `ground_truth` does not list.
    """

    def __init__(self, detections: Detections, ground_truth: GroundTruth, task: int = 1) -> None:
        detections = detections.remap_classes(ground_truth.classes)
        detections = detections.remap_images(ground_truth.images)
        if task == 2:
            detections = replace(detections, qboxes=_convert_to_task2_qboxes(detections.qboxes))
            gt_qboxes = _convert_to_task2_qboxes(np.trunc(ground_truth.qboxes))
            ground_truth = replace(ground_truth, qboxes=gt_qboxes)
        self.detections, self.ground_truth = detections.sort_by_score(), ground_truth

    def compute_curves(
        self, iou_thresholds: Sequence[float]
    ) -> list[dict[str, voc.PrecisionRecallCurve]]:
        """Return, for each IoU threshold, the precision-recall curves by class name.

        A class has a curve only if it has a ground-truth box that is not difficult.
        """
        detections, ground_truth = self.detections, self.ground_truth
        best_matches = _find_best_matches(
            Polygons.from_qboxes(detections.qboxes, detections.group_ids),
            Polygons.from_qboxes(ground_truth.qboxes, ground_truth.group_ids),
            min(iou_thresholds),
        )
        gt_counts = np.bincount(ground_truth.class_ids[~ground_truth.difficult]).tolist()
        curves_by_threshold = []
        for iou_threshold in iou_thresholds:
            outcomes = voc.match_detections(
                best_matches, len(detections), ground_truth.difficult, iou_threshold
            )
            curves = {
                ground_truth.classes[class_id]: voc.PrecisionRecallCurve.from_outcomes(
                    outcomes[detections.class_ids == class_id], gt_count
                )
                for class_id, gt_count in enumerate(gt_counts)
                if gt_count
            }
            curves_by_threshold.append(curves)
        return curves_by_threshold

    def compute_confusion_matrix(self, iou_threshold: float, min_score: float) -> ndarray:
        """Match as for AP but across classes, and count the results.

        Args:
            iou_threshold: A match needs an IoU strictly above this.
            min_score: Detections with a lower score are excluded.

        Returns:
            (C + 1, C + 1) counts, indexed by true class and detected class. Index C is the
            background: row C has the false positives, and column C the missed objects.
        """
        detections = self.detections.take(np.flatnonzero(self.detections.scores >= min_score))
        ground_truth, background_id = self.ground_truth, len(self.ground_truth.classes)
        best_matches = _find_best_matches(
            Polygons.from_qboxes(detections.qboxes, detections.image_ids),
            Polygons.from_qboxes(ground_truth.qboxes, ground_truth.image_ids),
            iou_threshold,
        )
        outcomes = voc.match_detections(
            best_matches, len(detections), ground_truth.difficult, iou_threshold
        )
        indices, gt_indices, _ = best_matches
        is_true_positive = outcomes[indices] == voc.TRUE_POSITIVE
        detected_ids = np.full(len(ground_truth), background_id)
        detected_ids[gt_indices[is_true_positive]] = detections.class_ids[indices[is_true_positive]]
        counts = np.zeros((background_id + 1, background_id + 1), int)
        np.add.at(counts, (ground_truth.class_ids, detected_ids), ~ground_truth.difficult)
        np.add.at(counts[background_id], detections.class_ids, outcomes == voc.FALSE_POSITIVE)
        return counts


def _find_best_matches(boxes: Polygons, gt_boxes: Polygons, iou_threshold: float) -> OverlapPairs:
    return voc.select_best_matches(polygons.find_overlaps(boxes, gt_boxes, iou_threshold))


def _convert_to_task2_qboxes(qboxes: ndarray) -> ndarray:
    """Return the hboxes as (N, 8) qboxes, 1 px larger because Task 2's maxima are inclusive."""
    return polygons.convert_to_qboxes(polygons.convert_to_hboxes(qboxes) + np.array([0, 0, 1, 1]))
