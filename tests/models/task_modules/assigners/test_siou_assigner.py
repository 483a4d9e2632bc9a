"""`ConstrainedSIoUAssigner`, and `MaxIoUAssigner` with the `ConstrainedSIoU` calculator."""

import inspect
import subprocess
import sys

import mmdet.registry
import mmrotate.registry
import numpy as np
import oracles
import pytest
import samples
import torch
from mmdet.models.task_modules import MaxIoUAssigner
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.structures import InstanceData
from mmrotate.models import FakeRBboxOverlaps2D, RBbox2HBboxOverlaps2D
from mmrotate.structures import QuadriBoxes, RotatedBoxes
from numpy.testing import assert_allclose, assert_array_equal

from mmsiou import ops
from mmsiou.errors import InputError
from mmsiou.models import ConstrainedSIoU, ConstrainedSIoUAssigner

ANCHORS = samples.generate_anchors()
TINY_BOX, DISJOINT_BOX = [40, 41, 3, 2, 0.3], [900, 900, 30, 10, 0.3]
THRESHOLDS = dict(pos_iou_thr=0.5, neg_iou_thr=0.4)


def make_boxes(values):
    tensor = torch.as_tensor(np.float32(values))
    return {4: HorizontalBoxes, 5: RotatedBoxes, 8: QuadriBoxes}[tensor.shape[1]](tensor)


def run_assigner(assigner, gt_bboxes, priors=ANCHORS, gt_bboxes_ignore=None):
    return assigner.assign(
        InstanceData(priors=make_boxes(priors)),
        InstanceData(bboxes=make_boxes(gt_bboxes), labels=torch.arange(len(gt_bboxes))),
        None if gt_bboxes_ignore is None else InstanceData(bboxes=make_boxes(gt_bboxes_ignore)),
    )


@pytest.fixture(params=["assigner", "calculator"])
def build_assigner(request):
    """A factory for either implementation of constrained-SIoU assignment."""

    def build_assigner(metric=None, **rules):
        rules, metric = THRESHOLDS | rules, metric or {}
        if request.param == "assigner":
            return ConstrainedSIoUAssigner(**rules, **metric)
        return MaxIoUAssigner(**rules, iou_calculator=dict(type=ConstrainedSIoU, **metric))

    return build_assigner


@pytest.mark.parametrize("metric", [dict(), dict(lam=0.3), dict(overlap="iou", constraint="hard")])
@pytest.mark.parametrize("rules", [dict(), dict(gt_max_assign_all=False), dict(min_pos_iou=0.3)])
@pytest.mark.parametrize("seed", range(3))
def test_the_assignment_equals_the_oracle(build_assigner, metric, rules, seed):
    gt_bboxes = np.vstack([samples.generate_rboxes(seed, 6), np.float32([TINY_BOX, DISJOINT_BOX])])
    gt_bboxes = samples.convert_to_qboxes(gt_bboxes) if seed == 2 else gt_bboxes
    result = run_assigner(build_assigner(metric, **rules), gt_bboxes)
    expected_gt_inds, expected_overlaps = oracles.assign(
        gt_bboxes, ANCHORS, ops.Metric(**metric), ops.Rules(**THRESHOLDS, **rules)
    )
    assert result.num_gts == len(gt_bboxes)
    assert type(result.max_overlaps) is torch.Tensor
    assert type(result.gt_inds) is torch.Tensor
    assert_array_equal(result.gt_inds, expected_gt_inds)
    assert_array_equal(result.labels, np.maximum(expected_gt_inds - 1, -1))
    assert_allclose(result.max_overlaps, expected_overlaps, atol=2e-5)


@pytest.mark.parametrize(("gt_bbox", "positive_count"), [(TINY_BOX, 1), (DISJOINT_BOX, 0)])
def test_zero_overlaps_give_at_most_one_low_quality_match(build_assigner, gt_bbox, positive_count):
    gt_inds = run_assigner(build_assigner(), [gt_bbox]).gt_inds
    assert (gt_inds > 0).sum() == positive_count
    assert (gt_inds == 0).sum() == len(ANCHORS) - positive_count


