import tracemalloc

import numpy as np
import oracles
import pytest
import samples
import torch

from mmsiou import ops
from mmsiou.errors import InputError

PARAMETRIZE_BOX_TYPES = pytest.mark.parametrize(
    "make_boxes", [samples.generate_rboxes, samples.generate_hboxes]
)


def make_crowded_detections(make_boxes, seed, box_count=140, embedding_dim=32):
    """Return boxes, scores with ties, unit embeddings around 25 identities, and labels."""
    rng = np.random.default_rng(seed)
    identities = rng.normal(size=(25, embedding_dim))[rng.integers(25, size=box_count)]
    embeddings = identities + rng.normal(0, 0.7, identities.shape)
    embeddings = np.float32(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True))
    boxes = make_boxes(seed, box_count, field=90, sides=(15, 50))
    return boxes, rng.integers(1, 40, box_count) / 64, embeddings, rng.integers(2, size=box_count)


@PARAMETRIZE_BOX_TYPES
@pytest.mark.parametrize(
    ("seed", "embedding_dim", "thresholds"),
    [
        (0, 32, (0.1, 0.9, 1.0)),
        (1, 3, (0.0, 0.4, 0.7)),
        (2, 40, (0.2, 0.5, 1.3)),
        (3, 32, (-1e-12, 1.0, 0.9)),
        (4, 32, (-0.5, 0.3, 0.75)),
    ],
)
def test_feature_nms_matches_oracle(
    backend, tensor, monkeypatch, make_boxes, seed, embedding_dim, thresholds
):
    if backend == "triton":
        monkeypatch.setattr("mmsiou.ops.backends.triton_kernels.NMS_BAND_SIZE", 1)
    arrays = make_crowded_detections(
        make_boxes, seed, 70 if backend == "triton" else 200, embedding_dim
    )
    *float_arrays, labels = arrays
    keep_indices = ops.feature_nms(
        *map(tensor, float_arrays), tensor(labels, torch.long), *thresholds, backend=backend
    )
    assert keep_indices.tolist() == oracles.feature_nms(*arrays, *thresholds)
    assert 5 < len(keep_indices) < len(labels)


@PARAMETRIZE_BOX_TYPES
def test_feature_nms_with_equal_thresholds_is_classical_nms(backend, tensor, make_boxes):
    boxes, scores, embeddings, _ = map(tensor, make_crowded_detections(make_boxes, 0, 60))
    keep_indices = ops.feature_nms(boxes, scores, embeddings, n1=0.3, n2=0.3, backend=backend)
    assert keep_indices.tolist() == ops.nms(boxes, scores, 0.3, backend=backend).tolist()


def test_negative_n1_compares_disjoint_boxes_with_strict_distance(backend, tensor):
    boxes = tensor([[0, 0, 0, 0], [900, 900, 900, 900], [50, 50, 60, 60]])
    arguments = boxes, tensor([3, 2, 1]), tensor([[0], [0.5], [1]], torch.half)
    assert ops.feature_nms(*arguments, n1=-0.01, backend=backend).tolist() == [0, 2]
    assert ops.feature_nms(*arguments, n1=0, backend=backend).tolist() == [0, 1, 2]
    assert (
        ops.feature_nms(*(argument[:0] for argument in arguments), backend=backend).tolist() == []
    )


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("embeddings", "thresholds", "message"),
    [
        ([[1, 0], [0, 1]], dict(n1=0.6, n2=0.5), "n1=0.6 is not valid.*not above n2=0.5"),
        ([[1, 0], [0, 1]], dict(threshold=-1), "threshold=-1 is not valid"),
        ([[1, 0]], {}, r"embeddings has shape \(1, 2\). Pass \(2, length\)"),
        ([1, 0], {}, r"embeddings has shape \(2,\)"),
        ([[1, 0], [0, np.nan]], {}, r"embeddings\[1\] holds NaN"),
    ],
)
def test_feature_nms_rejects_invalid_input(backend, tensor, embeddings, thresholds, message):
    boxes = tensor([[0, 0, 5, 5], [50, 50, 55, 55]])
    with pytest.raises(InputError, match=message):
        ops.feature_nms(boxes, tensor([1, 2]), tensor(embeddings), **thresholds, backend=backend)


def test_feature_nms_cpu_memory_is_linear_in_box_count():
    def measure_peak_bytes(box_count):
        arguments = list(
            map(torch.as_tensor, make_crowded_detections(samples.generate_rboxes, 0, box_count))
        )
        tracemalloc.start()
        ops.feature_nms(*arguments)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_bytes(10)
    assert 100 * 10_000 < measure_peak_bytes(10_000) < 11 * measure_peak_bytes(1000)


@PARAMETRIZE_BOX_TYPES
@pytest.mark.parametrize(
    ("seed", "sigma", "min_score"), [(0, 0.5, 1e-3), (1, 0.1, 0.05), (2, 2, 0)]
)
def test_soft_nms_matches_oracle(make_boxes, seed, sigma, min_score):
    boxes, _, _, labels = make_crowded_detections(make_boxes, seed)
    scores = torch.from_numpy(np.random.default_rng(seed).random(len(boxes)))
    expected = oracles.soft_nms(boxes, scores.tolist(), sigma, labels, min_score)
    original_scores = scores.clone()
    keep_indices, decayed_scores = ops.soft_nms(
        torch.tensor(boxes), scores, sigma, torch.tensor(labels), min_score
    )
    assert keep_indices.tolist() == list(expected)
    assert torch.equal(scores, original_scores)
    assert decayed_scores.tolist() == pytest.approx(list(expected.values()), abs=1e-6)


@PARAMETRIZE_BOX_TYPES
def test_adaptive_nms_matches_oracle(make_boxes):
    boxes, scores, _, labels = make_crowded_detections(make_boxes, 0)
    densities = np.random.default_rng(0).uniform(0, 0.6, len(boxes))
    keep_indices = ops.adaptive_nms(
        *map(torch.tensor, (boxes, scores, densities)), 0.2, torch.tensor(labels)
    )
    assert keep_indices.tolist() == oracles.nms(boxes, scores, 0.2, labels, densities)
    assert keep_indices.tolist() != oracles.nms(boxes, scores, 0.2, labels)


def test_soft_and_adaptive_nms_accept_empty_input():
    empty_boxes, scores = torch.zeros(0, 5), torch.zeros(0)
    assert len(ops.soft_nms(empty_boxes, scores)[0]) == 0
    assert len(ops.adaptive_nms(empty_boxes, scores, scores, 0.5)) == 0


def test_soft_nms_rejects_invalid_input():
    with pytest.raises(InputError, match=r"scores\[1\] is NaN"):
        ops.soft_nms(torch.ones(2, 5), torch.tensor([1, torch.nan]))
    with pytest.raises(InputError, match="sigma=0 is not valid"):
        ops.soft_nms(torch.zeros(0, 5), torch.zeros(0), 0)
