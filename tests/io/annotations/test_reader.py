"""Behavior that all label formats share."""

import json
import random
from unicodedata import normalize

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from samples import write_rows

from mmsiou.datasets.registered import DOTADataset
from mmsiou.errors import InputError
from mmsiou.io.annotations.reader import read_labels

SCENE = "côte v1.2"
CLASSES = "Boeing 737", "bâtiment"
QBOXES = [[40, 10, 120, 70, 108, 86, 28, 26], [150, 20, 190, 20, 190, 60, 150, 60]]
RBOX_XML = "<cx>74</cx><cy>48</cy><w>100</w><h>20</h><angle>0.643501109</angle>"
HBOX_XML = "<xmin>150</xmin><ymin>20</ymin><xmax>190</xmax><ymax>60</ymax>"
LABELME_SHAPES = [
    dict(label=CLASSES[0], shape_type="polygon", points=np.reshape(QBOXES[0], (4, 2)).tolist()),
    dict(label=CLASSES[1], shape_type="rectangle", points=[[150, 20], [190, 60]]),
]
YOLO_TEMPLATE = "labels/{}.txt"
# The same two objects in each format, keyed by the template of the label file's path.
LABEL_TEXTS = {
    "labelTxt/{}.TXT": "".join(
        f"{' '.join(map(str, qbox))} {name}\n" for qbox, name in zip(QBOXES, CLASSES, strict=True)
    ),
    YOLO_TEMPLATE: "".join(
        f"{class_id} {' '.join(map(str, np.divide(qbox, [200, 100] * 4)))}\n"
        for class_id, qbox in enumerate(QBOXES)
    ),
    "Annotations/{}.xml": (
        f"<annotation>\n<object><name>{CLASSES[0]}</name><robndbox>{RBOX_XML}</robndbox></object>\n"
        f"<object><name>{CLASSES[1]}</name><bndbox>{HBOX_XML}</bndbox></object></annotation>"
    ),
    "images/{}.json": json.dumps(dict(shapes=LABELME_SHAPES), indent=1, ensure_ascii=False),
}


def write_split(split_directory, template, text=None):
    """Write one image and its label file, whose name is in NFD. Return the label file's path."""
    (split_directory / "images").mkdir(parents=True)
    Image.new("RGB", (200, 100)).save(split_directory / "images" / f"{SCENE}.png")
    (split_directory.parent / "data.yaml").write_text(f"names: [{', '.join(CLASSES)}]", "utf-8")
    path = split_directory / template.format(normalize("NFD", SCENE))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes((text or LABEL_TEXTS[template]).encode())
    return path


def write_split_with_unlabeled_image(tmp_path, template):
    """Also write a false positive on that image, which outscores the one true positive."""
    write_split(split_directory := tmp_path / "raw/train", template)
    Image.new("RGB", (200, 100)).save(split_directory / "images/sea.png")
    detections = [["sea", 0.95, *QBOXES[0]], [SCENE, 0.9, *QBOXES[0]]]
    write_rows(tmp_path, **{f"Task1_{CLASSES[0]}": detections})
    return split_directory


def add_bom_nfd_and_crlf(text):
    return "\ufeff" + normalize("NFD", text).replace("\n", " \r\n\r\n")


@pytest.mark.parametrize("template", LABEL_TEXTS)
@pytest.mark.parametrize("transform_text", [str, add_bom_nfd_and_crlf])
def test_dataset_and_prepare_read_the_same_objects(run, tmp_path, template, transform_text):
    write_split(tmp_path / "raw/train", template, transform_text(LABEL_TEXTS[template]))
    status, _ = run("prepare", tmp_path / "raw", tmp_path / "tiles", "--size", 256)
    assert status == 0
    for data_root in (tmp_path / "raw", tmp_path / "tiles"):
        dataset = DOTADataset("train", data_root, metainfo=dict(classes=CLASSES))
        instances = dataset.get_data_info(0)["instances"]
        assert [instance["bbox_label"] for instance in instances] == [0, 1]
        assert_allclose([instance["bbox"] for instance in instances], QBOXES, atol=1e-3)


@pytest.mark.parametrize("template", LABEL_TEXTS)
@pytest.mark.parametrize("scene", [SCENE, normalize("NFD", SCENE).replace(" ", "_")])
def test_eval_reads_every_format(run, tmp_path, template, scene):
    write_split(tmp_path / "val", template)
    write_rows(tmp_path, **{f"Task1_{CLASSES[0]}": [[scene, 0.9, *QBOXES[0]]]})
    status, output = run("eval", tmp_path, tmp_path / "val")
    assert status == 0
    assert "50.00" in output


def test_missing_yolo_label_file_means_no_objects(run, tmp_path):
    split_directory = write_split_with_unlabeled_image(tmp_path, YOLO_TEMPLATE)
    status, output = run("prepare", split_directory, tmp_path / "tiles")
    assert status == 0
    assert "so with no objects: 1, such as sea" in output
    status, output = run("eval", tmp_path, split_directory)
    assert status == 0
    assert "25.00" in output
    dataset = DOTADataset("train", split_directory.parent, metainfo=dict(classes=CLASSES))
    assert [len(dataset.get_data_info(index)["instances"]) for index in range(2)] == [2, 0]


@pytest.mark.parametrize("template", sorted(LABEL_TEXTS.keys() - {YOLO_TEMPLATE}))
def test_missing_label_file_is_an_error_in_other_formats(run, tmp_path, template):
    split_directory = write_split_with_unlabeled_image(tmp_path, template)
    status, output = run("prepare", split_directory, tmp_path / "tiles")
    assert status == 1
    assert "no label file named 'sea'" in output
    status, _ = run("eval", tmp_path, split_directory)
    assert status == 1


@pytest.mark.parametrize("template", LABEL_TEXTS)
def test_corrupt_file_gives_valid_labels_or_an_input_error(tmp_path, template):
    path, rng = write_split(tmp_path / "train", template), random.Random(0)
    original = path.read_bytes()
    insertions = [*b'|nan|1e999|,|"|<|[]|\n|-|\xff|null|\x00'.split(b"|"), "²".encode()]
    error_count = 0
    for _ in range(400):
        offset = rng.randrange(len(original))
        insertion, deleted_length = rng.choice(insertions), rng.choice([0, 1, 3, 9])
        path.write_bytes(original[:offset] + insertion + original[offset + deleted_length :])
        try:
            labels = read_labels(path)
        except InputError as error:
            error_count += path.name in str(error)
            continue
        for label in labels:
            assert len(label.qbox) == 8
            assert np.isfinite(label.qbox).all()
    assert error_count > 100


def test_object_count_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("mmsiou.io.annotations.builder.MAX_OBJECTS", 2)
    (path := tmp_path / "a.txt").write_text("1 1 5 1 5 3 1 3 ship\n" * 3)
    with pytest.raises(InputError, match="line 3: the limit is 2 objects per image"):
        read_labels(path)


def test_file_size_limit(tmp_path):
    with (path := tmp_path / "a.txt").open("wb") as file:
        file.truncate(1 << 32)
    with pytest.raises(InputError, match="limit of 32 MiB"):
        read_labels(path)
