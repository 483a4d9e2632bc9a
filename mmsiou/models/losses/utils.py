"""Label encoding and reduction, shared by the losses."""

from typing import Any

import torch
from mmdet.models.losses import weight_reduce_loss
from torch import Tensor

from ..devices import get_constant


def encode_one_hot(labels: Tensor, num_classes: int) -> Tensor:
    """Return an (M, num_classes) bool tensor, all False for the background label `num_classes`."""
    return labels[:, None] == get_constant(tuple(range(num_classes)), labels.device, torch.long)


def reduce_loss(
    loss_module: Any,
    losses: Tensor,
    weight: Tensor | None = None,
    avg_factor: Tensor | float | None = None,
    reduction_override: str | None = None,
) -> Tensor:
    """Weight and reduce element-wise losses as `weight_reduce_loss` does.

    Args:
        loss_module: Supplies `reduction` and `loss_weight`.
        losses: (M,) or (M, C) losses.
        weight: Weights per sample, or per element.
        avg_factor: The divisor of the 'mean' reduction; by default the number of elements.
        reduction_override: Replaces `loss_module.reduction`.

    Returns:
        A scalar or, with the reduction 'none', a tensor in the shape of `losses`.
    """
    if weight is not None and weight.ndim < losses.ndim:
        weight = weight.view(len(losses), -1)
    reduction = reduction_override or loss_module.reduction
    loss = weight_reduce_loss(losses, weight, reduction, avg_factor)
    return loss if loss_module.loss_weight == 1 else loss_module.loss_weight * loss
