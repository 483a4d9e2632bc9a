"""Tunes and compares NMS methods on a detector's raw outputs."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.structures import InstanceData
from numpy import ndarray
from torch import Tensor

from .. import ops
from ..errors import InputError
from ..evaluation.metrics.rotated_ap import Curves
from ..models.layers.nms import (
    NMS,
    FeatureNMS,
    PostProcessor,
    SoftNMS,
    build_post_processor,
    get_boxes_and_scores,
)
from ..structures.instances import ImageDetections
from ..structures.tiles import parse_tile_name
from .gt_matching import MATCH_IOU_THRESHOLD, compute_gt_densities, compute_pair_distances
from .raw_outputs import RawImage, RawOutputs

MIN_SUBSET_DETECTIONS = 30_000  # raw detections in the first round of successive halving

_IOU_THRESHOLDS = [step / 100 for step in range(100)]
_SIGMAS = 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0, 1.5, 2.5, 4.0, 8.0, 16.0
_N1_VALUES = 0.0, 0.1, 0.3, 0.5
_N2_VALUES = 0.1, 0.2, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 1.0
_DISTANCE_THRESHOLDS = 0.4, 0.6, 0.8, 1.0, 1.2


@dataclass(frozen=True)
class AdaptiveNMS(PostProcessor):
    """Adaptive-NMS with ground-truth densities. It needs labels, so it is not registered."""

    iou_threshold: float

    def select_detections(
        self, detections: InstanceData, labels: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """See `PostProcessor.select_detections`. `detections` must have (N,) `densities`."""
        boxes, scores = get_boxes_and_scores(detections)
        keep_indices = ops.adaptive_nms(
            boxes, scores, detections.densities, self.iou_threshold, labels
        )
        return keep_indices, scores[keep_indices]


class NMSResult(NamedTuple):
    """One method at its best settings. APs are mean AP50 over the classes, from 0 to 1.

    Attributes:
        title: The method's display name.
        nms: The post-processor with the highest AP on the tuning scenes.
        tuning_ap: That AP.
        aps: Its AP on the held-out scenes, by AP rule, such as 'voc07'.
        curves: Its precision-recall curves on the held-out scenes, by class name.
    """

    title: str
    nms: PostProcessor
    tuning_ap: float
    aps: dict[str, float]
    curves: Curves


class NMSComparison(NamedTuple):
    """The result of `tune_nms_methods`.

    Attributes:
        results: One result for each method.
        image_counts: The numbers of tuning images and of held-out images.
    """

    results: list[NMSResult]
    image_counts: tuple[int, int]

    @property
    def best_nms(self) -> PostProcessor:
        """The post-processor with the highest tuning AP, among those that a config can name.

        The held-out scenes do not affect the choice, so its reported AP is unbiased.
        """
        results = (result for result in self.results if not isinstance(result.nms, AdaptiveNMS))
        return max(results, key=lambda result: result.tuning_ap).nms


def tune_nms_methods(
    outputs: RawOutputs, track: Callable[[Sequence], Iterable] = iter
) -> NMSComparison:
    """Select each method's settings on half of the scenes, and evaluate them on the other half.

    Scenes are sorted by name and alternate between the halves. Tiles stay with their scene. A
    large tuning half is searched by successive halving: each round doubles the number of
    detections and keeps the better half of each method's settings.

    Args:
        outputs: The predictions before NMS. A field `densities` is added to them.
        track: Wraps each round's list of post-processors, for example in a progress bar.

    Raises:
        InputError: If either half has no ground truth.
    """
    images_by_scene: dict[str, list[RawImage]] = defaultdict(list)
    for image in outputs.images:
        image.predictions.densities = torch.from_numpy(compute_gt_densities(image))
        images_by_scene[parse_tile_name(image.ground_truth.image_path.stem).scene].append(image)
    scenes = [images_by_scene[name] for name in sorted(images_by_scene)]
    tuning_scenes = scenes[::2]
    tuning_set, held_out_set = _SceneSet(outputs, tuning_scenes), _SceneSet(outputs, scenes[1::2])
    if not (tuning_set.has_ground_truth and held_out_set.has_ground_truth):
        raise InputError(
            f"The test split has {len(scenes):,} scene(s). Tuning uses half of them and evaluation "
            "the other half, and one half has no labeled objects. Use a larger split."
        )
    grids = _build_search_grids(outputs)
    for scene_set in (*_sample_growing_subsets(outputs, tuning_scenes), tuning_set):
        candidates = list(dict.fromkeys(nms for grid in grids.values() for nms in grid))
        tuning_aps = {
            nms: _compute_mean_ap(scene_set.compute_curves(nms), outputs.metric.rules[-1])
            for nms in track(candidates)
        }
        grids = {title: _select_top_half(grid, tuning_aps) for title, grid in grids.items()}
    results = []
    for title, grid in grids.items():
        best_nms = max(grid, key=tuning_aps.__getitem__)
        curves = held_out_set.compute_curves(best_nms)
        aps = {rule: _compute_mean_ap(curves, rule) for rule in outputs.metric.rules}
        results.append(NMSResult(title, best_nms, tuning_aps[best_nms], aps, curves))
    return NMSComparison(results, (len(tuning_set.images), len(held_out_set.images)))


def apply_nms(
    image: RawImage, nms: PostProcessor, max_per_img: int | None = None
) -> ImageDetections:
    """Return the image's detections after `nms`: at most `max_per_img`, by descending score."""
    labels = None if nms.class_agnostic else image.predictions.labels
    keep_indices, scores = nms.select_detections(image.predictions, labels)
    return image.detections.select_with_scores(
        keep_indices[:max_per_img].numpy(), scores[:max_per_img].double().numpy()
    )


