import os
import shutil
import subprocess
import sys
from pathlib import Path

import mmsiou

PACKAGE = Path(mmsiou.__file__).parent
HALF_COVERED = """
import torch, mmsiou.ops as ops
a, b = torch.tensor([[[0.0, 0, 4, 4, 0]], [[0, 0, 4, 2, 0]]])
print(ops.__file__, float(ops.rotated_iou(a, b)))
"""


def test_kernels_compile_in_a_read_only_package_and_in_several_processes_at_once(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "mmsiou", ignore=lambda *_: ["__pycache__"])
    # Root ignores permissions, so a file stands where each folder for a cache would go.
    (blocked := copy / "ops/backends/__pycache__").touch()
    nowhere = dict(HOME=str(blocked), XDG_CACHE_HOME=str(blocked), NUMBA_CACHE_DIR="")
    shared = dict(NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    command, options = [sys.executable, "-c", HALF_COVERED], dict(cwd=tmp_path, text=True)
    processes = [
        subprocess.Popen(command, env=os.environ | own, stdout=subprocess.PIPE, **options)
        for own in (nowhere, shared, shared)
    ]
    printed = [process.communicate()[0] for process in processes]
    printed.append(subprocess.check_output(command, env=os.environ | shared, **options))
    assert set(printed) == {f"{copy / 'ops/__init__.py'} 0.5\n"}
    assert list(tmp_path.glob("cache/*/*.nbc"))


def run_set_up(directory, **environment):
    """Run the set-up script in a copy that has no project to install."""
    (directory / "tools").mkdir()
    script = shutil.copy(PACKAGE.parent / "tools/sync_env.sh", directory / "tools")
    shutil.copy(PACKAGE.parent / ".python-version", directory)
    return subprocess.run([script], env=os.environ | environment, capture_output=True, text=True)


def write_programs(directory, **scripts):
    """Return a PATH on which these shell scripts come first."""
    (directory := directory / "bin").mkdir()
    for name, script in scripts.items():
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)
    return f"{directory}{os.pathsep}{os.environ['PATH']}"


def test_set_up_says_which_python_to_install(tmp_path):
    path = write_programs(tmp_path, uv='[ "$1" = --version ] && echo uv 99.0.0')
    result = run_set_up(tmp_path, PATH=path, PYTHON="")
    assert result.returncode == 1
    assert "Install Python 3.14" in result.stderr


def test_set_up_says_how_to_get_uv_if_it_is_too_old_and_pip_is_missing(tmp_path):
    result = run_set_up(
        tmp_path, PATH=write_programs(tmp_path, uv="echo uv 0.9.0", python3="false")
    )
    assert result.returncode == 1
    assert "apt install python3-pip" in result.stderr


def test_building_the_ops_names_a_missing_compiler(tmp_path):
    environment = os.environ | dict(CXX="no-such-compiler", XDG_CACHE_HOME=str(tmp_path))
    command = sys.executable, PACKAGE.parent / "tools/build_ops.py"
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert "apt install g++" in result.stderr
    assert not any(tmp_path.iterdir())
