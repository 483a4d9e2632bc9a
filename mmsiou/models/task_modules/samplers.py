"""Samples positive and negative priors for a whole batch, without host synchronization."""

from typing import Any

import torch
from mmdet.models.task_modules import PseudoSampler, RandomSampler
from torch import Tensor


def is_pseudo_sampler(sampler: Any) -> bool:
    """Return whether `sampler` is exactly a `PseudoSampler`; a subclass may sample differently."""
    return type(sampler) is PseudoSampler


def is_random_sampler(sampler: Any) -> bool:
    """Return whether `sampler` is exactly a `RandomSampler`; a subclass may sample differently."""
    return type(sampler) is RandomSampler


def sample_batch(assigned_gt_inds: Tensor, sampler: RandomSampler) -> tuple[Tensor, Tensor]:
    """Sample each image's priors from the same distribution as `sampler`.

    Args:
        assigned_gt_inds: (B, N) assignment of the priors.
        sampler: Supplies `num`, `pos_fraction` and `neg_pos_ub`.

    Returns:
        The (B, K) sampled indices in no particular order, with K = min(`num`, N), and their (B, K)
        `assigned_gt_inds`. An image with fewer than K samples is padded with the assignment −1.
    """
    device = assigned_gt_inds.device
    sample_count = min(sampler.num, assigned_gt_inds.shape[1])
    max_positives = min(int(sampler.num * sampler.pos_fraction), sample_count)
    # The top k of random keys in [1, 2) are a uniform sample. The key 0 marks an ineligible prior.
    keys = torch.rand(assigned_gt_inds.shape, device=device) + 1
    positives = (keys * (assigned_gt_inds > 0)).topk(max_positives, sorted=False)
    negatives = (keys * (assigned_gt_inds == 0)).topk(sample_count)
    if sampler.neg_pos_ub >= 0:
        positive_counts = (positives.values > 0).sum(1, keepdim=True).clamp(min=1)
        max_negatives = (sampler.neg_pos_ub * positive_counts).long()
        negatives.values.mul_(torch.arange(sample_count, device=device) < max_negatives)
    # Doubling ranks every positive above every negative.
    merged_keys = torch.cat([2 * positives.values, negatives.values], 1)
    samples = merged_keys.topk(sample_count, sorted=False)
    indices = torch.cat([positives.indices, negatives.indices], 1).gather(1, samples.indices)
    return indices, assigned_gt_inds.gather(1, indices).masked_fill_(samples.values == 0, -1)
