"""The single-stage detector."""

from typing import Any

from mmdet import models as upstream
from mmdet.models.utils import unpack_gt_instances
from torch import Tensor

from ...registry import MODELS
from ..dense_heads.anchor_head import BatchedAnchorHead
from .fast_detector import FastDetector


@MODELS.register_module()
class RetinaNet(FastDetector, upstream.RetinaNet):
    """Upstream's `RetinaNet`, with the acceleration and the extra arguments of `FastDetector`."""

    @property
    def dense_head(self) -> Any:
        """The `bbox_head`."""
        return self.bbox_head

    def _has_supported_heads(self) -> bool:
        return isinstance(self.bbox_head, BatchedAnchorHead)

    def loss(self, batch_inputs: Tensor, batch_data_samples: list) -> dict:
        """Return the losses of a (B, C, H, W) batch. See `SingleStageDetector.loss`."""
        if not self.is_fast:
            return super().loss(batch_inputs, batch_data_samples)
        gt_instances, gt_instances_ignore, img_metas = unpack_gt_instances(batch_data_samples)
        _, outputs = self._run_network(batch_inputs)
        return self.bbox_head.loss_by_feat(*outputs, gt_instances, img_metas, gt_instances_ignore)
