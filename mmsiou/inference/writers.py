"""Writes predictions atomically, in the format that the output path's extension selects."""

import csv
import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import shapely
from pyogrio import raw, read_info

from ..errors import InputError
from ..io import task_files
from ..structures.instances import ImageDetections, concatenate_detections
from ..utils.atomic import make_writable_directory, replace_atomically
from ..utils.messages import get_first_line
from .prediction import (
    GEOGRAPHIC_FIELDS,
    PIXEL_CRS,
    PIXEL_FIELDS,
    Prediction,
    build_feature_collection,
)

_CORNER_FIELDS = [f"{axis}{corner}_px" for corner in range(1, 5) for axis in "xy"]


def check_output(output_path: Path, image_paths: Sequence[Path], overwrite: bool) -> None:
    """Validate the output path and create its directory, so that errors come before inference.

    Args:
        output_path: The file or directory to pass to `write_predictions`.
        image_paths: The images whose predictions it will contain.
        overwrite: Whether existing results may be replaced.

    Raises:
        InputError: The format is unknown or cannot represent the image names, results exist
            already, or the directory is not writable.
    """
    is_directory = _is_directory_output(output_path)
    if is_directory:
        stems = [path.stem for path in image_paths]
        task_files.check_names(stems, ())
        if len(set(stems)) < len(stems):
            duplicate = Counter(stems).most_common(1)[0][0]
            raise InputError(
                f"Several images are named {duplicate!r}, and Task files omit directories and "
                "extensions. Write a .geojson or .csv file."
            )
    elif output_path.suffix.lower() not in _WRITERS:
        raise InputError(
            f"{output_path} has no known extension. Use {', '.join(_WRITERS)}, or a directory."
        )
    if not overwrite and (
        task_files.list_task_files(output_path, 1) if is_directory else output_path.is_file()
    ):
        raise InputError(
            f"{output_path} contains earlier results. Choose another --out, or add --overwrite."
        )
    make_writable_directory(output_path if is_directory else output_path.parent)


def write_predictions(predictions: Sequence[Prediction], output_path: Path) -> None:
    """Write the predictions of one model, replacing any existing results.

    Args:
        predictions: At least one prediction.
        output_path: A .geojson, .json, .gpkg, .csv or .txt file. A directory, or a path without
            an extension, gets DOTA's Task 1 files.
    """
    if _is_directory_output(output_path):
        _write_task_files(predictions, output_path)
    else:
        with replace_atomically(output_path) as temporary_path:
            _WRITERS[output_path.suffix.lower()](predictions, temporary_path)


def _is_directory_output(path: Path) -> bool:
    return path.is_dir() or not path.suffix


def _write_task_files(predictions: Sequence[Prediction], directory: Path) -> None:
    images = [
        ImageDetections(
            Path(prediction.source),
            prediction.class_ids,
            prediction.corners.reshape(-1, 8),
            prediction.scores,
        )
        for prediction in predictions
    ]
    detections = concatenate_detections(images, predictions[0].classes, by_name=True)
    task_files.write_task_files(detections, 1, directory)


def _write_geojson(predictions: Sequence[Prediction], path: Path) -> None:
    in_pixels = not any(prediction.georeference for prediction in predictions)
    features = (
        feature for prediction in predictions for feature in prediction.iter_features(in_pixels)
    )
    # The encoder calls `default` on each list element, which builds that feature on demand.
    # Holding all the feature dicts at once would increase the peak memory.
    collection = build_feature_collection([features] * sum(map(len, predictions)), in_pixels)
    with path.open("w", encoding="ascii") as file:
        print(json.dumps(collection, default=next), file=file)


