import numpy as np
import pytest
import samples

from mmsiou.ops import neighbors

BOX_COUNT = 300


@pytest.fixture(params=range(4))
def search_case(request, monkeypatch):
    """Return (4, N) boxes, their groups, and the (N, N) mask of the pairs that must be reported."""
    monkeypatch.setattr(neighbors, "PAIR_BATCH_SIZE", 100)
    seed = request.param
    boxes = np.float64(samples.generate_hboxes(seed, BOX_COUNT, 400, (1, 200)) - 100).round()
    boxes *= 100.0 ** (seed - 1)
    boxes[:3] += 1e12 * seed  # beyond the range of the sort keys
    groups = np.random.default_rng(seed).choice([0, 1, 5000], BOX_COUNT)
    starts_before_end = (boxes[:, None, :2] < boxes[:, 2:]).all(2)
    return boxes.T, groups, starts_before_end & starts_before_end.T & (groups[:, None] == groups)


def count_pairs(batches):
    counts = np.zeros((BOX_COUNT, BOX_COUNT), int)
    for pair_indices in batches:
        np.add.at(counts, pair_indices, 1)
    return counts


def test_find_pairs_between_reports_each_intersecting_pair_once(search_case):
    boxes, groups, expected_mask = search_case
    counts = count_pairs(neighbors.find_pairs_between(boxes, groups, boxes, groups))
    assert counts.max() == 1
    assert counts[expected_mask].all()
    assert not counts[groups[:, None] != groups].any()


def test_find_pairs_within_reports_each_intersecting_pair_once(search_case):
    boxes, groups, expected_mask = search_case
    max_pair_count, batches = neighbors.find_pairs_within(boxes, groups)
    counts = count_pairs(batches)
    assert counts.sum() <= max_pair_count
    assert (counts + counts.T).max() == 1
    assert (counts + counts.T)[np.triu(expected_mask, 1)].all()
