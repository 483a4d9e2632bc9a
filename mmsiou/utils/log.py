"""Logs warnings through mmengine."""

import logging

from mmengine.logging import print_log


def log_warning(message: str) -> None:
    """Log `message` at level WARNING to the current run's logger."""
    print_log(message, "current", logging.WARNING)
