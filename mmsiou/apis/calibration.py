"""Calibrates an assigner's thresholds against IoU's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import Config

from ..analysis import anchor_setup, calibration, resized_samples
from .arguments import resolve_config


class CalibrationResult(NamedTuple):
    """The result of `calibrate`.

    The first three fields are tuples of `pos_iou_thr`, `neg_iou_thr`, and the counts of positive
    and negative anchors in the training split.

    Attributes:
        iou: IoU at its thresholds, which is the target.
        uncalibrated: The config's metric at IoU's thresholds.
        calibrated: The config's metric at the thresholds that come nearest to IoU's counts.
        config_snippet: Config code that sets the calibrated thresholds.
        is_two_stage: If True, the thresholds are for the RPN only.
        image_count: The images or tiles that contain objects.
        object_count: The objects in them.
        notes: How the scenes were tiled or resized.
    """

    iou: tuple[float, float, int, int]
    uncalibrated: tuple[float, float, int, int]
    calibrated: tuple[float, float, int, int]
    config_snippet: str
    is_two_stage: bool
    image_count: int
    object_count: int
    notes: list[str]


def calibrate(
    config: str | Path | Config, *, options: Mapping[str, Any] | None = None
) -> CalibrationResult:
    """Find the thresholds that match IoU's sample counts, as `mmsiou calibrate` does.

    Args:
        config: A config file, the name of a built-in config, or a `Config`, which is not modified.
        options: Config overrides by dotted key, as in `--cfg-options`.

    Returns:
        The thresholds and the anchor counts, before and after calibration.
    """
    cfg = resolve_config(config, options)
    setup, dataset = anchor_setup.AnchorSetup(cfg), resized_samples.read_resized_samples(cfg)
    counts = calibration.calibrate(setup, dataset.samples)
    return CalibrationResult(
        *counts,
        config_snippet=calibration.format_threshold_config(setup, counts),
        is_two_stage=bool(setup.train_cfg_key),
        image_count=len(dataset.samples),
        object_count=sum(len(sample.boxes) for sample in dataset.samples),
        notes=dataset.notes,
    )
