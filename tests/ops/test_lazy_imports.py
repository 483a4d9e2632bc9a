"""Attributes of `mmsiou.ops` must not depend on what the process has imported before."""

import subprocess
import sys

import pytest

from mmsiou import ops


def run_in_new_process(code):
    command = [sys.executable, "-c", f"import sys; from mmsiou import ops; {code}"]
    return subprocess.check_output(command, text=True).split()


def test_numpy_submodule_resolves_without_importing_torch():
    output = run_in_new_process("print(ops.polygons.__name__, 'torch' in sys.modules)")
    assert output == ["mmsiou.ops.polygons", "False"]


def test_subpackage_resolves_without_previous_import():
    assert run_in_new_process("print(ops.backends.get_default_name('cpu'))") == ["numba"]


def test_dir_lists_functions_and_submodules_before_they_are_imported():
    assert {"siou", "Rules", "polygons", "backends"} <= set(run_in_new_process("print(*dir(ops))"))


@pytest.mark.parametrize("name", ops.__all__)
def test_exported_name_resolves(name):
    assert getattr(ops, name).__name__ == name


@pytest.mark.parametrize("name", ["missing", "missing.child", "__pycache__", ""])
def test_unknown_attribute_raises(name):
    with pytest.raises(AttributeError, match=f"has no attribute {name!r}"):
        getattr(ops, name)
