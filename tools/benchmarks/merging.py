"""Merging real tile detections."""

import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from mmcv.ops import nms_rotated

from mmsiou.evaluation.functional.scoring import DetectionMatcher, read_ground_truth
from mmsiou.evaluation.functional.voc import RULES
from mmsiou.io.layouts import list_label_files
from mmsiou.io.task_files import read_detections, write_task_files
from mmsiou.structures.boxes import Detections
from mmsiou.structures.tiles import parse_tile_name
from mmsiou.tiling.merge import METHODS, Merger

from .peers import powerboxes, report_missing_powerboxes
from .scoring import convert_to_rboxes
from .timing import (
    measure_milliseconds,
    print_comparison,
    print_header,
    print_row,
    run_mmsiou,
    run_python,
)

TILE_SIZE = 600  # of the real detections' tiles
DEVKIT = """
import sys
from dotadevkit.ops.ResultMerge import mergebypoly
mergebypoly(*sys.argv[1:3], int(sys.argv[3]), 0.1)
"""


def repeat_detections(detections: Detections, copies: int, in_one_scene: bool) -> Detections:
    """Return copies under new scene names, or all copies side by side in one huge scene."""
    positions = [parse_tile_name(name) for name in detections.images]
    cells = {
        scene: i for i, scene in enumerate(dict.fromkeys(position.scene for position in positions))
    }
    names = []
    for copy in range(copies):
        for scene, _, x, y, _ in positions:
            row, column = divmod(copy * len(cells) + cells[scene], 100)
            moved = f"all__1__{x + 15_000 * column}___{y + 15_000 * row}"
            names.append(moved if in_one_scene else f"{scene}-{copy}__1__{x}___{y}")
    repeated = detections.take(np.tile(np.arange(len(detections)), copies))
    offsets = np.repeat(np.arange(copies) * len(positions), len(detections))
    return replace(repeated, images=names, image_ids=repeated.image_ids + offsets)


def time_peer_nms(detections: Detections) -> float:
    """Return the milliseconds of the peer's NMS alone, on each scene's and class's rectangles."""
    moved = Merger("devkit", iou=1)(detections)
    cuts = np.flatnonzero(np.diff(moved.group_ids)) + 1
    angle_scale = 180 / np.pi if powerboxes else 1
    boxes = np.split(convert_to_rboxes(moved) * [1, 1, 1, 1, angle_scale], cuts)
    groups = list(zip(boxes, np.split(moved.scores, cuts), strict=True))
    if powerboxes is None:
        tensors = [[torch.tensor(array).float() for array in group] for group in groups]
        return measure_milliseconds(lambda: [nms_rotated(*group, 0.1) for group in tensors])
    rtree_rotated_nms = powerboxes.rtree_rotated_nms

    def call() -> None:
        for group in groups:
            try:
                rtree_rotated_nms(*group, 0.1, 0)
            except BaseException as error:  # a panic only saves it time
                if type(error).__name__ != "PanicException":
                    raise

    return measure_milliseconds(call)


def compare_scores(detections: Detections, labels: Path) -> None:
    """Print the AP of each merge method."""
    files = list_label_files(labels)
    ground_truth, _ = read_ground_truth(files)
    is_labeled = np.array([parse_tile_name(name).scene in files for name in detections.images])
    detections = detections.take(np.flatnonzero(is_labeled[detections.image_ids]))
    columns = [(name, rule) for name in detections.classes for rule in RULES]
    print_header("Merge", "Kept", *(f"AP50, {name}, {rule.upper()}" for name, rule in columns))
    # The devkit's names lack the side of these tiles, without which no seam can be mended.
    sized = [
        f"{scene}__{TILE_SIZE}__{x}___{y}"
        for scene, _, x, y, _ in map(parse_tile_name, detections.images)
    ]
    cases = [(f"`{method}`", Merger(method)(detections)) for method in METHODS]
    cases.insert(0, ("`between-tiles`, side known", Merger()(replace(detections, images=sized))))
    for title, merged in cases:
        (curves,) = DetectionMatcher(merged, ground_truth).compute_curves([0.5])
        aps = (f"{100 * curves[name].compute_ap(rule):.3f}" for name, rule in columns)
        print_row(title, f"{len(merged):,}", *aps)


def run_benchmark(data: Path) -> None:
    """Print the times of merging beside the peers'."""
    detections, _ = read_detections(data / "dota-detections/tiles")
    report_missing_powerboxes("mmcv")
    print_header("Merging", "Detections", "Peer", "Peer, ms", "Ours, ms", "Speed-up", "Goal")
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            tiles, repeated = Path(name, "tiles"), repeat_detections(detections, copies, False)
            write_task_files(repeated, 1, tiles)
            peer = measure_milliseconds(
                partial(run_python, "-c", DEVKIT, tiles, f"{name}/a", os.cpu_count())
            )
            ours = measure_milliseconds(
                partial(run_mmsiou, "merge", tiles, f"{name}/b", "--overwrite")
            )
        count = f"{len(repeated):,}"
        print_comparison("Whole command", count, "dotadevkit", peer=peer, ours=ours, goal="2×")
    peer, ours = time_peer_nms(detections), measure_milliseconds(partial(Merger(), detections))
    print_comparison(
        "In memory",
        f"{len(detections):,}",
        f"{'powerboxes' if powerboxes else 'mmcv'}, NMS only",
        peer=peer,
        ours=ours,
    )
    print_header("Detections", "In many scenes, µs each", "In one scene, µs each")
    for copies in (1, 10, 50):
        count = f"{copies * len(detections):,}"
        times = (
            measure_milliseconds(partial(Merger(), repeat_detections(detections, copies, one)))
            for one in (False, True)
        )
        print_row(
            count, *(f"{1000 * duration / copies / len(detections):.2f}" for duration in times)
        )
    compare_scores(detections, data / "dota/val/labelTxt")
