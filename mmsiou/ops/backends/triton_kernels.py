"""The Triton back end: launches the GPU programs. Only reading an error flag synchronizes."""

import torch
from torch import Tensor

from ..settings import MetricCodes, NMSThresholds, Rules
from . import SortedScores, triton_aligned, triton_nms, triton_overlaps

TARGET_PROGRAM_COUNT = 8192  # enough warps to fill a large GPU
RESOLVE_BLOCK_SIZE = 1024
NMS_BAND_SIZE = 64  # blocks that NMS resolves per launch, which bounds its memory


def fill_scores(out: Tensor, gt_bboxes: Tensor, priors: Tensor, metric: MetricCodes) -> Tensor:
    """Write the nonzero scores into (G, N) `out`. Return a (1,) bool validity flag."""
    with torch.cuda.device_of(out):
        error_flag = out.new_zeros(1, dtype=torch.long)
        grid, arguments = _prepare_scoring(gt_bboxes, priors, metric, error_flag)
        triton_overlaps.fill_scores[grid](*arguments, out, num_warps=1)
    return error_flag == 0


def compute_aligned_overlaps(
    predictions: Tensor, targets: Tensor, mask: Tensor, metric: MetricCodes | None
) -> tuple[Tensor, Tensor]:
    """Return the (M,) overlaps of the pairs in `mask`, and their (M, box_dim) gradients."""
    (pair_count, box_dim), (overlap, constraint, lam) = predictions.shape, metric or (0, 0, 0.0)
    overlaps, gradients = predictions.new_zeros(pair_count), torch.zeros_like(predictions)
    grid = (_ceil_divide(pair_count, triton_overlaps.BLOCK_SIZE.value),)
    with torch.cuda.device_of(predictions):
        triton_aligned.fill_aligned_overlaps[grid](
            predictions, targets, mask, pair_count, overlaps, gradients,
            lam, box_dim, targets.shape[1], overlap, constraint, num_warps=2,
        )  # fmt: skip
    return overlaps, gradients


def fill_rotated_ious(out: Tensor, a: Tensor, b: Tensor) -> bool:
    """Write the nonzero IoUs into (M, N) `out`. Return whether all boxes are valid."""
    block_count = _ceil_divide(len(b), triton_overlaps.BLOCK_SIZE.value)
    grid = block_count, min(len(a), _ceil_divide(TARGET_PROGRAM_COUNT, block_count))
    with torch.cuda.device_of(out):
        error_flag = out.new_zeros(1, dtype=torch.long)
        triton_overlaps.fill_rotated_ious[grid](a, len(a), b, len(b), error_flag, out, num_warps=1)
    return not error_flag.item()


