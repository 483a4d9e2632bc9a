from pathlib import Path

import pytest

from mmsiou.datasets.synthetic.harbors import write_scenes

USER_CONFIG = """
_base_ = __import__("mmsiou").find_config("demo")
data_root = "."
data_classes = "auto"
train_cfg = dict(max_epochs=2)
work_dir = "work"
"""


@pytest.fixture
def user_config(tmp_path, monkeypatch):
    """The path of a user's config, in a working directory with the splits `train` and `test`.

    The training labels have the classes 'ship' and 'barge', the latter in two letter cases.
    """
    monkeypatch.chdir(tmp_path)
    for seed, split in enumerate(("train", "test")):
        write_scenes(tmp_path / split, 2, seed)
    label_path = min(tmp_path.glob("train/annfiles/*"))
    text = label_path.read_text()
    label_path.write_text(text.replace("ship", "Barge", 1).replace("ship", "barge", 1))
    Path("user_config.py").write_text(USER_CONFIG)
    return "user_config.py"
