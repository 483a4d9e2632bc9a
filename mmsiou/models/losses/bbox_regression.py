"""Compares the box predictions of a batch with their targets, for anchor heads and box heads."""

from typing import Any

import torch
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor

from ...ops import Metric
from ...ops.aligned import compute_aligned_overlaps
from ..task_modules.coders import use_device_constants
from ..task_modules.targets import Targets
from ..utils import BoxesLike


def compute_bbox_loss(
    head: Any, deltas: Tensor, priors: BoxesLike, targets: Targets, avg_factor: Tensor
) -> Tensor:
    """Return the scalar `head.loss_bbox`, in which only positive priors have a non-zero weight.

    Args:
        head: Supplies `bbox_coder`, `reg_decoded_bbox` and `loss_bbox`.
        deltas: (M, encode_size) regression outputs.
        priors: (M, box_dim) priors.
        targets: The targets of the M priors.
        avg_factor: The divisor of the summed loss.
    """
    with use_device_constants(head.bbox_coder, deltas.device) as coder:
        if head.reg_decoded_bbox:
            bbox_preds = get_box_tensor(coder.decode(priors, deltas))
            bbox_targets = get_box_tensor(targets.gt_bboxes)
        else:
            bbox_preds = deltas
            bbox_targets = coder.encode(priors, targets.gt_bboxes)
            bbox_targets.masked_fill_(~targets.positive_mask, 0)
    bbox_weights = targets.positive_mask.float().expand_as(bbox_targets)
    return head.loss_bbox(bbox_preds, bbox_targets, bbox_weights, avg_factor=avg_factor)


@torch.no_grad()
def compute_positive_ious(
    coder: Any, deltas: Tensor, priors: BoxesLike, targets: Targets
) -> Tensor:
    """Return the (M,) IoUs of the decoded boxes with their ground truth; 0 for non-positives.

    `deltas`, `priors` and `targets` are as in `compute_bbox_loss`.
    """
    with use_device_constants(coder, deltas.device) as device_coder:
        bboxes = get_box_tensor(device_coder.decode(priors, deltas))
    metric = None if bboxes.shape[1] == 5 else Metric("iou", None)
    gt_bboxes = get_box_tensor(targets.gt_bboxes)
    return compute_aligned_overlaps(bboxes, gt_bboxes, targets.positive_mask[:, 0], metric)
