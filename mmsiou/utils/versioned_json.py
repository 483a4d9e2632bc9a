"""JSON files with a `format_version` key."""

import json
from collections.abc import Callable
from pathlib import Path

from ..errors import InputError
from .atomic import write_atomically
from .messages import get_first_line


def write_versioned_json(path: Path, version: int, fields: dict) -> None:
    """Atomically write a JSON object of `format_version=version` followed by `fields`."""
    text = json.dumps(dict(format_version=version, **fields), indent=1)
    write_atomically(path, f"{text}\n".encode())


def read_versioned_json[T](
    path: Path, version: int, build: Callable[[dict], T], fix: str
) -> T | None:
    """Read a file that `write_versioned_json` wrote.

    Args:
        path: The JSON file.
        version: The only `format_version` that the caller supports.
        build: Converts the parsed object, which includes `format_version`. A `KeyError`,
            `TypeError` or `ValueError` from it marks the file as corrupt.
        fix: The sentence that ends the error message about a corrupt file.

    Returns:
        The result of `build`, or None if the file does not exist.

    Raises:
        InputError: If the file is corrupt or has another version.
    """
    if not path.is_file():
        return None
    try:
        fields = json.loads(path.read_bytes())
        if (file_version := fields["format_version"]) == version:
            return build(fields)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({get_first_line(error)}). {fix}") from None
    raise InputError(f"{path} has format version {file_version}. Upgrade mmsiou to read it.")
