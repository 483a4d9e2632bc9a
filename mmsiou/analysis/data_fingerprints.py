"""Hashes the images and labels that a config reads, to detect that they have changed."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

from mmengine import Config, DefaultScope
from mmengine.registry import DATASETS

from ..datasets.registered import is_dota_config, resolve_dota_splits
from ..engine.classes import apply_classes
from ..io.layouts import (
    IMAGE_SUFFIXES,
    SCENE_LABEL_DIRECTORY,
    find_label_directory,
    find_scene_label_directory,
    get_image_directory,
    list_image_files,
)
from ..utils.config import find_dicts_with_key, get_data_root, iter_dataset_configs


def compute_data_fingerprint(cfg: Config, loop_name: str, cache: dict[str, str]) -> str:
    """Hash the labels of a split, and the names and file sizes of its images.

    The hash does not depend on modification times, so it survives copying the data.

    Args:
        cfg: The config. Its classes may be resolved in place.
        loop_name: 'train' or 'test'.
        cache: Earlier results, which this call extends. Configs often share their data.

    Raises:
        InputError: If the data is missing or invalid.
    """
    datasets = list(iter_dataset_configs(cfg, loop_name))
    if not all(map(is_dota_config, datasets)):
        apply_classes(cfg)
    datasets = [
        {**dataset, "data_root": get_data_root(cfg, dataset), "pipeline": []}
        for dataset in iter_dataset_configs(cfg, loop_name)
    ]
    metrics = find_dicts_with_key(cfg.get(f"{loop_name}_evaluator"), "scene_labels")
    label_directories = [metric["scene_labels"] for metric in metrics if metric["scene_labels"]]
    key = repr((loop_name, datasets, label_directories))
    if key not in cache:
        with DefaultScope.overwrite_default_scope(cfg.get("default_scope", "mmrotate")):
            entries = [entry for dataset in datasets for entry in _describe_dataset(dataset)]
        for directory in label_directories:
            entries += _hash_files(find_scene_label_directory(Path(directory).expanduser()))
        text = json.dumps(sorted(entries))
        cache[key] = hashlib.sha256(text.encode()).hexdigest()
    return cache[key]


def _describe_dataset(dataset_cfg: dict) -> Iterator[str]:
    """Yield a string for each image and label file, or for each sample."""
    if is_dota_config(dataset_cfg):  # hashing its files is faster than parsing them
        root = Path(str(dataset_cfg["data_root"])).expanduser()
        is_test = dataset_cfg.get("test_mode", False)
        for directory in resolve_dota_splits(root, dataset_cfg["split"], is_test):
            yield from map(
                _describe_image, list_image_files(get_image_directory(directory)).values()
            )
            yield from _hash_files(find_label_directory(directory))
            yield from _hash_files(directory / SCENE_LABEL_DIRECTORY)
        return
    dataset = DATASETS.build(dataset_cfg)
    for data_info in map(dataset.get_data_info, range(len(dataset))):
        instances = json.dumps(data_info.get("instances"), default=lambda array: array.tolist())
        yield f"{_describe_image(Path(data_info['img_path']))} {instances}"


def _describe_image(path: Path) -> str:
    return f"{path.name} {path.stat().st_size if path.is_file() else None}"


def _hash_files(directory: Path | None) -> Iterator[str]:
    for path in filter(Path.is_file, directory.glob("[!.]*") if directory else ()):
        if path.suffix.lower() not in IMAGE_SUFFIXES:  # labels may share the images' directory
            yield f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}"
