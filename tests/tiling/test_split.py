import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cv2
import mmrotate
import numpy as np
import pytest
import samples
from numpy.testing import assert_array_equal
from PIL import Image

from mmsiou.datasets.registered import DOTADataset
from mmsiou.errors import InputError
from mmsiou.io.annotations.dota import format_dota_labels
from mmsiou.io.annotations.reader import read_labels
from mmsiou.io.bands import BandConfig
from mmsiou.io.rasters import open_scene
from mmsiou.structures.labels import Label
from mmsiou.structures.tiles import Tile, TilePosition, parse_tile_name
from mmsiou.tiling.manifest import SplitManifest

SMALL_TILES = "--size", 128, "--overlap", 32
IMAGE_NAMES = "a.png", "b.JPG", "c.tif", "d__x.y.bmp"
PADDING_BGR = 104, 116, 124
EXIF_ORIENTATION_TAG = 274


def generate_noise(seed, width=300, height=200):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


@pytest.fixture
def source(tmp_path):
    """A labeled split with an image of each format."""
    directory = tmp_path / "raw"
    for name in ("images", "labelTxt"):
        (directory / name).mkdir(parents=True)
    for seed, name in enumerate(IMAGE_NAMES):
        pixels = generate_noise(seed, height=200 if seed else 90)
        Image.fromarray(pixels).save(directory / "images" / name)
        qboxes = samples.generate_qboxes(seed, 9).tolist()
        labels = [Label(qbox, "ship", seed % 2) for qbox in qboxes]
        text = "imagesource:GoogleEarth\ngsd:null\n" + format_dota_labels(labels)
        (directory / "labelTxt" / name).with_suffix(".txt").write_text(text, newline="\r\n")
    return directory


@pytest.fixture
def prepared(run, source, tmp_path):
    """The output directory of `mmsiou prepare` for `source`."""
    assert run("prepare", source, tmp_path / "out", *SMALL_TILES)[0] == 0
    return tmp_path / "out"


def read_all_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def assert_tiles_match_scene(output_directory, image_path):
    """Assert that the tiles cover the scene, with the pixels that OpenCV reads from it."""
    scene = np.pad(cv2.imread(str(image_path)), ((0, 300), (0, 300), (0, 0)))
    height, width = np.subtract(scene.shape[:2], 300)
    scene[height:], scene[:, width:] = PADDING_BGR, PADDING_BGR
    is_covered = np.zeros(scene.shape[:2], bool)
    for tile_path in output_directory.glob(f"images/{image_path.stem}__*"):
        _, _, x, y, _ = parse_tile_name(tile_path.stem)
        with Image.open(tile_path) as image:
            window = np.s_[y : y + image.height, x : x + image.width]
            image.verify()
        assert_array_equal(cv2.imread(str(tile_path)), scene[window])
        is_covered[window] = True
    assert is_covered[:height, :width].all()


def assert_error(result, message):
    status, output = result
    assert status == 1
    assert message in output


def test_tiles_have_the_pixels_that_opencv_reads(run, source, tmp_path):
    assert run("prepare", source, tmp_path / "out", *SMALL_TILES, "--scales", 0.5, 1, 1.5)[0] == 0
    for name in IMAGE_NAMES:
        path = source / "images" / name
        assert_tiles_match_scene(tmp_path / "out", path)
        scene_labels = read_labels(tmp_path / f"out/scene_labels/{path.stem}.txt")
        assert scene_labels == read_labels(source / f"labelTxt/{path.stem}.txt")


@pytest.mark.parametrize(
    ("mode", "name"),
    [("L", "a.png"), ("P", "a.png"), ("RGBA", "a.png"), ("1", "a.bmp"), ("RGB", "rotated.jpg")],
)
def test_other_image_modes_and_exif_rotation(run, tmp_path, mode, name):
    (tmp_path / "images").mkdir()
    exif = Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = 6 if name == "rotated.jpg" else 1
    Image.fromarray(generate_noise(0)).convert(mode).save(tmp_path / "images" / name, exif=exif)
    status, output = run("prepare", tmp_path, tmp_path / "out", *SMALL_TILES)
    assert status == 0
    assert "unlabel" in output
    assert_tiles_match_scene(tmp_path / "out", tmp_path / "images" / name)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("P1__1024__824___0", ("P1", 1, 824, 0, 1024)),
        ("P1__682__10___20", ("P1", 1, 10, 20, 682)),
        ("P1__1__0___256", ("P1", 1, 0, 256)),
        ("a__b.c__0.5__5___6", ("a__b.c", 0.5, 5, 6)),
        ("P1__2__5___6", ("P1", 2, 5, 6)),
        ("P1__2", ("P1__2", 1, 0, 0)),
    ],
)
def test_tile_names_with_a_size_or_a_rate_are_parsed(name, expected):
    assert parse_tile_name(name) == TilePosition(*expected)


