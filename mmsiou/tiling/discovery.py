"""Finds the splits to cut, and rejects prepared splits that no longer match their source."""

from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..io.layouts import IMAGE_DIRECTORY, get_image_directory, list_image_files, list_splits
from ..utils.messages import format_truncated_list
from .grid import Tiling
from .manifest import SPLIT_MANIFEST_NAME, SceneManifest, SplitManifest
from .split import Split


def find_splits(
    source_directory: Path,
    output_directory: Path,
    tiling: Tiling,
    label_directory_name: str | None = None,
    keep_normalization: bool = True,
) -> list[Split]:
    """Return a validated tiling job for each split that is not itself tiled. Writes nothing.

    Args:
        source_directory: One split, or a directory of splits such as `train`, `val` and `test`.
        output_directory: The destination, which gets the same split subdirectories.
        tiling: The tile settings.
        label_directory_name: The name of each split's label directory, or None to detect it.
        keep_normalization: Whether the normalization of an earlier run in `output_directory`
            replaces that of `tiling`.
    """
    if not source_directory.is_dir():
        raise InputError(f"The directory {source_directory} does not exist. Correct the path.")
    if output_directory.resolve() == source_directory.resolve():
        raise InputError(f"{output_directory} is the input. Choose a new output directory.")
    directories = [
        directory
        for directory in _list_split_directories(source_directory)
        if get_image_directory(directory).is_dir()
        and not (directory / SPLIT_MANIFEST_NAME).exists()
    ]
    if not directories:
        example = source_directory / "train"
        raise InputError(
            f"Neither {source_directory} nor its subdirectories have an {IMAGE_DIRECTORY} "
            f"directory of untiled scenes. Put the scenes in {example / IMAGE_DIRECTORY}, and "
            f"their labels in {example / 'labelTxt'}."
        )
    if label_directory_name and not any(
        (directory / label_directory_name).is_dir() for directory in directories
    ):
        raise InputError(
            f"No split in {source_directory} has a directory {label_directory_name}. "
            "Correct --labels."
        )
    outputs = {path: output_directory / path.relative_to(source_directory) for path in directories}
    manifest = next(filter(None, map(SplitManifest.read, outputs.values())), None)
    if manifest and keep_normalization:
        tiling = replace(tiling, normalization=manifest.tiling.normalization)
    splits = [Split(path, output, tiling, label_directory_name) for path, output in outputs.items()]
    if directories == [source_directory]:
        _check_for_moved_scenes(splits[0], source_directory)
    else:
        _check_for_stale_splits(output_directory, source_directory, splits)
    return splits


def _list_split_directories(root: Path) -> list[Path]:
    """Return `[root]` if it is one split, or else its splits."""
    image_directory = root / IMAGE_DIRECTORY
    if image_directory.is_dir() and (list_image_files(image_directory) or not list_splits(root)):
        return [root]
    return [root / name for name in list_splits(root)]


def _check_for_stale_splits(output_root: Path, source_root: Path, splits: list[Split]) -> None:
    """Raise if `output_root` has a prepared split that is not one of `splits`."""
    current_directories = {split.output_directory for split in splits}
    for path in sorted(output_root.glob(f"[!.]*/{SPLIT_MANIFEST_NAME}")):
        if path.parent not in current_directories:
            raise InputError(
                f"{path.parent} is a prepared split, but {source_root} has no split "
                f"{path.parent.name!r}, so training could read its out-of-date tiles. Delete "
                f"{path.parent}, or choose a new output directory."
            )


def _check_for_moved_scenes(split: Split, source_directory: Path) -> None:
    """Raise if a training split beside the output has scenes that moved to `source_directory`."""
    if split.output_directory.name != source_directory.name:
        return  # the output's siblings do not correspond to the source's
    for name in sorted({"train", "val", "trainval"} - {source_directory.name}):
        sibling_directory = split.output_directory.parent / name
        shared_scenes = {
            scene
            for scene, path in split.image_files.items()
            if (manifest := SceneManifest.read(sibling_directory, scene))
            and manifest.image_file_size == path.stat().st_size
        }
        image_directory = get_image_directory(source_directory.parent / name)
        if shared_scenes and image_directory.is_dir():
            shared_scenes -= list_image_files(image_directory).keys()
        if shared_scenes:
            raise InputError(
                f"{sibling_directory} has tiles of scenes that are now in {source_directory}: "
                f"{format_truncated_list(sorted(shared_scenes))}. Delete {sibling_directory}, or "
                "choose a new output directory."
            )
