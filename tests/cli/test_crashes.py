"""Recovery from signals, a full disk (simulated by RLIMIT_FSIZE) and corrupt input."""

import os
import random
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import rasterio
import torch

from mmsiou import apis
from mmsiou.datasets.synthetic.harbors import write_scenes
from mmsiou.errors import InputError
from mmsiou.io.annotations.crowdhuman import read_odgt
from mmsiou.io.task_files import read_detections

CFG_OPTIONS = "--cfg-options", "data_root=.", "model.test_cfg.score_thr=0.001"
TRAIN = "train", "demo", "--work-dir", "work"
TEST = "test", "demo", "work/epoch_1.pth", "--work-dir", "work"
PREDICT = "predict", "demo", "work/epoch_1.pth", "test/images", "--overwrite", "--out"
KILL_BEFORE_RENAME_SCRIPT = """
import os, pathlib, sys
from mmsiou.cli import main
pathlib.Path.replace = lambda *_: os.kill(os.getpid(), 9)
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def data_root(tmp_path_factory):
    """Holds `train/`, `test/`, and a checkpoint in `work/`."""
    directory = tmp_path_factory.mktemp("crashes")
    for seed, split in enumerate(("train", "test")):
        write_scenes(directory / split, 4, seed)
    options = {"data_root": directory, "train_cfg.max_epochs": 1}
    apis.train("demo", work_dir=directory / "work", options=options)
    return directory


@contextmanager
def limit_file_size(max_bytes):
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


@pytest.mark.parametrize(
    ("command", "output_path"),
    [
        ((*TEST, "--overwrite", "--out", "out.pkl"), "out.pkl"),
        ((*TEST, "--submission", "zips", "--overwrite"), "zips/Task1.zip"),
        ((*PREDICT, "a.geojson"), "a.geojson"),
        ((*PREDICT, "a.gpkg"), "a.gpkg"),
    ],
)
def test_a_full_disk_preserves_the_previous_output(
    run, data_root, monkeypatch, command, output_path
):
    monkeypatch.chdir(data_root)
    command = *command, *CFG_OPTIONS, "log_level=ERROR"
    assert run(*command)[0] == 0
    previous_content = Path(output_path).read_bytes()
    with limit_file_size(len(previous_content) // 2):
        status, output = run(*command)
    assert status == 1
    assert output.splitlines()[-1].startswith("mmsiou: ")
    assert Path(output_path).read_bytes() == previous_content
    assert not list(data_root.rglob("*.partial"))


def test_prepare_resumes_after_a_full_disk(run, data_root, tmp_path):
    with limit_file_size(20_000):
        assert run("prepare", data_root / "train", tmp_path)[0] == 1
    assert not list(tmp_path.glob("images/*"))
    status, output = run("prepare", data_root / "train", tmp_path)
    assert status == 0
    assert "4 scenes, 4 tiles" in output


@pytest.mark.parametrize(
    ("command", "output_path"),
    [
        ((*TRAIN, "--resume", *CFG_OPTIONS, "train_cfg.max_epochs=2"), "work/epoch_2.pth"),
        ((*TEST, "--submission", "killed", *CFG_OPTIONS), "killed/Task2.zip"),
        ((*PREDICT, "b.csv", *CFG_OPTIONS), "b.csv"),
    ],
)
def test_a_rerun_completes_a_command_that_was_killed_while_writing(
    run, data_root, monkeypatch, command, output_path
):
    monkeypatch.chdir(data_root)
    process = subprocess.run(
        [sys.executable, "-c", KILL_BEFORE_RENAME_SCRIPT, *command], capture_output=True
    )
    assert process.returncode == -signal.SIGKILL
    assert not Path(output_path).exists()
    assert torch.load("work/epoch_1.pth")["meta"]["epoch"] == 1
    assert run(*command)[0] == 0
    assert Path(output_path).exists()
    assert not list(data_root.rglob("*.partial"))


def test_ctrl_c_terminates_the_loader_workers(data_root, tmp_path):
    overrides = "train_dataloader.num_workers=2", "train_dataloader.persistent_workers=True"
    command = *TRAIN[:3], tmp_path, *CFG_OPTIONS, *overrides, "train_cfg.max_epochs=999"
    with subprocess.Popen(
        [Path(sys.executable).with_name("mmsiou"), *command],
        cwd=data_root,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stdout if "Epoch(train)" in line)
        child_pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130
    assert child_pids
    assert not any(Path("/proc", pid).exists() for pid in child_pids)


def test_the_error_names_a_corrupt_training_image(run, tmp_path):
    write_scenes(tmp_path / "train", 2, seed=0)
    image_path = min(tmp_path.glob("train/images/*"))
    image_path.write_bytes(b"not an image")
    status, output = run(
        "train", "demo", "--work-dir", tmp_path, "--cfg-options", f"data_root={tmp_path}"
    )
    assert status == 1
    assert f"mmsiou: {image_path} cannot be read" in output


@pytest.mark.parametrize(
    ("width", "height", "message"),
    [(2_000_000, 2000, "decoded at once"), (10**6, 10**6, "the limit is")],
)
def test_an_oversized_scene_is_rejected_before_it_is_read(run, tmp_path, width, height, message):
    (tmp_path / "raw/images").mkdir(parents=True)
    layout = dict(tiled=True, blockxsize=4096, blockysize=4096, sparse_ok=True, bigtiff=True)
    profile = dict(width=width, height=height, count=1, dtype="uint16", **layout)
    rasterio.open(tmp_path / "raw/images/a.tif", "w", **profile).close()
    status, output = run("prepare", tmp_path / "raw", tmp_path / "tiles")
    assert status == 1
    assert message in output


@pytest.mark.parametrize(
    ("file_name", "valid_text", "read_file"),
    [
        ("Task1_a.txt", "P1 0.5 1 2 9 2 9 6 1 6\n" * 2, lambda path: read_detections(path.parent)),
        (
            "a.odgt",
            '{"ID": "a", "gtboxes": [{"tag": "person", "fbox": [1, 2, 3, 4], "extra": {}}]}',
            read_odgt,
        ),
    ],
)
def test_fuzzed_text_raises_only_input_errors(tmp_path, file_name, valid_text, read_file):
    rng, path, error_count = random.Random(0), tmp_path / file_name, 0
    tokens = ["", "nan", "1e999", ",", '"', "[]", "\n", " ", "null", "\0"]
    for _ in range(500):
        offset = rng.randrange(len(valid_text))
        token, deleted_count = rng.choice(tokens), rng.choice([0, 1, 4])
        path.write_text(valid_text[:offset] + token + valid_text[offset + deleted_count :])
        try:
            read_file(path)
        except InputError:
            error_count += 1
    assert error_count > 100
