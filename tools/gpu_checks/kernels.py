"""The device's default kernels against shapely and plain loops."""

import warnings

import oracles
import samples
import torch
from benchmarks.assignment import generate_anchors, generate_rboxes
from benchmarks.suppression import generate_detections

from mmsiou import ops
from mmsiou.ops.aligned import compute_aligned_overlaps
from mmsiou.ops.backends import get_default_name

from .setup import Setup, check_limit


def check_kernels(setup: Setup) -> None:
    """Compare small inputs with the oracles, and full-size inputs with the CPU kernels."""
    warnings.filterwarnings("error", "The Triton kernel")
    print(f"Back end: {get_default_name(setup.device)}\n")
    _check_overlaps(setup.device)
    _check_assignment(setup.device)
    _check_suppression(setup.device)
    if setup.is_gpu:
        _check_full_size(setup.device)


def _check_overlaps(device: str) -> None:
    rboxes, others, priors = (
        samples.generate_rboxes(0, 40),
        samples.generate_rboxes(1, 40),
        samples.generate_anchors(),
    )
    a, b, hboxes = (torch.tensor(rows, device=device) for rows in (rboxes, others, priors))
    error = ops.siou(a, hboxes, "soft").cpu().numpy() - oracles.compute_scores(
        rboxes, priors, "siou", "soft"
    )
    check_limit("Constrained-SIoU, max error", abs(error).max(), 1e-6)
    ious = [
        [oracles.compute_iou(oracles.make_polygon(p), oracles.make_polygon(q)) for q in others]
        for p in rboxes
    ]
    check_limit(
        "Rotated IoU, max error", abs(ops.rotated_iou(a, b).cpu().numpy() - ious).max(), 1e-6
    )
    gradients = []
    for target_device in (device, "cpu"):
        predictions = torch.tensor(samples.generate_rboxes(2, 500, 20), device=target_device)
        targets = torch.tensor(samples.generate_rboxes(3, 500, 20), device=target_device)
        overlaps = compute_aligned_overlaps(
            predictions.requires_grad_(), targets, targets[:, 0] > 5
        )
        gradients.append(torch.autograd.grad(overlaps.sum(), predictions)[0].cpu())
    check_limit("IoU loss, max gradient error", torch.sub(*gradients).abs().max().item(), 1e-5)


def _check_assignment(device: str) -> None:
    gt_bboxes, priors = samples.generate_rboxes(4, 30), samples.generate_anchors()
    metric, rules = ops.Metric(), ops.Rules(0.5, 0.4)
    inputs = torch.tensor(gt_bboxes).to(device), torch.arange(30).to(device)
    actual = (
        ops.assign(*inputs, torch.tensor(priors).to(device), metric, rules).gt_inds.cpu().numpy()
    )
    expected, _ = oracles.assign(gt_bboxes, priors, metric, rules)
    check_limit("Assignment, differing priors", (actual != expected).sum(), 0)


def _check_suppression(device: str) -> None:
    inputs = generate_detections(generate_rboxes(30), 300, seed=0)
    boxes, scores, embeddings = (tensor.to(device) for tensor in inputs)
    arrays, labels = [tensor.numpy() for tensor in inputs], [0] * 300
    actual, expected = ops.nms(boxes, scores, 0.1).tolist(), oracles.nms(*arrays[:2], 0.1, labels)
    check_limit("Rotated NMS, differing boxes", len({*actual} ^ {*expected}), 0)
    actual = ops.feature_nms(boxes, scores, embeddings).tolist()
    expected = oracles.feature_nms(*arrays, labels, 0.1, 0.9, 1.0)
    check_limit("FeatureNMS, differing boxes", len({*actual} ^ {*expected}), 0)


def _check_full_size(device: str) -> None:
    """Races between programs show only at full size, so each call is repeated."""
    priors = generate_anchors([8, 16, 32, 64, 128], octave_base_scale=4, scales_per_octave=3)
    gt_bboxes, labels = generate_rboxes(500), torch.arange(500)
    boxes, scores, embeddings = generate_detections(generate_rboxes(2000), 20_000, seed=1)

    def assign_on(device: str) -> torch.Tensor:
        inputs = gt_bboxes.to(device), labels.to(device), priors.to(device)
        return ops.assign(*inputs, ops.Metric(), ops.Rules(0.5, 0.4)).gt_inds.cpu()

    def suppress_on(device: str) -> set[int]:
        kept = ops.feature_nms(boxes.to(device), scores.to(device), embeddings.to(device))
        return set(kept.tolist())

    expected_gt_inds, expected_kept = assign_on("cpu"), suppress_on("cpu")
    prior_errors = sum(int((assign_on(device) != expected_gt_inds).sum()) for _ in range(20))
    box_errors = sum(len(suppress_on(device) ^ expected_kept) for _ in range(20))
    check_limit("196,416 priors and 500 objects, differences from the CPU", prior_errors, 0)
    check_limit("FeatureNMS of 20,000 boxes, differences from the CPU", box_errors, 0)
