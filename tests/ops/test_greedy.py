import itertools

import numpy as np
import pytest

from mmsiou.ops.greedy import compute_keep_mask


@pytest.mark.parametrize("seed", range(5))
def test_keep_mask_matches_sequential_nms(seed):
    rng = np.random.default_rng(seed)
    pairs = [pair for pair in itertools.combinations(range(60), 2) if rng.random() < 0.05]
    expected = []
    for index in range(60):
        if not any((suppressor, index) in pairs for suppressor in expected):
            expected.append(index)
    first, second = rng.permuted(rng.permutation(pairs), axis=1).T
    assert np.flatnonzero(compute_keep_mask(60, first, second)).tolist() == expected
