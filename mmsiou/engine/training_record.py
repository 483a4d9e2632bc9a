"""What a checkpoint records about its training images: their preprocessing and their scenes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from math import ceil
from pathlib import Path
from statistics import median_high

import numpy as np
from mmengine import Config

from ..errors import InputError
from ..io.layouts import get_split_directory
from ..io.rasters import read_image_size
from ..structures.tiles import MAX_TILE_SIZE, MIN_TILE_SIZE, is_tile_name
from ..tiling.grid import Tiling
from ..tiling.manifest import SplitManifest
from ..tiling.source_scenes import read_scene_file_sizes
from ..utils.config import (
    find_dicts_with_key,
    get_resize_scale,
    get_test_dataset_config,
    iter_dataset_configs,
)
from ..utils.pipelines import get_transform_name
from .saved_config import read_saved_config

FORMAT_VERSION = 1
META_KEY = "mmsiou"
MAX_SAMPLE_COUNT = 50  # images that are inspected
SIZE_TOLERANCE = 1.5  # the factor by which an image may exceed the untiled training images
_MAX_DOWNSCALE_FACTOR = 4  # for a model of untiled images whose sizes are not recorded

type SceneSizes = dict[str, list[int | None]]


@dataclass(frozen=True)
class Preprocessing:
    """How scenes become the images that a pipeline loads and resizes.

    Attributes:
        tiling: The bands, the normalization and the tile grid. For untiled images, `size` is the
            median of their longer sides.
        max_image_size: The longer side, in pixels, up to which an image is resized as a whole.
            0 if the images are tiles.
        is_prepared: Whether `tiling` is from a manifest of `mmsiou prepare`.
    """

    tiling: Tiling
    max_image_size: int = 0
    is_prepared: bool = False

    @classmethod
    def from_images(cls, image_paths: Sequence[Path], cfg: Config) -> "Preprocessing | None":
        """Describe a dataset by its first manifest, or else by a sample of its images.

        Returns:
            None if no image can be read.
        """
        paths = sample_evenly(image_paths)
        for split_directory in dict.fromkeys(map(get_split_directory, paths)):
            if manifest := SplitManifest.read(split_directory):
                return cls(manifest.tiling, is_prepared=True)
        sizes = []
        for path in paths:
            with suppress(InputError):  # the config's pipeline may read formats that we cannot
                sizes.append(max(read_image_size(path)))
        if not sizes:
            return None
        if all(is_tile_name(path.stem) for path in paths):
            # Of the sizes of multi-scale tiles, the one nearest to the input size is scale 1.
            input_size = max(_get_input_shape(cfg))
            return cls(_make_tiling(min(sizes, key=lambda size: abs(size - input_size))))
        return cls(_make_tiling(median_high(sizes)), int(SIZE_TOLERANCE * max(sizes)))

    def adjust_for_cropping(self, cfg: Config) -> "Preprocessing":
        """Return tiles at the scale of the training crops, if training crops before it resizes."""
        dataset_cfg = next(iter_dataset_configs(cfg, "train"), {})
        transforms = [
            transform
            for transform in dataset_cfg.get("pipeline", ())
            if "crop_size" in transform or "Resize" in get_transform_name(transform)
        ]
        crop = transforms[0] if transforms else {}
        if "crop_size" not in crop or "relative" in crop.get("crop_type", ""):
            return self
        is_resized = len(transforms) > 1
        grid = _make_tiling(int(np.max(crop["crop_size"] if is_resized else _get_input_shape(cfg))))
        if grid.size >= self.tiling.size and (is_resized or not self.max_image_size):
            return self  # the crops cover whole images
        tiling = replace(self.tiling, size=grid.size, overlap=grid.overlap)
        return replace(self, tiling=tiling, max_image_size=0)

    @classmethod
    def from_config(cls, cfg: Config) -> "Preprocessing":
        """Return the preprocessing for a checkpoint that records none.

        Images count as tiles of the input size if the input is square and the test evaluator can
        merge tiles.
        """
        input_shape = _get_input_shape(cfg)
        metrics = find_dicts_with_key(cfg.get("test_evaluator"), "type")
        is_tiled = len(set(input_shape)) == 1 and "DOTAMetric" in map(get_transform_name, metrics)
        tiling = replace(_make_tiling(max(input_shape)), normalization="percentile")
        return cls(tiling, 0 if is_tiled else _MAX_DOWNSCALE_FACTOR * tiling.size)


@dataclass(frozen=True)
class TrainingRecord:
    """The entry `meta['mmsiou']` of a checkpoint. The field names are its keys.

    Attributes:
        preprocessing: That of the training images, or None if they could not be inspected.
        scenes: The file sizes in bytes of the training scenes by name, with None if unknown.
    """

    preprocessing: Preprocessing | None
    scenes: SceneSizes

    @classmethod
    def read(cls, checkpoint: dict) -> "TrainingRecord | None":
        """Return the checkpoint's record, or None if it has none.

        Raises:
            InputError: If the record is corrupt or has another format version.
        """
        if (fields := checkpoint.get("meta", {}).get(META_KEY)) is None:
            return None
        with suppress(KeyError, TypeError):
            if fields["format_version"] == FORMAT_VERSION:
                stored = fields["preprocessing"]
                return cls(
                    stored and Preprocessing(**stored | dict(tiling=Tiling(**stored["tiling"]))),
                    fields["scenes"],
                )
        raise InputError(
            f"The checkpoint's meta[{META_KEY!r}] is corrupt, or its format_version is not "
            f"{FORMAT_VERSION}. Upgrade mmsiou."
        )

    def write(self, checkpoint: dict) -> None:
        """Add the record to the checkpoint's `meta`, as plain data."""
        checkpoint["meta"][META_KEY] = dict(format_version=FORMAT_VERSION, **asdict(self))

    def find_training_scenes(self, image_paths: Sequence[Path]) -> list[str]:
        """Return the images' scenes that have a training scene's name and, if known, file size."""
        return [
            scene
            for scene, sizes in read_scene_sizes(image_paths).items()
            if scene in self.scenes
            and (None in sizes or not {None, *sizes}.isdisjoint(self.scenes[scene]))
        ]


