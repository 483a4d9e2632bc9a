"""Constrained-SIoU label assignment, as a drop-in replacement for `MaxIoUAssigner`."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

from mmdet.models.task_modules import AssignResult, MaxIoUAssigner
from mmdet.models.task_modules.assigners import max_iou_assigner
from mmdet.structures.bbox import BaseBoxes, get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from .... import ops
from ....errors import InputError
from ....registry import TASK_UTILS
from .iou_calculator import ConstrainedSIoU

_RULE_NAMES = [field.name for field in fields(ops.Rules)]


@TASK_UTILS.register_module()
class ConstrainedSIoUAssigner(MaxIoUAssigner):
    """Assigns horizontal anchors or proposals to oriented ground truth by constrained-SIoU.

    `ops.assign` defines the rules, including those of the low-quality match. The arguments are
    those of `MaxIoUAssigner`, with these additions and differences.

    Args:
        overlap, constraint, lam: See `ops.Metric`.
        iou_calculator: Inherited by a config that overrides only the assigner's `type`. A
            `ConstrainedSIoU` supplies `overlap`, `constraint` and `lam`; any other is ignored.
        gpu_assign_thr: Has no effect, because the (G, N) overlap matrix is never allocated.
    """

    def __init__(
        self,
        pos_iou_thr: float,
        neg_iou_thr: float | Sequence[float],
        min_pos_iou: float = 0.0,
        gt_max_assign_all: bool = True,
        ignore_iof_thr: float = -1,
        ignore_wrt_candidates: bool = True,
        match_low_quality: bool = True,
        gpu_assign_thr: float = -1,
        iou_calculator: dict | None = None,
        perm_repeat_gt_cfg: dict | None = None,
        overlap: str = "siou",
        constraint: str | None = "soft",
        lam: float = 1.0,
    ) -> None:
        metric = _resolve_metric(ops.Metric(overlap, constraint, lam), iou_calculator)
        super().__init__(
            pos_iou_thr,
            neg_iou_thr,
            min_pos_iou,
            gt_max_assign_all,
            ignore_iof_thr,
            ignore_wrt_candidates,
            match_low_quality,
            gpu_assign_thr,
            dict(type=ConstrainedSIoU, **asdict(metric)),
        )
        self.perm_repeat_gt_cfg = perm_repeat_gt_cfg
        self._rules = ops.Rules(**self._get_rule_settings())

    @property
    def metric(self) -> ops.Metric:
        """The overlap, the center constraint and its `lam`."""
        return self.iou_calculator.metric

    @property
    def rules(self) -> ops.Rules:
        """The current thresholds. Some heads, such as Dynamic R-CNN's, change them in training."""
        settings = self._get_rule_settings()
        if any(value != getattr(self._rules, name) for name, value in settings.items()):
            self._rules = ops.Rules(**settings)
        return self._rules

    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **kwargs: Any,
    ) -> AssignResult:
        """Assign `pred_instances.priors` to `gt_instances.bboxes`. See `MaxIoUAssigner.assign`."""
        assignment = self.assign_priors(pred_instances.priors, gt_instances, gt_instances_ignore)
        return AssignResult(len(gt_instances), *assignment)

    def assign_priors(
        self,
        priors: Tensor | BaseBoxes,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **options: Any,
    ) -> ops.Assignment:
        """Assign the priors of one image.

        Args:
            priors: (N, box_dim) axis-aligned anchors or proposals.
            gt_instances: The ground truth, with `bboxes` and `labels`.
            gt_instances_ignore: The ignore regions, with `bboxes`.
            **options: The keyword-only arguments of `ops.assign`.

        Returns:
            The (N,) `gt_inds`, `scores` and `labels`.
        """
        gt_bboxes = get_box_tensor(gt_instances.bboxes)
        if self.perm_repeat_gt_cfg is not None:
            gt_bboxes = self._perturb_repeated_boxes(gt_bboxes)
        gt_bboxes_ignore = getattr(gt_instances_ignore, "bboxes", None)
        return ops.assign(
            gt_bboxes,
            gt_instances.labels,
            get_box_tensor(priors),
            self.metric,
            self.rules,
            None if gt_bboxes_ignore is None else get_box_tensor(gt_bboxes_ignore),
            **options,
        )

    def _get_rule_settings(self) -> dict:
        return {name: getattr(self, name) for name in _RULE_NAMES}

    def _perturb_repeated_boxes(self, gt_bboxes: Tensor) -> Tensor:
        if gt_bboxes.shape[-1] != 4:
            raise InputError(
                "perm_repeat_gt_cfg needs (G, 4) horizontal boxes, as in MaxIoUAssigner, but the "
                f"ground truth has shape {tuple(gt_bboxes.shape)}. Remove perm_repeat_gt_cfg from "
                "the assigner."
            )
        return max_iou_assigner.perm_repeat_bboxes(gt_bboxes, None, self.perm_repeat_gt_cfg)


def _resolve_metric(assigner_metric: ops.Metric, calculator_cfg: dict | None) -> ops.Metric:
    """Return the metric of a `ConstrainedSIoU` calculator, or else `assigner_metric`.

    Raises:
        InputError: If `assigner_metric` is neither the default nor the calculator's metric.
    """
    calculator_type = calculator_cfg.get("type") if calculator_cfg else None
    if calculator_type not in ("mmsiou.ConstrainedSIoU", "ConstrainedSIoU", ConstrainedSIoU):
        return assigner_metric
    calculator_metric = TASK_UTILS.build(calculator_cfg).metric
    if assigner_metric not in (calculator_metric, ops.Metric()):
        raise InputError(
            f"The assigner has {assigner_metric}, but its iou_calculator has {calculator_metric}. "
            "Set iou_calculator=None."
        )
    return calculator_metric
