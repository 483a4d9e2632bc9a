"""The device, data and configs that the parts share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsiou.utils.config import load_config

_TINY_NETWORK: dict[str, Any] = {
    "model.backbone.depth": 18,
    "model.backbone.base_channels": 16,
    "model.backbone.init_cfg": None,
    "model.neck.in_channels": [16, 32, 64, 128],
    "model.neck.out_channels": 16,
}
_TINY_RETINA_HEAD = {"model.bbox_head.in_channels": 16, "model.bbox_head.feat_channels": 16}
_TINY_FASTER_RCNN_HEADS = {
    "model.rpn_head.in_channels": 16,
    "model.rpn_head.feat_channels": 16,
    "model.roi_head.bbox_roi_extractor.out_channels": 16,
    "model.roi_head.bbox_head.in_channels": 16,
    "model.roi_head.bbox_head.fc_out_channels": 16,
    "model.test_cfg.rpn.max_per_img": 20,
}


@dataclass(frozen=True)
class Setup:
    """Where the check runs. A CPU gets a tiny network with random weights."""

    device: str
    hrsc_directory: Path
    weights: str

    @property
    def is_gpu(self) -> bool:
        return self.device == "cuda"

    def load_config(self, name: str, options: dict[str, Any] | None = None) -> Config:
        """Return a built-in ResNet-50 config for this device, with `options` applied."""
        if self.is_gpu:
            network: dict[str, Any] = {"model.backbone.init_cfg.checkpoint": self.weights}
        else:
            heads = _TINY_FASTER_RCNN_HEADS if name.startswith("fr-o") else _TINY_RETINA_HEAD
            network = _TINY_NETWORK | heads
        return load_config(
            name, {"data_root": str(self.hrsc_directory), **network, **(options or {})}
        )


def check_limit(description: str, value: float, limit: float) -> None:
    """Print a measured error, and raise `ArithmeticError` if it is above `limit` or NaN."""
    print(f"- {description}: {value:.2g} (limit {limit:g})")
    if not value <= limit:
        raise ArithmeticError(f"{description} is {value:g}, above the limit of {limit:g}")
