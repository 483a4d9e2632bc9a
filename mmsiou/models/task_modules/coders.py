"""Runs upstream box coders without host synchronization."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any

import torch

from ..devices import get_constant

# The coders call `new_tensor(means)`, which warns if `means` is a tensor.
_COPY_WARNING_FILTER = "ignore", re.compile("To copy construct from a tensor"), UserWarning, None, 0


@contextmanager
def use_device_constants(coder: Any, device: torch.device) -> Iterator[Any]:
    """Yield a copy of `coder` whose `means` and `stds` are tensors on `device`.

    Upstream coders store them as tuples, which every call copies to a GPU with a blocking transfer.
    """
    coder = copy(coder)
    for name in ("means", "stds"):
        if isinstance(values := getattr(coder, name, None), Sequence):
            setattr(coder, name, get_constant(tuple(values), device))
    # `catch_warnings` is not thread-safe, and resets the record of warnings already shown, so
    # every other warning of the process would repeat on each step.
    filters: Any = warnings.filters
    filters.insert(0, _COPY_WARNING_FILTER)
    try:
        yield coder
    finally:
        with suppress(ValueError):  # another thread may have reset the filters
            filters.remove(_COPY_WARNING_FILTER)
