"""CrowdHuman's AP and log-average miss rate."""

from collections.abc import Sequence
from typing import Any

from ...registry import METRICS
from ...structures.boxes import Detections, GroundTruth
from ...structures.instances import ImageDetections, ImageGroundTruth
from ..functional import crowdhuman
from ..functional.voc import PrecisionRecallCurve
from .rotated_ap import Curves, RotatedAP


@METRICS.register_module()
class CrowdHumanMetric(RotatedAP):
    """CrowdHuman's `AP50` and log-average miss rate `MR50`, from 0 to 1. A lower MR is better.

    Args:
        iou_thrs: IoU thresholds. A true positive needs an IoU strictly above the threshold.
        **kwargs: See `mmengine.evaluator.BaseMetric`.
    """

    default_prefix = "crowdhuman"
    rules = ("trapezia",)

    def __init__(self, iou_thrs: float | Sequence[float] = 0.5, **kwargs: Any) -> None:
        super().__init__(iou_thrs, **kwargs)

    def extract_sample(self, sample: dict) -> tuple[ImageDetections, ImageGroundTruth]:
        """Return the sample's detections and ground truth, both clipped to the image."""
        detections, ground_truth = super().extract_sample(sample)
        image_shape = sample["ori_shape"]
        return detections.clip_to_image(*image_shape), ground_truth.clip_to_image(*image_shape)

    def compute_curves(
        self, detections: Detections, ground_truth: GroundTruth, iou_thresholds: Sequence[float]
    ) -> list[Curves]:
        """Return, for each IoU threshold, one curve by the Caltech protocol, by class name."""
        detections, gt_count = detections.sort_by_score(), int((~ground_truth.difficult).sum())
        curves_by_threshold = []
        for iou_threshold in iou_thresholds:
            outcomes = crowdhuman.match_detections(detections, ground_truth, iou_threshold)
            curve = PrecisionRecallCurve.from_outcomes(outcomes, gt_count)
            curves_by_threshold.append({self.classes[0]: curve})
        return curves_by_threshold

    def _compute_curve_metrics(
        self, curve: PrecisionRecallCurve, iou_percent: str, image_count: int
    ) -> dict[str, float]:
        return {
            f"AP{iou_percent}": curve.compute_ap(*self.rules),
            f"MR{iou_percent}": crowdhuman.compute_log_average_miss_rate(curve, image_count),
        }
