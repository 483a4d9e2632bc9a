"""Losses and gradients on real images, against MMRotate's on the same weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any
from unittest.mock import patch

import torch
from benchmarks.training import build
from benchmarks.upstream import make_upstream_config
from mmdet.models.task_modules import RandomSampler
from mmengine import Config, DefaultScope
from mmengine.dataset import pseudo_collate
from mmengine.registry import DATASETS
from mmengine.runner import set_random_seed
from torch import Tensor

from .setup import Setup, check_limit

CONFIGS = {"RetinaNet-H": "retinanet-h_r50_siou-sc_hrsc", "FR-O": "fr-o_r50_siou-sc_hrsc"}
# The limits on the relative errors of the total loss and of the whole gradient.
MODES = {
    "float32": ({"model.precision": "float32", "model.channels_last": False}, 1e-3, 1e-2),
    "default precision": ({}, 0.05, 0.3),
}


def check_parity(setup: Setup) -> None:
    """Compare an eager training pass with upstream's in float32."""
    torch.backends.cudnn.allow_tf32 = False
    for detector_name, config_name in CONFIGS.items():
        cfg = setup.load_config(config_name)
        batch = _load_batch(cfg)
        upstream = build(make_upstream_config(cfg, keep_assigner=True), setup.device)
        expected_loss, expected_gradient = _run_pass(upstream, batch)
        for mode, (options, loss_limit, gradient_limit) in MODES.items():
            options = options | {"model.data_preprocessor.pad_to_square": False}
            model = build(setup.load_config(config_name, options), setup.device)
            model.load_state_dict(upstream.state_dict())
            loss, gradient = _run_pass(model, batch)
            title = f"{detector_name}, {mode}, relative error of the"
            check_limit(f"{title} loss", abs(loss / expected_loss - 1), loss_limit)
            error = (gradient - expected_gradient).norm() / expected_gradient.norm()
            check_limit(f"{title} gradient", error.item(), gradient_limit)


def _load_batch(cfg: Config) -> dict:
    set_random_seed(0)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        settings = dict(cfg.train_dataloader.dataset, data_root=cfg.data_root, split="trainval")
        dataset = DATASETS.build(dict(settings, indices=2))
        return pseudo_collate([dataset[0], dataset[1]])


def _run_pass(model: Any, batch: dict) -> tuple[float, Tensor]:
    model.zero_grad()
    with _sample_first_candidates():
        losses = model(**model.data_preprocessor(deepcopy(batch), True), mode="loss")
    loss, _ = model.parse_losses(losses)
    loss.backward()
    gradients = [p.grad.flatten() for p in model.parameters() if p.requires_grad]
    return loss.item(), torch.cat(gradients)


@contextmanager
def _sample_first_candidates() -> Iterator[None]:
    """Make both samplers take the first candidates in place of random ones."""

    def make_descending_keys(shape: torch.Size, device: torch.device) -> Tensor:
        return torch.linspace(0.9, 0, shape[1], device=device).expand(shape)

    with (
        patch.object(RandomSampler, "random_choice", lambda _, gallery, count: gallery[:count]),
        patch.object(torch, "rand", make_descending_keys),
    ):
        yield
