"""Validates a submission for the DOTA server. Imports no torch."""

from collections.abc import Sequence
from pathlib import Path

from ..evaluation.submission import ZipCheckResult, check_zip
from .arguments import resolve_protocol


def check_submission(
    path: str | Path, *, dota: str | None = None, classes: Sequence[str] | None = None
) -> ZipCheckResult:
    """Validate a zip against the DOTA server's format, as `mmsiou check` does.

    Args:
        path: The zip of one task.
        dota: "1.0", "1.5" or "2.0". By default the release that best fits the file names.
        classes: Custom class names, instead of `dota`.

    Returns:
        The `task`, the `protocol` and the `problems`, which are empty if the zip is valid.
    """
    return check_zip(Path(path), resolve_protocol(dota, classes))
