"""Average precision of rotated boxes. It is the base class of the other metrics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from ...errors import InputError
from ...registry import METRICS
from ...structures.boxes import Detections, GroundTruth
from ...structures.instances import (
    ImageDetections,
    ImageGroundTruth,
    concatenate_detections,
    concatenate_ground_truth,
)
from ...utils.log import log_warning
from ..data_samples import extract_detections, extract_ground_truth
from ..functional import voc
from ..functional.scoring import DetectionMatcher

Curves = dict[str, voc.PrecisionRecallCurve]  # by class name


@METRICS.register_module()
class RotatedAP(BaseMetric):
    """AP of rotated boxes by both VOC rules, as `AP50_voc07` and so on, from 0 to 1.

    Images are scored as they are loaded, so tiles are not merged. The mean is over the classes
    that have ground truth.

    Args:
        iou_thrs: IoU thresholds. A true positive needs an IoU strictly above the threshold.
        **kwargs: See `mmengine.evaluator.BaseMetric`.
    """

    default_prefix = "rotated"
    rules: tuple[str, ...] = voc.RULES  # `tune-nms` maximizes the last one

    def __init__(self, iou_thrs: float | Sequence[float] = (0.5, 0.75), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.iou_thrs = np.atleast_1d(iou_thrs).tolist()
        if not all(0 <= threshold < 1 for threshold in self.iou_thrs):
            raise InputError(f"iou_thrs={iou_thrs!r} is not valid. Use values from 0 to below 1.")

    @property
    def classes(self) -> Sequence[str]:
        """The class names in `dataset_meta`, which the runner sets."""
        return self.dataset_meta["classes"]

    def extract_sample(self, sample: dict) -> tuple[ImageDetections, ImageGroundTruth]:
        """Return the detections and the ground truth of a `DetDataSample` given as a dict."""
        return extract_detections(sample, self.classes), extract_ground_truth(sample)

    def concatenate_detections(self, images: Sequence[ImageDetections]) -> Detections:
        """Return the detections of `images` as one collection, ready for `compute_curves`."""
        return concatenate_detections(images, self.classes)

    def concatenate_ground_truth(self, images: Sequence[ImageGroundTruth]) -> GroundTruth | None:
        """Return the ground truth of `images`. A subclass returns None if they are unlabeled."""
        return concatenate_ground_truth(images, self.classes)

    def compute_curves(
        self, detections: Detections, ground_truth: GroundTruth, iou_thresholds: Sequence[float]
    ) -> list[Curves]:
        """Return, for each IoU threshold, the precision-recall curves by class name."""
        return DetectionMatcher(detections, ground_truth).compute_curves(iou_thresholds)

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Store each sample's detections and ground truth. See `BaseMetric.process`."""
        self.results += map(self.extract_sample, data_samples)

    def compute_metrics(
        self, results: list[tuple[ImageDetections, ImageGroundTruth]]
    ) -> dict[str, float]:
        """Log the metrics of each class, and return their means. Empty without ground truth."""
        detections, ground_truth = zip(*results, strict=True)
        return self._compute_and_log_metrics(
            self.concatenate_detections(detections), self.concatenate_ground_truth(ground_truth)
        )

    def _compute_and_log_metrics(
        self, detections: Detections, ground_truth: GroundTruth | None
    ) -> dict[str, float]:
        if ground_truth is None or ground_truth.difficult.all():
            log_warning("The images have no labeled objects, so AP is undefined.")
            return {}
        curves_by_threshold = self.compute_curves(detections, ground_truth, self.iou_thrs)
        metrics_by_class: dict[str, dict[str, float]] = {}
        for iou_threshold, curves in zip(self.iou_thrs, curves_by_threshold, strict=True):
            for class_name, curve in curves.items():
                metrics = self._compute_curve_metrics(
                    curve, f"{100 * iou_threshold:g}", len(ground_truth.images)
                )
                metrics_by_class.setdefault(class_name, {}).update(metrics)
        class_metrics = list(metrics_by_class.values())
        means = {
            name: float(np.mean([metrics[name] for metrics in class_metrics]))
            for name in class_metrics[0]
        }
        print_log(_format_table([*metrics_by_class.items(), ("mean", means)]), "current")
        return means

    def _compute_curve_metrics(
        self, curve: voc.PrecisionRecallCurve, iou_percent: str, image_count: int
    ) -> dict[str, float]:
        """Return the metrics of one class at one IoU threshold, by name."""
        return {f"AP{iou_percent}_{rule}": curve.compute_ap(rule) for rule in self.rules}


def _format_table(rows: list[tuple[str, dict[str, float]]]) -> str:
    width = max(len(title) for title, _ in rows)
    lines = ["In percent", " " * width + "".join(f"{name:>12}" for name in rows[0][1])]
    for title, metrics in rows:
        cells = "".join(f"{100 * value:12.2f}" for value in metrics.values())
        lines.append(title.ljust(width) + cells)
    return "\n".join(lines)
