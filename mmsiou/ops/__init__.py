"""Geometry on plain tensors. Requires torch and Numba, but not the OpenMMLab stack.

Functions and submodules are imported on first access, so that the NumPy submodules (`polygons`,
`neighbors`, `greedy`) can be used without importing torch.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .settings import Metric, Rules

if TYPE_CHECKING:
    from .assignment import Assignment, assign
    from .overlaps import envelope_iof, rotated_iou, siou
    from .suppression import adaptive_nms, feature_nms, nms, soft_nms

__all__ = [
    "Assignment",
    "Metric",
    "Rules",
    "adaptive_nms",
    "assign",
    "envelope_iof",
    "feature_nms",
    "nms",
    "rotated_iou",
    "siou",
    "soft_nms",
]

_MODULE_BY_NAME = {
    "Assignment": "assignment",
    "adaptive_nms": "suppression",
    "assign": "assignment",
    "envelope_iof": "overlaps",
    "feature_nms": "suppression",
    "nms": "suppression",
    "rotated_iou": "overlaps",
    "siou": "overlaps",
    "soft_nms": "suppression",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_BY_NAME:
        globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
        return globals()[name]
    if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    from pkgutil import iter_modules  # imported lazily: it adds to every command's start-up time

    return [*__all__, *(module.name for module in iter_modules(__path__))]
