"""The GPU program for the overlaps of aligned pairs, with their gradients.

Triton has no automatic differentiation, so the gradient is a central difference of the shared
formula in float64. Where the overlap has a kink, that is the mean of the one-sided derivatives.
"""

from __future__ import annotations

import triton
import triton.language as tl
from triton.language import tensor as Tensor

from .triton_overlaps import BLOCK_SIZE, formula, load_bbox

DIFFERENCE_STEP = tl.constexpr(2.0**-17)  # pixels or radians; exact in float32


@triton.jit(do_not_specialize=["pair_count"])
def fill_aligned_overlaps(
    predictions: Tensor,
    targets: Tensor,
    mask: Tensor,
    pair_count: Tensor,
    overlaps: Tensor,
    gradients: Tensor,
    lam: tl.float64,
    box_dim: tl.constexpr,
    target_dim: tl.constexpr,
    overlap: tl.constexpr,
    constraint: tl.constexpr,
) -> None:
    """Fill `overlaps` and `gradients` where `mask` is set. A `box_dim` of 5 means rotated IoU."""
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    is_selected = tl.load(mask + offsets, mask=offsets < pair_count, other=0) != 0
    if tl.max(is_selected.to(tl.int32), 0) > 0:
        indices = tl.minimum(offsets, pair_count - 1)
        prediction = load_bbox(predictions, indices, box_dim)
        target = load_bbox(targets, indices, target_dim)
        previous_value = tl.zeros([BLOCK_SIZE], tl.float64)
        # Evaluations 2k and 2k + 1 decrease and increase coordinate k. The last is unperturbed.
        for evaluation in range(2 * box_dim + 1):
            coordinate, shift = evaluation // 2, (evaluation % 2 * 2 - 1) * DIFFERENCE_STEP
            perturbed = (
                prediction[0] + shift * (coordinate == 0),
                prediction[1] + shift * (coordinate == 1),
                prediction[2] + shift * (coordinate == 2),
                prediction[3] + shift * (coordinate == 3),
                prediction[4] + shift * (coordinate == 4),
            )
            if box_dim == 5:
                value = formula.compute_rotated_iou(
                    formula.convert_rbox_to_rectangle(perturbed),
                    formula.convert_rbox_to_rectangle(target),
                )
            else:
                gt_geometry = formula.build_gt_geometry(target, target_dim)
                hbox = formula.convert_prior_to_hbox(perturbed, 4)
                value = formula.compute_signed_score(gt_geometry, hbox, overlap, constraint, lam)
            if evaluation % 2 == 1:
                derivative = (value - previous_value) / (2 * DIFFERENCE_STEP)
                tl.store(
                    gradients + offsets.to(tl.int64) * box_dim + coordinate, derivative, is_selected
                )
            previous_value = value
        tl.store(overlaps + offsets, previous_value, mask=is_selected)
