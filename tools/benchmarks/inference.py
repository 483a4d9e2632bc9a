"""One inference step, from pixels in host memory to detections, beside MMRotate's."""

from collections.abc import Callable
from typing import Any

import torch
from mmengine import Config

from mmsiou.utils.config import load_config

from .timing import measure_milliseconds, print_header, print_row
from .training import DETECTORS, build, generate_batch, generate_images
from .upstream import make_upstream_config


def run_benchmark(
    device: str, get_config: Callable[..., Config] = load_config, size: int = 512
) -> None:
    """Time batches of two images of `size` px, with no candidates for NMS and with 1,000."""
    columns = "MMRotate, ms", "Ours, ms", "Speed-up"
    print_header(f"Inference, two images of {size} px", "Detections", *columns)
    images = generate_images(size)
    for detector_name, config_name in DETECTORS.items():
        cfg = get_config(config_name)
        model = build(cfg, device).eval()
        upstream = build(make_upstream_config(cfg, keep_assigner=True), device).eval()
        upstream.load_state_dict(model.state_dict())
        for score_threshold in (1.0, _find_score_threshold(model, images)):
            upstream_time, _ = _time_step(upstream, images, score_threshold, device)
            own_time, detection_count = _time_step(model, images, score_threshold, device)
            times = f"{upstream_time:,.1f}", f"{own_time:,.1f}", f"{upstream_time / own_time:.1f}×"
            print_row(detector_name, f"{detection_count:,}", *times)


def _get_test_cfg(model: Any) -> dict:
    return (model.roi_head if hasattr(model, "roi_head") else model.bbox_head).test_cfg


@torch.no_grad()
def _find_score_threshold(model: Any, images: torch.Tensor) -> float:
    """Return the score that 1,000 of the first image's candidates exceed. Heads are untrained."""
    test_cfg = _get_test_cfg(model)
    original = dict(test_cfg)
    test_cfg.update(score_thr=0, max_per_img=1000, nms=dict(type="mmsiou.NMS", iou_threshold=1))
    scores = model.test_step(generate_batch(images, 0))[0].pred_instances.scores
    test_cfg.update(original)
    return scores.min().item()


@torch.no_grad()
def _time_step(
    model: Any, images: torch.Tensor, score_threshold: float, device: str
) -> tuple[float, int]:
    """Upstream runs in float32, as its `tools/test.py` does: its decoding breaks under autocast."""
    _get_test_cfg(model)["score_thr"] = score_threshold

    def count_detections() -> int:
        samples = model.test_step(generate_batch(images, 0))
        return sum(len(sample.pred_instances) for sample in samples)

    return measure_milliseconds(count_detections, device), count_detections()
