"""Reads the XML label formats of HRSC2016 and roLabelImg. Both use our rbox angle convention."""

from typing import Any

from ...errors import InputError
from ...structures.labels import compute_rbox_vertices
from ..text import parse_finite_numbers, read_bytes
from .builder import AnnotationBuilder


def read_xml(builder: AnnotationBuilder, hrsc_class_name: str = "ship") -> None:
    """Add the objects in `builder.path` to `builder`.

    All of HRSC2016's ship types get the one class `hrsc_class_name`.
    """
    from lxml import etree

    if not (content := read_bytes(builder.path).strip()):
        return
    try:
        root = etree.fromstring(content, etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError as error:
        raise InputError(f"{builder.path} is not valid XML: {error.msg}.") from None
    if root.tag not in ("HRSC_Image", "annotation"):
        raise InputError(
            f"{builder.path} has the root element <{root.tag}>; expected <HRSC_Image> or "
            "<annotation>."
        )
    is_hrsc = root.tag == "HRSC_Image"
    for element in root.iter("HRSC_Object" if is_hrsc else "object"):
        with builder.locate_errors(f"line {element.sourceline}"):
            class_name = hrsc_class_name if is_hrsc else element.findtext("name", "")
            difficulty = int(element.findtext("difficult", "").strip() == "1")
            builder.add_label(_parse_qbox(element, is_hrsc), class_name, difficulty)


def _parse_qbox(element: Any, is_hrsc: bool) -> list[float]:
    if is_hrsc:
        return compute_rbox_vertices(*_parse_children(element, "mbox_", "cx cy w h ang"))
    if element.find("robndbox") is not None:
        return compute_rbox_vertices(*_parse_children(element, "robndbox/", "cx cy w h angle"))
    left, top, right, bottom = _parse_children(element, "bndbox/", "xmin ymin xmax ymax")
    return [left, top, right, top, right, bottom, left, bottom]


def _parse_children(element: Any, prefix: str, tags: str) -> list[float]:
    """Return the number in the child `prefix + tag`, for each of the space-separated `tags`."""
    values = []
    for tag in tags.split():
        try:
            values += parse_finite_numbers([element.findtext(prefix + tag, "")])
        except InputError as error:
            raise InputError(f"<{prefix}{tag}>: {error}") from None
    return values
