import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from mmengine import Config

from mmsiou import apis
from mmsiou.apis.demo import HARBOR_DEMO, train_demo
from mmsiou.engine.work_directory import LOCK_NAME, reserve_work_directory
from mmsiou.errors import InputError

# Holds the lock, with a forked child that outlives it, as a data loader worker can.
LOCK_HOLDER_SCRIPT = f"""
import os, pathlib, sys
from mmsiou.utils.locking import lock_directory
with lock_directory(pathlib.Path(sys.argv[1]), {LOCK_NAME!r}):
    if os.fork():
        print("locked", flush=True)
    sys.stdin.read()
"""


def read_files():
    return {path.name: path.read_bytes() for path in Path("work").iterdir() if path.is_file()}


def test_an_earlier_run_is_replaced_only_with_overwrite(run, user_config):
    assert run("train", user_config)[0] == 0
    expected = read_files()
    init_cfg = "model.init_cfg.type=Pretrained model.init_cfg.checkpoint="
    for arguments, message in [
        ("", "delete them with --overwrite"),
        ("--overwrite --resume", "Pass only one"),
        ("--cfg-options load_from=work/epoch_2.pth", "which this run starts from"),
        ("--overwrite --cfg-options load_from=work/epoch_2.pth", "which this run starts from"),
        (f"--overwrite --cfg-options {init_cfg}work/epoch_1.pth", "which this run starts from"),
        ("--overwrite --cfg-options load_from=missing.pth", "does not exist"),
        ("--resume --cfg-options train_cfg.max_epochs=1", "beyond train_cfg.max_epochs=1"),
    ]:
        status, output = run("train", user_config, *arguments.split())
        assert status == 1
        assert message in output.splitlines()[-1]
        assert read_files() == expected
    apis.train(user_config, overwrite=True, options={"train_cfg.max_epochs": 1})
    assert [path.name for path in Path("work").glob("*.pth")] == ["epoch_1.pth"]
    assert "max_epochs=1" in Path("work", user_config).read_text()


def test_a_config_in_the_work_directory_is_not_replaced(user_config):
    expected = Path(user_config).read_text()
    apis.train(user_config, work_dir=".")
    assert Path(user_config).read_text() == expected


def test_checkpoints_with_a_custom_name_and_directory_are_protected(tmp_path):
    (tmp_path / "out/work").mkdir(parents=True)
    (tmp_path / "out/work/model_003.pt").touch()
    hook = dict(out_dir=str(tmp_path / "out"), filename_tmpl="model_{:03d}.pt")
    cfg = Config(dict(work_dir=str(tmp_path / "work"), default_hooks=dict(checkpoint=hook)))
    with pytest.raises(InputError, match="model_003"), reserve_work_directory(cfg, False):
        pass


def test_rank_0_needs_the_lock_which_ends_with_its_process(tmp_path, monkeypatch):
    def reserve_as_rank(rank):
        monkeypatch.setenv("RANK", str(rank))
        with reserve_work_directory(Config(dict(work_dir=str(tmp_path), launcher="pytorch")), True):
            pass

    command = sys.executable, "-c", LOCK_HOLDER_SCRIPT, tmp_path
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"locked\n"
        with pytest.raises(InputError, match="Another run is using"):
            reserve_as_rank(0)
        reserve_as_rank(1)
        os.kill(process.pid, signal.SIGKILL)
        process.wait()
        reserve_as_rank(0)


def test_the_demo_replaces_only_its_own_run(user_config):
    demo = HARBOR_DEMO._replace(scene_counts={"train": 2, "test": 1})
    options = {"train_cfg.max_epochs": 1}
    for _ in range(2):
        train_demo(demo, Path("work"), options)
    own_data = {"data_root": ".", "data_classes": "auto"}
    apis.train("demo", work_dir="work", overwrite=True, options=options | own_data)
    with pytest.raises(InputError, match="checkpoints of an earlier run"):
        train_demo(demo, Path("work"), options)
