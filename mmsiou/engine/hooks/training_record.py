"""Records the training images in every checkpoint."""

from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..training_record import Preprocessing, SceneSizes, TrainingRecord, read_scene_sizes


class TrainingRecordHook(Hook):
    """Adds a `TrainingRecord`, whose scenes include those of the checkpoint that was loaded."""

    def __init__(self) -> None:
        self._inherited_scenes: SceneSizes = {}
        self._record: TrainingRecord | None = None

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        """Keep the training scenes of a checkpoint that is fine-tuned or resumed."""
        if record := TrainingRecord.read(checkpoint):
            self._inherited_scenes = record.scenes

    def before_train(self, runner: Runner) -> None:
        """Inspect the training set."""
        image_paths = list_dataset_images(runner.train_dataloader.dataset)
        scenes = read_scene_sizes(image_paths)
        for scene, sizes in self._inherited_scenes.items():
            scenes[scene] = list({*sizes, *scenes.get(scene, ())})
        if preprocessing := Preprocessing.from_images(image_paths, runner.cfg):
            preprocessing = preprocessing.adjust_for_cropping(runner.cfg)
        self._record = TrainingRecord(preprocessing, scenes)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        """Add the record to `checkpoint`."""
        if self._record:
            self._record.write(checkpoint)


def list_dataset_images(dataset: Any) -> list[Path]:
    """Return the distinct image paths of any dataset, including wrapped ones, if it has paths."""
    if hasattr(dataset, "dataset"):
        return list_dataset_images(dataset.dataset)
    indices = range(len(dataset) if hasattr(dataset, "get_data_info") else 0)
    paths = (dataset.get_data_info(index).get("img_path") for index in indices)
    return list(map(Path, dict.fromkeys(filter(None, paths))))
