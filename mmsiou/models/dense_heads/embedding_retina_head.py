"""RetinaNet's head with an embedding per anchor, for FeatureNMS (Salscheider, 2020)."""

from collections.abc import Iterator
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...errors import InputError
from ...ops.deferred import is_asynchronous
from ...registry import MODELS
from ..devices import disable_autocast
from ..losses.margin_loss import MarginLoss
from ..utils import count_per_image, flatten_levels, gather_batched
from .retina_head import RetinaHead

_WEIGHTED_LOSS_NAMES = "loss_cls", "loss_bbox", "loss_embedding"  # the order of `log_variances`


@MODELS.register_module()
class EmbeddingRetinaHead(RetinaHead):
    """`RetinaHead` with an embedding branch, for rotated or horizontal boxes.

    The other parameters keep their names, so a plain RetinaNet's checkpoint can be fine-tuned with
    `load_from`.

    Args:
        embedding_length: The dimension D of an embedding.
        loss_embedding: The config of the embedding loss; its default type is `mmsiou.MarginLoss`.
        learn_loss_weights: Whether each of the three losses L becomes exp(−s)·L + s, with a learned
            log-variance s.
    """

    def __init__(
        self,
        *args: Any,
        embedding_length: int = 32,
        loss_embedding: dict | None = None,
        learn_loss_weights: bool = False,
        **kwargs: Any,
    ) -> None:
        if not isinstance(embedding_length, int) or embedding_length < 2:
            raise InputError(
                f"embedding_length={embedding_length!r} is not valid. Use an integer of at least 2."
            )
        self.embedding_length = embedding_length
        super().__init__(*args, **kwargs)
        if self.train_cfg and not self.is_batched:
            raise InputError(
                f"EmbeddingRetinaHead does not support {type(self.sampler).__name__}. Set "
                "train_cfg.sampler to a PseudoSampler or a RandomSampler."
            )
        self.loss_embedding = MODELS.build({"type": "mmsiou.MarginLoss", **(loss_embedding or {})})
        self.log_variances = (
            nn.Parameter(torch.zeros(len(_WEIGHTED_LOSS_NAMES))) if learn_loss_weights else None
        )

    def _init_layers(self) -> None:
        super()._init_layers()
        channel_counts = [self.in_channels] + [self.feat_channels] * self.stacked_convs
        conv_options = dict(padding=1, conv_cfg=self.conv_cfg, norm_cfg=self.norm_cfg)
        self.embedding_convs = nn.Sequential(
            *(
                ConvModule(in_channels, self.feat_channels, 3, **conv_options)
                for in_channels in channel_counts[:-1]
            )
        )
        out_channels = self.num_base_priors * self.embedding_length
        self.retina_embedding = nn.Conv2d(channel_counts[-1], out_channels, 3, padding=1)

    def forward_single(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return one level's upstream outputs, and (B, num_base_priors × D, H, W) embeddings."""
        return *super().forward_single(x), self.retina_embedding(self.embedding_convs(x))

    def loss_by_feat(
        self,
        cls_scores: list[Tensor],
        bbox_preds: list[Tensor],
        embeddings: list[Tensor],
        *args: Any,
        **kwargs: Any,
    ) -> dict[str, list[Tensor]]:
        """Compute the losses of `RetinaHead`, and the loss of the per-level `embeddings`.

        Returns:
            Lists of scalars, whose sums are the losses. `loss_embedding` has one entry per image,
            or a single entry with `learn_loss_weights`.
        """
        with disable_autocast(embeddings[0]):
            losses, assigned_gt_inds, sampled_indices = self._compute_batched_losses(
                cls_scores, bbox_preds, *args, **kwargs
            )
            flat_embeddings = flatten_levels(embeddings, self.embedding_length)
            if sampled_indices is not None:
                flat_embeddings = gather_batched(flat_embeddings, sampled_indices)
            losses["loss_embedding"] = [
                self.loss_embedding(*arguments) / len(assigned_gt_inds)
                for arguments in self._select_positives(flat_embeddings, assigned_gt_inds)
            ]
        if self.log_variances is not None:
            for name, log_variance in zip(_WEIGHTED_LOSS_NAMES, self.log_variances, strict=True):
                loss = sum(losses[name][1:], start=losses[name][0])
                losses[name] = [loss * (-log_variance).exp() + log_variance]
        return losses

    @torch.no_grad()
    def predict_by_feat(  # type: ignore[override]
        self,
        cls_scores: list[Tensor],
        bbox_preds: list[Tensor],
        embeddings: list[Tensor],
        batch_img_metas: list[dict] | None = None,
        cfg: dict | None = None,
        rescale: bool = False,
        with_nms: bool = True,
    ) -> list[InstanceData]:
        """Return each image's detections, with an (M, D) field `embeddings` of unit vectors.

        Callers pass the outputs of `forward` positionally, so the per-level `embeddings` replace
        `score_factors`. The other arguments are those of `BaseDenseHead.predict_by_feat`.
        """
        cfg, batch_img_metas = self.test_cfg if cfg is None else cfg, batch_img_metas or []
        with disable_autocast(cls_scores[0]):
            detections, anchor_indices = self._decode_detections(
                cls_scores, bbox_preds, batch_img_metas, cfg, rescale
            )
            flat_embeddings = flatten_levels(embeddings, self.embedding_length)
            detections.embeddings = _normalize_embeddings(
                flat_embeddings[detections.image_indices, anchor_indices]
            )
            return self._filter_detections(detections, len(batch_img_metas), cfg, with_nms)

    def _select_positives(self, embeddings: Tensor, assigned_gt_inds: Tensor) -> Iterator[tuple]:
        """Return `loss_embedding`'s arguments for each image, from (B, N, D) and (B, N) inputs."""
        is_positive, loss = assigned_gt_inds > 0, self.loss_embedding
        if type(loss) is MarginLoss and is_asynchronous(embeddings.device):
            # Padded to a fixed size, because counting the positives would synchronize with a GPU.
            keys = torch.rand(is_positive.shape, device=is_positive.device) + is_positive * 2
            indices = keys.topk(min(loss.max_anchors, keys.shape[1]), sorted=False).indices
            gt_inds = assigned_gt_inds.gather(1, indices)
            unit_embeddings = _normalize_embeddings(gather_batched(embeddings, indices))
            return zip(unit_embeddings, gt_inds, gt_inds > 0, strict=True)
        image_indices, indices = is_positive.nonzero().T
        positive_counts = count_per_image(image_indices, len(is_positive))
        return zip(
            _normalize_embeddings(embeddings[image_indices, indices]).split(positive_counts),
            assigned_gt_inds[image_indices, indices].split(positive_counts),
            strict=True,
        )


def _normalize_embeddings(embeddings: Tensor) -> Tensor:
    return nn.functional.normalize(embeddings.float(), dim=-1, eps=1e-6)
