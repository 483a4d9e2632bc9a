import numpy as np
import oracles
import pytest
import samples
import shapely
from numpy.testing import assert_allclose

from mmsiou.structures.labels import Label
from mmsiou.tiling.grid import Tiling
from mmsiou.tiling.tile_labels import assign_labels_to_tiles


@pytest.mark.parametrize("seed", range(3))
def test_assignment_matches_shapely(seed):
    qboxes = np.float64(samples.generate_qboxes(seed, 40, concave=seed == 1)) * 2
    polygons = list(map(oracles.make_polygon, qboxes))
    labels = [Label(qbox, str(index), index % 2) for index, qbox in enumerate(qboxes.tolist())]
    tiles, assigned_indices = Tiling(128, 32).list_tiles(260, 270), set()
    labels_by_tile, unassigned_count = assign_labels_to_tiles(labels, tiles)
    assert len(tiles) == 9
    for (x, y, size), tile_labels in zip(tiles, labels_by_tile, strict=True):
        tile_box = shapely.box(x, y, x + size, y + size)
        expected_indices = [
            index
            for index, polygon in enumerate(polygons)
            if (polygon & tile_box).area >= 0.7 * polygon.area
        ]
        assert [(label.name, label.difficulty) for label in tile_labels] == [
            (str(index), index % 2 if tile_box.covers(polygons[index]) else 2)
            for index in expected_indices
        ]
        tile_qboxes = np.reshape([label.qbox for label in tile_labels], (-1, 8))
        assert_allclose(tile_qboxes + [x, y] * 4, qboxes[expected_indices], atol=1e-6)
        assigned_indices.update(expected_indices)
    assert 0 < len(assigned_indices) < 40
    assert unassigned_count == 40 - len(assigned_indices)
