import pytest

from mmsiou import find_config
from mmsiou.errors import InputError
from mmsiou.utils.builtin_configs import CONFIG_DIRECTORY, list_builtin_configs


@pytest.mark.parametrize(
    "name", ["fr-o_r50_iou_dota", "fr-o_r50_iou_dota.py", "configs/fr_o/fr-o_r50_iou_dota.py"]
)
def test_builtin_config_is_found_from_any_directory(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_config(name) == str(CONFIG_DIRECTORY / "fr_o/fr-o_r50_iou_dota.py")


def test_missing_config_is_reported_with_the_nearest_name(tmp_path):
    with pytest.raises(InputError, match=r"does not exist\. The nearest .* is fr-o_r50_iou_dota"):
        find_config(str(tmp_path / "fr-o_r50_iou_dota.py"))


def test_list_has_the_complete_configs_and_no_base_fragments():
    names = list_builtin_configs().keys()
    assert names >= {"demo", "search_base", "retinanet-h_tiny_best_hrsc"}
    assert names.isdisjoint({"default_runtime", "dota", "fr_o", "schedule_12e"})
