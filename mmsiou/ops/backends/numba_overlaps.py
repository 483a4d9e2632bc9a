"""The CPU kernels for overlap matrices."""

import numpy as np
from numpy import ndarray

from ..settings import MetricCodes
from .numba_index import BLOCK_SIZE, build_prior_index, score_priors
from .numba_support import (
    are_valid_bboxes,
    formula,
    jit_inline,
    jit_kernel,
    load_bbox,
    load_gt_geometry,
)


@jit_kernel
def fill_score_matrix(
    out: ndarray, gt_bboxes: ndarray, priors: ndarray, metric: MetricCodes
) -> bool:
    """Write the nonzero scores into (G, N) `out`. Return whether all boxes are valid."""
    prior_index, is_valid = build_prior_index(priors)
    if not (is_valid and are_valid_bboxes(gt_bboxes)):
        return False
    scored_blocks, scores = prior_index.scored_blocks, prior_index.scores
    for gt_index in range(len(gt_bboxes)):
        for k in range(score_priors(load_gt_geometry(gt_bboxes, gt_index), prior_index, metric)):
            offset = scored_blocks[k] * BLOCK_SIZE
            for i in range(min(BLOCK_SIZE, len(priors) - offset)):
                out[gt_index, np.uint64(offset + i)] = scores[np.uint64(k * BLOCK_SIZE + i)]
    return True


@jit_inline
def _get_rectangle(rectangles: ndarray, i: int) -> tuple:
    return (
        rectangles[0, i],
        rectangles[1, i],
        rectangles[2, i],
        rectangles[3, i],
        rectangles[4, i],
        rectangles[5, i],
    )


@jit_kernel
def fill_rotated_iou_matrix(out: ndarray, a: ndarray, b: ndarray) -> bool:
    """Write the nonzero IoUs into (M, N) `out`. Return whether all boxes are valid."""
    if not (are_valid_bboxes(a) and are_valid_bboxes(b)):
        return False
    b_rectangles, neighbors = np.empty((6, len(b))), np.empty((6, len(b)))
    is_neighbor = np.empty(len(b), np.bool_)
    neighbor_indices = np.empty(len(b), np.uint64)
    ious = np.empty(len(b))
    for j in range(len(b)):
        for k, value in enumerate(formula.convert_rbox_to_rectangle(load_bbox(b, j))):
            b_rectangles[k, j] = value
    for i in range(len(a)):
        rectangle = formula.convert_rbox_to_rectangle(load_bbox(a, i))
        for j in range(len(b)):
            is_neighbor[j] = formula.may_intersect(rectangle, _get_rectangle(b_rectangles, j))
        # Gather the neighbors contiguously, so that the IoU loop is vectorized too.
        neighbor_count = np.uint64(0)
        for j in range(len(b)):
            neighbor_indices[neighbor_count] = j
            neighbor_count += np.uint64(is_neighbor[j])
        for k in range(6):
            for j in range(neighbor_count):
                neighbors[k, j] = b_rectangles[k, neighbor_indices[j]]
        for j in range(neighbor_count):
            ious[j] = formula.compute_rotated_iou(rectangle, _get_rectangle(neighbors, j))
        for j in range(neighbor_count):
            out[i, neighbor_indices[j]] = ious[j]
    return True
