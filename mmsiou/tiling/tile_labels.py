"""Converts the labels of a scene to the labels of its tiles."""

from collections.abc import Sequence

import numpy as np

from ..structures.labels import Label
from ..structures.tiles import Tile
from .grid import assign_objects_to_tiles

TRUNCATED_DIFFICULTY = 2  # as MMRotate's split script marks an object that a tile truncates


def assign_labels_to_tiles(
    labels: Sequence[Label], tiles: Sequence[Tile]
) -> tuple[list[list[Label]], int]:
    """Assign a scene's labels to tiles, by the rule of `assign_objects_to_tiles`.

    Returns:
        The labels of each tile in tile pixels, and the number of objects that no tile keeps.
    """
    qboxes = np.reshape([label.qbox for label in labels], (-1, 8))
    is_assigned, labels_by_tile = np.zeros(len(labels), bool), []
    for indices, tile_qboxes, truncated_mask in assign_objects_to_tiles(qboxes, tiles):
        is_assigned[indices] = True
        tile_labels = []
        for index, qbox, is_truncated in zip(
            indices.tolist(), tile_qboxes.round(6).tolist(), truncated_mask, strict=True
        ):
            difficulty = TRUNCATED_DIFFICULTY if is_truncated else labels[index].difficulty
            tile_labels.append(Label(qbox, labels[index].name, difficulty))
        labels_by_tile.append(tile_labels)
    return labels_by_tile, int((~is_assigned).sum())
