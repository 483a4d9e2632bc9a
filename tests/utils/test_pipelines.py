import pytest

from mmsiou import find_config, get_transform
from mmsiou.errors import InputError
from mmsiou.utils.config import load_config

PIPELINE = [
    dict(type="mmdet.RandomChoiceResize"),
    dict(type="mmdet.Resize"),
    dict(type="RandomFlip"),
    dict(type="mmdet.RandomFlip"),
    dict(type="RandomRotate"),
]


@pytest.mark.parametrize(("name", "index"), [("Resize", 1), ("RandomRotate", 4)])
def test_transform_is_selected_by_its_exact_name_in_any_scope(name, index):
    assert get_transform(PIPELINE, name) is PIPELINE[index]


@pytest.mark.parametrize(("name", "match_count"), [("Pad", 0), ("RandomFlip", 2)])
def test_missing_or_ambiguous_name_is_rejected(name, match_count):
    with pytest.raises(InputError, match=f"name='{name}' matches {match_count} .*RandomRotate"):
        get_transform(PIPELINE, name)


def test_user_config_edits_an_inherited_pipeline(tmp_path):
    (path := tmp_path / "user_config.py").write_text(
        f"_base_ = {find_config('demo')!r}\n"
        "from mmsiou import get_transform\n"
        "train_pipeline = _base_.train_pipeline\n"
        "get_transform(train_pipeline, 'Resize').update(scale=(96, 64))\n"
        "train_dataloader = dict(dataset=dict(pipeline=train_pipeline))\n"
    )
    cfg = load_config(str(path))
    pipeline = cfg.train_dataloader.dataset.pipeline
    assert [transform.scale for transform in pipeline if "scale" in transform] == [(96, 64)]
    assert "get_transform" not in cfg
