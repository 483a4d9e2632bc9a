"""The official AP of real detections."""

import io
import os
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import hotcoco
import numpy as np
import torch
from mmrotate.evaluation import eval_rbbox_map
from mmrotate.structures import qbox2rbox
from numpy import ndarray

from mmsiou.evaluation.functional.scoring import DetectionMatcher, read_ground_truth
from mmsiou.io.layouts import list_label_files
from mmsiou.io.task_files import read_detections
from mmsiou.structures.boxes import BoxCollection, Detections, GroundTruth

from .timing import measure_milliseconds, print_comparison, print_header, run_mmsiou


def convert_to_rboxes(boxes: BoxCollection) -> ndarray:
    """Return the (N, 5) minimum-area rectangles, which the peers take."""
    return qbox2rbox(torch.from_numpy(boxes.qboxes).float()).numpy()


def compute_aps(detections: Detections, ground_truth: GroundTruth) -> list[float]:
    """Return each class's AP50 by the VOC07 rule."""
    (curves,) = DetectionMatcher(detections, ground_truth).compute_curves([0.5])
    return [curve.compute_ap("voc07") for curve in curves.values()]


def make_hotcoco_call(detections: Detections, ground_truth: GroundTruth) -> Callable:
    """Return a call with one IoU threshold and one area range, which is the work that we do."""

    def annotations(boxes: BoxCollection) -> list[dict]:
        rows = zip(boxes.image_ids, boxes.class_ids, convert_to_rboxes(boxes).tolist(), strict=True)
        return [
            dict(
                id=i, image_id=int(image), category_id=int(class_id), obb=box, area=box[2] * box[3]
            )
            for i, (image, class_id, box) in enumerate(rows, 1)
        ]

    truth = hotcoco.COCO(
        dict(
            images=[
                dict(id=i, width=20_000, height=20_000) for i in range(len(ground_truth.images))
            ],
            categories=[dict(id=i, name=name) for i, name in enumerate(ground_truth.classes)],
            annotations=annotations(ground_truth),
        )
    )
    scored = zip(annotations(detections), detections.scores.tolist(), strict=True)
    results_api = truth.load_res([{**row, "score": value} for row, value in scored])

    def call() -> None:
        evaluation = hotcoco.COCOeval(truth, results_api, "obb")
        settings = evaluation.params
        settings.iou_thrs, settings.max_dets = [0.5], [len(detections)]
        settings.area_rng, settings.area_rng_lbl = [[0, 1e10]], ["all"]
        evaluation.params = settings
        evaluation.evaluate()
        evaluation.accumulate()

    return call


def make_mmrotate_call(detections: Detections, ground_truth: GroundTruth) -> Callable:
    """Return a call of `eval_rbbox_map` on the same boxes."""
    rows, truth = (
        np.column_stack([convert_to_rboxes(detections), detections.scores]),
        convert_to_rboxes(ground_truth),
    )
    classes, groups, results, annotations = len(ground_truth.classes), detections.group_ids, [], []
    for image in range(len(ground_truth.images)):
        results.append([np.float32(rows[groups == image * classes + i]) for i in range(classes)])
        easy, hard = (
            (ground_truth.image_ids == image) & (ground_truth.difficult == d) for d in (0, 1)
        )
        annotations.append(
            dict(
                bboxes=truth[easy],
                labels=ground_truth.class_ids[easy],
                bboxes_ignore=truth[hard],
                labels_ignore=ground_truth.class_ids[hard],
            )
        )
    return partial(eval_rbbox_map, results, annotations, logger="silent", nproc=os.cpu_count())


def run_benchmark(data: Path) -> None:
    """Print the times of scoring beside the peers'."""
    directory, labels = data / "dota-detections/val", data / "dota/val/labelTxt"
    ground_truth, _ = read_ground_truth(list_label_files(labels))
    detections, _ = read_detections(directory)
    detections = detections.remap_classes(ground_truth.classes).remap_images(ground_truth.images)
    print_header("Scoring", "Peer", "Peer, ms", "Ours, ms", "Speed-up", "Goal")
    detection_subset = detections.take(np.flatnonzero(detections.image_ids < 10))
    ground_truth_subset = ground_truth.take(np.flatnonzero(ground_truth.image_ids < 10))
    for pair, name, make_call, goal in [
        ((detection_subset, ground_truth_subset), "hotcoco", make_hotcoco_call, ""),
        ((detections, ground_truth), "hotcoco", make_hotcoco_call, "2×"),
        ((detections, ground_truth), "`eval_rbbox_map`", make_mmrotate_call, "15×"),
    ]:
        with redirect_stdout(io.StringIO()):
            peer = measure_milliseconds(make_call(*pair))
        ours = measure_milliseconds(partial(compute_aps, *pair))
        print_comparison(f"{len(pair[0]):,} detections", name, peer=peer, ours=ours, goal=goal)
    command_time = measure_milliseconds(partial(run_mmsiou, "eval", directory, labels))
    print(
        f"\nThe whole `mmsiou eval`, with start-up and parsing: {command_time:.0f} ms (goal: 1,000)"
    )
