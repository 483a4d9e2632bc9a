"""The GPU programs for overlap matrices and label assignment. `triton_kernels` launches them.

As on the CPU, priors are indexed in blocks with bounds. The blocks are distributed round-robin over
several partitions for each ground truth, so that a large box is scored in parallel. One program of
one warp processes one partition.

`gt_id` is the 1-based index of a ground truth. `packed_maxima` holds one int64 for each prior: the
float32 bits of its highest score, then MAX_GT_ID − gt_id. It is −1 for an ignored prior.

Programs are not specialized on counts, so a new number of boxes causes no recompilation.
"""

from __future__ import annotations

import triton
import triton.language as tl
from triton.language import tensor as Tensor

from .. import formulas
from ..binding import bind_formulas

formula = bind_formulas(tl, triton.jit, tl.constexpr)

BLOCK_SIZE = tl.constexpr(64)  # priors scored in parallel
BLOCKS_PER_TEST = tl.constexpr(32)  # block bounds tested in parallel
MAX_PARTITIONS = tl.constexpr(128)
MAX_COORDINATE = tl.constexpr(formulas.MAX_COORDINATE)
TIE_TOLERANCE = tl.constexpr(formulas.TIE_TOLERANCE)
UNCONSTRAINED = tl.constexpr(formulas.UNCONSTRAINED)
MAX_GT_ID = tl.constexpr(2**31 - 1)

# The actions that `_score_partition` can apply to the scores.
STORE, UPDATE_MAX, MATCH_ALL, FIND_FIRST, FIND_MAX = map(tl.constexpr, range(5))

_jit_program = triton.jit(do_not_specialize=["prior_count", "a_count", "b_count"])


@triton.jit
def load_bbox(boxes: Tensor, i: Tensor, box_dim: tl.constexpr) -> tl.tuple:
    """Return box `i` of (N, box_dim) `boxes` in float64, padded to eight values."""
    pointer = boxes + i.to(tl.int64) * box_dim
    return (
        tl.load(pointer).to(tl.float64),
        tl.load(pointer + 1).to(tl.float64),
        tl.load(pointer + 2).to(tl.float64),
        tl.load(pointer + 3).to(tl.float64),
        tl.load(pointer + 4 % box_dim).to(tl.float64),
        tl.load(pointer + 5 % box_dim).to(tl.float64),
        tl.load(pointer + 6 % box_dim).to(tl.float64),
        tl.load(pointer + 7 % box_dim).to(tl.float64),
    )


@triton.jit
def _load_block(boxes: Tensor, box_count: Tensor, block: Tensor, box_dim: tl.constexpr) -> tl.tuple:
    """Return the offsets and the boxes of a block, padded with the last box."""
    offsets = block * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    return offsets, load_bbox(boxes, tl.minimum(offsets, box_count - 1), box_dim)


@triton.jit
def flag_if_invalid(error_flag: Tensor, is_valid: Tensor) -> None:
    """Set `error_flag` to 1 if the scalar `is_valid` is 0."""
    tl.store(error_flag, 1, mask=is_valid == 0)


@_jit_program
def build_prior_index(
    priors: Tensor,
    prior_count: Tensor,
    block_bounds: Tensor,
    error_flag: Tensor,
    box_dim: tl.constexpr,
) -> None:
    """Fill (B, 8) `block_bounds`: the hboxes around each block's priors and their centers."""
    block = tl.program_id(0)
    _, bbox = _load_block(priors, prior_count, block, box_dim)
    flag_if_invalid(error_flag, tl.min(formula.is_valid_prior(bbox, box_dim).to(tl.int32), 0))
    hbox = formula.convert_prior_to_hbox(bbox, box_dim)
    x, y = formula.compute_center(hbox)
    coordinates = hbox[0], hbox[1], hbox[2], hbox[3], x, y, x, y
    for k in tl.static_range(8):
        tl.store(
            block_bounds + block * 8 + k,
            tl.min(coordinates[k], 0) if k % 4 < 2 else tl.max(coordinates[k], 0),
        )


