"""The lazy exports of `mmsiou.apis`, and calls from a new interpreter."""

import inspect
import subprocess
import sys

import pytest

from mmsiou import apis
from mmsiou.datasets.synthetic.harbors import write_scenes


def run_python(code, cwd):
    process = subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_no_submodule_shadows_an_exported_function():
    for name in apis.__all__:
        getattr(apis, name)  # importing a submodule binds its name in the package
    assert len(apis.__all__) == 13
    assert [name for name in apis.__all__ if not inspect.isfunction(getattr(apis, name))] == []


def test_an_unknown_name_raises_an_import_error():
    with pytest.raises(ImportError, match="trian"):
        from mmsiou.apis import trian  # noqa: F401


def test_functions_without_a_model_import_neither_torch_nor_the_stack(tmp_path):
    write_scenes(tmp_path / "raw", 1, seed=0)
    code = """
import sys
from pathlib import Path
from mmsiou.apis import check_submission, evaluate, merge, prepare

prepare("raw", "tiles", size=192, overlap=64)
Path("detections").mkdir()
Path("detections/Task1_ship.txt").write_text(
    f"{min(Path('tiles/images').iterdir()).stem} 0.9 0 0 9 0 9 9 0 9"
)
merge("detections", "Task1.zip")
evaluate("Task1.zip", "raw", plot_directory="charts")
check_submission("Task1.zip")
print(sorted({"torch", "mmengine", "mmcv"} & sys.modules.keys()))
"""
    assert run_python(code, tmp_path) == "[]\n"


def test_train_and_test_need_no_setup_and_keep_the_logging_settings(tmp_path):
    for seed, split in enumerate(("train", "test")):
        write_scenes(tmp_path / split, 2, seed)
    code = """
import logging
from mmsiou.apis import test, train

options = {"data_root": ".", "train_cfg.max_epochs": 1, "log_level": "ERROR"}
print(train("demo", options=options).epoch)
print("dota/mAP" in test("demo", "work_dirs/demo/epoch_1.pth", options=options))
print(logging.raiseExceptions)
"""
    assert run_python(code, tmp_path).split() == ["1", "True", "True"]
