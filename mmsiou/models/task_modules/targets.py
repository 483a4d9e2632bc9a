"""The training targets of a whole batch, in shapes that do not depend on the assignment."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from ..devices import copy_to_device_async, get_constant
from ..utils import UNIT_BOXES, BoxesLike, wrap_boxes


class BatchGroundTruth(NamedTuple):
    """The G ground-truth instances of a batch, concatenated after a background entry at index 0.

    Attributes:
        bboxes: (1 + G, box_dim) boxes. The background entry is a unit box.
        labels: (1 + G,) class labels.
        image_offsets: (B, 1) offsets, which map positive `assigned_gt_inds` to indices of `bboxes`.
    """

    bboxes: BoxesLike
    labels: Tensor
    image_offsets: Tensor

    @classmethod
    def from_instances(
        cls, batch_gt_instances: Sequence[InstanceData], background_label: int
    ) -> "BatchGroundTruth":
        """Concatenate the `bboxes` and `labels` of each image."""
        gt_bboxes = [get_box_tensor(instances.bboxes) for instances in batch_gt_instances]
        gt_labels = [instances.labels for instances in batch_gt_instances]
        device, box_dim = gt_bboxes[0].device, gt_bboxes[0].shape[1]
        flat_bboxes = torch.cat([get_constant((UNIT_BOXES[box_dim],), device), *gt_bboxes])
        offsets = accumulate(map(len, gt_bboxes[:-1]), initial=0)
        return cls(
            wrap_boxes(flat_bboxes, like=batch_gt_instances[0].bboxes),
            torch.cat([get_constant((background_label,), device, torch.long), *gt_labels]),
            copy_to_device_async([[offset] for offset in offsets], device, torch.long),
        )


class Targets(NamedTuple):
    """The classification and regression targets of the M priors of a batch.

    Attributes:
        positive_mask: (M, 1) bool.
        labels: (M,) class labels; the background label for non-positives.
        label_weights: (M,) weights of the classification loss; 0 for ignored priors.
        gt_bboxes: (M, box_dim) assigned ground-truth boxes; a unit box for non-positives.
    """

    positive_mask: Tensor
    labels: Tensor
    label_weights: Tensor
    gt_bboxes: BoxesLike

    @classmethod
    def from_assignment(
        cls, assigned_gt_inds: Tensor, ground_truth: BatchGroundTruth, pos_weight: float
    ) -> "Targets":
        """Build the targets of (B, K) `assigned_gt_inds`, flattened to M = B × K.

        A `pos_weight` above 0 replaces the label weight 1 of the positives.
        """
        positive_mask, label_weights = assigned_gt_inds > 0, (assigned_gt_inds >= 0).float()
        if pos_weight > 0:
            label_weights.masked_fill_(positive_mask, pos_weight)
        flat_indices = ((assigned_gt_inds + ground_truth.image_offsets) * positive_mask).view(-1)
        gt_bboxes = get_box_tensor(ground_truth.bboxes).index_select(0, flat_indices)
        return cls(
            positive_mask.view(-1, 1),
            ground_truth.labels[flat_indices],
            label_weights.view(-1),
            wrap_boxes(gt_bboxes, like=ground_truth.bboxes),
        )
