"""DOTA's official AP of whole scenes, and its submissions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.logging import print_log

from ...errors import InputError
from ...io.annotations.dota import read_dota_header
from ...io.task_files import COORDINATE_COUNTS, check_names
from ...registry import METRICS
from ...structures.boxes import Detections, GroundTruth
from ...structures.instances import ImageDetections, ImageGroundTruth, concatenate_detections
from ...structures.protocols import Protocol, select_protocol
from ...structures.tiles import parse_tile_name
from ...tiling.merge import Merger
from ...tiling.source_scenes import find_complete_scene_labels, find_scene_label_files
from ...utils.atomic import make_writable_directory
from ..data_samples import extract_detections
from ..functional.scoring import read_ground_truth
from ..submission import write_zips
from .rotated_ap import RotatedAP


@METRICS.register_module()
class DOTAMetric(RotatedAP):
    """Merges tile detections into scenes, then reports AP, writes a submission, or both.

    `mAP` is the official metric, equal to `AP50_voc07`. The other names are those of `RotatedAP`.

    Args:
        scene_labels: The directory of the scenes' original labels. Needed only for tiles that
            `mmsiou prepare` did not cut.
        out_dir: The directory for `Task1.zip` and `Task2.zip`. By default they are not written.
        overwrite: Whether to replace existing zip files.
        merge: The arguments of `Merger`, such as `dict(method='devkit')`.
        **kwargs: See `RotatedAP`, which takes `iou_thrs`.
    """

    default_prefix = "dota"

    def __init__(
        self,
        scene_labels: str | None = None,
        out_dir: str | None = None,
        overwrite: bool = False,
        merge: dict | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        label_directory = _expand_path(scene_labels)
        self.scene_labels = label_directory and find_complete_scene_labels(label_directory)
        self.out_dir, self.overwrite = _expand_path(out_dir), overwrite
        self.merger = Merger(**merge or {})
        self._is_checked = self._has_dota_header = False

    @property
    def protocol(self) -> Protocol:
        """The protocol for the data set's classes and `version`, and the last labels read."""
        version = self.dataset_meta.get("dota_version")
        return select_protocol(self.classes, version=version, has_dota_header=self._has_dota_header)

    def read_ground_truth(self, image_paths: Sequence[Path]) -> GroundTruth | None:
        """Return the ground truth of the images' source scenes, or None if they are unlabeled."""
        label_files = find_scene_label_files(image_paths, self.scene_labels)
        if label_files is None:
            return None
        self._has_dota_header = any(map(read_dota_header, label_files.values()))
        return read_ground_truth(label_files, self.protocol)[0]

    def check_inputs(
        self, image_paths: Sequence[Path], fallback_directory: Path | None = None
    ) -> bool:
        """Validate the labels and the output directory, so that errors come before inference.

        Args:
            image_paths: The images to evaluate.
            fallback_directory: Becomes `out_dir` if that is None and the scenes are unlabeled.

        Returns:
            Whether the scenes are labeled.

        Raises:
            InputError: There are neither labels nor an output directory, or the submission
                cannot be written.
        """
        is_labeled = self.read_ground_truth(image_paths) is not None
        if not is_labeled and self.out_dir is None:
            if fallback_directory is None:
                raise InputError(
                    f"{image_paths[0].parent.parent} has no labels of whole scenes, so AP cannot "
                    "be computed. Set scene_labels of mmsiou.DOTAMetric to their directory, or "
                    "set out_dir to write a submission."
                )
            self.out_dir = fallback_directory
        if self.out_dir is not None:
            self._check_submission(image_paths, self.out_dir)
        self._is_checked = True
        return is_labeled

    def concatenate_detections(self, images: Sequence[ImageDetections]) -> Detections:
        """Return the detections of the tiles, merged into their scenes."""
        return self.merger(concatenate_detections(images, self.classes, by_name=True))

    def concatenate_ground_truth(self, images: Sequence[ImageGroundTruth]) -> GroundTruth | None:
        """Return the ground truth of the tiles' source scenes. The tiles' boxes are not used."""
        return self.read_ground_truth([boxes.image_path for boxes in images])

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Store each sample's detections. See `BaseMetric.process`."""
        self.results += [extract_detections(sample, self.classes) for sample in data_samples]
        if not self._is_checked:  # the upstream runner does not call `check`
            self.check_inputs([detections.image_path for detections in self.results])

    def compute_metrics(self, results: list) -> dict[str, float]:
        """Write the submission if `out_dir` is set, and return the metrics. Empty if unlabeled."""
        detections = self.concatenate_detections(results)
        ground_truth = self.concatenate_ground_truth(results)
        print_log(f"Protocol: {self.protocol}", "current")
        if self.out_dir is not None:
            zip_paths = _get_zip_paths(self.out_dir)
            write_zips(detections, self.protocol, zip_paths)
            print_log(f"Wrote and checked {' and '.join(map(str, zip_paths.values()))}", "current")
        if ground_truth is None:
            return {}
        metrics = self._compute_and_log_metrics(detections, ground_truth)
        return {"mAP": metrics["AP50_voc07"], **metrics} if "AP50_voc07" in metrics else metrics

    def _check_submission(self, image_paths: Sequence[Path], output_directory: Path) -> None:
        scenes = {parse_tile_name(path.stem).scene for path in image_paths}
        check_names(scenes, self.protocol.classes)
        for path in _get_zip_paths(output_directory).values():
            if path.exists() and not (self.overwrite and path.is_file()):
                raise InputError(
                    f"{path} exists. Choose another directory with --submission, or replace the "
                    "file with --overwrite."
                )
        make_writable_directory(output_directory)


def _get_zip_paths(directory: Path) -> dict[int, Path]:
    return {task: directory / f"Task{task}.zip" for task in COORDINATE_COUNTS}


def _expand_path(path: str | None) -> Path | None:
    return None if path is None else Path(str(path)).expanduser()
