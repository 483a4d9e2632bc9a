"""PASCAL VOC's matching and average precision (AP), on NumPy arrays."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...ops.polygons import OverlapPairs
from ...utils.validation import check_choice

RULES = ("voc07", "voc12")
TRUE_POSITIVE, FALSE_POSITIVE, IGNORED = 1, 0, -1


def select_best_matches(pairs: OverlapPairs) -> OverlapPairs:
    """Select each detection's pair with the highest IoU. A tie goes to the lowest GT index.

    Args:
        pairs: Pairs of a detection index (`first`) and a ground-truth index (`second`).

    Returns:
        At most one pair per detection, sorted by detection index.
    """
    order = np.lexsort((pairs.second, -pairs.ious, pairs.first))
    best_indices = order[np.diff(pairs.first[order], prepend=-1) > 0]
    return OverlapPairs(*(field[best_indices] for field in pairs))


def match_detections(
    best_matches: OverlapPairs, detection_count: int, difficult: ndarray, iou_threshold: float
) -> ndarray:
    """Classify detections, which are sorted by descending score, by the VOC protocol.

    The first detection that matches a ground-truth box is a true positive, and later ones are
    false positives. Detections that match a difficult box are ignored.

    Args:
        best_matches: The result of `select_best_matches`.
        detection_count: N, including the detections that have no pair.
        difficult: (M,) bool flag of each ground-truth box.
        iou_threshold: A match needs an IoU strictly above this.

    Returns:
        (N,) int8 outcomes: `TRUE_POSITIVE`, `FALSE_POSITIVE` or `IGNORED`.
    """
    is_match = best_matches.ious > iou_threshold
    detection_indices, gt_indices = best_matches.first[is_match], best_matches.second[is_match]
    outcomes = np.full(detection_count, FALSE_POSITIVE, np.int8)
    outcomes[detection_indices[np.unique(gt_indices, return_index=True)[1]]] = TRUE_POSITIVE
    outcomes[detection_indices[difficult[gt_indices]]] = IGNORED
    return outcomes


class PrecisionRecallCurve(NamedTuple):
    """The precision-recall curve of one class.

    Attributes:
        gt_count: The number of ground-truth boxes that are not difficult.
        recall, precision: (K,) values from 0 to 1, after each detection that is not ignored.
    """

    gt_count: int
    recall: ndarray
    precision: ndarray

    @classmethod
    def from_outcomes(cls, outcomes: ndarray, gt_count: int) -> "PrecisionRecallCurve":
        """Build the curve from the (N,) outcomes of detections sorted by descending score."""
        true_positives = np.cumsum(outcomes[outcomes != IGNORED] == TRUE_POSITIVE)
        ranks = np.arange(1, len(true_positives) + 1)
        return cls(gt_count, true_positives / gt_count, true_positives / ranks)

    def compute_ap(self, rule: str) -> float:
        """Return the average precision, from 0 to 1.

        Args:
            rule: 'voc07' is the mean interpolated precision at 11 recall levels, and 'voc12' the
                area under the interpolated curve. 'trapezia', CrowdHuman's rule, integrates the
                uninterpolated curve with the trapezoidal rule.

        Raises:
            InputError: If `rule` is none of these.
        """
        check_choice("rule", rule, (*RULES, "trapezia"))
        if rule == "trapezia":
            previous_precision = np.append(self.precision[:1], self.precision[:-1])
            heights = previous_precision + self.precision
            return float((np.diff(self.recall, prepend=0) * heights).sum() / 2)
        interpolated_precision = np.maximum.accumulate(self.precision[::-1])[::-1]
        if rule == "voc12":
            return float((np.diff(self.recall, prepend=0) * interpolated_precision).sum())
        # The official code uses these exact levels, including 0.30000000000000004.
        level_indices = np.searchsorted(self.recall, np.arange(0, 1.1, 0.1))
        return float(np.append(interpolated_precision, 0)[level_indices].mean())
