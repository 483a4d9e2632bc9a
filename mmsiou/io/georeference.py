"""Converts a scene's pixel coordinates to geographic coordinates and ground distances."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray
from rasterio.crs import CRS

from ..errors import InputError
from .control_points import ControlPointSpline


@dataclass(frozen=True)
class Georeference:
    """The mapping from a scene's pixels to the Earth.

    Attributes:
        crs: The coordinate reference system of the map coordinates.
        transform: An affine transform from pixels to the map, or a list of ground control points.
    """

    crs: CRS
    transform: Any

    @classmethod
    def from_raster(cls, raster: Any) -> "Georeference | None":
        """Return a rasterio dataset's georeference, or None if it lacks a transform or a CRS."""
        control_points, control_point_crs = raster.gcps
        if raster.transform.is_identity:
            transform, crs = control_points, control_point_crs
        else:
            transform, crs = raster.transform, raster.crs
        is_valid = bool(transform) and bool(crs) and (crs.is_geographic or crs.is_projected)
        return cls(crs, transform) if is_valid else None

    def check_validity(self, source_name: object, width: int, height: int) -> None:
        """Check that a scene of `width` × `height` pixels can be located on the Earth.

        Raises:
            InputError: If it cannot. The message starts with `source_name`.
        """
        try:
            resolution = self.compute_resolution(width / 2, height / 2)
        except InputError as error:
            raise InputError(f"{source_name} has an invalid georeference. {error}") from error
        if not 0 < resolution < np.inf:
            raise InputError(
                f"{source_name} lies outside the domain of its coordinate reference system. "
                "Correct its georeference."
            )
        if not isinstance(self.transform, list) and np.linalg.matrix_rank(self._matrix[:, :2]) < 2:
            raise InputError(f"{source_name} has a singular transform. Correct its georeference.")

    def to_map(self, points: ndarray) -> ndarray:
        """Convert (..., 2) `x, y` in pixels to (..., 2) coordinates in `crs`."""
        if isinstance(self.transform, list):
            return self._spline(points)
        return points @ self._matrix[:, :2].T + self._matrix[:, 2]

    def to_degrees(self, points: ndarray) -> ndarray:
        """Convert (..., 2) `x, y` in pixels to WGS 84 longitude, in [-180, 180), and latitude."""
        map_coordinates = np.moveaxis(self.to_map(points), -1, 0)
        longitude, latitude = self._wgs84_transformer.transform(*map_coordinates)
        return np.stack([(longitude + 180) % 360 - 180, latitude], -1)

    def measure_geodesics(self, starts: ndarray, ends: ndarray) -> tuple[ndarray, ndarray]:
        """Measure the geodesics from (N, 2) `starts` to (N, 2) `ends`, both in pixels.

        Returns:
            (N,) lengths in meters, and (N,) bearings in degrees clockwise from true north.
        """
        ellipsoid = self._wgs84_transformer.target_crs.get_geod()
        bearings, _, lengths = ellipsoid.inv(*self.to_degrees(starts).T, *self.to_degrees(ends).T)
        return np.asarray(lengths), np.asarray(bearings)

    def compute_resolution(self, x: float, y: float) -> float:
        """Return the meters per pixel at `x, y`: the geometric mean over the two image axes."""
        lengths, _ = self.measure_geodesics(
            np.array([[x, y], [x, y]]), np.eye(2) + np.array([x, y])
        )
        return float(np.sqrt(lengths.prod()))

    @property
    def _matrix(self) -> ndarray:
        return np.reshape(tuple(self.transform)[:6], (2, 3))

    @cached_property
    def _spline(self) -> ControlPointSpline:
        return ControlPointSpline(self.transform, self.crs)

    @cached_property
    def _wgs84_transformer(self) -> Any:
        import pyproj  # slow to import, and `mmsiou prepare` does not need it

        crs = pyproj.CRS(self.crs.to_wkt())
        try:
            return pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        except pyproj.exceptions.ProjError as error:
            raise InputError(
                f"The coordinate reference system {crs.name!r} cannot be converted to WGS 84, as "
                "it is not on the Earth. Correct it, or remove it to get pixel coordinates."
            ) from error
