"""The demo's anchors measure 32 and 64 px, with aspect ratios up to 2."""

import numpy as np
import pytest

from mmsiou.analysis.advice import generate_advice
from mmsiou.analysis.anchor_setup import AnchorSetup
from mmsiou.analysis.assignment_stats import AssignmentStats, MatchStats
from mmsiou.utils.config import load_config


def build_matches(positive_counts=(2, 2), max_scores=(0.6, 0.6)):
    return MatchStats(np.array(positive_counts), np.array(max_scores))


def get_advice(assigner_overrides=None, **stats_overrides):
    """Return the advice for two objects that by default suit the demo's anchors."""
    cfg = load_config("demo")
    cfg.model.train_cfg.assigner.update(assigner_overrides or {})
    stats = AssignmentStats(
        sample_indices=np.zeros(2, int),
        class_ids=np.zeros(2, int),
        sizes=np.array([40, 40]),
        aspect_ratios=np.array([2, 2]),
        angles=np.array([0, 0]),
        config_matches=build_matches(),
        iou_matches=build_matches(),
        matches_by_lam={},
        siou_iou_histogram=np.zeros((2, 2)),
    )
    return generate_advice(AnchorSetup(cfg), stats._replace(**stats_overrides))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (dict(sizes=[23, 90]), "The anchors (32 to 64 px) cover"),
        (dict(sizes=[22, 40]), "smallest anchor (32 px). Their median size is 22 px."),
        (dict(sizes=[40, 91]), "50% of the objects have more than twice the area"),
        (dict(aspect_ratios=[2, 10]), "Add 0.1 and 10 to"),
        (dict(aspect_ratios=[2, 10], angles=[0, 45]), "The anchors (32 to 64 px) cover"),
    ],
)
def test_object_shapes_are_compared_with_the_anchors(values, expected):
    (paragraph,) = get_advice(**{name: np.array(value) for name, value in values.items()})
    assert expected in paragraph


@pytest.mark.parametrize(
    ("min_pos_iou", "cause"), [(0, "no anchor is close enough"), (0.3, "below min_pos_iou=0.3")]
)
def test_unmatched_objects_are_reported_with_a_cause(min_pos_iou, cause):
    _, paragraph = get_advice(dict(min_pos_iou=min_pos_iou), config_matches=build_matches((0, 2)))
    assert paragraph.startswith("50% of the objects have no positive anchor.")
    assert cause in paragraph


@pytest.mark.parametrize(
    ("assigner_overrides", "expected"),
    [
        (dict(lam=0.1), "raise λ to 0.5"),
        (dict(lam=1.0), "λ = 1 is large enough: for any λ ≥ 0.5"),
        (dict(constraint=None), "Try constraint='soft' with λ ≥ 0.5"),
    ],
)
def test_the_smallest_lam_without_zero_score_objects_is_recommended(assigner_overrides, expected):
    matches = {0.1: build_matches(max_scores=(0, 0.6)), 0.5: build_matches(), 1.0: build_matches()}
    _, paragraph = get_advice(assigner_overrides, matches_by_lam=matches)
    assert expected in paragraph


def test_calibration_is_recommended_if_there_are_many_more_positives_than_under_iou():
    _, paragraph = get_advice(config_matches=build_matches((3, 3)))
    assert "1.5 times as many positive anchors" in paragraph
    assert "`mmsiou calibrate`" in paragraph
