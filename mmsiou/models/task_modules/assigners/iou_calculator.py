"""Constrained-SIoU as an IoU calculator for upstream assigners."""

from typing import Any

import torch
from mmdet.structures.bbox import BaseBoxes, get_box_tensor
from torch import Tensor

from .... import ops
from ....errors import InputError
from ....ops.assignment import apply_low_quality_rules
from ....registry import TASK_UTILS
from ....utils.validation import check_choice

_EPSILON = 1e-30  # compares unequal to 0, and is negligible in arithmetic


class _OverlapMatrix(Tensor):
    """(G, N) overlaps in which a ground-truth box with only zeros has no low-quality match.

    `MaxIoUAssigner` assigns a ground-truth box all priors whose overlap equals
    `overlaps.max(dim=1)`; for a box with only zeros, that is every prior. No choice of values
    prevents this, because the assigner overwrites the ignored priors after the calculator has run,
    and treats negative overlaps as ignored, not as background. This class therefore reports a
    maximum of 0 as −`_EPSILON`. All operations return plain tensors.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def max(self, *args: Any, **kwargs: Any) -> Any:
        """Return `Tensor.max`, with maxima of 0 replaced in the call `max(dim=1)`."""
        result = super().max(*args, **kwargs)
        if not args and kwargs == {"dim": 1}:
            values = result.values.masked_fill(result.values == 0, -_EPSILON)
            return type(result)((values, result.indices))
        return result


@TASK_UTILS.register_module()
class ConstrainedSIoU:
    """Computes the overlaps of horizontal priors and oriented ground truth, as an `iou_calculator`.

    Two adjustments make the low-quality matching of `MaxIoUAssigner` follow `ops.assign`. Overlaps
    within 1e-5 of a ground-truth box's maximum are raised to it, and a box whose overlaps are all 0
    gets the overlap 1e-30 with its fallback match. `ops.siou` returns the unadjusted overlaps.
    `ConstrainedSIoUAssigner` gives the same assignment much faster.

    Args:
        overlap, constraint, lam: See `ops.Metric`.
        candidates_first: Whether the assigner passes (priors, ground truth), as the ATSS assigners
            do. It is needed only if both have the same `box_dim`; otherwise the argument with the
            smaller `box_dim` holds the priors.
    """

    def __init__(
        self,
        overlap: str = "siou",
        constraint: str | None = "soft",
        lam: float = 1.0,
        candidates_first: bool = False,
    ) -> None:
        self.metric = ops.Metric(overlap, constraint, lam)
        self.candidates_first = candidates_first

    def __call__(
        self,
        bboxes1: Tensor | BaseBoxes,
        bboxes2: Tensor | BaseBoxes,
        mode: str = "iou",
        is_aligned: bool = False,
    ) -> Tensor:
        """Compute the overlaps of all pairs of boxes.

        Args:
            bboxes1: The ground-truth boxes, or the priors; see `candidates_first`.
            bboxes2: The other set of boxes.
            mode: 'iou' for the configured overlap, or 'iof' for `ops.envelope_iof`.
            is_aligned: Must be False.

        Returns:
            A (len(bboxes1), len(bboxes2)) tensor, adjusted only if the ground truth comes first.
        """
        check_choice("mode", mode, ("iou", "iof"))
        if is_aligned:
            raise InputError(
                "is_aligned=True is not supported. Pass is_aligned=False and take the diagonal of "
                "the result."
            )
        bboxes1, bboxes2 = get_box_tensor(bboxes1).detach(), get_box_tensor(bboxes2).detach()
        if mode == "iof":
            return ops.envelope_iof(bboxes1, bboxes2)
        box_dims = bboxes1.shape[-1], bboxes2.shape[-1]
        if self.candidates_first or box_dims in ((4, 5), (4, 8), (5, 8)):
            return self._compute_overlaps(bboxes2, bboxes1).T
        overlaps = self._compute_overlaps(bboxes1, bboxes2)
        apply_low_quality_rules(overlaps, bboxes1, bboxes2, self.metric, _EPSILON)
        return overlaps.as_subclass(_OverlapMatrix)

    def _compute_overlaps(self, gt_bboxes: Tensor, priors: Tensor) -> Tensor:
        metric = self.metric
        return ops.siou(gt_bboxes, priors, metric.constraint, metric.lam, overlap=metric.overlap)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.metric})"
