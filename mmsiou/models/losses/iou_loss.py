"""IoU and SIoU losses. Their head must have `reg_decoded_bbox=True`."""

from typing import Any

from torch import Tensor, nn

from ...errors import InputError
from ...ops import Metric
from ...ops.aligned import compute_aligned_overlaps
from ...registry import MODELS
from ...utils.validation import check_choice
from .utils import reduce_loss


class OverlapLoss(nn.Module):
    """The base class of the losses 1 − overlap.

    Args:
        reduction: 'none', 'mean' or 'sum'.
        loss_weight: Scales the result.
    """

    def __init__(self, reduction: str = "mean", loss_weight: float = 1.0) -> None:
        super().__init__()
        check_choice("reduction", reduction, ("none", "mean", "sum"))
        self.reduction, self.loss_weight = reduction, loss_weight

    def forward(
        self, pred: Tensor, target: Tensor, weight: Tensor | None = None, *args: Any, **kwargs: Any
    ) -> Tensor:
        """Compute the loss of aligned pairs of boxes.

        Args:
            pred: (M, box_dim) predicted boxes.
            target: The M ground-truth boxes.
            weight: (M,) weights, or (M, box_dim) weights that are averaged per pair. A pair with
                weight 0 may hold NaN.
            *args, **kwargs: `avg_factor` and `reduction_override`; see `reduce_loss`.

        Returns:
            A scalar or, with the reduction 'none', an (M,) tensor.
        """
        if weight is None:
            weight = pred.new_ones(len(pred))
        weight = weight.mean(1) if weight.ndim > 1 else weight
        overlaps = self._compute_overlaps(pred, target, weight != 0)
        return reduce_loss(self, 1 - overlaps, weight, *args, **kwargs)

    def _compute_overlaps(self, pred: Tensor, target: Tensor, mask: Tensor) -> Tensor:
        """Return the (M,) differentiable overlaps, computed only where `mask` is True."""
        raise NotImplementedError


@MODELS.register_module()
class SIoULoss(OverlapLoss):
    """1 − SIoU + soft penalty, of horizontal predictions and oriented ground-truth boxes.

    The loss is 0 at the horizontal bounding box of the ground truth. The penalty gives a gradient
    even to a prediction that does not overlap its ground truth.

    Args:
        constraint: 'soft' or None. The hard penalty has no gradient.
        lam: See `ops.Metric`.
        **kwargs: See `OverlapLoss`.
    """

    def __init__(self, constraint: str | None = "soft", lam: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("constraint", constraint, ("soft", None))
        self.metric = Metric("siou", constraint, lam)

    def _compute_overlaps(self, pred: Tensor, target: Tensor, mask: Tensor) -> Tensor:
        if pred.shape[1] != 4:
            raise InputError(
                f"SIoULoss needs (M, 4) horizontal predictions, but pred has shape "
                f"{tuple(pred.shape)}. For rotated predictions, use mmsiou.RotatedIoULoss."
            )
        return compute_aligned_overlaps(pred, target, mask, self.metric)


@MODELS.register_module()
class RotatedIoULoss(OverlapLoss):
    """1 − IoU of rotated boxes. Unlike MMRotate's, it needs no compiled op and runs on a CPU."""

    def _compute_overlaps(self, pred: Tensor, target: Tensor, mask: Tensor) -> Tensor:
        if (pred.shape[1], target.shape[1]) != (5, 5):
            raise InputError(
                f"RotatedIoULoss needs (M, 5) rotated boxes, but pred has shape "
                f"{tuple(pred.shape)} and target has shape {tuple(target.shape)}. For horizontal "
                "predictions, such as an RPN's, use mmsiou.SIoULoss."
            )
        return compute_aligned_overlaps(pred, target, mask)
