from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.structures import InstanceData

from mmsiou.analysis import nms_tuning
from mmsiou.analysis.raw_outputs import RawImage, RawOutputs
from mmsiou.errors import InputError
from mmsiou.evaluation.metrics.rotated_ap import RotatedAP
from mmsiou.models import NMS, FeatureNMS
from mmsiou.ops import polygons
from mmsiou.structures.instances import ImageDetections, ImageGroundTruth


def build_hboxes(x_offsets):
    return np.array([[x, 0, x + 10, 10] for x in x_offsets], float)


def build_raw_image(name, gt_offsets, detection_offsets, identities):
    """Build an image of 10 px squares at the given x offsets.

    The detections' scores descend, and each identity selects a one-hot embedding.
    """
    hboxes, detection_count = build_hboxes(detection_offsets), len(detection_offsets)
    class_ids, scores = np.zeros(detection_count, int), np.linspace(0.9, 0.5, detection_count)
    predictions = InstanceData(
        bboxes=torch.tensor(hboxes),
        scores=torch.tensor(scores),
        labels=torch.tensor(class_ids),
        embeddings=torch.eye(4)[identities],
    )
    detections = ImageDetections(Path(name), class_ids, polygons.convert_to_qboxes(hboxes), scores)
    ground_truth = ImageGroundTruth(
        Path(name),
        np.zeros(len(gt_offsets), int),
        polygons.convert_to_qboxes(build_hboxes(gt_offsets)),
        np.zeros(len(gt_offsets), bool),
    )
    return RawImage(predictions, detections, ground_truth)


def build_raw_outputs(*images):
    metric = RotatedAP()
    metric.dataset_meta = dict(classes=("ship",))
    return RawOutputs(list(images), metric, dict(nms=dict(type="mmsiou.NMS")), False)


@pytest.fixture
def crowded_outputs():
    """Two scenes, each with a duplicate at IoU 8/12 and two distinct objects at IoU 9/11."""
    scene = [0, 50, 51], [0, 2, 50, 51], [0, 0, 1, 2]
    return build_raw_outputs(build_raw_image("a", *scene), build_raw_image("b", *scene))


def test_only_feature_nms_keeps_a_close_pair_and_suppresses_a_loose_duplicate(crowded_outputs):
    tuning = nms_tuning.tune_nms_methods(crowded_outputs)
    aps = {result.title: result.aps["voc12"] for result in tuning.results}
    assert aps["FeatureNMS"] == 1
    assert aps["FeatureNMS, embeddings alone"] == 1
    assert aps["Classical NMS"] == pytest.approx(5 / 6)
    assert aps["As configured"] == 2 / 3
    assert aps["Soft-NMS"] < 1
    assert isinstance(tuning.best_nms, FeatureNMS)


def test_a_density_is_the_highest_iou_of_the_matched_object_with_another(crowded_outputs):
    nms_tuning.tune_nms_methods(crowded_outputs)
    densities = crowded_outputs.images[0].predictions.densities
    assert densities.tolist() == pytest.approx([0, 0, 9 / 11, 9 / 11])


def test_embedding_distances_are_grouped_by_object_identity(crowded_outputs):
    same_object, different_objects = nms_tuning.compute_embedding_distances(crowded_outputs)
    assert same_object.tolist() == [0, 0]
    assert different_objects.tolist() == pytest.approx([2**0.5] * 2)


def test_held_out_scenes_do_not_affect_tuning_and_tiles_stay_with_their_scene():
    duplicate, close_pair = ([0, 50], [0, 1, 50], [0, 0, 1]), ([0, 1], [0, 1], [0, 1])
    tiles = [build_raw_image(f"a__1__{x}___0", *duplicate) for x in (0, 500)]
    tuning = nms_tuning.tune_nms_methods(
        build_raw_outputs(*tiles, build_raw_image("b", *close_pair))
    )
    assert tuning.image_counts == (2, 1)
    assert tuning.results[0].tuning_ap == 1
    assert tuning.results[0].aps["voc12"] == 0.5
    with pytest.raises(InputError, match=r"has 1 scene.*larger split"):
        nms_tuning.tune_nms_methods(build_raw_outputs(*tiles))


@pytest.mark.parametrize("is_two_stage", [False, True])
def test_the_config_line_is_valid_python(is_two_stage):
    exec(nms_tuning.format_nms_config(NMS(0.35), is_two_stage), namespace := {})
    expected = dict(nms=dict(_delete_=True, type="mmsiou.NMS", iou_threshold=0.35))
    assert namespace["model"]["test_cfg"] == (dict(rcnn=expected) if is_two_stage else expected)


def test_successive_halving_finds_the_same_settings_as_an_exhaustive_search(monkeypatch):
    scene = [0, 50, 53], [0, 1, 50, 53], [0, 0, 1, 2]
    outputs = build_raw_outputs(*(build_raw_image(str(index), *scene) for index in range(32)))
    candidate_counts = []

    def record_round(candidates):
        candidate_counts.append(len(candidates))
        return candidates

    expected = nms_tuning.tune_nms_methods(outputs)
    monkeypatch.setattr(nms_tuning, "MIN_SUBSET_DETECTIONS", 8)
    actual = nms_tuning.tune_nms_methods(outputs, record_round)
    assert [result[:4] for result in actual.results] == [result[:4] for result in expected.results]
    assert len(candidate_counts) == 4
    assert candidate_counts[-1] < candidate_counts[0] / 6
