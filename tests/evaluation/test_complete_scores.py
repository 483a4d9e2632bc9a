"""Scores cover every scene, follow the right protocol, and replace no earlier result."""

import numpy as np
import pytest
from samples import make_square, write_rows

from mmsiou import apis
from mmsiou.datasets.registered import DOTADataset
from mmsiou.errors import InputError
from mmsiou.evaluation.functional.voc import PrecisionRecallCurve
from mmsiou.evaluation.metrics.dota_metric import DOTAMetric
from mmsiou.io.layouts import list_label_files
from mmsiou.structures.protocols import RELEASES

SHIP_XML = (
    "<annotation><object><name>ship</name><bndbox><xmin>0</xmin><ymin>0</ymin><xmax>9</xmax>"
    "<ymax>9</ymax></bndbox></object></annotation>"
)


@pytest.fixture
def directories(tmp_path):
    """The detections and the labels of scenes a and b, with one ship each."""
    detections = write_rows(
        tmp_path / "detections", Task1_ship=[[n, 1, *make_square(0)] for n in "ab"]
    )
    labels = [[*make_square(0), "ship"]]
    return detections, write_rows(tmp_path / "labels", a=labels, b=labels)


@pytest.mark.parametrize("name", ["c.xml", "classes.xml"])
def test_label_files_in_a_second_format_are_scored(directories, name):
    (directories[1] / name).write_text(SHIP_XML)
    assert apis.evaluate(*directories, ap="voc12").mean_ap == pytest.approx(2 / 3)


def test_metadata_is_excluded_and_duplicate_labels_are_rejected(directories):
    labels = write_rows(directories[1], classes=[["ship"]])
    (labels / "a.xml").write_text("<metadata/>")
    assert list(list_label_files(labels)) == ["a", "b"]
    (labels / "a.xml").write_text(SHIP_XML)
    with pytest.raises(InputError, match="same stem"):
        list_label_files(labels)


@pytest.mark.parametrize("option", ["json_path", "plot_directory"])
def test_outputs_are_replaced_only_with_overwrite(directories, tmp_path, option):
    output = {option: tmp_path / "output"}
    apis.evaluate(*directories, **output)
    with pytest.raises(InputError, match="add --overwrite"):
        apis.evaluate(*directories, **output)
    apis.evaluate(*directories, **output, overwrite=True)


def test_placeholder_lines_are_not_detections(directories, tmp_path):
    apis.merge(directories[0], tmp_path / "a.zip", dota="1.5")
    assert apis.evaluate(tmp_path / "a.zip", directories[1], dota="1.0").mean_ap == 1


@pytest.mark.parametrize(
    ("classes", "version", "expected"),
    [
        (["airport"], None, "custom classes (difficult objects ignored)"),
        (["airport"], "2.0", "DOTA-v2.0 (difficult objects count)"),
        (["airfield"], "2.0", "custom classes, DOTA-v2.0 rules (difficult objects count)"),
        (RELEASES["1.0"].classes[:8], None, "DOTA-v1.0 (difficult objects ignored)"),
    ],
)
def test_the_metric_follows_the_dataset(classes, version, expected):
    dataset = DOTADataset("val", version=version, metainfo=dict(classes=classes), lazy_init=True)
    metric = DOTAMetric()
    metric.dataset_meta = dataset.metainfo
    assert str(metric.protocol) == expected


def test_an_unknown_ap_rule_is_rejected():
    with pytest.raises(InputError, match="rule='coco'"):
        PrecisionRecallCurve(1, np.ones(1), np.ones(1)).compute_ap("coco")
