"""Sweep-based neighbor search for horizontal boxes, in NumPy.

Each group of boxes is divided into horizontal strips about two boxes high, and a box has one entry
in each strip that it intersects. With the entries sorted by group, strip and x1, those whose x1
lies inside a given box form a contiguous range, which a binary search finds.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy import ndarray

PAIR_BATCH_SIZE = 1 << 15  # keeps the caller's temporary arrays in the CPU cache
_STRIP_BITS, _COLUMN_BITS = 16, 20  # fields of a sort key; the group takes the high bits
_COLUMNS_PER_HEIGHT = 16


class _StripEntries(NamedTuple):
    box_indices: ndarray
    is_first_strip: ndarray  # whether the entry is in the topmost strip of its box
    start_keys: ndarray  # the sort keys of x1, ascending
    end_keys: ndarray  # the sort keys of x2


class _EntryRanges(NamedTuple):
    """Entry i is paired with `counts[i]` of `other_entries`, starting at `offsets[i]`."""

    entries: _StripEntries
    other_entries: _StripEntries
    offsets: ndarray
    counts: ndarray


def find_pairs_between(
    a: ndarray, a_groups: ndarray, b: ndarray, b_groups: ndarray
) -> Iterator[tuple[ndarray, ndarray]]:
    """Find the pairs of horizontal boxes from two sets that may intersect.

    Args:
        a, b: (4, M) and (4, N) boxes, with rows x1, y1, x2 and y2.
        a_groups, b_groups: (M,) and (N,) non-negative integers. Only equal groups are paired.

    Yields:
        Batches of (P,) indices into `a` and (P,) indices into `b`. Each intersecting pair occurs
        exactly once. Some pairs are close but disjoint.
    """
    strip_heights = _compute_strip_heights(np.hstack([a, b]), np.concatenate([a_groups, b_groups]))
    a_entries = _build_entries(a, a_groups, strip_heights)
    b_entries = _build_entries(b, b_groups, strip_heights)
    offsets = np.searchsorted(b_entries.start_keys, a_entries.start_keys, "left")
    yield from _iterate_pair_batches(_find_entry_ranges(a_entries, b_entries, offsets))
    offsets = np.searchsorted(a_entries.start_keys, b_entries.start_keys, "right")
    for j, i in _iterate_pair_batches(_find_entry_ranges(b_entries, a_entries, offsets)):
        yield i, j


def find_pairs_within(
    boxes: ndarray, groups: ndarray
) -> tuple[int, Iterator[tuple[ndarray, ndarray]]]:
    """Find the pairs within one set of (4, N) boxes with (N,) groups that may intersect.

    Returns:
        An upper bound on the number of pairs, and a lazy iterator over batches as in
        `find_pairs_between`. Each unordered pair occurs at most once.
    """
    entries = _build_entries(boxes, groups, _compute_strip_heights(boxes, groups))
    ranges = _find_entry_ranges(entries, entries, np.arange(1, len(entries.start_keys) + 1))
    return int(ranges.counts.sum()), _iterate_pair_batches(ranges)


def _expand_ranges(offsets: ndarray, counts: ndarray) -> tuple[ndarray, ndarray]:
    """Return the range index and the value of each element of the ranges [offset, offset+count)."""
    range_indices = np.repeat(np.arange(len(counts)), counts)
    shifts = offsets - np.cumsum(counts) + counts
    return range_indices, np.arange(len(range_indices)) + shifts[range_indices]


def _compute_strip_heights(boxes: ndarray, groups: ndarray) -> ndarray:
    size_sums = np.bincount(groups, boxes[2] - boxes[0] + boxes[3] - boxes[1])
    return np.where(size_sums > 0, size_sums / np.maximum(np.bincount(groups), 1), 1.0)


def _quantize_positions(positions: ndarray, bit_count: int) -> ndarray:
    """Return `positions` as non-negative integers of `bit_count` bits, clamped at both ends."""
    return np.clip(positions + (1 << bit_count - 1), 0, (1 << bit_count) - 1).astype(np.int64)


def _build_entries(boxes: ndarray, groups: ndarray, strip_heights: ndarray) -> _StripEntries:
    scaled_boxes = boxes / strip_heights[groups]
    left, right = _quantize_positions(scaled_boxes[::2] * _COLUMNS_PER_HEIGHT, _COLUMN_BITS)
    top, bottom = _quantize_positions(scaled_boxes[1::2], _STRIP_BITS)
    box_indices, strips = _expand_ranges(top, bottom - top + 1)
    strip_keys = (groups[box_indices].astype(np.int64) << _STRIP_BITS) + strips
    start_keys = (strip_keys << _COLUMN_BITS) + left[box_indices]
    order = np.argsort(start_keys)
    box_indices, start_keys = box_indices[order], start_keys[order]
    return _StripEntries(
        box_indices,
        strips[order] == top[box_indices],
        start_keys,
        start_keys + (right - left)[box_indices],
    )


def _find_entry_ranges(
    entries: _StripEntries, other_entries: _StripEntries, offsets: ndarray
) -> _EntryRanges:
    end_offsets = np.searchsorted(other_entries.start_keys, entries.end_keys, "right")
    return _EntryRanges(entries, other_entries, offsets, end_offsets - offsets)


def _iterate_pair_batches(ranges: _EntryRanges) -> Iterator[tuple[ndarray, ndarray]]:
    entries, other_entries, offsets, counts = ranges
    batch_starts = np.searchsorted(
        np.cumsum(counts), np.arange(0, counts.sum(), PAIR_BATCH_SIZE), "right"
    )
    for start, stop in pairwise([*np.unique(batch_starts), len(counts)]):
        i, j = _expand_ranges(offsets[start:stop], counts[start:stop])
        i += start
        # Report a pair only in the topmost strip that it shares: there, one of its boxes starts.
        (unique_pairs,) = np.nonzero(entries.is_first_strip[i] | other_entries.is_first_strip[j])
        yield entries.box_indices[i[unique_pairs]], other_entries.box_indices[j[unique_pairs]]
