import numpy as np
import oracles
import pytest
import samples
import torch

from mmsiou import ops
from mmsiou.errors import InputError
from mmsiou.ops.backends import torch_kernels
from mmsiou.ops.suppression import padded_nms


@pytest.mark.parametrize("make_boxes", [samples.generate_rboxes, samples.generate_hboxes])
@pytest.mark.parametrize(
    ("seed", "box_count", "threshold", "class_count"),
    [(0, 1, 0.5, 1), (1, 64, 0, 1), (2, 150, 0.1, 3), (3, 270, 0.4, 1), (4, 65, 1, 2)],
)
def test_nms_matches_oracle(
    backend, tensor, monkeypatch, make_boxes, seed, box_count, threshold, class_count
):
    if backend == "triton":
        monkeypatch.setattr("mmsiou.ops.backends.triton_kernels.NMS_BAND_SIZE", 2)
    monkeypatch.setattr(torch_kernels, "PAIR_BATCH_SIZE", 5000)
    rng = np.random.default_rng(seed)
    boxes, labels = (
        make_boxes(seed, box_count),
        rng.integers(0, class_count, box_count) * 70_000 - 1,
    )
    scores = rng.integers(0, 30, box_count) / 32  # with many ties
    keep_indices = ops.nms(
        tensor(boxes), tensor(scores), threshold, tensor(labels, torch.long), backend=backend
    )
    assert keep_indices.dtype == torch.long
    assert keep_indices.tolist() == oracles.nms(boxes, scores, threshold, labels)


@pytest.mark.parametrize("box_dim", [4, 5])
def test_backends_agree_on_many_boxes_of_mixed_sizes(backend, tensor, box_dim):
    box_count = 2200 if backend == "triton" and not torch.cuda.is_available() else 9000
    make_boxes = samples.generate_rboxes if box_dim == 5 else samples.generate_hboxes
    boxes = make_boxes(0, box_count, field=6000, sides=(2, 200))
    boxes[::500] = make_boxes(1, len(boxes[::500]), field=6000, sides=(2000, 5000))
    scores = np.random.default_rng(0).random(box_count)
    reference_backend = "torch" if backend == "numba" else "numba"
    expected = ops.nms(
        torch.tensor(boxes), torch.tensor(scores).float(), 0.05, backend=reference_backend
    )
    assert len(expected) < 0.99 * box_count
    assert (
        ops.nms(tensor(boxes), tensor(scores), 0.05, backend=backend).tolist() == expected.tolist()
    )


@pytest.mark.parametrize("angle", [0, 0.3, np.pi / 2, 2.5])
def test_iou_threshold_is_strict_at_any_angle(backend, tensor, angle):
    boxes = tensor([[900, 70, 40, 10, angle], [900, 70, 20, 10, angle]], torch.float64)
    assert ops.nms(boxes, tensor([1, 0]), 0.5, backend=backend).tolist() == [0, 1]
    assert ops.nms(boxes, tensor([1, 0]), 0.4999, backend=backend).tolist() == [0]


def test_suppressed_box_is_not_a_suppressor(backend, tensor):
    boxes = [[6 * i, 0, 6 * i + 10, 10] for i in range(130)]
    keep_indices = ops.nms(tensor(boxes), -tensor(range(130)), 0.2, backend=backend)
    assert keep_indices.tolist() == list(range(0, 130, 2))


def test_empty_degenerate_and_half_precision_boxes(backend, tensor):
    assert ops.nms(tensor([]), tensor([]), 0.5, backend=backend).tolist() == []
    boxes = tensor([[5, 5, 0, 4, 1]] * 2 + [[5, 5, 8, 4, 1]] * 2, torch.bfloat16)
    scores = tensor([1, 1, 1, 2], torch.bfloat16).requires_grad_()
    assert ops.nms(boxes, scores, 0, backend=backend).tolist() == [3, 0, 1]


@pytest.mark.parametrize("max_per_image", [20, 1000])
def test_padded_nms_matches_nms_in_each_image(backend, tensor, max_per_image, monkeypatch):
    if backend == "triton":
        monkeypatch.setattr("mmsiou.ops.backends.triton_kernels.NMS_BAND_SIZE", 2)
    torch.manual_seed(0)
    boxes = torch.stack(
        [tensor(samples.generate_hboxes(seed, 150, 60 + 90 * seed)) for seed in range(3)]
    )
    scores, labels = tensor(torch.rand(3, 150)), tensor(torch.randint(2, (3, 150)), torch.long)
    keep_indices, keep_mask = padded_nms(boxes, scores, 0.3, labels, max_per_image, backend=backend)
    assert keep_indices.shape == (3, min(max_per_image, 150))
    assert keep_indices.min() >= 0
    for i in range(3):
        expected = ops.nms(boxes[i], scores[i], 0.3, labels[i])[:max_per_image]
        assert torch.equal(keep_indices[i, keep_mask[i]], expected)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("box", "scores", "threshold", "message"),
    [
        ([0, 0, np.nan, 1, 0], [1, 2], 0.5, r"boxes\[1\].*not finite"),
        ([0, 0, -1, 1, 0], [1, 2], 0.5, r"boxes\[1\].*negative width or height"),
        ([0, 0, 1, 1, 0], [1, np.nan], 0.5, r"scores\[1\] is NaN"),
        ([0, 0, 1, 1, 0], [1], 0.5, r"scores has shape \(1,\). Pass \(2,\)"),
        ([0, 0, 1, 1, 0], [1, 2], 50, "iou_threshold=50 is not valid"),
    ],
)
def test_invalid_input_raises(backend, tensor, box, scores, threshold, message):
    with pytest.raises(InputError, match=message):
        ops.nms(tensor([[0, 0, 1, 1, 0], box]), tensor(scores), threshold, backend=backend)
