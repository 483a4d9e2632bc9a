import pytest
import torch

from mmsiou.evaluation.metrics.rotated_ap import RotatedAP


def build_instances(*records):
    """Build 20 × 10 boxes from (x, label, score) tuples."""
    xs, labels, scores = torch.tensor(records).float().reshape(-1, 3).T
    boxes = torch.tensor([0.0, 0, 20, 10, 0]) + xs[:, None] * torch.eye(5)[0]
    return dict(bboxes=boxes, labels=labels.long(), scores=scores)


def compute_metrics(*images):
    """Evaluate images given as (detections, ground truth, ignored ground truth)."""
    metric = RotatedAP()
    metric.dataset_meta = dict(classes=("ship", "plane", "absent"))
    keys = "pred_instances", "gt_instances", "ignored_instances"
    metric.process(None, [dict(zip(keys, image, strict=True)) for image in images])
    return {name.removeprefix("rotated/"): ap for name, ap in metric.evaluate(len(images)).items()}


EMPTY = build_instances()


def test_a_worked_example():
    # By descending score: a true positive, its duplicate, a match of a difficult box, a true
    # positive at IoU 2/3, and a false positive in an image without objects.
    detections = build_instances((104, 0, 0.6), (0, 0, 0.9), (1, 0, 0.8), (200, 0, 0.7))
    image = detections, build_instances((0, 0, 1), (100, 0, 1)), build_instances((200, 0, 1))
    background_image = build_instances((0, 0, 0.5)), EMPTY, EMPTY
    assert compute_metrics(image, background_image) == pytest.approx(
        dict(AP50_voc07=(6 + 5 * 2 / 3) / 11, AP50_voc12=5 / 6, AP75_voc07=6 / 11, AP75_voc12=0.5)
    )


def test_classes_are_matched_separately_and_those_without_ground_truth_are_excluded():
    detections = build_instances((0, 0, 0.9), (100, 2, 0.9))
    image = detections, build_instances((0, 0, 1), (100, 1, 1)), EMPTY
    assert set(compute_metrics(image).values()) == {0.5}


def test_no_detections_give_zero_ap():
    assert set(compute_metrics((EMPTY, build_instances((0, 0, 1)), EMPTY)).values()) == {0}


def test_no_ground_truth_gives_no_metrics():
    assert compute_metrics((build_instances((0, 0, 0.5)), EMPTY, EMPTY)) == {}
