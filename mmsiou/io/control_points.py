"""Interpolates map coordinates between ground control points."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.transform import GCPTransformer

from ..errors import InputError

_COLLINEARITY_TOLERANCE = 1e-4  # of the points' width to their length


class ControlPointSpline:
    """A thin plate spline from pixels to the map, which passes through every control point.

    Args:
        control_points: The ground control points.
        crs: The coordinate reference system of their map coordinates.

    Raises:
        InputError: If the points are collinear, not finite, or contradict each other.
    """

    def __init__(self, control_points: Sequence[GroundControlPoint], crs: CRS) -> None:
        points = np.unique([(p.col, p.row, p.x, p.y) for p in control_points], axis=0).astype(float)
        pixels, coordinates = points[:, :2], points[:, 2:]
        if not np.isfinite(points).all() or len(np.unique(pixels, axis=0)) < len(pixels):
            raise InputError(
                "The ground control points must give one finite position for each pixel. Correct "
                "or remove the others."
            )
        self._projection: Any = None  # from radians to the spline's plane, unless that is the map
        if crs.is_geographic:
            self._radians_per_unit = crs.units_factor[1]
            coordinates = _unwrap_longitudes(coordinates, 2 * math.pi / self._radians_per_unit)
        if _are_collinear(pixels) or _are_collinear(coordinates):
            raise InputError(
                f"The {len(points)} ground control points are collinear. Add a point off their "
                "line, or remove them to get pixel coordinates."
            )
        if crs.is_geographic:
            coordinates = self._select_plane(pixels, coordinates)
        self._control_points = [
            GroundControlPoint(row, column, x, y)
            for column, row, x, y in np.hstack([pixels, coordinates]).tolist()
        ]

    def __call__(self, points: ndarray) -> ndarray:
        """Convert (..., 2) `x, y` in pixels to (..., 2) map coordinates."""
        x, y = points.reshape(-1, 2).T
        if len(x):
            with GCPTransformer(self._control_points, tps=True) as transformer:
                x, y = transformer.xy(y, x, offset="ul")
        if self._projection is not None:
            radians = self._projection(x, y, inverse=True, radians=True)
            x, y = np.divide(radians, self._radians_per_unit)
        return np.stack([x, y], 1).reshape(points.shape)

    def _select_plane(self, pixels: ndarray, coordinates: ndarray) -> ndarray:
        """Return (N, 2) longitudes and latitudes, or their local projection if it is more affine.

        A satellite's swath is curved in longitude and latitude, and discontinuous at a pole.
        """
        from pyproj import Proj  # slow to import, and `mmsiou prepare` does not need it

        radians = coordinates * self._radians_per_unit
        center = np.degrees(radians[np.linalg.norm(pixels - pixels.mean(0), axis=1).argmin()])
        projection = Proj(proj="aeqd", lon_0=center[0], lat_0=center[1].clip(-90, 90), R=6371e3)
        projected = np.stack(projection(radians[:, 0], radians[:, 1], radians=True), 1)
        if np.isfinite(projected).all() and (
            _compute_affine_error(pixels, projected) < _compute_affine_error(pixels, radians) - 1e-6
        ):
            self._projection = projection
            return projected
        return coordinates


def _unwrap_longitudes(coordinates: ndarray, period: float) -> ndarray:
    """Return (N, 2) longitudes and latitudes with no discontinuity at the antimeridian."""
    unwrapped = coordinates.copy()
    unwrapped[:, 0] -= period * np.round((coordinates[:, 0] - coordinates[0, 0]) / period)
    is_world_map = not 0 < np.ptp(unwrapped[:, 0]) < period / 2
    return coordinates if is_world_map else unwrapped


def _compute_affine_error(pixels: ndarray, coordinates: ndarray) -> float:
    """Return the residual in pixels of the affine fit from (N, 2) `coordinates` to `pixels`."""
    pixels, coordinates = pixels - pixels.mean(0), coordinates - coordinates.mean(0)
    return float(
        np.linalg.norm(coordinates @ np.linalg.lstsq(coordinates, pixels, None)[0] - pixels)
    )


def _are_collinear(points: ndarray) -> bool:
    singular_values = np.linalg.svd(points - points.mean(0), compute_uv=False)
    return len(points) < 3 or singular_values[1] <= _COLLINEARITY_TOLERANCE * singular_values[0]
