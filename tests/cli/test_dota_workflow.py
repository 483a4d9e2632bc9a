"""From raw scenes to validated zips, with the demo's tiny model on generated scenes."""

import json
import re
import shutil
import zipfile

import pytest
import torch
from samples import make_square

from mmsiou import apis
from mmsiou.cli import main
from mmsiou.datasets.registered import list_image_paths
from mmsiou.datasets.synthetic.harbors import write_scenes
from mmsiou.engine.builder import build_runner
from mmsiou.errors import InputError
from mmsiou.evaluation.metrics.dota_metric import DOTAMetric
from mmsiou.utils.config import load_config
from mmsiou.utils.stack import import_stack


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Holds `raw/` and `tiles/` splits, and a checkpoint that detects some ships in them."""
    directory = tmp_path_factory.mktemp("workflow")
    raw, tiles = directory / "raw", directory / "tiles"
    for seed, (split, scene_count) in enumerate(dict(train=40, val=3, test=2).items()):
        write_scenes(raw / split, scene_count, seed)
    shutil.rmtree(raw / "test/annfiles")
    assert main(["prepare", str(raw), str(tiles), "--size=192", "--overlap=128"]) == 0
    options = *make_options(directory, directory), "train_cfg.max_epochs=2"
    assert main(["train", "demo", *options]) == 0
    return directory


def make_options(root, work_dir):
    return "--work-dir", str(work_dir), "--cfg-options", f"data_root={root / 'tiles'}"


def list_scene_names(root, split):
    return sorted(path.stem for path in (root / "raw" / split / "images").iterdir())


def list_validation_tiles(root, work_dir, **overrides):
    """Return the names of the tiles that training validates on, or None if it does not validate."""
    cfg = load_config("demo", {"data_root": str(root / "tiles"), **overrides}, str(work_dir))
    runner = build_runner(cfg)
    assert runner.train_loop
    loop = runner.val_loop
    return loop and [path.stem for path in list_image_paths(loop.dataloader.dataset)]


def test_validation_test_and_eval_report_the_same_map(run, root, tmp_path):
    (log_path,) = root.glob("*/vis_data/scalars.json")
    validation_map = json.loads(log_path.read_text().splitlines()[-1])["dota/mAP"]
    assert validation_map > 0.05
    options = {"data_root": root / "tiles", "test_dataloader.dataset.split": "val"}
    metrics = apis.test(
        "demo", root / "epoch_2.pth", work_dir=tmp_path, options=options, submission=tmp_path
    )
    assert metrics["dota/mAP"] == validation_map
    for labels in ("raw", "tiles"):
        json_path = tmp_path / f"{labels}.json"
        assert (
            run("eval", tmp_path / "Task1.zip", root / labels / "val", "--json", json_path)[0] == 0
        )
        assert json.loads(json_path.read_text())["mAP"] == validation_map


def test_an_unlabeled_split_writes_zips_that_only_overwrite_replaces(run, root, tmp_path):
    command = "test", "demo", root / "epoch_2.pth", *make_options(root, tmp_path)
    assert run(*command)[0] == 0
    task1_path, task2_path = sorted((tmp_path / "submission").iterdir())
    for task, path in ((1, task1_path), (2, task2_path)):
        status, output = run("check", path, "--classes", "ship")
        assert status == 0
        assert output.endswith(f"Task {task}.\n")
    with zipfile.ZipFile(task1_path) as archive:
        lines = archive.read("Task1_ship.txt").decode().splitlines()
    assert sorted({line.split()[0] for line in lines}) == list_scene_names(root, "test")
    scores = [float(line.split()[1]) for line in lines]
    assert torch.tensor(scores, dtype=torch.float32).tolist() == scores  # so they are not rounded

    task1_path.write_text("previous")
    status, output = run(*command)
    assert status == 1
    assert "Task1.zip exists" in output
    assert "Load checkpoint" not in output
    status, output = run(*command, "--submission", task1_path / "inside")
    assert status == 1
    assert "Cannot write in" in output
    assert task1_path.read_text() == "previous"

    assert run(*command, "model.test_cfg.score_thr=1", "--overwrite")[0] == 0
    assert run("check", task1_path, "--classes", "ship")[0] == 0
    assert run("check", task2_path, "--classes", "ship")[0] == 0


def test_validation_excludes_training_scenes_by_default(root, tmp_path):
    trainval = {"train_dataloader.dataset.split": "trainval"}
    # The val scenes have the same names as training scenes, but are different images.
    assert len(list_validation_tiles(root, tmp_path)) == 12
    assert list_validation_tiles(root, tmp_path, **trainval) is None
    tiles = list_validation_tiles(root, tmp_path, **trainval, validate_on_training_scenes=True)
    assert len(tiles) == 12
    # Training on one tile excludes its whole scene.
    one_tile = {"train_dataloader.dataset.split": "val", "train_dataloader.dataset.indices": 1}
    tiles = list_validation_tiles(root, tmp_path, **one_tile)
    assert sorted({name.partition("__")[0] for name in tiles}) == list_scene_names(root, "val")[1:]


def test_validation_on_another_tools_tiles_requires_scene_labels(root, tmp_path):
    for name in ("images", "annfiles"):
        shutil.copytree(root / "tiles/val" / name, tmp_path / "tiles/val" / name)
    write_scenes(tmp_path / "tiles/train", 1, seed=0)
    assert list_validation_tiles(tmp_path, tmp_path) is None
    overrides = {"val_evaluator.scene_labels": str(root / "raw/val")}
    # One of the three scenes is excluded, because it has a training scene's name.
    assert len(list_validation_tiles(tmp_path, tmp_path, **overrides)) == 8


def test_dota_metric_works_without_our_runner(tmp_path):
    import_stack()
    detections = dict(
        bboxes=torch.tensor([make_square(5)]), labels=torch.tensor([0]), scores=torch.ones(1)
    )
    sample = dict(img_path=str(tmp_path / "images/P1__0.5__100___0.png"), pred_instances=detections)
    (tmp_path / "P1.txt").write_text(" ".join(map(str, [*make_square(210, 0, 20), "car"])))
    labeled_metric, unlabeled_metric = DOTAMetric(scene_labels=tmp_path), DOTAMetric()
    labeled_metric.dataset_meta = unlabeled_metric.dataset_meta = dict(classes=("car",))
    labeled_metric.process(None, [sample])
    assert set(labeled_metric.evaluate(1).values()) == {1}
    with pytest.raises(InputError, match="no labels of whole scenes"):
        unlabeled_metric.process(None, [sample])


def test_tune_nms_splits_by_scene_and_requires_labels(run, root, tmp_path):
    command = "tune-nms", "demo", root / "epoch_2.pth", *make_options(root, tmp_path)
    status, output = run(*command)
    assert status == 1
    assert re.search("no label+ed objects", output)
    status, output = run(*command, "test_dataloader.dataset.split=val")
    assert status == 0
    assert "chosen on 8 images, and scored on 4" in output
    assert "FeatureNMS is left out" in output
    assert "Soft-NMS" in output
