"""Reports invalid boxes that a GPU kernel found, without synchronizing the host."""

from collections import deque
from collections.abc import Callable
from threading import local

import torch
from torch import Tensor

from . import backends


class _PendingChecks(local):
    def __init__(self) -> None:
        self.queue: deque[tuple[torch.cuda.Event | None, Tensor, Callable[[], None]]] = deque()


_pending = _PendingChecks()


def is_asynchronous(device: torch.device) -> bool:
    """Return whether reading a result on `device` makes the host wait for queued kernels."""
    return backends.get_default_name(device.type) != "numba"


def check_validity_flag(
    is_valid: Tensor | bool, raise_error: Callable[[], None], wait: bool
) -> None:
    """Call `raise_error` if a kernel's one-element flag `is_valid` is false.

    With `wait=False`, a flag on a GPU is copied asynchronously. Its error is then raised by a later
    call of this function or of `raise_deferred_errors`.
    """
    if wait or isinstance(is_valid, bool):
        if not is_valid:
            raise_error()
        return
    host_flag, event = is_valid.to("cpu", non_blocking=True), None
    if is_valid.is_cuda:
        event = torch.cuda.current_stream(is_valid.device).record_event()
    _pending.queue.append((event, host_flag, raise_error))
    raise_deferred_errors(wait=False)


def raise_deferred_errors(wait: bool) -> None:
    """Raise the error of the first false flag that this thread has queued.

    Args:
        wait: Whether to synchronize with the GPU. If False, only completed copies are checked.
    """
    queue = _pending.queue
    while queue:
        event, host_flag, raise_error = queue[0]
        if event is not None and not event.query():
            if not wait:
                return
            event.synchronize()
        queue.popleft()
        if not host_flag.numpy().all():
            queue.clear()
            raise_error()
