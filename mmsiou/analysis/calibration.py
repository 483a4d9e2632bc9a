"""Finds the thresholds at which a metric gives as many positives and negatives as IoU does."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..errors import InputError
from .anchor_setup import IOU_METRIC, AnchorSetup
from .parallel import map_in_threads
from .resized_samples import ResizedSample

STEP_COUNT = 1000  # thresholds have three decimals
# In float32, because the kernels compare scores with thresholds in float32.
_THRESHOLDS = (np.arange(STEP_COUNT + 1) / STEP_COUNT).astype(np.float32)


class AnchorCounts(NamedTuple):
    """A pair of thresholds, and the numbers of positive and negative anchors that they give."""

    pos_iou_thr: float
    neg_iou_thr: float
    positive_count: int
    negative_count: int


class Calibration(NamedTuple):
    """The anchor counts over all samples, under three settings.

    Attributes:
        iou: Plain IoU at its thresholds. These counts are the target.
        uncalibrated: The config's metric at IoU's thresholds.
        calibrated: The config's metric at the thresholds whose counts are closest to the target.
    """

    iou: AnchorCounts
    uncalibrated: AnchorCounts
    calibrated: AnchorCounts


def calibrate(setup: AnchorSetup, samples: Sequence[ResizedSample]) -> Calibration:
    """Search for the `pos_iou_thr` and `neg_iou_thr` that reproduce IoU's anchor counts.

    Low-quality matches count as positives, and `min_pos_iou` is not changed.

    Raises:
        InputError: If the assigner is ATSS, or `neg_iou_thr` is a range.
    """
    iou_rules = setup.iou_rules
    if setup.is_atss:
        raise InputError(
            "Calibration adjusts pos_iou_thr and neg_iou_thr, and ATSS has neither. "
            "Pass a config that uses mmsiou.ConstrainedSIoUAssigner."
        )
    if isinstance(iou_rules.neg_iou_thr, Sequence):
        raise InputError(
            f"neg_iou_thr={iou_rules.neg_iou_thr!r} is a range, which cannot be calibrated. "
            "Set it to a single number."
        )
    # No score reaches 2, so only the low-quality matches are positive. They do not depend on the
    # thresholds, so one pass and a histogram of the other scores give the counts at every step.
    low_quality_rules = replace(setup.rules, pos_iou_thr=2, neg_iou_thr=2)

    def count_anchors(sample: ResizedSample) -> tuple[ndarray, ndarray]:
        iou_gt_inds = setup.assign(sample, IOU_METRIC, iou_rules).gt_inds.numpy()
        assignment = setup.assign(sample, setup.metric, low_quality_rules)
        gt_inds, scores = assignment.gt_inds.numpy(), assignment.scores.numpy()
        (scored_indices,) = ((scores > 0) & (gt_inds == 0)).nonzero()
        low_quality_count = np.count_nonzero(gt_inds)
        counts = (
            np.count_nonzero(iou_gt_inds > 0),
            np.count_nonzero(iou_gt_inds == 0),
            low_quality_count,
            len(gt_inds) - low_quality_count,
        )
        return np.array(counts), _compute_score_histogram(scores[scored_indices])

    totals, histogram = np.zeros(4, int), np.zeros(STEP_COUNT + 1, int)
    for counts, sample_histogram in map_in_threads(count_anchors, samples, "Assigning anchors"):
        totals += counts
        histogram += sample_histogram
    iou_positive_count, iou_negative_count, low_quality_count, remaining_count = totals.tolist()
    counts_at_or_above = histogram[::-1].cumsum()[::-1]
    positive_counts = low_quality_count + counts_at_or_above
    negative_counts = remaining_count - counts_at_or_above

    def get_counts(pos_step: int, neg_step: int) -> AnchorCounts:
        return AnchorCounts(
            pos_step / STEP_COUNT,
            neg_step / STEP_COUNT,
            int(positive_counts[pos_step]),
            int(negative_counts[neg_step]),
        )

    iou_thresholds = iou_rules.pos_iou_thr, iou_rules.neg_iou_thr
    iou_pos_step, iou_neg_step = (
        min(round(threshold * STEP_COUNT), STEP_COUNT) for threshold in iou_thresholds
    )
    pos_step = _find_closest_step(positive_counts, iou_positive_count, iou_pos_step)
    neg_step = _find_closest_step(negative_counts[: pos_step + 1], iou_negative_count, iou_neg_step)
    return Calibration(
        iou=AnchorCounts(*iou_thresholds, iou_positive_count, iou_negative_count),
        uncalibrated=get_counts(iou_pos_step, iou_neg_step),
        calibrated=get_counts(pos_step, neg_step),
    )


def _compute_score_histogram(scores: ndarray) -> ndarray:
    """Return (STEP_COUNT + 1,) counts of the scores by the highest threshold that they reach."""
    nearest_steps = (scores * STEP_COUNT + 0.5).astype(int).clip(max=STEP_COUNT)
    steps = nearest_steps - (scores < _THRESHOLDS[nearest_steps])
    return np.bincount(steps, minlength=STEP_COUNT + 1)


def _find_closest_step(counts: ndarray, target_count: int, preferred_step: int) -> int:
    """Return the step above 0 whose count is closest. Ties go to the nearest `preferred_step`."""
    steps = np.arange(1, len(counts))
    order = np.lexsort((np.abs(steps - preferred_step), np.abs(counts[1:] - target_count)))
    return int(steps[order[0]])


def format_threshold_config(setup: AnchorSetup, calibration: Calibration) -> str:
    """Return two lines of Python for a config: `iou_thresholds`, and the calibrated thresholds."""
    iou, calibrated = calibration.iou, calibration.calibrated
    train_cfg = (
        f"assigner=dict(pos_iou_thr={calibrated.pos_iou_thr}, neg_iou_thr={calibrated.neg_iou_thr})"
    )
    if setup.train_cfg_key:
        train_cfg = f"{setup.train_cfg_key}=dict({train_cfg})"
    return (
        f"iou_thresholds = {(iou.pos_iou_thr, iou.neg_iou_thr)}\n"
        f"model = dict(train_cfg=dict({train_cfg}))"
    )
