import numpy as np
import oracles
import pytest
import samples
import torch
from numpy.testing import assert_allclose
from samples import make_square, write_rows

from mmsiou import ops
from mmsiou.errors import InputError
from mmsiou.evaluation.functional.scoring import DetectionMatcher, read_ground_truth
from mmsiou.io.annotations.reader import read_labels
from mmsiou.io.task_files import check_names, read_detections
from mmsiou.ops import polygons
from mmsiou.structures.boxes import Detections
from mmsiou.tiling import merge
from mmsiou.tiling.grid import Tiling
from mmsiou.tiling.merge import Merger
from mmsiou.tiling.tile_labels import assign_labels_to_tiles

TILE_A, TILE_B, TILE_C = (f"P__{size}__0___0" for size in (1024, 2048, 682))


def build_detections(records):
    """Build `Detections` from (image, class, score, qbox) tuples."""
    images, classes, scores, qboxes = zip(*records, strict=True)
    images, image_ids = np.unique(images, return_inverse=True)
    classes, class_ids = np.unique(classes, return_inverse=True)
    arrays = image_ids, class_ids, np.array(qboxes, float), np.array(scores, float)
    return Detections(images.tolist(), classes.tolist(), *arrays)


def read_sorted_records(path):
    lines = map(str.split, path.read_text().splitlines())
    return sorted((scene, *map(float, values)) for scene, *values in lines)


def test_the_devkit_method_reproduces_the_devkit_output(run, real_data, tmp_path):
    directory = real_data / "dota-detections"
    assert run("merge", directory / "tiles", tmp_path, "--method", "devkit")[0] == 0
    expected_paths = list((directory / "tiles-merged").iterdir())
    assert expected_paths
    for path in expected_paths:
        assert read_sorted_records(tmp_path / path.name) == read_sorted_records(path)


def test_the_default_method_scores_no_lower_than_the_devkit_on_real_detections(real_data):
    detections, _ = read_detections(real_data / "dota-detections/tiles")
    label_files = {path.stem: path for path in real_data.glob("dota/val/labelTxt/*")}
    is_labeled = np.array([name.partition("__")[0] in label_files for name in detections.images])
    detections = detections.take(np.flatnonzero(is_labeled[detections.image_ids]))
    ground_truth, _ = read_ground_truth(label_files)

    def compute_aps(merger):
        (curves,) = DetectionMatcher(merger(detections), ground_truth).compute_curves([0.5])
        rules = "voc07", "voc12"
        return np.array([curves[name].compute_ap(r) for name in ("plane", "ship") for r in rules])

    default_aps = compute_aps(Merger())
    assert np.all(default_aps >= compute_aps(Merger("devkit")) - 1e-12)
    assert default_aps[0] > 0.79


@pytest.mark.parametrize("tiling", [Tiling(), Tiling(1024, 524, (0.5, 1))])
def test_merging_tiled_labels_restores_each_object_once(real_data, tiling):
    rng, records, expected = np.random.default_rng(0), [], set()
    for path in sorted(real_data.glob("dota/val/labelTxt/*")):
        labels = read_labels(path)
        vertices = np.reshape([label.qbox for label in labels], (-1, 4, 2))
        tiles = tiling.list_tiles(*map(int, vertices.max((0, 1), initial=0) + 10))
        for tile, tile_labels in zip(tiles, assign_labels_to_tiles(labels, tiles)[0], strict=True):
            for label in tile_labels:
                records.append((tile.format_name(path.stem), label.name, rng.random(), label.qbox))
                expected.add((path.stem, label.name, *np.add(label.qbox, [tile.x, tile.y] * 4)))
    assert len(expected) > 28_800
    merged = Merger()(build_detections(records))
    actual = [
        (merged.images[image_id], merged.classes[class_id], *qbox)
        for image_id, class_id, qbox in zip(
            merged.image_ids, merged.class_ids, merged.qboxes, strict=True
        )
    ]
    assert sorted(actual) == sorted(expected)
    assert len(Merger("devkit")(build_detections(records))) < 28_800


@pytest.mark.parametrize("seed", range(3))
def test_the_devkit_method_matches_the_reference_nms(seed, monkeypatch):
    monkeypatch.setattr(merge, "_BATCH_SIZE", 25)
    rng, qboxes = np.random.default_rng(seed), np.float64(samples.generate_qboxes(seed, 150))
    scenes, classes, scores = rng.integers(3, size=150), rng.integers(2, size=150), rng.random(150)
    name_styles = [("__1024__30___40", 1), ("__0.5__30___40", 0.5), ("__1.5__30___40", 1.5)] * 50
    records = [
        (f"s{scene}{suffix}", class_id, score, qbox * rate - [30, 40] * 4)
        for scene, class_id, score, qbox, (suffix, rate) in zip(
            scenes, classes, scores, qboxes, name_styles, strict=True
        )
    ]
    expected_indices = oracles.nms(qboxes, scores, 0.2, scenes * 2 + classes)
    merged = Merger("devkit", 0.2)(build_detections(records)).sort_by_score()
    assert_allclose(merged.qboxes, qboxes[expected_indices], atol=1e-6)
    assert merged.images == ["s0", "s1", "s2"]
    assert merged.image_ids.tolist() == scenes[expected_indices].tolist()


