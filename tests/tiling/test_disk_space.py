import re

import numpy as np
import pytest
from PIL import Image

from mmsiou.tiling import disk_space

TILING_OPTIONS = "--size", 256, "--overlap", 64


@pytest.fixture
def source(tmp_path):
    """Scenes of several sizes, one of them smaller than a tile, that compress about twofold."""
    (directory := tmp_path / "raw/images").mkdir(parents=True)
    rng = np.random.default_rng(0)
    for index, shape in enumerate([(900, 700), (100, 500), (600, 600), (1000, 300)]):
        pixels = rng.integers(100, 108, (*shape, 3), np.uint8)
        Image.fromarray(pixels).save(directory / f"scene{index}.png")
    return directory.parent


def set_free_bytes(monkeypatch, free_bytes):
    monkeypatch.setattr("mmsiou.tiling.scheduling.get_free_bytes", lambda _: free_bytes)


@pytest.mark.parametrize("jpeg_options", [(), ("--jpeg", 100)])
def test_the_estimate_is_close_to_the_space_used(run, source, tmp_path, monkeypatch, jpeg_options):
    monkeypatch.setattr(disk_space, "MIN_SAMPLED_BYTES", 0)
    status, output = run("prepare", source, tmp_path / "tiles", *TILING_OPTIONS, *jpeg_options)
    tile_count, megabytes = re.search(r"(\d+) tiles need about ([\d.]+) MB", output).groups()
    paths = list(tmp_path.glob("tiles/images/*"))
    assert (status, int(tile_count)) == (0, len(paths))
    used_bytes = sum(path.stat().st_size + disk_space.OVERHEAD_BYTES_PER_TILE for path in paths)
    assert float(megabytes) * 1e6 == pytest.approx(used_bytes, rel=0.1)


def test_insufficient_space_is_rejected_before_writing(run, source, tmp_path, monkeypatch):
    set_free_bytes(monkeypatch, 2 * 10**6)
    status, output = run("prepare", source, tmp_path / "tiles", *TILING_OPTIONS)
    assert status == 1
    assert re.search(r"too little disk space: .* MB, and 2.0 MB is free.*--jpeg 95", output)
    assert not (tmp_path / "tiles").exists()
    assert run("prepare", source, tmp_path / "tiles", *TILING_OPTIONS, "--jpeg", 95)[0] == 0


def test_a_rerun_counts_only_the_pending_scenes(run, source, tmp_path, monkeypatch):
    assert run("prepare", source, tmp_path / "tiles", *TILING_OPTIONS)[0] == 0
    (tmp_path / "tiles/receipts/scene1.json").unlink()
    set_free_bytes(monkeypatch, 300_000)
    status, output = run("prepare", source, tmp_path / "tiles", *TILING_OPTIONS)
    assert status == 0
    assert output.startswith("3 tiles need")