def test_ground_truth_inside_an_ignore_region_has_no_low_quality_match(build_assigner):
    gt_bboxes = [[48, 48, 20, 10, 0.2]]
    assigner = build_assigner(ignore_iof_thr=0.01, ignore_wrt_candidates=False)
    gt_inds = run_assigner(assigner, gt_bboxes, gt_bboxes_ignore=gt_bboxes).gt_inds
    assert set(gt_inds.tolist()) == {-1, 0}


@pytest.mark.parametrize(
    "rules",
    [
        dict(),
        dict(pos_iou_thr=0.7, neg_iou_thr=(0.1, 0.3), min_pos_iou=0.3),
        dict(match_low_quality=False, gpu_assign_thr=2),
        dict(ignore_iof_thr=0.3),
        dict(ignore_iof_thr=0.4, ignore_wrt_candidates=False, min_pos_iou=0.01),
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_unconstrained_iou_equals_the_upstream_assigner(build_assigner, rules, seed):
    priors = samples.generate_hboxes(
        seed + 10, 3000
    )  # unlike anchors, random boxes have no near ties
    gt_bboxes = samples.generate_rboxes(seed, 30, sides=(10, 70))
    gt_bboxes_ignore = samples.generate_rboxes(seed + 20, 3)
    calculator_class = RBbox2HBboxOverlaps2D
    if "ignore_iof_thr" in rules:  # only this calculator accepts its arguments in either order
        calculator_class, priors = FakeRBboxOverlaps2D, samples.convert_to_rboxes(priors, 0)
    assigners = (
        build_assigner(dict(overlap="iou", constraint=None), **rules),
        MaxIoUAssigner(**THRESHOLDS | rules, iou_calculator=dict(type=calculator_class)),
    )
    actual, expected = (
        run_assigner(assigner, gt_bboxes, priors, gt_bboxes_ignore) for assigner in assigners
    )
    assert_array_equal(actual.gt_inds, expected.gt_inds)
    assert_array_equal(actual.labels, expected.labels)
    assert_allclose(actual.max_overlaps, expected.max_overlaps, atol=2e-5)


@pytest.mark.parametrize("convention", ["oc", "le90", "le135"])
def test_the_angle_convention_does_not_change_the_assignment(build_assigner, convention):
    axis_aligned_bboxes = samples.convert_to_rboxes(
        np.float32([[16, 24, 48, 40], [64, 64, 80, 112]]), 0
    )
    gt_bboxes = np.vstack([samples.generate_rboxes(0, 8), axis_aligned_bboxes])
    inputs = gt_bboxes, samples.convert_to_rboxes(ANCHORS, 0)
    converted_inputs = [make_boxes(bboxes).regularize_boxes(convention) for bboxes in inputs]
    assigner = build_assigner(dict(constraint="hard"))
    expected = run_assigner(assigner, *inputs).gt_inds
    assert_array_equal(run_assigner(assigner, *converted_inputs).gt_inds, expected)


def test_rotated_priors_are_rejected(build_assigner):
    with pytest.raises(InputError, match=r"is rotated.*RBboxOverlaps2D"):
        run_assigner(
            build_assigner(),
            samples.convert_to_rboxes(ANCHORS[:2], 0),
            samples.generate_rboxes(0, 5),
        )


def test_all_priors_are_negative_without_ground_truth(build_assigner):
    result = run_assigner(build_assigner(), np.zeros((0, 5)))
    assert result.num_gts == 0
    assert result.gt_inds.tolist() == [0] * len(ANCHORS)
    assert result.labels.tolist() == [-1] * len(ANCHORS)


def test_inputs_are_not_modified(build_assigner):
    gt_bboxes, priors = samples.generate_rboxes(0, 5), samples.convert_to_rboxes(ANCHORS, 1)
    gt_instances = InstanceData(bboxes=torch.tensor(gt_bboxes), labels=torch.arange(5))
    pred_instances = InstanceData(priors=torch.tensor(priors))
    build_assigner().assign(pred_instances, gt_instances)
    assert_array_equal(gt_instances.bboxes, gt_bboxes)
    assert_array_equal(pred_instances.priors, priors)


def test_the_signature_starts_with_the_upstream_parameters():
    expected = list(inspect.signature(MaxIoUAssigner).parameters)
    assert list(inspect.signature(ConstrainedSIoUAssigner).parameters)[: len(expected)] == expected


@pytest.mark.parametrize("neg_iou_thr", [1, [0, 1]])
def test_an_integer_or_list_threshold_gives_negatives(neg_iou_thr):
    assigner = ConstrainedSIoUAssigner(1, neg_iou_thr, match_low_quality=False)
    assert run_assigner(assigner, [TINY_BOX]).gt_inds.tolist() == [0] * len(ANCHORS)


def test_thresholds_can_change_during_training():
    assigner = ConstrainedSIoUAssigner(0.5, 0.4, match_low_quality=False)
    gt_bboxes = [[48, 48, 40, 30, 0.2]]
    assert (run_assigner(assigner, gt_bboxes).gt_inds > 0).any()
    assigner.pos_iou_thr = 0.99
    assert not (run_assigner(assigner, gt_bboxes).gt_inds > 0).any()


def test_only_an_inherited_siou_calculator_supplies_the_metric():
    upstream_cfg = dict(type="RBbox2HBboxOverlaps2D")
    siou_cfg = dict(type="mmsiou.ConstrainedSIoU", lam=0.3)
    assert ConstrainedSIoUAssigner(0.5, 0.4, iou_calculator=upstream_cfg).metric == ops.Metric()
    assert ConstrainedSIoUAssigner(0.5, 0.4, iou_calculator=siou_cfg).metric.lam == 0.3
    with pytest.raises(InputError, match=r"lam=0\.5.*lam=0\.3"):
        ConstrainedSIoUAssigner(0.5, 0.4, iou_calculator=siou_cfg, lam=0.5)


@pytest.mark.parametrize(("perm_repeat_gt_cfg", "expected"), [(None, {1}), ({}, {1, 2})])
def test_perm_repeat_gt_cfg_gives_priors_to_duplicate_ground_truth(perm_repeat_gt_cfg, expected):
    torch.manual_seed(0)
    gt_bboxes, priors = [[30, 30, 90, 90]] * 2, [[29, 29, 89, 89], [31, 31, 91, 91]] * 8
    priors = np.float32(priors) + np.random.default_rng(0).uniform(-2, 2, (16, 4))
    assigner = ConstrainedSIoUAssigner(
        0.5, 0.4, match_low_quality=False, perm_repeat_gt_cfg=perm_repeat_gt_cfg
    )
    assert set(run_assigner(assigner, gt_bboxes, priors).gt_inds.tolist()) == expected


@pytest.mark.parametrize("scope", ["mmrotate", "mmdet"])
@pytest.mark.usefixtures("compiled_ops")
def test_the_registry_builds_prefixed_types_without_an_import(scope):
    code = f"""
from mmengine.registry import init_default_scope
from {scope}.registry import TASK_UTILS
init_default_scope("{scope}")
rules, calculator = dict(pos_iou_thr=0.5, neg_iou_thr=0.4), dict(type="mmsiou.ConstrainedSIoU")
assigner = TASK_UTILS.build(dict(type="mmsiou.ConstrainedSIoUAssigner", lam=0.3, **rules))
upstream = TASK_UTILS.build(dict(type="mmdet.MaxIoUAssigner", iou_calculator=calculator, **rules))
print(assigner.metric.lam, upstream.iou_calculator.metric.lam)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("0.3 1.0\n")


@pytest.mark.parametrize("registry", [mmdet.registry.TASK_UTILS, mmrotate.registry.TASK_UTILS])
def test_the_scope_prefix_is_optional_after_importing_the_plugin(registry):
    assigner = registry.build(dict(type="ConstrainedSIoUAssigner", **THRESHOLDS))
    assert isinstance(assigner, ConstrainedSIoUAssigner)
