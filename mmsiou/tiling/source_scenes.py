"""Maps the images of a data set, which may be tiles, to their source scenes."""

from collections.abc import Iterable
from pathlib import Path

from ..io.annotations.reader import index_label_files
from ..io.layouts import (
    SCENE_LABEL_DIRECTORY,
    FileIndex,
    find_label_directory,
    find_scene_label_directory,
    get_split_directory,
)
from ..structures.tiles import is_tile_name, parse_tile_name
from .manifest import SceneManifest, check_split_is_complete

_SceneKey = tuple[Path, str]  # split directory, scene name


def find_complete_scene_labels(directory: Path) -> Path:
    """Return the directory of whole-scene labels, given it or a raw or prepared split.

    Raises:
        InputError: If the labels belong to a prepared split that lacks some of its scenes.
    """
    label_directory = find_scene_label_directory(directory)
    if (resolved_directory := label_directory.resolve()).name == SCENE_LABEL_DIRECTORY:
        check_split_is_complete(resolved_directory.parent)
    return label_directory


def find_scene_label_files(
    image_paths: Iterable[Path], label_directory: Path | None = None
) -> dict[str, Path] | None:
    """Find the label file of each image's source scene.

    Args:
        image_paths: Tiles or whole scenes.
        label_directory: The scenes' labels. By default they are looked up in each image's split.

    Returns:
        The label file of each scene name. None if there are no scene labels, because the split is
        unlabeled or another tool cut it, or if all the files are empty.
    """
    file_indexes: dict[tuple[Path, bool], FileIndex] = {}
    label_files = {}
    for image_path in image_paths:
        key = get_split_directory(image_path), is_tile_name(image_path.stem)
        if key not in file_indexes:
            directory = label_directory or _find_default_label_directory(*key)
            if directory is None:
                return None
            file_indexes[key] = index_label_files(directory)
        scene = parse_tile_name(image_path.stem).scene
        label_files[scene] = file_indexes[key][scene]
    return label_files if any(path.stat().st_size for path in label_files.values()) else None


def find_held_out_indices(image_paths: list[Path], training_paths: Iterable[Path]) -> list[int]:
    """Return the indices of the `image_paths` whose scenes are the source of no training image.

    Two scenes with the same name count as the same scene, unless their file sizes are known and
    differ.
    """
    training_sizes: dict[str, set[int | None]] = {}
    for (_, scene), size in read_scene_file_sizes(training_paths).items():
        training_sizes.setdefault(scene, set()).add(size)
    training_keys = {
        (split_directory, scene)
        for (split_directory, scene), size in read_scene_file_sizes(image_paths).items()
        if scene in training_sizes and (size is None or training_sizes[scene] & {size, None})
    }
    return [
        index for index, path in enumerate(image_paths) if _get_scene_key(path) not in training_keys
    ]


def _find_default_label_directory(split_directory: Path, is_tiled: bool) -> Path | None:
    if is_tiled:
        directory = split_directory / SCENE_LABEL_DIRECTORY
        return directory if directory.is_dir() else None
    return find_label_directory(split_directory)


def _get_scene_key(image_path: Path) -> _SceneKey:
    return get_split_directory(image_path), parse_tile_name(image_path.stem).scene


def read_scene_file_sizes(image_paths: Iterable[Path]) -> dict[_SceneKey, int | None]:
    """Return each scene's image file size in bytes, or None for tiles without a manifest."""
    sizes: dict[_SceneKey, int | None] = {}
    for key, image_path in {_get_scene_key(path): path for path in image_paths}.items():
        if is_tile_name(image_path.stem):
            manifest = SceneManifest.read(*key)
            sizes[key] = manifest.image_file_size if manifest else None
        else:
            sizes[key] = image_path.stat().st_size
    return sizes
