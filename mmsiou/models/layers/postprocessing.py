"""Decodes, filters and suppresses the detections of a whole batch.

The M detections of a batch are one `InstanceData`, sorted by its (M,) field `image_indices`.
"""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import torch
from mmcv.ops import batched_nms
from mmdet.structures.bbox import cat_boxes, get_box_wh, scale_boxes
from mmengine.structures import InstanceData
from torch import Tensor

from ..task_modules.coders import use_device_constants
from ..utils import BoxesLike, count_per_image, select_instances
from .nms import build_post_processor, get_boxes_and_scores

NO_LIMIT = 2**31  # disables `max_per_img` in every head; upstream heads differ on what −1 means


def select_topk_per_group(scores: Tensor, group_ids: Tensor, k: int) -> Tensor:
    """Select the `k` highest scores of each group, or all scores if `k` is below 1.

    Args:
        scores: (M,) scores.
        group_ids: (M,) integers.

    Returns:
        Indices by ascending group, then by descending score. Ties keep their input order.
    """
    score_order = scores.argsort(descending=True, stable=True)
    group_ids, group_order = group_ids[score_order].sort(stable=True)
    if not 0 < k < len(scores):
        return score_order[group_order]
    indices = torch.arange(len(scores), device=scores.device)
    ranks = indices - torch.searchsorted(group_ids, group_ids)
    return score_order[group_order][ranks < k]


def decode_batch(
    coder: Any,
    priors: BoxesLike,
    deltas: Tensor,
    prior_counts: Sequence[int],
    batch_img_metas: Sequence[dict],
    rescale: bool,
) -> BoxesLike:
    """Decode boxes, with one coder call per run of images that have the same shape and scale.

    Args:
        coder: A box coder, which receives each image's `img_shape` as `max_shape`.
        priors: (M, box_dim) priors, sorted by image.
        deltas: (M, encode_size) regression outputs.
        prior_counts: The number of priors of each image.
        batch_img_metas: Each image's `img_shape` and, with `rescale`, its `scale_factor`.
        rescale: Whether to map the boxes from the network's input to the original image.

    Returns:
        The M boxes, in the type that `coder` returns.
    """
    keys = [
        (tuple(img_meta["img_shape"]), tuple(img_meta["scale_factor"]) if rescale else ())
        for img_meta in batch_img_metas
    ]
    groups = groupby(zip(keys, prior_counts, strict=True), itemgetter(0))
    bbox_chunks, end = [], 0
    with use_device_constants(coder, deltas.device) as device_coder:
        for (img_shape, scale_factor), group in groups:
            start, end = end, end + sum(count for _, count in group)
            bboxes = device_coder.decode(priors[start:end], deltas[start:end], max_shape=img_shape)
            if rescale:
                bboxes = scale_boxes(bboxes, [1 / scale for scale in scale_factor])
            bbox_chunks.append(bboxes)
    return bbox_chunks[0] if len(bbox_chunks) == 1 else cat_boxes(bbox_chunks)


def get_min_size_mask(bboxes: BoxesLike, cfg: dict) -> Tensor:
    """Return an (M,) bool mask of the boxes whose width and height exceed `cfg.min_bbox_size`.

    It is False for a box with a NaN size, even if `min_bbox_size` is unset.
    """
    return torch.minimum(*get_box_wh(bboxes)) > cfg.get("min_bbox_size", -1)


def suppress_batch(
    detections: InstanceData, group_ids: Tensor, batch_size: int, cfg: dict
) -> InstanceData:
    """Apply `cfg.nms` within each image and group, then `cfg.max_per_img` within each image.

    Args:
        detections: The M detections of the batch.
        group_ids: (M,) class labels or, for an RPN, level indices.

    Returns:
        The kept detections with their final scores, by image and then by descending score.
    """
    if len(detections) and (post_processor := build_post_processor(cfg)):
        nms_labels = detections.image_indices
        if not post_processor.class_agnostic:
            nms_labels = group_ids * batch_size + nms_labels
        keep_indices, scores = post_processor.select_detections(detections, nms_labels)
    elif len(detections) and cfg.get("nms"):
        keep_indices, scores = _suppress_with_mmcv(detections, group_ids, batch_size, cfg["nms"])
    else:
        keep_indices = torch.arange(len(detections), device=group_ids.device)
        scores = detections.scores
    topk_indices = select_topk_per_group(
        scores, detections.image_indices[keep_indices], cfg.get("max_per_img", -1)
    )
    detections = select_instances(detections, keep_indices[topk_indices])
    detections.scores = scores[topk_indices]
    return detections


def split_by_image(detections: InstanceData, batch_size: int) -> list[InstanceData]:
    """Return each image's detections. This removes `image_indices` from `detections`."""
    detection_counts = count_per_image(detections.pop("image_indices"), batch_size)
    chunks_by_field = {name: values.split(detection_counts) for name, values in detections.items()}
    return [
        InstanceData(**{name: chunks[index] for name, chunks in chunks_by_field.items()})
        for index in range(batch_size)
    ]


def _suppress_with_mmcv(
    detections: InstanceData, group_ids: Tensor, batch_size: int, nms_cfg: dict
) -> tuple[Tensor, Tensor]:
    """Run mmcv's `batched_nms` on each image, and return the (K,) kept indices and scores."""
    bboxes, scores = get_boxes_and_scores(detections)
    keep_indices, final_scores = [], []
    all_indices = torch.arange(len(detections), device=group_ids.device)
    detection_counts = count_per_image(detections.image_indices, batch_size)
    for indices in filter(len, all_indices.split(detection_counts)):
        scored_bboxes, local_indices = batched_nms(
            bboxes[indices], scores[indices], group_ids[indices], nms_cfg
        )
        keep_indices.append(indices[local_indices])
        final_scores.append(scored_bboxes[:, -1])
    return torch.cat(keep_indices), torch.cat(final_scores)
