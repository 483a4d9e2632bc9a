"""A packed R-tree for the neighbor queries of NMS, on the CPU.

The boxes are sorted by class and then along a Z-order curve, and packed into nodes of `FANOUT`
children. A box's position in that order is its slot.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from ..formulas import MAX_COORDINATE
from .numba_support import (
    are_valid_bboxes,
    formula,
    jit_function,
    jit_inline,
    jit_kernel,
    load_bbox,
)

FANOUT = 16
_CURVE_BITS = 24  # per axis; the label takes the high bits of a sort key
# The fields of a node, each with a value for every child.
_X1, _Y1, _X2, _Y2, _MIN_LABEL, _MAX_LABEL, _AREA = range(7)
# Inverted bounds, which no query intersects.
_EMPTY_CHILD = (
    MAX_COORDINATE, MAX_COORDINATE, -MAX_COORDINATE, -MAX_COORDINATE,
    MAX_COORDINATE, -MAX_COORDINATE, 0.0,
)  # fmt: skip


class RTree(NamedTuple):
    """The R-tree of N boxes, and the buffers of `find_neighbors`.

    Attributes:
        nodes: (node_count, 7, FANOUT) fields of each child. Leaves are first and the root is last.
        first_children: The index of each node's first child, or −1 for a leaf.
        rectangles: The (cx, cy, w, h, cos, sin) of the box in each slot.
        slots: (N,) slot of each box.
        stack: Buffer for the nodes that a query has yet to visit.
        neighbor_slots: (N,) buffer for the result of a query.
    """

    nodes: ndarray
    first_children: ndarray
    rectangles: ndarray
    slots: ndarray
    stack: ndarray
    neighbor_slots: ndarray


def compute_spatial_order(boxes: ndarray, labels: ndarray) -> ndarray | None:
    """Return the (N,) index of the box in each slot, or None if a box is invalid.

    This function is not compiled, because NumPy sorts much faster than Numba.
    """
    keys = np.empty(len(boxes), np.int64)
    return keys.argsort() if _fill_sort_keys(keys, boxes, labels) else None


@jit_inline
def _spread_bits(value: int) -> int:
    value = (value | value << 16) & 0x0000FFFF0000FFFF
    value = (value | value << 8) & 0x00FF00FF00FF00FF
    value = (value | value << 4) & 0x0F0F0F0F0F0F0F0F
    value = (value | value << 2) & 0x3333333333333333
    return (value | value << 1) & 0x5555555555555555


@jit_kernel
def _fill_sort_keys(keys: ndarray, boxes: ndarray, labels: ndarray) -> bool:
    if not are_valid_bboxes(boxes):
        return False
    low, high = MAX_COORDINATE, -MAX_COORDINATE
    for i in range(len(boxes)):
        low, high = min(low, boxes[i, 0], boxes[i, 1]), max(high, boxes[i, 0], boxes[i, 1])
    scale = (2**_CURVE_BITS - 1) / max(high - low, 1e-6)
    for i in range(len(boxes)):
        x, y = int((boxes[i, 0] - low) * scale), int((boxes[i, 1] - low) * scale)
        keys[i] = labels[i] << 2 * _CURVE_BITS | _spread_bits(x) << 1 | _spread_bits(y)
    return True


@jit_inline
def _store_child(nodes: ndarray, node: int, child: int, fields: tuple) -> None:
    for k in range(len(fields)):
        nodes[node, k, child] = fields[k]


@jit_inline
def _get_child_hbox(nodes: ndarray, node: int, child: int) -> tuple:
    return (
        nodes[node, _X1, child], nodes[node, _Y1, child],
        nodes[node, _X2, child], nodes[node, _Y2, child],
    )  # fmt: skip


@jit_inline
def get_detection_geometry(nodes: ndarray, rectangles: ndarray, slot: int) -> tuple:
    """Return the geometry (enclosing hbox, area, rectangle) of the box in `slot`."""
    leaf, child = slot // FANOUT, slot % FANOUT
    rectangle = (
        rectangles[slot, 0], rectangles[slot, 1], rectangles[slot, 2],
        rectangles[slot, 3], rectangles[slot, 4], rectangles[slot, 5],
    )  # fmt: skip
    return _get_child_hbox(nodes, leaf, child), nodes[leaf, _AREA, child], rectangle


@jit_function
def build_tree(boxes: ndarray, labels: ndarray, spatial_order: ndarray) -> RTree:
    """Return the R-tree of (N, 4) or (N, 5) `boxes`, with (N,) `labels` and `spatial_order`."""
    leaf_count = -(-len(boxes) // FANOUT)
    nodes = np.empty((leaf_count + leaf_count // (FANOUT - 1) + FANOUT, _AREA + 1, FANOUT))
    first_children, rectangles = np.full(len(nodes), -1), np.empty((leaf_count * FANOUT, 6))
    slots = np.empty_like(spatial_order)
    for node in range(len(nodes)):
        for child in range(FANOUT):
            _store_child(nodes, node, child, _EMPTY_CHILD)
    for slot, i in enumerate(spatial_order):
        (x1, y1, x2, y2), area, rectangle = formula.build_detection_geometry(
            load_bbox(boxes, i), boxes.shape[1]
        )
        label, slots[i] = np.float64(labels[i]), slot
        _store_child(nodes, slot // FANOUT, slot % FANOUT, (x1, y1, x2, y2, label, label, area))
        for k in range(6):
            rectangles[slot, k] = rectangle[k]
    start, stop = 0, leaf_count
    while stop - start > 1:
        for node in range(start, stop):
            parent, child = stop + (node - start) // FANOUT, (node - start) % FANOUT
            first_children[parent] = node - child
            for field in range(_AREA):
                is_lower_bound = field in (_X1, _Y1, _MIN_LABEL)
                bound = nodes[node, field, 0]
                for k in range(1, FANOUT):
                    value = nodes[node, field, k]
                    bound = min(bound, value) if is_lower_bound else max(bound, value)
                nodes[parent, field, child] = bound
        start, stop = stop, parent + 1
    stack = np.empty(FANOUT * FANOUT, np.int64)  # FANOUT nodes on up to FANOUT levels
    return RTree(nodes[:stop], first_children, rectangles, slots, stack, np.empty_like(slots))


@jit_inline
def _find_intersecting_children(nodes: ndarray, node: int, hbox: tuple, label: float) -> int:
    """Return a bit mask of the children whose bounds intersect `hbox` and include `label`."""
    child_mask = 0
    for child in range(FANOUT):
        x1, y1, x2, y2 = _get_child_hbox(nodes, node, child)
        intersects = (x1 < hbox[2]) & (hbox[0] < x2) & (y1 < hbox[3]) & (hbox[1] < y2)
        intersects &= nodes[node, _MIN_LABEL, child] <= label
        child_mask |= (intersects & (label <= nodes[node, _MAX_LABEL, child])) << child
    return child_mask


@jit_inline
def find_neighbors(tree: RTree, hbox: tuple, label: int) -> int:
    """Find the remaining boxes of class `label` whose enclosing hboxes intersect `hbox`.

    Returns:
        The number of slots written to `tree.neighbor_slots`.
    """
    nodes, first_children, _, _, stack, neighbor_slots = tree
    stack[0], stack_size, count = len(nodes) - 1, 1, 0
    while stack_size:
        stack_size -= 1
        node = stack[stack_size]
        child_mask = _find_intersecting_children(nodes, node, hbox, np.float64(label))
        while child_mask:
            child = trailing_zeros(child_mask)
            child_mask &= child_mask - 1
            if first_children[node] < 0:
                neighbor_slots[count], count = node * FANOUT + child, count + 1
            else:
                stack[stack_size], stack_size = first_children[node] + child, stack_size + 1
    return count


@jit_inline
def remove_box(nodes: ndarray, slot: int) -> None:
    """Make the hbox in `slot` empty, so that later queries do not return it."""
    nodes[slot // FANOUT, _X1, slot % FANOUT] = MAX_COORDINATE


@jit_inline
def is_removed(nodes: ndarray, slot: int) -> bool:
    """Return whether `remove_box` was called for `slot`."""
    return nodes[slot // FANOUT, _X1, slot % FANOUT] == MAX_COORDINATE
