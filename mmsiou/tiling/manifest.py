"""The manifests that `mmsiou prepare` writes: one for a split, and one for each scene.

The dataclass fields are the keys of the stored JSON files.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from ..errors import InputError
from ..utils.atomic import write_atomically
from ..utils.messages import format_truncated_list
from ..utils.versioned_json import read_versioned_json, write_versioned_json
from .grid import Tiling

FORMAT_VERSION = 1  # covers the whole split directory
SPLIT_MANIFEST_NAME = "tiling.json"
SCENE_MANIFEST_DIRECTORY = "receipts"


@dataclass(frozen=True)
class SplitManifest:
    """The settings and the state of a prepared split.

    Attributes:
        tiling: The settings with which the scenes were cut.
        finished: False while a run is in progress, and after one was interrupted.
        failed_scenes: The names of the scenes that could not be read.
    """

    tiling: Tiling
    finished: bool
    failed_scenes: list[str]

    @classmethod
    def read(cls, split_directory: Path) -> "SplitManifest | None":
        """Return the split's manifest, or None if `mmsiou prepare` did not create the directory.

        Raises:
            InputError: The manifest is corrupt or has another format version.
        """
        return read_versioned_json(
            split_directory / SPLIT_MANIFEST_NAME,
            FORMAT_VERSION,
            lambda fields: cls(
                # A manifest without `normalization` predates the robust one.
                Tiling(**{"normalization": "percentile", **fields["tiling"]}),
                fields["finished"],
                fields["failed_scenes"],
            ),
            "Run `mmsiou prepare` with a new output directory.",
        )

    def write(self, split_directory: Path) -> None:
        """Replace the split's manifest atomically."""
        write_versioned_json(split_directory / SPLIT_MANIFEST_NAME, FORMAT_VERSION, asdict(self))


@dataclass(frozen=True)
class SceneManifest:
    """The inputs and outputs of one scene. It is written last, so it marks the scene as complete.

    Attributes:
        sources: `[size in bytes, mtime in ns]` of the image, then of the label file if it has one.
            For YOLO labels with class names, `[count, CRC-32]` of the names follows.
        files: The size in bytes of each output file, by its path relative to the split directory.
        tiles: The number of tiles.
        objects: The number of labeled objects.
        objects_in_no_tile: The number of objects that no tile keeps.
    """

    sources: list[list[int]]
    files: dict[str, int]
    tiles: int
    objects: int
    objects_in_no_tile: int

    @classmethod
    def read(cls, split_directory: Path, scene: str) -> "SceneManifest | None":
        """Return the scene's manifest, or None if it is missing or corrupt."""
        try:
            return cls(**json.loads(_get_scene_manifest_path(split_directory, scene).read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            return None

    def write(self, split_directory: Path, scene: str) -> None:
        """Replace the scene's manifest atomically."""
        path = _get_scene_manifest_path(split_directory, scene)
        text = f"{json.dumps(vars(self), indent=1)}\n"
        write_atomically(path, text.encode(), is_reproducible=True)

    @property
    def image_file_size(self) -> int:
        """The size of the source image file in bytes."""
        return self.sources[0][0]

    def is_up_to_date(self, split_directory: Path) -> bool:
        """Return whether every output file exists with its recorded size."""
        return all(
            (split_directory / name).is_file() and (split_directory / name).stat().st_size == size
            for name, size in self.files.items()
        )


def check_split_is_complete(split_directory: Path) -> None:
    """Raise `InputError` if `mmsiou prepare` was interrupted in the split, or a scene failed."""
    manifest = SplitManifest.read(split_directory)
    if manifest and not manifest.finished:
        raise InputError(
            f"{split_directory} is only partly cut. Run the same `mmsiou prepare` command again."
        )
    if manifest and manifest.failed_scenes:
        raise InputError(
            f"{split_directory} lacks scenes that `mmsiou prepare` could not read: "
            f"{format_truncated_list(manifest.failed_scenes)}. Correct them or remove them from "
            "the source directory, and run the same `mmsiou prepare` command again."
        )


def _get_scene_manifest_path(split_directory: Path, scene: str) -> Path:
    return split_directory / SCENE_MANIFEST_DIRECTORY / f"{scene}.json"
