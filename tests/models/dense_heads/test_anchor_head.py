"""The anchor heads on their own, called as MMDetection's head tests call them."""

import pytest
import torch
from mmdet import models as upstream
from mmdet.registry import MODELS
from mmengine import ConfigDict, DefaultScope
from mmengine.structures import InstanceData

from mmsiou.errors import InputError

IMAGE_SIZE, STRIDES = 128, [8, 16, 32]
IMG_METAS = [dict(img_shape=(IMAGE_SIZE,) * 2, pad_shape=(IMAGE_SIZE,) * 2, scale_factor=(1, 1))]
PSEUDO_SAMPLER = dict(type="PseudoSampler")
RANDOM_SAMPLER = dict(type="RandomSampler", num=64, pos_fraction=0.5, add_gt_as_proposals=False)
UNBATCHED_SAMPLER = RANDOM_SAMPLER | dict(type="InstanceBalancedPosSampler")


def build_head(head_type, sampler=PSEUDO_SAMPLER):
    assigner = dict(type="MaxIoUAssigner", pos_iou_thr=0.7, neg_iou_thr=0.3, min_pos_iou=0.3)
    cfg = dict(
        type=head_type,
        num_classes=1,
        in_channels=1,
        feat_channels=4,
        anchor_generator=dict(type="AnchorGenerator", scales=[4], ratios=[1.0], strides=STRIDES),
        train_cfg=ConfigDict(assigner=assigner, sampler=sampler, allowed_border=0, pos_weight=-1),
        test_cfg=ConfigDict(score_thr=0.2, nms_pre=20, min_bbox_size=0),
    )
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope("mmdet"):
        return MODELS.build(cfg)


def make_feature_maps():
    return [torch.rand(1, 1, IMAGE_SIZE // stride, IMAGE_SIZE // stride) for stride in STRIDES]


@pytest.mark.parametrize("sampler", [PSEUDO_SAMPLER, RANDOM_SAMPLER, UNBATCHED_SAMPLER])
@pytest.mark.parametrize(
    ("head_type", "cls_name", "bbox_name"),
    [
        ("mmsiou.RetinaHead", "loss_cls", "loss_bbox"),
        ("mmsiou.RPNHead", "loss_rpn_cls", "loss_rpn_bbox"),
    ],
)
def test_each_loss_is_a_list_of_scalars(head_type, cls_name, bbox_name, sampler):
    head = build_head(head_type, sampler)
    outputs = head(make_feature_maps())

    empty_gt = InstanceData(bboxes=torch.empty(0, 4), labels=torch.LongTensor([]))
    losses = head.loss_by_feat(*outputs, [empty_gt], IMG_METAS)
    assert {name: type(loss) for name, loss in losses.items()} == {cls_name: list, bbox_name: list}
    assert sum(losses[cls_name]).item() > 0
    assert sum(losses[bbox_name]).item() == 0

    one_gt = InstanceData(bboxes=torch.Tensor([[23.7, 23.9, 90.6, 81.9]]), labels=torch.tensor([0]))
    losses = head.loss_by_feat(*outputs, [one_gt], IMG_METAS)
    assert sum(losses[cls_name]).item() > 0
    assert sum(losses[bbox_name]).item() > 0


@torch.no_grad()
def test_score_factors_scale_the_scores_as_upstream():
    head = build_head("mmsiou.RetinaHead")
    cls_scores, bbox_preds = head(make_feature_maps())
    cls_scores = [torch.randn_like(cls_score) for cls_score in cls_scores]
    score_factors = [torch.randn_like(cls_score) for cls_score in cls_scores]
    arguments = cls_scores, bbox_preds, score_factors, IMG_METAS
    (actual,) = head.predict_by_feat(*arguments, with_nms=False)
    (expected,) = upstream.RetinaHead.predict_by_feat(head, *arguments, with_nms=False)
    assert len(expected) > 20
    torch.testing.assert_close(actual.scores, expected.scores)
    torch.testing.assert_close(actual.bboxes, expected.bboxes)


def test_the_rpn_rejects_with_nms_false():
    head = build_head("mmsiou.RPNHead")
    with pytest.raises(InputError, match="with_nms=False"):
        head.predict_by_feat(*head(make_feature_maps()), batch_img_metas=IMG_METAS, with_nms=False)
