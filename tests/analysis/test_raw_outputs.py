from mmsiou.analysis.raw_outputs import collect_raw_outputs, iter_predictions
from mmsiou.engine.builder import build_runner
from mmsiou.utils.config import load_config


def test_nms_and_the_detection_limit_are_disabled_and_then_restored(harbor_data_root, tmp_path):
    options = {
        "data_root": str(harbor_data_root),
        "test_dataloader.dataset.split": "train",
        "test_dataloader.dataset.indices": 2,
        "model.test_cfg.score_thr": 0,
        "model.test_cfg.max_per_img": 5,
    }
    runner = build_runner(load_config("demo", options, str(tmp_path)))
    outputs = collect_raw_outputs(runner)
    # The demo has two pyramid levels, and nms_pre=300 applies to each.
    assert [len(image.detections.scores) for image in outputs.images] == [600, 600]
    assert outputs.test_cfg["max_per_img"] == 5
    assert [len(image.detections.scores) for image in iter_predictions(runner)] == [5, 5]
