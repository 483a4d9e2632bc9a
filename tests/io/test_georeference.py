import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose
from pyproj import Geod, Transformer
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS

from mmsiou.errors import InputError
from mmsiou.io.georeference import Georeference

WGS84 = CRS.from_epsg(4326)
SWATH_SIZE = 25_000  # pixels of 10 m
COLLINEAR_POINTS = [GroundControlPoint(i, i, 10 + i / 1e4, 50 - i / 1e4) for i in (0, 30, 60)]
INVALID_PROFILES = {
    "are collinear": dict(crs=WGS84, gcps=COLLINEAR_POINTS),
    "2 ground control points": dict(crs=WGS84, gcps=COLLINEAR_POINTS[:2]),
    "one finite position": dict(
        crs=WGS84, gcps=[*COLLINEAR_POINTS, GroundControlPoint(0, 0, 11, 51)]
    ),
    "not on the Earth": dict(crs="IAU_2015:49900", transform=Affine(1e-5, 0, 10, 0, -1e-5, 20)),
    "singular": dict(crs=WGS84, transform=Affine(1e-5, 1e-5, 10, 1e-5, 1e-5, 20)),
    "outside the domain": dict(crs=WGS84, transform=Affine(1, 0, 5e5, 0, -1, 6e6)),
}


def locate_pixels(pixels, longitude, latitude):
    """Return the (N, 2) degrees of (N, 2) pixels in a swath with the given center."""
    projection = f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +datum=WGS84"
    x, y = ((pixels - SWATH_SIZE / 2) * (10, -10)).T
    return np.stack(Transformer.from_crs(projection, 4326, always_xy=True).transform(x, y), 1)


def make_georeference(pixels, degrees):
    points = np.hstack([pixels[:, ::-1], degrees]).tolist()
    return Georeference(WGS84, [GroundControlPoint(*point) for point in points])


@pytest.mark.parametrize("center", [(10, 60), (180, 60), (-179.9, -17), (40, 89.7), (180, -80)])
def test_a_swath_is_interpolated_through_its_control_points(center):
    axes = np.linspace(0, SWATH_SIZE, 21), np.linspace(0, SWATH_SIZE, 10)
    control_pixels = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
    georeference = make_georeference(control_pixels, locate_pixels(control_pixels, *center))
    georeference.check_validity("a.tif", SWATH_SIZE, SWATH_SIZE)
    random_pixels = np.random.default_rng(0).uniform(0, SWATH_SIZE, (200, 2))
    for pixels, tolerance in ((control_pixels, 0.01), (random_pixels, 2)):
        actual, expected = georeference.to_degrees(pixels), locate_pixels(pixels, *center)
        assert Geod(ellps="WGS84").inv(*actual.T, *expected.T)[2].max() < tolerance
    lengths, _ = georeference.measure_geodesics(random_pixels, random_pixels + np.array([4.6, 0]))
    assert_allclose(lengths, 46, rtol=0.01)


@pytest.mark.parametrize(
    ("west", "east", "expected"), [(179.9, -179.7, -179.9), (359.9, 0.3, 0.1), (-180, 180, 0)]
)
def test_longitudes_are_unwrapped_except_in_a_world_map(west, east, expected):
    pixels = np.array([[0, 0], [100, 0], [0, 100], [100, 100]])
    georeference = make_georeference(pixels, [[west, 1], [east, 1], [west, -1], [east, -1]])
    assert_allclose(georeference.to_degrees(np.array([[50, 50]])), [[expected, 0]], atol=1e-8)


@pytest.mark.parametrize("message", INVALID_PROFILES)
def test_an_invalid_georeference_is_refused_only_where_it_is_needed(run, tmp_path, message):
    (image_directory := tmp_path / "raw/images").mkdir(parents=True)
    path, shape = image_directory / "a.tif", dict(count=1, width=64, height=64, dtype="uint8")
    with rasterio.open(path, "w", **shape, **INVALID_PROFILES[message]) as raster:
        raster.write(np.full((1, 64, 64), 90, np.uint8))
    with rasterio.open(path) as raster, pytest.raises(InputError, match=rf"^a\.tif .*{message}"):
        Georeference.from_raster(raster).check_validity("a.tif", 64, 64)
    assert (
        run("prepare", tmp_path / "raw", tmp_path / "tiles", "--size", 64, "--overlap", 8)[0] == 0
    )
