import shutil

import numpy as np
import pytest

from mmsiou.datasets.registered import DOTADataset
from mmsiou.errors import InputError
from mmsiou.io.annotations.reader import read_labels


@pytest.fixture
def yolo_root(real_data, tmp_path):
    """A copy of eight DOTA tiles in Ultralytics' layout, without a file of class names."""
    source = real_data / "label-samples/yolo-obb"
    return shutil.copytree(source, tmp_path / "yolo", copy_function=shutil.copyfile)


def test_real_tiles_match_dotas_labels(real_data, yolo_root):
    paths = list(yolo_root.glob("labels/*/*.txt"))
    assert len(paths) == 8
    for path in paths:
        scene, _, x, _, y = path.stem.replace("___", "____").split("__")
        dota_labels = read_labels(next(real_data.glob(f"dota/*/labelTxt/{scene}.txt")))
        labels = read_labels(path)[:5]
        assert labels
        for label in labels:
            qbox = np.add(label.qbox, [int(x), int(y)] * 4)
            assert min(np.abs(qbox - expected.qbox).max() for expected in dota_labels) < 0.01


def test_unnamed_class_error_suggests_a_data_yaml(yolo_root):
    with pytest.raises(InputError, match=r"class '\d+' is unknown.*data\.yaml"):
        DOTADataset("val", yolo_root)


def test_prepare_finds_the_splits_of_ultralytics_layout(run, yolo_root, tmp_path):
    status, output = run("prepare", yolo_root, tmp_path / "tiles")
    assert status == 0
    assert "train: 4 scenes" in output
    assert "val: 4 scenes" in output
