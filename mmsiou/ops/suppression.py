"""Non-maximum suppression (NMS) and its variants: FeatureNMS, Adaptive NMS and Soft-NMS."""

import torch
from torch import Tensor

from ..errors import InputError
from ..utils.validation import check_iou, check_positive
from . import backends
from .checks import (
    check_box_values,
    check_same_device,
    check_vector_lengths,
    validate_boxes,
    validate_embeddings,
)
from .settings import NMSThresholds, validate_nms_thresholds


def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    labels: Tensor | None = None,
    *,
    backend: str | None = None,
) -> Tensor:
    """Run greedy NMS: in descending score order, remove each box that overlaps a kept box.

    Args:
        boxes: (N, 5) rotated or (N, 4) horizontal boxes.
        scores: (N,) scores. Ties are broken in favor of the lower index.
        iou_threshold: A box is removed if its IoU with a kept box is strictly above this.
        labels: (N,) classes. Only boxes of the same class suppress each other.
        backend: 'numba', 'triton' or 'torch'. The default is the fastest for the device.

    Returns:
        (K,) int64 indices of the kept boxes by descending score, identical on every device.

    Example:
        >>> boxes = torch.tensor([[0, 0, 40, 8, 0.8], [1, 1, 40, 8, 0.8], [0, 0, 40, 8, -0.8]])
        >>> nms(boxes, torch.tensor([0.6, 0.9, 0.7]), 0.5)
        tensor([1, 2])
    """
    check_iou("iou_threshold", iou_threshold)
    return _run_nms(
        boxes, scores, labels, None, _build_classical_thresholds(iou_threshold), backend
    )