@pytest.mark.parametrize(
    ("tiles_and_xs", "expected_xs"),
    [
        ([(TILE_A, 0), (TILE_A, 3)], [0, 3]),  # one tile detects both objects
        ([(TILE_A, 0), (TILE_B, 3)], [0]),  # no tile detects both, so they are duplicates
        ([(TILE_A, 0), (TILE_B, 3.2), (TILE_A, 3), (TILE_B, 0.2)], [0, 3.2]),  # both detect both
        ([(TILE_A, 0), (TILE_B, 0.2), (TILE_B, 3)], [0, 3]),  # A detects only the first
        ([(TILE_A, 0), (TILE_C, 3), (TILE_B, 0.2), (TILE_B, 3.2)], [0, 3]),  # only B detects both
        ([(TILE_A, 0), (TILE_A, 0)], [0, 0]),
    ],
)
def test_the_default_method_keeps_overlapping_objects_of_one_tile(tiles_and_xs, expected_xs):
    records = [(tile, "ship", -rank, make_square(x)) for rank, (tile, x) in enumerate(tiles_and_xs)]
    assert Merger()(build_detections(records)).qboxes[:, 0].tolist() == expected_xs
    assert Merger("devkit")(build_detections(records)).qboxes[:, 0].tolist() == [0]


def test_dense_clusters_are_rejected():
    message = r"Scene P has a mean of 10,000 neighbors per detection; the limit is 1,000\. Run NMS"
    with pytest.raises(InputError, match=message):
        Merger()(build_detections([(TILE_A, "ship", 1, make_square(0))] * 20_000))


def test_the_command_preserves_precision_and_unrelated_files(run, tmp_path):
    records = [["P__1__100___0", 0.1234567890123456, 1, 2, 3, 4.1]]
    tile_directory = write_rows(tmp_path / "tiles", Task2_ship=records, Task2_plane=[])
    output_directory = write_rows(tmp_path / "out", Task2_harbor=[["old"]], notes=[["unrelated"]])
    status, output = run("merge", tile_directory, output_directory)
    assert status == 1
    assert "earlier results" in output
    status, output = run("merge", tile_directory, tile_directory, "--overwrite")
    assert status == 1
    assert "is the input" in output
    assert run("merge", tile_directory, output_directory, "--overwrite")[0] == 0
    assert {path.name: path.read_text() for path in output_directory.iterdir()} == {
        "Task2_ship.txt": "P 0.1234567890123456 101.0 2.0 103.0 4.1\n",
        "Task2_plane.txt": "",
        "notes.txt": "unrelated\n",
    }
    assert run("merge", tile_directory, tmp_path / "a.zip", "--dota", "1.0")[0] == 0
    assert run("check", tmp_path / "a.zip")[0] == 0


def test_no_detections_merge_into_empty_files(run, tmp_path):
    assert run("merge", write_rows(tmp_path / "tiles", Task1_ship=[]), tmp_path / "out")[0] == 0
    assert (tmp_path / "out/Task1_ship.txt").read_text() == ""


@pytest.mark.parametrize("seed", range(3))
def test_objects_that_feature_nms_keeps_are_kept_where_tiles_overlap(seed):
    rng, records = np.random.default_rng(seed), []
    gt_boxes = np.array([[60 * (i // 3) + 5 * (i % 3), 50, 24, 40, 0.2] for i in range(30)])
    for tile_x in (0, 150, 300):
        is_in_tile = (gt_boxes[:, 0] >= tile_x) & (gt_boxes[:, 0] < tile_x + 300)
        gt_indices = np.flatnonzero(is_in_tile).repeat(4)
        noise = rng.normal(0, 0.3, (len(gt_indices), 5)) * [1, 1, 1, 1, 0.01]
        boxes = gt_boxes[gt_indices] + noise
        boxes[:, 0] -= tile_x
        scores, embeddings = rng.random(len(gt_indices)), torch.eye(30)[gt_indices]
        keep_indices = ops.feature_nms(torch.tensor(boxes), torch.tensor(scores), embeddings)
        qboxes, tile_name = polygons.convert_to_qboxes(boxes), f"P__300__{tile_x}___0"
        records += [(tile_name, "ship", scores[i], qboxes[i]) for i in keep_indices.tolist()]
    assert len(records) > 40
    center_xs = np.sort(Merger()(build_detections(records)).qboxes[:, ::2].mean(1))
    assert_allclose(center_xs, gt_boxes[:, 0], atol=1.5)


def test_spaces_in_scene_names_become_underscores(run, tmp_path):
    records = [["plain", 0.5, *make_square(0)], ["flight 7__64__10___0", 0.9, *make_square(0)]]
    write_rows(tmp_path / "tiles", Task1_ship=records)
    status, output = run("merge", tmp_path / "tiles", tmp_path / "Task1.zip")
    assert status == 0
    assert "in 2 tiles" in output
    assert run("check", tmp_path / "Task1.zip", "--classes", "ship")[0] == 0
    assert read_detections(tmp_path / "Task1.zip")[0].images == ["flight_7", "plain"]
    with pytest.raises(InputError, match="cannot tell 'a_b' from 'a b'"):
        check_names(["a b", "a_b"], ())


def test_an_extra_numeric_column_is_not_parsed_as_part_of_the_name(run, tmp_path):
    write_rows(tmp_path / "tiles", Task1_ship=[["plain", 0.9, 0.5, *make_square(0)]])
    status, output = run("merge", tmp_path / "tiles", tmp_path / "out")
    assert status == 1
    assert "line 1: has 11 columns" in output


@pytest.mark.parametrize("detection_name", ["côte 1", "co\u0302te 1", "côte_1"])
@pytest.mark.parametrize("label_name", ["côte 1", "co\u0302te 1"])
def test_scene_names_match_in_any_unicode_form_or_with_underscores(detection_name, label_name):
    detections = build_detections([(detection_name, "ship", 1, make_square(0))])
    assert detections.remap_images(["other", label_name]).image_ids.tolist() == [1]
