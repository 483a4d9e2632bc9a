"""Counts what the host does in a step: tensor operations, and waits for a GPU.

It needs no GPU. On a CPU, our code takes its GPU path with the kernel launches counted and left
out. No shape in that path depends on a value, so the counts are those of a real step.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map
from triton.runtime.jit import KernelInterface

from mmsiou.ops import backends

_READS = "_local_scalar_dense", "nonzero", "masked_select", "_unique2", "unique_dim", "equal"


class _Operations(TorchDispatchMode):
    def __init__(self, counts: Counter) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = op.__name__.partition(".")[0]
        self.counts["operations"] += 1
        masks = args[1] if name in ("index", "index_put_") else ()
        self.counts["waits"] += name in _READS or any(
            tensor is not None and tensor.dtype == torch.bool for tensor in masks
        )
        return op(*args, **kwargs or {})


class _Copies(TorchFunctionMode):
    """Blocking copies of Python's values to and from a device, which the dispatcher cannot see."""

    def __init__(self, counts: Counter) -> None:
        super().__init__()
        self.counts = counts

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is Tensor.__getitem__:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            self.counts["waits"] += any(isinstance(tensor, list) for tensor in index)
        is_upload = op is Tensor.new_tensor and not isinstance(args[1], Tensor)
        is_upload |= op is torch.tensor and "device" in (kwargs or {})
        self.counts["waits"] += is_upload or op is Tensor.tolist
        return op(*args, **kwargs or {})


@contextmanager
def _mock_kernel_launches(counts: Counter) -> Iterator[None]:
    def make_launcher(*_: Any) -> Callable:
        return lambda *args, **kwargs: counts.update(operations=1)

    with (
        patch.object(backends, "get_default_name", return_value="triton"),
        patch.object(backends, "passes_self_test", return_value=True),
        patch.object(KernelInterface, "__getitem__", make_launcher),
    ):
        yield


def count_work(model: Any, batch: Callable[[], dict], skipped: str) -> tuple[int, int]:
    """Return the operations and synchronizations of a step, less those of the method `skipped`."""
    with torch.no_grad():
        outputs = getattr(model, skipped)(model.data_preprocessor(batch(), True)["inputs"])
    counts: Counter = Counter()
    for _ in range(2):  # the first step fills the caches
        leaves = tree_map(lambda tensor: tensor.detach().requires_grad_(), outputs)
        data = model.data_preprocessor(batch(), True)
        model.zero_grad()
        counts.clear()
        with (
            patch.object(model, skipped, return_value=leaves),
            warnings.catch_warnings(),
            _mock_kernel_launches(counts),
            _Copies(counts),
            _Operations(counts),
        ):
            warnings.simplefilter("ignore")  # the modes hide which module a warning is from
            model.parse_losses(model(**data, mode="loss"))[0].backward()
    return counts["operations"], counts["waits"]
