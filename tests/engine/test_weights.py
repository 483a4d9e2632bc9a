import pytest
import torch
import torchvision
from mmdet.models import MobileNetV2, ResNet
from safetensors.torch import save_file

from mmsiou import apis
from mmsiou.engine.builder import build_runner
from mmsiou.errors import InputError
from mmsiou.utils.config import load_config


@pytest.fixture(scope="module")
def state_dict():
    return torchvision.models.resnet18().state_dict()


def build_backbone(checkpoint, depth=18, resnet_options=None, **options):
    init_cfg = dict(type="mmsiou.Pretrained", checkpoint=str(checkpoint), **options)
    backbone = ResNet(depth, **(resnet_options or {}), init_cfg=init_cfg)
    backbone.init_weights()
    return backbone


def assert_loaded(backbone, state_dict):
    expected = {key: value for key, value in state_dict.items() if not key.startswith("fc.")}
    torch.testing.assert_close(dict(backbone.state_dict()), expected, atol=0, rtol=0)


def test_safetensors_file_is_loaded(tmp_path, state_dict):
    save_file(state_dict, tmp_path / "a.safetensors")
    assert_loaded(build_backbone(tmp_path / "a.safetensors"), state_dict)


def test_prefix_selects_the_weights_in_a_larger_checkpoint(tmp_path, state_dict):
    prefixed = {f"backbone.{key}": value for key, value in state_dict.items()}
    torch.save(dict(state_dict=prefixed), tmp_path / "a.pth")
    assert_loaded(build_backbone(tmp_path / "a.pth", prefix="backbone"), state_dict)


def test_weights_of_another_architecture_are_rejected(tmp_path, state_dict):
    save_file(state_dict, tmp_path / "a.safetensors")
    with pytest.raises(InputError, match=r"does not fit this ResNet.*layer1\.0\.conv1\.weight"):
        build_backbone(tmp_path / "a.safetensors", depth=50)


def test_hugging_face_id_is_downloaded(tmp_path, state_dict, monkeypatch):
    save_file(state_dict, tmp_path / "model.safetensors")
    hub = {("timm/resnet18.tv_in1k", "model.safetensors"): tmp_path / "model.safetensors"}
    monkeypatch.setattr("mmsiou.engine.weights.hf_hub_download", lambda *key: hub[key])
    assert_loaded(build_backbone("timm/resnet18.tv_in1k"), state_dict)


def test_missing_file_is_not_looked_up_on_hugging_face(monkeypatch):
    monkeypatch.delattr("mmsiou.engine.weights.hf_hub_download")
    with pytest.raises(InputError, match=r"'weights/a\.pth' .*No such file"):
        build_backbone("weights/a.pth")


DCN_OPTIONS = dict(dcn=dict(type="DCNv2"), stage_with_dcn=(False, True), num_stages=2)
DCN_OPTIONS |= dict(strides=(1, 2), dilations=(1, 1), out_indices=(1,))


@pytest.mark.parametrize("name", ["detector", "MobileNetV2", "DCN"])
def test_no_tensor_is_initialized_again_after_loading(user_config, name):
    def build_module(init_cfg):
        if name == "detector":
            return build_runner(load_config(user_config, {"model.init_cfg": init_cfg})).model
        if name == "DCN":
            return ResNet(50, **DCN_OPTIONS, init_cfg=init_cfg)
        return MobileNetV2(init_cfg=init_cfg)

    expected = build_module(None).state_dict()
    for tensor in expected.values():
        tensor.copy_(torch.rand(tensor.shape))
    torch.save(expected, "initial.pth")
    module = build_module(dict(type="mmsiou.Pretrained", checkpoint="initial.pth"))
    module.init_weights()
    torch.testing.assert_close(module.state_dict(), expected, atol=0, rtol=0)


def test_imagenet_weights_load_into_deformable_convolutions(tmp_path):
    save_file(state_dict := torchvision.models.resnet50().state_dict(), tmp_path / "a.safetensors")
    conv = build_backbone(tmp_path / "a.safetensors", 50, DCN_OPTIONS).layer2[0].conv2
    assert torch.equal(conv.weight, state_dict["layer2.0.conv2.weight"])
    assert not conv.conv_offset.weight.any()


UPSTREAM_INIT_CFG = dict(_delete_=True, type="Pretrained", checkpoint="other.pth")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model.backbone.init_cfg": UPSTREAM_INIT_CFG}, "other.pth matches 0 of .* ResNet"),
        ({"model.backbone.init_cfg": dict(UPSTREAM_INIT_CFG, prefix="a")}, "prefix='a'"),
        ({"load_from": "other.pth"}, "other.pth matches 0 of .* RetinaNet"),
    ],
)
def test_initial_weights_that_match_nothing_are_rejected(user_config, options, message):
    torch.save({"encoder.weight": torch.rand(3, 3)}, "other.pth")
    with pytest.raises(InputError, match=message):
        apis.train(user_config, options=options)
