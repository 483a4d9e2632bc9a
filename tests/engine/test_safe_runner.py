import errno
import os
from pathlib import Path

import mmengine.runner
import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer

from mmsiou.apis import training
from mmsiou.engine.builder import build_runner
from mmsiou.engine.checkpoints import read_checkpoint
from mmsiou.utils.config import load_config


def test_full_disk_keeps_the_previous_checkpoint_for_resuming(run, user_config, monkeypatch):
    def fail_in_second_epoch(checkpoint, path, **_):
        if checkpoint["meta"]["epoch"] < 2:
            return torch.save(checkpoint, path)
        Path(path).write_bytes(b"PK")
        Path("work/last_checkpoint").write_text("")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(mmengine.runner.runner, "save_checkpoint", fail_in_second_epoch)
        status, output = run("train", user_config)
    assert status == 1
    assert "No space left" in output
    assert [path.name for path in Path("work").glob("*.pth*")] == ["epoch_1.pth"]
    status, output = run("train", user_config, "--resume")
    assert status == 0
    assert "resumed epoch: 1," in output
    assert Path("work/epoch_2.pth").exists()


@pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "non-zip"])
def test_checkpoints_are_interchangeable_with_mmengine(run, user_config, is_zip):
    """MMRotate publishes its models in torch's non-zip format."""
    cfg = build_runner(load_config(user_config)).cfg
    cfg.train_cfg.max_epochs = 1
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    mmengine.runner.Runner.from_cfg(cfg).train()
    checkpoint = torch.load("work/epoch_1.pth", weights_only=False)
    checkpoint["message_hub"]["runtime_info"]["best_score"] = np.float64(0.5)
    checkpoint["meta"]["config"] = "open('executed', 'w')"
    torch.save(checkpoint, "work/epoch_1.pth", _use_new_zipfile_serialization=is_zip)
    assert checkpoint["message_hub"]["log_scalars"]
    assert read_checkpoint("work/epoch_1.pth")["message_hub"]["runtime_info"]["best_score"] == 0.5

    status, output = run("train", user_config, "--resume")
    assert status == 0
    assert "resumed epoch: 1," in output
    assert not Path("executed").exists()

    cfg.train_cfg.max_epochs, cfg.resume = 3, True
    cfg.experiment_name = "resumed"  # runs with the same name and start second share their logs
    (runner := mmengine.runner.Runner.from_cfg(cfg)).train()
    assert len(runner.message_hub.log_scalars["train/loss"].data[0]) == 1


@pytest.mark.parametrize(
    "payload",
    [
        (os.mkdir, ("executed",)),
        (Path.touch, (Path("executed"),)),
        (eval, ("open('executed', 'w')",)),
    ],
)
@pytest.mark.parametrize("runner_type", ["mmsiou.Runner", None])
def test_checkpoint_cannot_run_code(run, user_config, payload, runner_type):
    class Payload:
        def __reduce__(self):
            return payload

    cfg = build_runner(load_config(user_config)).cfg
    if runner_type is None:
        cfg.pop("runner_type")
    cfg.dump("resolved.py")
    torch.save(dict(state_dict={}, meta=dict(extra=Payload())), "unsafe.pth")
    status, output = run("test", "resolved.py", "unsafe.pth")
    assert status == 1
    assert "unsafe.pth" in output.splitlines()[-1]
    assert not Path("executed").exists()

    cfg.model.backbone.init_cfg = dict(type="Pretrained", checkpoint="unsafe.pth")
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    cfg.dump("resolved.py")
    status, output = run("train", "resolved.py")
    # The unpickler rejects the file, or replaces the payload and then finds no weights.
    assert status == 1
    assert "unsafe.pth" in output.splitlines()[-1]
    assert not Path("executed").exists()


@pytest.mark.parametrize("source", ["initial.pth", "https://example.invalid/models/initial.pth"])
def test_upstream_init_cfg_loads_a_file_or_a_cached_download(user_config, monkeypatch, source):
    monkeypatch.setenv("TORCH_HOME", ".")
    monkeypatch.delattr(torch.hub, "download_url_to_file")
    Path("hub/checkpoints").mkdir(parents=True)
    state_dict = build_runner(cfg := load_config(user_config)).model.state_dict()
    checkpoint = dict(state_dict=state_dict, message_hub=dict(loss=HistoryBuffer()))
    torch.save(checkpoint, "hub/checkpoints/initial.pth" if "://" in source else source)
    cfg.model.backbone.init_cfg = dict(type="Pretrained", checkpoint=source, prefix="backbone")
    cfg.update(param_scheduler=None, optim_wrapper=dict(optimizer=dict(type="SGD", lr=0)))
    backbone = training.train(cfg).model.backbone
    assert backbone.init_cfg["checkpoint"] == source
    for key, parameter in backbone.named_parameters():
        assert torch.equal(parameter, state_dict[f"backbone.{key}"])


def test_resuming_a_fine_tuning_run_without_a_checkpoint_restarts_it(run, user_config):
    assert run("train", user_config)[0] == 0
    Path("fine_tune.py").write_text(f"_base_ = {user_config!r}\nload_from = 'work/epoch_2.pth'")
    status, output = run("train", "fine_tune.py", "--resume", "--work-dir", "fine_tuned")
    assert status == 0
    assert "Load checkpoint from work/epoch_2.pth" in output
    assert "resumed epoch" not in output
    assert Path("fine_tuned/epoch_1.pth").exists()

    # A `load_from` on the command line names the checkpoint to resume.
    options = "--cfg-options", "load_from=work/epoch_1.pth"
    status, output = run("train", user_config, "--resume", "--work-dir", "new", *options)
    assert status == 0
    assert "resumed epoch: 1," in output
