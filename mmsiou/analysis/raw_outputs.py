"""Runs a detector on the test split, and keeps its predictions for analysis."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from mmengine.runner import Runner
from mmengine.structures import InstanceData

from ..datasets.registered import has_objects, list_image_paths
from ..errors import InputError
from ..evaluation.metrics.dota_metric import DOTAMetric
from ..evaluation.metrics.rotated_ap import RotatedAP
from ..models.layers.postprocessing import NO_LIMIT
from ..structures.instances import ImageDetections, ImageGroundTruth
from ..utils.config import translate_config_errors
from ..utils.progress import track_progress


class RawImage(NamedTuple):
    """The predictions and the ground truth of one test image.

    Attributes:
        predictions: The model's `pred_instances`, on the CPU.
        detections: The same predictions in the same order, in the metric's format.
        ground_truth: The ground truth.
    """

    predictions: InstanceData
    detections: ImageDetections
    ground_truth: ImageGroundTruth


class RawOutputs(NamedTuple):
    """A detector's predictions before NMS, and what is needed to evaluate them.

    Attributes:
        images: One entry for each test image, in the data loader's order.
        metric: The metric to evaluate with.
        test_cfg: The last stage's `test_cfg` as configured, including its `nms`.
        is_two_stage: Whether the detector has an RoI head.
    """

    images: list[RawImage]
    metric: RotatedAP
    test_cfg: dict
    is_two_stage: bool


@torch.no_grad()
def iter_predictions(runner: Runner) -> Iterator[RawImage]:
    """Yield the predictions for each test image. The model's weights must already be loaded."""
    model, metric = runner.model.eval(), _get_metric(runner)
    for batch in runner.test_dataloader:
        for sample in model.test_step(batch):
            yield RawImage(sample.pred_instances.cpu(), *metric.extract_sample(sample.to_dict()))


@translate_config_errors()
def collect_raw_outputs(runner: Runner) -> RawOutputs:
    """Return the predictions for the test split, with the last stage's NMS and limit disabled.

    The model's weights must already be loaded.

    Raises:
        InputError: If the test split has no ground truth.
    """
    dataset, metric = runner.test_dataloader.dataset, _get_metric(runner)
    if not has_objects(dataset):
        raise InputError(
            "The test split has no labeled objects. Select a split with labels that the model "
            "was not trained on, with --cfg-options test_dataloader.dataset.split=NAME."
        )
    if isinstance(metric, DOTAMetric):
        metric.out_dir = None
        metric.check_inputs(list_image_paths(dataset))
    is_two_stage = hasattr(runner.model, "roi_head")
    test_cfg = (runner.model.roi_head if is_two_stage else runner.model.bbox_head).test_cfg
    original_test_cfg = dict(test_cfg)
    test_cfg.update(nms=None, max_per_img=NO_LIMIT)
    images = list(track_progress(iter_predictions(runner), "Running the network", len(dataset)))
    test_cfg.update(original_test_cfg)
    return RawOutputs(images, metric, original_test_cfg, is_two_stage)


def _get_metric(runner: Runner) -> RotatedAP:
    """Return the test evaluator's first `RotatedAP`, or a default one if it has none."""
    for metric in runner.test_evaluator.metrics:
        if isinstance(metric, RotatedAP):
            return metric
    metric = RotatedAP()
    metric.dataset_meta = runner.test_dataloader.dataset.metainfo
    return metric
