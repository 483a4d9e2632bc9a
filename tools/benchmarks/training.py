"""Training steps beside stock MMRotate's."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine import Config, DefaultScope, MMLogger
from mmengine.optim import build_optim_wrapper
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS
from mmrotate.structures import RotatedBoxes

from mmsiou.engine.async_reader import AsyncScalarReader
from mmsiou.models.detectors.graphs import WARMUP_ITERATIONS
from mmsiou.models.devices import has_bfloat16
from mmsiou.utils.config import load_config

from .assignment import TILE_SIZE, generate_rboxes
from .counting import count_work
from .timing import measure_milliseconds, print_header, print_row
from .upstream import make_upstream_config

DETECTORS = {
    "RetinaNet-H": "retinanet-h_r50_siou-sc_dota",
    "FR-O": "fr-o_r50_siou-sc_dota",
}
GPU_GOALS = {"RetinaNet-H": 2, "FR-O": 3}
OBJECT_COUNTS = 5, 50, 500


def build(cfg: Config, device: str) -> Any:
    """Return the config's model, initialized with a fixed seed, in training mode."""
    MMLogger.get_current_instance().setLevel("ERROR")
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        model = MODELS.build(cfg.model)
    model.init_weights()
    return model.to(device).train()


def generate_batch(images: torch.Tensor, count: int) -> dict:
    """Return a batch as a data loader gives it, with `count` generated objects in each image."""
    samples = []
    for seed, image in enumerate(images):
        objects, shape = generate_rboxes(count, seed), tuple(image.shape[1:])
        objects[:, :4] *= shape[0] / TILE_SIZE
        samples.append(DetDataSample(metainfo=dict(img_shape=shape, scale_factor=(1, 1))))
        labels = torch.arange(count) % 15
        samples[-1].gt_instances = InstanceData(bboxes=RotatedBoxes(objects), labels=labels)
    return dict(inputs=list(images), data_samples=samples)


def generate_images(size: int, count: int = 2) -> torch.Tensor:
    """Return (count, 3, size, size) uint8 noise, in pinned memory where there is a GPU."""
    images = torch.randint(256, (count, 3, size, size), dtype=torch.uint8)
    return images.pin_memory() if torch.cuda.is_available() else images


def make_step(cfg: Config, device: str) -> Callable[[dict], None]:
    """Return a function that takes one step and reads its losses, as the logging hook does."""
    cfg.optim_wrapper.optimizer.lr = 1e-6  # so that every step does the same work
    model, reader = build(cfg, device), AsyncScalarReader()
    wrapper, is_ours = build_optim_wrapper(model, cfg.optim_wrapper), hasattr(model, "is_fast")

    def step(batch: dict) -> None:
        losses = model.train_step(batch, wrapper)
        list(reader.read(losses) if is_ours else (value.item() for value in losses.values()))

    return step


def _measure_steps(cfg: Config, device: str, size: int) -> list[tuple[float, float]]:
    """Milliseconds and peak MiB, for each number of objects."""
    gc.collect()
    torch.cuda.empty_cache()
    step, on_gpu = make_step(cfg, device), device == "cuda"
    images, step_count = generate_images(size), 10 if on_gpu else 1

    def run_steps(count: int, times: int) -> None:
        for _ in range(times):
            step(generate_batch(images, count))

    run_steps(OBJECT_COUNTS[0], WARMUP_ITERATIONS + 5 if on_gpu else 0)
    results = []
    for count in OBJECT_COUNTS:
        if on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        time = measure_milliseconds(partial(run_steps, count, step_count), device) / step_count
        # Reserved, because a graph's own memory does not count as allocated.
        results.append((time, torch.cuda.max_memory_reserved() / 2**20 if on_gpu else 0))
    return results


def benchmark_steps(device: str, get_config: Callable[..., Config], size: int) -> None:
    """Time steps on two images of `size` px. On a GPU, upstream runs with `--amp`."""
    on_gpu = device == "cuda"
    columns = "MMRotate, ms", "Ours, ms", "Speed-up", "Goal"
    extra = ("MMRotate, MiB", "Ours, MiB") if on_gpu else ("With `--amp`, ms", "Speed-up")
    print_header("Training step", "Objects", *columns, *extra)
    for name, config in DETECTORS.items():
        upstream = make_upstream_config(get_config(config))
        if on_gpu:
            upstream.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
        peer_result, own_result = (
            _measure_steps(upstream, device, size),
            _measure_steps(get_config(config), device, size),
        )
        if on_gpu:
            extra_cells = [
                (f"{a[1]:,.0f}", f"{b[1]:,.0f}")
                for a, b in zip(peer_result, own_result, strict=True)
            ]
        elif has_bfloat16(torch.device(device)):
            mixed = _measure_steps(
                get_config(config, {"model.precision": "bfloat16"}), device, size
            )
            extra_cells = [
                (f"{b[0]:,.0f}", f"{a[0] / b[0]:.1f}×")
                for a, b in zip(peer_result, mixed, strict=True)
            ]
        else:
            extra_cells = [("", "")] * len(OBJECT_COUNTS)
        for count, (a, _), (b, _), cells in zip(
            OBJECT_COUNTS, peer_result, own_result, extra_cells, strict=True
        ):
            print_row(
                name,
                count,
                f"{a:,.1f}",
                f"{b:,.1f}",
                f"{a / b:.1f}×",
                f"{GPU_GOALS[name] if on_gpu else 1}×",
                *cells,
            )


def benchmark_counts() -> None:
    """On a GPU, the dense head's convolutions are part of the graph, and cost the host nothing."""
    operations = "MMRotate operations", "Ours", "Ours, outside the graph", "Goal"
    print_header("Outside backbone and neck", "Objects", *operations, "MMRotate waits", "Ours")
    for name, config in DETECTORS.items():
        cfg = load_config(config)
        upstream, fast = build(make_upstream_config(cfg), "cpu"), build(cfg, "cpu")
        for count in OBJECT_COUNTS:
            batch = partial(generate_batch, generate_images(TILE_SIZE // 2), count)
            peer_result, upstream_waits = count_work(upstream, batch, "extract_feat")
            own_result = [
                count_work(fast, batch, skipped) for skipped in ("extract_feat", "_run_network")
            ]
            fractions = (
                f"{operation_count} ({operation_count / peer_result:.0%})"
                for operation_count, _ in own_result
            )
            print_row(
                name,
                count,
                f"{peer_result:,}",
                *fractions,
                "25%",
                f"{upstream_waits:,}",
                own_result[0][1],
            )
