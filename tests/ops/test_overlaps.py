import doctest
import math

import numpy as np
import oracles
import pytest
import samples
import torch
from numpy.testing import assert_allclose

from mmsiou import ops
from mmsiou.errors import InputError
from mmsiou.ops import assignment, overlaps, suppression

EXAMPLE_GT = [[50, 50, 80, 20, math.pi / 4]]
EXAMPLE_PRIORS = [
    [20, 20, 80, 80],
    [15, 15, 60, 60],
    [28, 12, 88, 72],
    [12, 28, 72, 88],
    [70, 15, 85, 30],
]


def make_overlapping_priors(gt_bboxes, seed=0):
    """Return the enclosing hboxes of `gt_bboxes`, and three jittered copies of each."""
    hboxes = np.float32([oracles.make_polygon(bbox).bounds for bbox in gt_bboxes])
    sizes = np.tile(hboxes[:, 2:] - hboxes[:, :2], 2)
    jitter = np.random.default_rng(seed).uniform(-0.4, 0.4, (3, *hboxes.shape))
    return np.vstack([hboxes, *(hboxes + jitter * sizes)]).astype(np.float32)


def make_edge_cases():
    thin_boxes = np.float32(
        [[500, 500, 1000, 0.01, 0.7], [500, 500, 0.05, 900, 1e-4], [500, 500, 800, 0.5, 1.57]]
    )
    distant_boxes = samples.generate_rboxes(2, 4) + np.float32([20_000, 19_900, 0, 0, 0])
    boxes = {
        "rotated": samples.generate_rboxes(0, 4),
        "horizontal": samples.generate_hboxes(1, 3),
        "thin": thin_boxes,
        "distant": distant_boxes,
        "distant thin": thin_boxes + np.float32([19_500, 19_500, 0, 0, 0]),
        "convex": samples.generate_qboxes(3, 4),
        "concave": samples.generate_qboxes(4, 4, concave=True),
        "distant concave": samples.generate_qboxes(5, 2, concave=True) + 20_000,
    }
    cases = {
        name: (gt_bboxes, make_overlapping_priors(gt_bboxes)) for name, gt_bboxes in boxes.items()
    }
    grid = [
        [x, y, x + w, y + h]
        for x in (0, 10, 30)
        for y in (0, 10, 20)
        for w, h in ((10, 10), (20, 10))
    ]
    aligned = [[20, 15, 20, 10, 0], [20, 15, 10, 20, math.pi / 2], [20, 15, 20, 10, -math.pi]]
    cases["shared edges"] = np.float32(aligned), np.float32(grid)
    diamond_and_triangle = [[20, 0, 30, 10, 20, 20, 10, 10], [10, 10, 30, 10, 30, 20, 30, 20]]
    cases["shared vertices"] = np.float32(diamond_and_triangle), np.float32(grid)
    return cases


CASES = make_edge_cases()


@pytest.mark.parametrize(
    ("overlap", "constraint", "expected"),
    [
        ("iou", None, [0.72, 0.405, 0.619474, 0.619474, 0.045]),
        ("siou", None, [0.928301, 0.614119, 0.723969, 0.723969, 0]),
        ("siou", "hard", [0.928301, 0.614119, 0, 0, 0]),
        ("siou", "soft", [0.928301, 0.614119, 0.592598, 0.592598, 0]),
    ],
)
def test_worked_values(backend, tensor, overlap, constraint, expected):
    for gt_bbox in (EXAMPLE_GT, samples.convert_to_qboxes(EXAMPLE_GT)):
        scores = ops.siou(
            tensor(gt_bbox), tensor(EXAMPLE_PRIORS), constraint, overlap=overlap, backend=backend
        )
        assert_allclose(scores.cpu(), [expected], atol=1e-6)


