"""Settings of scores, label assignment and NMS, validated on construction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..errors import InputError
from ..utils.validation import check_choice, check_iou, check_positive, is_finite_number
from . import formulas

TIE_TOLERANCE = formulas.TIE_TOLERANCE
OVERLAP_CODES = {
    "siou": formulas.SIOU,
    "iou": formulas.IOU,
    "giou": formulas.GIOU,
    "diou": formulas.DIOU,
    "ciou": formulas.CIOU,
    "skew": formulas.SKEW,
}
CONSTRAINT_CODES = {"soft": formulas.SOFT, "hard": formulas.HARD, None: formulas.UNCONSTRAINED}

# A metric as kernel arguments: (overlap code, constraint code, lam).
MetricCodes = tuple[int, int, float]
# FeatureNMS as kernel arguments: (n1, n2, distance threshold). Classical NMS has n1 = n2.
NMSThresholds = tuple[float, float, float]


def validate_nms_thresholds(n1: float, n2: float, threshold: float) -> NMSThresholds:
    """Return the arguments of `feature_nms` as floats, with a negative `n1` replaced by −1.

    Raises:
        InputError: Unless n1 ≤ n2, 0 ≤ n2 ≤ 1 and threshold ≥ 0.
    """
    check_iou("n2", n2)
    if not is_finite_number(n1) or n1 > n2:
        raise InputError(f"n1={n1!r} is not valid. Use a number that is not above n2={n2!r}.")
    if threshold != 0:
        check_positive("threshold", threshold)
    # All negative values of n1 are equivalent, and −1 is outside the kernels' rounding margin.
    return float(n1) if n1 >= 0 else -1.0, float(n2), float(threshold)


@dataclass(frozen=True)
class Metric:
    """The score of a candidate for an object: max(0, overlap − center penalty).

    The defaults give constrained-SIoU.

    Args:
        overlap: 'siou', 'iou', 'giou', 'diou', 'ciou' or 'skew'.
        constraint: The penalty on the offset of the candidate's center. 'soft' grows linearly
            beyond `lam`, 'hard' is 1 from `lam` on, and None is no penalty.
        lam: The offset at which the penalty starts, along each axis of the object and in units of
            half its size. 1 is the object's boundary.
    """

    overlap: str = "siou"
    constraint: str | None = "soft"
    lam: float = 1.0

    def __post_init__(self) -> None:
        check_choice("overlap", self.overlap, list(OVERLAP_CODES))
        check_choice("constraint", self.constraint, list(CONSTRAINT_CODES))
        if not is_finite_number(self.lam) or self.lam < 0:
            raise InputError(
                f"lam={self.lam!r} is not valid. Use a finite number >= 0; the default is 1."
            )

    @cached_property
    def codes(self) -> MetricCodes:
        """The kernel arguments (overlap code, constraint code, lam)."""
        return OVERLAP_CODES[self.overlap], CONSTRAINT_CODES[self.constraint], float(self.lam)


@dataclass(frozen=True)
class Rules:
    """Thresholds that convert scores to labels, named as in MMDetection's `MaxIoUAssigner`.

    Args:
        pos_iou_thr: The minimum score of a positive candidate.
        neg_iou_thr: Background is a score in [0, neg_iou_thr), or in [min, max) for a pair.
        min_pos_iou: The minimum score of a low-quality match.
        gt_max_assign_all: Whether all tied candidates are low-quality matches, or only the first.
        ignore_iof_thr: A candidate whose IoF with an ignore region is above this is ignored. A
            value of 0 or less disables ignore regions.
        ignore_wrt_candidates: Whether that IoF divides by the candidate's area or the region's.
        match_low_quality: Whether each object is also assigned its highest-scoring candidates.
    """

    pos_iou_thr: float
    neg_iou_thr: float | Sequence[float]
    min_pos_iou: float = 0.0
    gt_max_assign_all: bool = True
    ignore_iof_thr: float = -1
    ignore_wrt_candidates: bool = True
    match_low_quality: bool = True

    def __post_init__(self) -> None:
        for name in ("pos_iou_thr", "min_pos_iou", "ignore_iof_thr"):
            if not is_finite_number(value := getattr(self, name)):
                raise InputError(f"{name}={value!r} is not valid. Use a number such as 0.5.")
        interval = self._negative_interval
        if (
            len(interval) != 2
            or not all(map(is_finite_number, interval))
            or interval[0] > interval[1]
        ):
            raise InputError(
                f"neg_iou_thr={self.neg_iou_thr!r} is not valid. "
                "Use a number >= 0, or a pair (min, max) with min <= max."
            )

    @property
    def _negative_interval(self) -> Sequence[float]:
        interval = self.neg_iou_thr
        return interval if isinstance(interval, Sequence) else (0.0, interval)

    @cached_property
    def thresholds(self) -> tuple[float, float, float]:
        """The kernel arguments (pos_iou_thr, min, max), where [min, max) is background."""
        low, high = self._negative_interval
        return float(self.pos_iou_thr), max(float(low), 0.0), float(high)
