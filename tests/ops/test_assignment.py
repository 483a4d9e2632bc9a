import math

import numpy as np
import oracles
import pytest
import samples
import torch
from numpy.testing import assert_allclose, assert_array_equal

from mmsiou import ops
from mmsiou.errors import InputError
from mmsiou.ops import Metric, Rules

RETINANET_RULES = Rules(0.5, 0.4)
ANCHORS = samples.generate_anchors()
TINY_GT = [[40, 41, 3, 2, 0.3]]  # contains no anchor center, so all its scores are 0


@pytest.fixture
def assign(backend, tensor):
    def run_assign(
        gt_bboxes, priors=ANCHORS, metric=None, rules=RETINANET_RULES, gt_bboxes_ignore=None
    ):
        labels = tensor(np.arange(len(gt_bboxes)) + 10, torch.long)
        gt_bboxes_ignore = None if gt_bboxes_ignore is None else tensor(gt_bboxes_ignore)
        arguments = (
            tensor(gt_bboxes),
            labels,
            tensor(priors),
            metric or Metric(),
            rules,
            gt_bboxes_ignore,
        )
        gt_inds, scores, assigned_labels = (
            x.cpu().numpy() for x in ops.assign(*arguments, backend=backend)
        )
        assert_array_equal(assigned_labels, np.where(gt_inds > 0, gt_inds + 9, -1))
        return gt_inds, scores

    return run_assign


@pytest.mark.parametrize(
    ("metric", "rules"),
    [
        (Metric(), RETINANET_RULES),
        (Metric(lam=0.3), Rules(0.5, 0.4, gt_max_assign_all=False)),
        (Metric("siou", "hard", 0.7), Rules(0.7, 0.3, min_pos_iou=0.3)),
        (Metric("siou", None), Rules(0.5, 0.5, match_low_quality=False)),
        (Metric("iou", "soft", 0.6), Rules(0.5, [0.1, 0.3])),
        (Metric("giou", None), Rules(0, 0)),
        (Metric("diou", "hard"), Rules(0.5, 0.4, ignore_iof_thr=0.3)),
        (Metric("ciou", "soft"), Rules(0.5, 0.4, ignore_iof_thr=0.5, ignore_wrt_candidates=False)),
        (Metric("skew", "soft", 50), Rules(0.3, 0.2, ignore_iof_thr=0.1)),
    ],
)
def test_assignment_matches_dense_oracle(assign, backend, metric, rules):
    for seed in range(1 if backend == "triton" else 4):  # the interpreter is slow
        gt_bboxes = np.vstack([samples.generate_rboxes(seed, 5), np.float32(TINY_GT)])
        gt_bboxes = np.vstack([gt_bboxes, gt_bboxes[:1]])
        if seed % 2:
            gt_bboxes = samples.convert_to_qboxes(gt_bboxes)
        gt_bboxes_ignore = samples.generate_rboxes(seed + 50, 2, sides=(25, 50))
        gt_inds, scores = assign(gt_bboxes, ANCHORS, metric, rules, gt_bboxes_ignore)
        expected_gt_inds, expected_scores = oracles.assign(
            gt_bboxes, ANCHORS, metric, rules, gt_bboxes_ignore
        )
        assert_array_equal(gt_inds, expected_gt_inds)
        assert_allclose(scores, expected_scores, atol=1e-6)


@pytest.mark.parametrize("count", [1, 33, 130])
def test_unordered_axis_aligned_priors_match_oracle(assign, count):
    gt_bboxes, priors = samples.generate_qboxes(count, 3), samples.generate_hboxes(count, count)
    gt_inds, _ = assign(gt_bboxes, samples.convert_to_rboxes(priors, [0, 1, -1]))
    assert_array_equal(gt_inds, oracles.assign(gt_bboxes, priors, Metric(), RETINANET_RULES)[0])


@pytest.mark.parametrize("metric", [Metric(lam=0.3), Metric("iou", "hard"), Metric("siou", None)])
def test_prior_index_matches_dense_backend_on_large_pyramid(metric):
    anchors = torch.from_numpy(samples.generate_anchors(512, (8, 16, 32, 64)))
    gt_bboxes = torch.from_numpy(samples.generate_rboxes(0, 150, field=512, sides=(2, 400)))
    arguments = gt_bboxes, torch.arange(150), anchors, metric, RETINANET_RULES
    for actual, expected in zip(
        ops.assign(*arguments), ops.assign(*arguments, backend="torch"), strict=True
    ):
        assert_allclose(actual, expected, atol=1e-7)


