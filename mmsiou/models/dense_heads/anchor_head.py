"""The base class of the anchor heads, which processes all images and levels at once."""

from typing import Any

import torch
from mmdet import models as upstream
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from ..devices import disable_autocast
from ..losses.bbox_regression import compute_bbox_loss, compute_positive_ious
from ..losses.iou_loss import OverlapLoss
from ..task_modules.anchors import AnchorGrid, get_anchor_grid
from ..task_modules.assigners.batch_assignment import assign_batch
from ..task_modules.samplers import is_pseudo_sampler, is_random_sampler, sample_batch
from ..task_modules.targets import BatchGroundTruth, Targets
from ..utils import flatten_levels, gather_batched, wrap_boxes

# Each is a weighted sum over `avg_factor`, so one call for all levels equals one call per level.
_ADDITIVE_LOSSES = (
    OverlapLoss,
    upstream.CrossEntropyLoss,
    upstream.FocalLoss,
    upstream.L1Loss,
    upstream.QualityFocalLoss,
    upstream.SmoothL1Loss,
)


class BatchedAnchorHead(upstream.AnchorHead):
    """Computes the losses of `AnchorHead` in fixed shapes, without host synchronization.

    This requires a `PseudoSampler` or a `RandomSampler`; other samplers use the upstream
    implementation. With `QualityFocalLoss`, the target score of a positive anchor is the IoU of its
    predicted box with its ground-truth box.
    """

    loss_names = "loss_cls", "loss_bbox"

    @property
    def is_batched(self) -> bool:
        """Whether the sampler supports the batched loss computation."""
        return is_pseudo_sampler(self.sampler) or is_random_sampler(self.sampler)

    def loss_by_feat(
        self, cls_scores: list[Tensor], bbox_preds: list[Tensor], *args: Any, **kwargs: Any
    ) -> dict[str, list[Tensor]]:
        """Compute the losses in float32, from the arguments of `AnchorHead.loss_by_feat`.

        Returns:
            A list of scalars for each of `loss_names`, whose sum is the loss. Upstream's lists have
            one entry per level; the batched computation gives one entry for all levels, unless a
            loss may normalize each call by itself, as `GHMC` does.
        """
        with disable_autocast(cls_scores[0]):
            if self.is_batched:
                return self._compute_batched_losses(cls_scores, bbox_preds, *args, **kwargs)[0]
            cls_scores = [cls_score.float() for cls_score in cls_scores]
            bbox_preds = [bbox_pred.float() for bbox_pred in bbox_preds]
            return super().loss_by_feat(cls_scores, bbox_preds, *args, **kwargs)

    def _compute_batched_losses(
        self,
        cls_scores: list[Tensor],
        bbox_preds: list[Tensor],
        batch_gt_instances: list[InstanceData],
        batch_img_metas: list[dict],
        batch_gt_instances_ignore: list | None = None,
    ) -> tuple[dict[str, list[Tensor]], Tensor, Tensor | None]:
        """Return the losses, the (B, K) `assigned_gt_inds` and the (B, K) sampled anchor indices.

        With a `PseudoSampler`, K is N and the indices are None.
        """
        anchors = get_anchor_grid(self.prior_generator, cls_scores)
        allowed_border = self.train_cfg["allowed_border"]
        assigned_gt_inds = assign_batch(
            self.assigner,
            [anchors.boxes] * len(batch_img_metas),
            [anchors.get_exclusion_mask(img_meta, allowed_border) for img_meta in batch_img_metas],
            batch_gt_instances,
            batch_gt_instances_ignore,
            anchors.num_level_priors,
        )
        logits = flatten_levels(cls_scores, self.cls_out_channels)
        deltas = flatten_levels(bbox_preds, self.bbox_coder.encode_size)
        priors = get_box_tensor(anchors.boxes)
        # As upstream, `avg_factor` counts at least one positive (and one negative) per image.
        if is_pseudo_sampler(self.sampler):
            sampled_indices, priors = None, priors.repeat(len(assigned_gt_inds), 1)
            avg_factor = (assigned_gt_inds > 0).sum(1).clamp(min=1).sum()
        else:
            sampled_indices, assigned_gt_inds = sample_batch(assigned_gt_inds, self.sampler)
            logits = gather_batched(logits, sampled_indices)
            deltas = gather_batched(deltas, sampled_indices)
            priors = priors[sampled_indices.view(-1)]
            sample_counts = torch.stack([assigned_gt_inds > 0, assigned_gt_inds == 0]).sum(2)
            avg_factor = sample_counts.clamp(min=1).sum()
        ground_truth = self._build_ground_truth(batch_gt_instances)
        targets = Targets.from_assignment(
            assigned_gt_inds, ground_truth, self.train_cfg["pos_weight"]
        )
        logits, deltas = logits.flatten(0, 1).float(), deltas.flatten(0, 1).float()
        priors = wrap_boxes(priors, like=anchors.boxes)
        cls_targets: Tensor | tuple[Tensor, Tensor] = targets.labels
        if isinstance(self.loss_cls, upstream.QualityFocalLoss):
            ious = compute_positive_ious(self.bbox_coder, deltas, priors, targets)
            cls_targets = targets.labels, ious
        groups = [targets]
        if not all(isinstance(loss, _ADDITIVE_LOSSES) for loss in (self.loss_cls, self.loss_bbox)):
            groups = _split_by_level(targets, anchors, sampled_indices)
        cls_losses = [
            self.loss_cls(logits, cls_targets, group.label_weights, avg_factor=avg_factor)
            for group in groups
        ]
        bbox_losses = [
            compute_bbox_loss(self, deltas, priors, group, avg_factor) for group in groups
        ]
        losses = dict(zip(self.loss_names, (cls_losses, bbox_losses), strict=True))
        return losses, assigned_gt_inds, sampled_indices

    def _build_ground_truth(self, batch_gt_instances: list[InstanceData]) -> BatchGroundTruth:
        return BatchGroundTruth.from_instances(batch_gt_instances, self.num_classes)

    def _compute_scores(self, cls_scores: list[Tensor]) -> Tensor:
        """Return the (B, N, num_classes) float32 class probabilities of per-level logits."""
        logits = flatten_levels(cls_scores, self.cls_out_channels).float()
        if getattr(self.loss_cls, "custom_cls_channels", False):
            return self.loss_cls.get_activation(logits.flatten(0, 1)).unflatten(0, logits.shape[:2])
        return logits.sigmoid_() if self.use_sigmoid_cls else logits.softmax(-1)[..., :-1]


def _split_by_level(
    targets: Targets, anchors: AnchorGrid, sampled_indices: Tensor | None
) -> list[Targets]:
    """Return one copy of `targets` for each level, in which only that level's anchors count."""
    if sampled_indices is None:
        flat_indices = torch.arange(len(targets.labels), device=targets.labels.device)
        sampled_indices = flat_indices % len(anchors.boxes)
    level_indices = anchors.get_level_indices(sampled_indices.view(-1))
    return [
        targets._replace(
            positive_mask=targets.positive_mask & (level_indices == level)[:, None],
            label_weights=targets.label_weights * (level_indices == level),
        )
        for level in range(len(anchors.num_level_priors))
    ]
