"""The pairwise margin loss that trains the embeddings of FeatureNMS."""

import torch
from torch import Tensor, nn

from ...errors import InputError
from ...ops.checks import check_vector_lengths
from ...registry import MODELS
from ...utils.validation import check_positive
from ..devices import disable_autocast


@MODELS.register_module()
class MarginLoss(nn.Module):
    """The mean margin loss over all pairs of positive anchors.

    With d the Euclidean distance of their embeddings, a pair contributes max(0, d − (β − α)) if
    both anchors have the same ground-truth box, and max(0, (β + α) − d) otherwise.

    Args:
        alpha: The margin α.
        beta: The decision boundary β, which corresponds to FeatureNMS's `threshold`.
        max_anchors: If an image has more positive anchors, a random subset of this size is used.
        loss_weight: Scales the result.
    """

    def __init__(
        self, alpha: float = 0.2, beta: float = 1.0, max_anchors: int = 5000, loss_weight: float = 1
    ) -> None:
        super().__init__()
        check_positive("beta", beta)
        if not 0 <= alpha <= beta:
            raise InputError(f"alpha={alpha!r} is not valid. Use a number from 0 to beta={beta!r}.")
        if not isinstance(max_anchors, int) or max_anchors < 2:
            raise InputError(
                f"max_anchors={max_anchors!r} is not valid. Use an integer of at least 2."
            )
        self.alpha, self.beta = alpha, beta
        self.max_anchors, self.loss_weight = max_anchors, loss_weight

    def forward(self, embeddings: Tensor, gt_inds: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the scalar loss of one image.

        Args:
            embeddings: (P, D) embeddings of positive anchors.
            gt_inds: (P,) index of each anchor's ground-truth box.
            mask: (P,) bool, False for padding. With a mask, P must not exceed `max_anchors`.
        """
        check_vector_lengths(len(embeddings), gt_inds=gt_inds)
        if mask is None and len(gt_inds) > self.max_anchors:
            indices = torch.randperm(len(gt_inds), device=gt_inds.device)[: self.max_anchors]
            embeddings, gt_inds = embeddings[indices], gt_inds[indices]
        with disable_autocast(embeddings):
            embeddings = embeddings.to(torch.promote_types(embeddings.dtype, torch.float32))
            # Unlike a square root, `cdist` has a finite gradient at a distance of 0.
            offsets = torch.cdist(embeddings, embeddings) - self.beta
            is_same_gt = gt_inds[:, None] == gt_inds
            losses = (self.alpha + torch.where(is_same_gt, offsets, -offsets)).relu()
            if mask is None:
                # With no pairs the loss is 0, and still gives every parameter a gradient.
                pair_count = max(len(gt_inds) * (len(gt_inds) - 1), 1)
                return self.loss_weight * losses.sum() / pair_count
            weights, anchor_count = mask.to(losses.dtype), mask.sum()
            total = (losses @ weights).dot(weights)
            return self.loss_weight * total / (anchor_count * (anchor_count - 1)).clamp(min=1)
