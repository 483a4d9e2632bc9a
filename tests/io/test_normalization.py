import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mmsiou.datasets.synthetic.harbors import generate_harbor
from mmsiou.errors import InputError
from mmsiou.inference import Predictor
from mmsiou.io.bands import BandConfig
from mmsiou.io.rasters import make_array_scene
from mmsiou.structures.tiles import Tile


@pytest.fixture(scope="module")
def harbor():
    """A (512, 512, 3) float32 scene with values from 0 to 255, and its (30, 2) ship centers."""
    rng, image, centers = np.random.default_rng(1), np.zeros((512, 512, 3), np.float32), []
    for y, x in np.ndindex(2, 2):
        image[256 * y : 256 * y + 256, 256 * x : 256 * x + 256], rboxes = generate_harbor(rng)
        centers += [rbox[:2] + np.array([x, y]) * 256 for rbox in rboxes]
    return image, np.array(centers)


def read_pixels(array, normalization="robust"):
    scene = make_array_scene(array, BandConfig(normalization=normalization))
    return next(scene.read_tiles([Tile(0, 0, 4000)]))[1]


def fill_corner(image, value, height, width, dtype="float32"):
    result = image.astype(dtype)
    result[:height, :width] = value
    return result


def add_cloud(image):
    y, x = np.mgrid[:512, :512, :1][:2]
    return image + 2500 * np.exp(-((y - 60) ** 2 + (x - 60) ** 2) / 1000)


def convert_to_power(image):
    return 10 ** (image.mean(2) / 255 * 4 - 3)


CORRUPTIONS = {
    "negative_fill": lambda image: fill_corner(image, -9999, 61, 61),
    "negative_fill_of_most_pixels": lambda image: fill_corner(image * 48, -9999, 300, 512, "int16"),
    "lowest_float": lambda image: fill_corner(image, np.finfo("float32").min, 61, 61),
    "highest_float": lambda image: fill_corner(image, np.finfo("float32").max, 61, 61),
    "high_fill_of_most_pixels": lambda image: fill_corner(image * 16, 65535, 300, 512, "uint16"),
    "two_fills": lambda image: fill_corner(fill_corner(image, 9999, 99, 99), -9999, 61, 61),
    "bright_patch": lambda image: fill_corner(image * 16, 11000, 61, 61, "uint16"),
    "glint": lambda image: fill_corner(image * 16, 30000, 20, 20, "uint16"),
    "cloud": add_cloud,
}


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_outliers_do_not_change_the_other_pixels(harbor, name):
    image, _ = harbor
    actual, expected = read_pixels(CORRUPTIONS[name](image)), read_pixels(image)
    assert np.abs(actual.astype(int) - expected)[300:].mean() < 8


def test_bright_regions_are_excluded_from_the_patches_of_a_large_scene(harbor):
    image = np.tile(harbor[0][..., 0], (4, 4))
    y, x = np.ogrid[:2048, :2048]
    cloud = 2500 * np.exp(-((y - 500) ** 2 + (x - 500) ** 2) / 30_000)
    assert np.abs(read_pixels(image + cloud).astype(int) - read_pixels(image))[1200:].mean() < 8


def test_linear_power_gives_the_pixels_of_decibels(harbor):
    power = convert_to_power(harbor[0])
    assert np.abs(read_pixels(power).astype(int) - read_pixels(10 * np.log10(power))).max() <= 1


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: (image * 16).astype(np.uint16),
        lambda image: image / 255,
        lambda image: (image / 255) ** 2.2,
        lambda image: (image.mean(2) - 45).clip(1),
        lambda image: image.mean(2) / 8 - 30,
        lambda image: np.where(image.mean(2) > 150, 2000, 160),
        lambda image: fill_corner(
            np.random.default_rng(0).normal(200, 9, (512, 512)), 2000, 60, 200, "uint16"
        ),
        lambda image: np.full((40, 40), 7.0),
    ],
    ids=["uint16", "float", "radiance", "dark", "decibels", "binary", "large_ship", "constant"],
)
def test_clean_scenes_are_normalized_as_by_percentile(harbor, convert):
    array = convert(harbor[0])
    assert_array_equal(read_pixels(array), read_pixels(array, "percentile"))


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_percentile_keeps_the_outliers(harbor, name):
    array = CORRUPTIONS[name](harbor[0])
    normalizer = make_array_scene(array, BandConfig(normalization="percentile")).normalizer
    expected = np.percentile(array.astype(float), (0.1, 99.9)).tolist()
    assert [normalizer.low, normalizer.high] == expected


def test_an_unknown_normalization_is_refused():
    with pytest.raises(InputError, match="normalization='log' is not valid"):
        BandConfig(normalization="log")


def test_the_released_model_detects_the_ships(real_data, harbor):
    image, centers = harbor
    predictor = Predictor("demo", real_data / "released-0.3.0/demo.pth", score_thr=0.3)
    arrays = [CORRUPTIONS[name](image) for name in ("negative_fill", "bright_patch")]
    for array in (*arrays, convert_to_power(image)):
        detected_centers = predictor(read_pixels(array)).corners.mean(1)
        distances = np.linalg.norm(centers[:, None] - detected_centers, axis=2)
        assert (distances.min(1) < 8).sum() >= 29
