"""Reads the JSON label format of labelme, which other annotation tools write too."""

import json
from typing import Any

import numpy as np

from ...errors import InputError
from ...ops import polygons
from ...utils.messages import get_first_line
from ..text import parse_finite_numbers, read_bytes
from .builder import AnnotationBuilder

_MAX_FILE_BYTES = 256 << 20  # a file may embed its image
_POLYGON_SHAPE_TYPES = ("polygon", "rectangle", "rotation", "oriented_rectangle")


def read_labelme(builder: AnnotationBuilder) -> None:
    """Add the shapes in `builder.path` to `builder`.

    A polygon that does not have four vertices becomes its minimum-area rectangle.
    """
    content = read_bytes(builder.path, _MAX_FILE_BYTES)
    try:
        document = json.loads(content) if content.strip() else dict(shapes=[])
    except (RecursionError, ValueError) as error:
        raise InputError(f"{builder.path} is not valid JSON: {get_first_line(error)}.") from None
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        raise InputError(f"{builder.path} has no 'shapes' list. Save it in labelme's format.")
    for shape_number, shape in enumerate(document["shapes"], 1):
        with builder.locate_errors(f"shape {shape_number}"):
            try:
                tokens = [str(coordinate) for x, y in shape["points"] for coordinate in (x, y)]
                class_name, shape_type = str(shape["label"]), shape.get("shape_type") or "polygon"
            except (KeyError, TypeError, ValueError):
                raise InputError("expected 'label', and 'points' with [x, y] pairs.") from None
            qbox = _convert_shape(shape_type, parse_finite_numbers(tokens) if tokens else [])
            builder.add_label(qbox, class_name, int(shape.get("difficult") is True))


def _convert_shape(shape_type: Any, coordinates: list[float]) -> list[float]:
    """Return the qbox of a shape with the flat `x, y` `coordinates`."""
    if shape_type == "rectangle" and len(coordinates) == 4:
        return polygons.convert_to_qboxes(np.array([coordinates]))[0].tolist()
    if shape_type not in _POLYGON_SHAPE_TYPES or len(coordinates) < 6:
        raise InputError(
            f"shape_type={str(shape_type)[:40]!r} with {len(coordinates) // 2} points does not "
            "define a box. Use a rectangle or a polygon."
        )
    if len(coordinates) == 8:
        return coordinates
    return polygons.compute_min_area_rect(np.reshape(coordinates, (-1, 2))).tolist()
