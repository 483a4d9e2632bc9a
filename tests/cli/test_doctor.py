"""`mmsiou doctor`, and the same advice from other commands."""

import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from mmsiou.utils import stack


def test_doctor_passes_in_this_environment(run):
    status, output = run("doctor")
    assert status == 0
    assert re.search(r"CPU kernels +numba", output)


@pytest.mark.parametrize(
    ("missing_module", "advice"),
    [("mmcv._ext", "make ops"), ("cv2", "python-headless"), ("torchvision", "one pip")],
)
def test_doctor_and_demo_give_the_same_fix_for_a_broken_module(missing_module, advice):
    code = f"""
import sys
sys.modules[{missing_module!r}] = None
from mmsiou.cli import main
sys.exit(main(["demo"]) + main(["doctor"]))
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 2
    assert "Traceback" not in process.stderr
    assert advice in process.stderr
    assert advice in process.stdout


@pytest.mark.parametrize("command", ["doctor", "train demo"])
@pytest.mark.parametrize(
    ("versions", "advice"),
    [
        (dict(mmcv="1.7", mmdet="2.28", mmengine="0.10", mmrotate="0.3.4"), "install their fork"),
        ({"mmcv": "2.0", "onedl-mmrotate": "1.2"}, "2.0 is OpenMMLab's original"),
    ],
)
def test_an_old_or_mixed_stack_is_recognized(run, monkeypatch, command, versions, advice):
    metadata = SimpleNamespace(version=versions.get, distributions=lambda name: [name in versions])
    monkeypatch.setattr(stack, "metadata", metadata)
    monkeypatch.setattr(stack, "_import_quietly", lambda: 1 / 0)
    stack.import_stack.cache_clear()
    status, output = run(*command.split())
    assert status == 1
    assert advice in " ".join(output.split())
