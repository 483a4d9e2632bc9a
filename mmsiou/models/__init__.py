"""The model components that a config selects with `type="mmsiou.…"`, laid out as in MMDetection.

"Upstream" means the MMDetection class that a component extends. Shapes use these letters: B for
images, N for priors (anchors or proposals) per image, G for ground-truth boxes, K for sampled
priors per image, and M for the priors or detections of a whole batch. Coordinates are in pixels
and angles in radians. `box_dim` is 4 (horizontal), 5 (rotated) or 8 (quadrilateral).

`assigned_gt_inds` follows `AssignResult.gt_inds`: the 1-based index of a prior's ground-truth box
in its image, 0 for a negative, or −1 for an ignored prior.
"""

from mmengine.registry import MODELS, TASK_UTILS

from .data_preprocessors.data_preprocessor import DetDataPreprocessor
from .dense_heads.embedding_retina_head import EmbeddingRetinaHead
from .dense_heads.retina_head import RetinaHead
from .dense_heads.rpn_head import RPNHead
from .detectors.faster_rcnn import FasterRCNN
from .detectors.retinanet import RetinaNet
from .layers.nms import NMS, FeatureNMS, SoftNMS
from .losses.cross_entropy_loss import CrossEntropyLoss
from .losses.focal_loss import FocalLoss
from .losses.iou_loss import RotatedIoULoss, SIoULoss
from .losses.margin_loss import MarginLoss
from .losses.smooth_l1_loss import SmoothL1Loss
from .roi_heads.bbox_heads.convfc_bbox_head import Shared2FCBBoxHead
from .roi_heads.roi_extractors.single_level_roi_extractor import SingleRoIExtractor
from .roi_heads.standard_roi_head import StandardRoIHead
from .task_modules.assigners.atss_assigner import ConstrainedSIoUATSSAssigner
from .task_modules.assigners.iou_calculator import ConstrainedSIoU
from .task_modules.assigners.siou_assigner import ConstrainedSIoUAssigner

# After `custom_imports = dict(imports=['mmsiou.models'])`, these need no prefix in any scope.
TASK_UTILS.register_module(module=ConstrainedSIoU)
TASK_UTILS.register_module(module=ConstrainedSIoUAssigner)
MODELS.register_module(module=EmbeddingRetinaHead)
MODELS.register_module(module=MarginLoss)

__all__ = [
    "NMS",
    "ConstrainedSIoU",
    "ConstrainedSIoUATSSAssigner",
    "ConstrainedSIoUAssigner",
    "CrossEntropyLoss",
    "DetDataPreprocessor",
    "EmbeddingRetinaHead",
    "FasterRCNN",
    "FeatureNMS",
    "FocalLoss",
    "MarginLoss",
    "RPNHead",
    "RetinaHead",
    "RetinaNet",
    "RotatedIoULoss",
    "SIoULoss",
    "Shared2FCBBoxHead",
    "SingleRoIExtractor",
    "SmoothL1Loss",
    "SoftNMS",
    "StandardRoIHead",
]
