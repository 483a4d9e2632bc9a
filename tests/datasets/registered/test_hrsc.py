import pytest
from PIL import Image

from mmsiou.datasets.registered import HRSCDataset, list_image_paths
from mmsiou.errors import InputError

SHIP_XML = """<HRSC_Object><difficult>{}</difficult><mbox_cx>20</mbox_cx><mbox_cy>10</mbox_cy>
<mbox_w>16</mbox_w><mbox_h>4</mbox_h><mbox_ang>0</mbox_ang></HRSC_Object>"""


@pytest.fixture
def data_root(tmp_path):
    """Three images in the layout of the original release."""
    for name in ("FullDataSet/AllImages", "FullDataSet/Annotations", "ImageSets"):
        (tmp_path / name).mkdir(parents=True)
    for stem, difficulties in {"1": [0, 1], "2": [], "3": [0]}.items():
        Image.new("RGB", (40, 20)).save(tmp_path / f"FullDataSet/AllImages/{stem}.bmp")
        ships = "".join(map(SHIP_XML.format, difficulties))
        xml = f"<HRSC_Image><HRSC_Objects>{ships}</HRSC_Objects></HRSC_Image>"
        (tmp_path / f"FullDataSet/Annotations/{stem}.xml").write_text(xml)
    (tmp_path / "ImageSets/train.txt").write_bytes(b"\xef\xbb\xbf1 \r\n\r\n2\r\n")
    (tmp_path / "ImageSets/trainval.txt").write_text("1\n2\n3")
    return tmp_path


def load_image_ids(*args, **kwargs):
    dataset = HRSCDataset(*args, **kwargs)
    return [dataset.get_data_info(index)["img_id"] for index in range(len(dataset))]


def test_train_split_falls_back_to_trainval(data_root):
    assert load_image_ids("train", data_root) == ["1", "2"]
    (data_root / "ImageSets/train.txt").unlink()
    assert load_image_ids("train", data_root) == ["1", "2", "3"]


def test_filter_empty_gt_drops_images_without_objects(data_root):
    dataset = HRSCDataset("train", data_root, filter_cfg=dict(filter_empty_gt=True))
    assert list_image_paths(dataset) == [data_root / "FullDataSet/AllImages/1.bmp"]


def test_hold_out_partitions_the_split(data_root):
    assert load_image_ids("trainval", data_root, hold_out=2, test_mode=True) == ["1", "3"]
    assert load_image_ids("trainval", data_root, hold_out=2) == ["2"]


@pytest.mark.parametrize(("test_mode", "expected_flags"), [(False, [0, 0]), (True, [0, 1])])
def test_difficult_ships_are_ignored_only_in_test_mode(data_root, test_mode, expected_flags):
    instances = HRSCDataset("train", data_root, test_mode=test_mode).get_data_info(0)["instances"]
    assert [instance["ignore_flag"] for instance in instances] == expected_flags
    assert instances[0]["bbox"] == [12, 8, 28, 8, 28, 12, 12, 12]


def test_errors_name_the_missing_directory_or_file(data_root):
    with pytest.raises(InputError, match=r"'nowhere' does not exist.*data_root=DIRECTORY"):
        HRSCDataset("train", "nowhere")
    with pytest.raises(InputError, match="no directory FullDataSet/AllImages"):
        HRSCDataset("train", data_root / "ImageSets")
    with pytest.raises(InputError, match="no image list named 'test'"):
        HRSCDataset("test", data_root)
    (data_root / "FullDataSet/AllImages/2.bmp").unlink()
    with pytest.raises(InputError, match="no image named '2'"):
        HRSCDataset("train", data_root)
    (data_root / "ImageSets/train.txt").write_text("")
    with pytest.raises(InputError, match="has no images in split 'train'"):
        HRSCDataset("train", data_root)


@pytest.mark.parametrize(
    ("split", "image_count", "ship_count"), [("train", 616, 1747), ("test", 351, 999)]
)
def test_real_image_and_ship_counts(real_data, split, image_count, ship_count):
    dataset = HRSCDataset(split, real_data / "hrsc")
    assert len(dataset) == image_count
    assert sum(len(dataset.get_cat_ids(index)) for index in range(image_count)) == ship_count
