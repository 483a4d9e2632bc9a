"""Trains a detector, with the options of MMRotate's `tools/train.py`."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.runner import Runner

from ..engine.builder import build_runner
from ..engine.checkpoints import find_last_checkpoint
from ..engine.training_checks import check_training
from ..engine.work_directory import reserve_work_directory
from ..errors import InputError
from ..models.devices import has_bfloat16
from ..utils.config import translate_config_errors
from ..utils.log import log_warning
from .arguments import resolve_config


@translate_config_errors()
def train(
    config: str | Path | Config,
    *,
    work_dir: str | Path | None = None,
    options: Mapping[str, Any] | None = None,
    amp: bool = False,
    auto_scale_lr: bool = False,
    resume: bool = False,
    overwrite: bool = False,
) -> Runner:
    """Train a detector, as `mmsiou train` does.

    Args:
        config: A config file, the name of a built-in config, or a `Config`, which is not modified.
        work_dir: For logs and checkpoints. By default the config's, or else `work_dirs/CONFIG`.
        options: Config overrides by dotted key, as in `--cfg-options`.
        amp: Use mixed precision even where it is not the default.
        auto_scale_lr: Scale the learning rate by the total batch size over the config's
            `auto_scale_lr.base_batch_size`.
        resume: Continue from the last checkpoint in `work_dir`. If there is none, resume from
            `options["load_from"]`, or else start a new run. Changes to the optimizer's settings
            and to the schedule apply from the checkpoint's step on.
        overwrite: Delete the checkpoints of an earlier run in `work_dir`.

    Returns:
        The runner, whose `model` is the trained detector.

    Raises:
        InputError: If another run is using `work_dir`, or if it contains checkpoints and neither
            `resume` nor `overwrite` is set.
    """
    cfg = resolve_config(config, options, work_dir)
    if overwrite and (resume or cfg.get("resume")):
        raise InputError("--resume continues a run, and --overwrite deletes it. Pass only one.")
    if auto_scale_lr:
        _enable_auto_scale_lr(cfg)
    if resume:
        _enable_resume(cfg, "load_from" in (options or {}))
    with reserve_work_directory(cfg, overwrite) as cleanup_hook:
        runner = build_runner(cfg)
        if amp:
            _enable_amp(runner)
        check_training(runner)
        runner.register_hook(cleanup_hook)
        runner.train()
    return runner


def _enable_resume(cfg: Config, is_load_from_overridden: bool) -> None:
    # mmengine would resume from a config's `load_from`, which holds the initial weights of a
    # fine-tuning run. Only as an override does it name a checkpoint to resume, as in MMRotate.
    if find_last_checkpoint(cfg.work_dir) or not cfg.get("load_from"):
        cfg.resume, cfg.load_from = True, None
    elif is_load_from_overridden:
        cfg.resume = True


def _enable_amp(runner: Runner) -> None:
    """Select bfloat16 if the detector and the device support it, or else upstream's float16."""
    cfg, device = runner.cfg, torch.device(get_device())
    wrapper_type = cfg.optim_wrapper.get("type", "OptimWrapper")
    if wrapper_type not in ("OptimWrapper", "mmsiou.OptimWrapper", "AmpOptimWrapper"):
        raise InputError(
            f"--amp cannot replace optim_wrapper.type={wrapper_type!r}. Leave out --amp."
        )
    model = getattr(runner.model, "module", runner.model)
    if getattr(model, "is_fast", False) and has_bfloat16(device):
        model.precision = cfg.model.precision = "bfloat16"
    elif device.type == "cpu" and has_bfloat16(device):
        raise InputError(
            "--amp on a CPU needs an mmsiou detector with mmsiou's heads and without mmcv's ops. "
            "Leave out --amp."
        )
    elif device.type == "cpu":
        log_warning("This CPU has no bfloat16 instructions, so --amp trains in float32.")
    elif wrapper_type != "AmpOptimWrapper":
        cfg.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
        runner.optim_wrapper = deepcopy(cfg.optim_wrapper)  # built when training starts


def _enable_auto_scale_lr(cfg: Config) -> None:
    if "base_batch_size" not in (cfg.get("auto_scale_lr") or {}):
        raise InputError(
            "--auto-scale-lr needs the batch size that the learning rate was tuned for. "
            "Add auto_scale_lr = dict(base_batch_size=N) to the config."
        )
    cfg.auto_scale_lr.enable = True
