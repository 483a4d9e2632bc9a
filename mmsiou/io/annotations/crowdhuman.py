"""Reads CrowdHuman's `.odgt` files, which have one line of JSON per image."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError
from ..text import parse_finite_numbers, read_lines

_MAX_FILE_BYTES = 1 << 30  # one file labels a whole split
_JSON_TYPE_NAMES: dict[type, str] = {str: "text", list: "a list", dict: "an object"}


class Person(NamedTuple):
    """One CrowdHuman annotation.

    Attributes:
        hbox: The full-body box `x1, y1, x2, y2` in pixels. It may extend beyond the image.
        is_ignored: True for an ignore region, such as a dense crowd, a statue or a reflection.
    """

    hbox: list[float]
    is_ignored: bool


def read_odgt(path: Path) -> dict[str, list[Person]]:
    """Return the annotations of each image, keyed by image ID, in file order."""
    annotations: dict[str, list[Person]] = {}
    for line_number, line in enumerate(read_lines(path, _MAX_FILE_BYTES), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            image_id, entries = _get_field(record, "ID", str), _get_field(record, "gtboxes", list)
            if image_id in annotations:
                raise InputError(f"the image {image_id!r} is listed twice. Remove one line.")
            annotations[image_id] = list(map(_parse_person, entries))
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {line_number}: not valid JSON at column {error.colno}: {error.msg}."
            ) from None
        except InputError as error:
            raise InputError(f"{path}, line {line_number}: {error}") from None
    return annotations


def _parse_person(entry: dict) -> Person:
    tag, fbox = _get_field(entry, "tag", str), _get_field(entry, "fbox", list)
    if len(fbox) != 4 or min((values := parse_finite_numbers(list(map(str, fbox))))[2:]) < 0:
        raise InputError(f"fbox is {str(fbox)[:80]}. Write [x, y, width, height].")
    x, y, width, height = values
    extra = _get_field(entry, "extra", dict) if entry.get("extra") else {}
    return Person([x, y, x + width, y + height], tag != "person" or bool(extra.get("ignore")))


def _get_field(record: dict, key: str, expected_type: type) -> Any:
    if not isinstance(record, dict) or not isinstance(record.get(key), expected_type):
        type_name = _JSON_TYPE_NAMES[expected_type]
        raise InputError(f"expected {key!r} with {type_name}, in {json.dumps(record)[:60]}.")
    return record[key]
