"""The builtin configs train and evaluate."""

import numpy as np
import pytest
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData
from mmrotate.datasets import DOTADataset
from mmrotate.registry import MODELS, TASK_UTILS
from PIL import Image

from mmsiou.apis import testing, training
from mmsiou.engine.builder import build_test_runner
from mmsiou.io.annotations.reader import read_labels
from mmsiou.models.checks import check_box_losses
from mmsiou.utils.builtin_configs import list_builtin_configs
from mmsiou.utils.config import load_config
from mmsiou.utils.stack import import_stack

ALL_CONFIGS = sorted(list_builtin_configs())
REAL_DATA_CONFIGS = [
    f"{model}_{dataset}"
    for model in (
        "fr-o_r50_siou-sc",
        "retinanet-h_r50_siou-sc",
        "retinanet-h_r50_siou-sc_featurenms",
    )
    for dataset in ("dota", "hrsc")
]
CROP_SIZE = 256


@pytest.fixture(scope="session")
def dota_crops(real_data, tmp_path_factory):
    """A data root whose splits have two crops around a real object, and one without labels."""
    data_root, classes = tmp_path_factory.mktemp("dota"), DOTADataset.METAINFO["classes"]
    for source_split, split in (("train", "trainval"), ("val", "test")):
        (image_directory := data_root / split / "images").mkdir(parents=True)
        (label_directory := data_root / split / "annfiles").mkdir()
        for path in sorted((real_data / "dota" / source_split / "images").iterdir())[:2]:
            labels = read_labels(path.parents[1] / "labelTxt" / f"{path.stem}.txt", classes)
            origin = np.maximum(np.int64(labels[0].qbox[:2]) - CROP_SIZE // 2, 0)
            lines = []
            for qbox, class_name, difficult in labels:
                vertices = np.reshape(qbox, (4, 2)) - origin
                if vertices.min() >= 0 and vertices.max() <= CROP_SIZE:
                    lines.append(f"{' '.join(map(str, vertices.flat))} {class_name} {difficult}")
            crop = Image.open(path).crop(np.r_[origin, origin + CROP_SIZE].tolist())
            crop.save(image_directory / path.name)
            (label_directory / f"{path.stem}.txt").write_text("\n".join(lines))
        crop.save(image_directory / "empty.png")
        (label_directory / "empty.txt").touch()
    return data_root


@pytest.mark.parametrize("name", ALL_CONFIGS)
def test_every_config_takes_a_training_step(name, tmp_path):
    """Use the config's pipeline and optimizer, with a small image and a shallow backbone."""
    import_stack()
    cfg = load_config(name, {"model.backbone.init_cfg": None})
    if cfg.model.backbone.depth > 18:
        cfg.model.backbone.update(depth=18, base_channels=16)
        cfg.model.neck.in_channels = [16, 32, 64, 128]
    stages = cfg.model.train_cfg.get("rcnn", [])
    for stage in stages if isinstance(stages, list) else [stages]:
        stage.sampler.num = 8
    Image.effect_noise((96, 96), 60).convert("RGB").save(tmp_path / "a.png")
    bbox = [20, 30, 70, 60] if name.endswith("crowdhuman") else [25, 30, 70, 45, 64, 63, 19, 48]
    data_info = dict(
        img_id=0,
        scale_factor=(1, 1),
        img_path=str(tmp_path / "a.png"),
        instances=[dict(bbox=bbox, bbox_label=0, ignore_flag=0)],
    )
    transforms = cfg.train_dataloader.dataset.pipeline
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        model = MODELS.build(cfg.model)
        pipeline = Compose(
            [transform for transform in transforms if "Resize" not in transform.type]
        )
        batch = pseudo_collate([pipeline(data_info)])
        initial_weight = model.neck.lateral_convs[0].conv.weight.clone()
        losses = model.train_step(batch, build_optim_wrapper(model, cfg.optim_wrapper))
    check_box_losses(model)
    assert losses["loss"].isfinite()
    assert not torch.equal(model.neck.lateral_convs[0].conv.weight, initial_weight)
    assert "ConstrainedSIoU" in str(cfg.model.train_cfg)


def evaluate_annotations_as_detections(cfg, checkpoint):
    """Return the test metrics of a detector that outputs each image's original annotations."""
    runner = build_test_runner(cfg, checkpoint)
    dataset = runner.test_dataloader.dataset
    instances_by_path = {
        data_info["img_path"]: data_info["instances"]
        for data_info in map(dataset.get_data_info, range(len(dataset)))
    }

    def predict_annotations(batch):
        for sample in batch["data_samples"]:
            instances = instances_by_path[sample.img_path]
            sample.pred_instances = InstanceData(
                bboxes=torch.tensor([instance["bbox"] for instance in instances]).reshape(-1, 8),
                labels=torch.tensor([instance["bbox_label"] for instance in instances]).long(),
                scores=torch.ones(len(instances)),
            )
        return batch["data_samples"]

    runner.model.test_step = predict_annotations
    return runner.test()


@pytest.mark.parametrize("name", REAL_DATA_CONFIGS)
def test_config_trains_and_evaluates_on_real_images(name, real_data, dota_crops, tmp_path):
    """Use small images, random weights and few detections, and otherwise the builtin config."""
    is_dota = name.endswith("dota")
    options = {
        "data_root": str(dota_crops if is_dota else real_data / "hrsc"),
        "model.backbone.init_cfg": None,
        "train_cfg.max_epochs": 1,
        "default_hooks.checkpoint.save_optimizer": False,
        "train_dataloader.dataset.filter_cfg": None,
        "randomness.seed": 0,
        "val_cfg": None,
        "val_dataloader": None,
        "val_evaluator": None,
    }
    cfg = load_config(name, options, str(tmp_path))
    for dataloader in (cfg.train_dataloader, cfg.test_dataloader):
        dataloader.update(num_workers=0, persistent_workers=False)
        dataloader.dataset.indices = 3 if is_dota else 2
        for transform in dataloader.dataset.pipeline:
            if "scale" in transform:
                transform.scale = CROP_SIZE, CROP_SIZE
            if "scales" in transform:
                transform.scales = [(CROP_SIZE, CROP_SIZE)]
    if name.startswith("fr-o"):
        cfg.model.test_cfg.rpn.max_per_img = 50
        cfg.model.train_cfg.rcnn.sampler.num = 64
    else:
        cfg.model.test_cfg.update(score_thr=0, nms_pre=50)

    log_scalars = training.train(cfg).message_hub.log_scalars
    for key in ("loss", "loss_bbox", "grad_norm"):
        values, _ = log_scalars[f"train/{key}"].data
        assert len(values) == 2
        assert np.isfinite(values).all()
        assert values.any()

    checkpoint = tmp_path / "epoch_1.pth"
    metrics = testing.test(cfg, str(checkpoint))
    oracle_metrics = evaluate_annotations_as_detections(cfg, str(checkpoint))
    checkpoint.unlink()  # over 100 MB
    assert len(metrics) == (5 if is_dota else 4)
    # Two training steps detect almost nothing, and the annotations themselves score AP 1.
    assert max(metrics.values()) < 0.2
    assert oracle_metrics == pytest.approx(dict.fromkeys(metrics, 1))


@pytest.mark.parametrize("name", ALL_CONFIGS)
@pytest.mark.parametrize("valid_count", [0, 1])
def test_training_pipeline_drops_boxes_of_zero_height(name, valid_count, tmp_path):
    Image.new("RGB", (256, 256)).save(tmp_path / "a.png")
    if name.endswith("crowdhuman"):
        degenerate_bbox, valid_bbox = [100, 128, 160, 128], [100, 110, 160, 140]
    else:
        degenerate_bbox = [100, 128, 160, 128, 160, 128, 100, 128]
        valid_bbox = [100, 110, 160, 110, 160, 140, 100, 140]
    bboxes = [degenerate_bbox] + [valid_bbox] * valid_count
    instances = [dict(bbox=bbox, bbox_label=0, ignore_flag=0) for bbox in bboxes]
    import_stack()
    cfg = load_config(name)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        pipeline = Compose(cfg.train_dataloader.dataset.pipeline)
    result = pipeline(dict(img_id=0, img_path=str(tmp_path / "a.png"), instances=instances))
    gt_instances = result["data_samples"].gt_instances
    assert len(gt_instances) == valid_count
    assert torch.all(gt_instances.bboxes.areas > 100)


def test_all_retinanet_anchors_have_angle_zero():
    import_stack()
    cfg = load_config("retinanet-h_r50_siou-sc_hrsc")
    generator = TASK_UTILS.build(cfg.model.bbox_head.anchor_generator)
    anchors_by_level = generator.grid_priors([(20, 20)] * 5, device="cpu")
    angles = torch.cat([anchors.tensor[:, 4] for anchors in anchors_by_level])
    assert angles.unique().tolist() == [0]
