"""Logs and checks the losses without synchronizing with the GPU."""

import math
from pathlib import Path
from typing import Any

import mmengine.hooks
import torch
from mmengine.runner import Runner

from ...errors import InputError
from ...ops.deferred import raise_deferred_errors
from ...registry import HOOKS
from ...utils.messages import format_truncated_list
from ..async_reader import AsyncScalarReader

_MAX_REPORTED_IMAGES = 16


@HOOKS.register_module()
class RuntimeInfoHook(mmengine.hooks.RuntimeInfoHook):
    """mmengine's `RuntimeInfoHook`, but it stops the run if the loss is not finite.

    On a GPU, losses are read one step late, except before a checkpoint may be saved.
    """

    def __init__(self) -> None:
        self._reader = AsyncScalarReader()

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: dict | None = None
    ) -> None:
        """Log the losses that are due, and raise `InputError` if their total is not finite."""
        if not outputs:
            return
        samples = data_batch.get("data_samples", ()) if isinstance(data_batch, dict) else ()
        context = runner.iter, [Path(sample.get("img_path", "?")).name for sample in samples]
        # Every step must be checked before a checkpoint that contains it is saved.
        flush = self._may_save_checkpoint(runner, batch_idx)
        raise_deferred_errors(wait=flush)
        scalars = {name: torch.as_tensor(value) for name, value in outputs.items()}
        for losses, (step_index, image_names) in self._reader.read(scalars, context, flush):
            if not math.isfinite(losses.get("loss", 0)):
                raise InputError(
                    f"The loss became {losses['loss']} at step {step_index + 1}, on "
                    f"{format_truncated_list(image_names, _MAX_REPORTED_IMAGES)}. Check their "
                    "labels, or lower the learning rate; --resume continues from the last "
                    "checkpoint."
                )
            super().after_train_iter(runner, batch_idx, data_batch, losses)

    def _may_save_checkpoint(self, runner: Runner, batch_idx: int) -> bool:
        return self.end_of_epoch(runner.train_dataloader, batch_idx) or any(
            self.is_last_train_iter(runner) or self.every_n_train_iters(runner, hook.interval)
            for hook in runner.hooks
            if isinstance(hook, mmengine.hooks.CheckpointHook) and not hook.by_epoch
        )
