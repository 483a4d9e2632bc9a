"""The torch back end, for gradients and for GPUs without Triton."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..binding import bind_formulas
from ..formulas import MAX_COORDINATE, TIE_TOLERANCE
from ..greedy import compute_keep_mask
from ..settings import MetricCodes, NMSThresholds, Rules
from . import SortedScores

formula = bind_formulas(torch)

PAIR_BATCH_SIZE = 1 << 19  # each temporary tensor of a formula takes 8 bytes per pair


def _unbind_coordinates(boxes: Tensor) -> tuple[Tensor, ...]:
    return boxes.double().unbind(-1)


def _build_gt_geometries(gt_bboxes: Tensor) -> tuple:
    return formula.build_gt_geometry(_unbind_coordinates(gt_bboxes[:, None]), gt_bboxes.shape[1])


def _convert_priors(priors: Tensor) -> tuple:
    return formula.convert_prior_to_hbox(_unbind_coordinates(priors), priors.shape[1])


def compute_valid_bbox_mask(boxes: Tensor) -> Tensor:
    """Return the (N,) bool mask of the boxes that are finite, with no negative width or height."""
    return formula.is_valid_bbox(_unbind_coordinates(boxes), boxes.shape[1])


def compute_valid_prior_mask(boxes: Tensor) -> Tensor:
    """Return the (N,) bool mask of the `boxes` that are valid and axis-aligned."""
    return formula.is_valid_prior(_unbind_coordinates(boxes), boxes.shape[1])


def _are_valid_inputs(gt_bboxes: Tensor, priors: Tensor) -> bool:
    return bool(compute_valid_bbox_mask(gt_bboxes).all() and compute_valid_prior_mask(priors).all())


def _iterate_row_slices(row_count: int, column_count: int) -> Iterator[slice]:
    step = max(1, PAIR_BATCH_SIZE // max(1, column_count))
    return (
        slice(start, start + step) for start in range(0, row_count if column_count else 0, step)
    )


def _keep_first_true(mask: Tensor) -> Tensor:
    return mask & (mask.cumsum(1) == 1)


def compute_enclosing_hboxes(boxes: Tensor) -> Tensor:
    """Return the (N, 4) float64 horizontal boxes around (N, 4), (N, 5) or (N, 8) `boxes`."""
    return torch.cat(_build_gt_geometries(boxes)[1], 1)


def compute_aligned_scores(gt_bboxes: Tensor, priors: Tensor, metric: MetricCodes) -> Tensor:
    """Return the (N,) float64 overlap − penalty of N aligned pairs, which may be negative."""
    gt_geometries = formula.build_gt_geometry(_unbind_coordinates(gt_bboxes), gt_bboxes.shape[1])
    return formula.compute_signed_score(gt_geometries, _convert_priors(priors), *metric)


def compute_aligned_rotated_ious(a: Tensor, b: Tensor) -> Tensor:
    """Return the (N,) float64 IoUs of the aligned pairs of (N, 5) rotated boxes."""
    return formula.compute_rotated_iou(
        formula.convert_rbox_to_rectangle(_unbind_coordinates(a)),
        formula.convert_rbox_to_rectangle(_unbind_coordinates(b)),
    )


def compute_tie_threshold(max_scores: Tensor) -> Tensor:
    """Return the lowest score that ties with each of `max_scores`. It is always above 0."""
    return (max_scores - TIE_TOLERANCE).clamp(min=torch.finfo(torch.float32).tiny)


def find_fallback_matches(
    gt_bboxes: Tensor, priors: Tensor, metric: MetricCodes, ignore_mask: Tensor | None = None
) -> Tensor:
    """Find the prior that each ground truth is matched with if all its scores are 0.

    Returns:
        (G, N) bool mask with at most one True per row, and none where (N,) `ignore_mask` is set.
    """
    overlap, _, lam = metric
    match_mask = gt_bboxes.new_zeros((len(gt_bboxes), len(priors)), dtype=torch.bool)
    prior_hboxes = _convert_priors(priors)
    for row_slice in _iterate_row_slices(*match_mask.shape):
        fallback_scores = formula.compute_fallback_score(
            _build_gt_geometries(gt_bboxes[row_slice]), prior_hboxes, overlap, lam
        )
        if ignore_mask is not None:
            fallback_scores = fallback_scores.masked_fill(ignore_mask, -MAX_COORDINATE)
        match_mask[row_slice] = _keep_first_true(
            (fallback_scores >= fallback_scores.amax(1, keepdim=True) - TIE_TOLERANCE)
            & (fallback_scores > -MAX_COORDINATE)
        )
    return match_mask


def fill_scores(out: Tensor, gt_bboxes: Tensor, priors: Tensor, metric: MetricCodes) -> bool:
    """Write the scores into (G, N) `out`. Return whether all boxes are valid."""
    prior_hboxes = _convert_priors(priors)
    for row_slice in _iterate_row_slices(*out.shape):
        out[row_slice] = formula.compute_score(
            _build_gt_geometries(gt_bboxes[row_slice]), prior_hboxes, *metric
        )
    return _are_valid_inputs(gt_bboxes, priors)


def fill_rotated_ious(out: Tensor, a: Tensor, b: Tensor) -> bool:
    """Write the IoUs into (M, N) `out`. Return whether all boxes are valid."""
    b_rectangles = formula.convert_rbox_to_rectangle(_unbind_coordinates(b))
    for row_slice in _iterate_row_slices(*out.shape):
        out[row_slice] = formula.compute_rotated_iou(
            formula.convert_rbox_to_rectangle(_unbind_coordinates(a[row_slice, None])), b_rectangles
        )
    return bool(compute_valid_bbox_mask(a).all() and compute_valid_bbox_mask(b).all())


def run_nms(
    boxes: Tensor,
    labels: Tensor,
    sorted_scores: SortedScores,
    embeddings: Tensor,
    thresholds: NMSThresholds,
) -> Tensor | None:
    """Return the (K,) indices that FeatureNMS keeps, or None if an input is invalid."""
    if sorted_scores.values[0].isnan() or not (
        compute_valid_bbox_mask(boxes).all() and embeddings.isfinite().all()
    ):
        return None
    score_order, box_dim = sorted_scores.indices, boxes.shape[1]
    embeddings = embeddings[score_order].double()
    hbox, area, rectangle = formula.build_detection_geometry(
        _unbind_coordinates(boxes[score_order]), box_dim
    )
    geometries, labels = torch.stack([*hbox, area, *rectangle]), labels[score_order]

    def get_geometries(indices: Tensor) -> tuple:
        fields = geometries[:, indices]
        return fields[:4], fields[4], fields[5:]

    # Each iteration resolves the highest-scoring remaining boxes, and removes their duplicates.
    remaining, keep_indices = torch.arange(len(boxes), device=boxes.device), []
    while len(remaining):
        batch = remaining[: max(1, PAIR_BATCH_SIZE // len(remaining))]
        neighbor_mask = formula.may_be_duplicate(
            get_geometries(batch[:, None]), get_geometries(remaining), thresholds[0]
        )
        i, j = (neighbor_mask & (labels[batch, None] == labels[remaining])).triu(1).nonzero().T
        iou_thresholds = formula.compute_feature_nms_threshold(
            (embeddings[batch[i]] - embeddings[remaining[j]]).square().sum(1), thresholds
        )
        duplicate_mask = formula.is_duplicate(
            get_geometries(batch[i]), get_geometries(remaining[j]), iou_thresholds, box_dim
        )
        i, j = i[duplicate_mask], j[duplicate_mask]
        keep_mask = torch.from_numpy(
            compute_keep_mask(len(remaining), i.cpu().numpy(), j.cpu().numpy())
        )
        keep_indices.append(batch[keep_mask[: len(batch)]])
        remaining = remaining[len(batch) :][keep_mask[len(batch) :]]
    return score_order[torch.cat(keep_indices)]


def assign_priors(
    gt_bboxes: Tensor,
    priors: Tensor,
    gt_labels: Tensor,
    ignore_mask: Tensor | None,
    metric: MetricCodes,
    rules: Rules,
) -> tuple[Tensor, Tensor, Tensor, bool]:
    """Return the (N,) fields of an `Assignment`, and whether all boxes are valid."""
    prior_hboxes = _convert_priors(priors)
    gt_ids = torch.arange(1, len(gt_bboxes) + 1, device=gt_bboxes.device)
    max_overlaps = priors.new_zeros(len(priors), dtype=torch.float32)
    argmax_gts = low_quality_gts = torch.zeros_like(max_overlaps, dtype=torch.long)
    for row_slice in _iterate_row_slices(len(gt_bboxes), len(priors)):
        scores = formula.compute_score(
            _build_gt_geometries(gt_bboxes[row_slice]), prior_hboxes, *metric
        ).float()
        if ignore_mask is not None:
            scores = scores.masked_fill(ignore_mask, 0)
        batch_max, batch_argmax = scores.max(0)
        argmax_gts = torch.where(
            batch_max > max_overlaps, gt_ids[row_slice][batch_argmax], argmax_gts
        )
        max_overlaps = torch.maximum(max_overlaps, batch_max)
        if rules.match_low_quality:
            match_mask = _find_low_quality_matches(
                scores, gt_bboxes[row_slice], priors, ignore_mask, metric, rules
            )
            low_quality_gts = torch.maximum(
                low_quality_gts, (match_mask * gt_ids[row_slice, None]).amax(0)
            )
    if ignore_mask is not None:
        max_overlaps = max_overlaps.masked_fill(ignore_mask, -1)
    gt_inds = formula.resolve_gt_index(max_overlaps, argmax_gts, low_quality_gts, rules.thresholds)
    assigned_labels = torch.cat([gt_labels.new_full((2,), -1), gt_labels])[gt_inds + 1]
    return gt_inds, max_overlaps, assigned_labels, _are_valid_inputs(gt_bboxes, priors)


def _find_low_quality_matches(
    scores: Tensor,
    gt_bboxes: Tensor,
    priors: Tensor,
    ignore_mask: Tensor | None,
    metric: MetricCodes,
    rules: Rules,
) -> Tensor:
    """Return the (G, N) bool mask of each ground truth's low-quality matches."""
    max_scores = scores.amax(1)
    match_mask = (scores >= compute_tie_threshold(max_scores)[:, None]) & (
        max_scores >= rules.min_pos_iou
    )[:, None]
    if rules.min_pos_iou <= 0:
        match_mask[max_scores == 0] = find_fallback_matches(
            gt_bboxes[max_scores == 0], priors, metric, ignore_mask
        )
    return match_mask if rules.gt_max_assign_all else _keep_first_true(match_mask)
