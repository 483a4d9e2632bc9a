"""Builds a DOTA validation set that shares no scene with the training set."""

from pathlib import Path

from mmengine.dataset import BaseDataset
from mmengine.evaluator import Evaluator

from ..datasets.registered import has_objects, list_image_paths
from ..evaluation.metrics.dota_metric import DOTAMetric
from ..io.layouts import get_image_directory
from ..registry import DATASETS
from ..tiling.source_scenes import find_held_out_indices
from ..utils.log import log_warning


def build_validation_dataset(
    dataset_cfg: dict, train_dataset: BaseDataset | None, evaluator: Evaluator
) -> BaseDataset | None:
    """Build a validation set without the tiles of any scene that is trained on.

    Args:
        dataset_cfg: The config of a `mmsiou.DOTADataset`.
        train_dataset: The dataset whose scenes are excluded, or None to exclude nothing.
        evaluator: The validation evaluator. Its `dataset_meta` is set.

    Returns:
        The dataset. None, with a warning, if the `val` split does not exist, no object remains
        after the exclusion, or a `DOTAMetric` cannot find the scene-level labels.
    """
    split = dataset_cfg.get("split")
    directory = Path(str(dataset_cfg.get("data_root")), str(split)).expanduser()
    if split == "val" and not (directory.is_dir() or get_image_directory(directory).is_dir()):
        log_warning(f"No validation: {directory} does not exist.")
        return None
    dataset = DATASETS.build(dataset_cfg)
    held_out_indices = find_held_out_indices(
        list_image_paths(dataset), [] if train_dataset is None else list_image_paths(train_dataset)
    )
    if excluded_count := len(dataset) - len(held_out_indices):
        dataset.get_subset_(held_out_indices or 0)  # 0 selects no images
        if not has_objects(dataset):
            log_warning(
                f"No validation: the scenes of {directory} are in the training set. To hold out "
                "val, add --cfg-options train_dataloader.dataset.split=train."
            )
            return None
        log_warning(
            f"Validation excludes {excluded_count:,} images whose scenes are in the training set."
        )
    evaluator.dataset_meta = dataset.metainfo
    for metric in evaluator.metrics:
        if (
            isinstance(metric, DOTAMetric)
            and metric.read_ground_truth(list_image_paths(dataset)) is None
        ):
            log_warning(
                f"No validation: {directory} has no scene-level labels. Pass their directory with "
                "--cfg-options val_evaluator.scene_labels=DIRECTORY."
            )
            return None
    return dataset
