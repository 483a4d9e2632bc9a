"""Merges tile-level detections in DOTA's text format into scenes. Imports no torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..evaluation.submission import write_zips
from ..io.task_files import list_task_files, read_detections, write_task_files
from ..structures.protocols import Protocol, select_protocol
from ..tiling.merge import Merger
from ..utils.validation import check_choice
from .arguments import resolve_protocol


class MergeResult(NamedTuple):
    """The counts before and after `merge`. Only tiles and scenes with detections are counted.

    `protocol` gives the class files of a zip. It is None if the output is a directory.
    """

    tile_count: int
    tile_detection_count: int
    scene_count: int
    scene_detection_count: int
    protocol: Protocol | None


def merge(
    tile_detections: str | Path,
    out: str | Path,
    *,
    method: str = "between-tiles",
    iou: float = 0.1,
    overwrite: bool = False,
    task: int | None = None,
    dota: str | None = None,
    classes: Sequence[str] | None = None,
) -> MergeResult:
    """Move tile detections to scene coordinates and remove duplicates, as `mmsiou merge` does.

    Args:
        tile_detections: A directory or zip of `Task1_CLASS.txt` or `Task2_CLASS.txt` files.
        out: A directory for the merged files, or a `.zip` file to submit.
        method: "between-tiles" keeps overlapping detections that a single tile kept. "devkit" is
            plain NMS.
        iou: Duplicates have an IoU strictly above this threshold.
        overwrite: Replace existing results in `out`.
        task: 1 for rotated boxes, 2 for horizontal boxes. By default 1, if it has files.
        dota: "1.0", "1.5" or "2.0". A zip defaults to a release only if the files have most of
            its classes and no others.
        classes: Custom class names, instead of `dota`.

    Returns:
        The numbers of images and detections before and after.
    """
    input_path, output_path = Path(tile_detections), Path(out)
    merger = Merger(method, iou)
    check_choice("task", task, (None, 1, 2))
    if output_path.resolve() == input_path.resolve():
        raise InputError(f"{output_path} is the input. Choose another output path.")
    detections, task = read_detections(input_path, task)
    is_zip = output_path.suffix.lower() == ".zip"
    if (output_path.exists() if is_zip else list_task_files(output_path, task)) and not overwrite:
        raise InputError(
            f"{output_path} contains earlier results. Choose another path, or add --overwrite."
        )
    if protocol := resolve_protocol(dota, classes):
        detections = detections.remap_classes(protocol.classes)
    merged = merger(detections)
    if is_zip:
        protocol = protocol or select_protocol(merged.classes)
        write_zips(merged, protocol, {task: output_path})
    else:
        write_task_files(merged, task, output_path)
    counts = len(detections.images), len(detections), len(merged.images), len(merged)
    return MergeResult(*counts, protocol if is_zip else None)
