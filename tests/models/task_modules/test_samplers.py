import torch
from mmdet.models.task_modules import RandomSampler

from mmsiou.models.task_modules.samplers import sample_batch


def test_sampling_is_uniform_and_has_the_configured_counts():
    torch.manual_seed(0)
    full_image, sparse_image = [1] * 8 + [0] * 16 + [-1] * 8, [2] + [0] * 3 + [-1] * 28
    assigned_gt_inds = torch.tensor([full_image, sparse_image]).repeat(1000, 1)
    indices, gt_inds = sample_batch(assigned_gt_inds, RandomSampler(num=8, pos_fraction=0.25))
    assert (gt_inds > 0).sum(1).tolist() == [2, 1] * 1000
    assert (gt_inds == 0).sum(1).tolist() == [6, 3] * 1000
    assert {len(set(image_indices)) for image_indices in indices[::2].tolist()} == {8}
    frequencies = indices[::2].flatten().bincount(minlength=32) / 1000
    expected = torch.tensor([2 / 8] * 8 + [6 / 16] * 16 + [0] * 8)
    assert torch.allclose(frequencies, expected, atol=0.06)
