"""Reconciles a checkpoint with the config of the run that resumes from it."""

import warnings
from inspect import isroutine
from pathlib import Path

from mmengine.optim import OptimWrapperDict
from mmengine.runner import EpochBasedTrainLoop, Runner

from ..errors import InputError
from .checkpoints import get_checkpoint_classes
from .weights import check_checkpoint_fits
from .work_directory import get_checkpoint_directory

_NEW_RUN_FIX = "start a new run in another --work-dir with --cfg-options load_from=CHECKPOINT."
# Entries of a scheduler's state that record its progress. The last three are ReduceOnPlateau's.
_PROGRESS_KEYS = {
    "last_step", "_global_step", "_last_value", "best", "num_bad_epochs", "cooldown_counter",
}  # fmt: skip
_NON_HYPERPARAMETER_KEYS = {"params", "fused", "foreach"}


def reconcile_checkpoint(runner: Runner, checkpoint: dict) -> None:
    """Modify `checkpoint` so that `runner.resume` keeps the config's optimizer and schedule.

    mmengine restores both from the checkpoint, and so ignores any change to them. If they differ,
    the config's schedule is advanced to the checkpoint's step instead. The optimizer's
    per-parameter state, such as momentum, is still restored.

    Args:
        runner: A runner whose training loop, optimizer and schedulers are built but unused.
        checkpoint: The loaded checkpoint.

    Raises:
        InputError: If the checkpoint has no training state, or a change cannot be applied.
    """
    _check_same_task(runner, checkpoint)
    _relocate_best_checkpoints(runner, checkpoint)
    if isinstance(runner.optim_wrapper, OptimWrapperDict):
        return
    schedulers = runner.param_schedulers or []
    for scheduler, state in zip(schedulers, checkpoint.get("param_schedulers", []), strict=False):
        # OneCycleLR's state has a function, which loads as a placeholder.
        state.update({key: value for key, value in vars(scheduler).items() if isroutine(value)})
    changes = _list_optimizer_changes(runner, checkpoint) + _list_schedule_changes(
        schedulers, checkpoint.get("param_schedulers", [])
    )
    if not changes:
        return
    summary = ", ".join(dict.fromkeys(changes))
    if any(getattr(scheduler, "need_val_args", False) for scheduler in schedulers):
        raise InputError(
            f"--resume cannot apply the change of {summary}, because param_scheduler depends on "
            f"past validation metrics. Restore the earlier settings, or {_NEW_RUN_FIX}"
        )
    runner.logger.info(f"Resuming with the config's {summary}, in place of the checkpoint's.")
    _advance_schedulers(runner, checkpoint["meta"])
    checkpoint.pop("param_schedulers", None)
    if "optimizer" in checkpoint:
        state = runner.optim_wrapper.state_dict()
        for key in state.keys() & {"param_groups", "base_param_settings"}:
            checkpoint["optimizer"][key] = state[key]


def _check_same_task(runner: Runner, checkpoint: dict) -> None:
    meta = checkpoint.get("meta", {})
    if "message_hub" not in checkpoint or not {"epoch", "iter"} <= meta.keys():
        raise InputError(f"The checkpoint has no training state. Omit --resume, and {_NEW_RUN_FIX}")
    saved_classes = get_checkpoint_classes(checkpoint)
    classes = getattr(runner.train_dataloader.dataset, "metainfo", {}).get("classes")
    if saved_classes and isinstance(classes, list | tuple) and tuple(classes) != saved_classes:
        raise InputError(
            f"--resume cannot change the classes from {saved_classes} to {tuple(classes)}. "
            f"Restore them, or {_NEW_RUN_FIX}"
        )
    model = getattr(runner.model, "module", runner.model)
    check_checkpoint_fits(model, checkpoint, "The checkpoint to resume")
    unit = "epoch" if isinstance(runner.train_loop, EpochBasedTrainLoop) else "iter"
    if (limit := getattr(runner, f"max_{unit}s")) < meta[unit]:
        raise InputError(
            f"The checkpoint to resume is at {unit} {meta[unit]}, beyond train_cfg.max_{unit}s="
            f"{limit}. Set it to {meta[unit]} or more."
        )


def _relocate_best_checkpoints(runner: Runner, checkpoint: dict) -> None:
    """Keep `CheckpointHook` from deleting the best checkpoint of another work directory."""
    runtime_info = checkpoint["message_hub"].get("runtime_info", {})
    for key, path in runtime_info.items():
        if key.startswith("best_ckpt") and "://" not in path and "work_dir" in runner.cfg:
            runtime_info[key] = str(get_checkpoint_directory(runner.cfg) / Path(path).name)


def _list_optimizer_changes(runner: Runner, checkpoint: dict) -> list[str]:
    if "optimizer" not in checkpoint:
        return ["optimizer"]
    optimizer, saved_groups = (
        runner.optim_wrapper.optimizer,
        checkpoint["optimizer"]["param_groups"],
    )
    sizes, saved_sizes = (
        [len(group["params"]) for group in groups]
        for groups in (optimizer.param_groups, saved_groups)
    )
    # Numeric hyperparameters identify the optimizer's type. Its flags vary with torch's version.
    required_keys = {
        key for key, value in optimizer.defaults.items() if not isinstance(value, bool | None)
    }
    if sizes != saved_sizes or required_keys - saved_groups[0].keys():
        key = "optimizer.type" if sizes == saved_sizes else "paramwise_cfg or the frozen layers"
        raise InputError(
            f"--resume cannot change optim_wrapper.{key}, because the optimizer's state would "
            f"not fit. Restore the earlier setting, or {_NEW_RUN_FIX}"
        )
    return [
        f"optimizer.{key.removeprefix('initial_')}"
        for group, saved_group in zip(optimizer.param_groups, saved_groups, strict=True)
        for key in sorted(group.keys() & saved_group.keys() - _NON_HYPERPARAMETER_KEYS)
        if f"initial_{key}" not in group and group[key] != saved_group[key]
    ]


def _list_schedule_changes(schedulers: list, saved_states: list[dict]) -> list[str]:
    if len(schedulers) != len(saved_states):
        return ["param_scheduler"]
    return [
        f"param_scheduler.{index}.{key}"
        for index, (scheduler, saved_state) in enumerate(zip(schedulers, saved_states, strict=True))
        for key, value in scheduler.state_dict().items()
        if key not in _PROGRESS_KEYS and repr(value) != repr(saved_state.get(key))
    ]


def _advance_schedulers(runner: Runner, meta: dict) -> None:
    """Step the schedulers as `ParamSchedulerHook` would have, up to the checkpoint's position."""
    epoch_length = None
    if isinstance(runner.train_loop, EpochBasedTrainLoop):
        epoch_length = len(runner.train_dataloader)  # depends on the total batch size
        meta["iter"] = meta["epoch"] * epoch_length
    schedulers = sorted(runner.param_schedulers or [], key=lambda scheduler: scheduler.by_epoch)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Detected call of `scheduler\.step")
        for step in range(1, meta["iter"] + 1):
            for scheduler in schedulers:
                if not scheduler.by_epoch or (epoch_length and step % epoch_length == 0):
                    scheduler.step()
