"""The detections or the ground truth of many images, as flat arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self
from unicodedata import normalize

import numpy as np
from numpy import ndarray

from ..errors import InputError
from ..utils.messages import find_nearest_name, format_truncated_list
from .classes import build_class_index
from .labels import Label
from .tiles import is_tile_name


@dataclass(frozen=True)
class BoxCollection:
    """N boxes of many images and classes.

    Attributes:
        images: Image names.
        classes: Class names.
        image_ids: (N,) int indices into `images`.
        class_ids: (N,) int indices into `classes`.
        qboxes: (N, 8) vertices in pixels.
    """

    images: Sequence[str]
    classes: Sequence[str]
    image_ids: ndarray
    class_ids: ndarray
    qboxes: ndarray

    def __len__(self) -> int:
        return len(self.qboxes)

    @property
    def group_ids(self) -> ndarray:
        """(N,) int IDs, equal for boxes that have the same image and the same class."""
        return self.image_ids * len(self.classes) + self.class_ids

    def take(self, indices: ndarray) -> Self:
        """Return the boxes at the (K,) int `indices`, with the same `images` and `classes`."""
        arrays: dict = {
            name: value.take(indices, 0)
            for name, value in vars(self).items()
            if isinstance(value, ndarray)
        }
        return replace(self, **arrays)


@dataclass(frozen=True)
class GroundTruth(BoxCollection):
    """The ground-truth boxes of many images.

    Attributes:
        difficult: (N,) bool, True for objects that evaluation may ignore.
    """

    difficult: ndarray

    @classmethod
    def from_labels(cls, labels: Mapping[str, list[Label]], classes: Sequence[str]) -> Self:
        """Flatten `labels`, which is keyed by image name. `classes` must include every label's."""
        class_index = build_class_index(tuple(classes))
        flat_labels = [label for image_labels in labels.values() for label in image_labels]
        return cls(
            list(labels),
            classes,
            np.repeat(np.arange(len(labels)), list(map(len, labels.values()))),
            np.array([class_index[label.name] for label in flat_labels], int),
            np.array([label.qbox for label in flat_labels]).reshape(-1, 8),
            np.array([label.difficulty > 0 for label in flat_labels], bool),
        )


@dataclass(frozen=True)
class Detections(BoxCollection):
    """The detections of many images.

    Attributes:
        scores: (N,) confidence scores.
    """

    scores: ndarray

    def sort_by_score(self) -> Self:
        """Return the detections by descending score. Ties keep their order."""
        return self.take(np.argsort(-self.scores, kind="stable"))

    def remap_classes(self, classes: Sequence[str]) -> Self:
        """Return the detections with `class_ids` that index `classes`, ignoring letter case.

        Raises:
            InputError: If a detection's class is not in `classes`.
        """
        class_index = build_class_index(tuple(classes))
        new_ids = np.array([class_index[name] for name in self.classes], int)
        if unknown := _find_unmapped_names(self.classes, self.class_ids, new_ids):
            raise InputError(
                f"There are detections of unknown classes: {format_truncated_list(unknown)}. The "
                f"nearest known one to {unknown[0]} is {find_nearest_name(unknown[0], classes)}. "
                "Rename their files, or specify the classes with --dota or --classes."
            )
        return replace(self, classes=classes, class_ids=new_ids[self.class_ids])

    def remap_images(self, scenes: Sequence[str]) -> Self:
        """Return the detections with `image_ids` that index `scenes`.

        Names match in any Unicode normalization form, and with underscores for whitespace.

        Raises:
            InputError: If a detection's image is not in `scenes`.
        """
        names = [normalize("NFC", scene) for scene in scenes]
        scene_index = {replace_whitespace(name): index for index, name in enumerate(names)}
        scene_index |= {name: index for index, name in enumerate(names)}  # exact matches win
        new_ids = np.array(
            [scene_index.get(normalize("NFC", name), -1) for name in self.images], int
        )
        if unknown := _find_unmapped_names(self.images, self.image_ids, new_ids):
            fix = "Pass the labels of the split that contains them."
            if is_tile_name(unknown[0]):
                fix = "These are tiles: run `mmsiou merge` first."
            raise InputError(
                f"There are detections for unknown scenes: {format_truncated_list(unknown)}. {fix}"
            )
        return replace(self, images=scenes, image_ids=new_ids[self.image_ids])


def replace_whitespace(image_name: str) -> str:
    """Return the name as Task files store it, with an underscore for each run of whitespace."""
    return "_".join(image_name.split())


def _find_unmapped_names(names: Sequence[str], box_ids: ndarray, new_ids: ndarray) -> list[str]:
    """Return the names that `box_ids` refers to and whose entry in `new_ids` is negative."""
    is_used = np.bincount(box_ids, minlength=len(names)) > 0
    return [names[index] for index in np.flatnonzero((new_ids < 0) & is_used).tolist()]
