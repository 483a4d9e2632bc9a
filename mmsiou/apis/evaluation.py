"""Scores scene-level detections in DOTA's text format. Imports no torch."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..evaluation.functional.scoring import DetectionMatcher, read_ground_truth
from ..io.annotations.reader import index_label_files
from ..io.layouts import FileIndex, get_image_directory, list_image_files
from ..io.task_files import read_detections
from ..structures.protocols import Protocol
from ..structures.tiles import parse_tile_name
from ..tiling.source_scenes import find_complete_scene_labels
from ..utils.atomic import make_writable_directory, write_atomically
from ..utils.messages import format_truncated_list
from ..utils.validation import check_choice
from .arguments import resolve_protocol

_PLOT_NAMES = "precision-recall.png", "confusion.png"


class ClassResult(NamedTuple):
    """One class's scores, from 0 to 1, and its counts. Ignored objects are not counted."""

    ap: float
    recall: float
    object_count: int
    detection_count: int


class EvaluationResult(NamedTuple):
    """The result of `evaluate`.

    Attributes:
        mean_ap: The mean of the APs in `classes`, from 0 to 1.
        classes: By name, the classes that have ground-truth objects.
        protocol: The DOTA release or custom class list that was applied.
        task: 1 for rotated boxes, 2 for horizontal boxes.
        scene_count: The number of label files.
        title: The task, the IoU threshold and the AP rule, as text.
    """

    mean_ap: float
    classes: dict[str, ClassResult]
    protocol: Protocol
    task: int
    scene_count: int
    title: str


def evaluate(
    detections: str | Path,
    labels: str | Path,
    *,
    iou: float = 0.5,
    ap: str = "voc07",
    task: int | None = None,
    dota: str | None = None,
    classes: Sequence[str] | None = None,
    json_path: str | Path | None = None,
    plot_directory: str | Path | None = None,
    min_score: float = 0.3,
    overwrite: bool = False,
) -> EvaluationResult:
    """Compute AP by the DOTA server's protocol, as `mmsiou eval` does.

    Args:
        detections: A directory or zip of `Task1_CLASS.txt` or `Task2_CLASS.txt` files.
        labels: A directory of label files, or a raw or prepared split.
        iou: A true positive's IoU is strictly above this threshold.
        ap: "voc07" for the 11-point AP, or "voc12" for the area under the curve.
        task: 1 for rotated boxes, 2 for horizontal boxes. By default 1, if it has files.
        dota: "1.0", "1.5" or "2.0". By default a release is recognized only if it includes all of
            the labels' classes, and they are most of its own or the files have DOTA's header.
        classes: Custom class names, instead of `dota`.
        json_path: A file in which to save the APs and the settings.
        plot_directory: A directory for `precision-recall.png` and `confusion.png`.
        min_score: The score threshold of the confusion matrix.
        overwrite: Replace an existing JSON file or plots.

    Returns:
        The mean AP and each class's scores.
    """
    if not 0 <= iou < 1:
        raise InputError(f"--iou {iou:g} is not valid. Use a number from 0 to below 1.")
    check_choice("ap", ap, ("voc07", "voc12"))
    check_choice("task", task, (None, 1, 2))
    plot_paths = [Path(plot_directory, name) for name in _PLOT_NAMES] if plot_directory else []
    output_paths = [Path(json_path), *plot_paths] if json_path else plot_paths
    _check_output_paths(output_paths, overwrite)
    scene_detections, task = read_detections(Path(detections), task)
    label_directory = find_complete_scene_labels(Path(labels))
    label_files = index_label_files(label_directory)
    _check_every_image_is_labeled(Path(labels), label_files)
    ground_truth, protocol = read_ground_truth(label_files, resolve_protocol(dota, classes))
    if ground_truth.difficult.all():
        raise InputError(
            f"{label_directory} has no labeled objects other than difficult ones, so AP is "
            "undefined. Pass the labels of the detections' scenes."
        )
    matcher = DetectionMatcher(scene_detections, ground_truth, task)
    (curves,) = matcher.compute_curves([iou])
    aps = {name: curve.compute_ap(ap) for name, curve in curves.items()}
    mean_ap = sum(aps.values()) / len(aps)
    match_rule = f"Task {task}, IoU above {iou:g}"
    title = f"{match_rule}, {ap.upper()} AP"

    for path in output_paths:
        if not path.exists():  # an existing path may be a special file, such as /dev/stdout
            make_writable_directory(path.parent)
    if json_path:
        record = dict(mAP=mean_ap, classes=aps, protocol=protocol.name, task=task, iou=iou, ap=ap)
        write_atomically(Path(json_path), f"{json.dumps(record, indent=2)}\n".encode())
    if plot_directory:
        # Matplotlib is slow to import.
        from ..visualization.plots import plot_confusion_matrix, plot_precision_recall, save_figure

        matrix = matcher.compute_confusion_matrix(iou, min_score)
        caption = f"{match_rule}, scores from {min_score:g}"
        curves_path, matrix_path = plot_paths
        save_figure(plot_precision_recall(curves, aps, title), curves_path)
        save_figure(plot_confusion_matrix(matrix, protocol.classes, caption), matrix_path)

    class_ids = matcher.detections.class_ids.tolist()
    detection_counts = Counter(ground_truth.classes[class_id] for class_id in class_ids)
    class_results = {
        name: ClassResult(
            aps[name], float(recall.max(initial=0)), object_count, detection_counts[name]
        )
        for name, (object_count, recall, _) in curves.items()
    }
    return EvaluationResult(mean_ap, class_results, protocol, task, len(label_files), title)


def _check_every_image_is_labeled(split_directory: Path, label_files: FileIndex) -> None:
    """Refuse a raw split with an image that would drop out of the AP for lack of a label file."""
    if (image_directory := get_image_directory(split_directory)).is_dir():
        scenes = {parse_tile_name(name).scene for name in list_image_files(image_directory)}
        labeled_scenes = {parse_tile_name(name).scene for name in label_files}
        if unlabeled_scenes := sorted(scenes - labeled_scenes):
            raise InputError(
                f"{label_files.directory} has no label file for "
                f"{format_truncated_list(unlabeled_scenes)}. Add one for each image, and leave it "
                "empty if the image has no objects."
            )


def _check_output_paths(paths: Sequence[Path], overwrite: bool) -> None:
    for path in paths:
        if path.is_dir():
            raise InputError(f"The output file {path} is a directory. Choose another path.")
        # An empty file holds no result: `mktemp` or a redirection of /dev/stdout creates one.
        if not overwrite and path.is_file() and path.stat().st_size:
            raise InputError(f"{path} exists. Choose another path, or add --overwrite.")