def read_preprocessing(checkpoint: dict, cfg: Config) -> Preprocessing:
    """Return the checkpoint's recorded preprocessing, or else that of its config or of `cfg`."""
    if cfg.get("follow_checkpoint", True):
        if (record := TrainingRecord.read(checkpoint)) and record.preprocessing:
            return record.preprocessing
        if (saved_cfg := read_saved_config(checkpoint)) and saved_cfg.get("test_dataloader"):
            cfg = saved_cfg
    return Preprocessing.from_config(cfg)


def read_scene_sizes(image_paths: Sequence[Path]) -> SceneSizes:
    """Return the file sizes of the images' source scenes by name. Empty for remote images."""
    sizes: SceneSizes = {}
    with suppress(FileNotFoundError):
        for (_, scene), size in read_scene_file_sizes(image_paths).items():
            sizes.setdefault(scene, []).append(size)
    return sizes


def sample_evenly[T](elements: Sequence[T]) -> Sequence[T]:
    """Return up to `MAX_SAMPLE_COUNT` evenly spaced elements."""
    return elements[:: ceil(len(elements) / MAX_SAMPLE_COUNT) or 1]


def _get_input_shape(cfg: Config) -> tuple[int, ...]:
    has_pipeline = cfg.get("test_dataloader") or cfg.get("val_dataloader")
    scale = get_resize_scale(get_test_dataset_config(cfg)) if has_pipeline else None
    return scale or (Tiling.size,)


def _make_tiling(size: int) -> Tiling:
    size = min(max(size, MIN_TILE_SIZE), MAX_TILE_SIZE)
    return Tiling(size, min(Tiling.overlap, size // 4))
