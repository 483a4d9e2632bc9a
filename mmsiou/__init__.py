"""Constrained-SIoU label assignment for MMRotate and MMDetection."""

from .utils.builtin_configs import find_config
from .utils.mmcv_ops import install_placeholder_finder
from .utils.pipelines import get_transform

__all__ = ["find_config", "get_transform"]
__version__ = "0.4.0"

install_placeholder_finder()
