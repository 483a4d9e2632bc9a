"""Faster R-CNN's second stage, which processes all images at once."""

from collections.abc import Sequence

import torch
from mmdet import models as upstream
from mmdet.models.utils import unpack_gt_instances
from mmdet.structures.bbox import BaseBoxes, get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...registry import MODELS
from ..dense_heads.rpn_head import Proposals
from ..devices import copy_to_device_async, disable_autocast, get_constant
from ..task_modules.assigners.batch_assignment import assign_batch
from ..task_modules.samplers import is_random_sampler, sample_batch
from ..task_modules.targets import BatchGroundTruth, Targets
from ..utils import UNIT_BOXES, BoxesLike, gather_batched, wrap_boxes
from .bbox_heads.convfc_bbox_head import Shared2FCBBoxHead


@MODELS.register_module()
class StandardRoIHead(upstream.StandardRoIHead):
    """Assigns, samples and computes losses in fixed shapes, without host synchronization.

    This requires `mmsiou.Shared2FCBBoxHead`, a `RandomSampler` and no mask head. Other
    configurations use the upstream implementation.
    """

    @property
    def is_batched(self) -> bool:
        """Whether the heads and the sampler support the batched loss computation."""
        bbox_head = self.bbox_head
        return (
            isinstance(bbox_head, Shared2FCBBoxHead)
            and bbox_head.with_cls
            and bbox_head.with_reg
            and not (self.with_mask or bbox_head.custom_activation)
            and is_random_sampler(self.bbox_sampler)
        )

    def loss(
        self, x: Sequence[Tensor], rpn_results_list: list[InstanceData], batch_data_samples: list
    ) -> dict:
        """Return the losses of each image's proposals. See upstream's `loss`."""
        if not self.is_batched:
            return super().loss(x, rpn_results_list, batch_data_samples)
        return self.compute_losses(x, _pad_proposals(rpn_results_list), batch_data_samples)

    def compute_losses(
        self, x: Sequence[Tensor], proposals: Proposals, batch_data_samples: list
    ) -> dict[str, Tensor]:
        """Assign and sample padded proposals, and compute their losses. Requires `is_batched`.

        Args:
            x: One (B, C, H, W) feature map per level.
            proposals: The padded proposals. Their scores are not used.
            batch_data_samples: Each image's `DetDataSample`, with its ground truth.

        Returns:
            The result of `Shared2FCBBoxHead.compute_losses`.
        """
        batch_gt_instances, batch_gt_instances_ignore, _ = unpack_gt_instances(batch_data_samples)
        ground_truth = BatchGroundTruth.from_instances(
            batch_gt_instances, self.bbox_head.num_classes
        )
        priors = get_box_tensor(proposals.bboxes)
        with disable_autocast(priors):
            assigned_gt_inds = assign_batch(
                self.bbox_assigner,
                [wrap_boxes(image_priors, like=proposals.bboxes) for image_priors in priors],
                (~proposals.valid_mask).unbind(),
                batch_gt_instances,
                batch_gt_instances_ignore,
            )
            if self.bbox_sampler.add_gt_as_proposals:
                gt_priors, gt_inds = _convert_gt_to_proposals(
                    ground_truth, batch_gt_instances, like=proposals.bboxes
                )
                priors = torch.cat([gt_priors, priors], 1)
                assigned_gt_inds = torch.cat([gt_inds, assigned_gt_inds], 1)
            sampled_indices, assigned_gt_inds = sample_batch(assigned_gt_inds, self.bbox_sampler)
        priors = gather_batched(priors, sampled_indices)
        image_indices = torch.arange(len(priors), dtype=priors.dtype, device=priors.device)
        image_indices = image_indices.view(-1, 1, 1).expand(*sampled_indices.shape, 1)
        bbox_results = self._bbox_forward(x, torch.cat([image_indices, priors], 2).flatten(0, 1))
        with disable_autocast(priors):
            return self.bbox_head.compute_losses(
                bbox_results["cls_score"],
                bbox_results["bbox_pred"],
                wrap_boxes(priors.flatten(0, 1), like=proposals.bboxes),
                Targets.from_assignment(
                    assigned_gt_inds, ground_truth, self.train_cfg["pos_weight"]
                ),
            )


def _pad_proposals(rpn_results_list: Sequence[InstanceData]) -> Proposals:
    """Pad each image's proposals with unit boxes to a common length of at least 1."""
    batch_bboxes = [get_box_tensor(result.bboxes) for result in rpn_results_list]
    unit_box = get_constant((UNIT_BOXES[batch_bboxes[0].shape[1]],), batch_bboxes[0].device)
    max_count = max(1, *map(len, batch_bboxes))
    padded_bboxes = torch.stack(
        [
            torch.cat([bboxes, unit_box.expand(max_count - len(bboxes), -1)])
            for bboxes in batch_bboxes
        ]
    )
    # The extra sequence sets the length to `max_count` even if no image has a proposal.
    ones = [unit_box.new_ones(len(bboxes)) for bboxes in (*batch_bboxes, padded_bboxes[0])]
    scores = pad_sequence(ones, batch_first=True)[:-1]
    return Proposals(wrap_boxes(padded_bboxes, like=rpn_results_list[0].bboxes), scores, scores > 0)


def _convert_gt_to_proposals(
    ground_truth: BatchGroundTruth, batch_gt_instances: Sequence[InstanceData], like: BoxesLike
) -> tuple[Tensor, Tensor]:
    """Convert the ground-truth boxes to the box type of `like`, padded to the largest count G.

    Returns:
        (B, G, box_dim) boxes, and their (B, G) `assigned_gt_inds`, which are −1 for padding.
    """
    gt_bboxes, device = ground_truth.bboxes, ground_truth.labels.device
    if isinstance(gt_bboxes, BaseBoxes) and isinstance(like, BaseBoxes):
        gt_bboxes = gt_bboxes.convert_to(type(like))
    gt_counts = [len(gt_instances) for gt_instances in batch_gt_instances]
    gt_inds = torch.arange(1, max(gt_counts) + 1, device=device)
    valid_mask = gt_inds <= copy_to_device_async(
        [[count] for count in gt_counts], device, torch.long
    )
    flat_indices = (gt_inds + ground_truth.image_offsets) * valid_mask
    return get_box_tensor(gt_bboxes)[flat_indices], gt_inds.where(valid_mask, -1)
