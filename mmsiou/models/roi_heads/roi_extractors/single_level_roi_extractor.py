"""RoIAlign from the pyramid level that matches each RoI's size."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from mmcv.ops import RoIAlign
from mmdet import models as upstream
from torch import Tensor

from ....ops.pooling import roi_align
from ....registry import MODELS
from ...devices import disable_autocast, get_constant


@MODELS.register_module()
class SingleRoIExtractor(upstream.SingleRoIExtractor):
    """Pools from all levels in one operation, in any precision and memory format.

    This requires an aligned `RoIAlign` with a square output, `pool_mode='avg'` and a
    `sampling_ratio` above 0. Other layers use the upstream implementation, in float32.
    """

    @property
    def is_batched(self) -> bool:
        """Whether the RoI layer supports pooling in one operation, which needs no compiled op."""
        layer = self.roi_layers[0]
        return (
            type(layer) is RoIAlign
            and layer.aligned
            and layer.pool_mode == "avg"
            and layer.sampling_ratio >= 1
            and len(set(layer.output_size)) == 1
        )

    def forward(
        self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None
    ) -> Tensor:
        """Pool the features of each RoI.

        Args:
            feats: One (B, C, H, W) feature map per level.
            rois: (M, 5) RoIs as (image index, x1, y1, x2, y2).
            roi_scale_factor: Scales each RoI about its center, after its level is selected.

        Returns:
            (M, C, output_size, output_size) features.
        """
        with disable_autocast(rois):
            if not self.is_batched:
                # mmcv's kernels would silently misread channels-last features.
                feats = [feat.float().contiguous() for feat in feats]
                return super().forward(feats, rois, roi_scale_factor)
            # The clamp gives a valid index to an RoI with NaN coordinates.
            level_indices = self.map_roi_levels(rois, len(feats)).clamp(min=0)
            if roi_scale_factor is not None:
                rois = self.roi_rescale(rois, roi_scale_factor)
            flat_levels = [feat.permute(0, 2, 3, 1).reshape(-1, feat.shape[1]) for feat in feats]
            map_layouts = _get_map_layouts(feats)[level_indices, rois[:, 0].long()]
            spatial_scales = get_constant(
                tuple((layer.spatial_scale,) for layer in self.roi_layers), rois.device
            )
            flat_features = torch.cat(flat_levels)
            if flat_features.is_cpu:  # the CPU kernel accumulates gradients in the input's dtype
                flat_features = flat_features.float()
            bboxes = rois[:, 1:] * spatial_scales[level_indices]
            layer = self.roi_layers[0]
            return roi_align(
                flat_features, bboxes, map_layouts, layer.output_size[0], layer.sampling_ratio
            )


def _get_map_layouts(feats: Sequence[Tensor]) -> Tensor:
    """Return each feature map's width, height and offset in the concatenated pixels.

    The result is a (num_levels, B, 3) int32 tensor.
    """
    shapes = [feat.shape for feat in feats]
    pixel_counts = (batch_size * height * width for batch_size, _, height, width in shapes[:-1])
    level_offsets = accumulate(pixel_counts, initial=0)
    layouts = tuple(
        tuple((width, height, offset + index * width * height) for index in range(batch_size))
        for (batch_size, _, height, width), offset in zip(shapes, level_offsets, strict=True)
    )
    return get_constant(layouts, feats[0].device, torch.int32)
