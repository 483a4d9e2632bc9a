"""Validation of tensor arguments, with error messages that name the invalid value.

Kernels validate each box as they read it and return only a flag. The slower search for the invalid
box runs here, after the flag has reported one.
"""

import torch
from torch import Tensor

from ..errors import InputError
from . import formulas
from .backends.torch_kernels import compute_valid_bbox_mask, compute_valid_prior_mask

BOX_LAYOUTS = {4: "(x1, y1, x2, y2)", 5: "(cx, cy, w, h, angle)", 8: "four (x, y) vertices"}
GT_BOX_DIMS = (5, 8, 4)
PRIOR_BOX_DIMS = (4, 5)


def validate_boxes(name: str, boxes: Tensor, box_dims: tuple[int, ...]) -> Tensor:
    """Return (N, box_dim) `boxes` as a contiguous float32 or float64 tensor.

    Args:
        name: The parameter's name, for error messages.
        box_dims: The allowed sizes of the last axis. A (0,) or (0, 0) tensor gets the first.

    Raises:
        InputError: If `boxes` is not a tensor of an allowed shape.
    """
    if not isinstance(boxes, Tensor):
        raise InputError(f"{name} is a {type(boxes).__name__}. Pass a torch.Tensor.")
    if boxes.ndim != 2 or boxes.shape[1] not in box_dims:
        if boxes.shape in ((0,), (0, 0)):
            return boxes.new_empty((0, box_dims[0]), dtype=torch.float32)
        layouts = " or ".join(f"(n, {box_dim}) as {BOX_LAYOUTS[box_dim]}" for box_dim in box_dims)
        raise InputError(f"{name} has shape {tuple(boxes.shape)}. Pass {layouts}.")
    return _convert_to_contiguous_float(boxes)


def validate_embeddings(embeddings: Tensor, box_count: int) -> Tensor:
    """Return (box_count, D) `embeddings` detached, contiguous, and as float32 or float64."""
    if not isinstance(embeddings, Tensor):
        raise InputError(f"embeddings is a {type(embeddings).__name__}. Pass a torch.Tensor.")
    if not box_count and not embeddings.numel():
        return embeddings
    if embeddings.ndim != 2 or len(embeddings) != box_count or not embeddings.numel():
        raise InputError(
            f"embeddings has shape {tuple(embeddings.shape)}. Pass ({box_count}, length), with one "
            "row for each box."
        )
    return _convert_to_contiguous_float(embeddings.detach())


def _convert_to_contiguous_float(tensor: Tensor) -> Tensor:
    is_supported = tensor.dtype in (torch.float32, torch.float64)
    return (tensor if is_supported else tensor.float()).contiguous()


def check_vector_lengths(box_count: int, **vectors: Tensor) -> None:
    """Raise `InputError` unless each keyword argument is a tensor of shape (box_count,)."""
    for name, vector in vectors.items():
        if not isinstance(vector, Tensor) or vector.shape != (box_count,):
            is_tensor = isinstance(vector, Tensor)
            problem = f"has shape {tuple(vector.shape)}" if is_tensor else "is not a torch.Tensor"
            raise InputError(f"{name} {problem}. Pass ({box_count},), with one value for each box.")


def check_same_device(**tensors: Tensor) -> None:
    """Raise `InputError` unless all keyword arguments are on one device."""
    if len({tensor.device for tensor in tensors.values()}) > 1:
        devices = ", ".join(f"{name} on {tensor.device}" for name, tensor in tensors.items())
        raise InputError(f"The devices differ: {devices}. Move the tensors to one device.")


def check_box_values(name: str, boxes: Tensor) -> None:
    """Raise `InputError` for the first of (N, box_dim) `boxes` that is invalid.

    A box is invalid if it is not finite or has a negative width or height.
    """
    box_dim = boxes.shape[1]
    valid_mask = compute_valid_bbox_mask(boxes)
    if not valid_mask.all():
        bbox, description = _find_first_invalid_box(name, boxes, valid_mask)
        if bbox.abs().sum() < formulas.MAX_COORDINATE:
            raise InputError(
                f"{description} has a negative width or height. "
                f"Pass boxes as {BOX_LAYOUTS[box_dim]}."
            )
        raise InputError(
            f"{description} is not finite. Remove it from the labels or, if the network "
            "predicted it, lower the learning rate."
        )


def _check_priors(priors: Tensor) -> None:
    """Raise `InputError` for the first prior that is invalid or not axis-aligned."""
    check_box_values("candidates", priors)
    valid_mask = compute_valid_prior_mask(priors)
    if not valid_mask.all():
        _, description = _find_first_invalid_box("candidates", priors, valid_mask)
        raise InputError(
            f"{description} is rotated, and constrained-SIoU is defined for horizontal candidates. "
            "For rotated ones use mmdet.MaxIoUAssigner with "
            "iou_calculator=dict(type='mmrotate.RBboxOverlaps2D'), or mmsiou.ops.rotated_iou."
        )


def check_boxes_and_priors(name: str, boxes: Tensor, priors: Tensor) -> None:
    """Raise `InputError` for the first invalid box in `boxes` (called `name`) or in `priors`."""
    check_box_values(name, boxes)
    _check_priors(priors)


def _find_first_invalid_box(name: str, boxes: Tensor, valid_mask: Tensor) -> tuple[Tensor, str]:
    index = int((~valid_mask).nonzero()[0])
    bbox = boxes[index]
    return bbox, f"{name}[{index}] = ({', '.join(f'{value:g}' for value in bbox.tolist())})"
