"""Merges the detections of overlapping tiles into the detections of their scenes.

Merging has three steps: translate the boxes to scene coordinates, replace the detections that a
tile boundary truncates (`tile_boundaries.merge_truncated`), and suppress duplicates with NMS.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy import ndarray

from ..errors import InputError
from ..ops import neighbors, polygons
from ..ops.greedy import compute_keep_mask
from ..ops.polygons import OverlapPairs, Polygons
from ..structures.boxes import Detections
from ..structures.tiles import parse_tile_name
from ..utils.validation import check_choice, check_iou
from .tile_boundaries import assign_object_ids, merge_truncated

METHODS = ("between-tiles", "devkit")
MAX_MEAN_NEIGHBORS = 1000  # per detection, within its scene and class
_MIN_DENSE_DETECTION_COUNT = 5 * MAX_MEAN_NEIGHBORS  # smaller batches are cheap at any density
_BATCH_SIZE = 20_000  # detections; peak memory then depends on the largest scene, not the split

_PairBatches = Iterable[tuple[ndarray, ndarray]]


@dataclass(frozen=True)
class Merger:
    """Merges tile detections into scene detections, with greedy NMS within each scene and class.

    Args:
        method: 'devkit' is the DOTA devkit's plain NMS. 'between-tiles' first replaces the
            detections that a tile boundary truncates. Its NMS then keeps two overlapping objects
            if one tile has a detection of each.
        iou: Two detections can be duplicates only if their IoU is strictly above this threshold.
    """

    method: str = METHODS[0]
    iou: float = 0.1

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_iou("iou", self.iou)

    def __call__(self, detections: Detections) -> Detections:
        """Merge the detections of tiles.

        Args:
            detections: Boxes in tile pixels. Each image name gives the tile's scene and position;
                see `parse_tile_name`.

        Returns:
            Boxes in scene pixels, sorted by scene, class and descending score.

        Raises:
            InputError: The detections are too dense, as when NMS was not run on the tiles.
        """
        translated, tile_hboxes = _translate_to_scenes(detections)
        order = np.lexsort((-translated.scores, translated.group_ids))
        translated, tile_ids = translated.take(order), detections.image_ids[order]
        groups = translated.group_ids
        merges_truncated = self.method == "between-tiles" and not np.isnan(tile_hboxes).all()

        keep_indices = [np.zeros(0, int)]
        for start, stop in _list_batch_ranges(groups):
            indices = np.arange(start, stop)
            boxes, pair_count, neighbor_pairs = _find_neighbors(
                translated.qboxes[start:stop], groups[start:stop] - groups[start]
            )
            _check_density(translated, indices, boxes.group_ids, pair_count)
            if merges_truncated:
                indices = _merge_truncated_in_place(
                    translated, indices, boxes, tile_ids[indices], tile_hboxes
                )
                boxes, _, neighbor_pairs = _find_neighbors(
                    translated.qboxes[indices], groups[indices] - groups[start]
                )
            keep_mask = self._suppress_duplicates(boxes, neighbor_pairs, tile_ids[indices])
            keep_indices.append(indices[keep_mask])
        return translated.take(np.concatenate(keep_indices))

    def _suppress_duplicates(
        self, boxes: Polygons, neighbor_pairs: _PairBatches, tile_ids: ndarray
    ) -> ndarray:
        """Return the (N,) keep mask of NMS on `boxes`, sorted by group and descending score."""
        pairs = polygons.filter_pairs_by_iou(boxes, boxes, neighbor_pairs, self.iou)
        if self.method == "between-tiles":
            pairs = _remove_distinct_pairs(pairs, tile_ids, boxes.group_ids)
        return compute_keep_mask(len(tile_ids), pairs.first, pairs.second)


def _translate_to_scenes(detections: Detections) -> tuple[Detections, ndarray]:
    """Return the detections in scene pixels, and the (4, T) hboxes of the T tiles.

    A tile's hbox is NaN if its name does not give its size.
    """
    positions = [parse_tile_name(image) for image in detections.images]
    scenes, scene_ids = np.unique([position.scene for position in positions], return_inverse=True)
    rates, xs, ys, sizes = np.reshape([position[1:] for position in positions], (-1, 4)).T
    tile_ids = detections.image_ids
    qboxes = (detections.qboxes + np.stack([xs, ys] * 4, 1)[tile_ids]) / rates[tile_ids, None]
    # Rounding removes the floating-point error of the addition.
    translated = replace(
        detections, images=scenes.tolist(), image_ids=scene_ids[tile_ids], qboxes=qboxes.round(6)
    )
    return translated, np.where(sizes > 0, [xs, ys, xs + sizes, ys + sizes], np.nan)


def _list_batch_ranges(sorted_groups: ndarray) -> list[tuple[int, int]]:
    """Return (start, stop) ranges of about `_BATCH_SIZE` detections that split no group."""
    starts = np.unique(sorted_groups.searchsorted(sorted_groups[::_BATCH_SIZE]))
    return list(pairwise([*starts, len(sorted_groups)]))


def _find_neighbors(qboxes: ndarray, groups: ndarray) -> tuple[Polygons, int, _PairBatches]:
    """Return the polygons, an upper bound on their neighbor pairs, and a lazy iterator of those."""
    boxes = Polygons.from_qboxes(qboxes, groups)
    pair_count, neighbor_pairs = neighbors.find_pairs_within(boxes.hboxes, boxes.group_ids)
    return boxes, pair_count, neighbor_pairs


def _check_density(
    detections: Detections, indices: ndarray, groups: ndarray, pair_count: int
) -> None:
    """Raise if a batch has dense clusters, whose pairs would take quadratic time and memory."""
    if pair_count > MAX_MEAN_NEIGHBORS * max(len(indices), _MIN_DENSE_DETECTION_COUNT):
        largest_group_index = indices[np.bincount(groups)[groups].argmax()]
        scene = detections.images[detections.image_ids[largest_group_index]]
        raise InputError(
            f"Scene {scene} has a mean of {-(-pair_count // len(indices)):,} neighbors per "
            f"detection; the limit is {MAX_MEAN_NEIGHBORS:,}. Run NMS on the tiles first."
        )


def _merge_truncated_in_place(
    detections: Detections,
    indices: ndarray,
    boxes: Polygons,
    tile_ids: ndarray,
    tile_hboxes: ndarray,
) -> ndarray:
    """Apply `merge_truncated` to one batch, and write its boxes and scores to `detections`.

    Returns:
        The kept subset of `indices`, sorted by group and descending updated score.
    """
    keep_mask, qboxes, scores = merge_truncated(
        boxes, detections.scores[indices], tile_ids, tile_hboxes[:, tile_ids]
    )
    detections.qboxes[indices], detections.scores[indices] = qboxes, scores
    return indices[keep_mask][np.lexsort((-scores[keep_mask], boxes.group_ids[keep_mask]))]


def _remove_distinct_pairs(pairs: OverlapPairs, tile_ids: ndarray, groups: ndarray) -> OverlapPairs:
    """Remove the pairs that are two distinct objects, because one tile has a detection of each."""
    first, second, _ = pairs
    is_same_tile = tile_ids[first] == tile_ids[second]
    # In a group with no same-tile pair, as after classical NMS, every pair is a duplicate.
    is_ambiguous = np.isin(groups[first], groups[first[is_same_tile]]) & ~is_same_tile
    (ambiguous,) = np.nonzero(is_ambiguous)
    ambiguous = ambiguous[np.argsort(-pairs.ious[ambiguous], kind="stable")]
    object_ids = assign_object_ids(first[ambiguous], second[ambiguous], tile_ids)
    first_ids, second_ids = object_ids[first], object_ids[second]
    keys = np.minimum(first_ids, second_ids) * len(tile_ids) + np.maximum(first_ids, second_ids)
    is_duplicate = ~np.isin(keys, keys[is_same_tile])
    return OverlapPairs(*(field[is_duplicate] for field in pairs))
