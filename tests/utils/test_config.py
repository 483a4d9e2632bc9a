import pytest
from mmengine import Config

from mmsiou.utils.config import get_data_root, get_resize_scale, iter_dataset_configs, walk_config


def test_walk_yields_every_dict_with_its_dotted_key_parents_first():
    model = dict(depth=18, stages=[dict(loss=dict(weight=1)), None, (dict(),)])
    assert [key for key, _ in walk_config(model, "model")] == [
        "model",
        "model.stages.0",
        "model.stages.0.loss",
        "model.stages.2.0",
    ]


def test_data_root_of_a_dataset_takes_precedence_over_the_top_level_one():
    cfg = Config(dict(data_root="top_level"))
    assert get_data_root(cfg, dict(data_root="explicit")) == "explicit"
    assert get_data_root(cfg, {}) == "top_level"
    assert get_data_root(Config(), {}) is None


def test_nested_dataset_wrappers_are_unwrapped():
    wrapper = dict(datasets=[dict(split="train"), dict(times=2, dataset=dict(split="val"))])
    cfg = Config(dict(train_dataloader=dict(dataset=wrapper)))
    assert list(iter_dataset_configs(cfg, "train")) == [dict(split="train"), dict(split="val")]
    assert list(iter_dataset_configs(cfg, "val")) == []


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (dict(type="mmdet.Resize", scale=[800, 512]), (800, 512)),
        (dict(type="Resize", scale=256), (256, 256)),
        (dict(type="RandomResize", scale=[(64, 64), (96, 96)]), ((64, 64), (96, 96))),
        (dict(type="RandomChoiceResize", scales=[(64, 64)]), None),
        (dict(type="RandomAffine", scale=2), None),
    ],
)
def test_resize_scale(transform, expected):
    assert get_resize_scale(dict(pipeline=[dict(type="LoadImageFromFile"), transform])) == expected
