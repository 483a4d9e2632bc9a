"""Numba decorators, the formulas compiled for the CPU, and helpers shared by the CPU kernels."""

import math
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite.ir import FunctionType
from numba.extending import intrinsic

from .. import formulas
from ..binding import bind_formulas

# LLVM vectorizes a loop only if it contains no calls and no checks for division by zero.
_INTERNAL_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
jit_inline = numba.njit(forceinline=True, fastmath=False, **_INTERNAL_OPTIONS)
jit_function = numba.njit(fastmath=False, **_INTERNAL_OPTIONS)


def _define_nan_free_intrinsic(name: str) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        float_type = operands[0].type
        function = builder.module.declare_intrinsic(
            name, [float_type], FunctionType(float_type, [float_type, float_type])
        )
        return builder.call(function, operands, fastmath=("nnan", "nsz"))

    return intrinsic(lambda _, a, b: (numba.float64(numba.float64, numba.float64), generate_code))


# LLVM vectorizes a running minimum or maximum written with these, but not with `min` and `max`.
vector_min = _define_nan_free_intrinsic("llvm.minnum")
vector_max = _define_nan_free_intrinsic("llvm.maxnum")

_scalar_functions = ModuleType("scalars")
vars(_scalar_functions).update(
    abs=abs,
    cos=math.cos,
    sin=math.sin,
    sqrt=math.sqrt,
    floor=np.floor,
    minimum=jit_inline(lambda a, b: a if a < b else b),
    maximum=jit_inline(lambda a, b: a if a > b else b),
    where=jit_inline(lambda condition, a, b: a if condition else b),
)
formula = bind_formulas(_scalar_functions, jit_inline)

_SOURCE_PATHS = (Path(formulas.__file__), *sorted(Path(__file__).parent.glob("numba_*.py")))
_SOURCE_CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCE_PATHS))


def jit_kernel(function: Callable) -> Any:
    """Compile an entry point on its first call, and cache the machine code on disk."""
    # Numba invalidates its cache only if this function's file changes. The checksum in the name
    # covers the files of its callees.
    function.__qualname__ += f"_{_SOURCE_CHECKSUM:08x}"
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no cache directory is writable
        compiled.enable_caching()
    return compiled


@jit_inline
def load_bbox(bboxes: np.ndarray, i: int) -> tuple:
    """Return box `i` of (N, box_dim) `bboxes`, padded to eight values so that it has one type."""
    last_index = bboxes.shape[1] - 1
    return (
        bboxes[i, 0], bboxes[i, 1], bboxes[i, 2], bboxes[i, 3],
        bboxes[i, min(4, last_index)], bboxes[i, min(5, last_index)],
        bboxes[i, min(6, last_index)], bboxes[i, last_index],
    )  # fmt: skip


@jit_function
def load_gt_geometry(gt_bboxes: np.ndarray, i: int) -> tuple:
    """Return the gt_geometry (see `formulas`) of box `i` of (G, box_dim) `gt_bboxes`."""
    return formula.build_gt_geometry(load_bbox(gt_bboxes, i), gt_bboxes.shape[1])


@jit_function
def are_valid_bboxes(bboxes: np.ndarray) -> bool:
    """Return whether all (N, box_dim) `bboxes` are finite, with no negative width or height."""
    is_valid = True
    for i in range(len(bboxes)):
        is_valid &= formula.is_valid_bbox(load_bbox(bboxes, i), bboxes.shape[1])
    return is_valid
