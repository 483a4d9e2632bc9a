"""`mmsiou reproduce`, and the planning of its trials."""

import json

import pytest
from mmengine import Config

from mmsiou.analysis.data_fingerprints import compute_data_fingerprint
from mmsiou.analysis.experiments import format_markdown_table, plan_experiments
from mmsiou.datasets.synthetic.harbors import write_scenes
from mmsiou.errors import InputError
from mmsiou.utils.builtin_configs import find_config
from mmsiou.utils.stack import import_stack


@pytest.fixture
def plan(tmp_path):
    import_stack()
    return lambda name, seeds, lams: plan_experiments([name], seeds, lams, {}, False, tmp_path)


def test_a_sweep_continues_after_a_failure_and_skips_completed_trials(run, tmp_path):
    write_scenes(tmp_path / "train", 4, seed=0)
    write_scenes(tmp_path / "test", 2, seed=1)
    (tmp_path / "broken.py").write_text(
        f"_base_ = {find_config('demo')!r}\nmodel = dict(neck=dict(in_channels=[1, 2, 3]))"
    )
    work_dir = tmp_path / "work"
    overrides = f"data_root={tmp_path}", "train_cfg.max_epochs=1"
    options = "--lam", 0.5, "--work-dir", work_dir, "--cfg-options", *overrides
    status, output = run("reproduce", tmp_path / "broken.py", "demo", *options)
    assert status == 1
    assert "broken, λ 0.5, seed 0 failed: RuntimeError" in output
    table = (work_dir / "broken-and-more-lam.md").read_text()
    assert "| `broken, λ 0.5` | 0, 1 failed |" in table
    assert "| `demo, λ 0.5` | 1 | " in table
    assert "lam=0.5" in (work_dir / "demo_lam0.5/seed0/demo.py").read_text()

    record_path = work_dir / "demo_lam0.5/seed0/trial.json"
    record = json.loads(record_path.read_text())
    record_path.write_text(json.dumps(record | dict(metrics={"a/AP50_voc07": 0.125})))
    status, output = run("reproduce", "demo", *options)
    assert status == 0
    assert "finished earlier" in output
    assert "| 12.5 |" in output
    assert (work_dir / "demo-lam.png").stat().st_size > 0

    status, output = run("reproduce", "demo", *options, "train_cfg.max_epochs=2")
    assert status == 1
    assert "contains a run with other settings" in output

    checkpoint_path = record_path.with_name("epoch_1.pth")
    modification_time = checkpoint_path.stat().st_mtime_ns
    min(tmp_path.glob("test/annfiles/*")).write_text("")
    status, output = run("reproduce", "demo", *options)
    assert status == 0
    assert "| 12.5 |" not in output
    assert checkpoint_path.stat().st_mtime_ns == modification_time

    min(tmp_path.glob("train/annfiles/*")).write_text("")
    status, output = run("reproduce", "demo", *options)
    assert status == 1
    assert "training images or labels have changed" in output


def test_the_data_fingerprint_of_a_parsed_dataset_follows_its_labels(tmp_path):
    import_stack()
    dataset = dict(type="mmdet.BaseDetDataset", ann_file="labels.json")
    cfg = Config(dict(data_root=str(tmp_path), test_dataloader=dict(dataset=dataset)))

    def compute_fingerprint(bbox):
        sample = dict(img_path="Images/a.jpg", instances=[dict(bbox=bbox, bbox_label=0)])
        (tmp_path / "labels.json").write_text(json.dumps(dict(metainfo={}, data_list=[sample])))
        return compute_data_fingerprint(cfg, "test", {})

    expected = compute_fingerprint([0, 0, 4, 4])
    assert compute_fingerprint([0, 0, 4, 4]) == expected
    assert compute_fingerprint([0, 0, 4, 5]) != expected


def test_a_sweep_sets_lam_in_every_stage_with_a_center_constraint(plan):
    (row,) = plan("roi-trans_r50_siou-sc_dota", seeds=[3, 4], lams=[0.4])
    cfg = row.trials[4].load_config()
    stages = cfg.model.train_cfg.rpn, *cfg.model.train_cfg.rcnn
    assert [stage.assigner.get("lam") for stage in stages] == [0.4, 0.4, None]
    assert cfg.randomness.seed == 4


def test_a_sweep_requires_a_center_constraint(plan):
    with pytest.raises(InputError, match="no center constraint"):
        plan("fr-o_r50_iou_dota", seeds=[0], lams=[0.5])


def test_an_experiment_supplies_its_sweep_and_overrides(plan):
    rows = plan("fig6", seeds=[0], lams=[])
    assert len(rows) == 12
    assert rows[0].trials[0].load_config().test_dataloader.dataset.split == "val"


def test_the_table_has_the_mean_and_standard_deviation(plan):
    (row,) = plan("demo", seeds=[3, 4], lams=[])
    for value in (0.5, 0.7):
        row.add_metrics({"dota/mAP": value})
    assert "| 2 | 60.0 ± 14.1 |" in format_markdown_table([row])
