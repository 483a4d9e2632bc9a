"""The anchor generator and the assigner of a config's first stage, built without the network."""

import math
from dataclasses import fields, replace
from functools import lru_cache

import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine import Config, DefaultScope
from mmengine.registry import TASK_UTILS
from mmengine.structures import InstanceData
from torch import Tensor

from .. import ops
from ..errors import InputError
from ..models import ConstrainedSIoUATSSAssigner
from ..models.task_modules.anchors import AnchorGrid
from ..ops.hboxes import convert_to_hboxes
from ..utils.config import translate_config_errors
from .resized_samples import ResizedSample

IOU_METRIC = ops.Metric("iou", None)
# The first of these heads that a model has is its first stage.
_TRAIN_CFG_KEYS = {"rpn_head": "rpn", "bbox_head_init": "init", "bbox_head": None}


class AnchorSetup:
    """Assigns the anchors of a config's first stage to ground truth, on the CPU.

    Attributes:
        key: The stage's key in `model.train_cfg`, or None for a single-stage detector.
        is_atss: Whether the assigner is ATSS, which has no fixed thresholds.
        metric: The assigner's metric. It is plain IoU for upstream assigners.
        rules: The assigner's thresholds. For ATSS they are 0.5 and 0.4, for comparisons only.
        iou_rules: The thresholds of the IoU baseline. They equal `rules`, unless the config is
            calibrated and records its original thresholds in `iou_thresholds`.

    Raises:
        InputError: If the detector has no anchors, or its assigner is not supported.
    """

    def __init__(self, cfg: Config) -> None:
        model = cfg.get("model", {})
        head_name = next((name for name in _TRAIN_CFG_KEYS if name in model), "")
        if "anchor_generator" not in model.get(head_name, {}) or not model.get("train_cfg"):
            raise InputError(
                "The config's model has no anchor_generator or no train_cfg, so there are no "
                "anchors to assign. Pass the training config of an anchor-based detector."
            )
        self.train_cfg_key = _TRAIN_CFG_KEYS[head_name]
        train_cfg = model.train_cfg[self.train_cfg_key] if self.train_cfg_key else model.train_cfg
        self._allowed_border = train_cfg.get("allowed_border", -1)
        self._pad_size_divisor = model.get("data_preprocessor", {}).get("pad_size_divisor", 1)
        with (
            translate_config_errors(),
            DefaultScope.overwrite_default_scope(cfg.get("default_scope", "mmrotate")),
        ):
            self.anchor_generator = TASK_UTILS.build(model[head_name].anchor_generator)
            self.assigner = TASK_UTILS.build(train_cfg.assigner)
        self.is_atss = isinstance(self.assigner, ConstrainedSIoUATSSAssigner)
        self.metric: ops.Metric
        if self.is_atss:
            self.metric = self.assigner.metric
            self.rules = ops.Rules(pos_iou_thr=0.5, neg_iou_thr=0.4)
        elif hasattr(self.assigner, "pos_iou_thr"):
            self.metric = getattr(self.assigner.iou_calculator, "metric", IOU_METRIC)
            self.rules = ops.Rules(
                **{field.name: getattr(self.assigner, field.name) for field in fields(ops.Rules)}
            )
        else:
            raise InputError(
                f"The assigner {type(self.assigner).__name__} has no pos_iou_thr. "
                "Use mmsiou.ConstrainedSIoUAssigner or mmsiou.ConstrainedSIoUATSSAssigner."
            )
        iou_thresholds = zip(
            ("pos_iou_thr", "neg_iou_thr"), cfg.get("iou_thresholds", ()), strict=False
        )
        self.iou_rules = replace(self.rules, **dict(iou_thresholds))
        self.get_anchors = lru_cache(maxsize=64)(self._generate_anchors)

    def _generate_anchors(self, image_size: tuple[int, int]) -> tuple[Tensor, list[int]]:
        """Generate the anchors that training uses for an image of (width, height) pixels.

        Returns:
            The (N, 4) hboxes, without the anchors in the padding or beyond `allowed_border`,
            and the number of them on each pyramid level.
        """
        img_shape, divisor = image_size[::-1], self._pad_size_divisor
        pad_shape = tuple(math.ceil(length / divisor) * divisor for length in img_shape)
        featmap_sizes = tuple(
            (math.ceil(pad_shape[0] / y_stride), math.ceil(pad_shape[1] / x_stride))
            for x_stride, y_stride in self.anchor_generator.strides
        )
        grid = AnchorGrid(self.anchor_generator, featmap_sizes, torch.device("cpu"))
        img_meta = dict(img_shape=img_shape, pad_shape=pad_shape)
        valid_mask = ~grid.get_exclusion_mask(img_meta, self._allowed_border)
        hboxes = convert_to_hboxes(get_box_tensor(grid.boxes)[valid_mask]).float()
        return hboxes, [
            int(level_mask.sum()) for level_mask in valid_mask.split(grid.num_level_priors)
        ]

    def assign(self, sample: ResizedSample, metric: ops.Metric, rules: ops.Rules) -> ops.Assignment:
        """Return the MaxIoU assignment of the sample's anchors under `metric` and `rules`."""
        anchors, _ = self.get_anchors(sample.size)
        return ops.assign(sample.boxes, sample.class_ids, anchors, metric, rules)

    def assign_as_configured(self, sample: ResizedSample) -> ops.Assignment:
        """Return the assignment of the sample's anchors under the config's assigner."""
        if not self.is_atss:
            return self.assign(sample, self.metric, self.rules)
        gt_instances = InstanceData(bboxes=sample.boxes, labels=sample.class_ids)
        return self.assigner.assign_priors(*self.get_anchors(sample.size), gt_instances)
