"""Conversion of box tensors to horizontal boxes."""

from torch import Tensor

from .backends.torch_kernels import compute_enclosing_hboxes


def convert_to_hboxes(boxes: Tensor) -> Tensor:
    """Return the (N, 4) float64 horizontal boxes around (N, 4), (N, 5) or (N, 8) boxes."""
    return compute_enclosing_hboxes(boxes)
