"""Strict loading of weights: a missing or mismatched parameter is an error, not a warning."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from mmengine.logging import print_log
from mmengine.model import update_init_info
from mmengine.runner import CheckpointLoader
from safetensors.torch import load_file
from torch import Tensor, nn

from ..errors import InputError
from ..registry import WEIGHT_INITIALIZERS
from ..utils.messages import get_first_line
from .checkpoints import get_state_dict, is_http_url, needs_storage_backend, read_checkpoint

_HUB_ID_PATTERN = re.compile(r"[\w-][\w.-]*/[\w.-]+")
_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")
# The weights of another architecture match a few layers by chance: ResNet-18's fill 17% of
# ResNet-50's. A backbone's weights fill about half of a detector's.
_MIN_LOADED_RATIO = 0.25


@WEIGHT_INITIALIZERS.register_module()
class Pretrained:
    """An `init_cfg` that loads every parameter of a module, or raises `InputError`.

    It takes precedence over the `init_cfg` of every submodule. Only the offset layers of deformable
    convolutions may be absent from the checkpoint. They then start at zero.

    Args:
        checkpoint: A model on Hugging Face, such as 'timm/resnet50.tv_in1k', a `.safetensors`
            or PyTorch file, or a URL that mmengine supports, such as 'torchvision://resnet50'.
        prefix: The module's key prefix in a larger checkpoint, such as 'backbone'.
    """

    def __init__(self, checkpoint: str, prefix: str | None = None) -> None:
        self.checkpoint = checkpoint
        self.prefix = f"{prefix.rstrip('.')}." if prefix else ""

    def __call__(self, module: nn.Module) -> None:
        """Load the weights into `module`."""
        print_log(f"Loading pretrained weights from {self.checkpoint}", "current")
        state_dict = {
            key.removeprefix(self.prefix): value for key, value in self._read_state_dict().items()
        }
        fix = "Set init_cfg.checkpoint to weights of the same architecture."
        offsets = {key: value for key, value in module.named_parameters() if "conv_offset." in key}
        _check_shapes(module, offsets | state_dict, self.checkpoint, fix)
        module.load_state_dict(state_dict, strict=False)  # ignores the ImageNet classifier
        for child in module.children():  # mmengine would initialize them after this call
            child.is_init = True  # type: ignore[assignment]
        if hasattr(module, "_params_init_info"):
            update_init_info(module, f"Loaded from {self.checkpoint}")

    def _read_state_dict(self) -> dict[str, Tensor]:
        try:
            if is_http_url(self.checkpoint):
                checkpoint = read_checkpoint(self.checkpoint)
            elif needs_storage_backend(self.checkpoint):
                checkpoint = CheckpointLoader.load_checkpoint(self.checkpoint, "cpu")
            elif (path := self._resolve_path()).suffix == ".safetensors":
                checkpoint = load_file(path)
            else:
                checkpoint = read_checkpoint(str(path.resolve(strict=True)))
        except Exception as error:  # every library raises different exception types
            raise InputError(
                f"Could not load the weights {self.checkpoint!r} ({get_first_line(error)}). Set "
                "model.backbone.init_cfg.checkpoint to a model on Hugging Face or to a file."
            ) from error
        return get_state_dict(checkpoint)

    def _resolve_path(self) -> Path:
        """Return the local file, after downloading it if `checkpoint` is a Hugging Face ID."""
        path = Path(self.checkpoint).expanduser()
        is_local = path.is_file() or path.suffix in _FILE_SUFFIXES
        if is_local or not _HUB_ID_PATTERN.fullmatch(str(path)):
            return path
        return Path(hf_hub_download(self.checkpoint, "model.safetensors"))


def check_checkpoint_fits(model: nn.Module, checkpoint: dict, source: str) -> dict[str, Tensor]:
    """Check that a checkpoint matches a detector.

    Args:
        model: The detector. It is not modified.
        checkpoint: The result of `read_checkpoint`.
        source: The checkpoint's path or URL, for the error message.

    Returns:
        The checkpoint's state dict.

    Raises:
        InputError: If a parameter or running statistic of `model` is missing or has another
            shape, or if the checkpoint's backbone has extra layers.
    """
    state_dict = get_state_dict(checkpoint)
    fix = "Pass the config that it was trained with."
    _check_shapes(model, state_dict, source, fix)
    # A deeper backbone passes that check: ResNet-101 has every weight of ResNet-50.
    model_keys = model.state_dict().keys()
    for key in state_dict:
        if key.startswith("backbone.") and key.endswith(".weight") and key not in model_keys:
            raise InputError(
                f"{source} does not fit this {type(model).__name__}, which has no {key}. {fix}"
            )
    return state_dict


def check_weights_loaded(module: nn.Module, checkpoint: Mapping, source: str) -> None:
    """Check that a non-strict load has copied a checkpoint's weights into a module.

    Values are compared, because backbones such as Swin rename the keys as they load.

    Args:
        module: The module, after loading.
        checkpoint: Tensors in nested dicts.
        source: The checkpoint's path or URL, for the error message.

    Raises:
        InputError: If under a quarter of the module's weight matrices equal one in `checkpoint`.
    """
    tensors_by_shape: dict[torch.Size, list[Tensor]] = {}
    for tensor in _iter_tensors(checkpoint):
        tensors_by_shape.setdefault(tensor.shape, []).append(tensor)
    weights = [parameter.detach().cpu() for parameter in module.parameters() if parameter.ndim > 1]
    loaded_count = sum(
        any(weight.equal(tensor.to(weight)) for tensor in tensors_by_shape.get(weight.shape, ()))
        for weight in weights
    )
    if loaded_count < _MIN_LOADED_RATIO * len(weights):
        raise InputError(
            f"{source} matches {loaded_count} of the {len(weights)} weight matrices of this "
            f"{type(module).__name__}, which would train from random weights. Use weights of the "
            "same architecture, or select them with an init_cfg's prefix, such as 'backbone'."
        )


def _iter_tensors(checkpoint: Mapping) -> Iterator[Tensor]:
    for key, value in checkpoint.items():
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, Mapping) and key != "optimizer":
            yield from _iter_tensors(value)


def _check_shapes(module: nn.Module, state_dict: dict[str, Tensor], source: str, fix: str) -> None:
    running_stats = ((key, buffer) for key, buffer in module.named_buffers() if ".running_" in key)
    for key, tensor in (*module.named_parameters(), *running_stats):
        if getattr(state_dict.get(key), "shape", None) != tensor.shape:
            raise InputError(
                f"{source} does not fit this {type(module).__name__}: "
                f"it has no {key} of shape {tuple(tensor.shape)}. {fix}"
            )
