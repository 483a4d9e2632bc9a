import pytest

from mmsiou.analysis.anchor_setup import AnchorSetup
from mmsiou.errors import InputError
from mmsiou.utils.config import load_config


def test_anchors_are_counted_on_each_level_for_a_width_and_a_height():
    """The demo has three anchors per cell, at strides 8 and 16."""
    anchors, level_counts = AnchorSetup(load_config("demo")).get_anchors((128, 64))
    assert level_counts == [3 * 16 * 8, 3 * 8 * 4]
    centers = (anchors[:, :2] + anchors[:, 2:]) / 2
    assert centers.amax(0).tolist() == pytest.approx([120, 56])


def test_a_detector_without_anchors_is_rejected():
    cfg = load_config("demo")
    del cfg.model.bbox_head.anchor_generator
    with pytest.raises(InputError, match="no anchor_generator"):
        AnchorSetup(cfg)


def test_an_assigner_without_thresholds_is_rejected():
    cfg = load_config("demo")
    cfg.model.train_cfg.assigner = dict(type="mmdet.PointAssigner")
    with pytest.raises(InputError, match="PointAssigner has no pos_iou_thr"):
        AnchorSetup(cfg)
