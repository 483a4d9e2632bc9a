import shutil

import pytest
import torch
from samples import make_square, write_rows

from mmsiou.analysis.resized_samples import read_resized_samples
from mmsiou.utils.config import load_config


def read_boxes_by_name(config, data_root):
    dataset = read_resized_samples(load_config(config, {"data_root": str(data_root)}))
    return {sample.source.name: sample.boxes for sample in dataset.samples}


def test_raw_scenes_give_the_same_samples_as_their_prepared_tiles(run, real_data, tmp_path):
    source_split, raw_split = real_data / "dota/train", tmp_path / "raw/train"
    shutil.copytree(source_split / "images", raw_split / "images")
    (raw_split / "labelTxt").mkdir()
    for image_path in (raw_split / "images").iterdir():
        shutil.copy(source_split / "labelTxt" / f"{image_path.stem}.txt", raw_split / "labelTxt")
    status, _ = run("prepare", tmp_path / "raw", tmp_path / "tiles")
    assert status == 0
    actual = read_boxes_by_name("fr-o_r50_iou_dota", tmp_path / "raw")
    expected = read_boxes_by_name("fr-o_r50_iou_dota", tmp_path / "tiles")
    assert len(expected) > 3
    torch.testing.assert_close(actual, expected)


def test_a_tile_without_an_image_is_resized_by_the_size_in_its_name(tmp_path):
    """The demo's 256 px input halves the tile, so the 1.5 px object becomes too thin."""
    labels = [[*make_square(100, 60, 40), "ship"], [*make_square(300, 300, 1.5), "ship"]]
    write_rows(tmp_path / "train/annfiles", a__512__0___0=labels)
    (box,) = read_boxes_by_name("demo", tmp_path)["a__512__0___0"]
    assert box[:4].tolist() == pytest.approx([60, 40, 20, 20])


def test_the_data_root_of_a_data_set_overrides_the_top_level_one(harbor_data_root):
    options = {"data_root": "missing", "train_dataloader.dataset.data_root": str(harbor_data_root)}
    assert len(read_resized_samples(load_config("demo", options)).samples) == 12


@pytest.mark.parametrize("command", ["explain", "calibrate"])
def test_missing_or_empty_labels_give_a_one_line_error(run, command, tmp_path):
    arguments = command, "demo", "--work-dir", tmp_path, "--cfg-options"
    status, output = run(*arguments, "data_root=missing")
    assert status == 1
    assert "does not exist" in output
    write_rows(tmp_path / "train/annfiles", a=[])
    status, output = run(*arguments, f"data_root={tmp_path}")
    assert status == 1
    assert output == "mmsiou: The training split has no objects. Point data_root at labeled data.\n"
