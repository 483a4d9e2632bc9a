"""Detectors, and their CUDA graphs."""
