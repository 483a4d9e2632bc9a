import pytest
from samples import write_rows

from mmsiou.analysis.anchor_setup import AnchorSetup
from mmsiou.analysis.assignment_stats import compute_assignment_stats
from mmsiou.analysis.resized_samples import read_resized_samples
from mmsiou.utils.config import load_config


def test_positive_counts_equal_those_of_the_configured_assigner(
    harbor_data_root, run_configured_assigner
):
    cfg = load_config("demo", {"data_root": str(harbor_data_root)})
    stats = compute_assignment_stats(AnchorSetup(cfg), read_resized_samples(cfg).samples)
    expected = [
        int((result.gt_inds == gt_index + 1).sum())
        for result in run_configured_assigner(cfg)
        for gt_index in range(result.num_gts)
    ]
    assert stats.config_matches.positive_counts.tolist() == expected
    assert stats.matches_by_lam[1].positive_counts.tolist() == expected


def test_angles_and_aspect_ratios_refer_to_the_long_side(tmp_path):
    horizontal = [10, 10, 90, 10, 90, 30, 10, 30, "ship"]
    vertical = [10, 10, 20, 10, 20, 50, 10, 50, "ship"]
    diagonal = [0, 0, 30, 30, 20, 40, -10, 10, "ship"]
    write_rows(tmp_path / "train/annfiles", a=[horizontal, vertical, diagonal])
    cfg = load_config("demo", {"data_root": str(tmp_path)})
    stats = compute_assignment_stats(AnchorSetup(cfg), read_resized_samples(cfg).samples)
    assert stats.angles.tolist() == pytest.approx([0, 90, 45], abs=1e-3)
    assert stats.aspect_ratios.tolist() == pytest.approx([4, 4, 3])
    assert stats.sizes.tolist() == pytest.approx([40, 20, 600**0.5])
