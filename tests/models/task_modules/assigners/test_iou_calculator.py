"""The calculator with the priors first. test_siou_assigner.py tests it in `MaxIoUAssigner`."""

import oracles
import samples
import torch
from mmdet.models.task_modules import ATSSAssigner
from mmengine.structures import InstanceData
from numpy.testing import assert_allclose

from mmsiou.models import ConstrainedSIoU


def test_priors_can_be_the_first_argument():
    gt_bboxes, anchors = torch.from_numpy(samples.generate_rboxes(0, 4)), samples.generate_anchors()
    expected = oracles.compute_scores(gt_bboxes, anchors, "siou", "soft").T
    assert_allclose(ConstrainedSIoU()(torch.from_numpy(anchors), gt_bboxes), expected, atol=1e-6)
    rbox_anchors = torch.from_numpy(samples.convert_to_rboxes(anchors, 1))
    actual = ConstrainedSIoU(candidates_first=True)(rbox_anchors, gt_bboxes)
    assert_allclose(actual, expected, atol=1e-5)


def test_upstream_atss_assigns_horizontal_ground_truth_as_with_iou():
    gt_bboxes = torch.from_numpy(samples.generate_hboxes(0, 5))
    gt_instances = InstanceData(bboxes=gt_bboxes, labels=torch.arange(5))
    pred_instances = InstanceData(priors=torch.from_numpy(samples.generate_hboxes(1, 200)))
    calculator_cfg = dict(type=ConstrainedSIoU, constraint=None, candidates_first=True)
    actual, expected = (
        ATSSAssigner(9, iou_calculator=cfg).assign(pred_instances, [150, 50], gt_instances).gt_inds
        for cfg in (calculator_cfg, dict(type="mmdet.BboxOverlaps2D"))
    )
    assert expected.any()
    assert torch.equal(actual, expected)
