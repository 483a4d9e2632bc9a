import pytest

from mmsiou.datasets.registered import DOTADataset
from mmsiou.datasets.synthetic.harbors import write_scenes
from mmsiou.errors import InputError


@pytest.fixture
def data_root(tmp_path):
    """A split named `a`, with mixed image suffixes and a hidden file."""
    write_scenes(tmp_path / "a", 3, seed=0)
    image_directory = tmp_path / "a/images"
    (image_directory / "harbour-0001.png").rename(image_directory / "harbour-0001.JPG")
    (image_directory / "._harbour-0001.png").touch()
    (tmp_path / "a/annfiles").rename(tmp_path / "a/labelTxt")
    return tmp_path


def test_images_with_mixed_suffixes_are_sorted(data_root):
    dataset = DOTADataset("a", data_root)
    image_ids = [dataset.get_data_info(index)["img_id"] for index in range(len(dataset))]
    assert image_ids == ["harbour-0000", "harbour-0001", "harbour-0002"]


def test_unknown_split_error_lists_the_available_splits(data_root):
    with pytest.raises(InputError, match=r"no split 'test', only a\..*test_dataloader"):
        DOTADataset("test", data_root, test_mode=True)


def test_missing_label_file_is_an_error(data_root):
    (data_root / "a/labelTxt/harbour-0002.txt").unlink()
    with pytest.raises(InputError, match="no label file named 'harbour-0002'"):
        DOTADataset("a", data_root)
