"""Reads the YOLO-OBB label format: lines of `class_id x1 y1 ... x4 y4`, normalized to [0, 1]."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...utils.messages import get_first_line
from ..layouts import IMAGE_DIRECTORY, FileIndex, list_image_files
from ..text import parse_finite_numbers, read_lines
from .builder import AnnotationBuilder

_CLASS_FILE_SEARCH_DEPTH = 3  # the label directory and two ancestors
_CLASS_FILE_HINT = "Name the classes in a data.yaml or classes.txt near the labels."


def is_yolo_format(lines: list[str]) -> bool:
    """Return whether the first non-blank line is a class ID and eight values in [-0.5, 1.5]."""
    tokens = next(filter(None, map(str.split, lines)), [])
    try:
        return (
            len(tokens) == 9
            and tokens[0].isdecimal()
            and all(abs(float(token) - 0.5) <= 1 for token in tokens[1:])
        )
    except ValueError:
        return False


def parse_yolo(lines: list[str], builder: AnnotationBuilder) -> None:
    """Add the objects in `lines` to `builder`, scaled by the size of the file's image.

    Class names come from the nearest `classes.txt` or YAML file. Without one, they are the IDs.
    """
    from ..rasters import read_image_size  # slow to import, and other formats need no image

    path = builder.path.absolute()
    image_size = read_image_size(find_yolo_images(path.parent)[path.stem])
    class_names = _find_class_names(path.parent)
    builder.unknown_class_hint = _CLASS_FILE_HINT
    for line_number, line in enumerate(lines, 1):
        if not (tokens := line.split()):
            continue
        with builder.locate_errors(f"line {line_number}"):
            if not is_yolo_format([line]):
                raise InputError(
                    "expected a class ID and eight values from 0 to 1, but found "
                    f"{line.strip()[:80]!r}."
                )
            if class_names and int(tokens[0]) not in class_names:
                raise InputError(f"class {tokens[0]} has no name. {_CLASS_FILE_HINT}")
            qbox = np.multiply(parse_finite_numbers(tokens[1:]), image_size * 4).round(3).tolist()
            builder.add_label(qbox, class_names[int(tokens[0])] if class_names else tokens[0])


def read_yolo_class_names(label_path: Path) -> dict[int, str]:
    """Return the class names by ID that a label file depends on. Empty for any other format."""
    if label_path.suffix.lower() == ".txt" and is_yolo_format(read_lines(label_path)):
        return _find_class_names(label_path.absolute().parent)
    return {}


def find_yolo_images(label_directory: Path) -> FileIndex:
    """Return the images for an absolute `label_directory`. The result is cached: do not modify it.

    As in Ultralytics, they are at the same path with `images` in place of `labels`, or else in
    `label_directory` itself.
    """
    candidates = (
        label_directory.with_name(IMAGE_DIRECTORY),
        label_directory.parent.with_name(IMAGE_DIRECTORY) / label_directory.name,
    )
    image_directory = next(filter(Path.is_dir, candidates), label_directory)
    return _list_images_cached(image_directory, image_directory.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _list_images_cached(directory: Path, mtime_ns: int) -> FileIndex:
    """`mtime_ns` only invalidates the cache."""
    return list_image_files(directory)


def _find_class_names(label_directory: Path) -> dict[int, str]:
    for directory in (label_directory, *label_directory.parents)[:_CLASS_FILE_SEARCH_DEPTH]:
        yaml_paths = sorted(directory.glob("*.y*ml")) if directory != label_directory else []
        for path in filter(Path.is_file, (directory / "classes.txt", *yaml_paths)):
            if class_names := _read_class_names(path, path.stat().st_mtime_ns):
                return class_names
    return {}


@lru_cache(maxsize=8)
def _read_class_names(path: Path, mtime_ns: int) -> dict[int, str]:
    """Return the class names by ID. `mtime_ns` only invalidates the cache."""
    import yaml

    lines = read_lines(path)
    if path.suffix == ".txt":
        return dict(enumerate(filter(str.strip, lines)))
    try:
        # BaseLoader keeps every scalar a string. Other loaders read a class named "no" as False.
        document = yaml.load("\n".join(lines), yaml.BaseLoader)
        names = document.get("names") if isinstance(document, dict) else None
        if isinstance(names, list):
            names = dict(enumerate(names))
        if not isinstance(names, dict):
            return {}
        return {int(key): name for key, name in names.items() if isinstance(name, str)}
    except (RecursionError, ValueError, yaml.YAMLError) as error:
        raise InputError(
            f"{path} is not a valid list of classes: {get_first_line(error)}."
        ) from None
