import numpy as np
import oracles
import pytest
import samples
import torch

from mmsiou.errors import InputError
from mmsiou.models import RotatedIoULoss, SIoULoss


def test_the_siou_loss_has_the_worked_values_and_is_0_at_the_horizontal_box():
    gt_bboxes, half_size = torch.tensor([[50, 50, 80, 20, torch.pi / 4]] * 3), 50 / 2**0.5
    gt_hbox = [50 - half_size] * 2 + [50 + half_size] * 2
    predictions = torch.tensor([[20, 20, 80, 80], [28, 12, 88, 72], gt_hbox])
    losses = SIoULoss(reduction="none")(predictions, gt_bboxes)
    assert losses.tolist() == pytest.approx([1 - 0.928301, 1 - 0.592598, 0], abs=1e-5)


def test_the_rotated_iou_loss_equals_shapely_and_skips_pairs_with_zero_weight():
    predictions, gt_bboxes = (samples.generate_rboxes(seed, 30, 30, (10, 40)) for seed in (0, 1))
    expected_losses = [
        1 - oracles.compute_iou(oracles.make_polygon(prediction), oracles.make_polygon(gt_bbox))
        for prediction, gt_bbox in zip(predictions, gt_bboxes, strict=True)
    ]
    weights = torch.ones(30, 5)
    predictions[0], weights[0] = np.nan, 0
    loss = RotatedIoULoss(loss_weight=2)(
        torch.tensor(predictions), torch.tensor(gt_bboxes), weights, avg_factor=10
    )
    assert loss.item() == pytest.approx(sum(expected_losses[1:]) / 5, abs=1e-5)


@pytest.mark.parametrize(
    ("loss_module", "predictions", "gt_bboxes"),
    [
        (
            SIoULoss(),
            samples.generate_hboxes(0, 12, 60),
            samples.generate_rboxes(1, 12, 60, (10, 70)),
        ),
        (
            SIoULoss(None),
            samples.generate_hboxes(2, 12, 90, (40, 90)),
            samples.generate_qboxes(3, 12),
        ),
        (
            RotatedIoULoss(),
            samples.generate_rboxes(4, 12, 20, (10, 40)),
            samples.generate_rboxes(5, 12, 20),
        ),
    ],
)
def test_gradients_pass_gradcheck(loss_module, predictions, gt_bboxes):
    predictions = torch.tensor(predictions).double().requires_grad_()
    gt_bboxes = torch.tensor(gt_bboxes).double()
    assert torch.autograd.gradcheck(lambda bboxes: loss_module(bboxes, gt_bboxes), predictions)
    assert torch.autograd.grad(loss_module(predictions, gt_bboxes), predictions)[0].any()


def test_a_disjoint_prediction_converges_to_its_ground_truth():
    gt_bboxes = torch.tensor([[50, 50, 80, 20, 0.6]])
    predictions = torch.tensor([[150.0, 0, 190, 30]], requires_grad=True)
    optimizer = torch.optim.Adam([predictions], 1)
    for _ in range(250):
        optimizer.zero_grad()
        loss = SIoULoss()(predictions, gt_bboxes)
        loss.backward()
        optimizer.step()
    assert loss < 0.05


@pytest.mark.parametrize(
    ("loss_module", "box_dim", "message"),
    [
        (SIoULoss(), 5, r"pred has shape \(1, 5\).*use mmsiou\.RotatedIoULoss"),
        (RotatedIoULoss(), 4, r"pred has shape \(1, 4\).*use mmsiou\.SIoULoss"),
    ],
)
def test_the_error_for_the_wrong_box_type_names_the_other_loss(loss_module, box_dim, message):
    with pytest.raises(InputError, match=message):
        loss_module(torch.ones(1, box_dim), torch.ones(1, 5))
