from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest
import torch

from mmsiou.engine.checkpoints import get_checkpoint_classes, read_checkpoint
from mmsiou.errors import InputError


def test_url_is_downloaded_once_and_a_failure_names_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    torch.save(dict(epoch=3), tmp_path / "a.pth")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        base_url = f"http://127.0.0.1:{server.server_port}"
        assert read_checkpoint(f"{base_url}/a.pth") == dict(epoch=3)
        with pytest.raises(InputError, match=rf"Could not download {base_url}/b\.pth"):
            read_checkpoint(f"{base_url}/b.pth")
        (tmp_path / "a.pth").unlink()
        assert read_checkpoint(f"{base_url}/a.pth") == dict(epoch=3)
        server.shutdown()


@pytest.mark.parametrize(
    ("meta", "expected"),
    [
        (dict(dataset_meta=dict(classes=["car", "bus"])), ("car", "bus")),
        (dict(CLASSES="ship"), ("ship",)),
        ({}, None),
    ],
)
def test_classes_are_read_from_new_and_old_metadata(meta, expected):
    assert get_checkpoint_classes(dict(meta=meta)) == expected
