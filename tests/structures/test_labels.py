import math

import pytest

from mmsiou.structures.labels import compute_rbox_vertices


def test_unrotated_vertices_start_at_the_top_left():
    assert compute_rbox_vertices(10, 20, 8, 2, 0) == [6, 19, 14, 19, 14, 21, 6, 21]


def test_positive_angle_rotates_clockwise_on_the_screen():
    # A quarter turn moves the left edge, from vertex 4 to vertex 1, to the top.
    expected = [11, 16, 11, 24, 9, 24, 9, 16]
    assert compute_rbox_vertices(10, 20, 8, 2, math.pi / 2) == pytest.approx(expected)
