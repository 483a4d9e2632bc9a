"""The CPU back end. Its kernels are single-threaded, so they are safe in forked workers."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..settings import MetricCodes, NMSThresholds, Rules
from . import SortedScores, numba_nms
from .numba_assignment import fill_assignment
from .numba_overlaps import fill_rotated_iou_matrix, fill_score_matrix
from .numba_tree import compute_spatial_order

_EMPTY_IGNORE_MASK = np.zeros(0, bool)
_EMPTY_DENSITIES = np.zeros(0)


def fill_scores(out: Tensor, gt_bboxes: Tensor, priors: Tensor, metric: MetricCodes) -> bool:
    """Write the nonzero scores into (G, N) `out`. Return whether all boxes are valid."""
    return fill_score_matrix(
        out.numpy(),
        _convert_to_float64_array(gt_bboxes),
        _convert_to_array(priors.to(out.dtype)),
        metric,
    )


def fill_rotated_ious(out: Tensor, a: Tensor, b: Tensor) -> bool:
    """Write the nonzero IoUs into (M, N) `out`. Return whether all boxes are valid."""
    return fill_rotated_iou_matrix(
        out.numpy(), _convert_to_float64_array(a), _convert_to_float64_array(b)
    )


def assign_priors(
    gt_bboxes: Tensor,
    priors: Tensor,
    gt_labels: Tensor,
    ignore_mask: Tensor | None,
    metric: MetricCodes,
    rules: Rules,
) -> tuple[Tensor, Tensor, Tensor, bool]:
    """Return the (N,) fields of an `Assignment`, and whether all boxes are valid."""
    prior_count = len(priors)
    gt_inds, assigned_labels = np.empty(prior_count, np.int64), np.empty(prior_count, np.int64)
    max_overlaps = np.empty(prior_count, np.float32)
    is_valid = fill_assignment(
        _convert_to_float64_array(gt_bboxes),
        _convert_to_array(priors),
        gt_labels.numpy(),
        _EMPTY_IGNORE_MASK if ignore_mask is None else ignore_mask.numpy(),
        metric,
        tuple(map(np.float32, rules.thresholds)),
        np.float32(rules.min_pos_iou if rules.match_low_quality else np.inf),
        bool(rules.gt_max_assign_all),
        (gt_inds, max_overlaps, assigned_labels),
    )
    to_tensor = torch.from_numpy
    return to_tensor(gt_inds), to_tensor(max_overlaps), to_tensor(assigned_labels), is_valid


def run_nms(
    boxes: Tensor,
    labels: Tensor,
    sorted_scores: SortedScores,
    embeddings: Tensor,
    thresholds: NMSThresholds,
    densities: Tensor | None = None,
) -> Tensor | None:
    """Return the (K,) indices that FeatureNMS keeps, or None if an input is invalid.

    With (N,) `densities`, each kept box's IoU thresholds are at least its density (Adaptive NMS).
    """
    box_array, embedding_array = _convert_to_float64_array(boxes), embeddings.numpy()
    spatial_order = compute_spatial_order(box_array, labels.numpy())
    if (
        spatial_order is None
        or sorted_scores.values[0].isnan()
        or not np.isfinite(embedding_array).all()
    ):
        return None
    density_array = _EMPTY_DENSITIES if densities is None else _convert_to_float64_array(densities)
    arrays = (
        box_array,
        labels.numpy(),
        spatial_order,
        sorted_scores.indices.numpy(),
        embedding_array,
    )
    return torch.from_numpy(numba_nms.run_nms(*arrays, thresholds, density_array))


def run_soft_nms(
    boxes: Tensor, labels: Tensor, scores: Tensor, sigma: float, min_score: float
) -> Tensor | None:
    """Decay (N,) float64 `scores` in place. Return the (K,) kept indices, or None if invalid."""
    box_array = _convert_to_float64_array(boxes)
    spatial_order = compute_spatial_order(box_array, labels.numpy())
    if spatial_order is None or scores.isnan().any():
        return None
    return torch.from_numpy(
        numba_nms.run_soft_nms(
            box_array, labels.numpy(), spatial_order, scores.numpy(), sigma, min_score
        )
    )


def _convert_to_array(tensor: Tensor) -> ndarray:
    return tensor.detach().numpy()


def _convert_to_float64_array(tensor: Tensor) -> ndarray:
    return _convert_to_array(tensor).astype(np.float64, copy=False)
