import oracles
import pytest
import samples
import torch

from mmsiou.ops import Metric, backends
from mmsiou.ops.aligned import compute_aligned_overlaps

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CASES = {
    "rotated IoU": (samples.generate_rboxes(0, 150, 20), samples.generate_rboxes(1, 150, 20), None),
    "SIoU": (samples.generate_hboxes(2, 150, 40), samples.generate_rboxes(3, 150, 40), Metric()),
    "SIoU of quadrilaterals": (
        samples.generate_hboxes(4, 150, 90, (40, 90)),
        samples.generate_qboxes(5, 150),
        Metric("siou", None),
    ),
}


def compute_overlaps_and_gradient(case, device):
    predictions, targets, metric = CASES[case]
    predictions = torch.tensor(predictions, device=device)
    indices = torch.arange(150, device=device)
    mask = (indices % 3 > 0) & (indices // 64 != 1)  # one block has no selected pair
    predictions[~mask] = torch.nan
    overlaps = compute_aligned_overlaps(
        predictions.requires_grad_(), torch.tensor(targets, device=device), mask, metric
    )
    (gradient,) = torch.autograd.grad(overlaps, predictions, indices / 150)
    return overlaps.cpu(), gradient.cpu(), mask.cpu()


@pytest.mark.parametrize("case", CASES)
def test_triton_kernel_matches_autograd(case, monkeypatch):
    expected = compute_overlaps_and_gradient(case, "cpu")
    monkeypatch.setattr(backends, "get_default_name", lambda _: "triton")
    assert backends.passes_self_test("compute_aligned_overlaps", torch.device(DEVICE))
    torch.testing.assert_close(
        compute_overlaps_and_gradient(case, DEVICE), expected, atol=1e-6, rtol=1e-5
    )
    assert expected[1].any(1).sum() > 20


def test_rotated_ious_match_shapely_and_are_zero_outside_mask():
    overlaps, _, mask = compute_overlaps_and_gradient("rotated IoU", DEVICE)
    pairs = zip(*CASES["rotated IoU"][:2], strict=True)
    expected = torch.tensor(
        [oracles.compute_iou(*map(oracles.make_polygon, pair)) for pair in pairs]
    )
    torch.testing.assert_close(overlaps, expected * mask, atol=1e-6, rtol=0)
