"""Kernels, training steps and inference beside MMRotate's, and a profile of one step."""

from functools import partial

import torch
from benchmarks import assignment, inference, suppression, timing, training
from torch.profiler import ProfilerActivity, profile

from mmsiou.models.detectors.graphs import WARMUP_ITERATIONS

from .setup import Setup


def time_kernels(setup: Setup) -> None:
    _shorten_measurements(setup)
    if setup.is_gpu:
        assignment.benchmark_assignment(setup.device, dota=None)
        assignment.benchmark_rotated_iou(setup.device)
    suppression.run_benchmark(setup.device, None, suppression.COUNTS if setup.is_gpu else [200])


def time_steps(setup: Setup) -> None:
    _shorten_measurements(setup)
    training.benchmark_steps(setup.device, setup.load_config, _get_image_size(setup))


def time_inference(setup: Setup) -> None:
    _shorten_measurements(setup)
    inference.run_benchmark(setup.device, setup.load_config, _get_image_size(setup))


def profile_step(setup: Setup) -> None:
    """Print the costliest operations of each detector's step, with 50 objects in each image."""
    images = training.generate_images(_get_image_size(setup))
    make_batch = partial(training.generate_batch, images, 50)
    activities = [ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if setup.is_gpu else [])]
    for detector_name, config_name in training.DETECTORS.items():
        step = training.make_step(setup.load_config(config_name), setup.device)
        for _ in range(WARMUP_ITERATIONS + 2 if setup.is_gpu else 1):
            step(make_batch())
        with profile(activities=activities, acc_events=True) as profiler:
            step(make_batch())
            if setup.is_gpu:
                torch.cuda.synchronize()
        sort_key = "self_device_time_total" if setup.is_gpu else "self_cpu_time_total"
        table = profiler.key_averages().table(sort_key, row_limit=25, max_name_column_width=110)
        print(f"{detector_name}\n\n```\n{table}```\n")


def _get_image_size(setup: Setup) -> int:
    return assignment.TILE_SIZE if setup.is_gpu else 64


def _shorten_measurements(setup: Setup) -> None:
    timing.MIN_MEASUREMENT_SECONDS = 0.3 if setup.is_gpu else 0
