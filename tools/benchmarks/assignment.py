"""Label assignment and rotated IoU."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.ops import box_iou_rotated
from mmdet.models.task_modules import AnchorGenerator
from mmengine.structures import InstanceData
from mmrotate.registry import TASK_UTILS
from mmrotate.structures import RotatedBoxes, hbox2rbox, qbox2rbox, rbox2hbox
from torch import Tensor
from torchvision.ops import box_iou

from mmsiou import ops
from mmsiou.io.annotations.reader import read_labels

from .peers import powerboxes, report_missing_powerboxes
from .timing import (
    measure_milliseconds,
    measure_peak_mebibytes,
    print_comparison,
    print_header,
    print_row,
)

TILE_SIZE, STEP = 1024, 824
GOALS = {"cpu": {5: 15, 50: 80, 500: 200}, "cuda": {5: 8, 50: 25, 500: 100}}
RULES = dict(pos_iou_thr=0.5, neg_iou_thr=0.4, min_pos_iou=0)


def generate_rboxes(count: int, seed: int = 0) -> Tensor:
    """Return (count, 5) boxes in a tile: any angle, 16 to 256 px long, aspect ratio up to 6."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, TILE_SIZE, (2, count))
    length = 2 ** rng.uniform(4, 8, count)
    width, angle = length / rng.uniform(1, 6, count), rng.uniform(-np.pi / 2, np.pi / 2, count)
    return torch.tensor(np.stack([x, y, length, width, angle], 1), dtype=torch.float32)


def select_dota_tiles(directory: Path) -> Iterator[tuple[str, Tensor]]:
    """Yield the name and (G, 5) boxes of four real tiles, from the median to the most crowded."""
    tiles = []
    for path in sorted(directory.glob("*.txt")):
        labels = read_labels(path)
        qboxes = np.array([label.qbox for label in labels], np.float32).reshape(-1, 4, 2)
        centers = qboxes.mean(1)
        for cell in np.unique(centers // STEP, axis=0):
            inside = ((centers >= cell * STEP) & (centers < cell * STEP + TILE_SIZE)).all(1)
            tiles.append(qboxes[inside] - cell * STEP)
    tiles.sort(key=len)
    for name, quantile in {"median": 0.5, "90th": 0.9, "99th": 0.99, "fullest": 1}.items():
        tile = tiles[round(quantile * (len(tiles) - 1))]
        yield f"DOTA tile, {name}", qbox2rbox(torch.from_numpy(tile.reshape(-1, 8)))


def generate_anchors(strides: list[int], **settings: Any) -> Tensor:
    """Return the (N, 4) anchors of a tile."""
    generator = AnchorGenerator(strides, ratios=[0.5, 1, 2], **settings)
    return torch.cat(generator.grid_priors([(TILE_SIZE // s,) * 2 for s in strides], device="cpu"))


def make_assign_call(config: dict, gt_bboxes: Tensor, candidates: Tensor, device: str) -> Callable:
    """Return a function that runs the assigner of `config` once."""
    labels = torch.zeros(len(gt_bboxes), dtype=torch.long)
    gt_instances = InstanceData(bboxes=RotatedBoxes(gt_bboxes), labels=labels).to(device)
    priors = InstanceData(priors=candidates.to(device))
    return partial(TASK_UTILS.build({**config, **RULES}).assign, priors, gt_instances)


def make_upstream_assigner(calculator: str) -> dict:
    """Return the config of `MaxIoUAssigner` with this IoU calculator."""
    return dict(type="mmdet.MaxIoUAssigner", iou_calculator=dict(type=calculator))


def benchmark_assignment(device: str, dota: Path | None) -> None:
    """Print the times of `assign()` beside `MaxIoUAssigner`'s."""
    ours = dict(type="mmsiou.ConstrainedSIoUAssigner")
    retina = generate_anchors([8, 16, 32, 64, 128], octave_base_scale=4, scales_per_octave=3)

    def compare(
        name: str, gt_bboxes: Tensor, candidates: Tensor, config: dict = ours, goal: str = ""
    ) -> None:
        # MMRotate always gets four columns: its calculator for five is far slower.
        horizontal = rbox2hbox(candidates) if candidates.shape[1] == 5 else candidates
        plain_iou = make_upstream_assigner("mmrotate.RBbox2HBboxOverlaps2D")
        peer_call = make_assign_call(plain_iou, gt_bboxes, horizontal, device)
        peer_time = measure_milliseconds(peer_call, device)
        own_time = measure_milliseconds(
            make_assign_call(config, gt_bboxes, candidates, device), device
        )
        print_comparison(name, len(gt_bboxes), peer=peer_time, ours=own_time, goal=goal)

    print_header("Case", "Objects", "MMRotate, ms", "Ours, ms", "Speed-up", "Goal")
    for count, goal in GOALS[device].items():
        compare("Generated", generate_rboxes(count), retina, goal=f"{goal}×")
    for name, gt_bboxes in select_dota_tiles(dota) if dota else ():
        compare(name, gt_bboxes, retina)
    proposals = rbox2hbox(generate_rboxes(2000, seed=1))
    for count in (5, 50):
        gt_bboxes = generate_rboxes(count)
        compare("Five-column anchors", gt_bboxes, hbox2rbox(retina))
        compare("RPN anchors", gt_bboxes, generate_anchors([4, 8, 16, 32, 64], scales=[8]))
        compare("2,000 proposals", gt_bboxes, proposals)
        compare(
            "Calculator route", gt_bboxes, retina, make_upstream_assigner("mmsiou.ConstrainedSIoU")
        )
    memory = measure_peak_mebibytes(
        make_assign_call(ours, generate_rboxes(2000), retina, device), device
    )
    print(f"\nExtra memory with 2,000 objects: {memory:.1f} MiB (goal: under 16)")


def benchmark_rotated_iou(device: str) -> None:
    """Print the times of `ops.rotated_iou` beside the fastest peer's."""
    peer_name = "mmcv" if device == "cuda" else "powerboxes" if powerboxes else "torchvision"
    if device == "cpu":
        report_missing_powerboxes("torchvision")
    print_header("Rotated IoU", f"{peer_name}, ms", "Ours, ms", "Speed-up")
    for rows, columns in ((20, 200), (100, 2000), (500, 20_000)):
        a, b = generate_rboxes(rows).to(device), generate_rboxes(columns, seed=1).to(device)
        peer = partial(box_iou_rotated, a, b)
        if device == "cpu" and powerboxes:  # mmcv is far slower than both of these on a CPU
            in_degrees = (boxes.numpy() * [1, 1, 1, 1, 180 / np.pi] for boxes in (a, b))
            peer = partial(powerboxes.rotated_iou_distance, *in_degrees)
        elif device == "cpu":
            to_degrees = torch.tensor([1, 1, 1, 1, -180 / np.pi])  # counterclockwise
            peer = partial(box_iou, a * to_degrees, b * to_degrees, "cxcywhr")
        peer_time = measure_milliseconds(peer, device)
        own_time = measure_milliseconds(partial(ops.rotated_iou, a, b), device)
        print_row(
            f"{rows} × {columns:,}",
            f"{peer_time:.3f}",
            f"{own_time:.3f}",
            f"{peer_time / own_time:.1f}×",
        )
