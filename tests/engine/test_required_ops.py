"""Runs with mmcv's compiled ops hidden, whether or not they are installed."""

import sys
from importlib.util import module_from_spec

import pytest
import torch
from mmengine import DefaultScope
from mmengine.registry import MODELS

from mmsiou.datasets.synthetic.harbors import write_scenes
from mmsiou.engine.required_ops import check_required_ops
from mmsiou.utils import mmcv_ops
from mmsiou.utils.builtin_configs import list_builtin_configs
from mmsiou.utils.config import load_config
from mmsiou.utils.stack import import_stack

OPS_BY_CONFIG = {
    "gliding-vertex_r50_siou-sc_dota": "RoIAlign, nms, nms_quadri",
    "oriented-rcnn_r50_siou-sc_dota": "RoIAlignRotated, box_iou_rotated, nms, nms_rotated",
    "r3det_r50_siou-sc_dota": "box_iou_rotated, nms_rotated, rotated_feature_align",
    "roi-trans_r50_siou-sc_dota": "RoIAlign, RoIAlignRotated, box_iou_rotated, nms, nms_rotated",
}


@pytest.fixture(autouse=True)
def hide_compiled_ops(monkeypatch):
    import_stack()
    placeholder = module_from_spec(mmcv_ops._PlaceholderFinder().find_spec(mmcv_ops.EXTENSION_NAME))
    monkeypatch.setitem(sys.modules, mmcv_ops.EXTENSION_NAME, placeholder)
    for name, module in list(sys.modules.items()):
        if name.startswith("mmcv.ops.") and hasattr(module, "ext_module"):
            monkeypatch.setattr(module, "ext_module", placeholder)


def test_only_the_configs_of_upstream_detectors_need_ops():
    errors = {}
    for name in list_builtin_configs():
        cfg = load_config(name)
        with DefaultScope.overwrite_default_scope(cfg.default_scope), torch.device("meta"):
            model = MODELS.build(cfg.model)
        try:
            check_required_ops(model, training=True, evaluator=cfg.test_evaluator)
        except mmcv_ops.MissingOpError as error:
            errors[name] = str(error).partition(": ")[2].partition(". Run `make ops`")[0]
    assert errors == OPS_BY_CONFIG


@pytest.mark.parametrize("name", ["demo", "demo_crowds", "fr-o_r50_siou-sc_dota"])
def test_builtin_detectors_train_test_and_predict_without_ops(run, tmp_path, name):
    for seed, split in enumerate(("train", "test")):
        write_scenes(tmp_path / split, 2, seed)
    options = f"data_root={tmp_path}", "data_classes=[ship]", "train_cfg.max_epochs=1"
    if name.startswith("fr-o"):
        options += (
            "model.backbone.init_cfg=None",
            "model.backbone.depth=18",
            "model.neck.in_channels=[64,128,256,512]",
            "model.test_cfg.rpn.max_per_img=20",
            "train_dataloader.dataset.pipeline.3.scale=(256,256)",
            "test_dataloader.dataset.pipeline.1.scale=(256,256)",
        )
    else:
        options += ("model.test_cfg.score_thr=0.001",)
    checkpoint, predictions = tmp_path / "work/epoch_1.pth", tmp_path / "predictions.txt"
    for command in (
        ("train", name, "--work-dir", tmp_path / "work"),
        ("test", name, checkpoint, "--work-dir", tmp_path / "work"),
        ("predict", name, checkpoint, tmp_path / "test/images", "--out", predictions),
    ):
        status, output = run(*command, "--cfg-options", *options)
        assert status == 0, output
    assert " ship " in predictions.read_text()


@pytest.mark.parametrize(
    ("option", "op_name"),
    [
        ("model.test_cfg.nms.type=nms_rotated", "nms_rotated"),
        ("val_evaluator.type=DOTAMetric", "box_iou_rotated"),
    ],
)
def test_missing_op_is_named_before_training(run, tmp_path, option, op_name):
    status, output = run("train", "demo", "--work-dir", tmp_path, "--cfg-options", option)
    assert status == 1
    assert f"not compiled: {op_name}. Run `make ops`" in output


def test_calling_a_missing_op_names_it():
    from mmcv.ops import box_iou_rotated

    with pytest.raises(mmcv_ops.MissingOpError, match=r"box_iou_rotated is not compiled.*make ops"):
        box_iou_rotated(torch.ones(1, 5), torch.ones(1, 5))


def test_doctor_reports_missing_ops_and_passes(run):
    status, output = run("doctor")
    assert status == 0
    assert "mmcv ops     not compiled" in output
