"""The checkpoint, prepared directory and trial record that 0.3.0 wrote."""

import re
import shutil

import pytest

from mmsiou.analysis.trials import Trial
from mmsiou.apis import testing
from mmsiou.errors import InputError
from mmsiou.tiling.grid import Tiling
from mmsiou.tiling.manifest import SceneManifest, SplitManifest
from mmsiou.utils.config import load_config


@pytest.fixture
def released(real_data):
    return real_data / "released-0.3.0"


def test_the_checkpoint_scores_1_on_the_prepared_tiles(released, tmp_path):
    cfg = load_config("demo", {"data_root": str(released / "prepared")}, str(tmp_path))
    assert testing.test(cfg, str(released / "demo.pth"))["dota/AP50_voc07"] == pytest.approx(1)


def test_the_checkpoint_scores_1_on_whole_scenes(run, released, tmp_path):
    split, predictions = released / "scenes/test", tmp_path / "predictions"
    assert (
        run("predict", "demo", released / "demo.pth", split / "images", "--out", predictions)[0]
        == 0
    )
    status, output = run("eval", predictions, split)
    assert status == 0
    assert re.search(r"mAP +100\.00", output)


def test_the_prepared_directory_is_complete(released):
    split = released / "prepared/test"
    assert SplitManifest.read(split) == SplitManifest(
        Tiling(256, 64, (1.0,), 92, normalization="percentile"), True, []
    )
    for scene in ("port0", "port1"):
        receipt = SceneManifest.read(split, scene)
        assert receipt.tiles == 9
        assert receipt.is_up_to_date(split)


def test_the_trial_record_gives_its_metrics_to_its_own_settings_only(
    released, tmp_path, monkeypatch
):
    shutil.copyfile(released / "trial.json", tmp_path / "trial.json")
    trial = Trial("demo", {"randomness.seed": 99}, False, tmp_path)
    with pytest.raises(InputError, match="a run with other settings"):
        trial.read_metrics()
    fingerprint = "1d9735db5c2147cdb7d4ecb62b527c098b0865c885e06b4a239ea2f5b51a7594"
    monkeypatch.setattr(Trial, "_compute_fingerprint", lambda _: fingerprint)
    names = "mAP", "AP50_voc07", "AP50_voc12", "AP75_voc07", "AP75_voc12"
    assert trial.read_metrics() == {f"dota/{name}": 0 for name in names}
