import pytest

from mmsiou.apis import training
from mmsiou.engine.builder import build_runner
from mmsiou.errors import InputError
from mmsiou.utils.config import load_config

UPSTREAM_HEAD = {
    "model.bbox_head.type": "mmdet.RetinaHead",
    "model.test_cfg.nms": dict(_delete_=True, type="nms_rotated", iou_threshold=0.1),
}


@pytest.fixture
def enable_amp(user_config, monkeypatch):
    """Applies `--amp` to a new runner, for a simulated device."""

    def enable(options, device, has_bfloat16):
        monkeypatch.setattr(training, "get_device", lambda: device)
        monkeypatch.setattr(training, "has_bfloat16", lambda _: has_bfloat16)
        training._enable_amp(runner := build_runner(load_config(user_config, options)))
        return runner

    return enable


def test_amp_selects_bfloat16_on_a_cpu_that_has_it(enable_amp):
    runner = enable_amp({}, "cpu", has_bfloat16=True)
    assert runner.model.precision == runner.cfg.model.precision == "bfloat16"
    assert enable_amp({}, "cpu", has_bfloat16=False).model.precision == "auto"


@pytest.mark.usefixtures("compiled_ops")
def test_amp_with_an_upstream_head_selects_float16_or_is_rejected_on_a_cpu(enable_amp):
    runner = enable_amp(UPSTREAM_HEAD, "cuda", has_bfloat16=True)
    assert runner.optim_wrapper["type"] == runner.cfg.optim_wrapper.type == "AmpOptimWrapper"
    with pytest.raises(InputError, match="Leave out --amp"):
        enable_amp(UPSTREAM_HEAD, "cpu", has_bfloat16=True)
