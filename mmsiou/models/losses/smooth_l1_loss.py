"""The smooth L1 loss."""

from typing import Any

from mmdet import models as upstream
from torch import Tensor
from torch.nn import functional

from ...registry import MODELS
from .utils import reduce_loss


@MODELS.register_module()
class SmoothL1Loss(upstream.SmoothL1Loss):
    """Upstream's `SmoothL1Loss`, without host synchronization."""

    def forward(self, pred: Tensor, target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Return the loss of (M, C) predictions and targets. See upstream's `forward`."""
        losses = functional.smooth_l1_loss(pred, target, reduction="none", beta=self.beta)
        return reduce_loss(self, losses, *args, **kwargs)
