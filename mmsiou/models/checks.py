"""Checks that the components of a model are compatible with each other."""

from mmdet.models import BaseRoIHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from torch.nn import Module

from ..errors import InputError
from .dense_heads.retina_head import RetinaHead
from .dense_heads.rpn_head import RPNHead
from .layers.nms import build_post_processor, check_embeddings
from .losses.iou_loss import OverlapLoss
from .roi_heads.bbox_heads.convfc_bbox_head import Shared2FCBBoxHead


def check_post_processors(model: Module) -> None:
    """Raise `InputError` if a head's `test_cfg.nms` selects a post-processor that it cannot run.

    Upstream heads pass that setting to mmcv, which supports only its built-in NMS types.
    """
    for module in model.modules():
        if not isinstance(module, BaseDenseHead | BaseRoIHead):
            continue
        head, test_cfg = getattr(module, "bbox_head", module), getattr(module, "test_cfg", None)
        post_processor = build_post_processor(test_cfg)
        check_embeddings(head, test_cfg)
        if post_processor and not isinstance(head, RetinaHead | RPNHead | Shared2FCBBoxHead):
            raise InputError(
                f"{type(head).__name__} cannot run mmsiou.{type(post_processor).__name__}. Use the "
                "head mmsiou.RetinaHead, mmsiou.RPNHead or mmsiou.Shared2FCBBoxHead, or set "
                "nms.type to 'nms_rotated' ('nms' for horizontal boxes)."
            )


def check_box_losses(model: Module) -> None:
    """Raise `InputError` if a head would pass encoded deltas to a loss that compares boxes."""
    for head in model.modules():
        loss = getattr(head, "loss_bbox", None)
        if isinstance(loss, OverlapLoss) and not getattr(head, "reg_decoded_bbox", True):
            raise InputError(
                f"{type(loss).__name__} compares boxes, but {type(head).__name__} has "
                "reg_decoded_bbox=False and would pass it deltas. Set reg_decoded_bbox=True on "
                "the head."
            )
