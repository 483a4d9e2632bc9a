"""`prepare`, `merge`, `evaluate` and `check_submission`, on values worked out by hand."""

import json
import zipfile

import pytest
from PIL import Image

from mmsiou import apis
from mmsiou.errors import InputError


def format_square(x):
    """Return the vertices of the 20 px square whose top left corner is (x, 10)."""
    return f"{x} 10 {x + 20} 10 {x + 20} 30 {x} 30"


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    """Write a 192 × 128 px scene with ships at x = 80 and x = 160, and detections for it."""
    monkeypatch.chdir(tmp_path)
    for name in ("raw/images", "raw/labelTxt", "scene_detections", "tile_detections"):
        (tmp_path / name).mkdir(parents=True)
    Image.new("RGB", (192, 128), "blue").save("raw/images/P1.png")
    (tmp_path / "raw/labelTxt/P1.txt").write_text(
        f"{format_square(80)} ship 0\n{format_square(160)} ship 0\n"
    )
    (tmp_path / "scene_detections/Task1_ship.txt").write_text(  # one true and two false positives
        f"P1 0.9 {format_square(80)}\nP1 0.8 {format_square(0)}\nP1 0.7 {format_square(30)}\n"
    )
    (tmp_path / "tile_detections/Task1_ship.txt").write_text(  # both tiles see the first ship
        f"P1__128__0___0 0.9 {format_square(80)}\n"
        f"P1__128__64___0 0.8 {format_square(16)}\n"
        f"P1__128__64___0 0.7 {format_square(96)}\n"
    )


def test_prepare_returns_counts_and_reports_the_estimate_only_for_new_work(tmp_path):
    estimates = []
    for _ in range(2):
        (split,) = apis.prepare("raw", "tiles", size=128, overlap=64, on_estimate=estimates.append)
        assert split.directory.resolve() == tmp_path / "tiles"
        assert (split.scene_count, split.tile_count, split.object_count) == (1, 2, 2)
        assert split.failures == {}
    assert len(estimates) == 1


def test_prepare_lists_an_unreadable_scene_and_completes_the_others(tmp_path):
    (tmp_path / "raw/labelTxt/P1.txt").unlink()
    (tmp_path / "raw/images/P2.png").write_text("not an image")
    (split,) = apis.prepare(tmp_path / "raw", tmp_path / "tiles")
    assert split.scene_count == 1
    assert split.object_count is None
    assert list(split.failures) == ["P2"]
    assert "P2.png" in split.failures["P2"]


def test_merge_removes_the_duplicate_and_writes_a_valid_zip():
    result = apis.merge("tile_detections", "Task1.zip", dota="1.5")
    assert (result.tile_count, result.tile_detection_count) == (2, 3)
    assert (result.scene_count, result.scene_detection_count) == (1, 2)
    task, protocol, problems = apis.check_submission("Task1.zip")
    assert (task, protocol.name, problems) == (1, "DOTA-v1.5", [])
    assert apis.evaluate("Task1.zip", "raw", dota="1.5").mean_ap == 1


def test_merge_replaces_results_only_with_overwrite():
    apis.merge("tile_detections", "merged")
    with pytest.raises(InputError, match="earlier results"):
        apis.merge("tile_detections", "merged")
    assert apis.merge("tile_detections", "merged", overwrite=True).scene_detection_count == 2


@pytest.mark.parametrize(("rule", "expected_ap"), [("voc07", 6 / 11), ("voc12", 0.5)])
def test_evaluate_returns_and_saves_the_ap(tmp_path, capsys, rule, expected_ap):
    result = apis.evaluate(
        "scene_detections", "raw", ap=rule, classes=["ship", "car"], json_path="out/result.json"
    )
    assert result.mean_ap == pytest.approx(expected_ap)
    assert list(result.classes) == ["ship"]
    expected = dict(ap=expected_ap, recall=0.5, object_count=2, detection_count=3)
    assert result.classes["ship"]._asdict() == pytest.approx(expected)
    assert json.loads((tmp_path / "out/result.json").read_text())["mAP"] == result.mean_ap
    assert capsys.readouterr().out == ""


def test_check_submission_returns_the_problems():
    with zipfile.ZipFile("Task1.zip", "w") as archive:
        archive.write("scene_detections/Task1_ship.txt", "Task1_ship.txt")
    (problem,) = apis.check_submission("Task1.zip", classes=["ship", "car"]).problems
    assert "Task1_car.txt" in problem


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(iou=1), "iou 1 is not valid"),
        (dict(ap="coco"), "ap='coco'"),
        (dict(task=3), "task=3"),
        (dict(dota="3.0"), "'3.0'"),
        (dict(classes="ship"), "classes='ship' is a string"),
        (dict(dota="1.0", classes=["ship"]), "Pass only one"),
    ],
)
def test_evaluate_rejects_invalid_settings(settings, message):
    with pytest.raises(InputError, match=message):
        apis.evaluate("scene_detections", "raw", **settings)
