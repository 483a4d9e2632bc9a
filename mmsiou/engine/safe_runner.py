"""A runner that saves checkpoints atomically, and loads them without running their code."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from inspect import isroutine
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import urlparse

import mmengine.runner
import numpy as np
import torch
from mmengine.dist import master_only
from mmengine.hooks import CheckpointHook
from mmengine.model import is_model_wrapper
from mmengine.runner import BaseLoop, load_state_dict, save_checkpoint

from ..errors import InputError
from ..utils.atomic import remove_temporary_files, replace_atomically
from ..utils.log import log_warning
from .checkpoints import (
    find_last_checkpoint,
    get_state_dict,
    is_http_url,
    needs_storage_backend,
    read_checkpoint,
)
from .resuming import reconcile_checkpoint
from .weights import check_weights_loaded

# `save_best` infers from these substrings of a metric's name whether higher or lower is better.
_SAVE_BEST_KEYS = dict(
    greater_keys=[*CheckpointHook._default_greater_keys, "/AP"],
    less_keys=[*CheckpointHook._default_less_keys, "/MR"],
)


class SafeRunner(mmengine.runner.Runner):
    """mmengine's runner with safe checkpoints. It is the default if a config has no `runner_type`.

    Checkpoints are saved atomically and contain only tensors and plain data, so
    `torch.load(weights_only=True)` reads them. Checkpoints and pretrained weights from a file or
    an HTTP URL are loaded without running their code. Other storage backends are left to mmengine.
    A resumed run follows its config's optimizer settings and schedule.
    """

    _load_from: str | None
    _resume: bool
    _has_loaded: bool

    def register_hook(self, hook: Any, priority: Any = None) -> None:
        """Register a hook as mmengine does, with `save_best` rules for AP and miss rate."""
        if isinstance(hook, dict) and hook.get("save_best"):
            hook = _SAVE_BEST_KEYS | dict(hook)
        super().register_hook(hook, priority)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        """Call mmengine's hooks, then adapt the checkpoint that is being saved or resumed."""
        super().call_hook(fn_name, **kwargs)
        if fn_name == "before_save_checkpoint":  # every hook has now added its entries
            _remove_log_history(checkpoint := kwargs["checkpoint"])
            for key in checkpoint.keys() - {"state_dict"}:
                checkpoint[key] = _convert_to_plain_data(checkpoint[key])
        elif fn_name == "after_load_checkpoint" and self._resume and self._is_starting_training():
            reconcile_checkpoint(self, kwargs["checkpoint"])
        elif fn_name == "before_train":
            self.dump_config(overwrite=True)

    def dump_config(self, overwrite: bool = False) -> None:
        """Save the config in the work directory, but never over the file that it was read from.

        Args:
            overwrite: Whether to replace an earlier run's config. Only training does, once it
                has passed its checks, so the file describes the directory's checkpoints.
        """
        source = Path(self.cfg.filename or "")
        path = Path(self.work_dir, source.name)
        if not path.is_file() or (overwrite and path.resolve() != source.resolve()):
            super().dump_config()

    def _is_starting_training(self) -> bool:
        return isinstance(self._train_loop, BaseLoop) and not self._has_loaded

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        """Run mmengine's `save_checkpoint`, atomically if `out_dir` is a local directory."""
        if "://" in str(out_dir):
            return super().save_checkpoint(out_dir, filename, *args, **kwargs)
        remove_temporary_files(Path(out_dir), "*.pth")
        with replace_atomically(Path(out_dir, filename)) as temporary_path:
            return super().save_checkpoint(
                str(temporary_path.parent), temporary_path.name, *args, **kwargs
            )

    def _init_model_weights(self) -> None:
        """Initialize from tensor-only copies, since many backbones unpickle the file themselves."""
        loads = []
        with ExitStack() as cleanup:
            for module, init_cfg, is_outermost in list(_find_upstream_init_cfgs(self.model)):
                copy_path = cleanup.enter_context(NamedTemporaryFile(suffix=".pth")).name
                source = _resolve_cached_download(str(init_cfg["checkpoint"]))
                tensors = _extract_tensors(read_checkpoint(source))
                _check_prefix(tensors, init_cfg.get("prefix"), source)
                save_checkpoint(tensors, copy_path)
                self.logger.info(f"Copied the tensors of {source} to {copy_path}")
                cleanup.callback(init_cfg.update, checkpoint=init_cfg["checkpoint"])
                init_cfg["checkpoint"] = copy_path
                if is_outermost:
                    loads.append((module, tensors, source))
            super()._init_model_weights()
        for module, tensors, source in loads:
            check_weights_loaded(module, tensors, source)

    def load_or_resume(self) -> None:
        """Run mmengine's `load_or_resume`, locating the checkpoint with `find_last_checkpoint`."""
        if self._resume and self._load_from is None:
            self._load_from = find_last_checkpoint(self.work_dir)
            self._resume = self._load_from is not None
            if not self._resume:
                log_warning(f"{self.work_dir} has no checkpoint to resume. Starting a new run.")
        super().load_or_resume()

    def load_checkpoint(
        self, filename: str, map_location: Any = "cpu", strict: bool = False
    ) -> dict:
        """Load and return a checkpoint as mmengine does, but through `read_checkpoint`."""
        if needs_storage_backend(filename):
            return super().load_checkpoint(filename, map_location, strict)
        checkpoint = read_checkpoint(filename, map_location)
        _remove_log_history(checkpoint)
        checkpoint.get("meta", {}).pop("config", None)  # `resume` would evaluate it as Python
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        model = self.model.module if is_model_wrapper(self.model) else self.model
        load_state_dict(model, get_state_dict(checkpoint), strict, self.logger)
        if self._is_starting_training() and not self._resume:
            check_weights_loaded(model, checkpoint, filename)
        self._has_loaded = True
        self.logger.info(f"Load checkpoint from {filename}")
        return checkpoint


