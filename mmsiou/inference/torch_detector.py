"""The torch back end of `Predictor`: a detector built from a config and a checkpoint."""

from collections.abc import Iterator, Sequence

import cv2
import torch
from mmengine import DefaultScope
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DATASETS, MODELS
from numpy import ndarray

from ..engine.checkpoints import get_checkpoint_classes, read_checkpoint
from ..engine.classes import apply_classes
from ..engine.required_ops import check_required_ops
from ..engine.saved_config import check_config_matches, make_prediction_config
from ..engine.training_record import read_preprocessing
from ..engine.weights import check_checkpoint_fits
from ..errors import InputError
from ..evaluation.data_samples import extract_detections
from ..models.checks import check_post_processors
from ..structures.classes import validate_classes
from ..structures.instances import ImageDetections
from ..tiling.merge import Merger
from ..utils.config import (
    find_dicts_with_key,
    get_resize_scale,
    get_test_dataset_config,
    load_config,
    translate_config_errors,
)
from ..utils.messages import get_first_line


class TorchDetector:
    """Runs an MMRotate detector and its test pipeline on batches of windows.

    Args:
        config: A config's path or name, or None for the config in the checkpoint.
        checkpoint_path: The weights.
        device: A torch device, or None for a GPU if one is available.
        score_thr: Replaces every `score_thr` in the model's `test_cfg`, unless it is None.
        options: Config overrides by dotted key.

    Attributes:
        network: The detector, in evaluation mode.
        device: The device of `network`.
        classes: The class names, from the checkpoint or else the config.
        input_size: The longer edge of the test pipeline's `Resize` scale, in pixels.
        preprocessing: How the training scenes were converted to 8 bits and tiled.
        merger: Merges the windows' detections, with the `merge` settings of the test metric.
    """

    def __init__(
        self,
        config: str | None,
        checkpoint_path: str,
        device: str | None,
        score_thr: float | None,
        options: dict | None = None,
    ) -> None:
        checkpoint = read_checkpoint(checkpoint_path)
        if config is None:
            cfg = make_prediction_config(checkpoint, checkpoint_path, options)
        else:
            cfg = load_config(config, options)
        checkpoint_classes = get_checkpoint_classes(checkpoint)
        apply_classes(cfg, checkpoint_classes)
        if cfg.get("follow_checkpoint", True):
            check_config_matches(cfg, checkpoint, checkpoint_path)
        self.preprocessing = read_preprocessing(checkpoint, cfg)
        dataset_cfg = get_test_dataset_config(cfg)
        self._scope = cfg.get("default_scope", "mmrotate")
        if score_thr is not None:
            for test_cfg in find_dicts_with_key(cfg.model.get("test_cfg"), "score_thr"):
                test_cfg["score_thr"] = score_thr
        # `preprocess` supplies the pixels, and there are no annotations to load.
        transforms = [
            transform
            for transform in dataset_cfg["pipeline"]
            if ".Load" not in f".{transform['type']}"
        ]
        with translate_config_errors(), DefaultScope.overwrite_default_scope(self._scope):
            self.network = revert_sync_batchnorm(MODELS.build(cfg.model)).eval()
            self._pipeline = Compose(transforms)
            self.classes = checkpoint_classes or _get_dataset_classes(dataset_cfg)
        check_post_processors(self.network)
        check_required_ops(self.network)
        state_dict = check_checkpoint_fits(self.network, checkpoint, checkpoint_path)
        self.network.load_state_dict(state_dict, strict=False)
        try:
            self.device = torch.device(device or get_device())
            self.network.to(self.device)
        except (AssertionError, RuntimeError) as error:
            raise InputError(
                f"Cannot use device={device!r}: {get_first_line(error).rstrip('.')}. Use 'cpu' or "
                "an available GPU."
            ) from None
        self.input_size = max(get_resize_scale(dataset_cfg) or (self.preprocessing.tiling.size,))
        metric_cfg = next(find_dicts_with_key(cfg.get("test_evaluator"), "merge"), {})
        self.merger = Merger(**metric_cfg.get("merge") or {})

    def preprocess(self, pixels: ndarray) -> dict:
        """Apply the test pipeline to a window.

        Args:
            pixels: (H, W, 3) uint8 RGB. The result does not share its memory.

        Returns:
            One element of the `inputs` of `detect_batch`.
        """
        bgr_pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)  # as `LoadImageFromFile` returns them
        shapes = dict(img_shape=pixels.shape[:2], ori_shape=pixels.shape[:2], scale_factor=(1, 1))
        return self._pipeline(dict(img=bgr_pixels, img_id=0, img_path=None, **shapes))

    @torch.no_grad()
    def detect_batch(
        self, inputs: Sequence[dict], image_names: Sequence[str]
    ) -> Iterator[ImageDetections]:
        """Run the network on one batch.

        Args:
            inputs: The result of `preprocess` for each window.
            image_names: The name that each window's detections get.

        Yields:
            Each window's detections, in the pixels of the window before resizing.
        """
        with DefaultScope.overwrite_default_scope(self._scope):
            samples = self.network.test_step(pseudo_collate(inputs))
        for name, sample in zip(image_names, samples, strict=True):
            yield extract_detections(
                dict(img_path=name, pred_instances=sample.pred_instances), self.classes
            )


def _get_dataset_classes(dataset_cfg: dict) -> Sequence[str]:
    """Return the data set's classes without reading its files."""
    dataset = DATASETS.build({**dataset_cfg, "data_root": ".", "pipeline": [], "lazy_init": True})
    if not dataset.metainfo.get("classes"):
        raise InputError(
            "Neither the checkpoint nor the config lists the classes. Set "
            "metainfo=dict(classes=…) in the test data set."
        )
    return validate_classes(dataset.metainfo["classes"])
