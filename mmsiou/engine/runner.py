"""`mmsiou.Runner`, the runner of the builtin configs."""

import os
from copy import deepcopy
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import is_distributed
from mmengine.runner import BaseLoop

from ..datasets.registered import is_dota_config
from ..errors import InputError
from ..registry import RUNNERS
from ..utils.config import LOOP_NAMES, get_data_root, iter_dataset_configs
from ..utils.environment import get_cpu_count
from .classes import apply_classes
from .safe_runner import SafeRunner
from .validation import build_validation_dataset


@RUNNERS.register_module()
class Runner(SafeRunner):
    """A `SafeRunner` with config-wide dataset settings and leak-free validation.

    It reads three top-level keys of the config:

    - `data_root` applies to every dataset that does not set one.
    - `data_classes` sets every dataset's classes and every head's `num_classes`.
    - `validate_on_training_scenes=True` keeps the training scenes in the validation set of a
      `mmsiou.DOTADataset`. By default they are excluded.

    A `mmsiou.DOTADataset` for validation or testing that sets neither `metainfo` nor `version`
    inherits both from the training set. `num_workers` is limited to the CPU cores per rank. In a
    distributed run, which may be on CPUs, the learning rate is scaled by the total batch size
    unless `auto_scale_lr.enable` is False.
    """

    _val_dataloader: Any
    _val_evaluator: Any

    @classmethod
    def from_cfg(cls, cfg: Config) -> "Runner":
        """Build a runner from a copy of `cfg`, with the defaults that the class describes."""
        cfg = deepcopy(cfg)
        apply_classes(cfg)
        _apply_dataset_defaults(cfg)
        for loop_name in LOOP_NAMES:
            if dataloader := cfg.get(f"{loop_name}_dataloader"):
                _adapt_dataloader_to_hardware(dataloader)
        has_launcher = cfg.get("launcher", "none") != "none"
        if has_launcher and "base_batch_size" in (cfg.get("auto_scale_lr") or {}):
            cfg.auto_scale_lr.setdefault("enable", True)
        return super().from_cfg(cfg)

    def setup_env(self, env_cfg: dict) -> None:
        """Extend mmengine's `setup_env` with distributed runs on CPUs, which use Gloo."""
        if self.launcher == "pytorch" and "RANK" not in os.environ:
            raise InputError(
                "--launcher pytorch needs torchrun. Start it with tools/dist_train.sh."
            )
        # mmengine would select a GPU, even for a run on CPUs.
        if self.distributed and get_device() == "cpu" and not is_distributed():
            if self.launcher != "pytorch":
                raise InputError(
                    f"--launcher {self.launcher} needs GPUs, and torch detects none. Use "
                    "--launcher pytorch on CPUs."
                )
            torch.distributed.init_process_group("gloo")
        super().setup_env(env_cfg)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: torch.nn.Module) -> Any:
        """Extend mmengine's `wrap_model` with `DistributedDataParallel` on CPUs."""
        if self.distributed and get_device() == "cpu" and model_wrapper_cfg is None:
            model_wrapper_cfg = dict(
                device_ids=None,
                broadcast_buffers=False,
                find_unused_parameters=self.cfg.get("find_unused_parameters", False),
            )
        return super().wrap_model(model_wrapper_cfg, model)

    def build_val_loop(self, loop: Any) -> BaseLoop | None:
        """Build the validation loop, without the training scenes if the run trains on DOTA.

        Returns:
            The loop, or None if no scene can be evaluated, which disables validation.
        """
        dataloader = self._val_dataloader
        is_training = isinstance(self._train_loop, BaseLoop)
        if is_training and isinstance(dataloader, dict) and is_dota_config(dataloader["dataset"]):
            may_overlap = self.cfg.get("validate_on_training_scenes", False)
            train_dataset = None if may_overlap else self.train_dataloader.dataset
            self._val_evaluator = evaluator = self.build_evaluator(self._val_evaluator)
            dataset = build_validation_dataset(dataloader["dataset"], train_dataset, evaluator)
            if dataset is None:
                return None
            self._val_dataloader = {**dataloader, "dataset": dataset}
        return super().build_val_loop(loop)


def _apply_dataset_defaults(cfg: Config) -> None:
    """Give the datasets the top-level `data_root`, and DOTA's the training set's classes."""
    train_settings: dict = {}
    for loop_name in LOOP_NAMES:
        for dataset in iter_dataset_configs(cfg, loop_name):
            if "data_root" in cfg:
                dataset["data_root"] = get_data_root(cfg, dataset)
            if is_dota_config(dataset):
                settings = {key: dataset[key] for key in ("metainfo", "version") if key in dataset}
                if loop_name == "train":
                    train_settings = settings
                dataset.update(settings or train_settings)


def _adapt_dataloader_to_hardware(dataloader: dict) -> None:
    cores_per_rank = get_cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    dataloader["num_workers"] = min(dataloader.get("num_workers", 0), max(cores_per_rank, 1))
    dataloader.setdefault("pin_memory", get_device() == "cuda")