@pytest.mark.parametrize("overlap", oracles.OVERLAPS)
@pytest.mark.parametrize("case", CASES)
def test_overlaps_match_shapely(backend, tensor, case, overlap):
    gt_bboxes, priors = CASES[case]
    scores = ops.siou(tensor(gt_bboxes), tensor(priors), overlap=overlap, backend=backend)
    expected = oracles.compute_scores(gt_bboxes, priors, overlap)
    assert expected.max() > 0
    assert_allclose(scores.cpu(), expected, atol=1e-6)


@pytest.mark.parametrize(("constraint", "lam"), [("soft", 1), ("soft", 0), ("hard", 0.7)])
@pytest.mark.parametrize("case", ["rotated", "horizontal", "distant", "convex"])
def test_penalties_match_shapely(backend, tensor, case, constraint, lam):
    gt_bboxes, priors = CASES[case]
    scores = ops.siou(tensor(gt_bboxes), tensor(priors), constraint, lam, backend=backend)
    assert_allclose(
        scores.cpu(), oracles.compute_scores(gt_bboxes, priors, "siou", constraint, lam), atol=1e-6
    )


def test_concave_gt_is_constrained_by_its_minimum_area_rectangle(backend, tensor):
    concave_qbox = np.float32([[0, 0, 52, 44, 100, 60, 45, 50]])
    priors = make_overlapping_priors(concave_qbox)
    scores = ops.siou(tensor(concave_qbox), tensor(priors), "soft", 0.5, backend=backend)
    assert_allclose(
        scores.cpu(), oracles.compute_scores(concave_qbox, priors, "siou", "soft", 0.5), atol=1e-6
    )


def test_center_at_lam_is_outside_in_every_angle_convention(backend, tensor):
    gt_bboxes = samples.convert_to_rboxes(np.float32([[0, 0, 98, 40]] * 4), [0, 1, -1, 2])
    boundary_and_inner_priors = [[73.3, 0, 93.3, 30], [73.25, 0, 93.25, 30]]
    priors = tensor(boundary_and_inner_priors, torch.float64)
    scores = ops.siou(tensor(gt_bboxes), priors, "hard", 0.7, backend=backend)
    assert (scores > 0).tolist() == [[False, True]] * 4


def test_axis_aligned_rboxes_score_as_hboxes(backend, tensor):
    gt_bboxes, priors = CASES["rotated"]
    axis_aligned_priors = samples.convert_to_rboxes(priors, [0, 1, -1, 2, -2])
    scores = ops.siou(tensor(gt_bboxes), tensor(axis_aligned_priors), "soft", backend=backend)
    assert_allclose(
        scores.cpu(), oracles.compute_scores(gt_bboxes, priors, "siou", "soft"), atol=1e-5
    )


@pytest.mark.parametrize("seed", range(5))
def test_siou_range_invariances_and_special_cases(seed):
    gt_bboxes = torch.from_numpy(samples.generate_rboxes(seed, 40)).double()
    priors = torch.from_numpy(samples.generate_hboxes(seed + 100, 300)).double()
    scores = ops.siou(gt_bboxes, priors, "soft")
    assert scores.min() == 0
    assert 0.1 < scores.max() <= 1

    scaled = ops.siou(gt_bboxes * gt_bboxes.new_tensor([1e-3] * 4 + [1]), priors * 1e-3, "soft")
    assert_allclose(scaled, scores, atol=1e-6)
    quarter_turned = gt_bboxes[:, [0, 1, 3, 2, 4]] + torch.tensor(
        [0, 0, 0, 0, math.pi / 2], dtype=float
    )
    assert_allclose(ops.siou(quarter_turned, priors, "soft"), scores, atol=1e-9)
    hboxes = torch.tensor([oracles.make_polygon(bbox).bounds for bbox in gt_bboxes], dtype=float)
    assert_allclose(ops.siou(gt_bboxes, hboxes).diagonal(), 1, atol=1e-9)
    axis_aligned = gt_bboxes * torch.tensor([1, 1, 1, 1, 0])
    assert_allclose(
        ops.siou(axis_aligned, priors), ops.siou(axis_aligned, priors, overlap="iou"), atol=1e-9
    )


