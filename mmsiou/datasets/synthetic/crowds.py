"""Synthetic crowds: aircraft side by side with overlapping wings, whose boxes nearly coincide."""

import colorsys

import numpy as np
from numpy import ndarray
from PIL import Image

from .canvas import HULL, SQUARE, Canvas
from .generator import SceneGenerator

_SCENE_SIZE = 224  # pixels
_COUNT_PROBABILITIES = 0.1, 0.1, 0.2, 0.2, 0.2, 0.2  # of 1 to 6 aircraft
_MAX_AIRCRAFT = len(_COUNT_PROBABILITIES)
_SPACING_RANGE = 0.038, 0.06  # between the centers of neighbors, in wingspans
# From nose to tail, in the box's local frame.
_HALF_AIRCRAFT = np.array(
    [[1, 0], [0.8, 0.04], [0.3, 0.04], [-0.1, 1], [-0.25, 1], [-0.08, 0.04], [-0.7, 0.03],
     [-0.9, 0.38], [-1, 0.38], [-0.95, 0]]
)  # fmt: skip
_AIRCRAFT = np.vstack([_HALF_AIRCRAFT, _HALF_AIRCRAFT[-2:0:-1] * (1, -1)])


def generate_crowd(rng: np.random.Generator) -> tuple[Image.Image, list[ndarray]]:
    """Return a random RGB scene, and a (5,) rbox for each aircraft. All differ in hue."""
    canvas = Canvas(rng, _SCENE_SIZE)
    rboxes = _sample_aircraft_rboxes(rng)
    hues = (rng.permutation(_MAX_AIRCRAFT) + rng.uniform(size=1)) / _MAX_AIRCRAFT
    colors = [255 * np.array(colorsys.hsv_to_rgb(hue, *rng.uniform(0.7, 1, 2))) for hue in hues]
    for index in rng.permutation(len(rboxes)):
        canvas.draw_polygon(_AIRCRAFT, rboxes[index], colors[index], edge_color=0.3 * colors[index])
    # Fuselages and center marks are drawn last, so that no aircraft is fully occluded.
    for rbox, color in zip(rboxes, colors, strict=False):
        canvas.draw_polygon(HULL * (0.9, 0.04), rbox, color, edge_color=0.3 * color)
    for rbox, color in zip(rboxes, colors, strict=False):
        canvas.draw_polygon(SQUARE * 0.035, rbox, np.full(3, 255), edge_color=0.3 * color)
    return canvas.render_image(), rboxes


CROWDS = SceneGenerator("crowd", "plane", generate_crowd)


def _sample_aircraft_rboxes(rng: np.random.Generator) -> list[ndarray]:
    center, angle = _SCENE_SIZE * rng.uniform(0.45, 0.55, 2), rng.uniform(-np.pi, np.pi)
    length, count = rng.uniform(160, 180), 1 + rng.choice(_MAX_AIRCRAFT, p=_COUNT_PROBABILITIES)
    wingspan = length / rng.uniform(1.1, 1.2)
    x_axis = np.array([np.cos(angle), np.sin(angle)])
    y_axis = np.array([-x_axis[1], x_axis[0]])
    offsets = np.cumsum(rng.uniform(*_SPACING_RANGE, count))
    rboxes = []
    for offset in offsets - offsets.mean():
        jitter = length * rng.uniform(-0.008, 0.008) * x_axis
        position = center + wingspan * offset * y_axis + jitter
        size = np.array([length, wingspan]) * rng.uniform(0.99, 1.01)
        rboxes.append(np.array([*position, *size, angle + rng.uniform(-0.015, 0.015)]))
    return rboxes