def test_real_scenes_give_the_same_tiles_as_mmrotate(run, real_data, tmp_path):
    from mmrotate.datasets import DOTADataset as UpstreamDOTADataset

    source, actual, expected = real_data / "dota/val", tmp_path / "actual", tmp_path / "expected"
    script = Path(mmrotate.__file__).parent / ".mim/tools/data/dota/split/img_split.py"
    inputs = "--img-dirs", source / "images", "--ann-dirs", source / "labelTxt"
    options = "--nproc", "1", "--gaps", "200", "--padding-value", *map(str, PADDING_BGR)
    subprocess.run([sys.executable, script, *inputs, *options, "--save-dir", expected], check=True)
    assert run("prepare", source, actual)[0] == 0
    names = [path.stem for path in sorted(expected.glob("images/*"))]
    assert names
    assert [path.stem for path in sorted(actual.glob("images/*"))] == names
    for name in names:
        image_name, label_name = f"images/{name}.png", f"annfiles/{name}.txt"
        assert_array_equal(
            cv2.imread(str(actual / image_name)), cv2.imread(str(expected / image_name))
        )
        assert read_labels(actual / label_name) == read_labels(expected / label_name)

    # Each library's data set reads the other's tiles.
    upstream_dataset = UpstreamDOTADataset(
        data_root=str(actual), ann_file="annfiles/", data_prefix=dict(img_path="images/")
    )
    assert len(upstream_dataset) == len(names)
    assert len(DOTADataset("expected", tmp_path)) == len(names)


def test_a_rerun_cuts_only_incomplete_corrupt_or_changed_scenes(run, source, prepared):
    expected_files = read_all_files(prepared)
    unchanged_tile = prepared / "images/d__x.y__128__0___0.png"
    inode_and_mtime = unchanged_tile.stat().st_ino, unchanged_tile.stat().st_mtime_ns
    (prepared / "images/a__128__0___0.png").write_bytes(b"\x89PNG")
    (prepared / "annfiles/b__128__0___0.txt").unlink()
    (prepared / "receipts/c.json").write_text("{")
    (prepared / "images/.c__128__0___0.png.1.partial").touch()
    assert run("prepare", source, prepared, *SMALL_TILES)[0] == 0
    assert read_all_files(prepared) == expected_files
    Image.fromarray(generate_noise(9, 128, 128)).save(source / "images/c.tif")
    assert run("prepare", source, prepared, *SMALL_TILES)[0] == 0
    assert len(list(prepared.glob("*/c__*"))) == 2
    assert_tiles_match_scene(prepared, source / "images/c.tif")
    assert (unchanged_tile.stat().st_ino, unchanged_tile.stat().st_mtime_ns) == inode_and_mtime


def test_a_killed_run_is_rejected_by_the_data_set_and_can_be_resumed(run, source, tmp_path):
    for index in range(150):
        shutil.copy(source / "images/c.tif", source / f"images/{index}.tif")
        shutil.copy(source / "labelTxt/c.txt", source / f"labelTxt/{index}.txt")
    output_directory = tmp_path / "out"
    arguments = "prepare", source, output_directory, *map(str, SMALL_TILES)
    with subprocess.Popen([Path(sys.executable).with_name("mmsiou"), *arguments]) as process:
        while process.poll() is None and not any(output_directory.glob("receipts/*.json")):
            time.sleep(0.001)
        process.kill()
    tile_paths = list(output_directory.glob("images/*.png"))
    assert tile_paths
    assert [path for path in tile_paths if cv2.imread(str(path)) is None] == []
    with pytest.raises(InputError, match="only partly cut"):
        DOTADataset("out", tmp_path)
    assert run(*arguments)[0] == 0
    assert run("prepare", source, tmp_path / "clean", *SMALL_TILES)[0] == 0
    assert read_all_files(output_directory) == read_all_files(tmp_path / "clean")


