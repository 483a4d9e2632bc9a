"""Pairwise overlap matrices of two sets of boxes: SIoU, rotated IoU and IoF."""

from functools import partial

import torch
from torch import Tensor

from . import backends, formulas
from .backends import torch_kernels
from .checks import (
    GT_BOX_DIMS,
    PRIOR_BOX_DIMS,
    check_box_values,
    check_boxes_and_priors,
    check_same_device,
    validate_boxes,
)
from .deferred import check_validity_flag
from .settings import Metric


def siou(
    objects: Tensor,
    candidates: Tensor,
    constraint: str | None = None,
    lam: float = 1.0,
    *,
    overlap: str = "siou",
    wait: bool = True,
    backend: str | None = None,
) -> Tensor:
    """Compute the SIoU, or constrained-SIoU, of each oriented object and horizontal candidate.

    The score is max(0, overlap − center penalty). `formulas.compute_overlap` defines SIoU.
    Coordinates are in pixels and angles in radians.

    Args:
        objects: (G, 5) rotated boxes, (G, 8) quadrilaterals or (G, 4) horizontal boxes.
        candidates: (N, 4) horizontal boxes, or (N, 5) rotated boxes that are axis-aligned.
        constraint: The penalty on the offset of a candidate's center: 'soft', 'hard' or None.
        lam: The offset at which the penalty starts, in units of half the object's size.
        overlap: 'siou', 'iou', 'giou', 'diou', 'ciou' or 'skew'.
        wait: Whether to synchronize with a GPU to validate the boxes. If False, the error for an
            invalid box is raised by a later call.
        backend: 'numba', 'triton' or 'torch'. The default is the fastest for the device, or 'torch'
            if an input requires a gradient.

    Returns:
        (G, N) scores in [0, 1]: float64 if an input is float64, otherwise float32.

    Example:
        >>> ship = torch.tensor([[50, 50, 80, 20, torch.pi / 4]])
        >>> anchors = torch.tensor([[20, 20, 80, 80], [28, 12, 88, 72]])
        >>> siou(ship, anchors)
        tensor([[0.9283, 0.7240]])
        >>> siou(ship, anchors, constraint="soft")
        tensor([[0.9283, 0.5926]])
    """
    metric = Metric(overlap, constraint, lam)
    objects = validate_boxes("objects", objects, GT_BOX_DIMS)
    candidates = validate_boxes("candidates", candidates, PRIOR_BOX_DIMS)
    check_same_device(objects=objects, candidates=candidates)
    kernels = backends.select_backend(backend, objects, candidates, "fill_scores")
    scores = _allocate_overlap_matrix(objects, candidates)
    is_valid = scores.numel() > 0 and kernels.fill_scores(scores, objects, candidates, metric.codes)
    check_validity_flag(
        is_valid, partial(check_boxes_and_priors, "objects", objects, candidates), wait
    )
    return scores


def rotated_iou(a: Tensor, b: Tensor, *, backend: str | None = None) -> Tensor:
    """Compute the IoU of each pair of rotated boxes (cx, cy, w, h, angle in radians).

    Args:
        a: (M, 5) rotated boxes.
        b: (N, 5) rotated boxes.
        backend: As in `siou`.

    Returns:
        (M, N) IoUs: float64 if an input is float64, otherwise float32.

    Example:
        >>> squares = torch.tensor([[0, 0, 10, 10, 0], [0, 0, 10, 10, torch.pi / 4]])
        >>> rotated_iou(squares[:1], squares)
        tensor([[1.0000, 0.7071]])
    """
    a, b = validate_boxes("a", a, (5,)), validate_boxes("b", b, (5,))
    check_same_device(a=a, b=b)
    kernels = backends.select_backend(backend, a, b, "fill_rotated_ious")
    ious = _allocate_overlap_matrix(a, b)
    if not ious.numel() or not kernels.fill_rotated_ious(ious, a, b):
        check_box_values("a", a)
        check_box_values("b", b)
    return ious


def envelope_iof(a: Tensor, b: Tensor) -> Tensor:
    """Compute the intersection over foreground (IoF) of the boxes' enclosing horizontal boxes.

    Args:
        a: (M, 5) rotated boxes, (M, 8) quadrilaterals or (M, 4) horizontal boxes.
        b: N boxes in any of those layouts.

    Returns:
        (M, N) intersection areas, divided by the area of the horizontal box around `a`.
    """
    a, b = validate_boxes("a", a, GT_BOX_DIMS), validate_boxes("b", b, GT_BOX_DIMS)
    check_same_device(a=a, b=b)
    check_box_values("a", a)
    check_box_values("b", b)
    iofs = _allocate_overlap_matrix(a, b)
    codes = formulas.IOF_OF_GT, formulas.UNCONSTRAINED, 0.0
    torch_kernels.fill_scores(iofs, a, torch_kernels.compute_enclosing_hboxes(b), codes)
    return iofs


def _allocate_overlap_matrix(a: Tensor, b: Tensor) -> Tensor:
    dtype = torch.promote_types(a.dtype, b.dtype)
    return torch.zeros((len(a), len(b)), dtype=dtype, device=a.device)
