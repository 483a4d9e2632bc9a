"""The detections or the ground truth of one image, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy import ndarray

from .boxes import Detections, GroundTruth


@dataclass(frozen=True)
class ImageBoxes:
    """The N boxes of one image.

    Attributes:
        image_path: The path of the image.
        class_ids: (N,) int class indices.
        qboxes: (N, 8) vertices in pixels.
    """

    image_path: Path
    class_ids: ndarray
    qboxes: ndarray

    def clip_to_image(self, height: int, width: int) -> Self:
        """Return a copy with every vertex clamped to [0, width] × [0, height]."""
        return replace(self, qboxes=self.qboxes.clip(0, [width, height] * 4))


@dataclass(frozen=True)
class ImageGroundTruth(ImageBoxes):
    """The ground-truth boxes of one image.

    Attributes:
        difficult: (N,) bool, True for objects that evaluation may ignore.
    """

    difficult: ndarray


@dataclass(frozen=True)
class ImageDetections(ImageBoxes):
    """The detections of one image.

    Attributes:
        scores: (N,) confidence scores.
    """

    scores: ndarray

    def select_with_scores(self, indices: ndarray, scores: ndarray) -> "ImageDetections":
        """Return the detections at the (K,) `indices`, with the (K,) `scores` as their scores."""
        return ImageDetections(
            self.image_path, self.class_ids[indices], self.qboxes[indices], scores
        )


def concatenate_detections(
    images: Sequence[ImageDetections], classes: Sequence[str], by_name: bool = False
) -> Detections:
    """Return the detections of one or more images as one collection, in the same order.

    Args:
        images: The detections of each image.
        classes: The names that `class_ids` index.
        by_name: Name each image by its file stem. By default its name is its index in `images`,
            which is unique even if stems are not.
    """
    scores = np.concatenate([image.scores for image in images])
    return Detections(*_concatenate_boxes(images, classes, by_name), scores=scores)


def concatenate_ground_truth(
    images: Sequence[ImageGroundTruth], classes: Sequence[str]
) -> GroundTruth:
    """Return the ground truth of one or more images as one collection, naming images by index."""
    difficult = np.concatenate([image.difficult for image in images])
    return GroundTruth(*_concatenate_boxes(images, classes, by_name=False), difficult=difficult)


def _concatenate_boxes(
    images: Sequence[ImageBoxes], classes: Sequence[str], by_name: bool
) -> tuple[list[str], Sequence[str], ndarray, ndarray, ndarray]:
    """Return the fields of `BoxCollection`, in order."""
    return (
        [boxes.image_path.stem if by_name else str(index) for index, boxes in enumerate(images)],
        classes,
        np.repeat(np.arange(len(images)), [len(boxes.class_ids) for boxes in images]),
        np.concatenate([boxes.class_ids for boxes in images]),
        np.concatenate([boxes.qboxes for boxes in images]),
    )
