"""A shipped config with MMRotate's own parts in place of ours."""

from typing import Any

from mmengine import Config

_MMENGINE_CLASSES = "OptimWrapper", "RuntimeInfoHook"
_WITHOUT_UPSTREAM_CLASS = "RotatedIoULoss", "SIoULoss"
_OUR_SETTINGS = "overlap", "constraint", "lam", "precision", "pad_to_square", "cuda_graphs"


def make_upstream_config(cfg: Config, keep_assigner: bool = False) -> Config:
    """Return `cfg` with upstream's model, optimizer and hooks, and the same data and metric."""

    def convert(value: Any, key: str) -> Any:
        if not isinstance(value, dict) or key == "init_cfg":
            return value
        if key == "assigner" and keep_assigner:
            return value
        converted = {k: convert(v, k) for k, v in value.items() if k not in _OUR_SETTINGS}
        if key in ("rpn", "rpn_proposal") and "nms" in converted:
            converted["nms"]["type"] = "nms"
        prefix, _, name = str(converted.get("type")).partition(".")
        if prefix == "mmsiou" and key == "assigner":
            converted.update(
                type="mmdet.MaxIoUAssigner", iou_calculator=dict(type="RBbox2HBboxOverlaps2D")
            )
        elif prefix == "mmsiou" and key == "nms":
            converted.update(type="nms_rotated")
        elif prefix == "mmsiou" and name not in _WITHOUT_UPSTREAM_CLASS:
            converted.update(type=name if name in _MMENGINE_CLASSES else f"mmdet.{name}")
        return converted

    settings = cfg.to_dict()
    for key in ("model", "optim_wrapper", "default_hooks"):
        settings[key] = convert(settings[key], key)
    if (head := settings["model"].get("bbox_head")) and not keep_assigner:
        # The same RetinaNet-H on four-column anchors. MMRotate's own config has five, and a
        # slower IoU for them.
        del head["anchor_generator"]["angle_version"], head["bbox_coder"]["proj_xy"]
        head["anchor_generator"].update(type="mmdet.AnchorGenerator", use_box_type=True)
        head["bbox_coder"].update(type="DeltaXYWHTHBBoxCoder")
    return Config(settings)
