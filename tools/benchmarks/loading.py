"""How long one loader's worker takes over a training image."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import torch
from mmengine import DefaultScope
from mmengine.registry import DATASETS

from mmsiou.utils.config import load_config

from .timing import measure_milliseconds, print_header, print_row, run_mmsiou

IMAGE_COUNT = 100


def run_benchmark(data: Path) -> None:
    """Print the training pipeline's time for one image."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    print_header("Training pipeline, one core", "ms for each image")
    with tempfile.TemporaryDirectory() as tiles:
        run_mmsiou("prepare", data / "dota", tiles)
        for dataset_name, root in dict(hrsc=data / "hrsc", dota=tiles).items():
            settings = load_config(
                f"retinanet-h_r50_siou-sc_{dataset_name}"
            ).train_dataloader.dataset
            with DefaultScope.overwrite_default_scope("mmrotate"):
                dataset = DATASETS.build(dict(settings, data_root=str(root)))
            indices = [i % len(dataset) for i in range(IMAGE_COUNT)]
            time = measure_milliseconds(partial(_load_samples, dataset, indices))
            print_row(dataset_name.upper(), f"{time / IMAGE_COUNT:.1f}")
    torch.set_num_threads(threads)


def _load_samples(dataset: Sequence, indices: list[int]) -> None:
    for index in indices:
        dataset[index]
