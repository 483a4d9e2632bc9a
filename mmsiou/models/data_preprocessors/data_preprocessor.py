"""Builds a batch of images in one allocation and without host synchronization."""

from typing import Any

import torch
from mmdet import models as upstream
from mmengine.model import ImgDataPreprocessor
from torch import Tensor

from ...registry import MODELS


class _InPlaceImgDataPreprocessor(ImgDataPreprocessor):
    """Replaces `ImgDataPreprocessor.forward`, which copies each image five times."""

    pad_to_square = False
    memory_format = torch.contiguous_format  # `FastDetector` may set channels-last

    def forward(self, data: dict, training: bool = False) -> dict:
        """Return `data` with its (C, H, W) `inputs` as a normalized (B, C, H, W) float32 batch."""
        data = self.cast_data(data)
        images, divisor = data["inputs"], self.pad_size_divisor
        batch_height, batch_width = (
            -(-max(image.shape[axis] for image in images) // divisor) * divisor for axis in (1, 2)
        )
        if self.pad_to_square and training and images[0].is_cuda:
            batch_height = batch_width = max(batch_height, batch_width)
        channel_order = (2, 1, 0) if self._channel_conversion else range(len(images[0]))
        batch = self._allocate_batch(len(images), len(channel_order), batch_height, batch_width)
        if self._enable_normalize:
            # On a CPU, operands as wide as the image are eight times as fast as (C, 1, 1) ones.
            mean, std = (
                self._allocate_batch(1, len(channel_order), 1, batch_width)[0].copy_(statistic)
                for statistic in (self.mean, self.std)
            )
        for image, padded_image in zip(images, batch, strict=True):
            _, height, width = image.shape
            valid_region = padded_image[:, :height, :width]
            for destination, channel_index in zip(valid_region, channel_order, strict=True):
                destination.copy_(image[channel_index])
            if self._enable_normalize:
                valid_region.sub_(mean[..., :width]).div_(std[..., :width])
            padded_image[:, height:].fill_(self.pad_value)
            padded_image[:, :height, width:].fill_(self.pad_value)
        return {"data_samples": None, **data, "inputs": batch}

    def _allocate_batch(self, *shape: int) -> Tensor:
        return torch.empty(
            shape, dtype=torch.float32, device=self.device, memory_format=self.memory_format
        )


@MODELS.register_module()
class DetDataPreprocessor(upstream.DetDataPreprocessor, _InPlaceImgDataPreprocessor):
    """Produces the same batches as upstream, with non-blocking copies by default.

    Args:
        pad_to_square: Whether to pad training batches on a GPU to squares. Images of many aspect
            ratios then produce few batch shapes, each of which can have a CUDA graph.
    """

    def __init__(
        self, *args: Any, non_blocking: bool = True, pad_to_square: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(*args, non_blocking=non_blocking, **kwargs)
        self.pad_to_square = pad_to_square
