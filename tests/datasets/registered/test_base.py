import pytest
from mmdet.datasets import AspectRatioBatchSampler
from mmengine.dataset import DefaultSampler
from PIL import Image

from mmsiou.datasets.registered import CrowdHumanDataset, DOTADataset, HRSCDataset
from mmsiou.errors import InputError


@pytest.mark.parametrize("dataset_type", [CrowdHumanDataset, DOTADataset, HRSCDataset])
@pytest.mark.parametrize("data_root", [None, "missing"])
def test_lazy_init_needs_no_data(dataset_type, data_root):
    dataset = dataset_type("test", data_root, lazy_init=True)
    assert dataset.metainfo["classes"]
    with pytest.raises(InputError, match="does not exist"):
        len(dataset)


def test_batches_are_grouped_by_aspect_ratio(tmp_path):
    (tmp_path / "test/images").mkdir(parents=True)
    for index, size in enumerate([(20, 10), (10, 20)] * 2):
        Image.new("RGB", size).save(tmp_path / f"test/images/{index}.png")
    sampler = DefaultSampler(DOTADataset("test", tmp_path, test_mode=True), shuffle=False)
    assert list(AspectRatioBatchSampler(sampler, 2)) == [[0, 2], [1, 3]]
