"""DOTA, and any data set with the same directory layout."""

from pathlib import Path
from typing import Any

from mmengine.logging import print_log
from mmrotate.datasets import DOTAv2Dataset

from ...errors import InputError
from ...io.annotations.reader import describe_unmatched_files, index_label_files, read_labels
from ...io.layouts import (
    IMAGE_DIRECTORY,
    TILE_LABEL_DIRECTORY,
    find_label_directory,
    get_image_directory,
    list_image_files,
    list_splits,
)
from ...registry import DATASETS
from ...structures.protocols import get_release
from ...tiling.manifest import check_split_is_complete
from ...utils.log import log_warning
from ...utils.messages import format_truncated_list
from .base import DATA_ROOT_HINT, SplitDataset, require_directory


@DATASETS.register_module()
class DOTADataset(SplitDataset):
    """Images or tiles with labels in any format that `read_labels` supports. Boxes are qboxes.

    Args:
        split: The directory that contains `images/`, and `annfiles/` or `labelTxt/`. In test mode
            the labels may be absent. `trainval` means `train` and `val` if it does not exist.
        data_root: The directory that contains the splits.
        version: The DOTA release whose classes and scoring rules to use: '1.0', '1.5' or '2.0'.
            By default the classes are those of 1.0, and `DOTAMetric` selects the rules.
        metainfo: Overrides the release's metadata. `dict(classes=...)` sets custom classes.
    """

    def __init__(
        self,
        split: str,
        data_root: str | None = None,
        version: str | None = None,
        metainfo: dict | None = None,
        **kwargs: Any,
    ) -> None:
        classes = get_release("1.0" if version is None else version).classes
        palette = DOTAv2Dataset.METAINFO["palette"][: len(classes)]
        metainfo = {"classes": classes, "palette": palette, **(metainfo or {})}
        if version is not None:
            metainfo["dota_version"] = str(version)
        super().__init__(split, data_root, metainfo=metainfo, **kwargs)

    def load_data_list(self) -> list[dict]:
        """Return the data info of each image, sorted by file name within each split directory."""
        directories = resolve_dota_splits(Path(self.data_root), self.split, self.test_mode)
        return [info for directory in directories for info in self._load_split(directory)]

    def _load_split(self, split_directory: Path) -> list[dict]:
        check_split_is_complete(split_directory)
        image_directory = get_image_directory(split_directory)
        if not image_directory.is_dir():
            image_directory = require_directory(split_directory, IMAGE_DIRECTORY)
        image_files = list_image_files(image_directory)
        label_directory = find_label_directory(split_directory)
        if self.test_mode and label_directory is None:
            return [self._convert_labels(path, []) for path in image_files.values()]
        label_files = index_label_files(
            label_directory or require_directory(split_directory, TILE_LABEL_DIRECTORY)
        )
        for message in describe_unmatched_files(label_files, image_files):
            log_warning(f"{split_directory}: {message}.")
        classes = self.metainfo["classes"]
        return [
            self._convert_labels(path, read_labels(label_files[name], classes))
            for name, path in image_files.items()
        ]


def is_dota_config(dataset_config: Any) -> bool:
    """Return whether `dataset_config` is a config dict that builds mmsiou's `DOTADataset`."""
    types = "mmsiou.DOTADataset", DOTADataset
    return isinstance(dataset_config, dict) and dataset_config.get("type") in types


def resolve_dota_splits(root: Path, split: str, is_test: bool) -> list[Path]:
    """Return the directories that a `DOTADataset` with this `data_root` and `split` reads.

    Args:
        root: The directory that contains the splits.
        split: The name of a split. `trainval` resolves to `train` and `val` if it does not exist.
        is_test: Whether an error message suggests the test or the training data loader's option.

    Raises:
        InputError: If `root` or the split does not exist.
    """
    if not root.is_dir():
        raise InputError(f"data_root={str(root)!r} does not exist. {DATA_ROOT_HINT}")
    names, available = [split], list_splits(root)
    if split == "trainval" and split not in available and "train" in available:
        names = [name for name in ("train", "val") if name in available]
        print_log(f"{root} has no trainval split; using {' and '.join(names)}.", "current")
    elif available and split not in available and not (root / split).is_dir():
        option = f"{'test' if is_test else 'train'}_dataloader.dataset.split"
        raise InputError(
            f"{root} has no split {split!r}, only {format_truncated_list(available)}. Select one "
            f"with --cfg-options {option}=NAME."
        )
    return [root / name if name in available else require_directory(root, name) for name in names]
