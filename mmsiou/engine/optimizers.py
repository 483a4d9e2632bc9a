"""An optimizer wrapper with a fused step and no GPU synchronization."""

from typing import Any

import mmengine.optim
import torch
from torch import Tensor

from ..registry import OPTIM_WRAPPERS
from .async_reader import AsyncScalarReader

_FUSABLE_OPTIMIZERS = torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW
_MOMENTUM_KEY = "momentum_buffer"


@OPTIM_WRAPPERS.register_module()
class OptimWrapper(mmengine.optim.OptimWrapper):
    """mmengine's `OptimWrapper`, with the same arguments and interchangeable checkpoints.

    SGD, Adam and AdamW use their fused implementation, unless the optimizer's config sets `fused`
    or `foreach`. On a GPU, the gradient norm is logged one step late.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._reader = AsyncScalarReader()
        defaults = self.optimizer.defaults
        is_unspecified = defaults.get("fused", False) is None and defaults.get("foreach") is None
        self._is_fused = is_unspecified and type(self.optimizer) in _FUSABLE_OPTIMIZERS
        if any(group.get("dampening") for group in self.optimizer.param_groups):
            self._is_fused = False  # `step` relies on a first momentum update without dampening
        self._set_fused(self.optimizer.param_groups, True)

    def step(self, **kwargs: Any) -> None:
        """Update the parameters, including any that receive their first gradient in this step."""
        if isinstance(self.optimizer, torch.optim.SGD):
            self._create_momentum_buffers()
        super().step(**kwargs)

    def state_dict(self) -> dict:
        """Return the optimizer's state, without the `fused` flag that this wrapper set."""
        state = super().state_dict()
        # The model that resumes from this state may have another memory format.
        self._set_fused(state["param_groups"], None)
        return state

    def load_state_dict(self, state_dict: dict) -> None:
        """Load the optimizer's state, and convert it to the parameters' memory format."""
        self._set_fused(state_dict["param_groups"], True)
        super().load_state_dict(state_dict)
        # A fused step pairs elements by memory offset, and ignores strides.
        for parameter, state in self.optimizer.state.items():
            for name, value in state.items():
                if isinstance(value, Tensor) and value.shape == parameter.shape and value.ndim > 1:
                    state[name] = torch.empty_like(parameter).copy_(value)

    def _create_momentum_buffers(self) -> None:
        """Create the missing buffers. Fused SGD does so only if a group has none at all."""
        state = self.optimizer.state
        for group in self.optimizer.param_groups:
            if group.get("fused") and group["momentum"] and not group["dampening"]:
                for parameter in group["params"]:
                    if parameter.grad is not None and state[parameter].get(_MOMENTUM_KEY) is None:
                        state[parameter][_MOMENTUM_KEY] = torch.zeros_like(parameter)

    def _set_fused(self, param_groups: list[dict], fused: bool | None) -> None:
        if self._is_fused:
            for group in param_groups:
                group["fused"] = fused

    def _clip_grad(self) -> None:
        parameters = [
            parameter
            for group in self.optimizer.param_groups
            for parameter in group["params"]
            if parameter.grad is not None
        ]
        grad_norm = self.clip_func(parameters, **self.clip_grad_kwargs) if parameters else None
        if grad_norm is not None:
            for scalars, _ in self._reader.read({f"train/{self.grad_name}": grad_norm}):
                self.message_hub.update_scalars(scalars)
