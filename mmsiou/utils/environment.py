"""Queries the hardware that is available to this process."""

import os
import sys


def get_cpu_count() -> int:
    """Return the number of logical CPUs that this process may use, respecting CPU affinity."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