@triton.jit
def _score_partition(
    gt_geometry: tl.tuple,
    prior_index: tl.tuple,
    partition: Tensor,
    partition_count: Tensor,
    lam: Tensor,
    min_score: Tensor,
    gt_id: Tensor,
    out: Tensor,
    box_dim: tl.constexpr,
    overlap: tl.constexpr,
    constraint: tl.constexpr,
    is_fallback: tl.constexpr,
    action: tl.constexpr,
) -> tl.tuple:
    """Score one ground truth against one partition of the priors, and apply `action`.

    With `is_fallback`, the scores are those of `compute_fallback_score`.

    Returns:
        The highest score, unless `action` is STORE. With FIND_FIRST, also the index of the first
        prior that scores at least `min_score`, or `prior_count` if there is none.
    """
    priors, prior_count, block_bounds, packed_maxima = prior_index
    block_count = tl.cdiv(prior_count, BLOCK_SIZE)
    max_score = tl.full([BLOCK_SIZE], -MAX_COORDINATE, tl.float64)
    first_match = tl.zeros([BLOCK_SIZE], tl.int32) + prior_count
    start = partition
    while start < block_count:
        block_indices = start + tl.arange(0, BLOCKS_PER_TEST) * partition_count
        bounds = load_bbox(block_bounds, tl.minimum(block_indices, block_count - 1), 8)
        prior_bounds = bounds[0], bounds[1], bounds[2], bounds[3]
        center_bounds = bounds[4], bounds[5], bounds[6], bounds[7]
        pending_blocks = tl.where(
            formula.may_any_prior_score(gt_geometry, prior_bounds, center_bounds, constraint, lam),
            block_indices,
            block_count,
        )
        block = tl.min(pending_blocks, 0)
        while block < block_count:
            offsets, bbox = _load_block(priors, prior_count, block, box_dim)
            hbox = formula.convert_prior_to_hbox(bbox, box_dim)
            is_active = offsets < prior_count
            if is_fallback:
                score = formula.compute_fallback_score(gt_geometry, hbox, overlap, lam)
                is_active &= score > -MAX_COORDINATE
            else:
                score = formula.compute_score(gt_geometry, hbox, overlap, constraint, lam)
                is_active &= score > 0
            if action == STORE:
                tl.store(out + offsets, score, mask=is_active)
            else:
                is_active &= tl.load(packed_maxima + offsets, mask=is_active, other=0) >= 0
                max_score = tl.maximum(max_score, tl.where(is_active, score, max_score))
            if action == UPDATE_MAX:
                # The packed integer orders by score, and then by the lower gt_id.
                score_bits = score.to(tl.float32).to(tl.int32, bitcast=True).to(tl.int64)
                tl.atomic_max(
                    out + offsets, (score_bits << 32) + (MAX_GT_ID - gt_id), is_active, "relaxed"
                )
            elif action == MATCH_ALL:
                tl.atomic_max(out + offsets, gt_id, is_active & (score >= min_score), "relaxed")
            elif action == FIND_FIRST:
                first_match = tl.minimum(
                    first_match, tl.where(is_active & (score >= min_score), offsets, first_match)
                )
            block = tl.min(tl.where(pending_blocks > block, pending_blocks, block_count), 0)
        start += BLOCKS_PER_TEST * partition_count
    return tl.max(max_score, 0), tl.min(first_match, 0)


@triton.jit
def _load_gt_geometry(
    gt_bboxes: Tensor, gt_index: Tensor, error_flag: Tensor, box_dim: tl.constexpr
) -> tl.tuple:
    bbox = load_bbox(gt_bboxes, gt_index, box_dim)
    flag_if_invalid(error_flag, formula.is_valid_bbox(bbox, box_dim))
    return formula.build_gt_geometry(bbox, box_dim)