def corrupt_scene(image_path, corruption):
    data = image_path.read_bytes()
    if corruption == "unlabeled":
        (image_path.parents[1] / f"labelTxt/{image_path.stem}.txt").unlink()
    else:
        image_path.write_bytes(data[: len(data) // 2] if corruption == "truncated" else b"hello")


@pytest.mark.parametrize(
    ("name", "corruption", "message"),
    [
        *((name, "truncated", f"{name} cannot be read") for name in ("a.png", "b.JPG", "c.tif")),
        ("a.png", "text", "a.png cannot be read"),
        ("a.png", "unlabeled", "no label file named 'a'"),
    ],
)
def test_an_invalid_scene_is_reported_and_the_others_are_cut(
    run, source, tmp_path, name, corruption, message
):
    corrupt_scene(source / "images" / name, corruption)
    status, output = run("prepare", source, tmp_path / "out", *SMALL_TILES)
    assert status == 1
    assert message in output
    assert "3 scenes" in output
    assert json.loads((tmp_path / "out/tiling.json").read_text())["failed_scenes"] == [name[0]]
    assert not list(tmp_path.glob(f"out/*/{name[0]}*"))


def test_a_corrupt_png_never_gives_wrong_pixels(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "a.png"
    expected = generate_noise(0, 120, 120) // 16
    cv2.imwrite(str(path), expected[..., ::-1])
    data = path.read_bytes()
    chunk_header_offsets = [
        offset + delta
        for offset in range(len(data))
        if data.startswith(b"IDAT", offset)
        for delta in range(-4, 4)
    ]
    rejected_count = 0
    for offset in [*chunk_header_offsets, *rng.integers(len(data), size=40)]:
        bit_flipped = data[:offset] + bytes([data[offset] ^ 16]) + data[offset + 1 :]
        for corrupt_data in (data[:offset], bit_flipped):
            path.write_bytes(corrupt_data)
            try:
                with open_scene(path, BandConfig()) as scene:
                    assert_array_equal(next(scene.read_tiles([Tile(0, 0, 120)]))[1], expected)
            except InputError:
                rejected_count += 1
    assert rejected_count > 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--size", 128], "overlap=200 is not valid"),
        (["--overlap", -1], "overlap=-1 is not valid"),
        (["--scales", 0], "out of range"),
        (["--scales", "nan"], "out of range"),
        (["--jpeg", 0], "jpeg_quality=0 is not valid"),
        (["--workers", 0], "--workers 0"),
        (["--labels", "v1.5"], "has a directory v1.5"),
    ],
)
def test_invalid_options_write_nothing(run, source, tmp_path, options, message):
    assert_error(run("prepare", source, tmp_path / "out", *options), message)
    assert not (tmp_path / "out").exists()


def test_an_output_directory_with_other_data_is_not_modified(run, source, prepared, tmp_path):
    unrelated_directory = shutil.copytree(source, tmp_path / "copy")
    expected_files = read_all_files(tmp_path)
    assert_error(run("prepare", source, source, *SMALL_TILES), "is the input")
    assert_error(run("prepare", source, unrelated_directory), "did not create them")
    assert_error(run("prepare", source, prepared), "cut with --size 128 --overlap 32 --scales 1.")
    assert read_all_files(tmp_path) == expected_files
    (source / "images/a.png").unlink()
    assert_error(run("prepare", source, prepared, *SMALL_TILES), "scenes that are not in")


def test_format_version_1_is_read_and_a_later_one_is_rejected(run, source, tmp_path):
    options = *SMALL_TILES, "--jpeg", 90, "--normalization", "percentile"
    assert run("prepare", source, tmp_path / "out", *options)[0] == 0
    fields = dict(
        format_version=1,
        tiling=dict(size=128, overlap=32, scales=[1.0], jpeg_quality=90),
        finished=True,
        failed_scenes=[],
    )
    written_manifest = SplitManifest.read(tmp_path / "out")
    (tmp_path / "out/tiling.json").write_text(json.dumps(fields))
    assert SplitManifest.read(tmp_path / "out") == written_manifest
    assert len(list(tmp_path.glob("out/images/*.jpg"))) == 21
    assert len(DOTADataset("out", tmp_path)) == 21
    (tmp_path / "out/tiling.json").write_text(json.dumps(fields | dict(format_version=2)))
    with pytest.raises(InputError, match=r"format version 2\. Upgrade"):
        DOTADataset("out", tmp_path)


def test_several_splits_and_label_versions(run, source, tmp_path):
    root, output_directory = tmp_path / "DOTA", tmp_path / "out"
    shutil.copytree(source / "images", root / "test/images")
    for name in ("train", "val"):
        shutil.copytree(source, root / name)
        shutil.copytree(source / "labelTxt", root / name / "labelTxt-v1.0")
        (root / name / "labelTxt").rename(root / name / "labelTxt-v1.5")
    (root / "val/labelTxt-v1.5/a.txt").write_text("1 1 9 1 9 9 1 9 container-crane 0")
    command = "prepare", root, output_directory, *SMALL_TILES
    assert_error(run(*command), "has several label")
    assert run(*command, "--labels", "labelTxt-v1.5")[0] == 0
    assert len(DOTADataset("trainval", output_directory, version=1.5)) == 42
    assert len(DOTADataset("test", output_directory, test_mode=True)) == 21
    with pytest.raises(InputError, match="'container-crane' is unknown"):
        DOTADataset("val", output_directory)
