"""Runs an assigner on each image of a batch."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.structures import InstanceData
from torch import Tensor

from ...utils import BoxesLike
from .atss_assigner import ConstrainedSIoUATSSAssigner
from .siou_assigner import ConstrainedSIoUAssigner


def assign_batch(
    assigner: Any,
    batch_priors: Sequence[BoxesLike],
    exclusion_masks: Sequence[Tensor],
    batch_gt_instances: Sequence[InstanceData],
    batch_gt_instances_ignore: Sequence[InstanceData | None] | None,
    num_level_priors: Sequence[int] = (),
) -> Tensor:
    """Assign the priors of each image. Only mmsiou's assigners avoid host synchronization.

    Args:
        assigner: One of mmsiou's assigners, or one with the interface of `MaxIoUAssigner`.
        batch_priors: (N, box_dim) priors per image.
        exclusion_masks: An (N,) bool mask per image. The priors that it marks are ignored.
        batch_gt_instances: Each image's ground truth.
        batch_gt_instances_ignore: Each image's ignore regions, if any.
        num_level_priors: The number of priors of each level, which ATSS requires.

    Returns:
        The (B, N) `assigned_gt_inds`.
    """
    assigned_gt_inds = []
    for priors, excluded, gt_instances, gt_instances_ignore in zip(
        batch_priors,
        exclusion_masks,
        batch_gt_instances,
        batch_gt_instances_ignore or [None] * len(batch_gt_instances),
        strict=True,
    ):
        if isinstance(assigner, ConstrainedSIoUAssigner):
            gt_inds = assigner.assign_priors(
                priors, gt_instances, gt_instances_ignore, excluded=excluded, wait=False
            ).gt_inds
        elif isinstance(assigner, ConstrainedSIoUATSSAssigner):
            gt_inds = assigner.assign_priors(
                priors, num_level_priors, gt_instances, gt_instances_ignore, excluded
            ).gt_inds
        else:
            valid_mask = ~excluded
            gt_inds = gt_instances.labels.new_full((len(priors),), -1)
            gt_inds[valid_mask] = assigner.assign(
                InstanceData(priors=priors[valid_mask]), gt_instances, gt_instances_ignore
            ).gt_inds
        assigned_gt_inds.append(gt_inds)
    return torch.stack(assigned_gt_inds)
