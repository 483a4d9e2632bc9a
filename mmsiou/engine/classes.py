"""Applies a config's top-level `data_classes` to its datasets and heads."""

from collections.abc import Sequence
from pathlib import Path

from mmengine import Config

from ..datasets.registered import resolve_dota_splits
from ..errors import InputError
from ..io.annotations.reader import read_labels
from ..io.layouts import find_label_directory, list_label_files, list_splits
from ..structures.classes import deduplicate_classes, validate_classes
from ..utils.config import LOOP_NAMES, find_dicts_with_key, get_data_root, iter_dataset_configs

AUTO_CLASSES = "auto"


def apply_classes(cfg: Config, checkpoint_classes: Sequence[str] | None = None) -> None:
    """Set every dataset's `metainfo` and every head's `num_classes` from `cfg.data_classes`.

    The RPN is class-agnostic and is left unchanged, as is a config without `data_classes`.

    Args:
        cfg: The config, which is modified in place.
        checkpoint_classes: The classes that `data_classes='auto'` resolves to, and the order of
            listed classes. If None, 'auto' reads the label files.

    Raises:
        InputError: If the classes are invalid, or 'auto' cannot be resolved.
    """
    if (classes := cfg.get("data_classes")) is None:
        return
    if classes == AUTO_CLASSES:
        classes = checkpoint_classes or _read_label_classes(cfg)
    classes = validate_classes(classes)
    if checkpoint_classes and cfg.get("follow_checkpoint", True):
        check_classes_match(
            sorted(classes, key=str.lower), sorted(checkpoint_classes, key=str.lower)
        )
        classes = validate_classes(checkpoint_classes)
    cfg.data_classes = classes
    palette = _make_palette(len(classes))
    for loop_name in LOOP_NAMES:
        for dataset in iter_dataset_configs(cfg, loop_name):
            metainfo = dataset.get("metainfo", {})
            dataset["metainfo"] = {"palette": palette, **metainfo, "classes": classes}
    for key, component in cfg.model.items():
        if key != "rpn_head":
            for head in find_dicts_with_key(component, "num_classes"):
                head["num_classes"] = len(classes)


def check_classes_match(
    classes: Sequence[str] | None, checkpoint_classes: Sequence[str] | None
) -> None:
    """Raise `InputError` if both lists are known, and differ in more than letter case."""
    if not (classes and checkpoint_classes):
        return
    if list(map(str.lower, classes)) != list(map(str.lower, checkpoint_classes)):
        raise InputError(
            f"The config has classes={tuple(classes)}, but the checkpoint has "
            f"{tuple(checkpoint_classes)}. To use the checkpoint's, add --cfg-options "
            f"data_classes={AUTO_CLASSES}."
        )


def _make_palette(class_count: int) -> list[tuple[int, ...]]:
    """Return one RGB color for each class, with channels from 64 to 255."""
    return [
        tuple(64 + (number * stride) % 192 for stride in (67, 113, 151))
        for number in range(1, class_count + 1)
    ]


def _read_label_classes(cfg: Config) -> list[str]:
    """Return the classes of all existing splits, since a rare one may be absent from training."""
    split_directories = set()
    for loop_name in LOOP_NAMES:
        for dataset in iter_dataset_configs(cfg, loop_name):
            if "split" not in dataset:
                raise InputError(
                    f"data_classes='auto' needs mmsiou.DOTADataset, but {loop_name}_dataloader has "
                    f"type={dataset.get('type')!r}. List the class names in data_classes."
                )
            data_root, split = Path(str(get_data_root(cfg, dataset))).expanduser(), dataset["split"]
            if loop_name == "train" or split in list_splits(data_root):
                split_directories.update(resolve_dota_splits(data_root, split, is_test=False))
    label_paths = (
        path
        for label_directory in filter(None, map(find_label_directory, split_directories))
        for path in list_label_files(label_directory).values()
    )
    class_names = {label.name for path in label_paths for label in read_labels(path)}
    if not class_names:
        raise InputError(
            "data_classes='auto' found no objects in the label files. Add labels, or list the "
            "class names in data_classes."
        )
    return deduplicate_classes(class_names)
