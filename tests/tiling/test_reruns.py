"""A second run of `prepare` leaves nothing that is out of date."""

import json

import pytest
from PIL import Image
from samples import make_square, write_rows

from mmsiou import apis
from mmsiou.datasets.registered import DOTADataset
from mmsiou.errors import InputError
from mmsiou.tiling.manifest import SplitManifest


@pytest.fixture(autouse=True)
def write_source(tmp_path, monkeypatch):
    """Write the splits raw/train and raw/val, with two scenes each."""
    monkeypatch.chdir(tmp_path)
    for split, scenes in dict(train="ab", val="cd").items():
        for scene in scenes:
            write_rows(
                tmp_path / "raw" / split / "labelTxt", **{scene: [[*make_square(0), "ship"]]}
            )
            image_directory = write_rows(tmp_path / "raw" / split / "images")
            Image.new("RGB", (40, 40)).save(image_directory / f"{scene}.png")


def prepare_tiles(split=""):
    return apis.prepare(f"raw/{split}", f"tiles/{split}", size=64, overlap=0)


@pytest.mark.parametrize(("name", "template"), [("classes.txt", "{}"), ("a.yaml", "names: [{}]")])
def test_changed_class_names_are_applied(tmp_path, name, template):
    write_rows(tmp_path / "raw/val/labelTxt", c=[[0, *make_square(0, side=0.5)]])
    for class_name in ("ship", "boat"):
        (tmp_path / "raw" / name).write_text(template.format(class_name))
        prepare_tiles()
        assert class_name in (tmp_path / "tiles/val/scene_labels/c.txt").read_text()


def test_a_failed_scene_loses_its_tiles_and_blocks_scoring(tmp_path):
    prepare_tiles()
    (tmp_path / "raw/val/images/c.png").write_text("corrupt")
    prepare_tiles()
    assert not list(tmp_path.glob("tiles/val/*/c*"))
    detections = write_rows(tmp_path / "detections", Task1_ship=[["d", 1, *make_square(0)]])
    with pytest.raises(InputError, match="could not read: c"):
        DOTADataset("val", "tiles", test_mode=True)
    for labels in ("tiles/val", "tiles/val/scene_labels"):
        with pytest.raises(InputError, match="could not read: c"):
            apis.evaluate(detections, labels)
    (tmp_path / "raw/val/images/c.png").unlink()
    prepare_tiles()
    assert apis.evaluate(detections, "tiles/val").mean_ap == 1


@pytest.mark.parametrize("split", ["", "test"])
def test_a_renamed_split_is_rejected(tmp_path, split):
    prepare_tiles()
    (tmp_path / "raw/val").rename(tmp_path / "raw/test")
    with pytest.raises(InputError, match="Delete tiles/val"):
        prepare_tiles(split)
    assert not (tmp_path / "tiles/test").exists()


def test_a_manifest_without_normalization_continues_as_percentile(tmp_path):
    prepare_tiles("val")
    path = tmp_path / "tiles/val/tiling.json"
    fields = json.loads(path.read_text())
    del fields["tiling"]["normalization"]
    path.write_text(json.dumps(fields))
    for split in prepare_tiles():
        assert SplitManifest.read(split.directory).tiling.normalization == "percentile"
