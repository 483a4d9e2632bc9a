"""Hardware capabilities, autocast control and non-blocking host-to-device copies."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 natively. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def has_slow_channels_last_gradients() -> bool:
    """Return whether channels-last slows the backward pass more than it speeds up the forward pass.

    This is the case on a machine with no GPU whose CPU supports AVX2 but not AVX-512.
    """
    return torch.backends.cpu.get_cpu_capability() == "AVX2" and not torch.cuda.is_available()


def disable_autocast(tensor: Tensor) -> torch.autocast:
    """Return a context manager that disables autocast on the device type of `tensor`."""
    return torch.autocast(tensor.device.type, enabled=False)


def copy_to_device_async(values: Sequence, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Return `torch.tensor(values, dtype=dtype, device=device)` without host synchronization."""
    host_tensor = torch.tensor(values, dtype=dtype)
    if device.type != "cuda":
        return host_tensor
    return host_tensor.pin_memory().to(device, non_blocking=True)


@lru_cache(maxsize=256)
def get_constant(values: tuple, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return a cached tensor of `values`. All callers share it, so none may modify it."""
    with torch.inference_mode(False):  # a later training step may reuse the cached tensor
        return copy_to_device_async(values, device, dtype)