@_jit_program
def fill_scores(
    gt_bboxes: Tensor,
    priors: Tensor,
    prior_count: Tensor,
    block_bounds: Tensor,
    error_flag: Tensor,
    lam: tl.float64,
    gt_dim: tl.constexpr,
    box_dim: tl.constexpr,
    overlap: tl.constexpr,
    constraint: tl.constexpr,
    out: Tensor,
) -> None:
    """Write the nonzero scores into (G, N) `out`. The grid is (G, partition count)."""
    gt_index, partition, partition_count = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    gt_geometry = _load_gt_geometry(gt_bboxes, gt_index, error_flag, gt_dim)
    prior_index = priors, prior_count, block_bounds, error_flag
    out_row = out + gt_index.to(tl.int64) * prior_count
    _score_partition(
        gt_geometry,
        prior_index,
        partition,
        partition_count,
        lam,
        0,
        0,
        out_row,
        box_dim,
        overlap,
        constraint,
        False,
        STORE,
    )


@_jit_program
def update_max_overlaps(
    gt_bboxes: Tensor,
    priors: Tensor,
    prior_count: Tensor,
    block_bounds: Tensor,
    error_flag: Tensor,
    lam: tl.float64,
    gt_dim: tl.constexpr,
    box_dim: tl.constexpr,
    overlap: tl.constexpr,
    constraint: tl.constexpr,
    packed_maxima: Tensor,
    partition_maxima: Tensor,
) -> None:
    """Update (N,) `packed_maxima`, and write each partition's top score to `partition_maxima`."""
    gt_index, partition, partition_count = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    gt_geometry = _load_gt_geometry(gt_bboxes, gt_index, error_flag, gt_dim)
    prior_index = priors, prior_count, block_bounds, packed_maxima
    max_score, _ = _score_partition(
        gt_geometry, prior_index, partition, partition_count, lam, 0, gt_index + 1, packed_maxima,
        box_dim, overlap, constraint, False, UPDATE_MAX,
    )  # fmt: skip
    tl.store(partition_maxima + gt_index * partition_count + partition, max_score)


@_jit_program
def match_low_quality(
    gt_bboxes: Tensor,
    priors: Tensor,
    prior_count: Tensor,
    block_bounds: Tensor,
    error_flag: Tensor,
    lam: tl.float64,
    gt_dim: tl.constexpr,
    box_dim: tl.constexpr,
    overlap: tl.constexpr,
    constraint: tl.constexpr,
    packed_maxima: Tensor,
    partition_maxima: Tensor,
    low_quality_gts: Tensor,
    min_pos_iou: Tensor,
    gt_max_assign_all: tl.constexpr,
) -> None:
    """Write each prior's low-quality match to (N,) `low_quality_gts`; the highest gt_id remains.

    With `gt_max_assign_all`, only the partitions that contain a tie are scored again.
    """
    gt_index, partition, partition_count = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    max_score = tl.max(
        tl.load(
            partition_maxima
            + gt_index * partition_count
            + tl.minimum(tl.arange(0, MAX_PARTITIONS), partition_count - 1)
        ),
        0,
    )
    prior_index = priors, prior_count, block_bounds, packed_maxima
    gt_id = (gt_index + 1).to(tl.int64)
    first_match = prior_count
    # To select a single prior, partition 0 scans all blocks.
    single_partition = partition * 0 + 1
    if (max_score > 0) & (max_score.to(tl.float32) >= min_pos_iou):
        if gt_max_assign_all:
            if (
                tl.load(partition_maxima + gt_index * partition_count + partition)
                >= max_score - TIE_TOLERANCE
            ):
                _score_partition(
                    _load_gt_geometry(gt_bboxes, gt_index, error_flag, gt_dim),
                    prior_index, partition, partition_count, lam, max_score - TIE_TOLERANCE,
                    gt_id, low_quality_gts, box_dim, overlap, constraint, False, MATCH_ALL,
                )  # fmt: skip
        elif partition == 0:
            first_match = _score_partition(
                _load_gt_geometry(gt_bboxes, gt_index, error_flag, gt_dim),
                prior_index, partition, single_partition, lam, max_score - TIE_TOLERANCE,
                gt_id, low_quality_gts, box_dim, overlap, constraint, False, FIND_FIRST,
            )[1]  # fmt: skip
    elif (min_pos_iou <= 0) & (partition == 0):
        gt_geometry = _load_gt_geometry(gt_bboxes, gt_index, error_flag, gt_dim)
        max_fallback_score = _score_partition(
            gt_geometry, prior_index, partition, single_partition, lam, 0,
            gt_id, low_quality_gts, box_dim, overlap, UNCONSTRAINED, True, FIND_MAX,
        )[0]  # fmt: skip
        first_match = _score_partition(
            gt_geometry, prior_index, partition, single_partition, lam,
            max_fallback_score - TIE_TOLERANCE,
            gt_id, low_quality_gts, box_dim, overlap, UNCONSTRAINED, True, FIND_FIRST,
        )[1]  # fmt: skip
    tl.atomic_max(low_quality_gts + first_match, gt_id, first_match < prior_count, "relaxed")


