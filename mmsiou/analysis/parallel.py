"""Runs a function over many samples in a thread pool."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

from ..utils.environment import get_cpu_count
from ..utils.progress import track_progress


def map_in_threads[S, T](
    function: Callable[[S], T], samples: Sequence[S], title: str
) -> Iterator[T]:
    """Yield `function(sample)` for each sample, in order, under a progress bar named `title`.

    There is one thread per CPU. That suffices because the assignment kernels release the GIL.
    """
    pool = ThreadPoolExecutor(get_cpu_count(), initializer=torch.set_num_threads, initargs=(1,))
    original_thread_count = torch.get_num_threads()
    try:
        yield from track_progress(pool.map(function, samples), title, len(samples))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(original_thread_count)
