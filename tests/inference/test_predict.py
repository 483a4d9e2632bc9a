"""`mmsiou predict` and `Predictor`, with a detector that finds red rectangles exactly."""

import csv
import json
import math
import os
from contextlib import suppress
from zipfile import ZipFile

import blob_detector  # noqa: F401
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
import torch
from affine import Affine
from oracles import make_polygon
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.features import rasterize
from rasterio.warp import transform as reproject

from mmsiou.datasets.synthetic.harbors import write_scenes
from mmsiou.errors import InputError
from mmsiou.inference import Predictor, predict
from mmsiou.utils.builtin_configs import find_config

# Tiles of 256 px start at 0, 192, 384 and 444.
GT_BOXES = np.array(
    [
        [60, 60, 50, 14, 0.5],
        [256, 40, 50, 14, 0.2],  # truncated by one tile boundary
        [150, 254, 44, 12, 1.2],
        [256, 256, 50, 16, 0.8],  # on a corner of four tiles
        [193, 385, 40, 12, -0.6],
        [278, 130, 50, 12, 0],  # one tile contains only 3 px of it
        [420, 90, 170, 16, 0.15],  # longer than the overlap
        [224, 600, 150, 18, -0.2],
        [416, 416, 170, 18, 0.75],  # long and on a corner, so every tile truncates it
        [670, 680, 40, 14, 0.3],
    ]
)
CENTERED_BOX = [350, 350, 160, 30, 0.5]
GEOREFERENCES = {
    "north": ("EPSG:32633", Affine(0.5, 0, 500_000, 0, -0.5, 6_000_000)),
    "south": ("EPSG:32756", Affine(0.3, 0, 334_000, 0, -0.3, 6_252_000)),
    "degrees": ("EPSG:4326", Affine(1e-5, 0, -70.6, 0, -1e-5, -33.4)),
    "rotated": (
        "EPSG:32610",
        Affine.translation(550e3, 4180e3) @ Affine.rotation(25) @ Affine.scale(0.6, -0.6),
    ),
    "south-up": ("EPSG:3857", Affine(1, 0, 1_000_000, 0, 1, 8_400_000)),
}


def draw_boxes(boxes=GT_BOXES, size=700):
    mask = rasterize(map(make_polygon, boxes), (size, size)).astype(bool)
    return np.where(mask[..., None], np.uint8([250, 40, 30]), np.uint8([20, 50, 60]))


def write_geotiff(path, georeference="north", pixels=None, **options):
    """Write 11-bit blue, green, red and near-infrared bands.

    `georeference` is a key of `GEOREFERENCES`, or a (crs, transform) pair.
    """
    pixels = draw_boxes() if pixels is None else pixels
    crs, transform = GEOREFERENCES.get(georeference, georeference)
    shape = dict(height=pixels.shape[0], width=pixels.shape[1], count=4, dtype="uint16")
    with rasterio.open(path, "w", **shape, crs=crs, transform=transform, **options) as raster:
        raster.descriptions = "Blue", "Green", "Red", "NIR"
        raster.write(pixels.transpose(2, 0, 1)[[2, 1, 0, 1]].astype(np.uint16) * 8)
    return path


@pytest.fixture(scope="module")
def model_paths(tmp_path_factory):
    """The config and the checkpoint. The one class name looks like a spreadsheet formula."""
    directory = tmp_path_factory.mktemp("model")
    (directory / "blobs.py").write_text(
        f"_base_ = {find_config('demo')!r}\n"
        "model = dict(_delete_=True, type='BlobDetector', test_cfg=dict(score_thr=0.05),\n"
        "             data_preprocessor=dict(type='mmdet.DetDataPreprocessor'))"
    )
    meta = dict(dataset_meta=dict(classes=("=cmd|'x'!A1",)))
    torch.save(dict(state_dict=dict(level=torch.tensor(150.0)), meta=meta), directory / "blobs.pth")
    return directory / "blobs.py", directory / "blobs.pth"


def assert_polygons_match(polygons, expected_boxes=GT_BOXES, tolerance=1):
    assert len(polygons) == len(expected_boxes)
    for box in expected_boxes:
        assert shapely.hausdorff_distance(polygons, make_polygon(box)).min() < tolerance