def padded_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    labels: Tensor,
    max_per_image: int,
    *,
    backend: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Run `nms` on each image of a batch, with a fixed output shape to avoid GPU synchronization.

    Args:
        boxes: (B, N, 4) or (B, N, 5) boxes with N > 0. They must be valid: Triton does not raise.
        scores: (B, N) scores.
        labels: (B, N) int64 classes.
        max_per_image: The maximum number of boxes to keep in one image.
        iou_threshold, backend: As in `nms`.

    Returns:
        (B, min(N, max_per_image)) indices by descending score, padded with 0, and a bool mask of
        the same shape that is False at the padding.
    """
    kernels = backends.select_backend(backend, boxes, boxes, "run_nms")
    if hasattr(kernels, "run_batched_nms"):
        contiguous_boxes, embeddings = boxes.contiguous(), _create_empty_embeddings(boxes)
        keep_indices, status = kernels.run_batched_nms(
            contiguous_boxes,
            labels.contiguous(),
            _sort_scores(scores),
            embeddings,
            _build_classical_thresholds(iou_threshold),
        )
        keep_indices = keep_indices[:, :max_per_image]
        return keep_indices, torch.arange(keep_indices.shape[1], device=boxes.device) < status[
            :, :1
        ]
    keep_indices = labels.new_full((len(boxes), min(max_per_image, boxes.shape[1])), -1)
    for image_index, padded_indices in enumerate(keep_indices):
        image_keep_indices = nms(
            boxes[image_index],
            scores[image_index],
            iou_threshold,
            labels[image_index],
            backend=backend,
        )[:max_per_image]
        padded_indices[: len(image_keep_indices)] = image_keep_indices
    return keep_indices.clamp(min=0), keep_indices >= 0


def feature_nms(
    boxes: Tensor,
    scores: Tensor,
    embeddings: Tensor,
    labels: Tensor | None = None,
    n1: float = 0.1,
    n2: float = 0.9,
    threshold: float = 1.0,
    *,
    backend: str | None = None,
) -> Tensor:
    """Run FeatureNMS (Salscheider, 2020): embeddings decide the pairs whose IoU is ambiguous.

    A box is removed if, for a kept box of its class, IoU > n2, or IoU > n1 and the distance between
    their embeddings is below `threshold`.

    Args:
        boxes, scores, labels, backend: As in `nms`.
        embeddings: (N, D) vectors, compared by Euclidean distance without normalization.
        n1: The lower IoU threshold. If negative, disjoint boxes can be duplicates too. With n1 =
            n2, the result equals that of `nms`.
        n2: The upper IoU threshold.
        threshold: The embedding distance threshold.

    Returns:
        (K,) int64 indices of the kept boxes by descending score.

    Example:
        >>> boxes = torch.tensor([[0, 0, 10, 30], [3, 0, 13, 30], [1, 0, 11, 30]])
        >>> embeddings = torch.tensor([[1.0, 0.0], [0.0, 1.0], [0.8, 0.6]])
        >>> feature_nms(boxes, torch.tensor([0.9, 0.8, 0.7]), embeddings)
        tensor([0, 1])
    """
    thresholds = validate_nms_thresholds(n1, n2, threshold)
    return _run_nms(
        boxes, scores, labels, validate_embeddings(embeddings, len(boxes)), thresholds, backend
    )


def adaptive_nms(
    boxes: Tensor,
    scores: Tensor,
    densities: Tensor,
    iou_threshold: float,
    labels: Tensor | None = None,
) -> Tensor:
    """Run Adaptive NMS on the CPU: a kept box suppresses above max(iou_threshold, its density).

    Args:
        boxes, scores, iou_threshold, labels: As in `nms`.
        densities: (N,) highest IoU of each box's object with another object.

    Returns:
        (K,) int64 indices of the kept boxes by descending score, on the device of `boxes`.
    """
    check_iou("iou_threshold", iou_threshold)
    cpu_boxes, cpu_scores, cpu_labels = (
        tensor.cpu() for tensor in _validate_detections(boxes, scores, labels)
    )
    check_vector_lengths(len(cpu_boxes), densities=densities)
    if not len(cpu_boxes):
        return _create_empty_indices(boxes)
    keep_indices = backends.select_backend("numba", cpu_boxes, cpu_boxes, "run_nms").run_nms(
        cpu_boxes,
        cpu_labels,
        _sort_scores(cpu_scores),
        _create_empty_embeddings(cpu_boxes),
        _build_classical_thresholds(iou_threshold),
        densities.cpu().double(),
    )
    return _validate_kernel_result(keep_indices, cpu_boxes, cpu_scores).to(boxes.device)


def soft_nms(
    boxes: Tensor,
    scores: Tensor,
    sigma: float = 0.5,
    labels: Tensor | None = None,
    min_score: float = 1e-3,
) -> tuple[Tensor, Tensor]:
    """Run Gaussian Soft-NMS on the CPU.

    The remaining box with the highest score is kept, and the scores of the other remaining boxes of
    its class are multiplied by exp(−IoU² / sigma).

    Args:
        boxes, scores, labels: As in `nms`. `scores` is not modified.
        sigma: The positive width of the Gaussian. A smaller value suppresses more.
        min_score: A box is removed when its score is below this.

    Returns:
        (K,) int64 indices of the kept boxes by descending decayed score, and those (K,) scores.
    """
    check_positive("sigma", sigma)
    check_iou("min_score", min_score)
    cpu_boxes, cpu_scores, cpu_labels = (
        tensor.cpu() for tensor in _validate_detections(boxes, scores, labels)
    )
    if not len(cpu_boxes):
        return _create_empty_indices(boxes), scores
    decayed_scores = cpu_scores.to(torch.float64, copy=True)
    kernels = backends.select_backend("numba", cpu_boxes, cpu_boxes, "run_nms")
    keep_indices = _validate_kernel_result(
        kernels.run_soft_nms(cpu_boxes, cpu_labels, decayed_scores, float(sigma), float(min_score)),
        cpu_boxes,
        cpu_scores,
    )
    return keep_indices.to(boxes.device), decayed_scores[keep_indices].to(
        scores.device, torch.result_type(scores, 1.0)
    )


def _run_nms(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    embeddings: Tensor | None,
    thresholds: NMSThresholds,
    backend: str | None,
) -> Tensor:
    boxes, scores, labels = _validate_detections(boxes, scores, labels)
    embeddings = _create_empty_embeddings(boxes) if embeddings is None else embeddings
    check_same_device(boxes=boxes, embeddings=embeddings)
    kernels = backends.select_backend(backend, boxes, boxes, "run_nms")
    if not len(boxes):
        return _create_empty_indices(boxes)
    keep_indices = kernels.run_nms(boxes, labels, _sort_scores(scores), embeddings, thresholds)
    return _validate_kernel_result(keep_indices, boxes, scores, embeddings)


def _validate_detections(
    boxes: Tensor, scores: Tensor, labels: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    boxes = validate_boxes("boxes", boxes, (5, 4)).detach()
    if labels is None:
        labels = boxes.new_zeros(len(boxes), dtype=torch.long)
    check_vector_lengths(len(boxes), scores=scores, labels=labels)
    check_same_device(boxes=boxes, scores=scores, labels=labels)
    return boxes, scores.detach(), labels.long().contiguous()


def _validate_kernel_result(
    keep_indices: Tensor | None, boxes: Tensor, scores: Tensor, embeddings: Tensor | None = None
) -> Tensor:
    """Return `keep_indices`. If a kernel returned None, raise for the first invalid input."""
    if keep_indices is not None:
        return keep_indices
    check_box_values("boxes", boxes)
    if embeddings is None or scores.isnan().any():
        raise InputError(f"scores[{int(scores.isnan().nonzero()[0])}] is NaN. Remove that box.")
    index = int((~embeddings.isfinite()).nonzero()[0, 0])
    raise InputError(
        f"embeddings[{index}] holds NaN or infinity. If the network predicted it, lower the "
        "learning rate."
    )


def _build_classical_thresholds(iou_threshold: float) -> NMSThresholds:
    return float(iou_threshold), float(iou_threshold), 0.0


def _sort_scores(scores: Tensor) -> backends.SortedScores:
    return scores.sort(descending=True, stable=True)


def _create_empty_embeddings(boxes: Tensor) -> Tensor:
    return torch.empty((len(boxes), 0), dtype=torch.float32, device=boxes.device)


def _create_empty_indices(boxes: Tensor) -> Tensor:
    return boxes.new_empty(0, dtype=torch.long)
