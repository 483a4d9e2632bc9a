import numpy as np

from mmsiou.evaluation.functional import voc
from mmsiou.ops.polygons import OverlapPairs


def test_the_iou_threshold_is_strict():
    pairs = OverlapPairs(np.array([0, 1]), np.array([0, 0]), np.array([0.5, 0.51]))
    outcomes = voc.match_detections(pairs, 2, np.array([False]), 0.5)
    assert outcomes.tolist() == [voc.FALSE_POSITIVE, voc.TRUE_POSITIVE]
