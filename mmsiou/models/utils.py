"""Indexing and reshaping of the tensors that heads exchange."""

from collections.abc import Sequence

import torch
from mmdet.structures.bbox import BaseBoxes
from mmengine.structures import InstanceData
from torch import Tensor

type BoxesLike = Tensor | BaseBoxes

# Padding by `box_dim`. A box of size 0 would give infinite regression targets.
UNIT_BOXES = {4: (0, 0, 1, 1), 5: (0, 0, 1, 1, 0), 8: (0, 0, 1, 0, 1, 1, 0, 1)}


def wrap_boxes(bboxes: Tensor, like: BoxesLike) -> BoxesLike:
    """Return `bboxes` in the box class of `like` without a copy, or as is if `like` is a tensor."""
    return type(like)(bboxes, clone=False) if isinstance(like, BaseBoxes) else bboxes


def gather_batched(values: Tensor, indices: Tensor) -> Tensor:
    """Return the (B, K, C) entries of the (B, N, C) `values` at the (B, K) `indices` along N."""
    return values.gather(1, indices[..., None].expand(-1, -1, values.shape[-1]))


def flatten_levels(level_outputs: Sequence[Tensor], channel_count: int) -> Tensor:
    """Concatenate the outputs of a dense head in the order of its anchors.

    Args:
        level_outputs: One (B, num_base_priors × channel_count, H, W) tensor per pyramid level.
        channel_count: The number of values per anchor.

    Returns:
        A (B, N, channel_count) tensor.
    """
    flat_outputs = [
        output.permute(0, 2, 3, 1).reshape(len(output), -1, channel_count)
        for output in level_outputs
    ]
    return torch.cat(flat_outputs, 1)


def select_instances(instances: InstanceData, indices: Tensor) -> InstanceData:
    """Return `instances[indices]` faster than `InstanceData`, which copies boxes one at a time."""
    fields = {name: values[indices] for name, values in instances.items()}
    return InstanceData(metainfo=instances.metainfo, **fields)


def count_per_image(image_indices: Tensor, batch_size: int) -> list[int]:
    """Return how often each of 0 to `batch_size` − 1 occurs in the sorted (M,) `image_indices`."""
    boundaries = torch.arange(batch_size + 1, device=image_indices.device)
    return torch.searchsorted(image_indices.contiguous(), boundaries).diff().tolist()
