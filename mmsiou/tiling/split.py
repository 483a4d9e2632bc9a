"""Cuts the scenes of one split into tiles. An interrupted run can be resumed."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError
from ..io.annotations.dota import format_dota_labels, read_dota_header
from ..io.annotations.reader import index_label_files, read_labels
from ..io.annotations.yolo import read_yolo_class_names
from ..io.layouts import (
    IMAGE_DIRECTORY,
    SCENE_LABEL_DIRECTORY,
    TILE_LABEL_DIRECTORY,
    FileIndex,
    find_label_directory,
    get_image_directory,
    list_image_files,
)
from ..io.rasters import open_scene
from ..io.tile_images import pad_tile, save_tile
from ..structures.tiles import parse_tile_name
from ..utils.atomic import make_writable_directory, remove_temporary_files, replace_atomically
from ..utils.messages import format_truncated_list
from .grid import Tiling
from .manifest import SCENE_MANIFEST_DIRECTORY, SPLIT_MANIFEST_NAME, SceneManifest, SplitManifest
from .tile_labels import assign_labels_to_tiles


class Split:
    """The tiling job for one split. The constructor validates both directories and writes nothing.

    Args:
        source_directory: The split, with `images/` and optionally a label directory.
        output_directory: The destination of the tiles, labels and manifests.
        tiling: The tile settings.
        label_directory_name: A subdirectory of `source_directory`, or None to detect it.

    Attributes:
        image_files: The image file of each scene name.
        label_files: The label file of each scene name, or None if the split is unlabeled.
        scene_manifests: The manifest of each scene that is complete.
        failures: The error of each scene that could not be read.
    """

    def __init__(
        self,
        source_directory: Path,
        output_directory: Path,
        tiling: Tiling,
        label_directory_name: str | None,
    ) -> None:
        self.output_directory, self.tiling = output_directory, tiling
        self._image_directory = get_image_directory(source_directory)
        self.image_files = list_image_files(self._image_directory)
        if not self.image_files:
            raise InputError(
                f"{self._image_directory} contains no PNG, JPEG, TIFF or BMP file. Add the scenes."
            )
        self.label_files = self._index_labels(source_directory, label_directory_name)
        self.scene_manifests: dict[str, SceneManifest] = {}
        self.failures: dict[str, InputError] = {}
        self._existing_files = _list_output_files_by_scene(output_directory)
        self._check_output_directory()

    def find_pending_scenes(self) -> list[str]:
        """Load the scene manifests that are up to date, and return the other scenes' names."""
        for scene in self.image_files:
            manifest = SceneManifest.read(self.output_directory, scene)
            with suppress(InputError):  # the scene stays pending, and `cut_scene` records the error
                if (
                    manifest
                    and manifest.sources == self._read_source_stats(scene)
                    and manifest.is_up_to_date(self.output_directory)
                ):
                    self.scene_manifests[scene] = manifest
        return [scene for scene in self.image_files if scene not in self.scene_manifests]

    def count_replaced_bytes(self, scene: str) -> int:
        """Return the size of the scene's existing output files, which cutting it again frees."""
        return sum(path.stat().st_size for path in self._existing_files.get(scene, ()))

    def create_output_directories(self) -> None:
        """Create the output directories, and mark the split as unfinished if scenes are pending."""
        make_writable_directory(self.output_directory)
        if len(self.scene_manifests) < len(self.image_files):
            SplitManifest(self.tiling, finished=False, failed_scenes=[]).write(
                self.output_directory
            )
        names = [IMAGE_DIRECTORY, SCENE_MANIFEST_DIRECTORY]
        if self.label_files is not None:
            names += [TILE_LABEL_DIRECTORY, SCENE_LABEL_DIRECTORY]
        for name in names:
            (self.output_directory / name).mkdir(exist_ok=True)
            remove_temporary_files(self.output_directory / name)

    def cut_scene(self, scene: str) -> None:
        """Write a scene's files and then its manifest, or record its error in `failures`.

        In both cases the files of an earlier run are removed, since they are out of date.
        """
        try:
            manifest = self._write_scene_files(scene)
        except InputError as error:
            # A new exception has no traceback, whose frames would keep the pixels in memory.
            self.failures[scene] = InputError(str(error))
            self._remove_existing_files(scene)
        else:
            manifest.write(self.output_directory, scene)
            self.scene_manifests[scene] = manifest

    def mark_finished(self) -> None:
        """Write the final split manifest, with the names of the scenes that failed."""
        failed_scenes = sorted(self.failures)
        SplitManifest(self.tiling, finished=True, failed_scenes=failed_scenes).write(
            self.output_directory
        )

    def _index_labels(self, source_directory: Path, name: str | None) -> FileIndex | None:
        directory: Path | None
        if name and (source_directory / name).is_dir():
            directory = source_directory / name
        else:
            directory = find_label_directory(source_directory)
            if name and directory is not None:
                raise InputError(
                    f"{source_directory} has no label directory {name}, but has {directory}. "
                    "Rename it, or correct --labels."
                )
        if directory is None or not any(directory.iterdir()):
            return None
        label_files = index_label_files(directory)
        if label_files.keys().isdisjoint(self.image_files):
            raise InputError(
                f"{directory} has no label file named like an image in {self._image_directory}. "
                "Specify the label directory with --labels."
            )
        return label_files

    def _check_output_directory(self) -> None:
        """Raise unless the directory is new, or has tiles of these scenes with these settings."""
        manifest = SplitManifest.read(self.output_directory)
        if manifest is None:
            if self._existing_files:
                raise InputError(
                    f"{self.output_directory} contains images or labels but no "
                    f"{SPLIT_MANIFEST_NAME}, so `mmsiou prepare` did not create them. "
                    "Choose a new output directory."
                )
        elif manifest.tiling != self.tiling:
            raise InputError(
                f"{self.output_directory} was cut with {manifest.tiling}. Use the same options, "
                "or choose a new output directory."
            )
        elif unknown_scenes := sorted(self._existing_files.keys() - self.image_files.keys()):
            raise InputError(
                f"{self.output_directory} has tiles of scenes that are not in "
                f"{self._image_directory}: {format_truncated_list(unknown_scenes)}. "
                "Choose a new output directory."
            )

    def _write_scene_files(self, scene: str) -> SceneManifest:
        source_stats, file_sizes = self._read_source_stats(scene), {}
        labels = [] if self.label_files is None else read_labels(self.label_files[scene])
        quality = self.tiling.jpeg_quality
        suffix = ".jpg" if quality else ".png"

        # The temporary files are renamed together, and only if the whole scene could be read.
        with ExitStack() as temporary_files:

            @contextmanager
            def create_file(name: str) -> Iterator[BinaryIO]:
                temporary_path = temporary_files.enter_context(
                    replace_atomically(self.output_directory / name, is_reproducible=True)
                )
                with temporary_path.open("wb") as file:
                    yield file
                    file_sizes[name] = file.tell()

            with open_scene(self.image_files[scene], self.tiling) as image:
                tiles = self.tiling.list_tiles(image.width, image.height)
                for tile, pixels, _ in image.read_tiles(tiles):
                    with create_file(
                        f"{IMAGE_DIRECTORY}/{tile.format_name(scene)}{suffix}"
                    ) as file:
                        save_tile(pad_tile(pixels, tile.size), quality, file)
            labels_by_tile, unassigned_count = assign_labels_to_tiles(labels, tiles)
            if self.label_files is not None:
                # The header identifies DOTA in scoring. MMRotate reads only the tiles' labels.
                header = read_dota_header(self.label_files[scene])
                with create_file(f"{SCENE_LABEL_DIRECTORY}/{scene}.txt") as file:
                    file.write((header + format_dota_labels(labels)).encode())
                for tile, tile_labels in zip(tiles, labels_by_tile, strict=True):
                    name = f"{TILE_LABEL_DIRECTORY}/{tile.format_name(scene)}.txt"
                    with create_file(name) as file:
                        file.write(format_dota_labels(tile_labels).encode())
            self._remove_existing_files(scene)
        return SceneManifest(source_stats, file_sizes, len(tiles), len(labels), unassigned_count)

    def _remove_existing_files(self, scene: str) -> None:
        for path in self._existing_files.get(scene, ()):
            path.unlink(missing_ok=True)

    def _read_source_stats(self, scene: str) -> list[list[int]]:
        """Return the value of `SceneManifest.sources` for the scene's current input files."""
        label_path = self.label_files.get(scene) if self.label_files else None
        stats = [
            path.stat() for path in (self.image_files[scene], label_path) if path and path.is_file()
        ]
        sources = [[stat.st_size, stat.st_mtime_ns] for stat in stats]
        if label_path and (class_names := read_yolo_class_names(label_path)):
            checksum = zlib.crc32(ascii(sorted(class_names.items())).encode())
            sources.append([len(class_names), checksum])
        return sources


def _list_output_files_by_scene(output_directory: Path) -> dict[str, list[Path]]:
    paths_by_scene = defaultdict(list)
    for path in output_directory.glob("*/[!.]*"):
        if path.parent.name in (IMAGE_DIRECTORY, TILE_LABEL_DIRECTORY):
            paths_by_scene[parse_tile_name(path.stem).scene].append(path)
        elif path.parent.name in (SCENE_LABEL_DIRECTORY, SCENE_MANIFEST_DIRECTORY):
            paths_by_scene[path.stem].append(path)
    return paths_by_scene
