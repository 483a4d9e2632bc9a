"""Label assignment that does not materialize the objects × candidates score matrix."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import InputError
from . import backends, formulas
from .backends import torch_kernels
from .checks import (
    GT_BOX_DIMS,
    PRIOR_BOX_DIMS,
    check_box_values,
    check_boxes_and_priors,
    check_same_device,
    check_vector_lengths,
    validate_boxes,
)
from .deferred import check_validity_flag
from .settings import Metric, Rules

_ALL_BACKGROUND_RULES = Rules(pos_iou_thr=2, neg_iou_thr=2, match_low_quality=False)


class Assignment(NamedTuple):
    """The result of `assign` for N candidates.

    Attributes:
        gt_inds: (N,) int64 1-based index of the assigned object; 0 for background, −1 for ignored.
        scores: (N,) float32 highest score; −1 if the candidate is excluded or in an ignore region.
        labels: (N,) int64 class of the assigned object, or −1.
    """

    gt_inds: Tensor
    scores: Tensor
    labels: Tensor


def assign(
    objects: Tensor,
    labels: Tensor,
    candidates: Tensor,
    metric: Metric,
    rules: Rules,
    ignore_regions: Tensor | None = None,
    *,
    excluded: Tensor | None = None,
    wait: bool = True,
    backend: str | None = None,
) -> Assignment:
    """Assign each candidate (prior) to an object or to the background, as `MaxIoUAssigner` does.

    The low-quality match, which assigns each object its highest-scoring candidates, differs from
    MMDetection's in three ways. A score of 0 never matches. Scores within 1e-5 of an object's
    maximum are ties. If `min_pos_iou` is 0, an object whose scores are all 0 gets a fallback match:
    the one intersecting candidate with the highest overlap − soft penalty.

    Where one of several tied candidates is needed, the first is used. A candidate with equal scores
    for several objects is assigned to the first, and one that is the low-quality match of several
    objects to the last.

    Args:
        objects: (G, 5), (G, 8) or (G, 4) ground-truth boxes, as in `siou`.
        labels: (G,) class of each object.
        candidates: (N, 4) or (N, 5) horizontal priors, as in `siou`.
        metric: The score of a candidate for an object.
        rules: The thresholds on that score.
        ignore_regions: (K, 5), (K, 8) or (K, 4) boxes. Their enclosing horizontal boxes are used.
        excluded: (N,) bool mask of candidates that are left out of matching and marked as ignored.
        wait, backend: As in `siou`.

    Returns:
        The (N,) object index, score and label of each candidate.

    Example:
        >>> ship, label = torch.tensor([[50, 50, 80, 20, torch.pi / 4]]), torch.tensor([7])
        >>> anchors = torch.tensor([[20, 20, 80, 80], [70, 15, 85, 30]])
        >>> assign(ship, label, anchors, Metric(), Rules(pos_iou_thr=0.5, neg_iou_thr=0.4))
        Assignment(gt_inds=tensor([1, 0]), scores=tensor([0.9283, 0.0000]), labels=tensor([ 7, -1]))
    """
    objects = validate_boxes("objects", objects, GT_BOX_DIMS).detach()
    candidates = validate_boxes("candidates", candidates, PRIOR_BOX_DIMS).detach()
    if labels.shape != objects.shape[:1]:
        raise InputError(
            f"labels has shape {tuple(labels.shape)}. "
            f"Pass ({len(objects)},), with one label per object."
        )
    check_same_device(objects=objects, labels=labels, candidates=candidates)
    if excluded is not None:
        check_vector_lengths(len(candidates), excluded=excluded)
        excluded = excluded.to(candidates.device, torch.bool).contiguous()
    kernels = backends.select_backend(backend, objects, candidates, "assign_priors")
    if not len(candidates):
        check_box_values("objects", objects)
        empty = labels.new_zeros(0, dtype=torch.long)
        return Assignment(empty, empty.float(), empty.clone())

    def run_kernel(name: str, boxes: Tensor, *arguments: object) -> Assignment:
        *result, is_valid = kernels.assign_priors(boxes, candidates, *arguments)
        check_validity_flag(
            is_valid, partial(check_boxes_and_priors, name, boxes, candidates), wait
        )
        return Assignment(*result)

    if not len(objects):
        # As in MMDetection, all candidates are background, regardless of thresholds and regions.
        rules, ignore_regions = _ALL_BACKGROUND_RULES, None
    ignore_mask = excluded
    if rules.ignore_iof_thr > 0 and ignore_regions is not None and len(ignore_regions):
        gt_bboxes_ignore = validate_boxes("ignore_regions", ignore_regions, GT_BOX_DIMS).detach()
        check_same_device(ignore_regions=gt_bboxes_ignore, candidates=candidates)
        wrt_priors = rules.ignore_wrt_candidates
        iof_code = formulas.IOF_OF_PRIOR if wrt_priors else formulas.IOF_OF_GT
        codes = iof_code, formulas.UNCONSTRAINED, 0.0
        dummy_labels = gt_bboxes_ignore.new_zeros(len(gt_bboxes_ignore), dtype=torch.long)
        max_iofs = run_kernel(
            "ignore_regions", gt_bboxes_ignore, dummy_labels, None, codes, _ALL_BACKGROUND_RULES
        ).scores
        in_ignore_region = max_iofs > rules.ignore_iof_thr
        ignore_mask = in_ignore_region if excluded is None else in_ignore_region | excluded
    return run_kernel(
        "objects", objects, labels.long().contiguous(), ignore_mask, metric.codes, rules
    )


def apply_low_quality_rules(
    scores: Tensor, gt_bboxes: Tensor, priors: Tensor, metric: Metric, fallback_score: float
) -> None:
    """Edit `scores` in place so that each row's maxima are the low-quality matches of `assign`.

    Args:
        scores: (G, N) scores under `metric`. Ties are raised to the maximum of their row.
        gt_bboxes: (G, 5), (G, 8) or (G, 4) ground-truth boxes.
        priors: (N, 4) or (N, 5) horizontal priors.
        metric: Selects the fallback match of a row whose scores are all 0.
        fallback_score: The positive value written for a fallback match.
    """
    if not scores.numel():
        return
    gt_max_overlaps = scores.amax(1, keepdim=True)
    torch.where(
        scores >= torch_kernels.compute_tie_threshold(gt_max_overlaps),
        gt_max_overlaps,
        scores,
        out=scores,
    )
    unmatched_mask = gt_max_overlaps[:, 0] == 0
    if unmatched_mask.any():
        fallback_mask = torch_kernels.find_fallback_matches(
            gt_bboxes[unmatched_mask], priors, metric.codes
        )
        scores[unmatched_mask] = fallback_mask.to(scores.dtype) * fallback_score
