"""The two-stage detector."""

from typing import Any

from mmdet import models as upstream
from mmdet.models.utils import unpack_gt_instances
from torch import Tensor

from ...registry import MODELS
from ..dense_heads.rpn_head import RPNHead
from ..roi_heads.bbox_heads.convfc_bbox_head import Shared2FCBBoxHead
from ..roi_heads.roi_extractors.single_level_roi_extractor import SingleRoIExtractor
from ..roi_heads.standard_roi_head import StandardRoIHead
from .fast_detector import FastDetector


@MODELS.register_module()
class FasterRCNN(FastDetector, upstream.FasterRCNN):
    """Upstream's `FasterRCNN`, with the acceleration and the extra arguments of `FastDetector`."""

    @property
    def dense_head(self) -> Any:
        """The `rpn_head`, or None if the data samples supply the proposals."""
        return getattr(self, "rpn_head", None)

    def _has_supported_heads(self) -> bool:
        roi_head = self.roi_head
        return (
            isinstance(self.dense_head, RPNHead)
            and isinstance(roi_head, StandardRoIHead)
            and isinstance(roi_head.bbox_roi_extractor, SingleRoIExtractor)
            and isinstance(roi_head.bbox_head, Shared2FCBBoxHead)
            and not roi_head.with_mask
        )

    def loss(self, batch_inputs: Tensor, batch_data_samples: list) -> dict:
        """Return both stages' losses of a (B, C, H, W) batch. See `TwoStageDetector.loss`."""
        if not (self.is_fast and self.rpn_head.is_batched and self.roi_head.is_batched):
            return super().loss(batch_inputs, batch_data_samples)
        gt_instances, gt_instances_ignore, img_metas = unpack_gt_instances(batch_data_samples)
        features, outputs = self._run_network(batch_inputs)
        proposal_cfg = self.train_cfg.get("rpn_proposal", self.test_cfg.rpn)
        proposals = self.rpn_head.predict_proposals(*outputs, img_metas, proposal_cfg)
        losses = self.rpn_head.loss_by_feat(*outputs, gt_instances, img_metas, gt_instances_ignore)
        return losses | self.roi_head.compute_losses(features, proposals, batch_data_samples)
