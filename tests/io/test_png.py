import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from mmsiou.io.png import write_png


@pytest.mark.parametrize("height", [1, 128, 129, 300])  # around the strip height
def test_pillow_decodes_the_same_pixels(height):
    scene = np.random.default_rng(0).integers(256, size=(height, 50, 3), dtype=np.uint8)
    pixels = scene[:, 5:42]  # tiles are non-contiguous views
    write_png(pixels, file := io.BytesIO())
    Image.open(file).verify()
    assert_array_equal(np.asarray(Image.open(file)), pixels)
