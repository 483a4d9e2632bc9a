"""The launch scripts in tools/, with two CPU processes and a stub of `srun`."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from mmsiou import apis
from mmsiou.datasets.synthetic.harbors import write_scenes
from mmsiou.utils.config import load_config

TOOLS_DIRECTORY = Path(__file__).parents[2] / "tools"
RECORDER_MODULE = """
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class RecorderHook(Hook):
    gt_count = 0

    def before_train_iter(self, runner, batch_idx, data_batch):
        self.gt_count += sum(len(sample.gt_instances) for sample in data_batch["data_samples"])

    def after_train(self, runner):
        lr = runner.optim_wrapper.param_groups[0]["initial_lr"]
        record = dict(gt_count=self.gt_count, weights=runner.model.module.state_dict(), lr=lr)
        torch.save(record, f"rank{runner.rank}.pt")
"""


def run_script(name, *arguments, cwd, **variables):
    """Run a script of tools/ with `cwd` on PATH, check that it succeeds, and return its stdout."""
    with socket.socket() as temporary_socket:
        temporary_socket.bind(("127.0.0.1", 0))
        port = str(temporary_socket.getsockname()[1])
    path = os.pathsep.join([str(cwd), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | dict(PORT=port, PATH=path, PYTHONPATH=str(cwd), CUDA_VISIBLE_DEVICES="")
    command = [TOOLS_DIRECTORY / name, *map(str, arguments)]
    process = subprocess.run(command, cwd=cwd, env=env | variables, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def make_tiny_two_stage_model(config_name, backbone):
    options = {
        "model.roi_head.bbox_head.num_classes": 1,
        "model.test_cfg.rpn.max_per_img": 50,
        "model.train_cfg.rcnn.sampler.num": 32,
        "model.roi_head.bbox_head.fc_out_channels": 32,
    }
    neck = dict(type="mmdet.FPN", in_channels=[16, 32, 64], out_channels=256, num_outs=5)
    return load_config(config_name, options).model | dict(backbone=backbone, neck=neck)


@pytest.mark.parametrize("config_name", ["demo", "fr-o_r50_siou-sc_dota"])
def test_two_ranks_stay_synchronized_when_one_has_no_objects(config_name, tmp_path):
    write_scenes(tmp_path / "train", 8, seed=0)
    write_scenes(tmp_path / "val", 5, seed=1)
    for label_path in sorted((tmp_path / "train").glob("*/*.txt"))[1::2]:
        label_path.write_text("")
    options = {"data_root": str(tmp_path), "train_cfg.max_epochs": 2}
    cfg = load_config("demo", options, str(tmp_path))
    cfg.train_dataloader.update(sampler=dict(shuffle=False), dataset=dict(filter_cfg=None))
    cfg.model.test_cfg.score_thr, cfg.test_dataloader.dataset.split = 0, "val"
    if config_name != "demo":
        cfg.model = make_tiny_two_stage_model(config_name, cfg.model.backbone)
    cfg.custom_hooks.append(dict(type="RecorderHook"))
    cfg.custom_imports = dict(imports=["recorder"])
    cfg.val_evaluator = cfg.test_evaluator = dict(type="mmsiou.RotatedAP", iou_thrs=0.05)
    cfg.dump(tmp_path / "config.py")
    (tmp_path / "recorder.py").write_text(RECORDER_MODULE)

    run_script("dist_train.sh", "config.py", 2, cwd=tmp_path)
    rank0, rank1 = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    assert rank0["gt_count"] > 0
    assert rank1["gt_count"] == 0
    assert rank0["lr"] == 2 * cfg.optim_wrapper.optimizer.lr
    torch.testing.assert_close(rank0["weights"], rank1["weights"], rtol=0, atol=0)

    log_path = next(tmp_path.glob("*/vis_data/scalars.json"))
    distributed_metrics = json.loads(log_path.read_text().splitlines()[-1])
    cfg.custom_hooks = []
    metrics = apis.test(cfg, tmp_path / "epoch_2.pth")
    assert max(metrics.values()) > 0
    assert metrics == pytest.approx({name: distributed_metrics[name] for name in metrics})
    if config_name == "demo":
        output = run_script("dist_test.sh", "config.py", "epoch_2.pth", 2, cwd=tmp_path)
        for name, value in metrics.items():
            assert f"{name}: {value:.4f}" in output


def test_the_slurm_scripts_pass_all_arguments_to_srun(tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\nprintf "%s|" "$@"')
    (tmp_path / "srun").chmod(0o755)
    argv = run_script(
        "slurm_train.sh", "gpu", "a job", "c.py", "my work", "--amp", cwd=tmp_path, GPUS="4"
    )
    assert "--job-name|a job|--ntasks|4|--ntasks-per-node|4|--gres|gpu:4|" in argv
    assert argv.endswith("train.py|c.py|--work-dir|my work|--amp|--launcher|slurm|")
    argv = run_script(
        "slurm_test.sh", "gpu", "job", "c.py", "w.pth", cwd=tmp_path, SRUN_ARGS="-t 5"
    )
    assert re.search(r"\|-t\|5\|python\|-u\|.*test.py\|c.py\|w.pth\|--launcher\|slurm\|$", argv)