def convert_to_pixels(polygons, crs, georeference):
    raster_crs, transform = GEOREFERENCES[georeference]

    def convert_points(points):
        map_points = tuple(map(np.array, reproject(crs, raster_crs, *points.T)))
        return np.stack(~transform @ map_points, 1)

    return shapely.transform(polygons, convert_points)


@pytest.mark.parametrize("georeference", GEOREFERENCES)
@pytest.mark.parametrize("extension", ["geojson", "gpkg", "csv"])
def test_gdal_reads_each_object_once_and_within_a_pixel(
    run, model_paths, tmp_path, georeference, extension
):
    image_path = write_geotiff(tmp_path / "a.tif", georeference)
    output_path = tmp_path / f"detections.{extension}"
    assert run("predict", *model_paths, image_path, "--out", output_path)[0] == 0
    meta, _, wkb, _ = pyogrio.raw.read(output_path)
    polygons = shapely.from_wkb(wkb)
    expected_crs = dict(geojson="EPSG:4326", gpkg=GEOREFERENCES[georeference][0], csv=None)
    assert meta["crs"] == expected_crs[extension]
    assert shapely.is_ccw(shapely.get_exterior_ring(polygons)).all()
    assert_polygons_match(convert_to_pixels(polygons, meta["crs"] or "EPSG:4326", georeference))


@pytest.mark.parametrize(
    ("georeference", "meters_per_pixel", "expected_bearing"),
    [
        ("north", 0.5 / 0.9996, 90 + math.degrees(0.5)),
        ("south-up", 0.5, 90 - math.degrees(0.5)),  # Mercator doubles lengths at 60° north
        ("rotated", 0.6, 90 + math.degrees(0.5) - 25 + 0.35),  # grid north is 0.35° off true north
    ],
)
def test_lengths_and_bearings_are_geodesic(
    model_paths, tmp_path, georeference, meters_per_pixel, expected_bearing
):
    image_path = write_geotiff(tmp_path / "a.tif", georeference, draw_boxes([CENTERED_BOX]))
    (feature,) = predict(*model_paths, image_path).__geo_interface__["features"]
    properties = feature["properties"]
    assert properties["length_m"] == pytest.approx(160 * meters_per_pixel, abs=0.6)
    assert properties["width_m"] == pytest.approx(30 * meters_per_pixel, abs=0.6)
    assert properties["bearing_deg"] == pytest.approx(expected_bearing, abs=0.25)


@pytest.mark.parametrize(
    ("settings", "window_count"),
    [(dict(scales=[0.5, 1]), 20), (dict(scales=[1.5]), 36), (dict(resolution=1), 4)],
)
def test_other_scales_detect_each_object_once(model_paths, tmp_path, settings, window_count):
    prediction = predict(*model_paths, write_geotiff(tmp_path / "a.tif"), **settings)
    assert_polygons_match(shapely.polygons(prediction.corners), tolerance=2.5)
    assert f", {window_count} of {window_count} windows" in prediction.summary


def test_arrays_and_control_points_are_georeferenced_like_the_file(model_paths, tmp_path):
    predictor, (crs, transform) = Predictor(*model_paths), GEOREFERENCES["rotated"]
    expected = predictor(write_geotiff(tmp_path / "a.tif", "rotated")).to_polygons()
    assert len(expected) == len(GT_BOXES)
    points = [GroundControlPoint(y, x, *transform @ (x, y)) for x in (0, 700) for y in (0, 700)]
    for prediction in (
        predictor(draw_boxes(), transform=transform, crs=crs),
        predictor(draw_boxes().transpose(2, 0, 1) / 255, transform=transform, crs=crs),
        predictor(write_geotiff(tmp_path / "b.tif", (crs, None), gcps=points)),
    ):
        assert shapely.equals_exact(prediction.to_polygons(), expected, 1e-8).all()


def test_an_object_on_the_antimeridian_is_split_in_two(model_paths, tmp_path):
    georeference = "EPSG:4326", Affine(1e-5, 0, 179.9965, 0, -1e-5, 10)
    image_path = write_geotiff(tmp_path / "a.tif", georeference, draw_boxes([CENTERED_BOX]))
    (multipolygon,) = predict(*model_paths, image_path).to_polygons()
    assert multipolygon.area == pytest.approx(160 * 30 * 1e-10, rel=0.03)
    assert sorted(round(half.centroid.x) for half in multipolygon.geoms) == [-180, 180]


