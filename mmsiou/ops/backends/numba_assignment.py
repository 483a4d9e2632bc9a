"""The CPU kernel for label assignment, including the low-quality match."""

import numpy as np
from numpy import ndarray

from ..formulas import MAX_COORDINATE, TIE_TOLERANCE
from ..settings import MetricCodes
from .numba_index import BLOCK_SIZE, FALLBACK, PriorIndex, build_prior_index, score_priors
from .numba_support import (
    are_valid_bboxes,
    formula,
    jit_function,
    jit_inline,
    jit_kernel,
    load_gt_geometry,
    vector_max,
)


@jit_inline
def _update_max_overlaps(
    prior_index: PriorIndex,
    block_count: int,
    gt_id: int,
    max_overlaps: ndarray,
    argmax_gts: ndarray,
) -> float:
    """Update each prior's maximum and argmax with one ground truth, and return its top score.

    `gt_id` is its 1-based index. Priors whose `max_overlaps` is −1 are ignored.
    """
    scored_blocks, scores = prior_index.scored_blocks, prior_index.scores
    max_score = 0.0
    for k in range(block_count):
        offset = scored_blocks[k] * BLOCK_SIZE
        for i in range(min(BLOCK_SIZE, len(max_overlaps) - offset)):
            prior = np.uint64(offset + i)
            score = np.float32(scores[np.uint64(k * BLOCK_SIZE + i)])
            previous_max = max_overlaps[prior]
            max_score = vector_max(max_score, score if previous_max >= 0 else 0.0)
            is_new_max = (score > previous_max) & (previous_max >= 0)
            max_overlaps[prior] = score if is_new_max else previous_max
            argmax_gts[prior] = gt_id if is_new_max else argmax_gts[prior]
    return max_score


@jit_function
def _find_max_fallback_score(
    prior_index: PriorIndex, block_count: int, max_overlaps: ndarray
) -> float:
    max_score = -MAX_COORDINATE
    for k in range(block_count):
        offset = prior_index.scored_blocks[k] * BLOCK_SIZE
        for i in range(min(BLOCK_SIZE, len(max_overlaps) - offset)):
            if max_overlaps[offset + i] >= 0:
                max_score = max(max_score, prior_index.scores[k * BLOCK_SIZE + i])
    return max_score


@jit_inline
def _match_low_quality(
    prior_index: PriorIndex,
    block_count: int,
    min_score: float,
    no_overlap_score: float,
    gt_max_assign_all: bool,
    gt_id: int,
    max_overlaps: ndarray,
    low_quality_gts: ndarray,
    is_block_modified: ndarray,
) -> None:
    """Record the low-quality matches of the ground truth with the 1-based index `gt_id`.

    They are all, or else the first, of the priors that are not ignored and whose score is at least
    `min_score` and above `no_overlap_score`.
    """
    scored_blocks, scores = prior_index.scored_blocks, prior_index.scores
    for k in range(block_count):
        tie_count = 0
        for i in range(BLOCK_SIZE):  # a vectorized count, which usually skips the scalar loop
            tie_count += scores[np.uint64(k * BLOCK_SIZE + i)] >= min_score
        offset = scored_blocks[k] * BLOCK_SIZE
        for i in range(min(BLOCK_SIZE, len(max_overlaps) - offset) if tie_count else 0):
            score = scores[np.uint64(k * BLOCK_SIZE + i)]
            if score >= min_score and score > no_overlap_score and max_overlaps[offset + i] >= 0:
                low_quality_gts[offset + i] = gt_id
                is_block_modified[scored_blocks[k]] = True
                if not gt_max_assign_all:
                    return


@jit_kernel
def fill_assignment(
    gt_bboxes: ndarray,
    priors: ndarray,
    gt_labels: ndarray,
    ignore_mask: ndarray,
    metric: MetricCodes,
    thresholds: tuple,
    min_pos_iou: float,
    gt_max_assign_all: bool,
    out: tuple,
) -> bool:
    """Assign (N, box_dim) `priors` to (G, box_dim) `gt_bboxes`, one ground truth at a time.

    Args:
        ignore_mask: (N,) bool, or empty if no prior is ignored.
        thresholds: `Rules.thresholds` as float32.
        min_pos_iou: The minimum score of a low-quality match. Infinity disables such matches.
        out: The three (N,) arrays of an `Assignment`, which are overwritten.

    Returns:
        Whether all boxes are valid. If not, `out` is undefined.
    """
    prior_index, is_valid = build_prior_index(priors)
    if not (is_valid and are_valid_bboxes(gt_bboxes)):
        return False
    # The outputs are initialized to the result for a prior whose scores are all 0. Until the last
    # loop, two of them double as the buffers `argmax_gts` and `low_quality_gts`.
    gt_inds, max_overlaps, assigned_labels = out
    argmax_gts, low_quality_gts = gt_inds, assigned_labels
    gt_inds.fill(formula.resolve_gt_index(np.float32(0), 0, 0, thresholds))
    max_overlaps.fill(0)
    assigned_labels.fill(-1)
    is_block_modified = np.zeros(len(prior_index.block_bounds), np.bool_)
    for i in range(len(ignore_mask)):
        if ignore_mask[i]:
            max_overlaps[i], gt_inds[i] = -1, -1

    for gt_index in range(len(gt_bboxes)):
        gt_geometry = load_gt_geometry(gt_bboxes, gt_index)
        block_count = score_priors(gt_geometry, prior_index, metric)
        for k in range(block_count):
            is_block_modified[prior_index.scored_blocks[k]] = True
        max_score = _update_max_overlaps(
            prior_index, block_count, gt_index + 1, max_overlaps, argmax_gts
        )
        if max_score > 0 and max_score >= min_pos_iou:
            _match_low_quality(
                prior_index,
                block_count,
                max_score - TIE_TOLERANCE,
                0.0,
                gt_max_assign_all,
                gt_index + 1,
                max_overlaps,
                low_quality_gts,
                is_block_modified,
            )
        elif min_pos_iou <= 0:
            block_count = score_priors(gt_geometry, prior_index, (metric[0], FALLBACK, metric[2]))
            min_score = (
                _find_max_fallback_score(prior_index, block_count, max_overlaps) - TIE_TOLERANCE
            )
            _match_low_quality(
                prior_index,
                block_count,
                min_score,
                -MAX_COORDINATE,
                False,
                gt_index + 1,
                max_overlaps,
                low_quality_gts,
                is_block_modified,
            )

    for block in range(len(is_block_modified)):
        if is_block_modified[block]:
            for i in range(block * BLOCK_SIZE, min((block + 1) * BLOCK_SIZE, len(max_overlaps))):
                gt_id = formula.resolve_gt_index(
                    max_overlaps[i], argmax_gts[i], low_quality_gts[i], thresholds
                )
                gt_inds[i], assigned_labels[i] = gt_id, gt_labels[gt_id - 1] if gt_id > 0 else -1
    return True
