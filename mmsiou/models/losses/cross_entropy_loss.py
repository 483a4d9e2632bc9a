"""The cross-entropy loss."""

from typing import Any

from mmdet import models as upstream
from torch import Tensor

from ...registry import MODELS
from .utils import encode_one_hot

_DEFAULT_IGNORE_INDEX = -100  # as in upstream


@MODELS.register_module()
class CrossEntropyLoss(upstream.CrossEntropyLoss):
    """Upstream's `CrossEntropyLoss`, without the host synchronization of its one-hot encoding."""

    def forward(
        self, scores: Tensor, label: Tensor, weight: Tensor | None = None, *args: Any, **kwargs: Any
    ) -> Tensor:
        """Return the loss of (M, C) logits and (M,) labels. See upstream's `forward`."""
        if self.use_sigmoid and label.ndim < scores.ndim:
            ignore_index = kwargs.get("ignore_index", self.ignore_index)
            if ignore_index is None:
                ignore_index = _DEFAULT_IGNORE_INDEX
            valid_mask = (label >= 0) & (label != ignore_index)
            weight = (valid_mask if weight is None else weight * valid_mask)[:, None]
            label = encode_one_hot(label, scores.shape[1]).long()
        return super().forward(scores, label, weight, *args, **kwargs)
