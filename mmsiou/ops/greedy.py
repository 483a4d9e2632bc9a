"""Greedy suppression on a precomputed list of duplicate pairs."""

import numpy as np
from numpy import ndarray


def compute_keep_mask(box_count: int, first: ndarray, second: ndarray) -> ndarray:
    """Run greedy NMS: in index order, each box that is still kept removes its later duplicates.

    Args:
        box_count: The number of boxes, which are indexed by descending score.
        first, second: (P,) indices of the duplicate pairs. Either index may be the lower one.

    Returns:
        (box_count,) bool mask of the kept boxes.
    """
    suppressors, duplicates = np.minimum(first, second), np.maximum(first, second)
    keep_mask = np.ones(box_count, bool)
    # A box with no suppressor is always kept, which resolves most pairs without the loop.
    has_no_suppressor = np.bincount(duplicates, minlength=box_count) == 0
    keep_mask[duplicates[has_no_suppressor[suppressors]]] = False
    (unresolved_pairs,) = np.nonzero(keep_mask[suppressors] & keep_mask[duplicates])
    unresolved_pairs = unresolved_pairs[np.argsort(suppressors[unresolved_pairs])]
    duplicates = duplicates[unresolved_pairs]
    indices, starts, counts = np.unique(
        suppressors[unresolved_pairs], return_index=True, return_counts=True
    )
    for index, start, stop in zip(indices.tolist(), starts, starts + counts, strict=True):
        if keep_mask[index]:
            keep_mask[duplicates[start:stop]] = False
    return keep_mask
