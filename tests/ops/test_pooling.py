import pytest
import samples
import torch
from torchvision.ops import roi_align as reference_roi_align

from mmsiou.ops.pooling import roi_align


@pytest.mark.parametrize(("output_size", "sampling_ratio"), [(7, 2), (3, 1)])
def test_roi_align_matches_torchvision_including_out_of_bounds_rois(output_size, sampling_ratio):
    torch.manual_seed(0)
    feature_map = torch.randn(1, 5, 20, 30, requires_grad=True)
    rois = torch.tensor(samples.generate_hboxes(0, 200, 40, sides=(0.1, 40))) - 5
    flat_features = torch.cat([torch.randn(11, 5), feature_map[0].flatten(1).T])
    map_layouts = torch.tensor([[30, 20, 11]] * 200).int()
    actual = roi_align(flat_features, rois, map_layouts, output_size, sampling_ratio)
    expected = reference_roi_align(
        feature_map, [rois], output_size, 1, sampling_ratio, aligned=True
    )
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    weights = torch.randn_like(expected)
    gradients = (torch.autograd.grad(output, feature_map, weights) for output in (actual, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)
