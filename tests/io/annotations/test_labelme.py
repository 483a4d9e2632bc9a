import json

import oracles
import pytest

from mmsiou.errors import InputError
from mmsiou.io.annotations.reader import read_labels


def write_shape(path, **shape):
    path.write_text(json.dumps(dict(shapes=[dict(label="a", **shape)])))
    return path


def test_polygon_becomes_its_minimum_area_rectangle(tmp_path):
    points = [[40, 10], [80, 40], [120, 70], [108, 86], [70, 50], [28, 26]]
    (label,) = read_labels(write_shape(tmp_path / "a.json", points=points))
    expected = oracles.make_polygon([40, 10, 120, 70, 108, 86, 28, 26])
    assert oracles.compute_iou(oracles.make_polygon(label.qbox), expected) == pytest.approx(1)


def test_point_shape_is_rejected(tmp_path):
    path = write_shape(tmp_path / "a.json", points=[[1, 2]], shape_type="point")
    with pytest.raises(InputError, match="shape 1: shape_type='point' with 1 points"):
        read_labels(path)
