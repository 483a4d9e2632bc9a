"""Builds the runner of a config, and validates its model before any work starts."""

from mmengine import Config
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from ..models.checks import check_box_losses, check_post_processors
from ..utils.config import translate_config_errors
from ..utils.stack import import_stack
from .checkpoints import (
    get_checkpoint_classes,
    needs_storage_backend,
    read_checkpoint,
    resolve_checkpoint,
)
from .classes import apply_classes
from .hooks.checkpoint_check import CheckpointCheckHook
from .hooks.training_record import TrainingRecordHook
from .required_ops import check_required_ops
from .safe_runner import SafeRunner


@translate_config_errors()
def build_runner(cfg: Config, training: bool = True) -> Runner:
    """Build a runner, and check its model's post-processors, box losses and required ops.

    Args:
        cfg: The config.
        training: False for a test run, which needs no ops for assigners or losses.

    Returns:
        An instance of `cfg.runner_type`, or a `SafeRunner` if that key is absent.

    Raises:
        InputError: If the config is invalid or needs an op that is not compiled.
    """
    import_stack()
    runner = RUNNERS.build(cfg) if "runner_type" in cfg else SafeRunner.from_cfg(cfg)
    check_post_processors(runner.model)
    check_box_losses(runner.model)
    evaluator = cfg.get("val_evaluator" if training else "test_evaluator")
    check_required_ops(runner.model, training=training, evaluator=evaluator)
    if training:
        runner.register_hook(TrainingRecordHook())
    return runner


def build_test_runner(cfg: Config, checkpoint: str, allow_training_scenes: bool = False) -> Runner:
    """Build a runner that tests a checkpoint.

    Args:
        cfg: The config. It is modified in place: `load_from`, `resume` and, with
            `data_classes`, the classes are set from the checkpoint.
        checkpoint: A path or a URL.
        allow_training_scenes: Whether the test split may contain training scenes.

    Returns:
        A runner whose `test` raises `InputError` if the checkpoint does not match the model,
        the config or the test split.
    """
    if "://" not in checkpoint:
        resolve_checkpoint(checkpoint)  # report a missing file before the model is built
    if cfg.get("data_classes") and not needs_storage_backend(checkpoint):
        apply_classes(cfg, get_checkpoint_classes(read_checkpoint(checkpoint)))
    cfg.load_from, cfg.resume = checkpoint, False
    runner = build_runner(cfg, training=False)
    runner.register_hook(CheckpointCheckHook(checkpoint, allow_training_scenes))
    return runner
