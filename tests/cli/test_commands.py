"""The commands that run a model, on the demo's config."""

import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from mmdet.apis import inference_detector, init_detector
from PIL import Image

from mmsiou.cli import main
from mmsiou.datasets.synthetic.harbors import write_scenes

TOOLS_DIRECTORY = Path(__file__).parents[2] / "tools"
ASSIGNER = "model.train_cfg.assigner"


def run_tool(name, *arguments):
    """Run a script of tools/ in a subprocess, check that it succeeds, and return its stdout."""
    command = sys.executable, TOOLS_DIRECTORY / name, *arguments
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def make_options(work_dir, data_directory):
    return "--work-dir", str(work_dir), "--cfg-options", f"data_root={data_directory / 'scenes'}"


@pytest.fixture(scope="module")
def work_dir(tmp_path_factory):
    """Holds `scenes/`, and the results of one short epoch through tools/train.py."""
    directory = tmp_path_factory.mktemp("run")
    write_scenes(directory / "scenes/train", 6, seed=0)
    write_scenes(directory / "scenes/test", 2, seed=1)
    options = *make_options(directory, directory), "train_cfg.max_epochs=1"
    output = run_tool("train.py", "demo", "--amp", *options)
    assert "OneDL" not in output
    assert "Line NMS" not in output
    return directory


@pytest.fixture
def options(work_dir):
    return make_options(work_dir, work_dir)


def test_resume_prefers_the_last_checkpoint_to_load_from(work_dir, options, capsys):
    for epoch_count in (2, 3):
        overrides = f"train_cfg.max_epochs={epoch_count}", f"load_from={work_dir / 'epoch_1.pth'}"
        assert main(["train", "demo", "--resume", *options, *overrides]) == 0
        assert f"resumed epoch: {epoch_count - 1}," in capsys.readouterr().out
    assert torch.load(work_dir / "epoch_3.pth", weights_only=False)["meta"]["iter"] == 9


def test_resume_in_an_empty_work_dir_resumes_a_load_from_override(run, work_dir, tmp_path):
    overrides = "train_cfg.max_epochs=2", f"load_from={work_dir / 'epoch_1.pth'}"
    status, output = run("train", "demo", "--resume", *make_options(tmp_path, work_dir), *overrides)
    assert status == 0
    assert "resumed epoch: 1," in output


def test_test_prints_ap_and_saves_detections_and_images(work_dir, options):
    output_options = "--out", work_dir / "out.pkl", "--show-dir", "shown"
    output = run_tool("test.py", "demo", work_dir / "epoch_1.pth", *output_options, *options)
    assert re.search(r"AP50_voc07 +AP50_voc12 +AP75_voc07 +AP75_voc12", output)
    assert len(pickle.loads((work_dir / "out.pkl").read_bytes())) == 2
    assert len(list(work_dir.glob("*/shown/*.png"))) == 2


def test_rotated_ap_on_an_unlabeled_split_requires_an_output_file(work_dir, options, capsys):
    shutil.copytree(work_dir / "scenes/test/images", work_dir / "scenes/new/images")
    command = ["test", "demo", str(work_dir / "epoch_1.pth"), *options]
    command += "test_dataloader.dataset.split=new", "test_evaluator.type=mmsiou.RotatedAP"
    assert main(command) == 1
    assert "no labeled objects" in capsys.readouterr().err
    assert main([*command, "--out", str(work_dir / "new.pkl")]) == 0
    assert len(pickle.loads((work_dir / "new.pkl").read_bytes())) == 2


@pytest.mark.parametrize(
    ("command", "overrides", "message"),
    [
        ("train dmo", "", "'dmo' does not exist"),
        ("train dmo", "", " is demo"),
        ("train demo", "data_root=nowhere", "'nowhere' does not exist"),
        ("train demo", "lam", "'lam' has no value"),
        ("train demo", f"{ASSIGNER}.lam=-1", "lam=-1 is not valid"),
        ("train demo", f"{ASSIGNER}.overlap=SIoU", "overlap='SIoU' is unknown"),
        ("train demo --auto-scale-lr", "auto_scale_lr=None", "base_batch_size"),
        ("test demo none.pth", "", "'none.pth' does not exist"),
        ("test demo epoch_1.pth --out a.json", "", "End its name with .pkl"),
        ("test demo epoch_1.pth", "model.bbox_head.num_classes=3", "num_classes=3 (checkpoint"),
        ("train demo", "model.bbox_head.type=mmdet.RetinaHead", "cannot run mmsiou.NMS"),
        ("train demo", "model.test_cfg.nms.type=mmsiou.FeatureNMS", "needs embeddings"),
        ("tune-nms demo none.pth", "", "'none.pth' does not exist"),
        ("tune-nms demo epoch_1.pth", "model.bbox_head.num_classes=3", "contradicts"),
        ("train demo", "model.test_cfg.nms.iou_threshold=2", "iou_threshold=2 is not valid"),
        ("test demo truncated.pth", "", "Could not read the checkpoint"),
    ],
)
def test_invalid_input_prints_one_line(
    work_dir, options, capsys, monkeypatch, command, overrides, message
):
    monkeypatch.chdir(work_dir)
    Path("truncated.pth").write_bytes(Path("epoch_1.pth").read_bytes()[:5000])
    flags = ["--overwrite"] if command.startswith("train") else []
    assert main([*command.split(), *flags, *options, *overrides.split()]) == 1
    assert Path("epoch_1.pth").exists()
    assert re.fullmatch(f"mmsiou: .*{re.escape(message)}.*\n", capsys.readouterr().err)


def test_demo_learns_and_draws(tmp_path, capsys):
    assert main(["demo", "--work-dir", str(tmp_path)]) == 0
    assert float(re.search(r"AP50 ([\d.]+)", capsys.readouterr().out)[1]) >= 0.7
    image, orange = Image.open(tmp_path / "detections.png"), (255, 165, 0)
    assert orange in {color for _, color in image.getcolors(2**24)}


def test_mmdetections_inference_api_loads_our_checkpoint(work_dir):
    image_path = str(next(work_dir.glob("scenes/test/images/*")))
    model = init_detector(work_dir / "demo.py", str(work_dir / "epoch_1.pth"), device="cpu")
    model.test_cfg.score_thr = 0.01
    detections = inference_detector(model, image_path).pred_instances
    assert len(detections) > 0
    assert detections.bboxes.shape[1] == 5


@pytest.mark.parametrize(
    "upstream_name", ["oriented_rcnn/oriented-rcnn-le90", "gliding_vertex/gliding-vertex-qbox"]
)
def test_predict_accepts_an_upstream_config_and_checkpoint(
    run, compiled_ops, work_dir, tmp_path, upstream_name
):
    config, checkpoint = tmp_path / "upstream.py", tmp_path / "upstream.pth"
    config.write_text(
        f"_base_ = 'mmrotate::{upstream_name}_r50_fpn_1x_dota.py'\n"
        "model = dict(backbone=dict(depth=18, base_channels=16, init_cfg=None),\n"
        "    neck=dict(in_channels=[16, 32, 64, 128]), test_cfg=dict(rpn=dict(nms_pre=5)))\n"
        "test_dataloader = _base_.test_dataloader\n"
        "test_dataloader.dataset.pipeline[1].scale = (256, 256)"
    )
    torch.save(init_detector(config, device="cpu", palette="random").state_dict(), checkpoint)
    inputs = config, checkpoint, work_dir / "scenes/test/images"
    assert run("predict", *inputs, "--out", tmp_path / "a.txt", "--score-thr", 0.01)[0] == 0
    assert " harbor 0.0" in (tmp_path / "a.txt").read_text()