def _convert_to_plain_data(value: Any) -> Any:
    """Recursively convert NumPy values, mappings, sequences and paths to builtin types.

    A function in a mapping is dropped. OneCycleLR's state has one, which its constructor sets.
    """
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping) and not isinstance(value, Counter):
        return {
            key: _convert_to_plain_data(child)
            for key, child in value.items()
            if not isroutine(child)
        }
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_convert_to_plain_data, value))
    return str(value) if isinstance(value, Path) else value


def _remove_log_history(checkpoint: dict) -> None:
    """Remove the `HistoryBuffer` objects. The log files contain the same values."""
    if isinstance(message_hub := checkpoint.get("message_hub"), dict):
        runtime_info = message_hub.get("runtime_info", {})
        message_hub.update(log_scalars={}, resumed_keys=dict.fromkeys(runtime_info, True))


def _extract_tensors(checkpoint: Mapping) -> dict:
    """Return the nested dicts of `checkpoint` with only their tensors."""
    return {
        str(key): _extract_tensors(value) if isinstance(value, Mapping) else torch.detach(value)
        for key, value in checkpoint.items()
        if isinstance(value, Mapping | torch.Tensor)
    }


def _find_upstream_init_cfgs(
    module: torch.nn.Module, is_outermost: bool = True
) -> Iterator[tuple[torch.nn.Module, dict, bool]]:
    """Yield every `init_cfg` whose checkpoint upstream code would unpickle without restriction.

    Yields:
        The module, its `init_cfg`, and whether no ancestor loads a checkpoint over its weights.
    """
    init_cfgs = getattr(module, "init_cfg", None) or []
    init_cfgs = init_cfgs if isinstance(init_cfgs, list) else [init_cfgs]
    init_cfgs = [init_cfg for init_cfg in init_cfgs if init_cfg.get("checkpoint")]
    for init_cfg in init_cfgs:
        is_upstream = "mmsiou." not in str(init_cfg.get("type"))
        if is_upstream and not needs_storage_backend(str(init_cfg["checkpoint"])):
            yield module, init_cfg, is_outermost
    for child in module.children():
        yield from _find_upstream_init_cfgs(child, is_outermost and not init_cfgs)


def _check_prefix(checkpoint: dict, prefix: str | None, source: str) -> None:
    keys = checkpoint.get("state_dict", checkpoint)
    if prefix and not any(key.startswith(f"{prefix.rstrip('.')}.") for key in keys):
        raise InputError(
            f"{source} has no weights under init_cfg.prefix={prefix!r}. Correct or remove it."
        )


def _resolve_cached_download(source: str) -> str:
    """Return mmengine's cached copy of a URL, which offline machines rely on, or else `source`."""
    cache_path = Path(torch.hub.get_dir(), "checkpoints", Path(urlparse(source).path).name)
    return str(cache_path) if is_http_url(source) and cache_path.is_file() else source
