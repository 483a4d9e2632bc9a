"""Compiles a network into CUDA graphs, and falls back to eager execution on any failure."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from mmengine.logging import print_log
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from ...utils.log import log_warning
from ...utils.messages import get_first_line

WARMUP_ITERATIONS = 30  # batches of one shape before it is compiled, which spares short runs
MAX_SHAPES = 8  # PyTorch's own limit on recompilations
# Fused kernels round bfloat16 differently. A replay that reads wrong memory has an error near 1.
MAX_RELATIVE_ERRORS = {"outputs": 0.1, "gradients": 0.3}

type Network = Callable[[Any, Tensor], Any]


class GraphCache:
    """Runs a network in training, compiled for the batch shapes that recur.

    Attributes:
        shapes: The batch shapes whose graphs have been compiled and verified.
        failure: Why compiling or verifying failed, after which all batches run eagerly, or None.
    """

    def __init__(self) -> None:
        self.shapes: set[torch.Size] = set()
        self.failure: str | None = None
        self._batch_counts: Counter[torch.Size] = Counter()

    def run(self, network: Network, model: nn.Module, images: Tensor) -> Any:
        """Return `network(model, images)`, a nested structure of tensors, for (B, C, H, W)."""
        # Gradients that are being accumulated may lie in a graph's memory, which a replay reuses.
        is_accumulating = next(p for p in model.parameters() if p.requires_grad).grad is not None
        if not (self.failure or is_accumulating):
            try:
                if images.shape in self.shapes or self._compile_if_common(network, model, images):
                    return _run_compiled(network, model, images)
            except Exception as error:  # the compiler and the driver raise many types
                self.failure = get_first_line(getattr(error, "inner_exception", error))
                log_warning(f"Training continues without CUDA graphs: {self.failure}")
        return network(model, images)

    def _compile_if_common(self, network: Network, model: nn.Module, images: Tensor) -> bool:
        self._batch_counts[images.shape] += 1
        if self._batch_counts[images.shape] < WARMUP_ITERATIONS or len(self.shapes) >= MAX_SHAPES:
            return False
        if any(isinstance(m, nn.SyncBatchNorm) and m.training for m in model.modules()):
            # Ranks compile at different steps, so the extra passes' collectives would deadlock.
            raise RuntimeError("a network with SyncBatchNorm cannot be verified")
        print_log(f"Compiling the network for batches of {tuple(images.shape)}.", "current")
        _verify_replay(network, model, images)
        self.shapes.add(images.shape)
        return True


@cache
def _compile(network: Network) -> Network:
    return torch.compile(network, mode="reduce-overhead", dynamic=False)


def _run_compiled(network: Network, model: nn.Module, images: Tensor) -> Any:
    torch.compiler.cudagraph_mark_step_begin()
    # By default the backward pass compiles inside `loss.backward()`, where nothing can fall back.
    with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
        return _compile(network)(model, images)


def _verify_replay(network: Network, model: nn.Module, images: Tensor) -> None:
    """Raise `ArithmeticError` unless a graph's first replay agrees with an eager pass."""
    with _preserve_state(model, images.device):
        expected = _compute_outputs_and_gradients(network(model, images), model)
    # The first call warms up and the second records. Their other input exposes a stale replay.
    for batch in (-images, -images, images):
        with _preserve_state(model, images.device):
            actual = _compute_outputs_and_gradients(_run_compiled(network, model, batch), model)
    for name, limit in MAX_RELATIVE_ERRORS.items():
        error = (actual[name] - expected[name]).norm() / expected[name].norm()
        if not error <= limit:
            raise ArithmeticError(f"a replay's {name} differ from the eager pass by {error:.0%}")


def _compute_outputs_and_gradients(outputs: Any, model: nn.Module) -> dict[str, Tensor]:
    """Return flat copies of the outputs, and of the gradients of their sum of squares."""
    values = torch.cat([output.flatten().float() for output in tree_leaves(outputs)])
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    with torch.autocast(values.device.type, enabled=False):
        gradients = torch.autograd.grad(values.square().mean(), parameters, materialize_grads=True)
    return dict(outputs=values.detach(), gradients=torch.cat([g.flatten() for g in gradients]))


@contextmanager
def _preserve_state(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Undo the block's updates of batch-norm statistics and of the random number generators."""
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        for buffer, value in buffers:
            buffer.data.copy_(value)
