"""Detection in large generated scenes, with the demo's model in windows of 1024 px."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import torch
from mmdet.apis import init_detector
from mmengine.dataset import Compose
from mmrotate.apis import inference_detector_by_patches
from rasterio.windows import Window

from mmsiou.apis.demo import HARBOR_DEMO, train_demo
from mmsiou.datasets.synthetic.harbors import SCENE_SIZE, generate_harbor
from mmsiou.inference import Predictor
from mmsiou.utils.config import load_config

from .timing import measure_command, measure_milliseconds, print_header, print_row
from .upstream import make_upstream_config

OPTIONS = {
    "follow_checkpoint": False,
    "test_dataloader.dataset.pipeline.1.scale": (1024, 1024),
    "model.test_cfg.nms_pre": 2000,
}
CHECKPOINT = Path("work_dirs/demo/epoch_6.pth")


def generate_mosaic(size: int, harbor_fraction: float = 1) -> np.ndarray:
    """Return a (size, size, 3) mosaic of demo scenes and open water."""
    rng, count = np.random.default_rng(7), -(-size // SCENE_SIZE)
    scenes = [np.asarray(generate_harbor(rng)[0]) for _ in range(32)]
    scenes.append(rng.normal((35, 70, 95), 4, (SCENE_SIZE, SCENE_SIZE, 3)).astype(np.uint8))
    chosen = np.where(
        rng.random((count, count)) < harbor_fraction, rng.integers(32, size=(count, count)), -1
    )
    return np.vstack([np.hstack([scenes[i] for i in row]) for row in chosen])[:size, :size].copy()


@contextmanager
def _get_demo_weights() -> Iterator[Path]:
    """Those of `make demo`, or else new ones."""
    with tempfile.TemporaryDirectory() as directory:
        if not CHECKPOINT.is_file():
            train_demo(HARBOR_DEMO, Path(directory), {})
        yield CHECKPOINT if CHECKPOINT.is_file() else Path(directory, CHECKPOINT.name)


def _time_call(call: Callable[[], Any], model: Any, device: str) -> tuple[float, float]:
    """Milliseconds of the whole call, and of what is outside the backbone, neck and head."""
    outside: list[float] = []

    def record_time(sign: int, *_: Any) -> None:
        if device == "cuda":
            torch.cuda.synchronize()
        outside[-1] += sign * time.perf_counter()

    def run_timed_call() -> None:
        outside.append(-time.perf_counter())
        call()
        record_time(1)

    total_time = measure_milliseconds(call, device)
    hooks = [
        model.backbone.register_forward_pre_hook(partial(record_time, 1)),
        model.bbox_head.register_forward_hook(partial(record_time, -1)),
    ]
    measure_milliseconds(run_timed_call, device)
    for hook in hooks:
        hook.remove()
    return total_time, 1000 * float(np.median(outside))


def run_benchmark(device: str) -> None:
    """Print the times of whole-scene prediction beside MMRotate's."""
    cfg = load_config("demo", OPTIONS)
    with _get_demo_weights() as weights:
        upstream_model = init_detector(
            make_upstream_config(cfg, keep_assigner=True), str(weights), "random", device
        )
        ours = Predictor("demo", weights, options=OPTIONS, device=device)
    steps = [step for step in cfg.test_dataloader.dataset.pipeline if "Load" not in step.type]
    pipeline = Compose([dict(type="LoadPatchFromNDArray"), *steps[:1], steps[-1]])
    nms = dict(type="nms_rotated", iou_threshold=0.1)
    print_header("Scene", "Detections", "Time", "MMRotate, ms", "Ours, ms", "Speed-up", "Goal")
    for size, harbor_fraction in ((1024, 1), (4000, 0.02), (4000, 0.5)):
        pixels = generate_mosaic(size, harbor_fraction)
        arguments = pixels[..., ::-1].copy(), [1024], [824], [1.0], nms, pipeline, ours.batch_size
        peer_result = _time_call(
            partial(inference_detector_by_patches, upstream_model, *arguments),
            upstream_model,
            device,
        )
        own_result, detection_count = (
            _time_call(partial(ours, pixels), ours.model.network, device),
            len(ours(pixels)),
        )
        goals = "2×" * (device == "cuda"), "2×"
        for name, a, b, goal in zip(
            ("Whole call", "Outside the network"), peer_result, own_result, goals, strict=True
        ):
            print_row(
                f"{size:,} px",
                f"{detection_count:,}",
                name,
                f"{a:,.0f}",
                f"{b:,.0f}",
                f"{a / b:.1f}×",
                goal,
            )


def _write_raster(path: Path, size: int, tiled: bool) -> None:
    patch = generate_mosaic(2048).transpose(2, 0, 1)[[0, 1, 2, 1]].astype(np.uint16) * 8
    georeference = dict(crs="EPSG:32633", transform=rasterio.Affine(0.5, 0, 5e5, 0, -0.5, 6e6))
    shape = dict(width=size, height=size, count=4, dtype="uint16", tiled=tiled)
    rows = np.tile(patch, -(-size // 2048))[..., :size]
    with rasterio.open(path, "w", **shape, **georeference) as raster:
        for y in range(0, size, 256):
            strip = rows[:, y % 2048 :][:, : min(256, size - y)]
            raster.write(strip, window=Window(0, y, size, strip.shape[1]))


def benchmark_rasters() -> None:
    """Needs 13 GB of disk. The smallest scene shows what the libraries and the model take."""
    options = [f"{key}={value}".replace(" ", "") for key, value in OPTIONS.items()]
    print_header("Four bands of 16 bits", "Layout", "Seconds", "Per gigapixel", "Peak MiB")
    cases = [*product((2048, 10_000, 40_000), [True]), (20_000, False)]
    with _get_demo_weights() as weights, tempfile.TemporaryDirectory() as directory:
        scene, out = Path(directory, "scene.tif"), Path(directory, "found.geojson")
        for size, tiled in cases:
            _write_raster(scene, size, tiled)
            arguments = scene, "--out", out, "--overwrite", "--cfg-options", *options
            seconds, peak = measure_command("predict", "demo", weights, *arguments)
            layout, rate = "Tiled" if tiled else "Striped", seconds / size**2 * 1e9
            print_row(f"{size:,} px", layout, f"{seconds:.0f}", f"{rate:,.0f}", f"{peak:,.0f}")
