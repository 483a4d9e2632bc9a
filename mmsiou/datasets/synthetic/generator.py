"""The interface of a synthetic scene type."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from PIL import Image


class SceneGenerator(NamedTuple):
    """A type of synthetic scene.

    Attributes:
        name: The prefix of the scenes' file names.
        class_name: The class of all objects.
        generate: Returns a random RGB image, and a (5,) rbox for each object in it.
    """

    name: str
    class_name: str
    generate: Callable[[np.random.Generator], tuple[Image.Image, list[ndarray]]]
