"""The parts of `tools/gpu_check.py`. Each prints its results, and raises if it fails."""
