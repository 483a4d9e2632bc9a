"""The configs of the paper's tables have the settings that the paper states."""

import pytest

from mmsiou.analysis.paper import EXPERIMENTS
from mmsiou.utils.builtin_configs import CONFIG_DIRECTORY
from mmsiou.utils.config import get_resize_scale, load_config

THREE_SCALE_DOTA_LAMS = {"iou-hc": 0.7, "iou-sc": 0.6, "siou-hc": 0.7, "siou-sc": 0.3}
PUBLISHED_RESULTS = sorted(
    {
        result
        for number in range(1, 6)
        for result in EXPERIMENTS[f"table{number}"].reported_aps.items()
    }
)
PAPER_CONFIGS = sorted({name for name, _ in PUBLISHED_RESULTS})


@pytest.mark.parametrize("name", PAPER_CONFIGS)
def test_config_matches_the_paper(name):
    cfg = load_config(name)
    detector, backbone, metric, *variant, dataset = name.split("_")
    overlap, _, suffix = metric.partition("-")
    train_cfg, is_dota = cfg.model.train_cfg, dataset.startswith("dota")

    # The keys are (pos_iou_thr, neg_iou_thr, min_pos_iou).
    if detector == "fr-o":
        assigners = {
            (0.7, 0.3, 0.3): train_cfg.rpn.assigner,
            (0.5, 0.5, 0.5): train_cfg.rcnn.assigner,
        }
        expected_lam = 1
    else:
        assigners = {(0.5, 0.4, 0): train_cfg.assigner}
        assert cfg.model.bbox_head.anchor_generator.scales_per_octave == (1 if variant else 3)
        expected_lam = THREE_SCALE_DOTA_LAMS.get(metric, 1) if is_dota and not variant else 1
    for expected_thresholds, assigner in assigners.items():
        thresholds = assigner.pos_iou_thr, assigner.neg_iou_thr
        assert (*cfg.get("iou_thresholds", thresholds), assigner.min_pos_iou) == expected_thresholds
        is_calibrated = thresholds != expected_thresholds[:2]
        assert is_calibrated == (suffix == "e")
        assert assigner.overlap == overlap
        assert assigner.get("lam", 1) == expected_lam
        assert assigner.constraint == dict(hc="hard", sc="soft").get(suffix)

    batch_size = cfg.train_dataloader.batch_size
    schedule = batch_size, cfg.train_cfg.max_epochs, cfg.param_scheduler[1].milestones
    dota_schedule = (2, 12, [8, 11]) if detector == "fr-o" else (2, 24, [16, 22])
    assert schedule == (dota_schedule if is_dota else (1, 120, [80, 110]))
    assert cfg.optim_wrapper.optimizer.lr == 0.00125 * batch_size
    assert cfg.auto_scale_lr.base_batch_size == batch_size

    input_size = 1024 if is_dota else 800 if backbone == "r101" else 416
    assert f"r{cfg.model.backbone.depth}" == backbone
    assert get_resize_scale(cfg.test_dataloader.dataset) == (input_size, input_size)


def test_manual_lists_every_config_with_its_published_result():
    lines = (CONFIG_DIRECTORY.parent / "docs/paper.md").read_text(encoding="utf-8").splitlines()
    assert len(PUBLISHED_RESULTS) == 43
    for name, published_ap in PUBLISHED_RESULTS:
        assert any(f"`{name}`" in line and f"{published_ap:.2f}" in line for line in lines), name
