"""The base class of our data sets, and queries on any mmengine data set."""

from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset

from ...errors import InputError
from ...io.rasters import read_image_size
from ...ops.polygons import compute_short_sides, convert_to_qboxes
from ...structures.classes import validate_classes
from ...structures.labels import Label
from ...utils.log import log_warning

DATA_ROOT_HINT = "Set it with --cfg-options data_root=DIRECTORY."


class _LazySizeDataInfo(dict):
    """A data info that reads `width` and `height` from the image's header when subscripted.

    Only `AspectRatioBatchSampler` needs them, and reading every header would delay start-up.
    """

    def __missing__(self, key: str) -> int:
        if key not in ("width", "height"):
            raise KeyError(key)
        self["width"], self["height"] = read_image_size(Path(self["img_path"]))
        return self[key]


class SplitDataset(BaseDataset):
    """One split of a labeled image data set, in a deterministic order.

    Difficult objects are used in training, and ignored in evaluation.

    Args:
        split: The name of the split.
        data_root: The data set's directory. `~` is expanded.
        **kwargs: Arguments of `mmengine.dataset.BaseDataset`.
    """

    def __init__(self, split: str, data_root: str | None = None, **kwargs: Any) -> None:
        self.split = split
        if "classes" in (kwargs.get("metainfo") or {}):
            validate_classes(kwargs["metainfo"]["classes"])
        if data_root is not None:
            data_root = str(Path(str(data_root)).expanduser())
        super().__init__(data_root=data_root, **kwargs)

    def full_init(self) -> None:
        """Load the samples. With `lazy_init=True`, no data is needed until this is called.

        Raises:
            InputError: If `data_root` does not exist.
        """
        if not self._fully_initialized and not (self.data_root and Path(self.data_root).is_dir()):
            raise InputError(f"data_root={self.data_root!r} does not exist. {DATA_ROOT_HINT}")
        super().full_init()

    def get_data_info(self, idx: int) -> dict:
        """Return the data info of sample `idx`. `width` and `height` are read on first access."""
        return _LazySizeDataInfo(super().get_data_info(idx))

    def filter_data(self) -> list[dict]:
        """Return the samples, without empty ones if training with `filter_cfg.filter_empty_gt`.

        Raises:
            InputError: If no sample remains.
        """
        drop_empty = not self.test_mode and (self.filter_cfg or {}).get("filter_empty_gt", False)
        data_list = [info for info in self.data_list if info["instances"] or not drop_empty]
        if not data_list:
            expected = "images with objects" if drop_empty else "images"
            raise InputError(
                f"data_root={self.data_root!r} has no {expected} in split {self.split!r}. "
                f"{DATA_ROOT_HINT}"
            )
        if not self.test_mode and (thin_count := _count_thin_boxes(data_list)):
            log_warning(f"{thin_count:,} objects are 1 px wide or less, so training skips them.")
        return data_list

    def get_cat_ids(self, idx: int) -> list[int]:
        """Return the class index of each object in sample `idx`."""
        return [instance["bbox_label"] for instance in self.get_data_info(idx)["instances"]]

    def _convert_labels(self, image_path: Path, labels: list[Label]) -> dict:
        """Return the data info of an image with these labels."""
        classes = self._metainfo["classes"]
        instances = [
            dict(
                bbox=label.qbox,
                bbox_label=classes.index(label.name),
                ignore_flag=int(label.difficulty > 0 and self.test_mode),
            )
            for label in labels
        ]
        return make_data_info(image_path, instances)


def make_data_info(image_path: Path, instances: list[dict]) -> dict:
    """Return a sample's data info. Each instance has `bbox`, `bbox_label` and `ignore_flag`."""
    return dict(
        img_id=image_path.stem,
        img_path=str(image_path),
        file_name=image_path.name,
        instances=instances,
    )


def require_directory(parent: Path, name: str) -> Path:
    """Return `parent / name`. Raises `InputError` if that is not a directory."""
    if not (parent / name).is_dir():
        raise InputError(
            f"{parent} has no directory {name}, so data_root may be wrong. {DATA_ROOT_HINT}"
        )
    return parent / name


def has_objects(dataset: BaseDataset) -> bool:
    """Return whether any sample has a ground-truth instance."""
    return any(dataset.get_data_info(index)["instances"] for index in range(len(dataset)))


def list_image_paths(dataset: BaseDataset) -> list[Path]:
    """Return the image path of each sample, in order."""
    return [Path(dataset.get_data_info(index)["img_path"]) for index in range(len(dataset))]


def _count_thin_boxes(data_list: list[dict]) -> int:
    boxes = [instance["bbox"] for info in data_list for instance in info["instances"]]
    if not boxes:
        return 0
    return int((compute_short_sides(convert_to_qboxes(np.array(boxes, float))) <= 1).sum())
