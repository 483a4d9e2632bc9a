"""The functions that load a config, with 0.3.0's demo checkpoint where they need weights."""

import csv
from pathlib import Path

import pytest
from mmengine import Config
from PIL import Image

from mmsiou import apis, find_config
from mmsiou.apis.arguments import resolve_config
from mmsiou.datasets.synthetic.harbors import write_scenes
from mmsiou.errors import InputError


@pytest.fixture
def released(real_data):
    return real_data / "released-0.3.0"


def test_overrides_apply_to_a_copy_of_a_config_object():
    original = Config.fromfile(find_config("demo"))
    expected = original.to_dict()
    cfg = resolve_config(original, {"data_root": Path("scenes"), "train_cfg.max_epochs": 99})
    assert (cfg.data_root, cfg.train_cfg.max_epochs) == ("scenes", 99)
    assert cfg.work_dir == "work_dirs/demo"
    assert original.to_dict() == expected


@pytest.mark.parametrize("key", ["data_root.name", "custom_hooks.99.type"])
def test_an_override_that_does_not_fit_a_config_object_is_an_input_error(key):
    with pytest.raises(InputError, match=key):
        resolve_config(Config(dict(data_root="scenes", custom_hooks=[{}])), {key: 1})


def test_test_accepts_paths_and_returns_the_metrics(released, tmp_path):
    metrics = apis.test(
        "demo",
        released / "demo.pth",
        work_dir=tmp_path,
        options={"data_root": released / "prepared"},
        out=tmp_path / "detections.pkl",
    )
    assert metrics["dota/AP50_voc07"] == pytest.approx(1)
    assert (tmp_path / "detections.pkl").is_file()


def test_predict_writes_the_readable_images_and_lists_the_others(released, tmp_path):
    image_path, corrupt_path = released / "scenes/test/images/port0.png", tmp_path / "corrupt.png"
    corrupt_path.write_text("not an image")
    sources, messages = [], []
    (prediction,), failures = apis.predict(
        "demo",
        released / "demo.pth",
        [str(corrupt_path), image_path],
        tmp_path / "ships.csv",
        show=True,
        score_thr=0.5,
        on_prediction=lambda prediction: sources.append(prediction.source),
        on_failure=messages.append,
    )
    assert sources == [str(image_path)]
    assert list(failures.items()) == [(corrupt_path, *messages)]
    assert prediction.scores.min() >= 0.5
    with (tmp_path / "ships.csv").open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == len(prediction)
    assert Image.open(tmp_path / "ships.port0.preview.jpg").format == "JPEG"


@pytest.mark.parametrize(
    ("images", "message"), [("missing.png", "missing.png does not exist"), ([], "images is empty")]
)
def test_predict_checks_the_images_before_the_model(tmp_path, images, message):
    with pytest.raises(InputError, match=message):
        apis.predict("demo", "missing.pth", images, tmp_path / "ships.csv")


def test_tune_nms_returns_each_methods_held_out_ap(released, tmp_path):
    options = {"data_root": released / "prepared"}
    result = apis.tune_nms("demo", released / "demo.pth", work_dir=tmp_path, options=options)
    assert (result.tuning_image_count, result.held_out_image_count) == (9, 9)
    assert not result.has_embeddings
    aps = {method.title: method.aps["voc07"] for method in result.methods}
    assert aps["As configured"] == pytest.approx(1)
    assert result.chart_paths == list(tmp_path.glob("tune-nms/*"))


def test_explain_and_calibrate_need_only_labels(tmp_path):
    write_scenes(tmp_path / "train", 2, seed=0)
    options = {"data_root": tmp_path}
    explanation = apis.explain("demo", work_dir=tmp_path, options=options)
    assert explanation.report_path == tmp_path / "explain.html"
    assert "ship" in explanation.report_path.read_text(encoding="utf-8")

    result = apis.calibrate("demo", options=options)
    label_lines = [path.read_text().splitlines() for path in tmp_path.glob("train/annfiles/*")]
    assert (result.image_count, result.object_count) == (2, sum(map(len, label_lines)))
    assert result.calibrated[2] == pytest.approx(result.iou[2], rel=0.1)  # the positive anchors
    assert f"pos_iou_thr={result.calibrated[0]}" in result.config_snippet


@pytest.mark.parametrize(("experiments", "seeds"), [([], [0]), ("demo", [])])
def test_reproduce_rejects_an_empty_plan(tmp_path, experiments, seeds):
    with pytest.raises(InputError, match="must each have an item"):
        apis.reproduce(experiments, seeds=seeds, work_dir=tmp_path)
