"""One Python function for each `mmsiou` command.

Each function is imported on first use, so those that need no model import neither torch nor the
OpenMMLab stack. Invalid input raises `mmsiou.errors.InputError`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..utils.stack import import_stack

if TYPE_CHECKING:
    from .calibration import calibrate
    from .demo import run_demo
    from .diagnosis import diagnose
    from .evaluation import evaluate
    from .explanation import explain
    from .merging import merge
    from .nms_tuning import tune_nms
    from .prediction import predict
    from .preparation import prepare
    from .reproduction import reproduce
    from .submission import check_submission
    from .testing import test
    from .training import train

__all__ = [
    "calibrate",
    "check_submission",
    "diagnose",
    "evaluate",
    "explain",
    "merge",
    "predict",
    "prepare",
    "reproduce",
    "run_demo",
    "test",
    "train",
    "tune_nms",
]

# These modules import the stack at their top. `import_stack` must run first: it silences the
# stack's start-up notices, and reports a broken installation as an InputError.
_STACK_MODULES = {
    "calibrate": "calibration",
    "explain": "explanation",
    "run_demo": "demo",
    "test": "testing",
    "train": "training",
    "tune_nms": "nms_tuning",
}
_MODULES = _STACK_MODULES | {
    "check_submission": "submission",
    "diagnose": "diagnosis",
    "evaluate": "evaluation",
    "merge": "merging",
    "predict": "prediction",
    "prepare": "preparation",
    "reproduce": "reproduction",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in _STACK_MODULES:
        import_stack()
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
