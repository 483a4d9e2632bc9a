"""Checkpoints in both of torch's formats, as MMRotate writes them and with unsafe pickles."""

import os
import pickle
import subprocess
from collections import Counter, OrderedDict
from contextlib import suppress

import numpy as np
import pytest
import torch
from mmengine import ConfigDict
from mmengine.logging import HistoryBuffer

from mmsiou.engine.checkpoints import read_checkpoint
from mmsiou.errors import InputError

BOTH_FORMATS = pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "non-zip"])


class Call:
    """Unpickles as `function(*arguments)`."""

    def __init__(self, function, *arguments):
        self.function, self.arguments = function, arguments

    def __reduce__(self):
        return self.function, self.arguments


@BOTH_FORMATS
def test_tensors_and_plain_data_are_preserved(tmp_path, is_zip):
    model = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 3), torch.nn.BatchNorm2d(2)).bfloat16()
    meta = dict(classes=("ship",), seed=np.int64(7), milestones=Counter([8]), cfg=ConfigDict(a=1))
    checkpoint = dict(
        state_dict=model.state_dict(),
        parameter=model[0].bias,
        meta=meta,
        arrays=[np.arange(6.0).reshape(2, 3), np.zeros(0)],
        history=HistoryBuffer([1.0], [1]),
    )
    torch.save(checkpoint, tmp_path / "a.pth", _use_new_zipfile_serialization=is_zip)
    loaded = read_checkpoint(str(tmp_path / "a.pth"))
    torch.testing.assert_close(loaded["state_dict"], model.state_dict(), atol=0, rtol=0)
    assert loaded["state_dict"]._metadata == model.state_dict()._metadata
    assert torch.equal(loaded["parameter"], model[0].bias)
    assert loaded["meta"] == meta | dict(cfg=dict(a=1))
    assert [array.tolist() for array in loaded["arrays"]] == [[[0, 1, 2], [3, 4, 5]], []]


def make_payloads(path):
    code = f"open({str(path)!r}, 'w').close()"
    nested = pickle.dumps(Call(exec, code), protocol=2)
    return [
        Call(exec, code),
        Call(os.mkdir, str(path)),
        Call(subprocess.check_call, ["touch", str(path)]),
        Call(pickle.loads, nested),
        Call(torch.storage._load_from_bytes, nested),
        Call(torch.save, 1, str(path)),
        Call(torch._tensor._rebuild_from_type_v2, exec, torch.Tensor, (code,), {}),
    ]


@BOTH_FORMATS
def test_no_function_in_the_file_is_called(tmp_path, is_zip):
    for payload in make_payloads(marker := tmp_path / "executed"):
        torch.save(dict(meta=payload), tmp_path / "a.pth", _use_new_zipfile_serialization=is_zip)
        with suppress(InputError):
            read_checkpoint(str(tmp_path / "a.pth"))
        assert not marker.exists(), payload.function


@pytest.mark.parametrize("header_length", [0, 1, 2])
def test_headers_of_a_non_zip_file_are_restricted(tmp_path, header_length):
    header = [torch.serialization.MAGIC_NUMBER, torch.serialization.PROTOCOL_VERSION]
    records = [*header[:header_length], make_payloads(marker := tmp_path / "executed")[0]]
    (tmp_path / "a.pth").write_bytes(b"".join(pickle.dumps(record, 2) for record in records))
    with pytest.raises(InputError, match="Could not read the checkpoint"):
        read_checkpoint(str(tmp_path / "a.pth"))
    assert not marker.exists()


def test_allow_listed_class_cannot_be_modified(tmp_path):
    state = pickle.dumps((None, dict(injected=1)), 0).removesuffix(pickle.STOP)
    (tmp_path / "a.pth").write_bytes(
        b"ccollections\nCounter\n" + state + pickle.BUILD + pickle.STOP
    )
    with pytest.raises(InputError, match="more than tensors and data"):
        read_checkpoint(str(tmp_path / "a.pth"))
    assert not hasattr(Counter, "injected")


@BOTH_FORMATS
def test_object_array_is_rejected(tmp_path, is_zip):
    checkpoint = OrderedDict(array=np.array([None]))
    torch.save(checkpoint, tmp_path / "a.pth", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(InputError, match="more than tensors and data"):
        read_checkpoint(str(tmp_path / "a.pth"))
