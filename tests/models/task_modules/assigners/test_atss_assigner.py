import math
import statistics

import numpy as np
import pytest
import samples
import torch
from mmengine.structures import InstanceData

from mmsiou import ops
from mmsiou.errors import InputError
from mmsiou.models import ConstrainedSIoUATSSAssigner
from mmsiou.models.task_modules.assigners import atss_assigner

NUM_LEVEL_PRIORS = 150, 50
LEVEL_RANGES = range(150), range(150, 200)


def compute_reference_gt_inds(gt_bboxes, anchors, overlaps, topk, excluded):
    """Return the ATSS assignment, with Python loops over the boxes and their candidates."""
    centers = (anchors[:, :2] + anchors[:, 2:]) / 2
    gt_inds, max_overlaps = -excluded.astype(int), np.zeros(len(anchors))
    for gt_index, gt_bbox in enumerate(gt_bboxes):
        distances = [math.dist(center, gt_bbox[:2]) for center in centers]
        candidate_indices = []
        for level_range in LEVEL_RANGES:
            valid_indices = (index for index in level_range if not excluded[index])
            candidate_indices += sorted(valid_indices, key=distances.__getitem__)[:topk]
        values = [float(overlaps[gt_index, index]) for index in candidate_indices]
        threshold = min(statistics.mean(values) + statistics.stdev(values), max(values))
        for index, overlap in zip(candidate_indices, values, strict=True):
            if overlap >= threshold - 1e-5 and overlap > max_overlaps[index]:
                gt_inds[index], max_overlaps[index] = gt_index + 1, overlap
    return gt_inds.tolist()


@pytest.mark.parametrize(
    ("seed", "gt_count", "topk"), [(0, 0, 9), (1, 1, 9), (2, 25, 9), (3, 25, 60)]
)
def test_the_assignment_equals_the_reference_loop(seed, gt_count, topk, monkeypatch):
    monkeypatch.setattr(atss_assigner, "MAX_PAIRS_PER_CHUNK", 2000)
    gt_bboxes = samples.generate_rboxes(seed, gt_count, sides=(10, 70))
    anchors, excluded = samples.generate_hboxes(seed + 9, 200), np.arange(200) % 7 == 0
    gt_instances = InstanceData(bboxes=torch.tensor(gt_bboxes), labels=torch.arange(gt_count) + 5)
    result = ConstrainedSIoUATSSAssigner(topk).assign_priors(
        torch.tensor(anchors), NUM_LEVEL_PRIORS, gt_instances, None, torch.tensor(excluded)
    )
    overlaps = ops.siou(gt_instances.bboxes, torch.tensor(anchors), "soft").numpy()
    expected = compute_reference_gt_inds(gt_bboxes, anchors, overlaps, topk, excluded)
    assert result.gt_inds.tolist() == expected
    assert torch.equal(result.labels, torch.where(result.gt_inds > 0, result.gt_inds + 4, -1))
    assert (result.gt_inds > 0).sum() >= gt_count


def test_priors_without_levels_are_rejected():
    gt_instances = InstanceData(bboxes=torch.ones(1, 5), labels=torch.tensor([0]))
    with pytest.raises(InputError, match=r"num_level_priors=\[\] does not sum to the 3 priors"):
        ConstrainedSIoUATSSAssigner().assign(
            InstanceData(priors=torch.ones(3, 4)), (), gt_instances
        )
