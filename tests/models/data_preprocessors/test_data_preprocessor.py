import pytest
import torch
from mmdet import models as upstream
from mmdet.structures import DetDataSample

from mmsiou.models import DetDataPreprocessor

RGB_OPTIONS = dict(mean=[120, 110, 100], std=[58, 57, 56], bgr_to_rgb=True, pad_size_divisor=32)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shapes", [[(40, 70), (65, 20)], [(33, 64)] * 2])
@pytest.mark.parametrize(
    ("channel_count", "options"),
    [(3, RGB_OPTIONS), (1, dict(mean=[9], std=[2], pad_value=7)), (4, {})],
)
def test_batches_equal_upstream(memory_format, shapes, channel_count, options):
    torch.manual_seed(0)
    images = [torch.randint(256, (channel_count, *shape), dtype=torch.uint8) for shape in shapes]
    inputs = torch.stack(images) if len(set(shapes)) == 1 else images
    preprocessor = DetDataPreprocessor(**options)
    preprocessor.memory_format = memory_format
    actual, expected = (
        module(dict(inputs=inputs, data_samples=[DetDataSample() for _ in images]))
        for module in (preprocessor, upstream.DetDataPreprocessor(**options))
    )
    assert torch.equal(actual["inputs"], expected["inputs"])
    assert actual["inputs"].is_contiguous(memory_format=memory_format)
    assert [sample.metainfo for sample in actual["data_samples"]] == [
        sample.metainfo for sample in expected["data_samples"]
    ]
