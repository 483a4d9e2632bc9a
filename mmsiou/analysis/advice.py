"""Derives recommendations on anchors, λ and thresholds from assignment statistics."""

from collections.abc import Iterator

import numpy as np

from .anchor_setup import AnchorSetup
from .assignment_stats import AssignmentStats

# A problem is reported if it affects more than this fraction of the objects.
MAX_AFFECTED_RATIO = 0.05
# A λ is acceptable if its fraction of zero-score objects is within this of the lowest fraction.
ZERO_SCORE_TOLERANCE = 0.01
# Calibration is recommended above this many positive anchors per positive under IoU.
MAX_POSITIVE_RATIO = 1.2


def generate_advice(setup: AnchorSetup, stats: AssignmentStats) -> list[str]:
    """Return the recommendations, one paragraph per item, with commands in backticks."""
    return [
        *_review_anchor_shapes(setup, stats),
        *_review_unmatched_objects(setup, stats),
        *_review_lam(setup, stats),
        *_review_positive_count(setup, stats),
    ]


def _review_anchor_shapes(setup: AnchorSetup, stats: AssignmentStats) -> Iterator[str]:
    anchors = np.concatenate([level.numpy() for level in setup.anchor_generator.base_anchors])
    side_lengths = anchors[:, 2:] - anchors[:, :2]
    anchor_sizes = np.sqrt(side_lengths.prod(1))
    min_size, max_size = anchor_sizes.min(), anchor_sizes.max()
    max_aspect_ratio = (side_lengths.max(1) / side_lengths.min(1)).max()
    # Beyond a factor of 2 in area or 4 in aspect ratio, no overlap can reach 0.5.
    is_too_small, is_too_large = stats.sizes < min_size / 2**0.5, stats.sizes > max_size * 2**0.5
    is_axis_aligned = np.abs(stats.angles - 45) > 35
    is_too_elongated = (stats.aspect_ratios > 4 * max_aspect_ratio) & is_axis_aligned
    if is_too_small.mean() > MAX_AFFECTED_RATIO:
        yield (
            f"{is_too_small.mean():.0%} of the objects have less than half the area of the "
            f"smallest anchor ({min_size:.0f} px). Their median size is "
            f"{np.median(stats.sizes[is_too_small]):.0f} px. Use smaller anchors "
            "(octave_base_scale or scales), a pyramid level with a smaller stride, or a larger "
            "input size."
        )
    if is_too_large.mean() > MAX_AFFECTED_RATIO:
        yield (
            f"{is_too_large.mean():.0%} of the objects have more than twice the area of the "
            f"largest anchor ({max_size:.0f} px). Use larger anchors or a smaller input size."
        )
    if is_too_elongated.mean() > MAX_AFFECTED_RATIO:
        aspect_ratio = np.median(stats.aspect_ratios[is_too_elongated])
        yield (
            f"{is_too_elongated.mean():.0%} of the objects are nearly axis-aligned and have more "
            f"than 4 times the aspect ratio of any anchor. Add {1 / aspect_ratio:.2g} and "
            f"{aspect_ratio:.0f} to the anchor generator's ratios."
        )
    if max(is_too_small.mean(), is_too_large.mean(), is_too_elongated.mean()) <= MAX_AFFECTED_RATIO:
        yield (
            f"The anchors ({min_size:.0f} to {max_size:.0f} px) cover the sizes and aspect ratios "
            "of these objects."
        )


def _review_unmatched_objects(setup: AnchorSetup, stats: AssignmentStats) -> Iterator[str]:
    unmatched_ratio = (stats.config_matches.positive_counts == 0).mean()
    if unmatched_ratio > MAX_AFFECTED_RATIO:
        cause = (
            f"their highest score is below min_pos_iou={setup.rules.min_pos_iou:g}"
            if setup.rules.min_pos_iou > 0
            else "no anchor is close enough"
        )
        yield (
            f"{unmatched_ratio:.0%} of the objects have no positive anchor. Either {cause}, or "
            "their best anchors are assigned to neighboring objects. Use denser anchors."
        )


def _review_lam(setup: AnchorSetup, stats: AssignmentStats) -> Iterator[str]:
    if not stats.matches_by_lam:
        return
    zero_score_ratios = {
        lam: (matches.max_scores == 0).mean() for lam, matches in stats.matches_by_lam.items()
    }
    max_ratio = min(zero_score_ratios.values()) + ZERO_SCORE_TOLERANCE
    min_lam = min(lam for lam, ratio in zero_score_ratios.items() if ratio <= max_ratio)
    lam = setup.metric.lam
    next_step = (
        "The labels alone do not determine the best λ: compare values by training, with "
        "`mmsiou reproduce CONFIG --lam`."
    )
    if setup.metric.constraint is None:
        yield (
            "This config has no center constraint, so an anchor whose center lies outside a "
            f"rotated object can be positive for it. Try constraint='soft' with λ ≥ {min_lam:g}."
        )
    elif lam < min_lam:
        yield (
            f"At λ = {lam:g}, {zero_score_ratios[lam]:.1%} of the objects have no positive anchor "
            f"with a score above 0, compared with {zero_score_ratios[min_lam]:.1%} at "
            f"λ = {min_lam:g}. If small objects matter, raise λ to {min_lam:g}. {next_step}"
        )
    else:
        yield (
            f"λ = {lam:g} is large enough: for any λ ≥ {min_lam:g}, about the same number of "
            f"objects have a positive anchor with a score above 0. {next_step}"
        )


def _review_positive_count(setup: AnchorSetup, stats: AssignmentStats) -> Iterator[str]:
    iou_positive_count = stats.iou_matches.positive_counts.sum()
    ratio = stats.config_matches.positive_counts.sum() / max(iou_positive_count, 1)
    if ratio > MAX_POSITIVE_RATIO and not setup.is_atss:
        yield (
            f"This config has {ratio:.1f} times as many positive anchors as plain IoU, and the "
            "additional ones may fit their objects poorly. `mmsiou calibrate` finds thresholds "
            "that give the same number as IoU."
        )
