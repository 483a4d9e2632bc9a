"""Worked examples with two 100 px tiles that overlap from x = 80 to x = 100."""

import numpy as np

from mmsiou.ops.polygons import Polygons, convert_to_hboxes, convert_to_qboxes
from mmsiou.tiling.tile_boundaries import assign_object_ids, merge_truncated

TILE_HBOXES = np.array([[0.0, 0, 100, 100], [80, 0, 180, 100]]).T


def merge_pair(left_hbox, right_hbox, scores):
    """Merge one detection from each tile. Return the kept (hbox, score) pairs."""
    tile_ids = np.arange(2)
    boxes = Polygons.from_qboxes(convert_to_qboxes([left_hbox, right_hbox]), np.zeros(2, int))
    keep_mask, qboxes, scores = merge_truncated(boxes, np.array(scores), tile_ids, TILE_HBOXES)
    hboxes = convert_to_hboxes(qboxes[keep_mask])
    return list(zip(hboxes.tolist(), scores[keep_mask].tolist(), strict=True))


def test_the_complete_detection_replaces_the_truncated_one_and_takes_its_score():
    merged = merge_pair([90, 40, 100, 50], [90, 40, 130, 50], [0.9, 0.6])
    assert merged == [([90, 40, 130, 50], 0.9)]


def test_detections_that_are_all_truncated_become_their_enclosing_rectangle():
    merged = merge_pair([50, 40, 100, 50], [80, 40, 130, 50], [0.6, 0.9])
    assert merged == [([50, 40, 130, 50], 0.9)]


def test_detections_that_disagree_within_the_overlap_are_both_kept():
    merged = merge_pair([90, 40, 100, 50], [90, 47, 130, 57], [0.9, 0.6])
    assert merged == [([90, 40, 100, 50], 0.9), ([90, 47, 130, 57], 0.6)]


def test_an_object_has_at_most_one_detection_per_tile():
    first, second, tile_ids = np.array([0, 1, 2]), np.array([1, 2, 3]), np.array([0, 1, 0, 1])
    assert assign_object_ids(first, second, tile_ids).tolist() == [0, 0, 2, 2]
