"""The GPU programs for NMS and FeatureNMS. `triton_kernels` launches them.

Boxes are processed by descending score in blocks of 64, so that a subset of a block is one int64
bit mask. For a band of consecutive blocks, many programs find each box's suppressors: the
higher-scoring boxes of which it is a duplicate. One program then resolves the band, block by block,
without host synchronization. The last axis of each grid indexes the images of a batch.

For each image, `keep_masks` holds one bit mask per block, and `status` holds the number of kept
boxes and an error flag.
"""

from __future__ import annotations

import triton
import triton.language as tl
from triton.language import tensor as Tensor

from .triton_overlaps import flag_if_invalid, formula, load_bbox

BLOCK_SIZE = tl.constexpr(64)
MASKS_PER_LOAD = tl.constexpr(32)  # earlier blocks that `resolve_band` tests in parallel
EMBEDDING_CHUNK_SIZE = tl.constexpr(32)  # embedding elements loaded in parallel
FIELD_COUNT = tl.constexpr(12)  # rows of `geometries`: hbox (4), area, rectangle (6), label

_jit_program = triton.jit(
    do_not_specialize=["box_count", "block_count", "first_block", "band_size"]
)


@triton.jit
def _load_detection_geometry(geometries: Tensor, stride: Tensor, i: Tensor) -> tl.tuple:
    pointer = geometries + i
    return (
        (
            tl.load(pointer), tl.load(pointer + stride),
            tl.load(pointer + 2 * stride), tl.load(pointer + 3 * stride),
        ),
        tl.load(pointer + 4 * stride),
        (
            tl.load(pointer + 5 * stride), tl.load(pointer + 6 * stride),
            tl.load(pointer + 7 * stride), tl.load(pointer + 8 * stride),
            tl.load(pointer + 9 * stride), tl.load(pointer + 10 * stride),
        ),
    )  # fmt: skip


@triton.jit
def _load_chunk(
    embeddings: Tensor, i: Tensor, start: Tensor, embedding_dim: tl.constexpr
) -> Tensor:
    """Return (BLOCK_SIZE, EMBEDDING_CHUNK_SIZE) elements of the embeddings `i`, padded with 0."""
    k = start + tl.arange(0, EMBEDDING_CHUNK_SIZE)[None, :]
    return tl.load(embeddings + i[:, None] * embedding_dim + k, mask=k < embedding_dim, other=0).to(
        tl.float64
    )


@triton.jit
def _compute_squared_distances(
    embeddings: Tensor, i: Tensor, j: Tensor, embedding_dim: tl.constexpr
) -> Tensor:
    total = tl.zeros([BLOCK_SIZE], tl.float64)
    for start in range(0, embedding_dim, EMBEDDING_CHUNK_SIZE):
        difference = _load_chunk(embeddings, i, start, embedding_dim) - _load_chunk(
            embeddings, j, start, embedding_dim
        )
        total += tl.sum(difference * difference, 1)
    return total


@triton.jit
def _pack_bits(mask: Tensor) -> Tensor:
    return tl.sum(mask.to(tl.int64) << tl.arange(0, BLOCK_SIZE).to(tl.int64), 0)


@_jit_program
def fill_geometries(
    boxes: Tensor,
    score_order: Tensor,
    labels: Tensor,
    box_count: Tensor,
    scores: Tensor,
    embeddings: Tensor,
    geometries: Tensor,
    keep_masks: Tensor,
    status: Tensor,
    box_dim: tl.constexpr,
    embedding_dim: tl.constexpr,
) -> None:
    """Validate the boxes, and store their geometries by score, padded with the last box."""
    block, stride = tl.program_id(0), tl.num_programs(0) * BLOCK_SIZE
    image = tl.program_id(1).to(tl.int64)
    image_offset = image * box_count
    boxes, embeddings = boxes + image_offset * box_dim, embeddings + image_offset * embedding_dim
    score_order = score_order + image_offset
    labels = labels + image_offset
    scores = scores + image_offset
    geometries = geometries + image * FIELD_COUNT * stride
    keep_masks = keep_masks + image * tl.num_programs(0)
    status += 2 * image
    offsets = block * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    i = tl.load(score_order + tl.minimum(offsets, box_count - 1))
    bbox, score = load_bbox(boxes, i, box_dim), tl.load(scores)
    flag_if_invalid(status + 1, tl.min(formula.is_valid_bbox(bbox, box_dim).to(tl.int32), 0))
    flag_if_invalid(status + 1, score == score)
    for start in range(0, embedding_dim, EMBEDDING_CHUNK_SIZE):
        is_finite = tl.abs(_load_chunk(embeddings, i, start, embedding_dim)) < float("inf")
        flag_if_invalid(status + 1, tl.min(is_finite.to(tl.int32)))
    hbox, area, rectangle = formula.build_detection_geometry(bbox, box_dim)
    for k in tl.static_range(4):
        tl.store(geometries + k * stride + offsets, hbox[k])
    tl.store(geometries + 4 * stride + offsets, area)
    for k in tl.static_range(6):
        tl.store(geometries + (5 + k) * stride + offsets, rectangle[k])
    tl.store(geometries + 11 * stride + offsets, tl.load(labels + i).to(tl.float64))
    tl.store(keep_masks + block, _pack_bits(offsets < box_count))


