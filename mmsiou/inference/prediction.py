"""The detections of one image, in pixel and geographic coordinates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely
from numpy import ndarray
from PIL import Image
from shapely.affinity import translate
from shapely.geometry.polygon import orient

from ..io.georeference import Georeference

# Tells GIS programs that the coordinates are pixels, not degrees.
PIXEL_CRS = 'LOCAL_CS["Image pixels",UNIT["pixel",1],AXIS["column",EAST],AXIS["row",SOUTH]]'
GEOGRAPHIC_FIELDS = "longitude", "latitude", "length_m", "width_m", "bearing_deg"
PIXEL_FIELDS = "x_px", "y_px", "length_px", "width_px", "angle_deg"


@dataclass(frozen=True, eq=False)
class Prediction:
    """The N detections of one image, sorted by descending score.

    Attributes:
        source: The image path, or "array".
        classes: The model's class names.
        class_ids: (N,) indices into `classes`.
        scores: (N,) scores.
        corners: (N, 4, 2) vertices as x and y in pixels.
        georeference: The image's georeference, or None.
        summary: The image size, the bands and the number of windows, as text.
        preview: A downscaled image with the boxes drawn on it, if one was requested.
    """

    source: str
    classes: Sequence[str]
    class_ids: ndarray
    scores: ndarray
    corners: ndarray
    georeference: Georeference | None
    summary: str = ""
    preview: Image.Image | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> ndarray:
        """The (N,) class names of the detections."""
        return np.array(self.classes, object)[self.class_ids]

    @cached_property
    def measures(self) -> dict[str, ndarray]:
        """The center, length, width and direction of each box, as (N,) arrays.

        The keys are `GEOGRAPHIC_FIELDS` if there is a georeference, or else `PIXEL_FIELDS`. The
        direction of the long axis is in degrees from 0 to below 180, clockwise from true north
        or from the top of the image.
        """
        # A box's two axes join the midpoints of its opposite edges.
        midpoints = (self.corners + np.roll(self.corners, -1, 1)) / 2
        starts, ends, centers = midpoints[:, :2], midpoints[:, 2:], self.corners.mean(1)
        if georeference := self.georeference:
            lengths, directions = georeference.measure_geodesics(
                starts.reshape(-1, 2), ends.reshape(-1, 2)
            )
            centers = georeference.to_degrees(centers)
        else:
            dx, dy = (ends - starts).reshape(-1, 2).T
            lengths, directions = np.hypot(dx, dy), np.degrees(np.arctan2(dx, -dy))
        lengths = lengths.reshape(-1, 2)
        long_axis_directions = directions.reshape(-1, 2)[np.arange(len(self)), lengths.argmax(1)]
        values = (
            *centers.T.round(8 if georeference else 3),
            lengths.max(1).round(3),
            lengths.min(1).round(3),
            (long_axis_directions.round(2) % 180).round(2),
        )
        return dict(zip(GEOGRAPHIC_FIELDS if georeference else PIXEL_FIELDS, values, strict=True))

    def to_columns(self) -> dict[str, ndarray]:
        """Return `source`, `class`, `score`, `units` and the `measures`, as (N,) arrays."""
        return {
            "source": np.full(len(self), self.source, object),
            "class": self.names,
            "score": self.scores.round(6),
            "units": np.full(len(self), "degrees" if self.georeference else "pixels", object),
            **self.measures,
        }

    def to_polygons(self, in_source_crs: bool = False) -> ndarray:
        """Return the boxes as (N,) counterclockwise Shapely polygons.

        They are in longitude and latitude, or in pixels if there is no georeference. A box that
        crosses the antimeridian becomes a `MultiPolygon`.

        Args:
            in_source_crs: Use the image's coordinate reference system instead of WGS 84.
        """
        georeference = self.georeference
        if georeference is None or in_source_crs:
            rings = georeference.to_map(self.corners) if georeference else self.corners
            return shapely.polygons(_orient_counterclockwise(rings))
        rings = georeference.to_degrees(self.corners)
        crosses_antimeridian = np.ptp(rings[..., 0], axis=1) > 180
        rings[crosses_antimeridian, :, 0] %= 360
        polygons = shapely.polygons(_orient_counterclockwise(rings.round(9)))
        polygons[crosses_antimeridian] = [
            _split_at_antimeridian(polygon) for polygon in polygons[crosses_antimeridian]
        ]
        return polygons

    def iter_features(self, allow_pixel_geometry: bool = True) -> Iterator[dict]:
        """Yield a GeoJSON feature for each detection, with `to_columns` as its properties.

        Args:
            allow_pixel_geometry: False for a collection in degrees. A box without a georeference
                then has a null geometry, and its vertices are the property `pixel_corners`.
        """
        columns = {name: values.tolist() for name, values in self.to_columns().items()}
        for polygon, *values in zip(self.to_polygons(), *columns.values(), strict=True):
            properties = dict(zip(columns, values, strict=True))
            geometry = polygon.__geo_interface__
            if not (self.georeference or allow_pixel_geometry):
                properties["pixel_corners"], geometry = geometry["coordinates"][0][:4], None
            yield dict(type="Feature", geometry=geometry, properties=properties)

    @property
    def __geo_interface__(self) -> dict:
        """The detections as a GeoJSON `FeatureCollection`."""
        return build_feature_collection(list(self.iter_features()), self.georeference is None)


def build_feature_collection(features: list, in_pixels: bool) -> dict:
    """Return a GeoJSON `FeatureCollection`. If `in_pixels`, its `crs` member is `PIXEL_CRS`."""
    crs = dict(crs=dict(type="name", properties=dict(name=PIXEL_CRS))) if in_pixels else {}
    return dict(type="FeatureCollection", **crs, features=features)


def _orient_counterclockwise(rings: ndarray) -> ndarray:
    """Reverse the clockwise ones of (N, 4, 2) rings, by the cross product of their diagonals."""
    first, second = rings[:, 2] - rings[:, 0], rings[:, 3] - rings[:, 1]
    is_clockwise = first[:, 0] * second[:, 1] < first[:, 1] * second[:, 0]
    return np.where(is_clockwise[:, None, None], rings[:, ::-1], rings)


def _split_at_antimeridian(polygon: shapely.Polygon) -> shapely.MultiPolygon:
    """Split a polygon with longitudes from 0 to 360 at 180, as RFC 7946 recommends."""
    halves = (
        translate(shapely.make_valid(polygon) & shapely.box(west, -90, west + 180, 90), -2 * west)
        for west in (0, 180)
    )
    parts = shapely.get_parts(list(halves))
    return shapely.MultiPolygon([orient(part) for part in parts if part.area > 0])
