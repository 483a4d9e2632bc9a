"""NMS on the CPU. Each kept box is compared only with its remaining neighbors in an R-tree."""

import heapq
import math

import numba
import numpy as np
from numpy import ndarray

from ..formulas import MAX_COORDINATE
from .numba_support import formula, jit_kernel
from .numba_tree import build_tree, find_neighbors, get_detection_geometry, is_removed, remove_box

# With a negative n1, FeatureNMS also compares disjoint boxes.
_UNBOUNDED_HBOX = -MAX_COORDINATE, -MAX_COORDINATE, MAX_COORDINATE, MAX_COORDINATE


@numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy")
def _compute_squared_distance(embeddings: ndarray, i: int, j: int) -> float:
    total = 0.0
    for k in range(embeddings.shape[1]):
        total += (np.float64(embeddings[i, k]) - np.float64(embeddings[j, k])) ** 2
    return total


@jit_kernel
def run_nms(
    boxes: ndarray,
    labels: ndarray,
    spatial_order: ndarray,
    score_order: ndarray,
    embeddings: ndarray,
    thresholds: tuple,
    densities: ndarray,
) -> ndarray:
    """Run FeatureNMS, which is classical NMS if n1 = n2, on (N, 4) or (N, 5) `boxes`.

    Args:
        spatial_order: (N,) indices from `compute_spatial_order`.
        score_order: (N,) indices by descending score.
        embeddings: (N, D) vectors. D may be 0 if n1 = n2.
        thresholds: (n1, n2, distance threshold).
        densities: (N,) lower bounds on the n1 and n2 of each suppressor (Adaptive NMS), or empty.

    Returns:
        (K,) indices of the kept boxes by descending score.
    """
    tree = build_tree(boxes, labels, spatial_order)
    nodes, _, rectangles, slots, _, neighbor_slots = tree
    keep_indices, keep_count = np.empty_like(score_order), 0
    for i in score_order:
        if is_removed(nodes, slots[i]):
            continue
        keep_indices[keep_count], keep_count = i, keep_count + 1
        geometry = get_detection_geometry(nodes, rectangles, slots[i])
        remove_box(nodes, slots[i])
        n1, n2, distance_threshold = thresholds
        if len(densities):
            n1, n2 = max(n1, densities[i]), max(n2, densities[i])
        query_hbox = geometry[0] if n1 >= 0 else _UNBOUNDED_HBOX
        for k in range(find_neighbors(tree, query_hbox, labels[i])):
            neighbor = get_detection_geometry(nodes, rectangles, neighbor_slots[k])
            if not formula.may_be_duplicate(geometry, neighbor, n1):
                continue
            iou_threshold = n1
            if n1 < n2:
                squared_distance = _compute_squared_distance(
                    embeddings, i, spatial_order[neighbor_slots[k]]
                )
                iou_threshold = formula.compute_feature_nms_threshold(
                    squared_distance, (n1, n2, distance_threshold)
                )
            if formula.may_be_duplicate(geometry, neighbor, iou_threshold) and formula.is_duplicate(
                geometry, neighbor, iou_threshold, boxes.shape[1]
            ):
                remove_box(nodes, neighbor_slots[k])
    return keep_indices[:keep_count]


@jit_kernel
def run_soft_nms(
    boxes: ndarray,
    labels: ndarray,
    spatial_order: ndarray,
    scores: ndarray,
    sigma: float,
    min_score: float,
) -> ndarray:
    """Run Gaussian Soft-NMS, which decays the (N,) `scores` in place.

    Returns:
        (K,) indices of the boxes whose final score is at least `min_score`, by descending score.
    """
    tree = build_tree(boxes, labels, spatial_order)
    nodes, _, rectangles, slots, _, neighbor_slots = tree
    keep_indices, keep_count = np.empty_like(slots), 0
    queue = [(-scores[i], i) for i in range(len(scores))]
    heapq.heapify(queue)
    while queue and -queue[0][0] >= min_score:
        negated_score, i = heapq.heappop(queue)
        if -negated_score > scores[i]:  # stale entry: the score decayed after it was queued
            if scores[i] >= min_score:
                heapq.heappush(queue, (-scores[i], i))
            continue
        keep_indices[keep_count], keep_count = i, keep_count + 1
        geometry = get_detection_geometry(nodes, rectangles, slots[i])
        remove_box(nodes, slots[i])
        for k in range(find_neighbors(tree, geometry[0], labels[i])):
            iou = formula.compute_detection_iou(
                geometry,
                get_detection_geometry(nodes, rectangles, neighbor_slots[k]),
                boxes.shape[1],
            )
            neighbor_index = spatial_order[neighbor_slots[k]]
            scores[neighbor_index] *= math.exp(-iou * iou / sigma)
            if scores[neighbor_index] < min_score:
                remove_box(nodes, neighbor_slots[k])
    return keep_indices[:keep_count]
