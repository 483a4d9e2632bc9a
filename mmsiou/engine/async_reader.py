"""Reads scalars from a GPU without synchronizing with the current step."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor


class AsyncScalarReader:
    """Reads GPU scalars one step late, so that the host does not wait for the current step.

    Scalars on the CPU are read without a delay.
    """

    def __init__(self) -> None:
        self._pending: deque = deque()

    def read(
        self, scalars: dict[str, Tensor], context: Any = None, flush: bool = False
    ) -> Iterator[tuple[dict[str, float], Any]]:
        """Enqueue the current step's scalars, and yield the steps that are due.

        This is a generator: nothing is enqueued until it is iterated.

        Args:
            scalars: One-element tensors by name, all on one device.
            context: Any value to yield together with these scalars.
            flush: Whether to wait for the current step and yield it too.

        Yields:
            `(values by name, context)` for each step, oldest first.
        """
        values = torch.stack([value.detach().float().reshape(()) for value in scalars.values()])
        copy_event = None
        if values.is_cuda:
            values, copy_event = values.to("cpu", non_blocking=True), torch.cuda.Event()
            copy_event.record()
        self._pending.append((list(scalars), values, copy_event, context))
        max_pending_count = 0 if flush or copy_event is None else 1
        while len(self._pending) > max_pending_count:
            names, values, copy_event, context = self._pending.popleft()
            if copy_event is not None:
                copy_event.synchronize()
            yield dict(zip(names, values.tolist(), strict=True)), context
