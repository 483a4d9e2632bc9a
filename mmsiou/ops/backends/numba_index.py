"""A two-level spatial index of the priors, and the scoring of one ground truth, on the CPU.

Consecutive anchors are spatially close. Priors are therefore divided into blocks, and blocks into
groups, each with bounds that let a ground truth skip most of them. Priors in any other order give
the same result more slowly.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..formulas import IOU, MAX_COORDINATE, SIOU, SOFT, UNCONSTRAINED
from ..settings import MetricCodes
from .numba_support import formula, jit_function, jit_inline, vector_max, vector_min

BLOCK_SIZE = 32  # priors scored in one vectorized loop
BLOCKS_PER_GROUP = 32  # blocks skipped with one test
FALLBACK = -1  # a constraint code that selects `compute_fallback_score`


class PriorIndex(NamedTuple):
    """The bounds of N priors in B blocks, and the buffers that `score_priors` writes.

    Attributes:
        flat_priors: (N * box_dim,) prior coordinates.
        box_dim: 4 or 5.
        block_bounds: (B, 8) hbox around each block's priors, then the hbox around their centers.
        group_bounds: The same for each group of blocks.
        block_hboxes: (4 * BLOCK_SIZE,) buffer for one block: all x1, then all y1, x2 and y2.
        scored_blocks: (B,) buffer for the indices of the blocks that were scored.
        scores: (B * BLOCK_SIZE,) buffer for their scores, in the same order.
    """

    flat_priors: ndarray
    box_dim: int
    block_bounds: ndarray
    group_bounds: ndarray
    block_hboxes: ndarray
    scored_blocks: ndarray
    scores: ndarray


@jit_inline
def _convert_priors(
    flat_priors: ndarray, offset: int, count: int, box_dim: int, block_hboxes: ndarray
) -> bool:
    invalid_count = 0
    for i in range(count):
        # With a signed index, Numba's check for negative indices would prevent vectorization.
        start = np.uint64((offset + i) * box_dim)
        a, b = np.float64(flat_priors[start]), np.float64(flat_priors[start + np.uint64(1)])
        c = np.float64(flat_priors[start + np.uint64(2)])
        d = np.float64(flat_priors[start + np.uint64(3)])
        bbox = a, b, c, d, np.float64(flat_priors[start + np.uint64(box_dim - 1)]), 0.0, 0.0, 0.0
        invalid_count += not formula.is_valid_prior(bbox, box_dim)
        x1, y1, x2, y2 = formula.convert_prior_to_hbox(bbox, box_dim)
        block_hboxes[i] = x1
        block_hboxes[i + BLOCK_SIZE] = y1
        block_hboxes[i + 2 * BLOCK_SIZE] = x2
        block_hboxes[i + 3 * BLOCK_SIZE] = y2
    return invalid_count == 0


@jit_inline
def _load_block(flat_priors: ndarray, box_dim: int, block: int, block_hboxes: ndarray) -> bool:
    """Fill `block_hboxes`, padded with the first prior. Return whether the priors are valid."""
    offset = block * BLOCK_SIZE
    count = min(BLOCK_SIZE, len(flat_priors) // box_dim - offset)
    if box_dim == 4:  # a constant stride for each loop
        is_valid = _convert_priors(flat_priors, offset, count, 4, block_hboxes)
    else:
        is_valid = _convert_priors(flat_priors, offset, count, 5, block_hboxes)
    for i in range(count, BLOCK_SIZE):
        for coordinate_offset in range(0, 4 * BLOCK_SIZE, BLOCK_SIZE):
            block_hboxes[coordinate_offset + i] = block_hboxes[coordinate_offset]
    return is_valid


@jit_inline
def _get_hbox(block_hboxes: ndarray, i: int) -> tuple:
    return (
        block_hboxes[i],
        block_hboxes[i + BLOCK_SIZE],
        block_hboxes[i + 2 * BLOCK_SIZE],
        block_hboxes[i + 3 * BLOCK_SIZE],
    )


@jit_function
def _compute_bounds(block_hboxes: ndarray, count: int) -> tuple:
    left = top = min_x = min_y = MAX_COORDINATE
    right = bottom = max_x = max_y = -MAX_COORDINATE
    for i in range(count):
        x1, y1, x2, y2 = hbox = _get_hbox(block_hboxes, i)
        x, y = formula.compute_center(hbox)
        left, top = vector_min(left, x1), vector_min(top, y1)
        right, bottom = vector_max(right, x2), vector_max(bottom, y2)
        min_x, min_y = vector_min(min_x, x), vector_min(min_y, y)
        max_x, max_y = vector_max(max_x, x), vector_max(max_y, y)
    return left, top, right, bottom, min_x, min_y, max_x, max_y


@jit_function
def build_prior_index(priors: ndarray) -> tuple[PriorIndex, bool]:
    """Return the index of (N, 4) or (N, 5) `priors`, and whether all of them are valid."""
    flat_priors, box_dim = priors.ravel(), priors.shape[1]
    block_count = -(-len(priors) // BLOCK_SIZE)
    block_bounds = np.empty((block_count, 8))
    group_bounds = np.empty((-(-block_count // BLOCKS_PER_GROUP), 8))
    block_hboxes = np.empty(4 * BLOCK_SIZE)
    scored_blocks = np.empty(block_count, np.int64)
    scores = np.empty(block_count * BLOCK_SIZE)
    is_valid = True
    for block in range(block_count):
        if not _load_block(flat_priors, box_dim, block, block_hboxes):
            is_valid = False
            break
        bounds = _compute_bounds(block_hboxes, BLOCK_SIZE)
        group = block // BLOCKS_PER_GROUP
        for k in range(8):
            block_bounds[block, k] = bounds[k]
            group_bound = group_bounds[group, k] if block % BLOCKS_PER_GROUP else bounds[k]
            group_bounds[group, k] = (
                min(group_bound, bounds[k]) if k % 4 < 2 else max(group_bound, bounds[k])
            )
    return PriorIndex(
        flat_priors, box_dim, block_bounds, group_bounds, block_hboxes, scored_blocks, scores
    ), is_valid


@jit_inline
def _may_score_in_bounds(
    gt_geometry: tuple, bounds: ndarray, i: int, constraint: int, lam: float
) -> bool:
    prior_bounds = bounds[i, 0], bounds[i, 1], bounds[i, 2], bounds[i, 3]
    center_bounds = bounds[i, 4], bounds[i, 5], bounds[i, 6], bounds[i, 7]
    return formula.may_any_prior_score(gt_geometry, prior_bounds, center_bounds, constraint, lam)


@jit_inline
def _may_score_in_block(
    gt_geometry: tuple, block_hboxes: ndarray, constraint: int, lam: float
) -> bool:
    """Prefilter each prior, because block bounds are loose, especially for unordered priors."""
    passed_count = 0
    for i in range(BLOCK_SIZE):
        passed_count += formula.may_prior_score(
            gt_geometry, _get_hbox(block_hboxes, i), constraint, lam
        )
    return passed_count > 0


@jit_inline
def _score_block(
    gt_geometry: tuple, block_hboxes: ndarray, metric: MetricCodes, scores: ndarray, offset: int
) -> None:
    for i in range(BLOCK_SIZE):
        scores[np.uint64(offset + i)] = formula.compute_score(
            gt_geometry, _get_hbox(block_hboxes, i), *metric
        )


@jit_function
def score_priors(gt_geometry: tuple, prior_index: PriorIndex, metric: MetricCodes) -> int:
    """Score one ground truth against the blocks of priors that may have a nonzero score.

    Returns:
        The number of blocks written to `prior_index.scored_blocks` and `prior_index.scores`.
    """
    overlap, constraint, lam = metric
    flat_priors, box_dim, block_bounds, group_bounds, block_hboxes, scored_blocks, scores = (
        prior_index
    )
    filter_constraint = UNCONSTRAINED if constraint == FALLBACK else constraint
    block_count = 0
    for group in range(len(group_bounds)):
        if not _may_score_in_bounds(gt_geometry, group_bounds, group, filter_constraint, lam):
            continue
        for block in range(
            group * BLOCKS_PER_GROUP, min((group + 1) * BLOCKS_PER_GROUP, len(block_bounds))
        ):
            if not _may_score_in_bounds(gt_geometry, block_bounds, block, filter_constraint, lam):
                continue
            _load_block(flat_priors, box_dim, block, block_hboxes)
            if not _may_score_in_block(gt_geometry, block_hboxes, filter_constraint, lam):
                continue
            offset = block_count * BLOCK_SIZE
            if constraint == FALLBACK:
                for i in range(BLOCK_SIZE):
                    scores[offset + i] = formula.compute_fallback_score(
                        gt_geometry, _get_hbox(block_hboxes, i), overlap, lam
                    )
            elif overlap == SIOU and constraint == SOFT:
                # Constant codes specialize the loop for the common metrics, which removes branches.
                _score_block(gt_geometry, block_hboxes, (SIOU, SOFT, lam), scores, offset)
            elif overlap == SIOU:
                _score_block(gt_geometry, block_hboxes, (SIOU, constraint, lam), scores, offset)
            elif overlap == IOU:
                _score_block(gt_geometry, block_hboxes, (IOU, constraint, lam), scores, offset)
            else:
                _score_block(gt_geometry, block_hboxes, metric, scores, offset)
            scored_blocks[block_count] = block
            block_count += 1
    return block_count
