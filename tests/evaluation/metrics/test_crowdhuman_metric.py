import json
from types import SimpleNamespace

import numpy as np
import pytest
import samples
import torch
from mmdet.evaluation.metrics.crowdhuman_metric import CrowdHumanMetric as UpstreamMetric
from mmdet.evaluation.metrics.crowdhuman_metric import Image as UpstreamImage

from mmsiou.datasets.synthetic.harbors import write_scenes
from mmsiou.errors import InputError
from mmsiou.evaluation.metrics.crowdhuman_metric import CrowdHumanMetric
from mmsiou.io.annotations.crowdhuman import read_odgt
from mmsiou.io.annotations.reader import read_labels
from mmsiou.ops.polygons import convert_to_hboxes

PERSON = dict(tag="person", fbox=[-5, 10, 20, 50], hbox=[0, 10, 5, 5], extra=dict(box_id=0))
ODGT_LINE = json.dumps(dict(ID="273271,c9db", gtboxes=[PERSON]))


def build_instances(boxes, **fields):
    boxes = torch.tensor(np.reshape(boxes, (-1, 4))).double()
    return dict(bboxes=boxes, labels=torch.zeros(len(boxes), dtype=torch.long), **fields)


def compute_ap_and_miss_rate(images):
    """Evaluate images given as (detected boxes, scores, ground-truth boxes, ignore regions)."""
    metric = CrowdHumanMetric()
    metric.dataset_meta = dict(classes=("person",))
    for boxes, scores, gt_boxes, ignore_regions in images:
        sample = dict(
            pred_instances=build_instances(boxes, scores=torch.tensor(scores)),
            gt_instances=build_instances(gt_boxes),
            ignored_instances=build_instances(ignore_regions),
            ori_shape=(120, 120),
        )
        metric.process(None, [sample])
    return list(metric.evaluate(len(images)).values())


def test_perfect_detections_and_no_detections_give_the_extreme_values():
    gt_boxes = [[10 + offset, 10, 40 + offset, 90] for offset in range(4)]
    assert compute_ap_and_miss_rate([(gt_boxes, [1.0] * 4, gt_boxes, [])]) == [1, 0]
    assert compute_ap_and_miss_rate([([], [], gt_boxes, [])]) == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_matches_mmdetection_except_for_its_omitted_first_recall_step(seed):
    rng, images, upstream_matches = np.random.default_rng(seed), [], []
    for index in range(30):
        gt_boxes = np.float64(samples.generate_hboxes(100 * seed + index, 8, 110, (20, 60)))
        boxes = (np.tile(gt_boxes, (2, 1)) + rng.normal(0, 3, (16, 4))).round(2)
        scores = rng.random(16) + (np.arange(16) < 8) * 0.7
        images.append((boxes, scores, gt_boxes[:7], gt_boxes[7:]))
        upstream_image = UpstreamImage(0)
        upstream_image.width = upstream_image.height = 120
        upstream_image.dt_boxes = np.column_stack([boxes, scores])
        upstream_image.gt_boxes = np.column_stack([gt_boxes, [1] * 7 + [-1]])
        upstream_image.clip_all_boader()
        upstream_matches += upstream_image.compare_caltech(0.5)
    upstream_matches.sort(key=lambda match: -match[0][-1])
    expected_ap = UpstreamMetric.eval_ap(upstream_matches, 210, 30) + upstream_matches[0][1] / 210
    settings = SimpleNamespace(mr_ref="CALTECH_-2")
    expected_miss_rate = UpstreamMetric.eval_mr(settings, upstream_matches, 210, 30)
    assert 0.3 < expected_ap < 0.99  # the sample has both true and false positives
    expected = [expected_ap, expected_miss_rate]
    assert compute_ap_and_miss_rate(images) == pytest.approx(expected, abs=1e-6)


def test_odgt_with_a_byte_order_mark_crlf_and_blank_lines_is_read(tmp_path):
    boxes = [PERSON, dict(PERSON, tag="mask"), dict(PERSON, extra=dict(ignore=1))]
    text = f"\ufeff{ODGT_LINE}\r\n\r\n{json.dumps(dict(ID='b', gtboxes=boxes))}"
    (path := tmp_path / "a.odgt").write_bytes(text.encode())
    box = [-5, 10, 15, 60]
    assert read_odgt(path) == {
        "273271,c9db": [(box, False)],
        "b": [(box, False), (box, True), (box, True)],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (ODGT_LINE[:30], "not valid JSON"),
        (ODGT_LINE, "listed twice"),
        ("[1]", "expected 'ID' with text"),
        ('{"ID": "b"}', "expected 'gtboxes' with a list"),
        ('{"ID": "b", "gtboxes": [{"tag": "person"}]}', "expected 'fbox'"),
        ('{"ID": "b", "gtboxes": [{"tag": "person", "fbox": [1, 2, 3]}]}', "fbox is"),
        ('{"ID": "b", "gtboxes": [{"tag": "person", "fbox": [1, 2, 3, -4]}]}', "fbox is"),
        ('{"ID": "b", "gtboxes": [{"tag": "person", "fbox": [1, 2, 3, NaN]}]}', "not a finite"),
    ],
)
def test_an_invalid_odgt_line_is_reported_with_its_number(tmp_path, line, message):
    (path := tmp_path / "a.odgt").write_text(f"{ODGT_LINE}\n{line}\n")
    with pytest.raises(InputError, match=f"a.odgt, line 2: .*{message}"):
        read_odgt(path)


def test_the_config_trains_evaluates_and_tunes_on_synthetic_data(run, tmp_path):
    write_scenes(tmp_path, 4, seed=0)
    (tmp_path / "images").rename(tmp_path / "Images")
    lines = []
    for path in sorted(tmp_path.glob("annfiles/*")):
        hboxes = convert_to_hboxes(np.array([label.qbox for label in read_labels(path)])).tolist()
        people = [dict(tag="person", fbox=[x1, y1, x2 - x1, y2 - y1]) for x1, y1, x2, y2 in hboxes]
        people[0]["tag"] = "mask"
        lines.append(json.dumps(dict(ID=path.stem, gtboxes=people)))
    assert len(lines) == 4
    for split, split_lines in dict(train=lines[:2], val=lines[2:]).items():
        (tmp_path / f"annotation_{split}.odgt").write_text("\n".join(split_lines))
    overrides = [
        f"data_root={tmp_path}",
        "train_cfg.max_epochs=1",
        "model.backbone.init_cfg=None",
        "model.test_cfg.score_thr=0",
        "model.test_cfg.nms_pre=50",
    ]
    for split, resize_index in dict(train=2, val=1, test=1).items():
        overrides.append(f"{split}_dataloader.dataset.pipeline.{resize_index}.scale=(128,128)")
    config = "retinanet_r50_featurenms_crowdhuman"
    options = "--work-dir", tmp_path, "--cfg-options", *overrides
    status, output = run("train", config, *options)
    assert status == 0
    assert "loss_embedding" in output
    assert "crowdhuman/MR50" in output
    status, output = run("tune-nms", config, tmp_path / "epoch_1.pth", *options)
    assert status == 0
    assert "FeatureNMS, embeddings alone" in output
    (tmp_path / "epoch_1.pth").unlink()  # it is large, and pytest keeps temporary directories
