"""Every command's time and memory on a hundredth of DOTA, on all of it, and on ten copies.

Ten copies would be hundreds of gigabytes of tiles. So the commands that read pixels get generated
scenes of an eighth of the real side, in tiles of 128 px: DOTA's numbers of files and objects, with
few pixels. The jobs `prepare` and `rasters` show how time follows the pixels.
"""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from mmsiou import find_config
from mmsiou.io.annotations.dota import format_dota_labels
from mmsiou.io.annotations.reader import read_labels
from mmsiou.io.layouts import list_label_files
from mmsiou.io.task_files import read_detections, write_task_files
from mmsiou.structures.boxes import Detections
from mmsiou.structures.protocols import RELEASES
from mmsiou.tiling.grid import Tiling

from .timing import measure_command, print_header, print_row

SIZES = {"DOTA": (1, 1), "Small": (100, 1), "Ten times": (1, 10)}  # every nth scene, copies
SHRINK, CLASSES = 8, RELEASES["1.0"].classes
CONFIG = """
_base_ = {base!r}
from mmsiou import get_transform
data_classes = {classes!r}
model = dict(bbox_head=dict(anchor_generator=dict(octave_base_scale=1)))
train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
get_transform(train_pipeline, "Resize").update(scale=(128, 128))
get_transform(test_pipeline, "Resize").update(scale=(128, 128))
endless = dict(type="InfiniteSampler")  # mmengine sleeps whenever another runs out
train_dataloader = dict(batch_size=8, sampler=endless, dataset=dict(pipeline=train_pipeline))
test_dataloader = dict(batch_size=8, dataset=dict(split="val", pipeline=test_pipeline))
val_cfg = val_dataloader = val_evaluator = None
train_cfg = dict(_delete_=True, type="IterBasedTrainLoop", max_iters=500)
param_scheduler = None
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=500))
"""


def write_scenes(labels: Path, root: Path, scene_stride: int, copies: int) -> None:
    """Write the real labels to `root/real`, and shrunken, drawn scenes to `root/scenes`."""
    split = labels.parent.name
    real, small = (root / name / split / "labelTxt" for name in ("real", "scenes"))
    for directory in (real, small, images := small.with_name("images")):
        directory.mkdir(parents=True)
    for scene, path in list(list_label_files(labels).items())[::scene_stride]:
        shrunk = [
            label._replace(qbox=[value / SHRINK for value in label.qbox])
            for label in read_labels(path)
        ]
        extent = np.reshape([[128] * 8, *(label.qbox for label in shrunk)], (-1, 2)).max(0)
        draw = ImageDraw.Draw(image := Image.new("RGB", extent.astype(int).tolist(), "grey"))
        for qboxes, name, _ in shrunk:
            draw.polygon(qboxes, ImageColor.getrgb(f"hsv({24 * CLASSES.index(name)},100%,100%)"))
        image.save(first := images / f"{scene}-0.png")
        for copy in range(copies):
            shutil.copyfile(path, real / f"{scene}-{copy}.txt")
            (small / f"{scene}-{copy}.txt").write_text(format_dota_labels(shrunk))
            if copy:
                shutil.copyfile(first, images / f"{scene}-{copy}.png")


def distribute_to_tiles(detections: Detections, scenes: list[str], copies: int) -> Detections:
    """Return scene detections as each tile that contains their center would report them."""
    names, indices, qboxes = [], [], []
    for scene in filter(set(detections.images).__contains__, scenes):
        (scene_indices,) = (detections.image_ids == detections.images.index(scene)).nonzero()
        centers = detections.qboxes[scene_indices].reshape(-1, 4, 2).mean(1)
        tiles = Tiling().list_tiles(*centers.max(0).astype(int).tolist())
        for tile, copy in product(tiles, range(copies)):
            inside = scene_indices[
                np.abs(centers - tile[:2] - tile.size / 2).max(1) <= tile.size / 2
            ]
            names.append(tile.format_name(f"{scene}-{copy}"))
            indices.append(inside)
            qboxes.append((detections.qboxes[inside] - tile[:2] * 4).round(3))
    return replace(
        detections.take(np.concatenate(indices)),
        images=names,
        image_ids=np.repeat(np.arange(len(indices)), list(map(len, indices))),
        qboxes=np.concatenate(qboxes),
    )


def write_inputs(data: Path, root: Path, scene_stride: int, copies: int) -> None:
    """Write the scenes, detections and config of one input size."""
    for split in ("train", "val"):
        write_scenes(data / "dota" / split / "labelTxt", root, scene_stride, copies)
    detections, _ = read_detections(data / "dota-detections/val")
    scenes = list(list_label_files(data / "dota/val/labelTxt"))[::scene_stride]
    write_task_files(distribute_to_tiles(detections, scenes, copies), 1, root / "found")
    config = CONFIG.format(base=find_config("demo"), classes=CLASSES)
    (root / "tiny.py").write_text(config)


def iter_commands(root: Path, weights: Path) -> Iterator[tuple]:
    """Yield each command's arguments. Later commands read what earlier ones wrote."""
    config, work, tiles = root / "tiny.py", ("--work-dir", root / "work"), root / "tiles"
    options = *work, "--cfg-options", f"data_root={tiles}"
    yield "prepare", root / "scenes", tiles, "--size", 128, "--overlap", 25
    yield "train", config, *options
    yield "test", config, weights, "--submission", root / "zips", *options
    yield "reproduce", config, *options
    yield "tune-nms", config, weights, *options
    yield "predict", config, weights, root / "scenes/val/images", "--out", root / "found.geojson"
    on_labels = "retinanet-h_r50_siou-sc_dota", *work, "--cfg-options", f"data_root={root}/real"
    yield "explain", *on_labels
    yield "calibrate", *on_labels
    yield "merge", root / "found", root / "Task1.zip", "--dota", "1.0"
    yield "check", root / "Task1.zip"
    yield "eval", root / "Task1.zip", root / "real/val"


def run_benchmark(data: Path) -> None:
    """Print every command's time and peak memory at three input sizes."""
    print_header("Input", "Command", "Seconds", "Peak MiB")
    with tempfile.TemporaryDirectory() as temporary_directory:
        weights = Path(
            temporary_directory, next(iter(SIZES)), "work/iter_500.pth"
        )  # the same for all sizes
        for size, (scene_stride, copies) in SIZES.items():
            write_inputs(data, root := Path(temporary_directory, size), scene_stride, copies)
            for command in iter_commands(root, weights):
                seconds, peak = measure_command(*command)
                print_row(size, command[0], f"{seconds:.2f}", f"{peak:,.0f}")
    for command_name in ("doctor", "--help"):
        seconds, peak = measure_command(command_name)
        print_row("None", command_name, f"{seconds:.2f}", f"{peak:,.0f}")