def test_windows_without_data_are_skipped(model_paths, tmp_path):
    pixels = draw_boxes(GT_BOXES[:3])
    pixels[380:], pixels[:, 380:] = 255, 255
    image_path = write_geotiff(tmp_path / "a.tif", pixels=pixels, nodata=2040)
    prediction = predict(*model_paths, image_path)
    assert "4 of 16 windows" in prediction.summary
    assert "160 to 2000" in prediction.summary
    assert_polygons_match(shapely.polygons(prediction.corners), GT_BOXES[:3])


@pytest.mark.parametrize("extension", ["geojson", "gpkg"])
def test_pixel_coordinates_are_marked_as_pixels(run, model_paths, tmp_path, extension):
    Image.fromarray(draw_boxes()).save(tmp_path / "plain.png")
    output_path = tmp_path / f"a.{extension}"
    status, output = run("predict", *model_paths, tmp_path, "--out", output_path, "--show")
    assert status == 0
    assert "in pixels" in output
    meta, _, wkb, _ = pyogrio.raw.read(output_path)
    assert "Image pixels" in meta["crs"]
    assert "length_px" in meta["fields"]
    assert "length_m" not in meta["fields"]
    assert_polygons_match(shapely.from_wkb(wkb))
    assert Image.open(tmp_path / "a.plain.preview.jpg").size == (700, 700)

    # Add two other coordinate systems. The preview in the directory must not count as an input.
    write_geotiff(tmp_path / "north.tif")
    write_geotiff(tmp_path / "south.tif", "south")
    output_path = tmp_path / f"b.{extension}"
    assert run("predict", *model_paths, tmp_path, "--out", output_path)[0] == 0
    if extension == "gpkg":
        layer_names = pyogrio.list_layers(output_path)[:, 0].tolist()
        assert layer_names == ["detections", "detections_pixels", "detections_3"]
    else:
        features = json.loads(output_path.read_text())["features"]
        assert len(features) == 3 * len(GT_BOXES)
        pixel_corners = [
            feature["properties"]["pixel_corners"]
            for feature in features
            if feature["geometry"] is None
        ]
        assert_polygons_match(shapely.polygons(pixel_corners))


def test_the_geojson_file_equals_the_geo_interface(run, model_paths, tmp_path):
    image_path, output_path = write_geotiff(tmp_path / "a.tif"), tmp_path / "a.geojson"
    assert run("predict", *model_paths, image_path, "--out", output_path)[0] == 0
    expected = json.loads(json.dumps(predict(*model_paths, image_path).__geo_interface__))
    assert len(expected["features"]) == len(GT_BOXES)
    assert json.loads(output_path.read_text()) == expected


@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg", "a.csv", "a.txt", "tasks"])
def test_the_output_is_written_even_without_detections(run, model_paths, tmp_path, name):
    image_path, output_path = write_geotiff(tmp_path / "a.tif"), tmp_path / name
    status, output = run(
        "predict", *model_paths, image_path, "--out", output_path, "--score-thr", 1
    )
    assert status == 0
    assert ": 0 detections" in output
    assert (output_path if output_path.suffix else output_path / "Task1_=cmd|'x'!A1.txt").is_file()


def test_csv_escapes_names_and_dota_text_keeps_them(run, model_paths, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "a.txt"):
        assert run("predict", *model_paths, write_geotiff('@1,"é".tif'), "--out", name)[0] == 0
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        names = {(row["source"], row["class"]) for row in csv.DictReader(file)}
    assert names == {('\'@1,"é".tif', "'=cmd|'x'!A1")}
    header, *lines = (tmp_path / "a.txt").read_text().splitlines()
    assert header == 'imagesource:@1,"é".tif'
    qboxes = np.float64([line.split()[:8] for line in lines])
    assert_polygons_match(shapely.polygons(qboxes.reshape(-1, 4, 2)))