@pytest.mark.parametrize("overlap", oracles.OVERLAPS)
def test_boxes_without_area_score_zero(backend, tensor, overlap):
    gt_bboxes = tensor([[10, 10, 0, 0, 0], [10, 10, 0, 8, 0]])
    priors = tensor([[10, 10, 10, 10], [0, 0, 20, 20], [10, 0, 10, 20]])
    assert not ops.siou(gt_bboxes, priors, "soft", overlap=overlap, backend=backend).any()


@pytest.mark.parametrize("case", ["rotated", "thin", "distant", "distant thin", "shared edges"])
def test_rotated_iou_matches_shapely(backend, tensor, case):
    a, priors = CASES[case]
    perturbed = a + np.float32([0.004, 0, 1, 0, 1e-5])
    b = np.vstack(
        [a, perturbed, a + np.float32([2, 1, 5, 9, 0.3]), samples.convert_to_rboxes(priors, [0, 1])]
    )
    expected = [
        [oracles.compute_iou(oracles.make_polygon(p), oracles.make_polygon(q)) for q in b]
        for p in a
    ]
    assert_allclose(
        ops.rotated_iou(tensor(a), tensor(b), backend=backend).cpu(), expected, atol=1e-6
    )
    assert_allclose(
        ops.rotated_iou(tensor(b), tensor(a), backend=backend).cpu().T, expected, atol=1e-6
    )


def test_rotated_iou_of_many_boxes(backend, tensor):
    a, b = samples.generate_rboxes(0, 3, sides=(30, 90)), samples.generate_rboxes(1, 700)
    expected = [
        [oracles.compute_iou(oracles.make_polygon(p), oracles.make_polygon(q)) for q in b]
        for p in a
    ]
    assert_allclose(
        ops.rotated_iou(tensor(a), tensor(b), backend=backend).cpu(), expected, atol=1e-6
    )


def test_envelope_iof_worked_values():
    diamond = torch.tensor([[10.0, 0, 20, 10, 10, 20, 0, 10]])  # its hbox is (0, 0, 20, 20)
    hboxes = torch.tensor([[0.0, 0, 10, 10], [10, -50, 70, 50], [30, 30, 40, 40]])
    assert_allclose(ops.envelope_iof(diamond, hboxes), [[0.25, 0.5, 0]])
    assert_allclose(ops.envelope_iof(hboxes, diamond), [[1], [200 / 6000], [0]], atol=1e-7)


def test_real_dota_labels_match_shapely(real_data):
    lines = (real_data / "dota/val/labelTxt/P0706.txt").read_text().splitlines()[2:60]
    gt_bboxes = np.float32([line.split()[:8] for line in lines])
    priors = make_overlapping_priors(gt_bboxes)
    scores = ops.siou(torch.from_numpy(gt_bboxes), torch.from_numpy(priors))
    assert_allclose(scores, oracles.compute_scores(gt_bboxes, priors), atol=1e-6)


def test_empty_inputs(backend, tensor):
    empty_boxes, gt_bbox, boxes = tensor([]), tensor(EXAMPLE_GT), tensor(EXAMPLE_PRIORS)
    assert ops.siou(empty_boxes, boxes, backend=backend).shape == (0, 5)
    assert ops.siou(gt_bbox, boxes[:0], backend=backend).shape == (1, 0)
    assert ops.rotated_iou(gt_bbox, empty_boxes, backend=backend).shape == (1, 0)


@pytest.mark.parametrize("dtype", [torch.int64, torch.float16, torch.bfloat16, torch.float64])
def test_autocast_and_input_types_do_not_change_the_geometry(backend, tensor, dtype):
    priors = tensor(EXAMPLE_PRIORS, dtype).T.contiguous().T
    with torch.autocast(priors.device.type, torch.bfloat16):
        scores = ops.siou(tensor(EXAMPLE_GT), priors, backend=backend)
    assert scores.dtype == torch.promote_types(dtype, torch.float32)
    assert_allclose(scores.cpu(), oracles.compute_scores(EXAMPLE_GT, EXAMPLE_PRIORS), atol=1e-6)


