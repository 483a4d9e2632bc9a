"""Non-maximum suppression."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from mmcv.ops import nms, nms_rotated, soft_nms
from mmrotate.structures import qbox2rbox, rbox2hbox
from torch import Tensor
from torch.nn.functional import normalize

from mmsiou import ops
from mmsiou.io.annotations.reader import read_labels

from .assignment import generate_rboxes
from .peers import powerboxes, report_missing_powerboxes
from .timing import measure_milliseconds, print_comparison, print_header

COUNTS = (200, 2000, 10_000, 40_000)


def generate_detections(gt_bboxes: Tensor, count: int, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return noisy copies: (count, 5) boxes, (count,) scores, (count, 32) embeddings."""
    rng = np.random.default_rng(seed)
    sources = rng.integers(len(gt_bboxes), size=count)
    boxes = gt_bboxes.numpy()[sources]
    noise = rng.normal(0, 0.08, boxes.shape)
    boxes[:, :2] += noise[:, :2] * boxes[:, 2:4].min(1, keepdims=True)
    boxes[:, 2:4] *= np.exp(noise[:, 2:4])
    boxes[:, 4] += noise[:, 4]
    scores = torch.from_numpy(rng.random(count, np.float32))
    vectors = rng.normal(size=(len(gt_bboxes), 32))[sources] + rng.normal(0, 0.5, (count, 32))
    return torch.from_numpy(boxes), scores, normalize(torch.from_numpy(vectors).float())


def iter_cases(
    data: Path | None, counts: Sequence[int] = COUNTS
) -> Iterator[tuple[str, Tensor, int]]:
    """Yield each case's name, (G, 5) boxes and number of detections."""
    for count in counts:
        gt_bboxes = generate_rboxes(count // 10)
        gt_bboxes[:, :2] *= (count / 1000) ** 0.5  # as many to the area, whatever the count
        yield "Generated", gt_bboxes, count
    for path in data.glob("dota/*/labelTxt/P2014.txt") if data else ():
        gt_bboxes = qbox2rbox(torch.tensor([label.qbox for label in read_labels(path)]))
        yield from (("DOTA scene P2014", gt_bboxes, count) for count in counts)


def make_peer_call(boxes: Tensor, scores: Tensor, threshold: float) -> partial:
    """Return a call of the fastest peer on the boxes' device."""
    is_rotated = boxes.shape[1] == 5
    if boxes.is_cuda or powerboxes is None:
        return partial(nms_rotated if is_rotated else nms, boxes, scores, threshold)
    array = boxes.double().numpy() * [1, 1, 1, 1, 180 / np.pi][: boxes.shape[1]]
    function = powerboxes.rtree_rotated_nms if is_rotated else powerboxes.rtree_nms
    return partial(function, array, scores.double().numpy(), threshold, 0)


def compare_nms(name: str, gt_bboxes: Tensor, count: int, device: str, is_rotated: bool) -> None:
    """Print one row of the NMS table."""
    threshold = 0.1 if is_rotated else 0.7
    for seed in range(20):
        boxes, scores, _ = (
            tensor.to(device) for tensor in generate_detections(gt_bboxes, count, seed)
        )
        boxes = boxes if is_rotated else rbox2hbox(boxes)
        try:
            peer = measure_milliseconds(make_peer_call(boxes, scores, threshold), device)
        except BaseException as error:  # powerboxes panics on some ordinary boxes
            if type(error).__name__ != "PanicException":
                raise
            continue
        ours = measure_milliseconds(partial(ops.nms, boxes, scores, threshold), device)
        goal = "2×" if is_rotated and count >= 2000 else ""
        print_comparison(name, f"{count:,}", peer=peer, ours=ours, goal=goal)
        return
    print(f"| {name} | {count:,} | always panics |")


def run_benchmark(device: str, data: Path | None, counts: Sequence[int] = COUNTS) -> None:
    """Print the times of rotated and horizontal NMS beside the fastest peer's."""
    peer = "powerboxes" if device == "cpu" and powerboxes else "mmcv"
    if device == "cpu":
        report_missing_powerboxes("mmcv")
    for is_rotated, title in ((True, "Rotated NMS at 0.1"), (False, "Horizontal NMS at 0.7")):
        print_header(title, "Boxes", f"{peer}, ms", "Ours, ms", "Speed-up", "Goal")
        for case in iter_cases(data if is_rotated else None, counts):
            compare_nms(*case, device, is_rotated)


def benchmark_variants(device: str, data: Path | None) -> None:
    """Print the times of FeatureNMS and Soft-NMS beside mmcv's."""
    print_header("Variant", "Objects", "Boxes", "Peer", "Peer, ms", "Ours, ms", "Speed-up", "Goal")
    for name, gt_bboxes, count in iter_cases(data):
        if count not in (200, 10_000):
            continue
        boxes, scores, embeddings = (
            tensor.to(device) for tensor in generate_detections(gt_bboxes, count, 0)
        )
        plain = measure_milliseconds(partial(nms_rotated, boxes, scores, 0.1), device)
        goal = ("10×" if device == "cuda" else "300×") if count == 10_000 else ""
        for title, limits in {"FeatureNMS": (0.1, 0.9), "Embeddings alone": (-1, 1)}.items():
            call = partial(ops.feature_nms, boxes, scores, embeddings, None, *limits)
            cells = title, name, f"{count:,}", "mmcv `nms_rotated`"
            print_comparison(*cells, peer=plain, ours=measure_milliseconds(call, device), goal=goal)
            goal = ""
        horizontal = rbox2hbox(boxes)
        peer = measure_milliseconds(
            partial(soft_nms, horizontal, scores, method="gaussian"), device
        )
        ours = measure_milliseconds(partial(ops.soft_nms, horizontal, scores), device)
        cells = "Soft-NMS, horizontal", name, f"{count:,}", "mmcv `soft_nms`"
        print_comparison(*cells, peer=peer, ours=ours)
