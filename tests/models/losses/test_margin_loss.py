import itertools
import math

import pytest
import torch

from mmsiou.models import MarginLoss


def compute_reference_loss(embeddings, gt_inds):
    """Return the loss for α = 0.2 and β = 1, with a Python loop over the pairs."""
    losses = []
    for first, second in itertools.combinations(range(len(gt_inds)), 2):
        distance = math.dist(embeddings[first], embeddings[second])
        is_same_gt = gt_inds[first] == gt_inds[second]
        losses.append(max(0, distance - 0.8 if is_same_gt else 1.2 - distance))
    return sum(losses) / len(losses)


@pytest.mark.parametrize("anchor_count", [2, 9, 60])
def test_the_loss_equals_the_reference_loop(anchor_count):
    torch.manual_seed(anchor_count)
    embeddings = torch.nn.functional.normalize(torch.randn(anchor_count, 3))
    gt_inds = torch.randint(3, (anchor_count,))
    expected = compute_reference_loss(embeddings.tolist(), gt_inds.tolist())
    assert MarginLoss()(embeddings, gt_inds).item() == pytest.approx(expected, abs=1e-5)


def test_max_anchors_limits_the_anchors_that_get_a_gradient():
    embeddings = torch.eye(30, requires_grad=True)  # every pair has the distance √2
    loss = MarginLoss(max_anchors=4)(embeddings, torch.zeros(30))
    loss.backward()
    assert loss.item() == pytest.approx(2**0.5 - 0.8)
    assert embeddings.grad.any(1).sum() == 4


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("gt_inds", "expected"), [([], 0), ([0], 0), ([0] * 40, 0), (range(40), 1.2)]
)
def test_no_pairs_or_identical_embeddings_stay_finite_under_autocast(dtype, gt_inds, expected):
    embeddings = torch.full((len(gt_inds), 4), 0.5, dtype=dtype, requires_grad=True)
    with torch.autocast("cpu", dtype):
        loss = MarginLoss()(embeddings, torch.tensor(gt_inds))
    loss.backward()
    assert loss.item() == pytest.approx(expected)
    assert embeddings.grad.isfinite().all()
