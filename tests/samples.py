"""Seeded boxes for tests, as float32 arrays."""

import itertools

import numpy as np
from oracles import make_polygon


def generate_rboxes(seed, count, field=128, sides=(3, 70)):
    rng = np.random.default_rng(seed)
    centers, angles = rng.uniform(0, field, (count, 2)), rng.uniform(-np.pi, np.pi, (count, 1))
    sizes = np.exp(rng.uniform(*np.log(sides), (count, 2)))
    return np.hstack([centers, sizes, angles]).astype(np.float32)


def generate_hboxes(seed, count, field=128, sides=(8, 90)):
    boxes = generate_rboxes(seed, count, field, sides)
    return np.hstack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2])


def convert_to_qboxes(boxes):
    return np.float32([np.ravel(make_polygon(box).exterior.coords[:4]) for box in boxes])


def generate_qboxes(seed, count, concave=False):
    """Uneven quadrilaterals, every other one wound the other way."""
    rng = np.random.default_rng(seed)
    points = convert_to_qboxes(generate_rboxes(seed, count, sides=(25, 70))).reshape(-1, 4, 2)
    points += rng.uniform(-3, 3, points.shape)
    if concave:
        points[:, 0] = 0.4 * points.mean(1) + 0.6 * points[:, 2]
    points[::2] = points[::2, ::-1].copy()
    return points.reshape(-1, 8)


def generate_anchors(field=128, strides=(16, 32)):
    """A small pyramid, ordered as MMDetection orders it."""
    boxes = []
    for stride in strides:
        for y, x in itertools.product(range(0, field, stride), repeat=2):
            for ratio in (0.5, 1, 2):
                dx, dy = stride / ratio**0.5, stride * ratio**0.5
                boxes.append([x - dx, y - dy, x + dx, y + dy])
    return np.float32(boxes)


def convert_to_rboxes(boxes, quarter_turns):
    """Horizontal boxes in five columns, described at this many right angles."""
    centers, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    turn_counts = np.resize(quarter_turns, (len(boxes), 1))
    sides = np.where(turn_counts % 2, sides[:, ::-1], sides)
    return np.hstack([centers, sides, turn_counts * np.pi / 2]).astype(np.float32)


def make_square(x, y=0, side=10):
    return [x, y, x + side, y, x + side, y + side, x, y + side]


def write_rows(directory, **files):
    """Write each file's rows with spaces between their values."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, rows in files.items():
        lines = (" ".join(map(str, row)) + "\n" for row in rows)
        (directory / f"{name}.txt").write_text("".join(lines))
    return directory
