"""RoIAlign over a whole feature pyramid, as one weighted gather."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def roi_align(
    flat_features: Tensor, rois: Tensor, map_layouts: Tensor, output_size: int, sampling_ratio: int
) -> Tensor:
    """Average `sampling_ratio`² bilinear samples in each bin, as RoIAlign with `aligned=True` does.

    Args:
        flat_features: (P, C) pixels of any number of feature maps, each in row-major order.
        rois: (R, 4) horizontal boxes, each in the pixels of its feature map.
        map_layouts: (R, 3) integers: the width and the height of each RoI's feature map, and the
            offset of its first pixel in `flat_features`.
        output_size: The number of bins along each axis.
        sampling_ratio: The number of samples along each axis of a bin.

    Returns:
        (R, C, output_size, output_size) features, in the dtype of `flat_features`.
    """
    roi_count, samples_per_axis = len(rois), output_size * sampling_ratio
    start, end = rois[:, :, None].chunk(2, 1)
    fractions = torch.linspace(
        0.5 / samples_per_axis, 1 - 0.5 / samples_per_axis, samples_per_axis, device=rois.device
    )
    # From here on the second axis holds x, then y.
    positions = torch.lerp(start, end, fractions) - 0.5
    map_sizes = map_layouts[:, :2, None]
    max_indices = map_sizes - 1
    sample_weights = ((positions >= -1) & (positions <= map_sizes)) / sampling_ratio
    positions = torch.minimum(positions.clamp(min=0), max_indices)
    lower_indices = positions.int()
    upper_weights = (positions - lower_indices) * sample_weights
    tap_shape = roi_count, 2, output_size, 2 * sampling_ratio
    x, y = (
        torch.stack([lower_indices, torch.minimum(lower_indices + 1, max_indices)], -1)
        .view(tap_shape)
        .unbind(1)
    )
    x_weights, y_weights = (
        torch.stack([sample_weights - upper_weights, upper_weights], -1).view(tap_shape).unbind(1)
    )
    row_offsets = y * map_layouts[:, 0, None, None] + map_layouts[:, 2, None, None]
    y_shape = roi_count, output_size, 1, 2 * sampling_ratio, 1
    x_shape = roi_count, 1, output_size, 1, 2 * sampling_ratio
    pixel_indices = (row_offsets.view(y_shape) + x.view(x_shape)).view(-1, 4 * sampling_ratio**2)
    weights = (
        (y_weights.view(y_shape) * x_weights.view(x_shape))
        .view_as(pixel_indices)
        .to(flat_features.dtype)
    )
    pooled = embedding_bag(pixel_indices, flat_features, mode="sum", per_sample_weights=weights)
    return pooled.view(roi_count, output_size, output_size, flat_features.shape[1]).permute(
        0, 3, 1, 2
    )
