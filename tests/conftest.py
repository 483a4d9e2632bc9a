import os
import sys
from pathlib import Path

import pytest
import torch

from mmsiou.cli import main
from mmsiou.utils.mmcv_ops import MissingOpError, has_compiled_ops

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skips a test that calls an op which is not compiled. test_required_ops.py guards our own."""
    try:
        return (yield)
    except MissingOpError as error:
        if has_compiled_ops():
            raise
        pytest.skip(str(error))


@pytest.fixture
def compiled_ops():
    """For tests whose commands would report a missing op, and not raise it."""
    if not has_compiled_ops():
        pytest.skip("needs mmcv's compiled ops: run `make ops`")


@pytest.fixture(params=["numba", "triton", "torch"])
def backend(request):
    if request.param == "triton":
        pytest.importorskip("triton")
    return request.param


@pytest.fixture
def tensor(backend):
    """Makes tensors on the device that `backend` runs on."""
    device = "cuda" if backend != "numba" and torch.cuda.is_available() else "cpu"
    return lambda values, dtype=torch.float32: torch.as_tensor(values, dtype=dtype, device=device)


@pytest.fixture(scope="session")
def real_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real HRSC2016 and DOTA data in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def run(capsys):
    """Runs `mmsiou` in this process. Returns the status, and all that it printed."""

    def command(*arguments):
        status = main(list(map(str, arguments)))
        return status, "".join(capsys.readouterr())

    return command


@pytest.fixture(autouse=True)
def reset_global_instances():
    """mmengine keeps a run's logger, scope and visualizer by name for the whole process."""
    yield
    if "mmengine.runner" in sys.modules:
        from mmengine import DefaultScope, MessageHub, MMLogger
        from mmengine.visualization import Visualizer

        for cls in (DefaultScope, MessageHub, MMLogger, Visualizer, *_list_subclasses(Visualizer)):
            cls._instance_dict.clear()


def _list_subclasses(cls):
    return [
        subclass for child in cls.__subclasses__() for subclass in (child, *_list_subclasses(child))
    ]
