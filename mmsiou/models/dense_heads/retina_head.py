"""RetinaNet's head."""

from typing import Any

import torch
from mmdet import models as upstream
from mmengine.structures import InstanceData
from torch import Tensor

from ...registry import MODELS
from ..devices import disable_autocast
from ..layers.nms import check_embeddings
from ..layers.postprocessing import (
    decode_batch,
    get_min_size_mask,
    select_topk_per_group,
    split_by_image,
    suppress_batch,
)
from ..task_modules.anchors import get_anchor_grid
from ..utils import count_per_image, flatten_levels, select_instances
from .anchor_head import BatchedAnchorHead


@MODELS.register_module()
class RetinaHead(BatchedAnchorHead, upstream.RetinaHead):
    """A batched `RetinaHead` with upstream's arguments, parameters, losses and detections.

    Its `test_cfg.nms` may select a `PostProcessor` or one of mmcv's NMS types.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        check_embeddings(self, self.test_cfg)

    @torch.no_grad()
    def predict_by_feat(
        self,
        cls_scores: list[Tensor],
        bbox_preds: list[Tensor],
        score_factors: list[Tensor] | None = None,
        batch_img_metas: list[dict] | None = None,
        cfg: dict | None = None,
        rescale: bool = False,
        with_nms: bool = True,
    ) -> list[InstanceData]:
        """Return each image's detections in float32. See `BaseDenseHead.predict_by_feat`."""
        cfg, batch_img_metas = self.test_cfg if cfg is None else cfg, batch_img_metas or []
        with disable_autocast(cls_scores[0]):
            detections, anchor_indices = self._decode_detections(
                cls_scores, bbox_preds, batch_img_metas, cfg, rescale
            )
            if score_factors is not None:
                logits = flatten_levels(score_factors, 1)[
                    detections.image_indices, anchor_indices, 0
                ]
                detections.scores = detections.scores * logits.float().sigmoid()
            return self._filter_detections(detections, len(batch_img_metas), cfg, with_nms)

    def _decode_detections(
        self,
        cls_scores: list[Tensor],
        bbox_preds: list[Tensor],
        batch_img_metas: list[dict],
        cfg: dict,
        rescale: bool,
    ) -> tuple[InstanceData, Tensor]:
        """Decode the `nms_pre` highest scores above `score_thr` of each image and level.

        Returns:
            The M detections of the batch, sorted by `image_indices`, and their (M,) anchor indices.
        """
        anchors = get_anchor_grid(self.prior_generator, cls_scores)
        scores = self._compute_scores(cls_scores)
        indices = (scores > cfg.get("score_thr", 0)).nonzero().T.contiguous()
        group_ids = indices[0] * len(cls_scores) + anchors.get_level_indices(indices[1])
        topk_indices = select_topk_per_group(
            scores[tuple(indices)], group_ids, cfg.get("nms_pre", -1)
        )
        image_indices, anchor_indices, labels = indices[:, topk_indices]
        deltas = flatten_levels(bbox_preds, self.bbox_coder.encode_size)
        bboxes = decode_batch(
            self.bbox_coder,
            anchors.boxes[anchor_indices],
            deltas[image_indices, anchor_indices].float(),
            count_per_image(image_indices, len(batch_img_metas)),
            batch_img_metas,
            rescale,
        )
        detections = InstanceData(
            bboxes=bboxes,
            scores=scores[image_indices, anchor_indices, labels],
            labels=labels,
            image_indices=image_indices,
        )
        return detections, anchor_indices

    def _filter_detections(
        self, detections: InstanceData, batch_size: int, cfg: dict, with_nms: bool
    ) -> list[InstanceData]:
        """Apply `min_bbox_size`, `nms` and `max_per_img`, and return each image's detections."""
        if cfg.get("min_bbox_size", -1) >= 0:
            detections = select_instances(detections, get_min_size_mask(detections.bboxes, cfg))
        if with_nms:
            detections = suppress_batch(detections, detections.labels, batch_size, cfg)
        return split_by_image(detections, batch_size)
