"""The sigmoid focal loss."""

from typing import Any

import torch
from mmdet import models as upstream
from torch import Tensor
from torch.nn import functional

from ...registry import MODELS
from .utils import encode_one_hot, reduce_loss


@MODELS.register_module()
class FocalLoss(upstream.FocalLoss):
    """Upstream's `FocalLoss`, without host synchronization or a compiled op."""

    def forward(self, pred: Tensor, target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Return the loss of (M, C) logits and (M,) labels. See upstream's `forward`."""
        if self.activated or target.ndim != 1:
            return super().forward(pred, target, *args, **kwargs)
        is_target = encode_one_hot(target, pred.shape[1])
        error_logits = torch.where(is_target, -pred, pred)  # their sigmoid is 1 − p_t
        alpha_t = torch.where(is_target, self.alpha, 1 - self.alpha)
        cross_entropy = functional.softplus(error_logits)
        losses = cross_entropy * error_logits.sigmoid().pow(self.gamma) * alpha_t
        return reduce_loss(self, losses, *args, **kwargs)
