import pytest
import torch
from mmengine.structures import InstanceData

from mmsiou.models.layers.postprocessing import (
    select_topk_per_group,
    split_by_image,
    suppress_batch,
)


@pytest.mark.parametrize(("k", "expected"), [(1, [3, 0]), (2, [3, 1, 0, 2]), (-1, [3, 1, 0, 2, 4])])
def test_topk_indices_are_sorted_by_group_then_by_score(k, expected):
    scores, group_ids = torch.tensor([0.5, 0.2, 0.5, 0.9, 0.1]), torch.tensor([7, 2, 7, 2, 7])
    assert select_topk_per_group(scores, group_ids, k).tolist() == expected


@pytest.mark.parametrize(
    ("class_agnostic", "expected"), [(False, [[9, 7], [], [6]]), (True, [[9], [], [6]])]
)
def test_identical_boxes_of_different_images_do_not_suppress_each_other(class_agnostic, expected):
    detections = InstanceData(
        bboxes=torch.tensor([[0.0, 0, 10, 10]] * 4),
        scores=torch.tensor([7.0, 8, 9, 6]),
        image_indices=torch.tensor([0, 0, 0, 2]),
    )
    cfg = dict(nms=dict(type="mmsiou.NMS", class_agnostic=class_agnostic))
    results = split_by_image(suppress_batch(detections, torch.tensor([1, 0, 0, 0]), 3, cfg), 3)
    assert [result.scores.tolist() for result in results] == expected
