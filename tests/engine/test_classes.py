from pathlib import Path

import torch

from mmsiou.engine.builder import build_runner
from mmsiou.utils.config import load_config


def test_auto_classes_come_from_the_labels_and_then_from_the_checkpoint(run, user_config):
    assert run("train", user_config)[0] == 0
    checkpoint = torch.load("work/epoch_2.pth", weights_only=True)
    assert checkpoint["meta"]["dataset_meta"]["classes"] == ("barge", "ship")
    class_count, anchor_count = 2, 3
    assert len(checkpoint["state_dict"]["bbox_head.retina_cls.bias"]) == class_count * anchor_count
    Path("train").rename("removed")
    assert run("test", user_config, "work/epoch_2.pth", "--allow-training-scenes")[0] == 0
    assert run("predict", user_config, "work/epoch_2.pth", "test/images", "--out", "output")[0] == 0
    assert Path("output/Task1_barge.txt").exists()


def test_auto_classes_include_a_class_that_only_the_test_split_has(user_config):
    label_path = min(Path("test/annfiles").iterdir())
    label_path.write_text(label_path.read_text().replace("ship", "yacht", 1))
    assert build_runner(load_config(user_config)).cfg.data_classes == ("barge", "ship", "yacht")