def has_embeddings(outputs: RawOutputs) -> bool:
    """Return whether the detector predicts the embeddings that FeatureNMS needs."""
    return "embeddings" in outputs.images[0].predictions


def compute_embedding_distances(outputs: RawOutputs) -> tuple[ndarray, ndarray]:
    """Return the (N,) same-object and (M,) different-object embedding distances of all images.

    See `compute_pair_distances` for the pairs that count.
    """
    same_object, different_objects = zip(*map(compute_pair_distances, outputs.images), strict=True)
    return np.concatenate(same_object), np.concatenate(different_objects)


def format_nms_settings(nms: PostProcessor) -> str:
    """Return the settings as keyword arguments, such as `sigma=0.5`, without the disabled flags."""
    return ", ".join(f"{key}={value!r}" for key, value in asdict(nms).items() if value is not False)


def format_nms_config(nms: PostProcessor, is_two_stage: bool) -> str:
    """Return a line of Python for a config that replaces the last stage's NMS with `nms`."""
    nms_cfg = f'dict(_delete_=True, type="mmsiou.{type(nms).__name__}", {format_nms_settings(nms)})'
    test_cfg = f"dict(rcnn=dict(nms={nms_cfg}))" if is_two_stage else f"dict(nms={nms_cfg})"
    return f"model = dict(test_cfg={test_cfg})"


class _SceneSet:
    """A subset of the test scenes, evaluated with the config's metric and `max_per_img`."""

    def __init__(self, outputs: RawOutputs, scenes: list[list[RawImage]]) -> None:
        self.metric = outputs.metric
        self.images = [image for scene in scenes for image in scene]
        max_per_img = outputs.test_cfg.get("max_per_img", -1)
        self.max_per_img = max_per_img if max_per_img > 0 else None
        self.ground_truth: Any = None
        if self.images:
            self.ground_truth = self.metric.concatenate_ground_truth(
                [image.ground_truth for image in self.images]
            )
        self.has_ground_truth = not (self.ground_truth is None or self.ground_truth.difficult.all())

    def compute_curves(self, nms: PostProcessor) -> Curves:
        """Return each class's precision-recall curve after `nms`."""
        detections = self.metric.concatenate_detections(
            [apply_nms(image, nms, self.max_per_img) for image in self.images]
        )
        return self.metric.compute_curves(detections, self.ground_truth, [MATCH_IOU_THRESHOLD])[0]


def _build_search_grids(outputs: RawOutputs) -> dict[str, Sequence[PostProcessor]]:
    """Return the post-processors to try, by the display name of their method."""
    grids: dict[str, Sequence[PostProcessor]] = {
        "Classical NMS": [NMS(threshold) for threshold in _IOU_THRESHOLDS],
        "Soft-NMS": [SoftNMS(sigma) for sigma in _SIGMAS],
        "Adaptive-NMS, ground-truth density": [
            AdaptiveNMS(threshold) for threshold in _IOU_THRESHOLDS
        ],
    }
    if has_embeddings(outputs):
        grids["FeatureNMS"] = [
            FeatureNMS(n1, n2, threshold)
            for n1, n2, threshold in product(_N1_VALUES, _N2_VALUES, _DISTANCE_THRESHOLDS)
            if n1 < n2
        ]
        grids["FeatureNMS, Salscheider (2020)"] = [FeatureNMS()]
        grids["FeatureNMS, embeddings alone"] = [FeatureNMS(n1=-1e-6, n2=1.0)]
    if configured_nms := build_post_processor(outputs.test_cfg):
        grids["As configured"] = [configured_nms]
    return grids


def _sample_growing_subsets(
    outputs: RawOutputs, scenes: list[list[RawImage]]
) -> Iterator[_SceneSet]:
    """Yield nested random subsets with ..., 1/4 and 1/2 of the detections in `scenes`.

    Each has at least `MIN_SUBSET_DETECTIONS`, so a small set of scenes has no subsets.
    """
    scenes = random.Random(0).sample(scenes, len(scenes))
    cumulative_counts = np.cumsum(
        [sum(len(image.predictions) for image in scene) for scene in scenes]
    )
    round_count = int(cumulative_counts[-1] // MIN_SUBSET_DETECTIONS).bit_length() - 1
    target_counts = cumulative_counts[-1] >> np.arange(1, round_count + 1)
    for scene_count in np.unique(cumulative_counts.searchsorted(target_counts)) + 1:
        if scene_count < len(scenes):
            subset = _SceneSet(outputs, scenes[:scene_count])
            if subset.has_ground_truth:
                yield subset


def _select_top_half(
    grid: Sequence[PostProcessor], aps: Mapping[PostProcessor, float]
) -> Sequence[PostProcessor]:
    """Return the half with the highest AP (at least two), in grid order, which breaks ties."""
    top_half = sorted(grid, key=aps.__getitem__, reverse=True)[: max(len(grid) // 2, 2)]
    return [nms for nms in grid if nms in top_half]


def _compute_mean_ap(curves: Curves, rule: str) -> float:
    return float(np.mean([curve.compute_ap(rule) for curve in curves.values()]))
