"""Reads and writes DOTA's label format: lines of `x1 y1 ... x4 y4 class [difficulty]`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from ...errors import InputError
from ...structures.labels import Label
from ..text import parse_finite_numbers
from .builder import AnnotationBuilder

_HEADER_PREFIXES = ("imagesource:", "gsd:")
_DECIMAL_PATTERN = re.compile(r"-?\d*\.\d+")  # as a class or difficulty, it implies another format
_DIFFICULTIES = {f"{level}{suffix}": level for level in range(10) for suffix in ("", ".0")}


def parse_dota(lines: list[str], builder: AnnotationBuilder) -> None:
    """Add the objects in `lines` to `builder`. Fields are separated by whitespace or commas."""
    for line_number, line in enumerate(lines, 1):
        tokens = line.split()
        if not tokens or tokens[0].lower().startswith(_HEADER_PREFIXES):
            continue
        with builder.locate_errors(f"line {line_number}"):
            if "," in line and any("," in token for token in tokens[:8]):
                tokens = _split_at_commas(line)
            if len(tokens) < 9 or _DECIMAL_PATTERN.fullmatch(tokens[8]):
                raise InputError(
                    f"expected eight coordinates and a class, but found {line.strip()[:80]!r}."
                )
            qbox = parse_finite_numbers(tokens[:8])
            builder.add_label(qbox, *_parse_class_and_difficulty(tokens[8:], builder))
    if _has_normalized_coordinates(builder.labels):
        with builder.locate_errors(builder.location):
            raise InputError(
                "all coordinates are 1 or less, but this format is in pixels. Multiply them "
                "by the image's width and height."
            )


def read_dota_header(path: Path) -> str:
    """Return the `imagesource:` and `gsd:` lines at the start of a label file, or ""."""
    if path.suffix.lower() != ".txt":
        return ""
    # `read_labels` reports a file that cannot be read or decoded.
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = takewhile(lambda line: line.lower().startswith(_HEADER_PREFIXES), file)
        return "".join(f"{line.strip()}\n" for line in lines)
    return ""


def format_dota_labels(labels: Iterable[Label]) -> str:
    """Return the text of a label file, without the header lines that MMRotate cannot read."""
    return "".join(
        f"{' '.join(map(str, qbox))} {class_name} {difficulty}\n"
        for qbox, class_name, difficulty in labels
    )


def _has_normalized_coordinates(labels: list[Label]) -> bool:
    return (
        bool(labels)
        and all(max(label.qbox) <= 1 and min(label.qbox) > -1 for label in labels)
        and any(coordinate % 1 for coordinate in labels[0].qbox)
    )


def _parse_class_and_difficulty(tokens: list[str], builder: AnnotationBuilder) -> tuple[str, int]:
    """Decide whether the last token is a difficulty or part of the name, as in "Boeing 737"."""
    full_name, name, last_token = " ".join(tokens), " ".join(tokens[:-1]), tokens[-1]
    if not name or builder.has_class(full_name):
        return full_name, 0
    if last_token in _DIFFICULTIES:
        return name, _DIFFICULTIES[last_token]
    if _DECIMAL_PATTERN.fullmatch(last_token):
        raise InputError(
            f"{last_token[:40]} looks like a score. End the line with a difficulty, 0 or 1."
        )
    if re.fullmatch(r"[0-9]{2,9}", last_token) and builder.has_class(name):
        return name, int(last_token)
    return full_name, 0


def _split_at_commas(line: str) -> list[str]:
    fields = [field.strip() for field in line.rstrip(", \t").split(",")]
    if not 9 <= len(fields) <= 10 or any(len(field.split()) != 1 for field in fields[:8]):
        raise InputError(
            f"{line.strip()[:80]!r} seems to have decimal commas. Use decimal points, as in 12.5."
        )
    return fields