@_jit_program
def find_suppressors(
    geometries: Tensor,
    block_count: Tensor,
    first_block: Tensor,
    keep_masks: Tensor,
    score_order: Tensor,
    box_count: Tensor,
    embeddings: Tensor,
    n1: tl.float64,
    n2: tl.float64,
    distance_threshold: tl.float64,
    suppressor_masks: Tensor,
    box_dim: tl.constexpr,
    embedding_dim: tl.constexpr,
) -> None:
    """Store the suppressors of each box of one block that are in one earlier or equal block."""
    block, earlier_block = first_block + tl.program_id(0), tl.program_id(1)
    image = tl.program_id(2).to(tl.int64)
    stride = block_count * BLOCK_SIZE
    band_stride = tl.num_programs(0) * BLOCK_SIZE
    geometries = geometries + image * FIELD_COUNT * stride
    keep_masks = keep_masks + image * block_count
    score_order = score_order + image * box_count
    embeddings = embeddings + image * box_count * embedding_dim
    suppressor_masks += image * block_count * band_stride
    if earlier_block <= block:
        lane = tl.arange(0, BLOCK_SIZE)
        offsets, earlier_offsets = block * BLOCK_SIZE + lane, earlier_block * BLOCK_SIZE + lane
        is_neighbor = formula.may_be_duplicate(
            _load_detection_geometry(geometries, stride, earlier_offsets[None, :]),
            _load_detection_geometry(geometries, stride, offsets[:, None]),
            n1,
        )
        labels = geometries + 11 * stride
        is_neighbor &= tl.load(labels + earlier_offsets[None, :]) == tl.load(
            labels + offsets[:, None]
        )
        is_neighbor &= earlier_offsets[None, :] < offsets[:, None]
        lane_bits = (lane * 0 + 1).to(tl.int64) << lane.to(tl.int64)
        suppressor_mask = tl.sum(tl.where(is_neighbor, lane_bits[None, :], 0), 1) & tl.load(
            keep_masks + earlier_block
        )
        geometry = _load_detection_geometry(geometries, stride, offsets)
        pending_mask = suppressor_mask
        i = tl.load(score_order + tl.minimum(offsets, box_count - 1))
        # Each lane tests one neighbor of its box per iteration, so few lanes are idle.
        while tl.max((pending_mask != 0).to(tl.int32), 0) > 0:
            lowest_bit = pending_mask & -pending_mask
            exponent = lowest_bit.to(tl.float32).to(tl.int32, bitcast=True) >> 23 & 255
            neighbor = earlier_block * BLOCK_SIZE + tl.maximum(exponent - 127, 0)
            squared_distance = _compute_squared_distances(
                embeddings, i, tl.load(score_order + neighbor), embedding_dim
            )
            iou_threshold = formula.compute_feature_nms_threshold(
                squared_distance, (n1, n2, distance_threshold)
            )
            is_duplicate = formula.is_duplicate(
                _load_detection_geometry(geometries, stride, neighbor),
                geometry,
                iou_threshold,
                box_dim,
            )
            suppressor_mask ^= tl.where(is_duplicate, 0, lowest_bit)
            pending_mask ^= lowest_bit
        tl.store(
            suppressor_masks
            + earlier_block.to(tl.int64) * band_stride
            + offsets
            - first_block * BLOCK_SIZE,
            suppressor_mask,
        )


@_jit_program
def resolve_band(
    suppressor_masks: Tensor,
    first_block: Tensor,
    band_size: Tensor,
    keep_masks: Tensor,
    score_order: Tensor,
    box_count: Tensor,
    status: Tensor,
    keep_indices: Tensor,
) -> None:
    """Keep each box that has no kept suppressor: update `keep_masks` and extend `keep_indices`."""
    lane, band_stride = tl.arange(0, BLOCK_SIZE), band_size.to(tl.int64) * BLOCK_SIZE
    image, block_count = tl.program_id(0).to(tl.int64), tl.cdiv(box_count, BLOCK_SIZE)
    suppressor_masks = suppressor_masks + image * block_count * band_stride
    keep_masks = keep_masks + image * block_count
    score_order = score_order + image * box_count
    keep_indices = keep_indices + image * box_count
    status = status + 2 * image
    keep_count, block = tl.load(status), first_block
    while block < first_block + band_size:
        offsets = block * BLOCK_SIZE + lane
        mask_pointers = suppressor_masks + offsets - first_block * BLOCK_SIZE
        is_unsuppressed, start = offsets < box_count, block * 0
        while start < block:
            earlier_block = start + tl.arange(0, MASKS_PER_LOAD)[:, None]
            masks = tl.load(
                mask_pointers[None, :] + earlier_block * band_stride,
                mask=earlier_block < block,
                other=0,
            )
            masks &= tl.load(
                keep_masks + earlier_block, mask=earlier_block < block, other=0, volatile=True
            )
            is_unsuppressed &= tl.max((masks != 0).to(tl.int32), 0) == 0
            start += MASKS_PER_LOAD
        # Fixed-point iteration within the block: each step finalizes at least one more box.
        intra_block_masks = tl.load(mask_pointers + block * band_stride)
        keep_mask = _pack_bits(is_unsuppressed)
        is_kept = is_unsuppressed & (intra_block_masks & keep_mask == 0)
        while _pack_bits(is_kept) != keep_mask:
            keep_mask = _pack_bits(is_kept)
            is_kept = is_unsuppressed & (intra_block_masks & keep_mask == 0)
        tl.store(keep_masks + block, keep_mask)
        output_offsets = keep_count + tl.cumsum(is_kept.to(tl.int32), 0) - 1
        tl.store(
            keep_indices + output_offsets,
            tl.load(score_order + offsets, mask=is_kept, other=0),
            mask=is_kept,
        )
        keep_count += tl.sum(is_kept.to(tl.int32), 0)
        tl.debug_barrier()  # every warp must see the updated `keep_masks`
        block += 1
    tl.store(status, keep_count)
