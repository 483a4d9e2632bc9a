"""Merges the detections that a tile boundary truncates into one detection per object."""

import numpy as np
from numpy import ndarray

from ..ops import polygons
from ..ops.polygons import OverlapPairs, Polygons, formula

# A detection this close to a tile boundary may be truncated by it.
BOUNDARY_MARGIN_RATIO = 1 / 200  # of the tile size
MIN_BOUNDARY_MARGIN = 2  # pixels
# Two detections show one object if their IoU, within the area common to both tiles, reaches this.
MIN_MATCH_IOU = 0.5
_OUTWARD_SIGNS = np.array([[-1], [-1], [1], [1]])  # for the left, top, right and bottom boundaries


def merge_truncated(
    boxes: Polygons, scores: ndarray, tile_ids: ndarray, tile_hboxes: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    """Merge the detections that a tile boundary truncates.

    A truncated detection is replaced by the complete detection from an adjacent tile. If every
    tile truncates the object, its detections are replaced by their minimum-area rectangle. Either
    way the result has the highest of their scores.

    Args:
        boxes: N detections in scene pixels. Only those of one group are merged.
        scores: (N,) scores.
        tile_ids: (N,) index of each detection's tile.
        tile_hboxes: (4, N) extent of each detection's tile in scene pixels, or NaN if unknown.

    Returns:
        The (N,) bool keep mask, and updated copies of the (N, 8) qboxes and (N,) scores.
    """
    qboxes, scores = boxes.qboxes.T.copy(), scores.copy()
    keep_mask = np.ones(len(scores), bool)
    truncated, matches = _match_truncated(boxes, tile_hboxes)

    replaced, replacements = _find_replacements(truncated, matches, boxes.areas)
    for index, replacement_index in zip(replaced.tolist(), replacements.tolist(), strict=True):
        scores[replacement_index] = max(scores[replacement_index], scores[index])
    keep_mask[replaced] = False

    is_remaining = keep_mask[truncated] & keep_mask[matches]
    for indices in _group_fragments(
        truncated[is_remaining], matches[is_remaining], scores, tile_ids
    ):
        qboxes[indices[0]] = _compute_enclosing_qbox(qboxes[indices])
        keep_mask[indices[1:]] = False
    return keep_mask, qboxes, scores


def assign_object_ids(first: ndarray, second: ndarray, tile_ids: ndarray) -> ndarray:
    """Cluster detections into objects, each with at most one detection per tile.

    Pairs are joined in order. A pair is skipped if it would give an object two detections from
    one tile.

    Args:
        first, second: (P,) detection indices of the pairs, in descending priority.
        tile_ids: (N,) index of each detection's tile.

    Returns:
        (N,) object IDs. An ID is the index of one of the object's detections.
    """
    object_ids, paired = list(range(len(tile_ids))), np.union1d(first, second)
    # Object ID -> tile ID -> detection index.
    members = {
        index: {tile_id: index}
        for index, tile_id in zip(paired.tolist(), tile_ids[paired].tolist(), strict=True)
    }
    for first_index, second_index in zip(first.tolist(), second.tolist(), strict=True):
        object_id = object_ids[first_index]
        second_members = members[object_ids[second_index]]
        if members[object_id].keys().isdisjoint(second_members):
            members[object_id].update(second_members)
            for index in second_members.values():
                object_ids[index] = object_id
    return np.array(object_ids, int)


def _match_truncated(boxes: Polygons, tile_hboxes: ndarray) -> tuple[ndarray, ndarray]:
    """Pair each truncated detection with those of the same object from adjacent tiles.

    Returns:
        (P,) indices of the truncated detections, and (P,) indices of their matches, in descending
        order of the IoU within both tiles.
    """
    pairs = _find_pairs_across_boundaries(boxes, tile_hboxes)
    ious = _compute_ious_within_tiles(boxes, tile_hboxes, pairs)
    order = np.argsort(-ious, kind="stable")[: np.count_nonzero(ious >= MIN_MATCH_IOU)]
    return pairs.first[order], pairs.second[order]


def _find_pairs_across_boundaries(boxes: Polygons, tile_hboxes: ndarray) -> OverlapPairs:
    """Return the overlapping pairs in which the second detection may complete the first.

    Both detections reach one boundary of the first's tile, and the second's tile extends beyond it.
    """
    tile_sizes = tile_hboxes[2] - tile_hboxes[0]
    margins = np.maximum(tile_sizes * BOUNDARY_MARGIN_RATIO, MIN_BOUNDARY_MARGIN)
    touches_boundary = (boxes.hboxes - tile_hboxes) * _OUTWARD_SIGNS > -margins  # (4, N)
    (candidates,) = touches_boundary.any(0).nonzero()
    first, second, ious = polygons.find_overlaps(boxes.take(candidates), boxes, 0)
    first = candidates[first]
    boundaries = tile_hboxes[:, first]
    tile_extends = (tile_hboxes[:, second] - boundaries) * _OUTWARD_SIGNS > 0
    box_reaches = (boxes.hboxes[:, second] - boundaries) * _OUTWARD_SIGNS > -margins[first]
    (selected,) = (touches_boundary[:, first] & tile_extends & box_reaches).any(0).nonzero()
    return OverlapPairs(first[selected], second[selected], ious[selected])


def _compute_ious_within_tiles(
    boxes: Polygons, tile_hboxes: ndarray, pairs: OverlapPairs
) -> ndarray:
    """Return the (P,) IoUs of the pairs after clipping to the intersection of their two tiles."""
    first_tiles, second_tiles = tile_hboxes[:, pairs.first], tile_hboxes[:, pairs.second]
    common_hboxes = np.where(
        (second_tiles - first_tiles) * _OUTWARD_SIGNS > 0, first_tiles, second_tiles
    )
    first_areas = formula.compute_clipped_area(boxes.qboxes[:, pairs.first], common_hboxes)
    second_areas = formula.compute_clipped_area(boxes.qboxes[:, pairs.second], common_hboxes)
    intersections = polygons.compute_intersection_areas(boxes, boxes, pairs)
    intersections = intersections.clip(max=np.minimum(first_areas, second_areas))
    return formula.compute_iou(intersections, first_areas, second_areas)


def _find_replacements(
    truncated: ndarray, matches: ndarray, areas: ndarray
) -> tuple[ndarray, ndarray]:
    """Return the truncated detections that a more complete match replaces, and those matches.

    They are in ascending order of area, so that a score propagates along a chain of replacements.
    """
    count = len(areas)
    is_truncated = np.isin(np.arange(count), truncated)
    is_mutual = np.isin(truncated * count + matches, matches * count + truncated)
    # A truncated detection may contain another. Replacing only the smaller one prevents cycles.
    is_contained = ~is_mutual & (areas[truncated] < areas[matches])
    is_replaceable = ~is_truncated[matches] | is_contained
    replaced, best_pair_indices = np.unique(truncated[is_replaceable], return_index=True)
    replacements = matches[is_replaceable][best_pair_indices]
    order = areas[replaced].argsort()
    return replaced[order], replacements[order]


def _group_fragments(
    truncated: ndarray, matches: ndarray, scores: ndarray, tile_ids: ndarray
) -> list[ndarray]:
    """Return the detection indices, by descending score, of each object that has several."""
    fragments, pair_indices = np.unique([truncated, matches], return_inverse=True)
    first, second = pair_indices.reshape(2, -1)
    object_ids = assign_object_ids(first, second, tile_ids[fragments])
    order = np.lexsort((-scores[fragments], object_ids))
    groups = np.split(fragments[order], np.flatnonzero(np.diff(object_ids[order])) + 1)
    return [indices for indices in groups if len(indices) > 1]


def _compute_enclosing_qbox(qboxes: ndarray) -> ndarray:
    """Return the (8,) minimum-area rectangle around (K, 8) qboxes."""
    if (np.abs(qboxes - qboxes[0]) < 1).all():  # every tile predicted the same complete box
        return qboxes[0]
    return polygons.compute_min_area_rect(qboxes.reshape(-1, 2))
