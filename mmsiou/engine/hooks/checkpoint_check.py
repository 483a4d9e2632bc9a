"""Rejects a test run whose model, config or data does not match the checkpoint."""

from collections.abc import Sequence
from pathlib import Path

from mmengine import Config
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner

from ...errors import InputError
from ...tiling.grid import Tiling
from ...utils.config import get_resize_scale, get_test_dataset_config, iter_dataset_configs
from ...utils.messages import format_truncated_list
from ..checkpoints import get_checkpoint_classes
from ..classes import check_classes_match
from ..saved_config import OPT_OUT_HINT, check_config_matches, read_saved_config
from ..training_checks import check_bit_depth
from ..training_record import SIZE_TOLERANCE, Preprocessing, TrainingRecord, sample_evenly
from ..weights import check_checkpoint_fits
from .training_record import list_dataset_images


class CheckpointCheckHook(Hook):
    """Stops a test run whose scores would be wrong, before inference.

    Args:
        path: The checkpoint's path or URL, for the error messages.
        allow_training_scenes: Whether the test split may contain training scenes.
    """

    priority = "LOWEST"  # after `EMAHook`, which swaps in the averaged weights

    def __init__(self, path: str, allow_training_scenes: bool = False) -> None:
        self.path, self.allow_training_scenes = path, allow_training_scenes

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        """Raise `InputError` if `checkpoint` does not match the runner's model or test split."""
        cfg, dataset = runner.cfg, runner.test_dataloader.dataset
        image_paths, record = list_dataset_images(dataset), TrainingRecord.read(checkpoint)
        if cfg.get("follow_checkpoint", True):
            classes = getattr(dataset, "metainfo", {}).get("classes")
            check_classes_match(classes, get_checkpoint_classes(checkpoint))
            check_config_matches(cfg, checkpoint, self.path)
            if record and record.preprocessing:
                self._check_preprocessing(cfg, image_paths, record.preprocessing)
        model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        check_checkpoint_fits(model, checkpoint, self.path)
        check_bit_depth(get_test_dataset_config(cfg), sample_evenly(image_paths))
        if self.allow_training_scenes:
            return
        if record:
            scenes = record.find_training_scenes(image_paths)
            overlap = f"the test scenes {format_truncated_list(scenes)}" if scenes else ""
        else:
            is_training_split = _is_training_split(cfg, read_saved_config(checkpoint))
            overlap = "the test split" if is_training_split else ""
        if overlap:
            raise InputError(
                f"{self.path} was trained on {overlap}, so the scores would be too high. Select a "
                "held-out split with --cfg-options test_dataloader.dataset.split=NAME, or add "
                "--allow-training-scenes."
            )

    def _check_preprocessing(
        self, cfg: Config, image_paths: Sequence[Path], expected: Preprocessing
    ) -> None:
        if (actual := Preprocessing.from_images(image_paths, cfg)) is None:
            return
        names = ["bands", "value_range"]
        if actual.is_prepared and expected.is_prepared and not expected.tiling.value_range:
            names.append("normalization")
        differences = [
            f"{name}={getattr(actual.tiling, name)} (checkpoint: {getattr(expected.tiling, name)})"
            for name in names
            if getattr(actual.tiling, name) != getattr(expected.tiling, name)
        ]
        is_resized = get_resize_scale(get_test_dataset_config(cfg))
        if is_resized and not _has_same_object_scale(actual, expected):
            actual_sizes, expected_sizes = map(_list_tile_sizes, (actual.tiling, expected.tiling))
            differences.append(f"image sizes of {actual_sizes} px (checkpoint: {expected_sizes})")
        if differences:
            raise InputError(
                f"The test split differs from the training images of {self.path}: "
                f"{', '.join(differences)}. Tile its scenes with `mmsiou prepare SOURCE OUT "
                f"{expected.tiling}`. {OPT_OUT_HINT}"
            )


def _list_tile_sizes(tiling: Tiling) -> list[int]:
    return [int(tiling.size / scale) for scale in tiling.scales]


def _has_same_object_scale(actual: Preprocessing, expected: Preprocessing) -> bool:
    """Return whether resizing the test images gives objects the size that they had in training."""
    sizes = _list_tile_sizes(actual.tiling)
    if not expected.max_image_size:
        return not set(sizes).isdisjoint(_list_tile_sizes(expected.tiling))
    min_size = 0 if actual.max_image_size else expected.tiling.size / SIZE_TOLERANCE
    return any(min_size <= size <= expected.max_image_size for size in sizes)


def _is_training_split(cfg: Config, saved_cfg: Config | None) -> bool:
    """Return whether the test split is part of a training split of the same `data_root`."""
    test_set = get_test_dataset_config(cfg)
    if not (saved_cfg and test_set.get("split") and test_set.get("data_root")):
        return False
    for train_set in iter_dataset_configs(saved_cfg, "train"):
        split = train_set.get("split")
        splits = (split, "train", "val") if split == "trainval" else (split,)
        roots = {
            Path(str(dataset.get("data_root"))).expanduser().resolve()
            for dataset in (train_set, test_set)
        }
        is_held_out = train_set.get("hold_out") and train_set["hold_out"] == test_set.get(
            "hold_out"
        )
        if len(roots) == 1 and test_set["split"] in splits and not is_held_out:
            return True
    return False
