"""The box head with two shared fully connected layers."""

from collections.abc import Sequence

import torch
from mmdet import models as upstream
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from ....registry import MODELS
from ...devices import disable_autocast
from ...layers.nms import build_post_processor
from ...layers.postprocessing import decode_batch, split_by_image, suppress_batch
from ...losses.bbox_regression import compute_bbox_loss
from ...task_modules.targets import Targets
from ...utils import BoxesLike, count_per_image, gather_batched


@MODELS.register_module()
class Shared2FCBBoxHead(upstream.Shared2FCBBoxHead):
    """A batched `Shared2FCBBoxHead` that supports mixed precision and a `PostProcessor`."""

    def forward(self, x: Tensor) -> tuple:
        """Return upstream's `cls_score` and `bbox_pred`, in float32 even under autocast."""
        return tuple(None if output is None else output.float() for output in super().forward(x))

    def compute_losses(
        self, cls_score: Tensor, bbox_pred: Tensor, priors: BoxesLike, targets: Targets
    ) -> dict[str, Tensor]:
        """Compute the losses of the M sampled proposals of a batch, including the padding.

        Args:
            cls_score: (M, num_classes + 1) logits.
            bbox_pred: (M, num_classes × encode_size) deltas, or (M, encode_size) if class-agnostic.
            priors: (M, box_dim) proposals.
            targets: Their targets, in which the padding has weight 0.

        Returns:
            The scalars `loss_cls`, `loss_bbox` and `acc`, the classification accuracy in percent.
        """
        labels, label_weights = targets.labels, targets.label_weights
        valid_mask = label_weights > 0
        avg_factor = valid_mask.sum().clamp(min=1)
        is_correct = (cls_score.argmax(1) == labels) & valid_mask
        loss_cls = self.loss_cls(cls_score, labels, label_weights, avg_factor=avg_factor)
        accuracy = 100 * is_correct.sum() / avg_factor
        deltas = self._select_class_deltas(bbox_pred, labels)
        loss_bbox = compute_bbox_loss(self, deltas, priors, targets, avg_factor)
        return dict(loss_cls=loss_cls, acc=accuracy, loss_bbox=loss_bbox)

    def predict_by_feat(
        self,
        rois: Sequence[Tensor],
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        batch_img_metas: list[dict],
        rcnn_test_cfg: dict | None = None,
        rescale: bool = False,
    ) -> list[InstanceData]:
        """Return each image's detections. See `BBoxHead.predict_by_feat`."""
        if rcnn_test_cfg is None or not (build_post_processor(rcnn_test_cfg) and self.with_reg):
            return super().predict_by_feat(
                rois, cls_scores, bbox_preds, batch_img_metas, rcnn_test_cfg, rescale
            )
        batch_size = len(rois)
        flat_rois, logits = torch.cat(tuple(rois)), torch.cat(tuple(cls_scores))
        scores = (
            self.loss_cls.get_activation(logits) if self.custom_cls_channels else logits.softmax(1)
        )
        roi_indices, labels = (scores[:, :-1] > rcnn_test_cfg["score_thr"]).nonzero().T
        image_indices = flat_rois[roi_indices, 0].long()
        deltas = self._select_class_deltas(torch.cat(tuple(bbox_preds))[roi_indices], labels)
        prior_counts = count_per_image(image_indices, batch_size)
        with disable_autocast(flat_rois):
            priors = flat_rois[roi_indices, 1:]
            bboxes = decode_batch(
                self.bbox_coder, priors, deltas, prior_counts, batch_img_metas, rescale
            )
            detections = InstanceData(
                bboxes=get_box_tensor(bboxes),
                scores=scores[roi_indices, labels],
                labels=labels,
                image_indices=image_indices,
            )
            detections = suppress_batch(detections, labels, batch_size, rcnn_test_cfg)
        return split_by_image(detections, batch_size)

    def _select_class_deltas(self, bbox_pred: Tensor, labels: Tensor) -> Tensor:
        """Return the (M, encode_size) deltas for `labels`; the last class's for the background."""
        if self.reg_class_agnostic or self.num_classes == 1:
            return bbox_pred
        class_indices = labels.clamp(max=self.num_classes - 1)[:, None]
        deltas_by_class = bbox_pred.unflatten(1, (self.num_classes, -1))
        return gather_batched(deltas_by_class, class_indices).squeeze(1)
