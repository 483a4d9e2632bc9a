import pytest

from mmsiou.datasets.synthetic.harbors import write_scenes
from mmsiou.engine.builder import build_runner
from mmsiou.errors import InputError
from mmsiou.utils.config import load_config


def test_non_finite_loss_stops_the_run_before_its_checkpoint(tmp_path):
    write_scenes(tmp_path / "train", 2, seed=0)
    write_scenes(tmp_path / "test", 1, seed=0)
    runner = build_runner(load_config("demo", {"data_root": str(tmp_path)}, str(tmp_path)))
    runner.model.bbox_head.retina_cls.register_forward_hook(
        lambda _module, _inputs, scores: scores * float("nan") if runner.epoch else scores
    )
    with pytest.raises(InputError, match=r"loss became nan at step 2, on \S+\.png, \S+\.png\. "):
        runner.train()
    assert [path.name for path in tmp_path.glob("*.pth")] == ["epoch_1.pth"]
