"""Known-answer tests that a Triton kernel must pass before it becomes the default on a GPU."""

import math
from types import ModuleType

import torch
from torch import Tensor

from ..settings import Metric, Rules

_GT_BBOXES = [[50, 50, 80, 20, math.pi / 4]]
_PRIORS = [[50, 50, 60, 60, 0], [58, 42, 60, 60, 0], [77.5, 22.5, 15, 15, 0]]
_SOFT_SIOUS = [0.928301, 0.592598, 0]
_SQUARES = [[0, 0, 10, 10, 0], [0, 0, 10, 10, math.pi / 4], [30, 0, 10, 10, 0]]
_SQUARE_IOUS = [1, math.sqrt(0.5), 0]


def check_kernel(kernels: ModuleType, kernel_name: str, device: torch.device) -> None:
    """Raise `ArithmeticError` unless a back end's kernel gives the known answer on `device`."""
    gt_bboxes, priors, squares = (
        torch.tensor(bboxes, dtype=torch.float32, device=device)
        for bboxes in (_GT_BBOXES, _PRIORS, _SQUARES)
    )
    labels = torch.zeros(3, dtype=torch.long, device=device)
    actual: Tensor = gt_bboxes.new_zeros(1, 3)
    match kernel_name:
        case "assign_priors":
            rules = Rules(pos_iou_thr=0.6, neg_iou_thr=0.4)
            result = kernels.assign_priors(
                gt_bboxes, priors, labels[:1], None, Metric().codes, rules
            )
            actual, expected = torch.cat(result[:2]), [1, -1, 0, *_SOFT_SIOUS]
        case "fill_scores":
            kernels.fill_scores(actual, gt_bboxes, priors, Metric().codes)
            expected = _SOFT_SIOUS
        case "fill_rotated_ious":
            kernels.fill_rotated_ious(actual, squares[:1], squares)
            expected = _SQUARE_IOUS
        case "run_nms":
            sorted_scores = gt_bboxes.new_tensor([0.5, 0.9, 0.7]).sort(descending=True)
            actual = kernels.run_nms(
                squares, labels, sorted_scores, gt_bboxes.new_empty(3, 0), (0.5, 0.5, 0.0)
            )
            expected = [1, 2]
        case "compute_aligned_overlaps":
            targets = squares[:1].repeat(3, 1)
            actual, _ = kernels.compute_aligned_overlaps(squares, targets, labels == 0, None)
            expected = _SQUARE_IOUS
        case _:
            raise ValueError(f"kernel_name={kernel_name!r} has no known answer.")
    values = actual.flatten().tolist()
    if len(values) != len(expected) or not math.dist(values, expected) < 1e-5:
        raise ArithmeticError(f"expected {expected}, got {values}")
