"""NMS tuning end to end, on the generated crowds of `mmsiou demo --crowds`."""

import numpy as np
import oracles
from PIL import Image

from mmsiou.apis import demo
from mmsiou.datasets.synthetic.crowds import CROWDS


def test_tune_nms_on_the_demo_checkpoint_repeats_the_demo_results(run, tmp_path, monkeypatch):
    """The shortened training learns to locate the aircraft, but not yet to separate them."""
    short_demo = demo.CROWD_DEMO._replace(scene_counts=dict(train=200, test=12))
    monkeypatch.setattr(demo, "CROWD_DEMO", short_demo)
    status, demo_output = run("demo", "--crowds", "--work-dir", tmp_path)
    assert status == 0
    assert "Adaptive-NMS" in demo_output
    assert Image.open(tmp_path / "detections.png").width > 4 * 224
    table_lines = [line for line in demo_output.splitlines() if line.startswith(" FeatureNMS")]
    assert len(table_lines) == 3
    assert float(table_lines[0].split()[-1]) > 10

    options = "--work-dir", tmp_path, "--cfg-options", f"data_root={tmp_path / 'scenes'}"
    status, tuning_output = run("tune-nms", "demo_crowds", tmp_path / "epoch_4.pth", *options)
    assert status == 0
    assert set(table_lines) <= set(tuning_output.splitlines())
    assert "model = dict(test_cfg=" in tuning_output
    chart_names = {path.name for path in tmp_path.glob("tune-nms/*")}
    assert chart_names == {"precision-recall.png", "distances.png"}


def test_generated_crowds_have_the_documented_overlaps():
    rng, max_ious = np.random.default_rng(0), []
    for _ in range(60):
        polygons = [oracles.make_polygon(box) for box in CROWDS.generate(rng)[1]]
        for polygon in polygons:
            ious = [
                oracles.compute_iou(polygon, other) for other in polygons if other is not polygon
            ]
            max_ious.append(max(ious, default=0))
    nonzero_ious = [iou for iou in max_ious if iou]
    assert len(nonzero_ious) > 0.93 * len(max_ious)
    assert 0.85 < min(nonzero_ious) < max(nonzero_ious) < 0.93
