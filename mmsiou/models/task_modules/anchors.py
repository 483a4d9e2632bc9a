"""The concatenated anchors of all pyramid levels, cached by input size."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import torch
from mmdet.models.task_modules.prior_generators import anchor_inside_flags
from mmdet.structures.bbox import cat_boxes
from torch import Tensor

from ..devices import get_constant


class AnchorGrid:
    """The anchors of one input size.

    Args:
        generator: An `AnchorGenerator`.
        featmap_sizes: The (height, width) of each level's feature map.
        device: The device of the anchors.

    Attributes:
        boxes: (N, box_dim) anchors, level by level, in the type that `generator` returns.
        counts: The number of anchors of each level.
        level_offsets: The index of each level's first anchor.
    """

    def __init__(self, generator: Any, featmap_sizes: tuple, device: torch.device) -> None:
        self.generator, self.featmap_sizes, self.device = generator, featmap_sizes, device
        level_anchors = generator.grid_priors(featmap_sizes, device=device)
        self.boxes = cat_boxes(level_anchors)
        self.num_level_priors = [len(anchors) for anchors in level_anchors]
        self.level_offsets = tuple(accumulate(self.num_level_priors[:-1], initial=0))
        self._valid_flags_by_pad_shape: dict[tuple, Tensor] = {}

    def get_level_indices(self, anchor_indices: Tensor) -> Tensor:
        """Return the pyramid level of each of `anchor_indices`, in the same shape."""
        boundaries = get_constant(self.level_offsets[1:], self.device, torch.long)
        return torch.bucketize(anchor_indices, boundaries, right=True)

    def get_exclusion_mask(self, img_meta: dict, allowed_border: int) -> Tensor:
        """Return an (N,) bool mask of the anchors that training excludes for one image.

        Args:
            img_meta: The image's `pad_shape` and `img_shape`. Anchors whose grid cell lies outside
                `pad_shape` are excluded.
            allowed_border: If not negative, anchors that extend more pixels than this beyond
                `img_shape` are also excluded.
        """
        pad_shape = tuple(img_meta["pad_shape"][:2])
        if pad_shape not in self._valid_flags_by_pad_shape:
            level_flags = self.generator.valid_flags(self.featmap_sizes, pad_shape, self.device)
            self._valid_flags_by_pad_shape[pad_shape] = torch.cat(level_flags)
        valid_flags = self._valid_flags_by_pad_shape[pad_shape]
        return ~anchor_inside_flags(self.boxes, valid_flags, img_meta["img_shape"], allowed_border)


def get_anchor_grid(generator: Any, feature_maps: Sequence[Tensor]) -> AnchorGrid:
    """Return the cached anchors for one (B, C, H, W) feature map per level."""
    featmap_sizes = tuple(tuple(feature_map.shape[-2:]) for feature_map in feature_maps)
    return _build_anchor_grid(generator, featmap_sizes, feature_maps[0].device)


@lru_cache(maxsize=32)
def _build_anchor_grid(generator: Any, featmap_sizes: tuple, device: torch.device) -> AnchorGrid:
    with torch.inference_mode(False):  # a later training step may reuse the cached anchors
        return AnchorGrid(generator, featmap_sizes, device)
