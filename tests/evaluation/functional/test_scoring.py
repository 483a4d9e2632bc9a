import json
import re
import shutil

import numpy as np
import oracles
import pytest
import samples
from PIL import Image
from samples import make_square, write_rows

from mmsiou.evaluation.functional.scoring import DetectionMatcher, read_ground_truth
from mmsiou.io import task_files
from mmsiou.io.layouts import list_label_files


@pytest.fixture
def run_eval(run, tmp_path):
    """Runs `mmsiou eval`, asserts success, and returns its JSON result."""

    def run_command(*arguments):
        status, output = run("eval", *arguments, "--json", tmp_path / "result.json", "--overwrite")
        assert status == 0, output
        return json.loads((tmp_path / "result.json").read_text())

    return run_command


@pytest.fixture
def label_directory(tmp_path):
    """Scene P1 has a ship, a difficult ship and a plane. Scene P2 is empty."""
    labels = [
        [*make_square(0), "ship", 0],
        [*make_square(20), "ship", 1],
        [*make_square(40), "plane", 0],
    ]
    return write_rows(tmp_path / "labels", P1=labels, P2=[])


@pytest.fixture
def detection_directory(tmp_path):
    """Three ship detections: on the first ship, on the plane, and in the empty scene."""
    detections = [
        ["P1", 0.9, *make_square(1)],
        ["P1", 0.8, *make_square(40)],
        ["P2", 0.7, *make_square(0)],
    ]
    return write_rows(tmp_path / "detections", Task1_ship=detections)


@pytest.mark.parametrize("iou", ["0.5", "0.75"])
@pytest.mark.parametrize(("rule", "key"), [("voc07", "voc07"), ("voc12", "all_points")])
def test_ap_matches_the_official_values(run_eval, real_data, iou, rule, key):
    result = run_eval(
        real_data / "dota-detections/val", real_data / "dota/val", "--iou", iou, "--ap", rule
    )
    official = json.loads((real_data / "dota-detections/expected_ap.json").read_text())
    expected, tolerances = official["ap"][iou][key], official["tolerance"][iou]
    if iou == "0.5":
        names = ["voc07"] * 2 if rule == "voc07" else ["all_points_class", "all_points_mAP"]
        tolerances = {"class": tolerances[names[0]], "mAP": tolerances[names[1]]}
    assert result["mAP"] == pytest.approx(expected["mAP"], abs=tolerances["mAP"])
    assert result["classes"] == {
        name: pytest.approx(ap, abs=tolerances.get(name, tolerances["class"]))
        for name, ap in expected["per_class"].items()
    }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("task", [1, 2])
def test_ap_matches_the_reference_implementation(run_eval, tmp_path, seed, task):
    rng, qboxes = np.random.default_rng(seed), samples.generate_qboxes(seed, 24).round().tolist()
    ground_truth = [(f"s{i % 3}", int(i % 5 == 0), qbox) for i, qbox in enumerate(qboxes)]
    detections = []
    for scene, _, gt_qbox in ground_truth * 2:
        qbox = np.add(gt_qbox, np.tile(rng.normal(0, 5, 2), 4)).round(2).tolist()
        detections.append((scene, rng.integers(10) / 10, qbox))
    lines = [
        [scene, score, *(qbox if task == 1 else oracles.make_polygon(qbox).bounds)]
        for scene, score, qbox in detections
    ]
    labels = {
        f"s{index}": [[*qbox, "car", difficulty] for _, difficulty, qbox in ground_truth[index::3]]
        for index in range(3)
    }
    detection_directory = write_rows(tmp_path / "detections", **{f"Task{task}_car": lines})
    result = run_eval(detection_directory, write_rows(tmp_path / "labels", **labels), "--iou", 0.6)
    compute_iou = oracles.compute_iou if task == 1 else oracles.compute_pixel_iou
    expected = oracles.compute_ap(detections, ground_truth, 0.6, compute_iou)
    assert 0.1 < expected < 0.99  # the sample has both true and false positives
    assert result["classes"] == {"car": pytest.approx(expected)}


def test_an_iou_equal_to_the_threshold_is_a_false_positive(run_eval, tmp_path):
    labels = write_rows(tmp_path / "labels", P1=[[*make_square(1003), "ship"]])
    half_box = 1003, 0, 1008, 0, 1008, 10, 1003, 10
    detections = write_rows(tmp_path / "detections", Task1_ship=[["P1", 1, *half_box]])
    assert run_eval(detections, labels)["mAP"] == 0
    assert run_eval(detections, labels, "--iou", 0.499)["mAP"] == 1


