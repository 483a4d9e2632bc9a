"""Overlaps of quadrilaterals (qboxes) on NumPy arrays, for the commands that do not import torch.

A qbox is (x, y) of four vertices, as float64 pixels. Nothing here is compiled, so there is no
start-up cost.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from . import neighbors
from .binding import bind_formulas

formula = bind_formulas(np)


class OverlapPairs(NamedTuple):
    """A sparse IoU matrix: (P,) indices into a first and a second set, and the (P,) IoUs."""

    first: ndarray
    second: ndarray
    ious: ndarray


class Polygons(NamedTuple):
    """N quadrilaterals prepared for overlap queries. The last axis of each field indexes them.

    Attributes:
        qboxes: (8, N) vertex coordinates.
        hboxes: (4, N) enclosing horizontal boxes.
        areas: (N,) areas in square pixels.
        group_ids: (N,) non-negative integers. Only polygons of the same group are compared.
    """

    qboxes: ndarray
    hboxes: ndarray
    areas: ndarray
    group_ids: ndarray

    @classmethod
    def from_qboxes(cls, qboxes: ndarray, group_ids: ndarray) -> "Polygons":
        """Build the polygons from (N, 8) `qboxes` and their (N,) `group_ids`."""
        coordinates = np.ascontiguousarray(qboxes.T)
        return cls(
            coordinates,
            np.array(formula.compute_enclosing_hbox(coordinates)),
            formula.compute_qbox_area(coordinates),
            group_ids,
        )

    def take(self, indices: ndarray) -> "Polygons":
        """Return a copy of the polygons at the (K,) integer `indices`."""
        return Polygons(*(field.take(indices, -1) for field in self))


def convert_to_qboxes(boxes: ndarray) -> ndarray:
    """Return the (N, 8) float64 qboxes of (N, 4) horizontal, (N, 5) rotated or (N, 8) boxes."""
    coordinates = np.asarray(boxes, np.float64).T
    if len(coordinates) == 4:
        return coordinates[[0, 1, 2, 1, 2, 3, 0, 3]].T
    if len(coordinates) == 5:
        return np.stack(
            formula.compute_vertices(*formula.convert_rbox_to_rectangle(coordinates)), 1
        )
    return coordinates.T


def convert_to_hboxes(qboxes: ndarray) -> ndarray:
    """Return the (N, 4) horizontal boxes (x1, y1, x2, y2) that enclose (N, 8) `qboxes`."""
    return np.stack(formula.compute_enclosing_hbox(qboxes.T), 1)


def compute_min_area_rect(points: ndarray) -> ndarray:
    """Return the (8,) qbox of the minimum-area rectangle around (N, 2) `points`, to 6 decimals."""
    import shapely  # imported lazily: most commands do not need it

    vertices = shapely.get_coordinates(
        shapely.oriented_envelope(shapely.multipoints(points - points[0]))
    )
    return (np.resize(vertices, (4, 2)) + points[0]).ravel().round(6)


def compute_short_sides(qboxes: ndarray) -> ndarray:
    """Return the (N,) short sides of (N, 8) `qboxes` in pixels, as area / longest edge."""
    vertices = qboxes.reshape(-1, 4, 2)
    max_edge_lengths = np.linalg.norm(vertices - np.roll(vertices, 1, 1), axis=2).max(1)
    return formula.compute_qbox_area(qboxes.T) / np.where(
        max_edge_lengths > 0, max_edge_lengths, np.inf
    )


def compute_iofs(qboxes: ndarray, hboxes: ndarray) -> ndarray:
    """Compute the intersection over foreground (IoF) of aligned pairs of boxes.

    Args:
        qboxes: (N, 8) quadrilaterals.
        hboxes: (4, N) horizontal boxes.

    Returns:
        (N,) ratio of each qbox's area that is inside its hbox; 0 for a qbox with no area.
    """
    areas = formula.compute_qbox_area(qboxes.T)
    return formula.compute_clipped_area(qboxes.T, hboxes) / np.where(areas > 0, areas, np.inf)


def find_overlaps(a: Polygons, b: Polygons, threshold: float) -> OverlapPairs:
    """Return the same-group pairs of `a` and `b` whose IoU is above `threshold`, unordered."""
    batches = neighbors.find_pairs_between(a.hboxes, a.group_ids, b.hboxes, b.group_ids)
    return filter_pairs_by_iou(a, b, batches, threshold)


def compute_intersection_areas(a: Polygons, b: Polygons, pairs: OverlapPairs) -> ndarray:
    """Return the (P,) intersection areas of `pairs` in square pixels, derived from their IoUs."""
    i, j, ious = pairs
    return ious * (a.areas[i] + b.areas[j]) / (1 + ious)


def filter_pairs_by_iou(
    a: Polygons, b: Polygons, batches: Iterable[tuple[ndarray, ndarray]], threshold: float
) -> OverlapPairs:
    """Return the pairs in `batches` whose IoU is strictly above `threshold`.

    Each batch holds (P,) indices into `a` and (P,) indices into `b`, as `neighbors` yields them.
    """
    results = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for i, j in batches:
        a_hboxes, b_hboxes = a.hboxes.take(i, 1), b.hboxes.take(j, 1)
        # The prefilter's threshold is lowered, so that the exact IoU decides borderline pairs.
        (candidate_indices,) = formula.may_exceed_iou(
            a_hboxes, a.areas[i], b_hboxes, b.areas[j], threshold * (1 - formula.ROUNDING_TOLERANCE)
        ).nonzero()
        i, j = i[candidate_indices], j[candidate_indices]
        intersections = formula.compute_qbox_intersection(a.qboxes.take(i, 1), b.qboxes.take(j, 1))
        ious = formula.compute_iou(intersections, a.areas[i], b.areas[j])
        is_above_threshold = ious > threshold
        results.append((i[is_above_threshold], j[is_above_threshold], ious[is_above_threshold]))
    return OverlapPairs(*map(np.concatenate, zip(*results, strict=True)))
