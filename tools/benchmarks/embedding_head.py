"""What the embedding tower and its loss add to RetinaNet-H."""

from collections.abc import Callable

import torch

from mmsiou.utils.config import load_config

from .timing import measure_milliseconds, print_header, print_row
from .training import build, generate_batch, generate_images

CONFIGS = "retinanet-h_r50_siou-sc_dota", "retinanet-h_r50_siou-sc_featurenms_dota"


def make_calls(config: str, size: int, device: str) -> tuple[Callable, Callable]:
    """Return a training pass with 50 objects and an inference pass, from ImageNet weights."""
    model = build(load_config(config, {"model.test_cfg.score_thr": 0.01}), device)
    batch = model.data_preprocessor(generate_batch(generate_images(size, 1), 50))

    def step() -> None:
        model.parse_losses(model.train()(**batch, mode="loss"))[0].backward()

    @torch.no_grad()
    def infer() -> None:
        model.eval()(**batch, mode="predict")

    return step, infer


def run_benchmark(device: str) -> None:
    """Print what the embedding head adds to each pass."""
    size = 1024 if device == "cuda" else 512
    pairs = zip(*(make_calls(config, size, device) for config in CONFIGS), strict=True)
    print_header(f"ResNet-50, one image of {size} px", "Plain, ms", "With embeddings, ms", "Cost")
    for work, pair in zip(("Training step", "Inference"), pairs, strict=True):
        # In turns, because the first to run pays for fresh memory.
        rounds = [[measure_milliseconds(call, device) for call in pair] for _ in range(3)]
        plain, ours = map(min, zip(*rounds, strict=True))
        print_row(work, f"{plain:,.0f}", f"{ours:,.0f}", f"{ours / plain - 1:+.0%}")