@_jit_program
def resolve_assignment(
    packed_maxima: Tensor,
    low_quality_gts: Tensor,
    prior_count: Tensor,
    gt_labels: Tensor,
    max_overlaps: Tensor,
    pos_iou_thr: Tensor,
    neg_iou_min: Tensor,
    neg_iou_max: Tensor,
    block_size: tl.constexpr,
) -> None:
    """Write the three (N,) fields of an `Assignment`.

    The scores go to `max_overlaps`. `packed_maxima` is overwritten with the assigned indices, and
    `low_quality_gts` with the labels.
    """
    offsets = tl.program_id(0) * block_size + tl.arange(0, block_size)
    is_active = offsets < prior_count
    packed_max = tl.load(packed_maxima + offsets, mask=is_active, other=0)
    score = tl.where(
        packed_max < 0, -1.0, (packed_max >> 32).to(tl.int32).to(tl.float32, bitcast=True)
    )
    argmax_gt = MAX_GT_ID - (packed_max & MAX_GT_ID)
    low_quality_gt = tl.load(low_quality_gts + offsets, mask=is_active, other=0)
    assigned_gt_ind = formula.resolve_gt_index(
        score, argmax_gt, low_quality_gt, (pos_iou_thr, neg_iou_min, neg_iou_max)
    )
    label = tl.load(
        gt_labels + assigned_gt_ind - 1, mask=is_active & (assigned_gt_ind > 0), other=-1
    )
    tl.store(max_overlaps + offsets, score, mask=is_active)
    tl.store(packed_maxima + offsets, assigned_gt_ind, mask=is_active)
    tl.store(low_quality_gts + offsets, label, mask=is_active)


@_jit_program
def fill_rotated_ious(
    a: Tensor, a_count: Tensor, b: Tensor, b_count: Tensor, error_flag: Tensor, out: Tensor
) -> None:
    """Write the nonzero IoUs into (M, N) `out`: one block of `b` against a strided part of `a`."""
    offsets, b_bboxes = _load_block(b, b_count, tl.program_id(0), 5)
    flag_if_invalid(error_flag, tl.min(formula.is_valid_bbox(b_bboxes, 5).to(tl.int32), 0))
    b_rectangles = formula.convert_rbox_to_rectangle(b_bboxes)
    i = tl.program_id(1)
    while i < a_count:
        a_bbox = load_bbox(a, i, 5)
        flag_if_invalid(error_flag, formula.is_valid_bbox(a_bbox, 5))
        rectangle = formula.convert_rbox_to_rectangle(a_bbox)
        is_neighbor = formula.may_intersect(rectangle, b_rectangles) & (offsets < b_count)
        if tl.max(is_neighbor.to(tl.int32), 0) > 0:
            iou = formula.compute_rotated_iou(rectangle, b_rectangles)
            tl.store(out + i.to(tl.int64) * b_count + offsets, iou, mask=is_neighbor)
        i += tl.num_programs(1)
