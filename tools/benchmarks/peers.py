"""Peers that cannot be installed on every supported Python."""

import platform
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

powerboxes: ModuleType | None = import_module("powerboxes") if find_spec("powerboxes") else None


def report_missing_powerboxes(replacement: str) -> None:
    """Print which peer takes the place of powerboxes, if that is not installed."""
    if powerboxes is None:
        print(
            f"\npowerboxes, the fastest peer, has no wheel for Python {platform.python_version()}. "
            f"The next fastest is used: {replacement}."
        )
