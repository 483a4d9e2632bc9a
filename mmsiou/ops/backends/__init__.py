"""The loops around the formulas, with one `<name>_kernels` module for each back end.

Each of these modules has the following functions. They take boxes as `checks.validate_boxes`
returns them, with at least one prior or detection, and report whether all inputs were valid.

    fill_scores        writes the (G, N) scores into a zero-filled matrix
    fill_rotated_ious  writes the (M, N) rotated IoUs into a zero-filled matrix
    assign_priors      returns the three (N,) fields of an `Assignment`
    run_nms            returns the (K,) kept indices of FeatureNMS, or None for invalid input

Callers test with `hasattr` for the kernels that only some back ends have.
"""

import os
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor

from ...errors import InputError
from ...utils.messages import get_first_line
from ...utils.validation import check_choice
from .self_test import check_kernel

BACKEND_NAMES = ("numba", "triton", "torch")

# Descending scores and their indices. NaN sorts first, so checking the first score is sufficient.
SortedScores = torch.return_types.sort


@cache
def get_default_name(device_type: str) -> str:
    """Return the name of the fastest installed back end for `device_type`, such as 'cuda'."""
    if device_type == "cpu":
        return "numba"
    return "triton" if device_type == "cuda" and find_spec("triton") else "torch"


def select_backend(name: str | None, a: Tensor, b: Tensor, kernel_name: str) -> ModuleType:
    """Return the kernel module of a back end.

    Args:
        name: One of `BACKEND_NAMES`, or None for the fastest that can run the kernel.
        a, b: The kernel's box tensors, which determine the device and the need for gradients.
        kernel_name: The function to be called. With `name=None`, Triton must pass its self-test.

    Raises:
        InputError: If `name` is unknown, cannot run on the device, or would drop a gradient.
    """
    requires_gradient = (a.requires_grad or b.requires_grad) and torch.is_grad_enabled()
    device_type = a.device.type
    if name is None:
        name = "torch" if requires_gradient else get_default_name(device_type)
        if name == "triton" and not passes_self_test(kernel_name, a.device):
            name = "torch"
        return _import_backend(name)
    check_choice("backend", name, BACKEND_NAMES)
    is_interpreted = name == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    if name != "torch" and requires_gradient:
        raise InputError(
            f"backend={name!r} computes no gradients, but an input requires one. "
            "Use backend='torch'."
        )
    if name not in ("torch", get_default_name(device_type)) and not is_interpreted:
        raise InputError(
            f"backend={name!r} cannot run on {a.device} here. "
            f"Use backend={get_default_name(device_type)!r}."
        )
    return _import_backend(name)


@cache
def _import_backend(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}_kernels")


@cache
def passes_self_test(kernel_name: str, device: torch.device) -> bool:
    """Return whether a Triton kernel compiles and gives a known answer. Warns once if not."""
    try:
        check_kernel(_import_backend("triton"), kernel_name, device)
    except Exception as error:  # the compiler and the driver raise many types
        warnings.warn(
            f"The Triton kernel {kernel_name} failed its self-test on {device} "
            f"({get_first_line(error)}). Falling back to the slower torch back end. "
            "Run `mmsiou doctor`.",
            RuntimeWarning,
            stacklevel=2,
        )
        return False
    return True
