"""Imports the OpenMMLab stack without its start-up messages, and diagnoses a failed import."""

import io
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from functools import cache, partial
from importlib import import_module, metadata
from typing import NamedTuple

from ..errors import InputError
from .messages import get_first_line
from .mmcv_ops import BUILD_ADVICE, has_compiled_ops

SETUP_ADVICE = "Run `make env` in a clone of mmsiou, or follow docs/install.md there."
_TORCHVISION_ADVICE = (
    "Install torch and torchvision in one pip command, so that their versions match."
)
_OPENCV_ADVICE = "pip install --force-reinstall --no-deps opencv-python-headless"
_FORK_ADVICE = (
    "Uninstall mmengine, mmcv, mmdet and mmrotate, then install their fork: pip install "
    "--force-reinstall --no-deps onedl-mmengine onedl-mmcv onedl-mmdetection onedl-mmrotate"
)
_FORK_BY_MODULE = {
    "mmengine": "onedl-mmengine",
    "mmcv": "onedl-mmcv",
    "mmdet": "onedl-mmdetection",
    "mmrotate": "onedl-mmrotate",
}


class CheckResult(NamedTuple):
    """The status of one component of the installation.

    Attributes:
        component: The component's display name.
        detail: Its version or description if it works, and otherwise the error.
        fix: How to repair it, or None if it works.
    """

    component: str
    detail: str
    fix: str | None = None


def run_check(component: str, check: Callable[[], str], fix: str) -> CheckResult:
    """Call `check`, and return its text as a success, or its exception with `fix` as a failure."""
    try:
        return CheckResult(component, check())
    except Exception as error:  # a broken installation can raise anything
        return CheckResult(component, get_first_line(error), fix)


def get_module_version(module: str) -> str:
    """Import the module named `module`, and return its `__version__`."""
    return import_module(module).__version__


def check_stack() -> Iterator[CheckResult]:
    """Yield the status of every component of the stack, dependencies first."""
    yield run_check("torchvision", partial(get_module_version, "torchvision"), _TORCHVISION_ADVICE)
    yield run_check("OpenCV", partial(get_module_version, "cv2"), _OPENCV_ADVICE)
    yield from _check_distributions()


def _check_distributions() -> Iterator[CheckResult]:
    for module, fork in _FORK_BY_MODULE.items():
        if any(metadata.distributions(name=module)):
            detail = f"{metadata.version(module)} is OpenMMLab's original, which is not supported"
            yield CheckResult(module, detail, _FORK_ADVICE)
        elif any(metadata.distributions(name=fork)):
            yield CheckResult(module, f"{metadata.version(fork)} ({fork})")
        else:
            yield CheckResult(module, "not installed", SETUP_ADVICE)


@cache
def import_stack() -> None:
    """Import MMDetection and MMRotate and register their modules, once for the process.

    Raises:
        InputError: If the installation is broken, with the fix that `mmsiou doctor` prints.
    """
    # OpenMMLab's original packages may import without an error, so they are rejected first.
    _raise_first_failure(result for result in _check_distributions() if result.fix == _FORK_ADVICE)
    try:
        _import_quietly()
    except Exception as error:
        _raise_first_failure(check_stack())
        _raise_first_failure([run_check("mmcv ops", lambda: str(has_compiled_ops()), BUILD_ADVICE)])
        raise InputError(
            f"The stack does not import: {get_first_line(error)}. {SETUP_ADVICE}"
        ) from error


def _raise_first_failure(results: Iterable[CheckResult]) -> None:
    for component, detail, fix in results:
        if fix:
            raise InputError(f"{component}: {detail}. {fix}")


def _import_quietly() -> None:
    """Import the stack without its messages, which concern features that mmsiou does not use."""
    # The logger binds to stdout when it is created, so create it before the redirection.
    logger = import_module("mmengine.logging").MMLogger.get_current_instance()
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for package in ("mmdet", "mmrotate"):
                import_module(f"{package}.utils").register_all_modules(init_default_scope=False)
    finally:
        logger.setLevel(previous_level)
