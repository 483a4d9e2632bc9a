"""Matches raw detections to the ground truth, for the analyses that need object identities."""

import numpy as np
from numpy import ndarray

from ..evaluation.functional.voc import select_best_matches
from ..ops import polygons
from ..ops.polygons import OverlapPairs, Polygons
from ..structures.instances import ImageBoxes
from .raw_outputs import RawImage

MATCH_IOU_THRESHOLD = 0.5
MAX_PAIRED_DETECTIONS = 300  # per image, which bounds the number of pairs


def compute_gt_densities(image: RawImage) -> ndarray:
    """Compute the density that Adaptive-NMS would ideally predict for each of N detections.

    Returns:
        (N,) highest IoU between the detection's matched object and another object of its class.
        It is 0 for an unmatched detection.
    """
    gt_polygons = _build_polygons(image.ground_truth)
    first, second, ious = polygons.find_overlaps(gt_polygons, gt_polygons, 0)
    object_densities = np.zeros(len(gt_polygons.areas))
    np.maximum.at(object_densities, first, ious * (first != second))
    detection_indices, gt_indices, _ = _match_detections(image)
    densities = np.zeros(len(image.detections.scores))
    densities[detection_indices] = object_densities[gt_indices]
    return densities


def compute_pair_distances(image: RawImage) -> tuple[ndarray, ndarray]:
    """Compute the embedding distance of each overlapping pair of matched detections.

    Only the `MAX_PAIRED_DETECTIONS` highest-scoring matched detections are paired.

    Returns:
        The (N,) L2 distances of pairs matched to the same object, and the (M,) distances of pairs
        matched to different objects.
    """
    detection_indices, gt_indices, _ = _match_detections(image)
    top_indices = np.argsort(-image.detections.scores[detection_indices])[:MAX_PAIRED_DETECTIONS]
    detection_indices, gt_indices = detection_indices[top_indices], gt_indices[top_indices]
    detection_polygons = _build_polygons(image.detections).take(detection_indices)
    first, second, _ = polygons.find_overlaps(detection_polygons, detection_polygons, 0)
    first, second = first[first < second], second[first < second]
    embeddings = image.predictions.embeddings.numpy()[detection_indices]
    distances = np.linalg.norm(embeddings[first] - embeddings[second], axis=1)
    is_same_object = gt_indices[first] == gt_indices[second]
    return distances[is_same_object], distances[~is_same_object]


def _match_detections(image: RawImage) -> OverlapPairs:
    """Pair each detection with its highest-IoU object above `MATCH_IOU_THRESHOLD`, if any.

    Unlike in AP matching, several detections may match one object.
    """
    return select_best_matches(
        polygons.find_overlaps(
            _build_polygons(image.detections),
            _build_polygons(image.ground_truth),
            MATCH_IOU_THRESHOLD,
        )
    )


def _build_polygons(boxes: ImageBoxes) -> Polygons:
    return Polygons.from_qboxes(boxes.qboxes, boxes.class_ids)
