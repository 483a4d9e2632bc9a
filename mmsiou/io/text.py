"""Reads files with a size limit, and parses the numbers in them."""

import math
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..ops.formulas import MAX_COORDINATE

MAX_LABEL_FILE_BYTES = 32 << 20


def read_bytes(path: Path, max_bytes: int = MAX_LABEL_FILE_BYTES) -> bytes:
    """Return a file's content. Raises `InputError` if it is unreadable or exceeds `max_bytes`."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is larger than the limit of {max_bytes >> 20} MiB. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def read_lines(path: Path, max_bytes: int = MAX_LABEL_FILE_BYTES) -> list[str]:
    """Return a UTF-8 file's lines, without line endings or a byte-order mark. See `read_bytes`."""
    try:
        return read_bytes(path, max_bytes).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_finite_numbers(tokens: Sequence[str]) -> list[float]:
    """Return one or more `tokens` as floats.

    Raises:
        InputError: For the first token that is not a number with magnitude below `MAX_COORDINATE`.
    """
    try:
        values = list(map(float, tokens))
        if max(map(abs, values)) < MAX_COORDINATE and not math.isnan(sum(values)):
            return values
    except ValueError:
        pass
    if len(tokens) > 1:  # the slow path finds the invalid token
        for token in tokens:
            parse_finite_numbers([token])
    raise InputError(f"{tokens[0][:40]!r} is not a finite number. Use a decimal such as 12.5.")
