"""Adaptive training sample selection (ATSS) on constrained-SIoU."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from mmdet.models.task_modules import AssignResult, BaseAssigner
from mmdet.structures.bbox import BaseBoxes, get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from .... import ops
from ....errors import InputError
from ....ops.hboxes import convert_to_hboxes
from ....ops.settings import TIE_TOLERANCE
from ....registry import TASK_UTILS

MAX_PAIRS_PER_CHUNK = 1 << 23  # bounds the size of the (G, N) overlap and distance matrices


@TASK_UTILS.register_module()
class ConstrainedSIoUATSSAssigner(BaseAssigner):
    """Assigns anchors with an adaptive overlap threshold for each ground-truth box.

    The candidates of a ground-truth box are the `topk` anchors of each level that are nearest to
    its center. Its threshold is the mean plus the standard deviation of their overlaps, capped at
    their maximum. An overlap of 0 is never positive. An anchor that is positive for several boxes
    is assigned to the one with the highest overlap; of equal overlaps, to the first. The center
    constraint replaces ATSS's rule that an anchor's center must lie inside the box.

    Args:
        topk: The number of candidates per level.
        overlap, constraint, lam: See `ops.Metric`.
        ignore_iof_thr: If above 0, anchors whose IoF with an ignore region exceeds it are ignored.
    """

    def __init__(
        self,
        topk: int = 9,
        overlap: str = "siou",
        constraint: str | None = "soft",
        lam: float = 1.0,
        ignore_iof_thr: float = -1,
    ) -> None:
        if not isinstance(topk, int) or topk < 1:
            raise InputError(f"topk={topk!r} is not valid. Use an integer of at least 1.")
        self.topk, self.ignore_iof_thr = topk, ignore_iof_thr
        self.metric = ops.Metric(overlap, constraint, lam)

    def assign(
        self,
        pred_instances: InstanceData,
        num_level_priors: Sequence[int],
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
    ) -> AssignResult:
        """Assign `pred_instances.priors` to `gt_instances.bboxes`. See `ATSSAssigner.assign`."""
        assignment = self.assign_priors(
            pred_instances.priors, num_level_priors, gt_instances, gt_instances_ignore
        )
        return AssignResult(len(gt_instances), *assignment)

    @torch.no_grad()
    def assign_priors(
        self,
        priors: Tensor | BaseBoxes,
        num_level_priors: Sequence[int],
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        excluded: Tensor | None = None,
    ) -> ops.Assignment:
        """Assign the anchors of one image, without host synchronization.

        Args:
            priors: (N, box_dim) axis-aligned anchors, level by level.
            num_level_priors: The number of anchors of each level.
            gt_instances: The ground truth, with `bboxes` and `labels`.
            gt_instances_ignore: The ignore regions, with `bboxes`.
            excluded: (N,) bool mask of anchors to ignore.

        Returns:
            The (N,) `gt_inds`, `scores` and `labels`. The score of a non-positive anchor is 0.
        """
        priors, gt_bboxes = get_box_tensor(priors), get_box_tensor(gt_instances.bboxes)
        if sum(num_level_priors) != len(priors):
            raise InputError(
                f"num_level_priors={list(num_level_priors)} does not sum to the {len(priors)} "
                "priors. ATSS assigns anchors; for proposals, use mmsiou.ConstrainedSIoUAssigner."
            )
        if excluded is None:
            excluded = priors.new_zeros(len(priors), dtype=torch.bool)
        gt_bboxes_ignore = getattr(gt_instances_ignore, "bboxes", ())
        if self.ignore_iof_thr > 0 and len(gt_bboxes_ignore) and len(gt_bboxes):
            max_iofs = ops.envelope_iof(priors, get_box_tensor(gt_bboxes_ignore)).amax(1)
            excluded = excluded | (max_iofs > self.ignore_iof_thr)
        max_overlaps = torch.zeros_like(excluded, dtype=torch.float32)
        assigned_gt_inds = -excluded.long()
        chunk_size = max(1, MAX_PAIRS_PER_CHUNK // max(len(priors), 1))
        for offset in range(0, len(gt_bboxes), chunk_size):
            chunk_max, chunk_argmax = self._compute_positive_overlaps(
                gt_bboxes[offset : offset + chunk_size], priors, num_level_priors, excluded
            ).max(0)
            assigned_gt_inds = torch.where(
                chunk_max > max_overlaps, chunk_argmax + offset + 1, assigned_gt_inds
            )
            max_overlaps = torch.maximum(max_overlaps, chunk_max)
        # The two leading entries are the label −1 of ignored and of negative anchors.
        label_lookup = torch.cat([assigned_gt_inds.new_full((2,), -1), gt_instances.labels])
        return ops.Assignment(assigned_gt_inds, max_overlaps, label_lookup[assigned_gt_inds + 1])

    def _compute_positive_overlaps(
        self, gt_bboxes: Tensor, priors: Tensor, num_level_priors: Sequence[int], excluded: Tensor
    ) -> Tensor:
        """Return the (G, N) overlaps, with 0 except for candidates that reach their threshold."""
        metric = self.metric
        overlaps = ops.siou(
            gt_bboxes, priors, metric.constraint, metric.lam, overlap=metric.overlap, wait=False
        ).float()
        distances = torch.cdist(
            _compute_centers(gt_bboxes),
            _compute_centers(priors),
            compute_mode="donot_use_mm_for_euclid_dist",
        )
        levels = distances.masked_fill_(excluded, torch.inf).split(list(num_level_priors), 1)
        level_offsets = accumulate(num_level_priors, initial=0)
        candidate_indices = torch.cat(
            [
                level.topk(min(self.topk, level.shape[1]), largest=False).indices + offset
                for level, offset in zip(levels, level_offsets, strict=False)
            ],
            1,
        )
        valid_mask = ~excluded[candidate_indices]
        candidate_overlaps = overlaps.gather(1, candidate_indices) * valid_mask
        candidate_counts = valid_mask.sum(1, keepdim=True)
        means = candidate_overlaps.sum(1, keepdim=True) / candidate_counts.clamp(min=1)
        squared_deviations = ((candidate_overlaps - means) * valid_mask).square()
        variances = squared_deviations.sum(1, keepdim=True) / (candidate_counts - 1).clamp(min=1)
        thresholds = torch.minimum(
            means + variances.sqrt(), candidate_overlaps.amax(1, keepdim=True)
        )
        is_positive = candidate_overlaps >= thresholds - TIE_TOLERANCE
        return overlaps.zero_().scatter_(1, candidate_indices, candidate_overlaps * is_positive)


def _compute_centers(bboxes: Tensor) -> Tensor:
    """Return the (N, 2) float32 centers; for a quadrilateral, that of its horizontal box."""
    if bboxes.shape[1] == 5:
        return bboxes[:, :2].float()
    return convert_to_hboxes(bboxes).view(-1, 2, 2).mean(1).float()