def assign_priors(
    gt_bboxes: Tensor,
    priors: Tensor,
    gt_labels: Tensor,
    ignore_mask: Tensor | None,
    metric: MetricCodes,
    rules: Rules,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the (N,) fields of an `Assignment`, and a (1,) bool validity flag."""
    prior_count = len(priors)
    # One allocation zeroes all three buffers. An even stride gives them the same alignment for
    # every count; Triton compiles a variant for each alignment.
    stride = prior_count + prior_count % 2
    buffer = gt_labels.new_zeros(2 * stride + 1)
    packed_maxima = buffer[:prior_count]
    low_quality_gts = buffer[stride : stride + prior_count]
    error_flag = buffer[-1:]
    max_overlaps = gt_labels.new_empty(prior_count, dtype=torch.float32)
    if ignore_mask is not None:
        packed_maxima.masked_fill_(ignore_mask, -1)
    with torch.cuda.device_of(priors):
        grid, arguments = _prepare_scoring(gt_bboxes, priors, metric, error_flag)
        if len(gt_bboxes):
            partition_maxima = gt_labels.new_empty(grid, dtype=torch.float64)
            triton_overlaps.update_max_overlaps[grid](
                *arguments, packed_maxima, partition_maxima, num_warps=1
            )
            if rules.match_low_quality:
                match_arguments = (
                    low_quality_gts,
                    float(rules.min_pos_iou),
                    bool(rules.gt_max_assign_all),
                )
                triton_overlaps.match_low_quality[grid](
                    *arguments, packed_maxima, partition_maxima, *match_arguments, num_warps=1
                )
        triton_overlaps.resolve_assignment[(_ceil_divide(prior_count, RESOLVE_BLOCK_SIZE),)](
            packed_maxima,
            low_quality_gts,
            prior_count,
            gt_labels,
            max_overlaps,
            *rules.thresholds,
            RESOLVE_BLOCK_SIZE,
        )
    return packed_maxima, max_overlaps, low_quality_gts, error_flag == 0


def run_nms(
    boxes: Tensor,
    labels: Tensor,
    sorted_scores: SortedScores,
    embeddings: Tensor,
    thresholds: NMSThresholds,
) -> Tensor | None:
    """Return the (K,) indices that FeatureNMS keeps, or None if an input is invalid."""
    keep_indices, status = run_batched_nms(
        boxes[None], labels, sorted_scores, embeddings, thresholds
    )
    keep_count, error_flag = status[0].tolist()
    return None if error_flag else keep_indices[0, :keep_count]


def run_batched_nms(
    boxes: Tensor,
    labels: Tensor,
    sorted_scores: SortedScores,
    embeddings: Tensor,
    thresholds: NMSThresholds,
) -> tuple[Tensor, Tensor]:
    """Run FeatureNMS on each image of (B, N, box_dim) `boxes`, without synchronization.

    Returns:
        (B, N) kept indices by descending score, padded with 0, and the (B, 2) status of each image:
        the number of kept boxes and an error flag.
    """
    image_count, box_count, box_dim = boxes.shape
    scores, score_order = sorted_scores
    embedding_dim = embeddings.shape[-1]
    embedding_buffer = embeddings if embedding_dim else boxes  # any valid pointer
    block_size = triton_nms.BLOCK_SIZE.value
    block_count = _ceil_divide(box_count, block_size)
    geometries = boxes.new_empty(
        (image_count, triton_nms.FIELD_COUNT.value, block_count * block_size), dtype=torch.float64
    )
    suppressor_masks = score_order.new_empty(
        (image_count, block_count, min(block_count, NMS_BAND_SIZE) * block_size)
    )
    status = score_order.new_zeros((image_count, 2))
    keep_indices = score_order.new_zeros((image_count, box_count))
    keep_masks = score_order.new_empty((image_count, block_count))
    with torch.cuda.device_of(boxes):
        triton_nms.fill_geometries[(block_count, image_count)](
            boxes,
            score_order,
            labels,
            box_count,
            scores,
            embedding_buffer,
            geometries,
            keep_masks,
            status,
            box_dim,
            embedding_dim,
            num_warps=2,
        )
        for first_block in range(0, block_count, NMS_BAND_SIZE):
            band_size = min(NMS_BAND_SIZE, block_count - first_block)
            triton_nms.find_suppressors[(band_size, first_block + band_size, image_count)](
                geometries,
                block_count,
                first_block,
                keep_masks,
                score_order,
                box_count,
                embedding_buffer,
                *thresholds,
                suppressor_masks,
                box_dim,
                embedding_dim,
                num_warps=2,
            )
            triton_nms.resolve_band[(image_count,)](
                suppressor_masks,
                first_block,
                band_size,
                keep_masks,
                score_order,
                box_count,
                status,
                keep_indices,
            )
    return keep_indices, status


def _prepare_scoring(
    gt_bboxes: Tensor, priors: Tensor, metric: MetricCodes, error_flag: Tensor
) -> tuple[tuple[int, int], tuple]:
    """Build the prior index. Return the grid and the leading arguments of the scoring programs."""
    (gt_count, gt_dim), (prior_count, box_dim) = gt_bboxes.shape, priors.shape
    block_count = _ceil_divide(prior_count, triton_overlaps.BLOCK_SIZE.value)
    block_bounds = error_flag.new_empty((block_count, 8), dtype=torch.float64)
    triton_overlaps.build_prior_index[(block_count,)](
        priors, prior_count, block_bounds, error_flag, box_dim, num_warps=1
    )
    partition_count = min(
        _ceil_divide(TARGET_PROGRAM_COUNT, max(gt_count, 1)),
        triton_overlaps.MAX_PARTITIONS.value,
        block_count,
    )
    overlap, constraint, lam = metric
    inputs = gt_bboxes, priors, prior_count, block_bounds, error_flag
    return (gt_count, partition_count), (*inputs, lam, gt_dim, box_dim, overlap, constraint)


def _ceil_divide(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
