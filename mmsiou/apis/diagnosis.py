"""Checks the installation. Imports are local, so that a broken package fails only its own check."""

import math
import platform
from collections.abc import Iterator
from functools import partial
from importlib import import_module

from .. import __version__
from ..utils.mmcv_ops import BUILD_ADVICE, has_compiled_ops
from ..utils.stack import (
    SETUP_ADVICE,
    CheckResult,
    check_stack,
    get_module_version,
    import_stack,
    run_check,
)

_EXPECTED_SCORE = 0.592598  # constrained-SIoU of the boxes in `_check_kernels`


def diagnose() -> Iterator[CheckResult]:
    """Check each component of the installation, as `mmsiou doctor` does.

    Checks that depend on a failed one are skipped.

    Yields:
        The component's name, a detail such as its version, and the fix, which is None if it works.
    """
    yield CheckResult("mmsiou", f"{__version__} on Python {platform.python_version()}")
    torch_result = run_check("torch", _check_torch, "pip install torch torchvision")
    yield torch_result
    if torch_result.fix:
        return
    yield run_check("CPU kernels", partial(_check_kernels, "cpu"), "pip install --upgrade numba")
    if import_module("torch").cuda.is_available():
        fix = "Triton needs a C compiler and Python's headers: apt install gcc python3-dev"
        yield run_check("GPU kernels", partial(_check_kernels, "cuda"), fix)
    stack_results = list(check_stack())
    yield from stack_results
    if any(result.fix for result in stack_results):
        return
    ops_result = run_check("mmcv ops", _check_mmcv_ops, BUILD_ADVICE)
    yield ops_result
    if not ops_result.fix:
        yield run_check("assigner", _check_assigner, SETUP_ADVICE)


def _check_torch() -> str:
    import torch

    gpu_name = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{torch.__version__}, {gpu_name}"


def _check_kernels(device: str) -> str:
    import torch

    from .. import ops
    from ..ops.backends import get_default_name

    gt_bboxes = torch.tensor([[50, 50, 80, 20, math.pi / 4]], device=device)
    gt_labels = torch.zeros(1, dtype=torch.long, device=device)
    priors = torch.tensor([[28.0, 12, 88, 72]], device=device)
    backend, rules = get_default_name(device), ops.Rules(0.5, 0.4)
    assignment = ops.assign(gt_bboxes, gt_labels, priors, ops.Metric(), rules, backend=backend)
    score = assignment.scores.item()
    if not math.isclose(score, _EXPECTED_SCORE, abs_tol=1e-5):
        raise ArithmeticError(f"the {backend} kernel returned {score}; expected {_EXPECTED_SCORE}")
    suffix = " (slow: no Triton)" if backend == "torch" else ""
    return f"{backend} {get_module_version(backend)}{suffix}"


def _check_mmcv_ops() -> str:
    if not has_compiled_ops():
        return "not compiled; only upstream's heads and metrics need them (`make ops`)"

    import torch
    from mmcv.ops import nms_rotated, roi_align

    device = "cuda" if torch.cuda.is_available() else "cpu"
    boxes = torch.tensor([[0.0, 0, 4, 4, 0]] * 2, device=device)
    _, keep_indices = nms_rotated(boxes, torch.tensor([0.9, 0.8], device=device), 0.5)
    if keep_indices.tolist() != [0]:
        raise ArithmeticError("rotated NMS kept a duplicate")
    roi_align(torch.ones(1, 1, 8, 8, device=device), boxes.new_tensor([[0, 0, 0, 4, 4]]), 2)
    return f"rotated NMS and RoIAlign work on the {'GPU' if device == 'cuda' else 'CPU'}"


def _check_assigner() -> str:
    import_stack()
    assigner_cfg = dict(type="mmsiou.ConstrainedSIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.4)
    import_module("mmrotate.registry").TASK_UTILS.build(assigner_cfg)
    return "builds in MMRotate"
