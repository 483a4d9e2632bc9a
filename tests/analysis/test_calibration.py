import re

import pytest
import torch

from mmsiou.analysis.anchor_setup import AnchorSetup
from mmsiou.analysis.calibration import calibrate
from mmsiou.errors import InputError
from mmsiou.utils.builtin_configs import find_config
from mmsiou.utils.config import load_config


def count_positives_and_negatives(assign_results):
    assigned_gt_inds = torch.cat([result.gt_inds for result in assign_results])
    return [int((assigned_gt_inds > 0).sum()), int((assigned_gt_inds == 0).sum())]


def test_printed_thresholds_reproduce_the_iou_counts_and_are_a_fixed_point(
    run, harbor_data_root, run_configured_assigner, tmp_path
):
    options = "--cfg-options", f"data_root={harbor_data_root}"
    status, output = run("calibrate", "demo", *options)
    assert status == 0
    config_lines = output.partition("For your config:\n")[2].splitlines()[:2]
    config_path = tmp_path / "calibrated.py"
    config_path.write_text("\n".join([f"_base_ = {find_config('demo')!r}", *config_lines]))

    def count_anchors(config, **assigner_overrides):
        cfg = load_config(config, {"data_root": str(harbor_data_root)})
        return count_positives_and_negatives(run_configured_assigner(cfg, **assigner_overrides))

    iou_counts = count_anchors("demo", overlap="iou", constraint=None)
    calibrated_counts = count_anchors(str(config_path))
    assert count_anchors("demo") != pytest.approx(iou_counts, abs=12)
    assert calibrated_counts == pytest.approx(iou_counts, abs=12)
    assert re.search(r"IoU .* {:,} +{:,}".format(*iou_counts), output)
    assert re.search(r"Calibrated .* {:,} +{:,}".format(*calibrated_counts), output)

    status, output = run("calibrate", config_path, *options)
    assert status == 0
    assert config_lines[1] in output


@pytest.mark.parametrize(
    ("config", "expected_status", "expected_text"),
    [
        ("fr-o_tiny_siou-sc_hrsc", 0, "train_cfg=dict(rpn=dict(assigner="),
        ("retinanet-h_tiny_siou-sc_atss_hrsc", 1, "ATSS has neither"),
    ],
)
def test_an_rpn_is_calibrated_and_atss_is_rejected(
    run, real_data, config, expected_status, expected_text
):
    options = f"data_root={real_data / 'hrsc'}", "train_dataloader.dataset.indices=9"
    status, output = run("calibrate", config, "--cfg-options", *options)
    assert status == expected_status
    assert expected_text in output


def test_a_range_as_neg_iou_thr_is_rejected():
    cfg = load_config("demo", {"model.train_cfg.assigner.neg_iou_thr": (0.1, 0.4)})
    with pytest.raises(InputError, match=r"neg_iou_thr=\(0.1, 0.4\) is a range"):
        calibrate(AnchorSetup(cfg), [])