def test_partition_with_more_blocks_than_one_bounds_test(assign, backend, monkeypatch):
    if backend == "triton":
        monkeypatch.setattr("mmsiou.ops.backends.triton_kernels.TARGET_PROGRAM_COUNT", 4)
    anchors = samples.generate_anchors(320, (8,))
    gt_bboxes = np.float32([[300, 305, 20, 9, 1], [10, 290, 3, 2, 0]])
    assert_array_equal(
        assign(gt_bboxes, anchors)[0],
        oracles.assign(gt_bboxes, anchors, Metric(), RETINANET_RULES)[0],
    )


def test_gt_with_zero_scores_gets_one_fallback_match(assign):
    gt_inds, scores = assign(TINY_GT)
    assert not scores.any()
    assert np.bincount(gt_inds).tolist() == [len(ANCHORS) - 1, 1]


@pytest.mark.parametrize(
    ("gt_bboxes", "rules"),
    [
        ([[900, 900, 30, 10, 0.3]], RETINANET_RULES),
        ([[40, 41, 30, 0, 0.3]], RETINANET_RULES),
        (TINY_GT, Rules(0.5, 0.4, min_pos_iou=0.01)),
        (TINY_GT, Rules(0.5, 0.4, match_low_quality=False)),
    ],
    ids=["disjoint", "no area", "min_pos_iou", "no low-quality matching"],
)
def test_gt_with_zero_scores_stays_unmatched(assign, gt_bboxes, rules):
    assert not assign(gt_bboxes, rules=rules)[0].any()


def test_prior_that_intersects_only_the_hbox_is_no_fallback_match(assign):
    priors = [[70.3, 15.1, 85.7, 30.9], [15.3, 70.1, 30.7, 85.9]]
    assert not assign([[50, 50, 80, 20, math.pi / 4]], priors)[0].any()


def test_low_quality_match_treats_scores_within_tolerance_as_ties(assign):
    priors = [[0, 0, 20, 20.001], [0, 0, 20, 20], [0, 0, 20, 20.1]]
    square = [[10, 10, 4, 4, 0]]
    assert assign(square, priors)[0].tolist() == [1, 1, 0]
    first_tie_rules = Rules(0.5, 0.4, gt_max_assign_all=False)
    assert assign(square, priors, rules=first_tie_rules)[0].tolist() == [1, 0, 0]


def test_score_equal_to_threshold_counts_as_above(assign):
    priors = [[0, 0, 10, 7], [0, 0, 10, 3], [0, 0, 10, 2]]
    rules = Rules(0.7, 0.3, match_low_quality=False)
    assert assign([[5, 5, 10, 10, 0]], priors, rules=rules)[0].tolist() == [1, -1, 0]


def test_empty_gt_bboxes_or_priors(assign):
    rules = Rules(0.5, (0.1, 0.4), ignore_iof_thr=0.1)
    gt_inds, scores = assign(np.zeros((0, 5)), rules=rules, gt_bboxes_ignore=[[0, 0, 99, 99]])
    assert len(gt_inds) == len(ANCHORS)
    assert not gt_inds.any()
    assert not scores.any()
    assert assign(TINY_GT, np.zeros((0, 4)))[0].shape == (0,)


@pytest.mark.parametrize("threshold", ["0.4", (0.4,), (0.4, 0.1), -1, None])
def test_invalid_neg_iou_thr_raises(threshold):
    with pytest.raises(InputError, match="neg_iou_thr="):
        Rules(0.5, threshold)


@pytest.mark.parametrize("gt_count", [0, 12])
def test_excluded_priors_do_not_affect_other_priors(backend, tensor, gt_count):
    gt_bboxes, anchors = tensor(samples.generate_rboxes(0, gt_count)), tensor(ANCHORS)
    labels = tensor(range(gt_count), torch.long)
    excluded = tensor(torch.arange(len(anchors)) % 3 == 0, torch.bool)
    settings = Metric(), RETINANET_RULES
    actual = ops.assign(
        gt_bboxes, labels, anchors, *settings, excluded=excluded, wait=False, backend=backend
    )
    expected = ops.assign(gt_bboxes, labels, anchors[~excluded], *settings)
    assert (actual.gt_inds[excluded] == -1).all()
    assert torch.equal(actual.gt_inds[~excluded], expected.gt_inds)


def test_label_count_mismatch_raises():
    with pytest.raises(InputError, match=r"labels has shape \(2,\)"):
        ops.assign(
            torch.tensor(TINY_GT), torch.arange(2), torch.ones(1, 4), Metric(), RETINANET_RULES
        )
