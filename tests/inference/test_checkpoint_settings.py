"""`test` and `predict` follow the config, the classes and the preprocessing in a checkpoint."""

import pickle
from pathlib import Path
from zipfile import ZipFile

import blob_detector  # noqa: F401
import numpy as np
import pytest
import rasterio
import torch
from oracles import make_polygon
from rasterio.features import rasterize

from mmsiou import apis
from mmsiou.engine.builder import build_runner
from mmsiou.engine.saved_config import check_config_matches, read_saved_config
from mmsiou.errors import InputError
from mmsiou.inference import Predictor
from mmsiou.utils.builtin_configs import find_config
from mmsiou.utils.config import load_config

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

CONFIG = "blobs.py"
CONFIG_TEXT = f"""
_base_ = {find_config("demo")!r}
data_root, data_classes, work_dir, log_level = "data", ("ship", "car"), "work", "ERROR"
model = dict(_delete_=True, type="BlobDetector", test_cfg=dict(score_thr=-1e3),
             data_preprocessor=dict(type="mmdet.DetDataPreprocessor"))
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(CONFIG).write_text(CONFIG_TEXT)


def write_splits(root, width=256, height=256, gain=1, dtype="uint8", bands=None):
    """Write `train` and `test` with one scene each, whose red, green and blue are in `bands`."""
    boxes = [[x * width, y * height, 0.2 * width, 16, x] for x, y in ((0.3, 0.3), (0.7, 0.6))]
    mask = rasterize(map(make_polygon, boxes), (height, width)).astype(bool)
    rgb = np.where(mask, np.reshape([250, 40, 30], (3, 1, 1)), np.reshape([20, 50, 60], (3, 1, 1)))
    values = np.full((5 if bands else 3, height, width), 90.0)
    values[np.subtract(bands or (1, 2, 3), 1)] = rgb
    qboxes = [np.ravel(make_polygon(box).exterior.coords[:4]) for box in boxes]
    for split in ("train", "test"):
        for name in ("images", "labelTxt"):
            Path(root, split, name).mkdir(parents=True)
        profile = dict(width=width, height=height, count=len(values), dtype=dtype)
        with rasterio.open(f"{root}/{split}/images/{split}0.tif", "w", **profile) as raster:
            raster.write((values * gain).astype(dtype))
        lines = [f"{' '.join(map(str, qbox))} ship 0\n" for qbox in qboxes]
        Path(root, split, "labelTxt", f"{split}0.txt").write_text("".join(lines))


def save_checkpoint(name="blobs.pth", **options):
    """Save a checkpoint as training does. The blob detector needs no training step."""
    runner = build_runner(load_config(CONFIG, options))
    runner.load_or_resume()
    for hook in runner.hooks:
        if type(hook).__name__ == "TrainingRecordHook":
            hook.before_train(runner)
    runner.save_checkpoint(".", name, save_optimizer=False, save_param_scheduler=False)
    return name


@pytest.mark.parametrize("seed", range(12))
def test_test_and_predict_give_the_same_detections(run, seed):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(130, 600, 2).tolist()
    if seed % 4 == 0:
        write_splits("data", width, height)
    else:
        dtype, gain = [("uint8", 1), ("uint16", 16), ("float32", 0.004)][seed % 3]
        bands = (rng.permutation(5)[:3] + 1).tolist() if rng.random() < 0.7 else None
        write_splits("raw", width, height, gain, dtype, bands)
        apis.prepare(
            "raw",
            "data",
            size=int(rng.choice([160, 256, 512])),
            overlap=int(rng.integers(30, 90)),
            scales=[0.5, 1] if rng.random() < 0.3 else [1],
            bands=bands,
            value_range=(0, 255 * gain) if rng.random() < 0.5 else None,
            workers=1,
        )
    checkpoint = save_checkpoint()
    assert apis.test(CONFIG, checkpoint, submission="zips")["dota/mAP"] == pytest.approx(1)
    images = "raw/test/images" if Path("raw").exists() else "data/test/images"
    assert run("predict", checkpoint, images, "--out", "tasks")[0] == 0
    with ZipFile("zips/Task1.zip") as archive:
        expected = archive.read("Task1_ship.txt").decode().splitlines()
    assert sorted(Path("tasks/Task1_ship.txt").read_text().splitlines()) == sorted(expected)


def test_the_checkpoint_sets_the_class_order_and_other_classes_are_refused():
    write_splits("data")
    checkpoint = save_checkpoint()
    metrics = apis.test(CONFIG, checkpoint, options=dict(data_classes=["car", "ship"]))
    assert metrics["dota/mAP"] == pytest.approx(1)
    reordered = {"data_classes": None, "test_dataloader.dataset.metainfo.classes": ("car", "ship")}
    for options in (dict(data_classes=["ship", "bus"]), reordered):
        with pytest.raises(InputError, match="data_classes=auto"):
            apis.test(CONFIG, checkpoint, options=options)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(size=512), r"sizes of \[512\] px \(checkpoint: \[256\]\)"),
        (dict(bands=(3, 2, 1)), r"bands=\(3, 2, 1\) \(checkpoint: None\)"),
        (dict(value_range=(0, 100)), "value_range="),
        (dict(normalization="percentile"), "normalization=percentile"),
    ],
)
def test_a_split_with_other_preprocessing_is_refused(settings, message):
    write_splits("raw", 400, 400)
    apis.prepare("raw", "data", size=256, overlap=64, workers=1)
    apis.prepare("raw", "other", **dict(size=256, overlap=64, workers=1) | settings)
    with pytest.raises(InputError, match=f"{message}.*--size 256 --overlap 64"):
        apis.test(CONFIG, save_checkpoint(), options=dict(data_root="other"))


def test_large_images_are_tiled_by_predict_and_refused_by_test():
    write_splits("data", 160, 160)
    write_splits("large", 400, 400)
    checkpoint = save_checkpoint()
    assert "9 of 9 windows" in Predictor(None, checkpoint)("large/test/images/test0.tif").summary
    with pytest.raises(InputError, match="mmsiou prepare SOURCE OUT --size 160"):
        apis.test(CONFIG, checkpoint, options=dict(data_root="large"))


@pytest.mark.parametrize(("is_resized", "expected_size"), [(True, 128), (False, 256)])
def test_training_crops_count_as_tiles(is_resized, expected_size):
    write_splits("data", 600, 600)
    pipeline = [dict(type="mmdet.RandomCrop", crop_size=(128, 128))]
    pipeline += [dict(type="mmdet.Resize", scale=(256, 256))] * is_resized
    checkpoint = save_checkpoint(**{"train_dataloader.dataset.pipeline": pipeline})
    preprocessing = Predictor(None, checkpoint).model.preprocessing
    assert (preprocessing.tiling.size, preprocessing.max_image_size) == (expected_size, 0)


def test_mmdetections_inference_functions_need_no_data(real_data):
    from mmdet.apis import DetInferencer, inference_detector, init_detector

    checkpoint = str(real_data / "released-0.3.0/demo.pth")
    image_path = str(min(real_data.glob("released-0.3.0/prepared/test/images/*")))
    model = init_detector(find_config("demo"), checkpoint, device="cpu")
    detection_count = len(inference_detector(model, image_path).pred_instances)
    assert detection_count > 0
    inferencer = DetInferencer(find_config("demo"), checkpoint, device="cpu", scope="mmrotate")
    (sample,) = inferencer(image_path, return_datasamples=True)["predictions"]
    assert len(sample.pred_instances) == detection_count


def test_untiled_16_bit_images_are_refused_in_training_and_testing():
    write_splits("data")
    write_splits("uint16", gain=200, dtype="uint16")
    options = dict(data_root="uint16")
    with pytest.raises(InputError, match="more than 8 bits"):
        apis.test(CONFIG, save_checkpoint(), options=options)
    with pytest.raises(InputError, match="more than 8 bits"):
        apis.train(CONFIG, work_dir="other", options=options)


def test_a_recorded_16_bit_range_is_not_applied_to_an_8_bit_image():
    write_splits("raw", gain=16, dtype="uint16")
    apis.prepare("raw", "data", size=256, overlap=64, value_range=(0, 4080), workers=1)
    with pytest.raises(InputError, match="--range 0 255"):
        Predictor(None, save_checkpoint())(np.zeros((64, 64, 3), np.uint8))


@pytest.mark.parametrize("command", ["test", "tune-nms"])
def test_training_scenes_are_refused_also_after_fine_tuning(run, command):
    write_splits("data")
    options = {"train_dataloader.dataset.split": "test"}
    checkpoint = save_checkpoint("tuned.pth", load_from=save_checkpoint(**options))
    status, output = run(command, CONFIG, checkpoint)
    assert status == 1
    assert "was trained on the test scenes test0" in output
    if command == "test":  # tune-nms needs a detector with a head
        assert run(command, CONFIG, checkpoint, "--allow-training-scenes")[0] == 0


def test_a_checkpoint_without_a_record_is_refused_on_its_training_split():
    write_splits("data")
    checkpoint = torch.load(save_checkpoint())
    del checkpoint["meta"]["mmsiou"]
    torch.save(checkpoint, "old.pth")
    options = {"test_dataloader.dataset.split": "train"}
    with pytest.raises(InputError, match="was trained on the test split"):
        apis.test(CONFIG, "old.pth", options=options)
    assert apis.test(CONFIG, "old.pth", options=options, allow_training_scenes=True)


def test_out_is_replaced_only_with_overwrite():
    write_splits("data")
    checkpoint, output_path = save_checkpoint(), Path("detections.pkl")
    output_path.write_text("previous")
    with pytest.raises(InputError, match="--overwrite"):
        apis.test(CONFIG, checkpoint, out=output_path)
    assert output_path.read_text() == "previous"
    apis.test(CONFIG, checkpoint, out=output_path, overwrite=True)
    assert len(pickle.loads(output_path.read_bytes())) == 1


def test_an_unexpected_error_in_one_image_keeps_the_other_results(monkeypatch):
    write_splits("data")
    predict_image = Predictor.__call__

    def fail_on_training_scene(predictor, path, **settings):
        if path.stem == "train0":
            raise RuntimeError("decoder error")
        return predict_image(predictor, path, **settings)

    monkeypatch.setattr(Predictor, "__call__", fail_on_training_scene)
    result = apis.predict(None, save_checkpoint(), Path("data").glob("*/images"), "ships.csv")
    assert "train0.tif failed with RuntimeError: decoder error" in str(result.failures)
    assert Path("ships.csv").read_text().count("test0.tif") == 2


def test_a_released_checkpoint_needs_no_config_and_refuses_a_contradicting_one(real_data):
    checkpoint = real_data / "released-0.3.0/demo.pth"
    image_path = real_data / "released-0.3.0/scenes/test/images/port0.png"
    free_options = {
        "model.test_cfg.nms.iou_threshold": 0.2,
        "model.precision": "float32",
        "model.cuda_graphs": False,
        "model.backbone.init_cfg": dict(_delete_=True, type="Pretrained", checkpoint="none.pth"),
        "model.bbox_head.bbox_coder.target_means": [0, 0, 0, 0, 0],  # the default
    }
    predictor = Predictor(None, checkpoint, options=free_options)
    assert predictor.tiling.normalization == "percentile"
    expected = Predictor("demo", checkpoint, options=free_options)(image_path)
    np.testing.assert_array_equal(predictor(image_path).corners, expected.corners)
    options = {
        "model.bbox_head.anchor_generator.octave_base_scale": 2,
        "test_dataloader.dataset.pipeline.1.scale": (512, 512),
    }
    message = r"octave_base_scale=2 \(checkpoint: 4\), test_pipeline.Resize.scale=\(512, 512\)"
    with pytest.raises(InputError, match=message):
        Predictor("demo", checkpoint, options=options)
    with pytest.raises(InputError, match=message):
        options["data_root"] = real_data / "released-0.3.0/prepared"
        apis.test("demo", checkpoint, options=options)
    options["follow_checkpoint"] = False
    del options["data_root"]
    assert Predictor("demo", checkpoint, options=options).tiling.size == 512


@pytest.mark.parametrize(
    ("model_text", "message"),
    [
        ("__import__('os').mkdir('executed')", "no readable config"),
        ("dict(type='os.makedirs', name='executed')", "may run any code"),
    ],
)
def test_the_config_text_is_not_executed(model_text, message):
    torch.save(dict(state_dict={}, meta=dict(cfg=f"model = {model_text}")), "unsafe.pth")
    with pytest.raises(InputError, match=message):
        Predictor(None, "unsafe.pth")
    assert not Path("executed").exists()


def test_an_mmrotate_config_is_read_and_matches_itself_with_our_subclasses():
    from mmengine import hub

    cfg = hub.get_config(
        "mmrotate::rotated_retinanet/rotated-retinanet-rbox-le90_r50_fpn_1x_dota.py"
    )
    checkpoint = dict(meta=dict(cfg=cfg.pretty_text))
    assert read_saved_config(checkpoint).model == cfg.model
    cfg.model.type, cfg.model.bbox_head.type = "mmsiou.RetinaNet", "mmsiou.EmbeddingRetinaHead"
    del cfg.model.backbone.style
    check_config_matches(cfg, checkpoint, "upstream.pth")
    del cfg.model.bbox_head.bbox_coder.edge_swap
    with pytest.raises(InputError, match=r"edge_swap=False \(checkpoint: True\)"):
        check_config_matches(cfg, checkpoint, "upstream.pth")
