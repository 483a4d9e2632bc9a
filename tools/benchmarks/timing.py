"""Clocks and tables."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

MIN_MEASUREMENT_SECONDS = 1.0
MMSIOU = Path(sys.executable).with_name("mmsiou")
# A child's peak memory starts at its parent's, so a small process has to be the parent.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(done.returncode and done.stderr)
"""


def measure_milliseconds(
    call: Callable[[], Any], device: str = "cpu", before: Callable[[], Any] = lambda: None
) -> float:
    """Return the median time of three or more calls after a warm-up. A very slow call runs once."""
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < MIN_MEASUREMENT_SECONDS:
        before()
        start = time.perf_counter()
        call()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        if len(times) == 1 and times[0] > 10:
            return 1000 * times[0]
    return 1000 * statistics.median(times[1:])


def run_python(*arguments: object) -> None:
    """Run a new Python, as a user's shell would."""
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def run_mmsiou(*arguments: object) -> None:
    """Run the `mmsiou` command in a new process."""
    run_python(MMSIOU, *arguments)


def measure_command(*arguments: object) -> list[float]:
    """Return the seconds of one `mmsiou` command, and the peak MiB of its largest process."""
    command = map(str, (sys.executable, "-c", _MEASURE, MMSIOU, *arguments))
    return list(map(float, subprocess.check_output(list(command)).split()))


def measure_peak_mebibytes(call: Callable[[], Any], device: str) -> float:
    """Return the peak memory of one of our calls, results included."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return (torch.cuda.max_memory_allocated() - before) / 2**20
    tracemalloc.start()  # NumPy and Numba, which allocate all of it, both report here
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 2**20


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    """Start a Markdown table."""
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def print_comparison(*names: object, peer: float, ours: float, goal: str = "") -> None:
    """Print a row with both times, the speed-up and the goal."""
    times = (
        f"{duration:.2f}" if duration < 100 else f"{duration:,.0f}" for duration in (peer, ours)
    )
    print_row(*names, *times, f"{peer / ours:.1f}×", goal)
