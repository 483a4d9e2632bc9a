"""Cutting real scenes into tiles."""

import os
import shutil
import tempfile
from functools import partial
from itertools import cycle, product
from pathlib import Path

import cv2
import mmrotate
import numpy as np

from mmsiou.io.annotations.dota import format_dota_labels
from mmsiou.io.annotations.reader import read_labels

from .timing import measure_milliseconds, print_comparison, print_header, run_mmsiou, run_python

IMG_SPLIT = Path(mmrotate.__file__).parent / ".mim/tools/data/dota/split/img_split.py"
RECIPE = "--sizes", 1024, "--gaps", 200, "--padding-value", 104, 116, 124
PATCH = 800


def copy_scenes(scenes: list[Path], source: Path, copies: int) -> None:
    """Copy each scene and its labels into `source`, `copies` times."""
    for copy, path in product(range(copies), scenes):
        shutil.copyfile(path, source / f"images/{path.stem}-{copy}.png")
        shutil.copyfile(get_label_path(path), source / f"labelTxt/{path.stem}-{copy}.txt")


def write_mosaics(scenes: list[Path], source: Path, count: int) -> None:
    """Write scenes of 4,000 px, a common size in DOTA, from patches of the real ones."""
    patches = [(read_pixels(path), read_labels(get_label_path(path))) for path in scenes]
    patch_cycle = cycle(item for item in patches if min(item[0].shape[:2]) >= PATCH)
    for number in range(count):
        pixels, labels = np.empty((5 * PATCH, 5 * PATCH, 3), np.uint8), []
        for x, y in product(range(0, 5 * PATCH, PATCH), repeat=2):
            image, own = next(patch_cycle)
            pixels[y : y + PATCH, x : x + PATCH] = image[:PATCH, :PATCH]
            labels += [
                label._replace(qbox=np.add(label.qbox, [x, y] * 4).tolist())
                for label in own
                if max(label.qbox) < PATCH
            ]
        cv2.imwrite(str(source / f"images/{number}.png"), pixels)
        (source / f"labelTxt/{number}.txt").write_text(format_dota_labels(labels))


def read_pixels(path: Path) -> np.ndarray:
    """Return an image as a (H, W, 3) BGR array."""
    return np.asarray(cv2.imread(str(path)))


def get_label_path(scene: Path) -> Path:
    """Return the label file of a scene."""
    return scene.parents[1] / "labelTxt" / f"{scene.stem}.txt"


def compute_disk_ratio(ours: Path, peer_directory: Path) -> float:
    """Return our bytes over the peer's, after checking that the tiles' pixels are equal."""
    for name in {
        path.name for directory in (ours, peer_directory) for path in directory.glob("images/*")
    }:
        if not np.array_equal(
            read_pixels(ours / "images" / name), read_pixels(peer_directory / "images" / name)
        ):
            raise SystemExit(f"The tile {name} differs.")
    own_size, size = (
        sum(path.stat().st_size for path in f.rglob("*")) for f in (ours, peer_directory)
    )
    return own_size / size


def run_benchmark(data: Path) -> None:
    """Print the times of `mmsiou prepare` beside `img_split.py`'s."""
    scenes = sorted(data.glob("dota/*/images/*.png"))[:8]
    print_header("Tiling", "Tiles", "Disk", "`img_split.py`, ms", "Ours, ms", "Speed-up", "Goal")
    for title, fill in {
        f"{len(scenes)} real scenes": partial(copy_scenes, copies=1),
        "10 copies of each": partial(copy_scenes, copies=10),
        "12 mosaics of 4,000 px": partial(write_mosaics, count=12),
    }.items():
        with tempfile.TemporaryDirectory() as name:
            source, peer_directory, ours = (Path(name, item) for item in ("source", "peer", "ours"))
            for directory in ("images", "labelTxt"):
                (source / directory).mkdir(parents=True)
            fill(scenes, source)
            directories = "--img-dirs", source / "images", "--ann-dirs", source / "labelTxt"
            options = *directories, *RECIPE, "--nproc", os.cpu_count(), "--save-dir", peer_directory
            peer, own = (
                measure_milliseconds(call, before=partial(shutil.rmtree, out, True))
                for call, out in [
                    (partial(run_python, IMG_SPLIT, *options), peer_directory),
                    (partial(run_mmsiou, "prepare", source, ours), ours),
                ]
            )
            cells = (
                len(list(ours.glob("images/*"))),
                f"{compute_disk_ratio(ours, peer_directory):.2f}×",
            )
            print_comparison(title, *cells, peer=peer, ours=own, goal="2×")