def test_the_release_determines_whether_difficult_objects_count(
    run_eval, detection_directory, label_directory
):
    directories = detection_directory, label_directory
    assert run_eval(*directories)["classes"] == dict(plane=0, ship=1)
    assert run_eval(*directories, "--dota", "1.5")["classes"]["ship"] == pytest.approx(6 / 11)
    write_rows(label_directory, P3=[[*make_square(0), "container-crane", 0]])
    assert run_eval(*directories)["protocol"] == "custom classes"
    write_rows(label_directory, P2=[["imagesource:GoogleEarth"]])
    result = run_eval(*directories)
    assert result["protocol"] == "DOTA-v1.5"
    assert result["mAP"] == pytest.approx(2 / 11)


def test_variants_of_whitespace_file_names_and_packaging_are_accepted(
    run_eval, detection_directory, label_directory, tmp_path, monkeypatch
):
    expected = run_eval(detection_directory, label_directory)
    text = (detection_directory / "Task1_ship.txt").read_text()
    monkeypatch.setattr(task_files, "_BLOCK_LENGTH", 7)
    (detection_directory / "Task1_ship.txt").unlink()
    text = "\ufeff" + text.replace(" ", " \t").replace("\n", " \r\n\r\n").rstrip()
    (detection_directory / "task1_Ship.TXT").write_bytes(text.encode())
    (detection_directory / "._Task1_ship.txt").write_bytes(b"\xff")
    write_rows(detection_directory, Task1_plane=[], Task2_plane=[["P1", 1, 40, 0, 50, 10]])
    assert run_eval(detection_directory, label_directory) == expected
    zip_path = shutil.make_archive(tmp_path / "a", "zip", tmp_path, detection_directory.name)
    assert run_eval(zip_path, label_directory) == expected
    task2_result = run_eval(detection_directory, label_directory, "--task", 2)
    assert task2_result["classes"] == dict(plane=1, ship=0)


@pytest.mark.parametrize(
    ("class_name", "line", "message"),
    [
        ("plane", ["P9", 1, *make_square(0)], "unknown scenes: P9."),
        ("plane", ["P1__1024__0___0", 1, *make_square(0)], "run `mmsiou merge`"),
        (
            "shipp",
            ["P1", 1, *make_square(0)],
            "unknown classes: shipp. The nearest known one to shipp is ship",
        ),
        ("plane", ["P1", 1, 0, 0, 5, 5], "Task1_plane.txt, line 3: has 6 columns"),
        ("plane", ["P1", "nan", *make_square(0)], "line 3: 'nan' is not a finite number"),
        ("plane", ["P1", "0,5", *make_square(0)], "line 3: '0,5' is not a finite number"),
    ],
)
def test_invalid_detections_give_a_one_line_error(
    run, detection_directory, label_directory, monkeypatch, class_name, line, message
):
    monkeypatch.setattr(task_files, "_BLOCK_LENGTH", 20)
    write_rows(
        detection_directory, **{f"Task1_{class_name}": [["P1", 1, *make_square(0)], [], line]}
    )
    status, output = run("eval", detection_directory, label_directory)
    assert status == 1
    assert message in output
    assert output.count("\n") == 1


@pytest.mark.parametrize(
    ("detection_path", "label_path", "message"),
    [
        ("labels", "detections", "no file named Task1_CLASS.txt"),
        ("detections", "missing", "missing is not a directory"),
        ("detections", "empty", "no labell?ed objects"),
        ("detections/Task1_ship.txt", "labels", "cannot be read as a zip"),
    ],
)
@pytest.mark.usefixtures("detection_directory", "label_directory")
def test_invalid_paths_are_reported(run, tmp_path, detection_path, label_path, message):
    (tmp_path / "empty").mkdir()
    status, output = run("eval", tmp_path / detection_path, tmp_path / label_path)
    assert status == 1
    assert re.search(message, output)


def test_the_confusion_matrix_of_a_worked_example(detection_directory, label_directory):
    ground_truth, _ = read_ground_truth(list_label_files(label_directory))
    detections, _ = task_files.read_detections(detection_directory)
    counts = DetectionMatcher(detections, ground_truth).compute_confusion_matrix(0.5, 0.3)
    plane_id, ship_id, background_id = 0, 1, 2
    expected = np.zeros((3, 3), int)
    expected[[plane_id, ship_id, background_id], ship_id] = 1
    assert counts.tolist() == expected.tolist()


def test_class_names_are_not_parsed_as_markup_in_tables_and_plots(run, tmp_path):
    name = "[bold]$x^$:smile:"
    labels = write_rows(tmp_path / "labels", P1=[[*make_square(0), name]])
    detections = write_rows(
        tmp_path / "detections", **{f"Task1_{name}": [["P1", 1, *make_square(0)]]}
    )
    status, output = run("eval", detections, labels, "--plots", tmp_path / "plots")
    assert status == 0
    assert name in output
    for plot_name in ("precision-recall", "confusion"):
        assert np.asarray(Image.open(tmp_path / f"plots/{plot_name}.png")).std() > 10
