"""Results must not depend on `cv2.minAreaRect`'s angle convention, which changed in OpenCV 5."""

import cv2
import pytest
import samples
import torch
from benchmarks.training import build
from mmengine import DefaultScope
from mmengine.dataset import Compose, pseudo_collate
from mmengine.runner import set_random_seed
from PIL import Image

from mmsiou.datasets.synthetic.harbors import write_scenes
from mmsiou.utils.config import load_config
from mmsiou.utils.stack import import_stack

MIN_AREA_RECT = cv2.minAreaRect


def set_convention(monkeypatch, quarter_turns):
    """Make `cv2.minAreaRect` describe the same rectangle with an angle offset by 90° steps."""

    def find_min_area_rect(points):
        center, size, angle = MIN_AREA_RECT(points)
        return center, size[:: -1 if quarter_turns % 2 else 1], angle + 90 * quarter_turns

    monkeypatch.setattr(cv2, "minAreaRect", find_min_area_rect)


@pytest.mark.parametrize(
    "name",
    [
        "retinanet-h_tiny_siou-sc_hrsc",
        "retinanet-h_tiny_best_hrsc",
        "retinanet-h_tiny_siou-sc_atss_hrsc",
        "fr-o_tiny_siou-sc_siou-loss_hrsc",
    ],
)
@torch.no_grad()
def test_losses_are_the_same_in_every_convention(name, tmp_path, monkeypatch):
    import_stack()
    cfg = load_config(name, {"model.backbone.init_cfg": None})
    model = build(cfg, "cpu")
    Image.effect_noise((128, 128), 60).convert("RGB").save(tmp_path / "a.png")
    qboxes = [*samples.generate_qboxes(0, 8).tolist(), [10, 10, 90, 10, 90, 40, 10, 40]]
    instances = [dict(bbox=qbox, bbox_label=0, ignore_flag=0) for qbox in qboxes]
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        pipeline = Compose(cfg.train_dataloader.dataset.pipeline)
    losses = []
    for quarter_turns in (0, 1, -1):
        set_convention(monkeypatch, quarter_turns)
        set_random_seed(0)
        sample = pipeline(dict(img_id=0, img_path=str(tmp_path / "a.png"), instances=instances))
        losses.append(model(**model.data_preprocessor(pseudo_collate([sample]), True), mode="loss"))
    torch.testing.assert_close(losses[1:], [losses[0]] * 2, rtol=1e-4, atol=1e-6)


def test_assignment_report_is_the_same_in_every_convention(run, tmp_path, monkeypatch):
    write_scenes(tmp_path / "train", 6, seed=0)
    reports = []
    for quarter_turns in (0, 1):
        set_convention(monkeypatch, quarter_turns)
        options = "--work-dir", tmp_path, "--cfg-options", f"data_root={tmp_path}"
        assert run("explain", "demo", *options)[0] == 0
        reports.append((tmp_path / "explain.html").read_bytes())
    assert len(set(reports)) == 1