def test_gradients_match_finite_differences():
    gt_bboxes = torch.from_numpy(samples.generate_rboxes(0, 3, field=30, sides=(20, 50))).double()
    priors = torch.from_numpy(samples.generate_hboxes(1, 4, field=30)).double()
    gt_bboxes.requires_grad_(), priors.requires_grad_()
    assert torch.autograd.gradcheck(lambda *inputs: ops.siou(*inputs, "soft"), (gt_bboxes, priors))
    assert torch.autograd.gradcheck(lambda a: ops.rotated_iou(a[:1], a[1:]), gt_bboxes)


@pytest.mark.parametrize(
    ("gt_bboxes", "priors", "message"),
    [
        ([[1, 2, 3]], [[0, 0, 9, 9]], r"objects has shape \(1, 3\)\. Pass \(n, 5\)"),
        (EXAMPLE_GT, [0, 0, 9, 9], r"candidates has shape \(4,\)"),
        (
            [*EXAMPLE_GT, [1, math.nan, 3, 4, 0]],
            [[0, 0, 9, 9]],
            r"objects\[1\] = \(1, nan, .* not finite",
        ),
        ([[1, 2, 3, 4, math.inf]], [[0, 0, 9, 9]], r"objects\[0\] .* not finite"),
        ([[0] * 7 + [math.nan]], [], r"objects\[0\] .* not finite"),
        (
            EXAMPLE_GT,
            [[0, 0, 9, 9]] * 70 + [[0, 0, math.nan, 9]],
            r"candidates\[70\] .* not finite",
        ),
        ([[1, 2, -3, 4, 0]], [[0, 0, 9, 9]], r"objects\[0\] .* negative width or height"),
        (
            EXAMPLE_GT,
            [[50, 50, 9, 9]],
            r"candidates\[0\] .* negative width or height\. Pass boxes as \(x1, y1",
        ),
        (
            EXAMPLE_GT,
            [[5, 5, 9, 9, 0], [5, 5, 9, 9, 0.01]],
            r"candidates\[1\] .* rotated.*RBboxOverlaps2D",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NaN in Triton's interpreter
def test_invalid_boxes_raise_with_their_index(backend, tensor, gt_bboxes, priors, message):
    with pytest.raises(InputError, match=message):
        ops.siou(tensor(gt_bboxes), tensor(priors), backend=backend)
    with pytest.raises(InputError, match=message):
        labels = tensor([0] * len(gt_bboxes), torch.long)
        rules = ops.Rules(0.5, 0.4)
        ops.assign(tensor(gt_bboxes), labels, tensor(priors), ops.Metric(), rules, backend=backend)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_rotated_iou_reports_index_of_invalid_box(backend, tensor):
    invalid_boxes = tensor([*EXAMPLE_GT, [0, 0, 1, math.nan, 0]])
    with pytest.raises(InputError, match=r"b\[1\]"):
        ops.rotated_iou(tensor(EXAMPLE_GT), invalid_boxes, backend=backend)
    with pytest.raises(InputError, match=r"a\[1\]"):
        ops.rotated_iou(invalid_boxes, tensor(EXAMPLE_GT), backend=backend)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (dict(lam=-0.5), "lam=-0.5 .* >= 0"),
        (dict(lam=math.nan), "lam=nan"),
        (dict(lam="1"), "lam='1'"),
        (dict(overlap="scylla"), "overlap='scylla' .* 'siou', 'iou'"),
        (dict(constraint="none"), "constraint='none' .* 'hard', None"),
        (dict(backend="cuda"), "backend='cuda' .* 'triton'"),
    ],
)
def test_invalid_settings_raise(setting, message):
    with pytest.raises(InputError, match=message):
        ops.siou(torch.tensor(EXAMPLE_GT), torch.tensor(EXAMPLE_PRIORS), **setting)


@pytest.mark.parametrize("module", [overlaps, assignment, suppression])
def test_docstring_examples(module):
    result = doctest.testmod(module)
    assert result.attempted > 0
    assert result.failed == 0
