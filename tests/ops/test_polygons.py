import numpy as np
import oracles
import pytest
import samples
from numpy.testing import assert_allclose

from mmsiou.ops import polygons
from mmsiou.ops.polygons import Polygons


def compute_iou_matrix(a, b, threshold=0):
    a, b = (
        Polygons.from_qboxes(np.float64(qboxes), np.zeros(len(qboxes), int)) for qboxes in (a, b)
    )
    i, j, pair_ious = polygons.find_overlaps(a, b, threshold)
    ious = np.zeros((len(a.areas), len(b.areas)))
    np.add.at(ious, (i, j), pair_ious)  # a duplicated pair would double its IoU
    return ious


@pytest.mark.parametrize("concave", [False, True])
@pytest.mark.parametrize("shift", [0, 40_000])
@pytest.mark.parametrize("on_grid", [False, True])
def test_iou_matches_shapely(concave, shift, on_grid):
    a, b = samples.generate_qboxes(0, 40, concave), samples.generate_qboxes(1, 40)
    b = np.vstack([b, a[:5], polygons.convert_to_qboxes(samples.generate_hboxes(2, 10))])
    a, b = (np.float64(qboxes.round() if on_grid else qboxes) + shift for qboxes in (a, b))
    expected = [
        [oracles.compute_iou(oracles.make_polygon(p), oracles.make_polygon(q)) for q in b]
        for p in a
    ]
    assert_allclose(compute_iou_matrix(a, b), expected, atol=1e-9)
    assert_allclose(
        compute_iou_matrix(a, b, 0.3), np.where(np.greater(expected, 0.3), expected, 0), atol=1e-9
    )


def test_touching_and_degenerate_polygons_do_not_overlap():
    diamond = np.array([0, 3, 7, 0, 10, 7, 3, 10])
    other_qboxes = [diamond + [7, -3] * 4, [0, 0, 9, 9, 9, 9, 0, 0], [5, 5] * 4]
    assert not compute_iou_matrix([diamond], other_qboxes).any()