def _write_geopackage(predictions: Sequence[Prediction], path: Path) -> None:
    """Write one layer for each coordinate reference system."""
    predictions_by_crs: dict[str, list[Prediction]] = {}
    for prediction in predictions:
        crs = prediction.georeference.crs.to_wkt() if prediction.georeference else PIXEL_CRS
        predictions_by_crs.setdefault(crs, []).append(prediction)
    # GDAL requires the .gpkg extension, which the temporary `path` does not have.
    with tempfile.TemporaryDirectory() as directory:
        package_path = Path(directory, "detections.gpkg")
        for layer_number, (crs, layer_predictions) in enumerate(predictions_by_crs.items(), 1):
            if crs == PIXEL_CRS:
                layer = "detections_pixels"
            else:
                layer = f"detections_{layer_number}" if layer_number > 1 else "detections"
            try:
                _write_geopackage_layer(layer_predictions, package_path, layer, crs)
            except RuntimeError as error:
                raise OSError(f"Could not write the GeoPackage: {get_first_line(error)}") from error
        shutil.copyfile(package_path, path)


def _write_geopackage_layer(
    predictions: Sequence[Prediction], path: Path, layer: str, crs: str
) -> None:
    tables = [prediction.to_columns() for prediction in predictions]
    field_names = [name for name in tables[0] if name != "units"]
    polygons = np.concatenate(
        [prediction.to_polygons(in_source_crs=True) for prediction in predictions]
    )
    raw.write(
        path,
        shapely.to_wkb(polygons),
        [np.concatenate([table[name] for table in tables]) for name in field_names],
        field_names,
        layer=layer,
        geometry_type="Polygon",
        crs=crs,
    )
    # On a full disk, GDAL can fail silently when it closes the file.
    feature_count = read_info(path, layer, force_feature_count=True)["features"]
    if feature_count != len(polygons):
        raise RuntimeError(f"layer {layer} has {feature_count:,} of {len(polygons):,} features")


def _write_csv(predictions: Sequence[Prediction], path: Path) -> None:
    has_geographic_rows = any(prediction.georeference for prediction in predictions)
    has_pixel_rows = not all(prediction.georeference for prediction in predictions)
    field_names = [
        "source",
        "class",
        "score",
        *(GEOGRAPHIC_FIELDS if has_geographic_rows else ()),
        *(PIXEL_FIELDS if has_pixel_rows else ()),
        *_CORNER_FIELDS,
        *(["WKT"] if has_geographic_rows else ()),
    ]
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.DictWriter(file, field_names, extrasaction="ignore")
        writer.writeheader()
        for prediction in predictions:
            coordinates = prediction.corners.reshape(-1, 8).T.round(3)
            columns = prediction.to_columns() | dict(zip(_CORNER_FIELDS, coordinates, strict=True))
            if prediction.georeference:
                columns["WKT"] = shapely.to_wkt(prediction.to_polygons(), rounding_precision=9)
            for values in zip(*(column.tolist() for column in columns.values()), strict=True):
                row = dict(zip(columns, values, strict=True))
                writer.writerow(row | {key: _escape_cell(row[key]) for key in ("source", "class")})


def _escape_cell(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet could parse `text` as a formula or a number."""
    return text if text[:1].isalpha() or text.startswith(("/", "./", "../", "_")) else f"'{text}"


def _write_dota_labels(predictions: Sequence[Prediction], path: Path) -> None:
    """Write DOTA's label format, with the score in the difficulty column."""
    with path.open("w", encoding="utf-8", errors="replace") as file:
        for prediction in predictions:
            print(f"imagesource:{' '.join(prediction.source.splitlines())}", file=file)
            qboxes = prediction.corners.reshape(-1, 8).round(3).tolist()
            scores = prediction.scores.round(6)
            for qbox, name, score in zip(qboxes, prediction.names, scores, strict=True):
                print(*qbox, *name.split(), score, file=file)


_WRITERS: dict[str, Callable[[Sequence[Prediction], Path], None]] = {
    ".geojson": _write_geojson,
    ".json": _write_geojson,
    ".gpkg": _write_geopackage,
    ".csv": _write_csv,
    ".txt": _write_dota_labels,
}
