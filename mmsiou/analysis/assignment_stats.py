"""Counts each object's positive anchors under a config's assigner and under plain IoU."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .. import ops
from .anchor_setup import IOU_METRIC, AnchorSetup
from .parallel import map_in_threads
from .resized_samples import ResizedSample

SWEEP_LAMS = 0.1, 0.3, 0.5, 0.7, 1.0, 1.5
MAX_SUBSET_SIZE = 500  # samples, for the λ sweep and the histogram, which are slower
HISTOGRAM_BIN_COUNT = 50
HISTOGRAM_MIN_IOU = 0.1  # as in Fig. 5 of the paper
SIOU_METRIC = ops.Metric("siou", None)


class MatchStats(NamedTuple):
    """The anchors that one assignment matches to each of G objects.

    Attributes:
        positive_counts: (G,) number of positive anchors.
        max_scores: (G,) highest score among those anchors, or 0 without any.
    """

    positive_counts: ndarray
    max_scores: ndarray

    @classmethod
    def from_assignment(cls, assignment: ops.Assignment, gt_count: int) -> "MatchStats":
        """Summarize the assignment of one image, which has `gt_count` objects."""
        assigned_gt_inds = assignment.gt_inds.numpy()
        (positive_indices,) = (assigned_gt_inds > 0).nonzero()
        gt_indices = assigned_gt_inds[positive_indices] - 1
        max_scores = np.zeros(gt_count, np.float32)
        np.maximum.at(max_scores, gt_indices, assignment.scores.numpy()[positive_indices])
        return cls(np.bincount(gt_indices, minlength=gt_count), max_scores)

    @classmethod
    def concatenate(cls, image_stats: Sequence["MatchStats"]) -> "MatchStats":
        """Join the statistics of several images, in order."""
        return cls(*map(np.concatenate, zip(*image_stats, strict=True)))


class AssignmentStats(NamedTuple):
    """The geometry and the matches of the G objects of all samples, in the samples' order.

    Attributes:
        sample_indices: (G,) index of each object's sample.
        class_ids: (G,) class indices.
        sizes: (G,) square root of the area, in resized pixels.
        aspect_ratios: (G,) long side divided by short side.
        angles: (G,) angle between the long side and the x axis, from 0 to 90 degrees.
        config_matches: The matches under the config's assigner.
        iou_matches: The matches under plain IoU.
        matches_by_lam: The matches under each λ, for the objects of an evenly spaced subset of
            at most `MAX_SUBSET_SIZE` samples. Empty for ATSS.
        siou_iou_histogram: (B, B) counts of that subset's anchors by their maximum SIoU (rows)
            and maximum IoU (columns), for anchors with an IoU of at least `HISTOGRAM_MIN_IOU`.
    """

    sample_indices: ndarray
    class_ids: ndarray
    sizes: ndarray
    aspect_ratios: ndarray
    angles: ndarray
    config_matches: MatchStats
    iou_matches: MatchStats
    matches_by_lam: dict[float, MatchStats]
    siou_iou_histogram: ndarray


def compute_assignment_stats(
    setup: AnchorSetup, samples: Sequence[ResizedSample]
) -> AssignmentStats:
    """Assign anchors in all `samples`, which must not be empty, and return the statistics."""
    config_matches, iou_matches = _compare_with_iou(setup, samples)
    subset = samples[:: -(-len(samples) // MAX_SUBSET_SIZE)]
    matches_by_lam, siou_iou_histogram = _sweep_metrics(setup, subset)
    _, _, widths, heights, radians = np.concatenate([sample.boxes.numpy() for sample in samples]).T
    gt_counts = [len(sample.boxes) for sample in samples]
    return AssignmentStats(
        sample_indices=np.repeat(np.arange(len(samples)), gt_counts),
        class_ids=np.concatenate([sample.class_ids.numpy() for sample in samples]),
        sizes=np.sqrt(widths * heights),
        aspect_ratios=np.maximum(widths, heights) / np.minimum(widths, heights),
        angles=np.abs((np.degrees(radians) + 90 * (widths >= heights)) % 180 - 90),
        config_matches=config_matches,
        iou_matches=iou_matches,
        matches_by_lam=matches_by_lam,
        siou_iou_histogram=siou_iou_histogram,
    )


def _compare_with_iou(
    setup: AnchorSetup, samples: Sequence[ResizedSample]
) -> tuple[MatchStats, MatchStats]:
    """Return the matches under the config's assigner, and those under plain IoU."""

    def match_sample(sample: ResizedSample) -> list[MatchStats]:
        assignments = (
            setup.assign_as_configured(sample),
            setup.assign(sample, IOU_METRIC, setup.iou_rules),
        )
        return [MatchStats.from_assignment(result, len(sample.boxes)) for result in assignments]

    config_matches, iou_matches = zip(
        *map_in_threads(match_sample, samples, "Assigning anchors"), strict=True
    )
    return MatchStats.concatenate(config_matches), MatchStats.concatenate(iou_matches)


def _sweep_metrics(
    setup: AnchorSetup, samples: Sequence[ResizedSample]
) -> tuple[dict[float, MatchStats], ndarray]:
    """Return the matches under each λ, and the histogram of SIoU against IoU."""
    constrained_metric = replace(setup.metric, constraint=setup.metric.constraint or "soft")
    lams = () if setup.is_atss else sorted({*SWEEP_LAMS, constrained_metric.lam})

    def sweep_sample(sample: ResizedSample) -> tuple[list[MatchStats], ndarray]:
        ious = setup.assign(sample, IOU_METRIC, setup.rules).scores.numpy()
        sious = setup.assign(sample, SIOU_METRIC, setup.rules).scores.numpy()
        mask = ious >= HISTOGRAM_MIN_IOU
        histogram, *_ = np.histogram2d(sious[mask], ious[mask], HISTOGRAM_BIN_COUNT, [(0, 1)] * 2)
        assignments = (
            setup.assign(sample, replace(constrained_metric, lam=lam), setup.rules) for lam in lams
        )
        matches = [MatchStats.from_assignment(result, len(sample.boxes)) for result in assignments]
        return matches, histogram

    sample_matches, histograms = zip(
        *map_in_threads(sweep_sample, samples, "Sweeping λ"), strict=True
    )
    lam_matches = map(MatchStats.concatenate, zip(*sample_matches, strict=True))
    return dict(zip(lams, lam_matches, strict=True)), np.sum(histograms, 0)
