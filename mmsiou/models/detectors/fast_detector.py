"""The base class of the detectors: mixed precision, channels-last and CUDA graphs."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from mmdet import models as upstream
from torch import Tensor, nn

from ...errors import InputError
from ...utils.validation import check_choice
from ..data_preprocessors.data_preprocessor import DetDataPreprocessor
from ..devices import has_bfloat16, has_slow_channels_last_gradients
from .graphs import GraphCache


class FastDetector(upstream.BaseDetector):
    """Accelerates the network, which consists of the backbone, the neck and the dense head.

    This requires mmsiou's heads, which keep the geometry in float32. With other heads, or with
    mmcv's ops in the network, the detector behaves as upstream, because those support neither
    bfloat16 nor channels-last tensors.

    Args:
        precision: 'float32', 'bfloat16', or 'auto' for bfloat16 on GPUs that support it natively.
        channels_last: Whether convolutions use the channels-last memory format.
        cuda_graphs: Whether training compiles the network, on GPUs that support bfloat16.

    Attributes:
        is_fast: Whether the components support the acceleration.
        graphs: The `GraphCache`, or None with `cuda_graphs=False`.
    """

    def __init__(
        self,
        *args: Any,
        precision: str = "auto",
        channels_last: bool = True,
        cuda_graphs: bool = True,
        **kwargs: Any,
    ) -> None:
        check_choice("precision", precision, ("auto", "bfloat16", "float32"))
        super().__init__(*args, **kwargs)
        modules = self.backbone, getattr(self, "neck", None), self.dense_head
        network = nn.ModuleList(module for module in modules if module is not None)
        has_mmcv_ops = any(
            type(module).__module__.startswith("mmcv.ops") for module in network.modules()
        )
        self.is_fast = self._has_supported_heads() and not has_mmcv_ops
        if precision == "bfloat16" and not self.is_fast:
            raise InputError(
                "precision='bfloat16' needs mmsiou's heads and a network without mmcv's ops, "
                "because other components would compute boxes in bfloat16. Use precision='auto'."
            )
        self.precision = precision if self.is_fast else "float32"
        self.channels_last = (
            channels_last
            and self.is_fast
            and not any(map(_is_narrow_strided_conv, network.modules()))
        )
        self.graphs = GraphCache() if cuda_graphs else None
        self.trains_channels_last = self.channels_last and not has_slow_channels_last_gradients()
        if self.trains_channels_last:
            if isinstance(self.data_preprocessor, DetDataPreprocessor):
                self.data_preprocessor.memory_format = torch.channels_last
            for parameter in network.parameters():
                if parameter.ndim == 4:
                    parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)

    @property
    def dense_head(self) -> Any:
        """The anchor head that ends the network, or None if the detector has none."""
        raise NotImplementedError

    def forward(self, inputs: Tensor, data_samples: Any = None, mode: str = "tensor") -> Any:
        """Run `BaseDetector.forward` in the configured precision and memory format."""
        if self.trains_channels_last if self.training else self.channels_last:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        use_bfloat16 = self.precision == "bfloat16" or (
            self.precision == "auto" and inputs.is_cuda and has_bfloat16(inputs.device)
        )
        with torch.autocast(inputs.device.type, torch.bfloat16) if use_bfloat16 else nullcontext():
            return super().forward(inputs, data_samples, mode)

    def parse_losses(self, losses: dict) -> tuple[Tensor, dict]:
        """Return the total loss and the values to log. See `BaseModel.parse_losses`."""
        # Upstream sums a list starting from 0, which costs a kernel launch even for one entry.
        unwrapped_losses = {
            name: loss[0] if isinstance(loss, list) and len(loss) == 1 else loss
            for name, loss in losses.items()
        }
        return super().parse_losses(unwrapped_losses)

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        """Refuse weights of another shape, except in fine-tuning: mmengine would only warn."""
        is_fine_tuning = self.is_init or self.init_cfg is not None
        for name, parameter in () if is_fine_tuning else self.named_parameters():
            shape = getattr(state_dict.get(prefix + name), "shape", parameter.shape)
            if shape != parameter.shape:
                raise InputError(
                    f"{name} has shape {tuple(parameter.shape)} in the model and {tuple(shape)} in "
                    "the checkpoint, so it would stay random. Pass the config that training saved "
                    "in its work directory, which has data_classes applied, or set num_classes."
                )
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _has_supported_heads(self) -> bool:
        raise NotImplementedError

    def _run_network(self, images: Tensor) -> tuple[Sequence[Tensor], tuple]:
        """Return `_run_network_eagerly(images)`, from a CUDA graph where one is available."""
        is_supported = images.is_cuda and has_bfloat16(images.device)
        if self.graphs and self.training and torch.is_grad_enabled() and is_supported:
            return self.graphs.run(type(self)._run_network_eagerly, self, images)
        return self._run_network_eagerly(images)

    def _run_network_eagerly(self, images: Tensor) -> tuple[Sequence[Tensor], tuple]:
        """Return the feature maps that an RoI head needs, if any, and the dense head's outputs."""
        features = self.extract_feat(images)
        return features if hasattr(self, "roi_head") else (), self.dense_head(features)


def _is_narrow_strided_conv(module: Any) -> bool:
    """Return whether `module` is a strided 1×1 convolution with fewer than 16 input channels.

    On a CPU, oneDNN crashes in the channels-last backward pass of such a convolution.
    """
    is_pointwise = isinstance(module, nn.Conv2d) and module.kernel_size == (1, 1)
    return is_pointwise and module.stride != (1, 1) and module.weight.shape[1] < 16
