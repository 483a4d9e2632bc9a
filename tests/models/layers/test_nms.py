"""A setting of a post-processor is applied or refused, unless it was inherited."""

from types import SimpleNamespace

import pytest

from mmsiou.errors import InputError
from mmsiou.models import NMS, FeatureNMS, SoftNMS
from mmsiou.models.layers.nms import build_post_processor, check_embeddings


@pytest.mark.parametrize(
    ("nms_cfg", "expected"),
    [
        (dict(type="mmsiou.FeatureNMS", iou_threshold=0.1, n2=0.5), FeatureNMS(n2=0.5)),
        (dict(type="mmsiou.FeatureNMS", iou_threshold=None), FeatureNMS()),
        (dict(type="mmsiou.SoftNMS", iou_threshold=0.1), SoftNMS()),
        (dict(type="mmsiou.NMS", n1=0.1, n2=0.3, threshold=0.8), NMS()),
    ],
)
def test_a_config_can_override_only_the_type(nms_cfg, expected):
    assert build_post_processor(dict(nms=nms_cfg)) == expected
    check_embeddings(SimpleNamespace(embedding_length=32), dict(nms=nms_cfg))


@pytest.mark.parametrize(
    ("type_name", "name"),
    [
        ("FeatureNMS", "iou_threshold"),
        ("SoftNMS", "iou_threshold"),
        ("NMS", "sigma"),
        ("NMS", "n2"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(type_name, name):
    test_cfg = dict(nms={"type": f"mmsiou.{type_name}", name: 0.3})
    with pytest.raises(InputError, match=f"{name}=0.3 would be ignored"):
        check_embeddings(SimpleNamespace(), test_cfg)
