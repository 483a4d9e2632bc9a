"""Reads a config's training labels at the network's input size, without decoding any image."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from mmcv.image import rescale_size
from mmengine import Config, DefaultScope
from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS
from mmrotate.structures import qbox2rbox
from numpy import ndarray
from torch import Tensor

from ..datasets.registered import is_dota_config, resolve_dota_splits
from ..engine.classes import apply_classes
from ..errors import InputError
from ..io.annotations.reader import read_labels
from ..io.layouts import (
    TILE_LABEL_DIRECTORY,
    find_label_directory,
    get_image_directory,
    list_image_files,
    list_label_files,
)
from ..io.rasters import read_image_size
from ..ops import polygons
from ..structures.tiles import is_tile_name, parse_tile_name
from ..tiling.grid import Tiling, assign_objects_to_tiles
from ..utils.config import (
    get_data_root,
    get_resize_scale,
    get_test_dataset_config,
    iter_dataset_configs,
    translate_config_errors,
)


class SourceSample(NamedTuple):
    """The G objects of an image or of a tile, before resizing.

    Attributes:
        name: The name of the image or the tile.
        image_path: The image file, or None if only the labels exist.
        window: The sample's (x, y, width, height) in that file, in pixels.
        qboxes: (G, 8) vertices in pixels, relative to the window's top-left corner.
        class_ids: (G,) class indices.
    """

    name: str
    image_path: Path | None
    window: tuple[int, int, int, int]
    qboxes: ndarray
    class_ids: ndarray


class ResizedSample(NamedTuple):
    """The G objects of a sample that are more than 1 px wide at the network's input size.

    Attributes:
        source: The sample before resizing.
        size: The resized (width, height) in pixels, before padding.
        boxes: (G, 5) float32 rotated boxes (cx, cy, w, h, angle), in resized pixels and radians.
        class_ids: (G,) class indices.
    """

    source: SourceSample
    size: tuple[int, int]
    boxes: Tensor
    class_ids: Tensor


class ResizedDataset(NamedTuple):
    """A config's training samples.

    Attributes:
        samples: The samples, each with at least one object.
        classes: The class names.
        notes: Sentences for the user on how the samples were derived, such as by tiling.
    """

    samples: list[ResizedSample]
    classes: Sequence[str]
    notes: list[str]


@translate_config_errors()
def read_resized_samples(cfg: Config) -> ResizedDataset:
    """Return the training samples that have objects, at the test size and without augmentation.

    In a `DOTADataset` the images may be missing, and scenes that exceed the test size are tiled
    as `mmsiou prepare` would tile them.

    Raises:
        InputError: If the config has no `train_dataloader`, or its data has no objects.
    """
    if not cfg.get("train_dataloader"):
        raise InputError(
            "The config has no train_dataloader, so there are no labels to read. "
            "Pass a training config."
        )
    apply_classes(cfg)
    scale = get_resize_scale(get_test_dataset_config(cfg))
    samples: list[ResizedSample] = []
    notes: set[str] = set()
    for dataset_cfg in iter_dataset_configs(cfg, "train"):
        is_dota = is_dota_config(dataset_cfg)
        dataset_cfg = {**dataset_cfg, "data_root": get_data_root(cfg, dataset_cfg), "pipeline": []}
        with DefaultScope.overwrite_default_scope(cfg.get("default_scope", "mmrotate")):
            dataset = DATASETS.build(dataset_cfg | {"lazy_init": is_dota})
        classes = dataset.metainfo["classes"]
        sources = _read_dota_samples(dataset, scale, notes) if is_dota else _read_samples(dataset)
        resized_samples = (_resize_sample(source, scale) for source in sources)
        samples += [sample for sample in resized_samples if len(sample.boxes)]
    if not samples:
        raise InputError("The training split has no objects. Point data_root at labeled data.")
    return ResizedDataset(samples, classes, sorted(notes))


def _read_samples(dataset: BaseDataset) -> Iterator[SourceSample]:
    """Yield the samples of an initialized data set, without its ignored instances."""
    for data_info in map(dataset.get_data_info, range(len(dataset))):
        instances = [
            instance for instance in data_info["instances"] if not instance.get("ignore_flag")
        ]
        if instances:
            path = Path(data_info["img_path"])
            boxes = np.array([instance["bbox"] for instance in instances])
            class_ids = np.array([instance["bbox_label"] for instance in instances])
            window = (0, 0, *read_image_size(path))
            yield SourceSample(
                path.name, path, window, polygons.convert_to_qboxes(boxes), class_ids
            )


def _read_dota_samples(
    dataset: BaseDataset, scale: tuple[int, int] | None, notes: set[str]
) -> Iterator[SourceSample]:
    """Yield the samples of a lazily initialized `DOTADataset`, and add to `notes`."""
    classes, tile_size = dataset.metainfo["classes"], max(scale or (Tiling.size,))
    for split in resolve_dota_splits(Path(dataset.data_root), dataset.split, is_test=False):
        if (label_directory := find_label_directory(split)) is None:
            raise InputError(
                f"{split} has no {TILE_LABEL_DIRECTORY} or labelTxt directory. Add its labels."
            )
        samples = list(_read_split(split, label_directory, classes, tile_size))
        if any(sample.image_path is None for sample in samples):
            notes.add("The sizes of missing images are estimated from their labels.")
        is_tiled = label_directory.name == TILE_LABEL_DIRECTORY or any(
            is_tile_name(sample.name) for sample in samples
        )
        if not is_tiled and any(max(sample.window) > tile_size for sample in samples):
            tiling = Tiling(tile_size, tile_size * Tiling.overlap // Tiling.size)
            notes.add(f"Scenes are split into tiles as by `mmsiou prepare {tiling}`.")
            samples = [tile for scene in samples for tile in _split_scene(scene, tiling)]
        yield from samples


def _read_split(
    split: Path, label_directory: Path, classes: Sequence[str], tile_size: int
) -> Iterator[SourceSample]:
    """Yield one sample for each label file that has objects."""
    image_directory = get_image_directory(split)
    image_paths = list_image_files(image_directory) if image_directory.is_dir() else {}
    for name, label_path in list_label_files(label_directory).items():
        if labels := read_labels(label_path, classes):
            qboxes = np.array([label.qbox for label in labels])
            class_ids = np.array([classes.index(label.name) for label in labels])
            if name in image_paths:
                size = read_image_size(image_paths[name])
            else:
                size = _estimate_image_size(name, qboxes, tile_size)
            yield SourceSample(name, image_paths.get(name), (0, 0, *size), qboxes, class_ids)


def _estimate_image_size(name: str, qboxes: ndarray, tile_size: int) -> tuple[int, int]:
    """Return (width, height): from a tile's name, or a scene's labels but at least `tile_size`."""
    if is_tile_name(name):
        size = parse_tile_name(name).size or tile_size
        return size, size
    width, height = np.ceil(qboxes.reshape(-1, 2).max(0)).astype(int).clip(tile_size).tolist()
    return width, height


def _split_scene(scene: SourceSample, tiling: Tiling) -> Iterator[SourceSample]:
    """Yield the tiles of `scene` that have objects."""
    tiles = tiling.list_tiles(*scene.window[2:])
    tile_objects = assign_objects_to_tiles(scene.qboxes, tiles)
    for tile, (indices, qboxes, _) in zip(tiles, tile_objects, strict=True):
        if len(indices):
            name, window = tile.format_name(scene.name), (*tile, tile.size)
            yield SourceSample(name, scene.image_path, window, qboxes, scene.class_ids[indices])


def _resize_sample(source: SourceSample, scale: tuple[int, int] | None) -> ResizedSample:
    original_size = source.window[2:]
    size = rescale_size(original_size, scale) if scale else original_size
    qboxes = source.qboxes * np.tile(np.divide(size, original_size), 4)
    rboxes = qbox2rbox(torch.tensor(qboxes, dtype=torch.float32))
    keep_mask = rboxes[:, 2:4].amin(1) > 1  # as the training pipeline filters them
    return ResizedSample(source, size, rboxes[keep_mask], torch.tensor(source.class_ids)[keep_mask])
