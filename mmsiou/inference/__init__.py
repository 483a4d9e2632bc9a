"""Sliding-window detection in images of any size."""

from ..utils.stack import import_stack

import_stack()

from .prediction import Prediction  # noqa: E402
from .predictor import Predictor, predict  # noqa: E402

__all__ = ["Prediction", "Predictor", "predict"]
