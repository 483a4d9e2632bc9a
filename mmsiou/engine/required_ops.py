"""Rejects a job before it starts if it needs ops of mmcv that are not compiled."""

import sys
from collections.abc import Iterator
from typing import Any

from torch import nn

from ..models import SingleRoIExtractor
from ..models.layers.nms import build_post_processor
from ..utils.config import walk_config
from ..utils.mmcv_ops import BUILD_ADVICE, MissingOpError, has_compiled_ops

# Upstream components that call an op as a function, by class name.
_INFERENCE_OPS = {"FRM": "rotated_feature_align", "ORConv2d": "active_rotated_filter"}
_TRAINING_OPS = {
    "BCConvexGIoULoss": "convex_giou",
    "ConvexGIoULoss": "convex_giou",
    "FakeRBboxOverlaps2D": "box_iou_rotated",
    "MaxConvexIoUAssigner": "convex_iou",
    "RBboxOverlaps2D": "box_iou_rotated",
    "RotatedIoULoss": "diff_iou_rotated_2d",
    "SASAssigner": "convex_iou",
}
_METRIC_OPS = {"DOTAMetric": "box_iou_rotated", "RotatedCocoMetric": "box_iou_rotated"}


def check_required_ops(model: nn.Module, *, training: bool = False, evaluator: Any = None) -> None:
    """Raise `MissingOpError` if the job needs an op that is not compiled.

    An op that this check does not know of raises the same error when it is first called.

    Args:
        model: The built detector.
        training: Whether the job also runs the model's assigners and losses.
        evaluator: The config of the evaluator that the job runs, if any.
    """
    if has_compiled_ops():
        return
    op_names = {*_find_module_ops(model), *_find_config_ops(evaluator, _METRIC_OPS)}
    for module in model.modules():
        op_names.update(_find_config_ops(getattr(module, "test_cfg", None), {}))
        if training:
            op_names.update(_find_config_ops(getattr(module, "train_cfg", None), _TRAINING_OPS))
            op_names.update(_find_class_op(module, _TRAINING_OPS))
    if op_names:
        raise MissingOpError(
            f"The config needs ops of mmcv that are not compiled: {', '.join(sorted(op_names))}. "
            f"{BUILD_ADVICE}"
        )


def _find_class_op(module: nn.Module, ops_by_class: dict[str, str]) -> list[str]:
    is_upstream = not type(module).__module__.startswith("mmsiou.")
    op_name = ops_by_class.get(type(module).__name__)
    return [op_name] if is_upstream and op_name else []


def _find_module_ops(module: nn.Module) -> Iterator[str]:
    """Yield the ops that the forward pass of `module` and its descendants calls."""
    if isinstance(module, SingleRoIExtractor) and module.is_batched:
        return  # it reads its RoIAlign layers' settings, and never calls them
    yield from _find_class_op(module, _INFERENCE_OPS)
    for base in type(module).__mro__:
        is_mmcv_op = base.__module__.startswith("mmcv.ops.")
        if is_mmcv_op and hasattr(sys.modules[base.__module__], "ext_module"):
            yield base.__name__
            break
    for child in module.children():
        yield from _find_module_ops(child)


def _find_config_ops(config: Any, ops_by_class: dict[str, str]) -> Iterator[str]:
    """Yield the ops of the upstream classes and the upstream NMS types that `config` names."""
    for _, node in walk_config(config):
        scope, _, class_name = str(node.get("type")).rpartition(".")
        if scope != "mmsiou" and class_name in ops_by_class:
            yield ops_by_class[class_name]
        if node.get("nms") and build_post_processor(node) is None:
            yield str(node["nms"].get("type", "nms"))
