"""Finds the splits, images and label files in the supported directory layouts."""

import re
from collections.abc import Container
from pathlib import Path
from unicodedata import normalize

from ..errors import InputError
from ..utils.messages import format_truncated_list

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
LABEL_SUFFIXES = (".txt", ".xml", ".json")
IMAGE_DIRECTORY = "images"
TILE_LABEL_DIRECTORY = "annfiles"
SCENE_LABEL_DIRECTORY = "scene_labels"
_DOTA_LABEL_DIRECTORY = "labelTxt"
_CLASS_FILE_NAME = "classes.txt"
_SIGNATURE_BYTES = 4096
# The start of a label file, by suffix. An empty text file is an image without objects.
_LABEL_SIGNATURES = {
    ".txt": re.compile(rb"(?i)\A\W*(\Z|imagesource:|gsd:|([\d.e+-]+[\s,]+){8})"),
    ".xml": re.compile(rb"<annotation|<HRSC_Image"),
    ".json": re.compile(rb'"shapes"'),
}


class FileIndex(dict[str, Path]):
    """Maps the NFC-normalized stems of a directory's files to their paths, sorted by path.

    Subscripting with an unknown stem raises `InputError`.

    Args:
        directory: The directory to list. Hidden files are skipped.
        description: What one file is, such as "image", for error messages.
        suffixes: The lowercase suffixes to include.
        excluded_paths: Files to skip.
    """

    def __init__(
        self,
        directory: Path,
        description: str,
        suffixes: tuple[str, ...],
        excluded_paths: Container[Path] = (),
    ) -> None:
        self.directory = directory
        self._description = description
        if not directory.is_dir():
            raise InputError(
                f"{directory} is not a directory. Pass the directory of the {description}s."
            )
        for path in sorted(directory.iterdir(), key=str):
            if path in excluded_paths:
                continue
            if path.suffix.lower() in suffixes and not path.name.startswith("."):
                if (stem := normalize("NFC", path.stem)) in self:
                    raise InputError(f"{self[stem]} and {path} have the same stem. Remove one.")
                self[stem] = path

    def __missing__(self, stem: str) -> Path:
        if (normalized_stem := normalize("NFC", stem)) in self:
            return self[normalized_stem]
        raise InputError(f"{self.directory} has no {self._description} named {stem!r}. Add one.")


def list_image_files(directory: Path) -> FileIndex:
    """Return the files in `directory` that have one of `IMAGE_SUFFIXES`."""
    return FileIndex(directory, "image", IMAGE_SUFFIXES)


def list_label_files(directory: Path) -> FileIndex:
    """Return the label files in `directory`, in any mix of formats.

    A file is excluded only if its content is not in a label format and it has another role: it is
    `classes.txt`, or metadata beside a label file with the same stem or among images.

    Raises:
        InputError: If an image has two label files.
    """
    paths = list(directory.glob("[!.]*"))
    label_paths = [path for path in paths if path.suffix.lower() in LABEL_SUFFIXES]
    excluded_paths = {
        path
        for path in label_paths
        if path.name.lower() == _CLASS_FILE_NAME and not _has_label_signature(path)
    }
    label_paths = [path for path in label_paths if path not in excluded_paths]
    if len({path.suffix.lower() for path in label_paths}) > 1:
        image_stems = {path.stem for path in paths if path.suffix.lower() in IMAGE_SUFFIXES}
        recognized_paths = set(filter(_has_label_signature, label_paths))
        labeled_stems = {path.stem for path in recognized_paths}
        excluded_paths.update(
            path
            for path in set(label_paths) - recognized_paths
            if path.stem in labeled_stems or (image_stems and path.stem not in image_stems)
        )
    return FileIndex(directory, "label file", LABEL_SUFFIXES, excluded_paths)


def get_image_directory(split_directory: Path) -> Path:
    """Return `ROOT/SPLIT/images`, or Ultralytics' `ROOT/images/SPLIT` if only that exists."""
    default = split_directory / IMAGE_DIRECTORY
    ultralytics = split_directory.parent / IMAGE_DIRECTORY / split_directory.name
    return ultralytics if ultralytics.is_dir() and not default.is_dir() else default


def get_split_directory(image_path: Path) -> Path:
    """Return `ROOT/SPLIT` for an image in `ROOT/SPLIT/images` or in `ROOT/images/SPLIT`."""
    directory = image_path.parent
    if directory.parent.name == IMAGE_DIRECTORY and directory.name != IMAGE_DIRECTORY:
        return directory.parent.parent / directory.name
    return directory.parent


def list_splits(root: Path) -> list[str]:
    """Return the sorted names of the splits in `root` that have images or labels."""
    names = {
        path.parent.name
        for path in root.glob("[!.]*/*")
        if path.name in (IMAGE_DIRECTORY, TILE_LABEL_DIRECTORY, _DOTA_LABEL_DIRECTORY)
    }
    names.update(path.name for path in root.glob(f"{IMAGE_DIRECTORY}/[!.]*/") if path.is_dir())
    return sorted(names)


def find_label_directory(split_directory: Path) -> Path | None:
    """Return the directory with the labels of a split's images, or None if it is unlabeled.

    The search order is `annfiles`, `labelTxt`, `label*`, `../labels/SPLIT`, `Annotations`, and the
    image directory.

    Raises:
        InputError: If `label*` is reached and matches several directories.
    """
    for name in (TILE_LABEL_DIRECTORY, _DOTA_LABEL_DIRECTORY):
        if (split_directory / name).is_dir():
            return split_directory / name
    # DOTA's download has both labelTxt-v1.0 and labelTxt-v1.5.
    candidates = sorted(path for path in split_directory.glob("[Ll]abel*") if path.is_dir())
    if len(candidates) > 1:
        names = format_truncated_list([path.name for path in candidates])
        raise InputError(
            f"{split_directory} has several label directories: {names}. Rename one to "
            f"{_DOTA_LABEL_DIRECTORY}, or select it with `mmsiou prepare --labels`."
        )
    candidates += [
        split_directory.parent / "labels" / split_directory.name,
        split_directory / "Annotations",
    ]
    for directory in candidates:
        if directory.is_dir():
            return directory
    image_directory = get_image_directory(split_directory)
    return image_directory if _has_sidecar_labels(image_directory) else None


def find_scene_label_directory(directory: Path) -> Path:
    """Return the directory of whole-scene labels in a prepared or raw split, else `directory`."""
    if (directory / SCENE_LABEL_DIRECTORY).is_dir():
        return directory / SCENE_LABEL_DIRECTORY
    return find_label_directory(directory) or directory


def _has_sidecar_labels(image_directory: Path) -> bool:
    """Return whether any XML or JSON file is a label file.

    The suffix is not enough, because satellite products have metadata files in these formats.
    """
    paths = image_directory.glob("[!.]*")
    return any(
        _has_label_signature(path) for path in paths if path.suffix.lower() in (".xml", ".json")
    )


def _has_label_signature(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_LABEL_SIGNATURES[path.suffix.lower()].search(file.read(_SIGNATURE_BYTES)))
