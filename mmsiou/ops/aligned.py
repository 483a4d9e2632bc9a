"""Differentiable overlaps of aligned pairs of predicted and target boxes, for losses."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from . import backends
from .backends.torch_kernels import compute_aligned_rotated_ious, compute_aligned_scores
from .settings import Metric


def compute_aligned_overlaps(
    predictions: Tensor, targets: Tensor, mask: Tensor, metric: Metric | None = None
) -> Tensor:
    """Return the (M,) overlap of each pair that the (M,) bool `mask` selects, and 0 for the rest.

    On a GPU this is one kernel launch, which does not synchronize the host.

    Args:
        predictions: (M, 5) rotated boxes if `metric` is None, else (M, 4) horizontal boxes.
        targets: (M, 5) rotated boxes. With a `metric`, also (M, 8) or (M, 4) boxes.
        metric: Gives overlap − penalty, which may be negative. None gives the rotated IoU.
    """
    kernels = backends.select_backend(
        None, predictions.detach(), targets, "compute_aligned_overlaps"
    )
    if hasattr(kernels, "compute_aligned_overlaps") and len(mask):
        return _KernelOverlaps.apply(predictions, targets, mask, metric, kernels)
    indices = mask.nonzero()[:, 0]
    if metric is None:
        overlaps = compute_aligned_rotated_ious(predictions[indices], targets[indices])
    else:
        overlaps = compute_aligned_scores(targets[indices], predictions[indices], metric.codes)
    return predictions.new_zeros(len(mask)).index_copy(0, indices, overlaps.to(predictions.dtype))


class _KernelOverlaps(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        predictions: Tensor,
        targets: Tensor,
        mask: Tensor,
        metric: Metric | None,
        kernels: Any,
    ) -> Tensor:
        inputs = (tensor.contiguous() for tensor in (predictions, targets, mask))
        overlaps, gradients = kernels.compute_aligned_overlaps(*inputs, metric and metric.codes)
        ctx.save_for_backward(gradients)
        return overlaps

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, output_gradient: Tensor) -> tuple:
        return output_gradient[:, None] * ctx.saved_tensors[0], None, None, None, None