def test_an_unreadable_image_is_reported_and_the_others_are_processed(run, model_paths, tmp_path):
    tiff_data = write_geotiff(tmp_path / "valid.tif", tiled=True, compress="deflate").read_bytes()
    cog_data = write_geotiff(tmp_path / "truncated-cog.tif", driver="COG").read_bytes()
    (tmp_path / "truncated-cog.tif").write_bytes(cog_data[: len(cog_data) * 3 // 4])
    (tmp_path / "truncated.tif").write_bytes(tiff_data[: len(tiff_data) // 2])
    (tmp_path / "vrt.tif").write_text(
        '<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand/></VRTDataset>'
    )
    status, output = run("predict", *model_paths, tmp_path, "--out", tmp_path / "a.geojson")
    assert status == 1
    assert output.count("cannot be read") == 3
    assert len(output.splitlines()) == 5
    assert len(json.loads((tmp_path / "a.geojson").read_text())["features"]) == len(GT_BOXES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bands 5 2 1", "has no band 5. Use 1 to 4"),
        ("--bands 1 2", "Give one, or red"),
        ("--range 5 5", "is not valid"),
        ("--overlap 300", "overlap=300 is not valid"),
        ("--scales 1 --resolution 1", "mutually exclusive"),
        ("--device nothing", "Cannot use device='nothing'"),
        ("--out a.shp", "no known extension"),
        ("--out existing.csv", "add --overwrite"),
    ],
)
def test_invalid_options_give_a_one_line_error_and_write_nothing(
    run, model_paths, tmp_path, monkeypatch, options, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "existing.csv").write_text("unchanged")
    image_path = write_geotiff("a.tif")
    status, output = run("predict", *model_paths, image_path, "--out", "a.csv", *options.split())
    assert status == 1
    assert message in output
    assert len(output.splitlines()) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tif", "existing.csv"]
    assert (tmp_path / "existing.csv").read_text() == "unchanged"


def test_task_files_reject_images_with_the_same_stem(run, model_paths, tmp_path):
    image_paths = write_geotiff(tmp_path / "a.tif"), write_geotiff(tmp_path / "a.tiff")
    status, output = run("predict", *model_paths, *image_paths, "--out", tmp_path / "tasks")
    assert status == 1
    assert "Several images are named 'a'" in output


def test_a_checkpoint_of_another_model_is_rejected(model_paths):
    with pytest.raises(InputError, match="does not fit this RetinaNet"):
        Predictor("demo", model_paths[1])


def test_loading_a_checkpoint_executes_no_pickled_code(model_paths, tmp_path):
    config_path, checkpoint_path = model_paths

    class DirectoryCreator:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "executed"),)

    checkpoint = torch.load(checkpoint_path) | dict(message_hub=DirectoryCreator())
    torch.save(checkpoint, tmp_path / "unsafe.pth")
    with suppress(InputError):  # the object is rejected or skipped, depending on torch's version
        Predictor(config_path, tmp_path / "unsafe.pth")
    assert not (tmp_path / "executed").exists()


def test_predict_on_real_scenes_equals_prepare_and_test(run, real_data, tmp_path):
    write_scenes(tmp_path / "train", 8, seed=0)
    options = (
        "--cfg-options",
        f"data_root={tmp_path}",
        "model.test_cfg.score_thr=0.01",
        "model.test_cfg.max_per_img=60",
    )
    assert run("train", "demo", "--work-dir", tmp_path, *options, "train_cfg.max_epochs=2")[0] == 0
    scene_directory, checkpoint_path = real_data / "dota/val/images", tmp_path / "epoch_2.pth"
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/images").symlink_to(scene_directory)
    tiling_options = "--size", 256, "--overlap", 64
    assert run("prepare", tmp_path / "raw", tmp_path / "test", *tiling_options)[0] == 0
    test_options = "--work-dir", tmp_path, *options, "test_dataloader.batch_size=1"
    assert run("test", "demo", checkpoint_path, *test_options)[0] == 0
    predict_options = "--out", tmp_path / "detections", "--batch-size", 1, *options
    assert run("predict", "demo", checkpoint_path, scene_directory, *predict_options)[0] == 0
    with ZipFile(tmp_path / "submission/Task1.zip") as archive:
        expected = sorted(archive.read("Task1_ship.txt").decode().splitlines())
    assert len(expected) > 1000
    assert sorted((tmp_path / "detections/Task1_ship.txt").read_text().splitlines()) == expected
