"""The head of the region proposal network (RPN)."""

from typing import NamedTuple

import torch
from mmdet import models as upstream
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...errors import InputError
from ...ops.suppression import padded_nms
from ...registry import MODELS
from ..devices import disable_autocast, get_constant
from ..layers.nms import NMS, build_post_processor
from ..layers.postprocessing import (
    NO_LIMIT,
    decode_batch,
    get_min_size_mask,
    split_by_image,
    suppress_batch,
)
from ..task_modules.anchors import get_anchor_grid
from ..task_modules.targets import BatchGroundTruth
from ..utils import UNIT_BOXES, BoxesLike, flatten_levels, gather_batched, wrap_boxes
from .anchor_head import BatchedAnchorHead


class Proposals(NamedTuple):
    """The proposals of a batch, padded to N per image.

    Attributes:
        bboxes: (B, N, box_dim) boxes. The padding holds finite boxes.
        scores: (B, N) objectness scores.
        valid_mask: (B, N) bool, False for padding, which follows each image's valid proposals.
    """

    bboxes: BoxesLike
    scores: Tensor
    valid_mask: Tensor


@MODELS.register_module()
class RPNHead(BatchedAnchorHead, upstream.RPNHead):
    """A batched `RPNHead` with upstream's arguments, parameters, losses and proposals."""

    loss_names = "loss_rpn_cls", "loss_rpn_bbox"

    def _build_ground_truth(self, batch_gt_instances: list[InstanceData]) -> BatchGroundTruth:
        ground_truth = BatchGroundTruth.from_instances(batch_gt_instances, background_label=1)
        ground_truth.labels[1:].zero_()  # an RPN has one foreground class
        return ground_truth

    @torch.no_grad()
    def predict_proposals(
        self,
        cls_scores: list[Tensor],
        bbox_preds: list[Tensor],
        batch_img_metas: list[dict],
        cfg: dict,
        rescale: bool = False,
    ) -> Proposals:
        """Return the padded proposals, by descending score, from `predict_by_feat`'s arguments.

        With `mmsiou.NMS`, no shape depends on a value, so there is no host synchronization.
        """
        anchors = get_anchor_grid(self.prior_generator, cls_scores)
        nms_pre = _get_limit(cfg, "nms_pre")
        scores = self._compute_scores(cls_scores)[..., 0]
        levels = zip(scores.split(anchors.num_level_priors, 1), anchors.level_offsets, strict=True)
        anchor_indices = torch.cat(
            [
                level_scores.topk(min(nms_pre, level_scores.shape[1])).indices + offset
                for level_scores, offset in levels
            ],
            1,
        )
        deltas = flatten_levels(bbox_preds, self.bbox_coder.encode_size)
        deltas = gather_batched(deltas, anchor_indices).flatten(0, 1).float()
        priors = anchors.boxes[anchor_indices.view(-1)]
        prior_counts = [anchor_indices.shape[1]] * len(batch_img_metas)
        with disable_autocast(deltas):
            flat_bboxes = decode_batch(
                self.bbox_coder, priors, deltas, prior_counts, batch_img_metas, rescale
            )
            scores = scores.gather(1, anchor_indices)
            # The comparison with 0 rejects NaN scores.
            valid_mask = get_min_size_mask(flat_bboxes, cfg).view_as(scores) & (scores >= 0)
            bboxes = get_box_tensor(flat_bboxes).view(*scores.shape, -1)
            unit_box = get_constant(UNIT_BOXES[bboxes.shape[2]], scores.device)
            bboxes = bboxes.where(valid_mask[..., None], unit_box)
            # An invalid proposal ranks last, so it cannot suppress a valid one.
            scores.masked_fill_(~valid_mask, -1)
            keep_indices, scores = _suppress_proposals(
                bboxes, scores, anchors.get_level_indices(anchor_indices), cfg
            )
        bboxes = wrap_boxes(gather_batched(bboxes, keep_indices), like=flat_bboxes)
        return Proposals(bboxes, scores, scores >= 0)

    def predict_by_feat(
        self,
        cls_scores: list[Tensor],
        bbox_preds: list[Tensor],
        score_factors: None = None,
        batch_img_metas: list[dict] | None = None,
        cfg: dict | None = None,
        rescale: bool = False,
        with_nms: bool = True,
    ) -> list[InstanceData]:
        """Return each image's proposals in float32. See `BaseDenseHead.predict_by_feat`."""
        if not with_nms:
            raise InputError("RPNHead does not support with_nms=False. Set cfg.nms=None instead.")
        cfg = self.test_cfg if cfg is None else cfg
        bboxes, scores, valid_mask = self.predict_proposals(
            cls_scores, bbox_preds, batch_img_metas or [], cfg, rescale
        )
        labels = torch.zeros_like(valid_mask[0], dtype=torch.long)
        return [
            InstanceData(
                bboxes=bboxes[index][:count], scores=scores[index, :count], labels=labels[:count]
            )
            for index, count in enumerate(valid_mask.sum(1).tolist())
        ]


def _get_limit(cfg: dict, key: str) -> int:
    return cfg[key] if cfg.get(key, -1) > 0 else NO_LIMIT


def _suppress_proposals(
    bboxes: Tensor, scores: Tensor, level_indices: Tensor, cfg: dict
) -> tuple[Tensor, Tensor]:
    """Run NMS within each image and level, on (B, N, box_dim) boxes with (B, N) scores and levels.

    Returns:
        The (B, K) indices of the kept proposals, and their (B, K) scores, which are −1 for padding.
    """
    post_processor, max_per_img = build_post_processor(cfg), _get_limit(cfg, "max_per_img")
    if isinstance(post_processor, NMS):
        group_ids = level_indices * 0 if post_processor.class_agnostic else level_indices
        keep_indices, valid_mask = padded_nms(
            bboxes, scores, post_processor.iou_threshold, group_ids, max_per_img
        )
        return keep_indices, scores.gather(1, keep_indices).masked_fill_(~valid_mask, -1)
    image_indices, indices = (scores >= 0).nonzero().T
    proposals = InstanceData(
        bboxes=bboxes[image_indices, indices],
        scores=scores[image_indices, indices],
        image_indices=image_indices,
        indices=indices,
    )
    proposals = suppress_batch(proposals, level_indices[image_indices, indices], len(bboxes), cfg)
    results = split_by_image(proposals, len(bboxes))
    return (
        pad_sequence([result.indices for result in results], batch_first=True),
        pad_sequence([result.scores for result in results], batch_first=True, padding_value=-1),
    )
