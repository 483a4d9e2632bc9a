from pathlib import Path

import pytest
import torch

from mmsiou import apis
from mmsiou.errors import InputError

BASE_OPTIONS = {
    "train_dataloader.batch_size": 1,
    "default_hooks.checkpoint.max_keep_ckpts": -1,
    "log_level": "ERROR",
    **dict.fromkeys(["val_cfg", "val_dataloader", "val_evaluator"]),
}
ONE_CYCLE = [dict(type="OneCycleLR", eta_max=0.01, by_epoch=False)]
STEPS = [
    dict(type="LinearLR", by_epoch=False, end=5),
    dict(type="MultiStepLR", milestones=[1], gamma=0.5),
]


def train(config, options, **kwargs):
    return apis.train(config, options=BASE_OPTIONS | options, **kwargs)


def get_learning_rates(runner):
    return runner.message_hub.get_scalar("train/lr").data[0].tolist()


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ({}, {"train_cfg.max_epochs": 3}),
        ({"param_scheduler": STEPS}, {"optim_wrapper.optimizer.lr": 1e-4}),
        ({"param_scheduler": None}, {"optim_wrapper.optimizer.lr": 1e-4}),
        ({}, {"optim_wrapper.optimizer.weight_decay": 0.5, "param_scheduler": STEPS}),
        ({}, {"train_dataloader.batch_size": 2}),
        ({"param_scheduler": ONE_CYCLE}, {}),
        ({"param_scheduler": ONE_CYCLE}, {"train_cfg.max_epochs": 3}),
    ],
)
def test_a_resumed_run_follows_the_schedule_of_its_config(user_config, options, changes):
    first_run = train(user_config, options)
    torch.load("work/epoch_1.pth", weights_only=True)
    Path("work/epoch_2.pth").unlink()
    actual = train(user_config, options | changes | {"experiment_name": "actual"}, resume=True)
    expected = train(user_config, options | changes | {"experiment_name": "expected"}, work_dir="b")
    epoch_length = len(expected.train_dataloader)
    assert get_learning_rates(actual) == pytest.approx(get_learning_rates(expected)[epoch_length:])
    actual_state, expected_state = (run.optim_wrapper.state_dict() for run in (actual, expected))
    assert actual_state["param_groups"] == expected_state["param_groups"]
    step_count = len(first_run.train_dataloader) + expected.iter - epoch_length
    assert actual_state["state"][0]["step"] == step_count


def test_a_change_that_cannot_be_applied_is_rejected_by_name(user_config):
    train(user_config, {"data_classes": ["ship", "barge"]})
    for changes, message in [
        ({"optim_wrapper.optimizer.type": "SGD"}, "optimizer.type"),
        ({"optim_wrapper.paramwise_cfg": dict(norm_decay_mult=0)}, "paramwise_cfg"),
        ({"data_classes": ["barge", "ship"]}, "classes"),
        ({"model.bbox_head.stacked_convs": 3}, "does not fit"),
        ({"param_scheduler": [dict(type="ReduceOnPlateauLR")]}, "validation metrics"),
    ]:
        with pytest.raises(InputError, match=message):
            train(user_config, {"data_classes": ["ship", "barge"]} | changes, resume=True)


def test_save_best_works_and_keeps_the_best_checkpoint_of_the_source_run(user_config):
    options = {
        "default_hooks.checkpoint.save_best": "auto",
        "val_evaluator": dict(_delete_=True, type="mmsiou.RotatedAP"),
        "val_dataloader.dataset.split": "test",
        "validate_on_training_scenes": True,
        "train_cfg.max_epochs": 1,
    }
    apis.train(user_config, options=options)
    (best_path,) = Path("work").glob("best_rotated_AP50_voc07_*.pth")
    checkpoint = torch.load("work/epoch_1.pth")
    checkpoint["message_hub"]["runtime_info"]["best_score"] = -1
    torch.save(checkpoint, "work/epoch_1.pth")
    options |= {"load_from": "work/epoch_1.pth", "train_cfg.max_epochs": 2}
    apis.train(user_config, options=options, work_dir="continued", resume=True)
    assert list(Path("continued").glob("best_*.pth"))
    assert best_path.exists()
