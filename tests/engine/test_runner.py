from mmsiou.engine.builder import build_runner
from mmsiou.utils.config import load_config


def test_top_level_data_root_applies_to_wrapped_datasets_unless_they_set_one(tmp_path):
    cfg = load_config("demo", {"data_root": "top_level", "log_level": "ERROR"}, str(tmp_path))
    cfg.train_dataloader.dataset = dict(
        type="RepeatDataset", times=2, dataset=cfg.train_dataloader.dataset
    )
    cfg.test_dataloader.dataset.data_root = "explicit"
    runner_cfg = build_runner(cfg).cfg
    assert runner_cfg.train_dataloader.dataset.dataset.data_root == "top_level"
    assert runner_cfg.test_dataloader.dataset.data_root == "explicit"
