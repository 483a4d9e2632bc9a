"""Synthetic harbors: elongated ships at any angle, among distractors."""

import math
from pathlib import Path

import numpy as np
from numpy import ndarray
from PIL import Image

from ...io.annotations.dota import format_dota_labels
from ...io.layouts import IMAGE_DIRECTORY, TILE_LABEL_DIRECTORY
from ...structures.labels import Label, compute_rbox_vertices
from .canvas import HULL, SQUARE, Canvas
from .generator import SceneGenerator

SCENE_SIZE = 256  # the width and height of a scene, in pixels


def generate_harbor(rng: np.random.Generator) -> tuple[Image.Image, list[ndarray]]:
    """Return a random RGB scene, and a (5,) rbox for each ship."""
    rboxes = _sample_ship_rboxes(rng)
    canvas = Canvas(rng, SCENE_SIZE)
    for rbox in rboxes:
        canvas.draw_polygon(HULL, rbox, rng.integers((150, 130, 120), (235, 225, 225)))
        for x_offset in rng.uniform(-0.7, 0.35, 3):
            deck_structure = SQUARE * (0.13, 0.6) + (x_offset, 0)
            canvas.draw_polygon(deck_structure, rbox, rng.integers((60, 50, 50), (200, 140, 140)))
    return canvas.render_image(), rboxes


# The spelling is in the names of files that existing work directories contain.
HARBORS = SceneGenerator("harbour", "ship", generate_harbor)


def write_scenes(
    output_directory: Path, count: int, seed: int, generator: SceneGenerator = HARBORS
) -> None:
    """Write `count` scenes to `images/`, and their labels in DOTA's format to `annfiles/`."""
    image_directory = output_directory / IMAGE_DIRECTORY
    label_directory = output_directory / TILE_LABEL_DIRECTORY
    for directory in (image_directory, label_directory):
        directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    for index in range(count):
        image, rboxes = generator.generate(rng)
        stem = f"{generator.name}-{index:04}"
        image.save(image_directory / f"{stem}.png", compress_level=1)
        qboxes = np.round([compute_rbox_vertices(*rbox) for rbox in rboxes], 1).tolist()
        labels = [Label(qbox, generator.class_name, 0) for qbox in qboxes]
        (label_directory / f"{stem}.txt").write_text(format_dota_labels(labels))


def _sample_ship_rboxes(rng: np.random.Generator) -> list[ndarray]:
    """Use rejection sampling to keep the ships apart."""
    rboxes: list[ndarray] = []
    for _ in range(rng.integers(15, 40)):
        length = rng.uniform(32, 72)
        center = rng.uniform(length / 2, SCENE_SIZE - length / 2, 2)
        if all(math.dist(center, rbox[:2]) > (length + rbox[2]) / 2 for rbox in rboxes):
            width, angle = length / rng.uniform(3, 4.5), rng.uniform(-np.pi, np.pi)
            rboxes.append(np.array([*center, length, width, angle]))
    return rboxes
