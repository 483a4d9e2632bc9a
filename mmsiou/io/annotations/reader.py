"""Reads label files in any supported format."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...errors import InputError
from ...structures.labels import Label
from ..layouts import FileIndex, list_label_files
from ..text import read_lines
from .builder import AnnotationBuilder
from .dota import parse_dota
from .labelme import read_labelme
from .xml import read_xml
from .yolo import find_yolo_images, is_yolo_format, parse_yolo

_EMPTY_LABEL_FILE = Path(os.devnull)


def read_labels(path: Path, classes: Sequence[str] | None = None) -> list[Label]:
    """Read DOTA text, YOLO-OBB text, HRSC2016 or roLabelImg XML, or labelme JSON.

    Args:
        path: The label file. Its suffix and content determine the format.
        classes: If set, class names are matched to these case-insensitively and take their
            spelling, and any other class is an error.

    Returns:
        The objects in file order, in pixels.

    Raises:
        InputError: If the file is invalid. The message names the line or shape.
    """
    builder, suffix = AnnotationBuilder(path, classes), path.suffix.lower()
    if suffix == ".xml":
        read_xml(builder)
    elif suffix == ".json":
        read_labelme(builder)
    elif is_yolo_format(lines := read_lines(path)):
        parse_yolo(lines, builder)
    else:
        parse_dota(lines, builder)
    return builder.labels


def index_label_files(directory: Path) -> FileIndex:
    """Return the label files in `directory`, keyed by image name.

    YOLO omits the file of an image without objects. Such an image maps to an empty file.
    """
    files = list_label_files(directory)
    sample_path = next((path for path in files.values() if path.stat().st_size), _EMPTY_LABEL_FILE)
    with suppress(InputError):  # `read_labels` reports it later, for that image alone
        if sample_path.suffix.lower() == ".txt" and is_yolo_format(read_lines(sample_path)):
            for name in find_yolo_images(directory.absolute()):
                files.setdefault(name, _EMPTY_LABEL_FILE)
    return files


def describe_unmatched_files(labels: FileIndex, images: FileIndex) -> list[str]:
    """Return up to two warnings: for label files without images, and YOLO images without labels."""
    unmatched_names = {
        "Label files without an image": sorted(labels.keys() - images.keys()),
        "Images without a label file, so with no objects": [
            name for name, path in labels.items() if path is _EMPTY_LABEL_FILE
        ],
    }
    return [
        f"{description}: {len(names):,}, such as {names[0]}"
        for description, names in unmatched_names.items()
        if names
    ]
